"""Detect sorted labels, by the runs test of Wald and Wolfowitz (1940).

Noisy rows leave in the order in which they came. If the table is sorted by its label, a row's
position gives its true label away, however the label is randomised.

A *run* is a maximal stretch of consecutive rows of one class. Among n shuffled rows, a class of m
rows is expected to have m (n - m + 1) / n runs. Labels count as sorted if some class has far fewer
runs than that, and chance cannot explain it.
"""

import math
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

MIN_SHARE_OF_RUNS = 0.25  # of the expected number. A class with fewer is tested
SIGNIFICANCE = 1e-8


class Runs(NamedTuple):
    """The number of rows and of runs of each class, in one sequence of labels.

    Class c is at index c + 1. Index 0 is for labels that are missing or not listed.
    """

    n_rows: np.ndarray  # [class]
    n_runs: np.ndarray  # [class]
    first: int | None  # the index of the first row's class, or None if there are no rows
    last: int | None

    @classmethod
    def of(cls, codes: np.ndarray, n_classes: int) -> Self:
        """Count the runs in `codes`, which are positions among the classes, or -1."""
        indices = codes + 1
        n_rows = np.bincount(indices, minlength=n_classes + 1)
        if not len(indices):
            return cls(n_rows, n_rows, None, None)
        starts_run = np.diff(indices, prepend=-1) != 0
        n_runs = np.bincount(indices[starts_run], minlength=n_classes + 1)
        return cls(n_rows, n_runs, int(indices[0]), int(indices[-1]))

    @classmethod
    def along_index(cls, y: Any, codes: np.ndarray, n_classes: int) -> Self:
        """Count the runs in the order of the index of `y`, if it is a pandas Series.

        The index leaves with the rows, and so shows the order that they had before a shuffle.
        """
        if nw.dependencies.is_pandas_series(y):
            codes = codes[np.argsort(y.index.to_numpy(), kind="stable")]
        return cls.of(codes, n_classes)

    def plus(self, later: Self) -> Self:
        """Give the runs of this sequence followed by a `later` one."""
        if self.last is None:
            return later
        if later.first is None:
            return self
        n_runs = self.n_runs + later.n_runs
        if self.last == later.first:  # one run spans the join
            n_runs[self.last] -= 1
        return type(self)(self.n_rows + later.n_rows, n_runs, self.first, later.last)

    @property
    def is_sorted(self) -> bool:
        total = int(self.n_rows.sum())
        expected_runs = self.n_rows * ((total - self.n_rows + 1) / max(total, 1))
        suspects = np.flatnonzero(self.n_runs < MIN_SHARE_OF_RUNS * expected_runs)
        return any(
            _log_p_value(total, int(self.n_rows[k]), int(self.n_runs[k])) < math.log(SIGNIFICANCE)
            for k in suspects
        )


def refuse_sorted(
    *orders: Runs, remedy: str = "in pandas, sample(frac=1, ignore_index=True)"
) -> None:
    """Raise an error if the labels are sorted in any of these orders of the rows."""
    if any(runs.is_sorted for runs in orders):
        raise ValueError(
            "The labels are sorted, in their order or by their index, so a row's position would "
            f"give its label away. Shuffle the rows first: {remedy}."
        )


def _log_p_value(n: int, m: int, r: int) -> float:
    """Bound the log probability that a class of m among n shuffled rows has at most r runs.

    It has exactly r with probability C(m - 1, r - 1) C(n - m + 1, r) / C(n, m): cut its rows into
    r runs, and put those in different spaces between the other rows. Well below the expected number
    fewer runs are less likely, so r times that is a bound.
    """
    log_orders = _log_choose(m - 1, r - 1) + _log_choose(n - m + 1, r)
    return math.log(r) + log_orders - _log_choose(n, m)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
