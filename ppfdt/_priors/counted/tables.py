"""Noisy contingency tables, and the estimates of margins and class sizes that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._priors.counted import tuning
from ppfdt.noise._count_plan import CountPlan


class Pair(NamedTuple):
    """Where one pair's table lies."""

    first: slice  # its first column's bins
    second: slice  # its second column's
    cells: slice
    shape: tuple[int, int]


class TableIndex:
    """Where a plan's columns lie among all the bins, and its pairs among a class's cells."""

    def __init__(self, plan: CountPlan) -> None:
        self.plan = plan
        self.offsets = np.concatenate([[0], plan.bins.cumsum()])  # each column's first bin
        self.n_bins = int(self.offsets[-1])
        self.column = np.repeat(np.arange(len(plan.bins)), plan.bins)  # [bin]
        self.table_cells = plan.sizes // plan.n_classes  # [table], in one class

    @property
    def pairs_share(self) -> float:
        """The share of all pairs that are counted."""
        n_columns = len(self.plan.bins)
        return max(2 * len(self.plan.pairs), 1) / max(n_columns * (n_columns - 1), 1)

    def bins_of(self, column: int) -> slice:
        return slice(self.offsets[column], self.offsets[column + 1])

    def column_sums(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """Add up each column's bins, which turns the axis [bin] into [column]."""
        return np.add.reduceat(values, self.offsets[:-1], axis=axis)

    def pairs(self) -> Iterator[Pair]:
        start = self.n_bins
        for j, k in self.plan.pairs.tolist():
            shape = int(self.plan.bins[j]), int(self.plan.bins[k])
            stop = start + shape[0] * shape[1]
            yield Pair(self.bins_of(j), self.bins_of(k), slice(start, stop), shape)
            start = stop


class Margins(NamedTuple):
    """An estimate of each column's table."""

    counts: np.ndarray  # [class][bin]
    variances: np.ndarray  # [bin]: of the noise in one class's count


@dataclass(frozen=True, eq=False)
class Tables:
    """Counts with independent Gaussian noise: a table for each column, and then for each pair."""

    index: TableIndex
    cells: np.ndarray  # [class][cell]
    variances: np.ndarray  # [table]: of the noise in one cell

    @lazy
    def cell_variances(self) -> np.ndarray:
        return np.repeat(self.variances, self.index.table_cells)

    @lazy
    def margins(self) -> Margins:
        """The inverse-variance weighted mean of each column's table and its pairs' margins."""
        n_bins = self.index.n_bins
        precisions = 1 / self.cell_variances[:n_bins]
        weighted = self.cells[:, :n_bins] * precisions
        for pair in self.index.pairs():
            table = self.cells[:, pair.cells].reshape(-1, *pair.shape)
            for bins, axis in ((pair.first, 2), (pair.second, 1)):
                precision = 1 / (self.cell_variances[pair.cells.start] * table.shape[axis])
                weighted[:, bins] += precision * table.sum(axis=axis)
                precisions[bins] += precision
        return Margins(weighted / precisions, 1 / precisions)

    @lazy
    def _total_precisions(self) -> np.ndarray:
        """[column]: the precision of its total in one class."""
        return 1 / self.index.column_sums(self.margins.variances)

    @lazy
    def class_totals(self) -> np.ndarray:
        """An unbiased estimate of each class's rows, which may be negative."""
        precisions = self._total_precisions
        return self.index.column_sums(self.margins.counts) @ precisions / precisions.sum()

    @property
    def total_error(self) -> float:
        """The standard error of each of the `class_totals`."""
        return self._total_precisions.sum() ** -0.5

    @property
    def n_rows(self) -> int:
        """An estimate, since the number of rows is private too. It is 1 if the noise hides it."""
        total = self.class_totals.sum()
        return max(round(total), 1) if total > self.hidden_rows else 1

    @property
    def hidden_rows(self) -> float:
        """The most rows that the noise could pass for."""
        return tuning.SIGNIFICANT_ERRORS * self.total_error * len(self.cells) ** 0.5

    @lazy
    def class_rows(self) -> np.ndarray:
        """A positive estimate of each class's rows, shrunk to their mean by empirical Bayes."""
        totals = self.class_totals
        error = self.total_error
        deviations = totals - totals.mean()
        # The variance between the classes: what the totals show, and two classes' worth of belief.
        freedom = len(totals) - 1
        excess = deviations @ deviations - freedom * error**2
        shown = garrote(excess, np.sqrt(2 * freedom) * error**2)
        believed = 2 * (tuning.CLASS_SPREAD * self.n_rows / len(totals)) ** 2
        between = (shown + believed) / (len(totals) + 1)
        shrunk = totals - deviations * error**2 / (error**2 + between)
        return smooth_positive(shrunk, error + 0.5)

    @property
    def class_shares(self) -> np.ndarray:
        return self.class_rows / self.class_rows.sum()

    @lazy
    def pool(self) -> np.ndarray:
        """[bin]: a first estimate of its share of its column, over all the classes."""
        counts, variances = self.margins
        errors = np.sqrt(len(counts) * variances)
        rows = smooth_positive(counts.sum(axis=0), 0.3 * errors) + 0.1
        return rows / self.index.column_sums(rows)[self.index.column]

    def total_variances(self, expected: np.ndarray) -> np.ndarray:
        """Give [class][cell]: the noise's variance, plus a Poisson's about the expected counts.

        The same rows are in all the pairs of a column, so those share the weight of one table.
        """
        plan = self.index.plan
        pairs_per_column = max(2 * len(plan.pairs) / len(plan.bins), 1)
        repeats = np.full(expected.shape[1], pairs_per_column)
        repeats[: self.index.n_bins] = 1
        return self.cell_variances + repeats * expected


def smooth_positive(values: np.ndarray, softness: np.ndarray | float) -> np.ndarray:
    """Give a smooth maximum of the values and 0, which is `softness` at 0."""
    return (values + np.sqrt(values**2 + 4 * softness**2)) / 2


def garrote(estimate: float, error: float) -> float:
    """Give 0 for an estimate that chance could give, and nearly all of a clearly positive one."""
    limit = tuning.CHANCE_ERRORS * error
    return estimate - limit**2 / estimate if estimate > limit else 0.0
