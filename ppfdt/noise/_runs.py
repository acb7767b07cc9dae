"""Tell labels that are sorted. A row's place would then give its private label away."""

import math
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

# Labels are sorted if they change from row to row this much less often than shuffled ones would,
# and chance cannot explain that (the runs test of Wald and Wolfowitz, 1940).
SHARE_OF_CHANGES = 0.25
STANDARD_ERRORS = 5


class Runs(NamedTuple):
    """How often a sequence of labels changes its class. A gap counts as one more class."""

    counts: np.ndarray  # [class]
    changes: int
    first: int | None
    last: int | None

    @classmethod
    def of(cls, codes: np.ndarray, n_classes: int) -> Self:
        """`codes` are places among the classes, or -1."""
        counts = np.bincount(codes + 1, minlength=n_classes + 1)
        if not len(codes):
            return cls(counts, 0, None, None)
        changes = np.count_nonzero(codes[1:] != codes[:-1])
        return cls(counts, int(changes), int(codes[0]), int(codes[-1]))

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
        changes = self.changes + later.changes + (self.last != later.first)
        return type(self)(self.counts + later.counts, changes, self.first, later.last)

    @property
    def is_sorted(self) -> bool:
        rows = int(self.counts.sum())
        expected = rows - (self.counts.astype(float) ** 2).sum() / max(rows, 1)
        deviation = math.sqrt(expected / 2)  # or less, unless two classes are equally common
        needed = np.count_nonzero(self.counts) - 1  # even sorted labels change so often
        is_few = self.changes - needed < SHARE_OF_CHANGES * expected
        return bool(is_few and expected - self.changes > STANDARD_ERRORS * deviation)


def refuse_sorted(*orders: Runs) -> None:
    if any(runs.is_sorted for runs in orders):
        raise ValueError(
            "The labels are sorted, in their order or by their index, so a row's place would give "
            "its label away. Shuffle the rows first: in pandas, sample(frac=1, ignore_index=True)."
        )
