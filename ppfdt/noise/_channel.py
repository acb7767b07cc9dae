"""The channel: what a noise does to each column of one table. Learners know a noise by this."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._kernels.threads import lazy
from ._laws import GAUSSIAN, Law

Bounds = tuple[np.ndarray, np.ndarray] | None


@dataclass(frozen=True, eq=False)
class Channel:
    """How each of d columns turns an original value into a report.

    Attributes
    ----------
    law : Law
        Of the additive noise.
    variance : ndarray of shape (d,)
        0 for columns without additive noise, categorical ones included.
    low, high : ndarray of shape (d,)
        What values are clipped to before the noise, -inf and inf where there is no bound.
    responses : dict
        Column position to (public categories, keep). The report is the true category with
        probability keep, and otherwise uniform over all the categories. None among the
        categories stands for a missing value.
    """

    law: Law
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray
    responses: dict[int, tuple[tuple, float]]

    @classmethod
    def clean(cls, columns: int) -> Self:
        """Give the channel that reports every value as it is."""
        unbounded = np.full(columns, np.inf)
        return cls(GAUSSIAN, np.zeros(columns), -unbounded, unbounded, {})

    @lazy
    def is_noisy(self) -> bool:
        return bool(self.variance.any() or self.responses)

    @lazy
    def bounds(self) -> Bounds:
        """(low, high), or None if no column has a bound."""
        bounded = np.isfinite(self.low).any() or np.isfinite(self.high).any()
        return (self.low, self.high) if bounded else None

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.variance)

    @property
    def reach(self) -> np.ndarray:
        """The farthest that the noise moves a value, per column."""
        return self.deviation * self.law.reach

    def quantile(self, p: float) -> np.ndarray:
        """Give F^-1(p) per column: exactly 0.0 at p = 0.5 and where the variance is 0."""
        return self.law.quantile(p, self.variance)
