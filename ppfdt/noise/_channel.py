"""The channel: what a noise does to each column of one table. Learners know a noise by this."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._kernels.threads import lazy
from ._laws import GAUSSIAN, Law

Bounds = tuple[np.ndarray, np.ndarray] | None

LEAST_SIGNAL = 0.02  # of a column's variance, however noisy it looks
EPSILON_AT_SNR_1 = 8  # sampled rows teach about as much there
COUNTED_SIGNAL = 0.8  # counts that are trusted teach about as much as rows with this share


@dataclass(frozen=True)
class Sampling:
    """How a row that sends only some of its columns reports them.

    Attributes
    ----------
    reported : int
        The number of columns sent, picked uniformly. The others arrive as missing.
    bins : int
        The number of equal bins between a number column's bounds.
    reach : int
        The cells are the bins and `reach` more at each end, so bin k is cell k + reach.
    keep : float
        With this probability the report is uniform on the cells within `reach` of the true bin,
        and otherwise on all the cells. A missing value's report is uniform on all the cells.
    """

    reported: int
    bins: int
    reach: int
    keep: float

    @property
    def cells(self) -> int:
        return self.bins + 2 * self.reach

    @property
    def window(self) -> int:
        """The number of cells within reach of a bin."""
        return 2 * self.reach + 1

    def table(self) -> np.ndarray:
        """Give P(cell | bin), as [cell][bin]."""
        near = np.abs(self._offsets()) <= self.reach
        return near * (self.keep / self.window) + (1 - self.keep) / self.cells

    @property
    def variance(self) -> float:
        """The mean of (report - value)**2 for values spread evenly, between bounds 1 apart."""
        in_bins = (self.table() * self._offsets() ** 2).sum() / self.bins + 1 / 12
        return float(in_bins / self.bins**2)

    @property
    def epsilon(self) -> float:
        return self.reported * np.log1p(self.keep / self.window * self.cells / (1 - self.keep))

    def _offsets(self) -> np.ndarray:
        return np.arange(self.cells)[:, None] - self.reach - np.arange(self.bins)


@dataclass(frozen=True, eq=False)
class Channel:
    """How each of d columns turns an original value into a report.

    Attributes
    ----------
    law : Law
        Of the additive noise. It means nothing under `sampling`.
    variance : ndarray of shape (d,)
        0 for columns without additive noise, categorical ones included. Under `sampling`, a
        number column has the mean of (report - value)**2 for values spread evenly.
    low, high : ndarray of shape (d,)
        What values are clipped to before the noise, -inf and inf where there is no bound.
    responses : dict
        Column position to (public categories, keep). The report is the true category with
        probability keep, and otherwise uniform over all the categories. None among the
        categories stands for a missing value.
    sampling : Sampling or None
        Given where each row sends only some columns, and numbers are reported as cells.
    labels : (public classes, keep) or None
        The label's randomised response, with the meaning of an entry of `responses`.
    steps : int or None
        Given where additive noise keeps to a grid with so many steps between a column's bounds.
        Such reports have no gaps.
    counted_bins : int or None
        Given where no row is sent, and numbers are counted in so many bins between their bounds.
    """

    law: Law
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray
    responses: dict[int, tuple[tuple, float]]
    sampling: Sampling | None = None
    labels: tuple[tuple, float] | None = None
    steps: int | None = None
    counted_bins: int | None = None

    @classmethod
    def clean(cls, columns: int) -> Self:
        """Give the channel that reports every value as it is."""
        unbounded = np.full(columns, np.inf)
        return cls(GAUSSIAN, np.zeros(columns), -unbounded, unbounded, {})

    def of_numbers(self, columns: np.ndarray) -> Self:
        """Give the channel of some number columns alone."""
        variance, low, high = (each[columns] for each in (self.variance, self.low, self.high))
        return type(self)(self.law, variance, low, high, {}, self.sampling)

    def of_columns(self, columns: list[int]) -> Self:
        """Give the channel of the same columns in this order."""
        variance, low, high = (each[columns] for each in (self.variance, self.low, self.high))
        responses = {j: self.responses[at] for j, at in enumerate(columns) if at in self.responses}
        return replace(self, variance=variance, low=low, high=high, responses=responses)

    def signal_variance(self, spread: np.ndarray) -> np.ndarray:
        """Estimate the originals' variances from the reports' deviations."""
        total = np.minimum(spread, 1e150) ** 2
        return (
            total / 4 if self.sampling else np.maximum(total - self.variance, LEAST_SIGNAL * total)
        )

    def signal_share(self, signal: np.ndarray) -> float:
        """Give the mean share of a report's variance that is the original's, from 0 to 1."""
        if self.counted_bins:
            return COUNTED_SIGNAL
        if self.sampling:
            return self.sampling.epsilon / (self.sampling.epsilon + EPSILON_AT_SNR_1)
        shares = (signal + 1e-300) / (signal + self.variance + 1e-300)
        for j, (_, keep) in self.responses.items():
            shares[j] = keep**2
        return max(float(shares[signal > 0].mean()), 1e-6) if signal.any() else 1.0

    def as_sent(self, reports: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tell a None that was sent from a column that was not, which looks the same.

        Every sampled row sends equally many columns, so those that it seems to lack were Nones.
        Gives the encoded rows, with NaN where nothing is known to have been sent, and each row's
        count of Nones that may have come from any of several columns.
        """
        if not (self.sampling and self.none_codes):
            return reports, np.zeros(len(reports), np.int64)
        columns, codes = list(self.none_codes), list(self.none_codes.values())
        rows, listed = reports.astype(np.float64), reports[:, columns]
        is_blank = np.isnan(listed) | (listed == codes)
        rows[:, columns] = np.where(is_blank, np.nan, listed)
        n_nones = np.maximum(self.sampling.reported - (~np.isnan(rows)).sum(axis=1), 0)
        is_plain = n_nones >= is_blank.sum(axis=1)
        rows[:, columns] = np.where(is_blank, np.where(is_plain[:, None], codes, np.nan), listed)
        return rows, n_nones * ~is_plain

    @lazy
    def none_codes(self) -> dict[int, int]:
        """The code of None, in each column whose public list has it."""
        lists = sorted(self.responses.items())
        return {j: listed.index(None) for j, (listed, _) in lists if None in listed}

    @lazy
    def is_noisy(self) -> bool:
        """Whether any feature is noisy. It says nothing of the label."""
        return bool(self.variance.any() or self.responses or self.counted_bins)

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
