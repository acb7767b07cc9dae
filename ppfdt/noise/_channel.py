"""The channel: the probability of each report given an original value, for one table's columns.

It is all that a learner knows of a noise.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._kernels.threads import lazy
from ._laws import GAUSSIAN, Law

Bounds = tuple[np.ndarray, np.ndarray] | None

MIN_SIGNAL_SHARE = 0.02  # of a column's variance, however noisy it looks
EPSILON_AT_SNR_1 = 8  # sampled rows at this epsilon teach about as much as additive noise at SNR 1
COUNTS_SIGNAL_SHARE = 0.8  # counts that are trusted teach about as much as rows with this share


@dataclass(frozen=True)
class Sampling:
    """How a row that sends only some of its columns reports its numbers: by the square wave.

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
        """The number of different reports of a number."""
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
        # The last term is the variance of a value within its bin.
        in_bins = (self.table() * self._offsets() ** 2).sum() / self.bins + 1 / 12
        return float(in_bins / self.bins**2)

    @property
    def epsilon(self) -> float:
        """What a row spends: `reported` times the log of the largest ratio within `table`."""
        return self.reported * np.log1p(self.keep / self.window * self.cells / (1 - self.keep))

    def _offsets(self) -> np.ndarray:
        """Give the signed distance in bins from each bin to each cell, as [cell][bin]."""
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
        Such reports have no missing values.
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
        """Give the channel of only the number columns at these positions."""
        return type(self)(
            self.law,
            self.variance[columns],
            self.low[columns],
            self.high[columns],
            {},
            self.sampling,
        )

    def of_columns(self, columns: list[int]) -> Self:
        """Give the channel whose column k is this one's column ``columns[k]``."""
        responses = {k: self.responses[j] for k, j in enumerate(columns) if j in self.responses}
        return replace(
            self,
            variance=self.variance[columns],
            low=self.low[columns],
            high=self.high[columns],
            responses=responses,
        )

    def signal_variance(self, spread: np.ndarray) -> np.ndarray:
        """Estimate each column's original variance from `spread`, its reports' deviation."""
        report_variance = np.minimum(spread, 1e150) ** 2
        if self.sampling:  # not additive, so a rough share must do
            return report_variance / 4
        return np.maximum(report_variance - self.variance, MIN_SIGNAL_SHARE * report_variance)

    def signal_share(self, signal: np.ndarray) -> float:
        """Give the mean over columns of SNR / (1 + SNR), from the original variances `signal`.

        It is 1 without noise, and near 0 if the reports tell nothing.
        """
        if self.counted_bins:
            return COUNTS_SIGNAL_SHARE
        if self.sampling:
            return self.sampling.epsilon / (self.sampling.epsilon + EPSILON_AT_SNR_1)
        if not signal.any():
            return 1.0
        shares = (signal + 1e-300) / (signal + self.variance + 1e-300)
        for j, (_, keep) in self.responses.items():
            shares[j] = keep**2
        return max(float(shares[signal > 0].mean()), 1e-6)

    def resolve_blanks(self, reports: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Work out which blanks in sampled rows are a None that was sent, and which were not sent.

        Both look missing. But every row sends `Sampling.reported` columns, so a row that shows
        fewer has sent None in the rest. If that is as many as it has blanks in columns that list
        None, all those blanks were sent. Otherwise it is not known which were.

        Returns
        -------
        rows : ndarray of shape (n_rows, d)
            The encoded `reports`, with None's code only where it is known to have been sent.
        n_unplaced : ndarray of shape (n_rows,)
            The number of Nones that each row sent in columns that are not known.
        """
        if not (self.sampling and self.none_codes):
            return reports, np.zeros(len(reports), np.int64)
        columns = list(self.none_codes)
        none_codes = list(self.none_codes.values())
        codes = reports[:, columns]
        is_blank = np.isnan(codes) | (codes == none_codes)

        rows = reports.astype(np.float64)
        rows[:, columns] = np.where(is_blank, np.nan, codes)
        n_shown = (~np.isnan(rows)).sum(axis=1)
        n_nones = np.maximum(self.sampling.reported - n_shown, 0)
        sent_every_blank = n_nones >= is_blank.sum(axis=1)
        blank_codes = np.where(sent_every_blank[:, None], none_codes, np.nan)
        rows[:, columns] = np.where(is_blank, blank_codes, codes)
        return rows, np.where(sent_every_blank, 0, n_nones)

    @lazy
    def none_codes(self) -> dict[int, int]:
        """The code of None, in each column whose public list has it."""
        return {
            j: categories.index(None)
            for j, (categories, _) in sorted(self.responses.items())
            if None in categories
        }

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
        """The noise's standard deviation, per column."""
        return np.sqrt(self.variance)

    @property
    def reach(self) -> np.ndarray:
        """The farthest that the noise moves a value, per column."""
        return self.deviation * self.law.reach

    def quantile(self, p: float) -> np.ndarray:
        """Give F^-1(p) per column: exactly 0.0 at p = 0.5 and where the variance is 0."""
        return self.law.quantile(p, self.variance)
