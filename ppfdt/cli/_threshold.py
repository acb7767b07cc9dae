"""Decisions about one class against the rest."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from typer import Option

from ..evaluation._questions import find_positive

Positive = Annotated[
    str | None,
    Option(
        metavar="CLASS", help="The class to set against the rest.  [default: the second of two]"
    ),
]
Threshold = Annotated[
    float | None,
    Option(metavar="P", help="Predict the positive class when its probability is above this."),
]


class Rule(NamedTuple):
    """How probabilities become a class. With no threshold, the most probable one wins."""

    positive: int | None = None
    threshold: float | None = None

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Give class codes. A row that is not above the threshold gets the best other class."""
        if self.threshold is not None:
            probabilities = probabilities.copy()
            own = probabilities[:, self.positive]
            own[:] = np.where(own > self.threshold, 2, -1)
        return probabilities.argmax(axis=1)


def read_rule(classes: list[Any], positive: str | None, threshold: float | None = None) -> Rule:
    """Check --positive and --threshold against a model's classes."""
    code = find_positive(classes, positive, "--positive")
    if threshold is not None and not 0 <= threshold <= 1:
        raise ValueError(f"--threshold must be a probability from 0 to 1, got {threshold:g}.")
    if threshold is not None and code is None:
        raise ValueError("--threshold needs --positive, unless the model has two classes.")
    return Rule(code, threshold)
