"""The options for decisions about one class against the rest."""

from typing import Annotated, Any

import numpy as np
from typer import Option

from ppfdt._scoring.decision import Rule, class_thresholds, find_positive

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


def read_rule(
    classes: list[Any], positive: str | None, threshold: float | None = None, stored: Any = None
) -> Rule:
    """Check --positive and --threshold against a model's classes. They override what it stores."""
    code = find_positive(classes, positive, "--positive")
    thresholds = class_thresholds(stored, classes, may_grow=threshold is not None)
    if positive is None and thresholds is not None:
        stored_codes = np.flatnonzero(~np.isnan(thresholds)).tolist()
        # Of two classes, --threshold is the second's, whatever the model stores.
        if len(stored_codes) == 1 and (threshold is None or code is None):
            code = stored_codes[0]
    if threshold is None:
        return Rule(code, thresholds)
    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold must be a probability from 0 to 1, got {threshold:g}.")
    if code is None:
        raise ValueError("--threshold needs --positive, unless the model has two classes.")
    return Rule(code, class_thresholds({classes[code]: threshold}, classes))


def refuse_lone_positive(positive: str | None, threshold: float | None) -> None:
    if positive is not None and threshold is None:
        raise ValueError("--positive changes no prediction without --threshold.")
