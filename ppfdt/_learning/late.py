"""Classes and columns that first appear in the middle of a stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._priors.layout import centre_and_spread

FEWEST_VALUES, MOST_VALUES = 16, 128  # of a late column, that set its centre and spread
PAUSE = 128  # rows between widenings, times their number so far. So n rows have sqrt(n / 64)
BLOCK_ROWS = 4096

Units = dict[int, tuple[float, float]]  # for some columns, the centre and the spread


def first_values(rows: np.ndarray, columns: Iterable[int]) -> dict[int, int]:
    """Give the row of each column's first value, or else the number of rows."""
    found = dict.fromkeys(columns, len(rows))
    left, start = np.array([*found], int), 0
    while len(left) and start < len(rows):
        stop = start + min(8 * start + 1, BLOCK_ROWS)  # most are in the first row
        present = ~np.isnan(rows[start:stop, left])
        met, firsts = present.any(axis=0), start + present.argmax(axis=0)
        found.update(zip(left[met].tolist(), firsts[met].tolist(), strict=True))
        left, start = left[~met], stop
    return found


@dataclass
class Arrivals:
    """The row of a batch in which each column and each class is first met."""

    schema: Schema  # after the whole batch, as are the labels
    labels: Labels
    columns: dict[int, int]  # of those that had no value before it
    classes: np.ndarray  # [class]: -1 if it was known before

    @classmethod
    def find(
        cls, schema: Schema, labels: Labels, columns: dict[int, int], known: Labels, y: np.ndarray
    ) -> "Arrivals":
        classes = np.full(len(labels.classes), -1)
        if len(known.classes) < len(classes):
            classes[:] = len(y) * labels.is_open  # declared ones all come at once
            np.minimum.at(classes, y, np.arange(len(y)))
            classes[labels.codes_of(known)] = -1
        return cls(schema, labels, columns, classes)

    def rows(self, count: int) -> list[int]:
        return sorted(at for at in {*self.columns.values(), *self.classes.tolist()} - {-1, count})

    def after(self, row: int) -> tuple[Schema, Labels]:
        """Give the columns and classes that are known once this row has been read."""
        schema = self.schema.with_empty(j for j, at in self.columns.items() if at > row)
        known = self.classes <= row
        return schema, self.labels if known.all() else Labels(self.labels.classes[known], True)

    def codes(self, row: int) -> np.ndarray:
        """Give each class's code among those of `after`."""
        return (self.classes <= row).cumsum(dtype=np.int32) - np.int32(1)


@dataclass
class Waiting:
    """Late columns count as missing until their scale is known, and then join in groups."""

    values: dict[Any, list[Any]] = field(default_factory=dict)  # each one's first
    due: int = 0  # the position before which none joins
    rounds: int = 0

    def enter(self, column: Any, position: int) -> None:
        if column not in self.values:
            self.due = self.due if self.values else position + PAUSE * (1 + self.rounds)
            self.values[column] = []

    def collect(self, column: Any, values: list[Any]) -> None:
        self.values[column] += values[: MOST_VALUES - len(self.values[column])]

    def rows_until_due(self, rows: np.ndarray, position: int) -> int:
        """Count the rows that come before some columns are ready."""
        lacking = FEWEST_VALUES - np.array([len(own) for own in self.values.values()])
        is_short = ((~np.isnan(rows[:, list(self.values)])).cumsum(axis=0) < lacking).all(axis=1)
        needed = int(is_short.sum()) + 1 if lacking.min() > 0 else 0
        return min(max(needed, self.due - position), len(rows))

    def ready(self) -> dict[Any, list[Any]]:
        return {column: own for column, own in self.values.items() if len(own) >= FEWEST_VALUES}

    def without(self, joined: Iterable[Any], position: int) -> "Waiting":
        gone, rounds = set(joined), self.rounds + 1
        left = {column: own for column, own in self.values.items() if column not in gone}
        return Waiting(left, position + PAUSE * (1 + rounds), rounds)


def units_of(values: list[float]) -> tuple[float, float]:
    centre, spread = centre_and_spread(np.array(values)[:, None])
    return centre.item(), spread.item()
