"""The settings of one tree."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class TreeSettings:
    """An estimator's parameters, resolved against one stream's columns and classes.

    A field without a comment is the public parameter of that name.
    """

    categorical: np.ndarray  # [feature], bool
    classes: int  # how many there are
    restored: bool  # the rows are posterior draws, which have seen their labels
    offsets: np.ndarray  # [feature]: F^-1(1 - threshold), which shifts a cut for noisy rows
    splitter: str
    linear: bool  # leaves have models
    criterion: str
    delta: float
    tau: float
    grace_period: int
    max_depth: int | None
    class_weight: tuple[float, ...] | str | None
    adapt_to_drift: bool
    feature_share: float  # of the features, that a leaf may split on
    # Leaves' models have squared inputs too. Only a tree from a file of format 2 can have them.
    quadratic: bool = field(default=False, kw_only=True)

    @property
    def replayed(self) -> bool:
        """Whether the tree starts by levels, in several passes. False for replays of draws."""
        return self.linear and not self.restored and self.splitter == "histogram"
