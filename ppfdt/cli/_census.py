"""Settle whether a column of text holds numbers, booleans or categories."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from ._cells import NUMBER_LIKE, Cells
from ._kinds import Kind


class Census:
    """Counts what the cells of one column look like."""

    def __init__(self, lenient: bool, dates: bool) -> None:
        self._lenient, self._reads_dates, self.dates = lenient, dates, 0
        self.present = self._numbers = self._finite = self._booleans = self._alike = 0
        self._amounts: set[str] = set()

    def add(self, column: pa.Array, cells: Cells) -> None:
        """Look at the next cells."""
        text = cells.present(column).drop_null()
        distinct = text.unique()  # each test is made once per value

        def count(chosen: pa.Array) -> int:
            return pc.is_in(text, distinct.filter(chosen)).true_count

        numbers = cells.numbers(distinct)
        self.present += len(text)
        self._numbers += count(numbers.is_valid()) if numbers.null_count else len(text)
        self._finite += pc.is_finite(numbers).true_count
        if self.present > self._numbers:
            self._booleans += count(pc.is_in(pc.ascii_lower(distinct), pa.array(["true", "false"])))
            alike = pc.match_substring_regex(distinct, f"^{NUMBER_LIKE}$")
            self._alike += count(alike)
            self.dates += count(cells.dates(distinct).is_valid()) if self._reads_dates else 0
            self._amounts.update(distinct.filter(alike)[: 100 - len(self._amounts)].to_pylist())

    @property
    def is_settled(self) -> bool:
        """Whether more cells would change nothing but to stop the reading, as they still can.

        A column that would get no noise passes for text only after all of it is seen.
        """
        if self._lenient:
            return self.present > max(self._numbers, self._booleans)
        return bool(self._finite)

    @property
    def kind(self) -> Kind:
        """The kind of the cells so far. Reading them as a NUMBER finds any that spoils it."""
        if self.present in (self._numbers, self.dates):
            return Kind.NUMBER
        if not self._lenient and (self._finite or self._holds_amounts()):
            return Kind.NUMBER
        return Kind.BOOLEAN if self._booleans == self.present else Kind.TEXT

    def _holds_amounts(self) -> bool:
        """Tell 5 kg and 6 kg, which share a unit, from 1. Male and 2. Female, which do not."""
        words = {re.sub("[^A-Za-z]", "", amount) for amount in self._amounts}
        is_numbered = "" not in words and len(words) == len(self._amounts)
        return 2 * self._alike > self.present and not is_numbered
