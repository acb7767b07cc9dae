"""Show a column's text to the schema's census, until that can say what it holds."""

import re
import shlex
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ppfdt._input.cell_counts import MANY_VALUES, CellCounts, Content
from ppfdt._input.dates import FORMATS, ISO, readings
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
_GROUPED = r"^\s*(0|-?[1-9][0-9]{0,2}(\.[0-9]{3})?|[^0-9]*)\s*$"


class Survey:
    """One column of text, in every source. A source may have dates where another has seconds."""

    def __init__(self, name: str, asked: Kind, fixed: str | None, preferred: str | None) -> None:
        """A `fixed` format is the only one tried. A `preferred` one settles a doubt."""
        self.name, self.asked, self._preferred = name, asked, preferred
        self._formats = (
            [fixed] if fixed else list(dict.fromkeys([*filter(None, [preferred]), *FORMATS]))
        )
        self.censuses: dict[Reader, CellCounts] = {}
        self._fixed, self._dated = fixed, set[Reader]()  # the sources that have it

    def reads(self, stored: pa.DataType) -> bool:
        """Tell whether cells of a type need a look. Numbers may be dates such as 20240131."""
        return stored == pa.string() or (bool(self._fixed) and is_number(stored))

    def add(self, source: Reader, cells: pa.Array, notation: Notation) -> None:
        census = self.censuses.setdefault(source, CellCounts(notation, self._formats))
        text = as_text([cells])[0]
        if self._fixed:  # it may be one of digits alone, and other numbers are seconds
            some = text.drop_null()[:HEAD_LINES].to_pylist()
            if any(
                readings(own.strip(), [self._fixed]) or notation.number(own) is None for own in some
            ):
                self._dated.add(source)
        if not source.is_typed and (numbers := plain_numbers(text, notation)) is not None:
            census.add_numbers(pc.is_nan(numbers).false_count)
            return
        counted = text.drop_null().value_counts()
        census.add(zip(*(part.to_pylist() for part in counted.flatten()), strict=True))
        self._formats = census.formats

    def refuse_grouped(self, source: Reader, cells: pa.Array, notation: Notation) -> None:
        """Spot 950 beside 1.200 and 12.345, with no value that only a decimal point would give."""
        if source.format != "text" or notation.decimal or notation.thousands:
            return
        text = cells[:HEAD_LINES].drop_null()
        is_possible = all(re.match(_GROUPED, cell) for cell in text[:4].to_pylist())
        if not is_possible or pc.match_substring_regex(text, _GROUPED).false_count:
            return
        n_pointed = pc.match_substring(text, ".").true_count
        if 2 <= n_pointed < pc.match_substring_regex(text, "[0-9]").true_count:
            raise ValueError(
                f"In column {self.name!r}, a point always has three digits after it. Pass "
                "--thousands . if 1.234 means 1234, or else --decimal ."
            )

    @property
    def has_values(self) -> bool:
        return any(census.present for census in self.censuses.values())

    def is_settled(self, source: Reader) -> bool:
        """Tell whether more of a source's cells could do nothing but stop the reading."""
        census = self.censuses.get(source)
        if not census or not census.present or len(self.date_formats(source)) > 1:
            return False
        if source.is_typed and self.asked is Kind.AUTO and len(census.texts) < MANY_VALUES:
            return census.if_unanimous() is Content.CATEGORIES
        if self.asked is Kind.LENIENT or census.in_a_file() is Content.BOOLEANS:
            return census.if_unanimous() is Content.CATEGORIES
        return True

    def may_change(self, source: Reader) -> bool:
        """Tell whether a pipe's next rows could still correct what its first ones suggest."""
        census, formats = self.censuses.get(source), self.date_formats(source)
        if not census or census.present <= _SURE_VALUES:
            return True
        return not self._fixed and (len(formats) > 1 or formats == [ISO])

    @property
    def resembles_dates(self) -> bool:
        return any(census.resembles_dates for census in self.censuses.values())

    def date_formats(self, source: Reader) -> Sequence[str]:
        """Give the formats that a source's dates may have, or none if it has no dates."""
        census = self.censuses.get(source)
        if self._fixed:
            return [self._fixed] if source in self._dated else ()
        if not census or census.in_a_file() is not Content.DATES:
            return ()
        formats = self._formats if census.has_local_dates else census.date_formats
        return [self._preferred] if self._preferred in formats else formats

    def kind(self) -> Kind:
        """Give the kind of the first source that has values. A lenient one needs all to agree."""
        found = [self._kind_in(*pair) for pair in self.censuses.items() if pair[1].present]
        if not found:
            return Kind.TEXT if all(source.is_typed for source in self.censuses) else Kind.NUMBER
        return found[0] if self.asked is Kind.AUTO or len(set(found)) == 1 else Kind.TEXT

    def _kind_in(self, source: Reader, census: CellCounts) -> Kind:
        if self.asked is Kind.NUMBER:
            return Kind.NUMBER
        if self.asked is Kind.LENIENT:
            return _KINDS[census.if_unanimous()]
        if not source.is_typed:
            return _KINDS[census.in_a_file()]
        content = census.among_types(is_all_text=False)
        if content is Content.CATEGORIES and census.in_a_file() is Content.NUMBERS:
            raise ValueError(
                f"Column {self.name!r} is stored as text but holds numbers. Name it in --numeric "
                "if they are amounts, or in --categorical if they are codes."
            )
        return _KINDS[content]

    def choice_of_formats(self, source: Reader) -> str:
        """Give the options that would settle a doubt."""
        settings = (shlex.quote(f"{self.name}={form}") for form in self.date_formats(source))
        return " or ".join(f"--date-format {setting}" for setting in settings)
