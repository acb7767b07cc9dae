"""Classes and columns that first appear in the middle of a stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._priors.layout import centre_and_spread

MIN_VALUES = 16  # of a late column, that set its centre and spread
MAX_VALUES = 128
# Each widening copies the model, so the k-th waits k * PAUSE rows. Then n rows have sqrt(n / 64).
PAUSE = 128
BLOCK_ROWS = 4096  # the most that are searched or masked at once

Units = dict[int, tuple[float, float]]  # for some columns, the centre and the spread


def first_values(rows: np.ndarray, columns: Iterable[int]) -> dict[int, int]:
    """Give the row of each column's first value, or the number of rows if it has none."""
    first_rows = dict.fromkeys(columns, len(rows))
    pending = np.array(list(first_rows), int)
    start = 0
    while len(pending) and start < len(rows):
        stop = start + min(8 * start + 1, BLOCK_ROWS)  # small at first, since most are in row 0
        is_present = ~np.isnan(rows[start:stop, pending])
        has_value = is_present.any(axis=0)
        firsts = start + is_present.argmax(axis=0)
        first_rows.update(zip(pending[has_value].tolist(), firsts[has_value].tolist(), strict=True))
        pending = pending[~has_value]
        start = stop
    return first_rows


@dataclass
class Arrivals:
    """The row of a batch in which each column and each class is first met."""

    schema: Schema  # after the whole batch, as are the labels
    labels: Labels
    # For each column that had no value before: its first row, or the batch's length if it has none
    columns: dict[int, int]
    classes: np.ndarray  # [class]: its first row, or -1 if it was known before

    @classmethod
    def find(
        cls, schema: Schema, labels: Labels, columns: dict[int, int], known: Labels, y: np.ndarray
    ) -> "Arrivals":
        """Locate the new classes in the label codes `y`. `known` are the earlier ones."""
        classes = np.full(len(labels.classes), -1)
        if len(known.classes) < len(classes):
            classes[:] = len(y) * labels.is_open  # declared ones all come at once
            np.minimum.at(classes, y, np.arange(len(y)))
            classes[labels.codes_of(known)] = -1
        return cls(schema, labels, columns, classes)

    def rows(self, n_rows: int) -> list[int]:
        """Give the rows, in a batch of so many, that bring a new column or class."""
        return sorted({*self.columns.values(), *self.classes.tolist()} - {-1, n_rows})

    def after(self, row: int) -> tuple[Schema, Labels]:
        """Give the columns and classes that are known once this row has been read."""
        schema = self.schema.with_empty(j for j, first in self.columns.items() if first > row)
        is_known = self.classes <= row
        if is_known.all():
            return schema, self.labels
        return schema, Labels(self.labels.classes[is_known], True)

    def codes(self, row: int) -> np.ndarray:
        """Map the batch's label codes to those of the classes that `after(row)` gives."""
        return (self.classes <= row).cumsum(dtype=np.int32) - np.int32(1)


@dataclass
class Waiting:
    """Late number columns, which count as missing until they have enough values to set a scale.

    They then join the model in groups. Pickles of the river adapter hold this class.
    """

    values: dict[Any, list[Any]] = field(default_factory=dict)  # each waiting column's first values
    due: int = 0  # the position before which none joins
    rounds: int = 0  # the number of groups that have joined

    def enter(self, column: Any, position: int) -> None:
        """Have a column wait, from this position in the stream."""
        if column in self.values:
            return
        if not self.values:
            self.due = position + PAUSE * (1 + self.rounds)
        self.values[column] = []

    def collect(self, column: Any, values: list[Any]) -> None:
        """Keep more of a waiting column's values, up to MAX_VALUES."""
        self.values[column] += values[: MAX_VALUES - len(self.values[column])]

    def rows_until_due(self, rows: np.ndarray, position: int) -> int:
        """Count the rows that come before some column has enough values and the pause is over."""
        lacking = MIN_VALUES - np.array([len(values) for values in self.values.values()])
        n_present = (~np.isnan(rows[:, list(self.values)])).cumsum(axis=0)  # [row][column]
        are_all_short = (n_present < lacking).all(axis=1)
        n_needed = int(are_all_short.sum()) + 1 if lacking.min() > 0 else 0
        return min(max(n_needed, self.due - position), len(rows))

    def ready(self) -> dict[Any, list[Any]]:
        """Give the columns that have enough values, with those."""
        return {j: values for j, values in self.values.items() if len(values) >= MIN_VALUES}

    def without(self, joined: Iterable[Any], position: int) -> "Waiting":
        """Give the columns that still wait, once these have joined at this position."""
        gone = set(joined)
        remaining = {j: values for j, values in self.values.items() if j not in gone}
        rounds = self.rounds + 1
        return Waiting(remaining, position + PAUSE * (1 + rounds), rounds)


def units_of(values: list[float]) -> tuple[float, float]:
    """Give the centre and the spread of one column's values."""
    centre, spread = centre_and_spread(np.array(values)[:, None])
    return centre.item(), spread.item()
