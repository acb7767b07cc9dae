"""Tell labels that are sorted. A row's place would then give its private label away."""

import math
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

# Labels are sorted if a class comes in this share of the runs that it would have if shuffled, or
# fewer, and chance cannot explain that (the runs test of Wald and Wolfowitz, 1940).
SHARE_OF_RUNS = 0.25
SIGNIFICANCE = 1e-8


class Runs(NamedTuple):
    """How many unbroken runs each class of a sequence comes in. A gap counts as one more class."""

    counts: np.ndarray  # [class]
    runs: np.ndarray  # [class]
    first: int | None
    last: int | None

    @classmethod
    def of(cls, codes: np.ndarray, n_classes: int) -> Self:
        """`codes` are places among the classes, or -1."""
        codes = codes + 1
        counts = np.bincount(codes, minlength=n_classes + 1)
        if not len(codes):
            return cls(counts, counts, None, None)
        starts = np.diff(codes, prepend=-1) != 0
        runs = np.bincount(codes[starts], minlength=n_classes + 1)
        return cls(counts, runs, int(codes[0]), int(codes[-1]))

    @classmethod
    def along_index(cls, y: Any, codes: np.ndarray, n_classes: int) -> Self:
        """A pandas index leaves with the rows, and remembers their order before any shuffle."""
        if nw.dependencies.is_pandas_series(y):
            codes = codes[np.argsort(y.index.to_numpy(), kind="stable")]
        return cls.of(codes, n_classes)

    def plus(self, later: Self) -> Self:
        """Give the runs of this sequence followed by another."""
        if self.last is None or later.first is None:
            return later if self.last is None else self
        runs = self.runs + later.runs
        runs[self.last] -= self.last == later.first
        return type(self)(self.counts + later.counts, runs, self.first, later.last)

    @property
    def is_sorted(self) -> bool:
        rows = int(self.counts.sum())
        expected = self.counts * ((rows - self.counts + 1) / max(rows, 1))
        suspects = np.flatnonzero(self.runs < SHARE_OF_RUNS * expected)
        chances = (_log_chance(rows, int(self.counts[k]), int(self.runs[k])) for k in suspects)
        return any(chance < math.log(SIGNIFICANCE) for chance in chances)


def refuse_sorted(
    *orders: Runs, remedy: str = "in pandas, sample(frac=1, ignore_index=True)"
) -> None:
    if any(runs.is_sorted for runs in orders):
        raise ValueError(
            "The labels are sorted, in their order or by their index, so a row's place would give "
            f"its label away. Shuffle the rows first: {remedy}."
        )


def _log_chance(rows: int, members: int, runs: int) -> float:
    """Bound the chance that shuffling leaves a class in so few runs. Fewer are less likely."""
    # Cut the members into runs, and put those in different gaps between the other rows.
    orders = _log_choose(members - 1, runs - 1) + _log_choose(rows - members + 1, runs)
    return math.log(runs) + orders - _log_choose(rows, members)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
