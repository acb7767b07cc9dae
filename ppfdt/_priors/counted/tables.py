"""Noisy counts as the fit reads them.

A *place* is one bin of one column. Each class has one row of *cells*: first the places, and then
each pair's [bin][bin].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._priors.counted import tuning
from ppfdt.noise._count_plan import CountPlan


class Pair(NamedTuple):
    """Where one pair's table lies."""

    first: slice  # of the places
    second: slice
    cells: slice
    shape: tuple[int, int]


class Places:
    """The positions of a plan's columns and pairs."""

    def __init__(self, plan: CountPlan) -> None:
        self.plan = plan
        self.offsets = np.concatenate([[0], plan.bins.cumsum()])  # each column's first place
        self.count = int(self.offsets[-1])
        self.column = np.repeat(np.arange(len(plan.bins)), plan.bins)  # [place]
        self.table_cells = plan.sizes // plan.n_classes  # [table], in one class

    @property
    def pairs_share(self) -> float:
        """The share of all pairs that are counted."""
        n_columns = len(self.plan.bins)
        return max(2 * len(self.plan.pairs), 1) / max(n_columns * (n_columns - 1), 1)

    def of(self, column: int) -> slice:
        return slice(self.offsets[column], self.offsets[column + 1])

    def sums(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """Add up each column's places."""
        return np.add.reduceat(values, self.offsets[:-1], axis=axis)

    def pairs(self) -> Iterator[Pair]:
        start = self.count
        for j, k in self.plan.pairs.tolist():
            shape = int(self.plan.bins[j]), int(self.plan.bins[k])
            stop = start + shape[0] * shape[1]
            yield Pair(self.of(j), self.of(k), slice(start, stop), shape)
            start = stop


class Margins(NamedTuple):
    """The best estimate of each column's own table, from it and from the margins of its pairs."""

    counts: np.ndarray  # [class][place]
    variances: np.ndarray  # [place]


@dataclass(frozen=True, eq=False)
class Tables:
    places: Places
    cells: np.ndarray  # [class][cell]
    variances: np.ndarray  # [table]: of the noise in one cell

    @lazy
    def cell_variances(self) -> np.ndarray:
        return np.repeat(self.variances, self.places.table_cells)

    @lazy
    def margins(self) -> Margins:
        n_places = self.places.count
        precisions = 1 / self.cell_variances[:n_places]
        weighted = self.cells[:, :n_places] * precisions
        for pair in self.places.pairs():
            table = self.cells[:, pair.cells].reshape(-1, *pair.shape)
            for places, axis in ((pair.first, 2), (pair.second, 1)):
                precision = 1 / (self.cell_variances[pair.cells.start] * table.shape[axis])
                weighted[:, places] += precision * table.sum(axis=axis)
                precisions[places] += precision
        return Margins(weighted / precisions, 1 / precisions)

    @lazy
    def class_totals(self) -> tuple[np.ndarray, float]:
        """An unbiased estimate of each class's rows, and its standard error."""
        counts, variances = self.margins
        precisions = 1 / self.places.sums(variances)  # of each column's total
        return self.places.sums(counts) @ precisions / precisions.sum(), precisions.sum() ** -0.5

    @property
    def n_rows(self) -> int:
        """An estimate, since the number of rows is private too. It is 1 if the noise hides it."""
        total = self.class_totals[0].sum()
        return max(round(total), 1) if total > self.hidden_rows else 1

    @property
    def hidden_rows(self) -> float:
        """The most rows that the noise could pass for."""
        return tuning.TRUSTED_ERRORS[0] * self.class_totals[1] * len(self.cells) ** 0.5

    @lazy
    def class_rows(self) -> np.ndarray:
        """A positive estimate, drawn towards the classes' mean as far as it is in doubt."""
        totals, error = self.class_totals
        apart = totals - totals.mean()
        # The variance between the classes: what the totals show, and two classes' worth of belief.
        freedom = len(totals) - 1
        shown = beyond_doubt(apart @ apart - freedom * error**2, np.sqrt(2 * freedom) * error**2)
        believed = 2 * (tuning.CLASS_SPREAD * self.n_rows / len(totals)) ** 2
        between = (shown + believed) / (len(totals) + 1)
        return above_zero(totals - apart * error**2 / (error**2 + between), error + 0.5)

    @property
    def class_shares(self) -> np.ndarray:
        return self.class_rows / self.class_rows.sum()

    @lazy
    def pool(self) -> np.ndarray:
        """A first estimate of each place's share of its column, over all the classes."""
        counts, variances = self.margins
        rows = above_zero(counts.sum(axis=0), 0.3 * np.sqrt(len(counts) * variances)) + 0.1
        return rows / self.places.sums(rows)[self.places.column]

    def total_variances(self, expected: np.ndarray) -> np.ndarray:
        """Give the noise's variance in each cell, plus that of sampling around these counts.

        The same rows are in all the pairs of a column, so those share the weight of one table.
        """
        plan = self.places.plan
        repeats = np.full(expected.shape[1], max(2 * len(plan.pairs) / len(plan.bins), 1))
        repeats[: self.places.count] = 1
        return self.cell_variances + repeats * expected


def above_zero(values: np.ndarray, softness: np.ndarray | float) -> np.ndarray:
    """Give a smooth maximum of the values and 0, which is `softness` at 0."""
    return (values + np.sqrt(values**2 + 4 * softness**2)) / 2


def beyond_doubt(estimate: float, error: float) -> float:
    """Give 0 for an estimate that chance could give, and nearly all of a clear one (a garrote)."""
    limit = tuning.CHANCE_ERRORS * error
    return estimate - limit**2 / estimate if estimate > limit else 0.0
