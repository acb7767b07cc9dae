"""Find what a column of text holds, by showing its cells to `CellCounts` until that is sure."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ppfdt._input.cell_counts import MANY_VALUES, CellCounts, Content
from ppfdt._input.dates import FORMATS, ISO, date_candidates
from ppfdt._input.notation import Notation
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.spelling import as_text, is_number
from ppfdt.cli.formats.text import HEAD_LINES
from ppfdt.cli.reading.cells import plain_numbers
from ppfdt.cli.reading.kinds import Kind

_KINDS = {
    Content.NUMBERS: Kind.NUMBER,
    Content.DATES: Kind.NUMBER,
    Content.BOOLEANS: Kind.BOOLEAN,
    Content.CATEGORIES: Kind.TEXT,
}
_SURE_VALUES = 16  # of a column, after which one odd cell cannot decide what it holds
# A cell in which a point could separate thousands: 950, 1.200, or no number at all.
_GROUPED = r"^\s*(0|-?[1-9][0-9]{0,2}(\.[0-9]{3})?|[^0-9]*)\s*$"


class ColumnSurvey:
    """What has been seen of one text column, in each input.

    The inputs are counted apart, since one may have dates where another has seconds.
    """

    def __init__(self, name: str, asked: Kind, fixed: str | None, preferred: str | None) -> None:
        """A `fixed` date format is the only one tried. A `preferred` one settles a doubt."""
        self.name = name
        self.asked = asked
        self._fixed = fixed
        self._preferred = preferred
        self._formats = [fixed] if fixed else list(FORMATS)  # those that are still in the running
        if preferred and not fixed:
            self._formats = list(dict.fromkeys([preferred, *FORMATS]))
        self._counts: dict[Reader, CellCounts] = {}
        self._uses_fixed: set[Reader] = set()  # the others hold seconds

    def reads(self, stored: pa.DataType) -> bool:
        """Tell whether cells of a type need a look. Numbers may be dates such as 20240131."""
        return stored == pa.string() or (bool(self._fixed) and is_number(stored))

    def add(self, reader: Reader, cells: pa.Array, notation: Notation) -> None:
        """Count some more of an input's cells."""
        counts = self._counts.setdefault(reader, CellCounts(notation, self._formats))
        text = as_text([cells])[0]
        if self._fixed:  # it may be a format of digits alone, and other numbers are seconds
            for cell in text.drop_null()[:HEAD_LINES].to_pylist():
                if date_candidates(cell.strip(), [self._fixed]) or notation.number(cell) is None:
                    self._uses_fixed.add(reader)
                    break
        numbers = None if reader.is_typed else plain_numbers(text, notation)
        if numbers is not None:
            counts.add_numbers(pc.is_nan(numbers).false_count)
            return
        distinct, n_cells = text.drop_null().value_counts().flatten()
        counts.add(zip(distinct.to_pylist(), n_cells.to_pylist(), strict=True))
        self._formats = counts.formats

    def refuse_ambiguous_points(self, reader: Reader, cells: pa.Array, notation: Notation) -> None:
        """Refuse 950 beside 1.200 and 12.345, unless some value shows that the point is decimal."""
        if reader.format != "text" or notation.decimal or notation.thousands:
            return
        text = cells[:HEAD_LINES].drop_null()
        is_possible = all(re.match(_GROUPED, cell) for cell in text[:4].to_pylist())
        if not is_possible or pc.match_substring_regex(text, _GROUPED).false_count:
            return
        n_pointed = pc.match_substring(text, ".").true_count
        n_numbers = pc.match_substring_regex(text, "[0-9]").true_count
        if 2 <= n_pointed < n_numbers:
            raise ValueError(
                f"In column {self.name!r}, a point always has three digits after it. Pass "
                "--thousands . if 1.234 means 1234, or else --decimal ."
            )

    @property
    def has_values(self) -> bool:
        return any(counts.n_present for counts in self._counts.values())

    def is_settled(self, reader: Reader) -> bool:
        """Tell whether more of an input's cells could no longer change the column's kind."""
        counts = self._counts.get(reader)
        if not counts or not counts.n_present or len(self.date_formats(reader)) > 1:
            return False
        # In these cases the verdict is safe only once the cells have disagreed.
        has_few = reader.is_typed and self.asked is Kind.AUTO and len(counts.texts) < MANY_VALUES
        if has_few or self.asked is Kind.LENIENT or counts.by_majority() is Content.BOOLEANS:
            return counts.by_unanimity() is Content.CATEGORIES
        return True

    def may_change(self, reader: Reader) -> bool:
        """Tell whether a pipe's next rows could still correct what its first ones suggest."""
        counts = self._counts.get(reader)
        if not counts or counts.n_present <= _SURE_VALUES:
            return True
        formats = self.date_formats(reader)
        return not self._fixed and (len(formats) > 1 or formats == [ISO])

    @property
    def resembles_dates(self) -> bool:
        return any(counts.resembles_dates for counts in self._counts.values())

    def date_formats(self, reader: Reader) -> Sequence[str]:
        """Give the formats that an input's dates may have, or none if it has no dates."""
        counts = self._counts.get(reader)
        if self._fixed:
            return [self._fixed] if reader in self._uses_fixed else ()
        if not counts or counts.by_majority() is not Content.DATES:
            return ()
        formats = self._formats if counts.has_local_dates else counts.date_formats
        return [self._preferred] if self._preferred and self._preferred in formats else formats

    def kind(self) -> Kind:
        """Give the kind in the first input that has values. For LENIENT, all must agree."""
        kinds = [
            self._kind_in(reader, counts)
            for reader, counts in self._counts.items()
            if counts.n_present
        ]
        if not kinds:
            return Kind.TEXT if all(reader.is_typed for reader in self._counts) else Kind.NUMBER
        return kinds[0] if self.asked is Kind.AUTO or len(set(kinds)) == 1 else Kind.TEXT

    def _kind_in(self, reader: Reader, counts: CellCounts) -> Kind:
        if self.asked is Kind.NUMBER:
            return Kind.NUMBER
        if self.asked is Kind.LENIENT:
            return _KINDS[counts.by_unanimity()]
        if not reader.is_typed:
            return _KINDS[counts.by_majority()]
        content = counts.in_typed_table(is_all_text=False)
        if content is Content.CATEGORIES and counts.by_majority() is Content.NUMBERS:
            raise ValueError(
                f"Column {self.name!r} is stored as text but holds numbers. Name it in --numeric "
                "if they are amounts, or in --categorical if they are codes."
            )
        return _KINDS[content]
