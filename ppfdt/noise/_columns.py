"""A noise as it applies to one table: plain arrays with an entry per column."""

from dataclasses import dataclass

import numpy as np

from . import _laws


@dataclass(frozen=True)
class ColumnNoise:
    """What a learner needs to know about the noise in each of d columns.

    Attributes
    ----------
    law : {"gaussian", "uniform", "laplace"}
    variance : ndarray of shape (d,)
        0 for columns without additive noise, categorical ones included.
    low, high : ndarray of shape (d,)
        Clipping bounds, -inf and inf where there are none.
    responses : dict
        Column position to (public categories, keep). The report is the true category with
        probability keep, and otherwise uniform over all the categories. None among the
        categories stands for a missing value.
    """

    law: str
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray
    responses: dict[int, tuple[tuple, float]]

    def quantile(self, p: float) -> np.ndarray:
        """Give F^-1(p) per column: exactly 0.0 at p = 0.5 and where the variance is 0."""
        return _laws.quantile(self.law, p, self.variance)
