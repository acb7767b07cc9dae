"""Turn a batch of stored cells into values, and find the rows that must be refused."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import _terminal
from ._cells import Cells, is_number
from ._census import Census
from ._columns import Columns
from ._duckdb import as_text
from ._kinds import UNSETTLED, Kind
from ._sources import Source, from_file
from ._times import is_iso_date

_DATE_LIKE = re.compile(r"\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3,9})\1\d{1,4}\b")


class Fault(NamedTuple):
    """What is wrong with a row of a batch, in two parts that its place can go between."""

    row: int
    what: str
    why: str
    unquoted: str = ""  # the message without the cell, if `what` or `why` gives it away

    def message(self, place: str) -> str:
        """Join the parts."""
        return f"{self.what}{place}{self.why}"

    def discreet(self) -> str:
        """Give a message that is fit for a log: the row may be an original."""
        return self.unquoted or self.message("")


Check = Callable[[pa.RecordBatch], Iterable[Fault]]


def _with_checks(
    faults: Iterable[Fault], batch: pa.RecordBatch, checks: Sequence[Check]
) -> Iterator[Fault]:
    """Give some faults, and then those of each check. It sees the rows that are good so far."""
    is_good = np.ones(len(batch), bool)
    for fault in faults:
        is_good[fault.row] = False
        yield fault
    for check in checks:
        rows = np.flatnonzero(is_good)
        for fault in check(batch if is_good.all() else batch.take(rows)) if len(rows) else ():
            is_good[rows[fault.row]] = False
            yield fault._replace(row=int(rows[fault.row]))


def _sparing_first_row(faults: Iterable[Fault]) -> Iterator[Fault]:
    for fault in faults:
        if fault.row:
            yield fault
        else:
            _terminal.warn(f"{fault.discreet()} In the first row, it counts as missing.")


class Converter:
    """Reads columns whose kinds are settled."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._cells = columns, Cells(columns.options)
        self._dated: dict[tuple[str, str], bool] = {}  # by file and column

    def convert(
        self,
        stored: dict[int, pa.Array],
        wanted: list[tuple[str, Kind]],
        source: Source,
        finite: bool,
        checks: Sequence[Check],
        may_be_alone: bool = False,
    ) -> tuple[pa.RecordBatch, Iterator[Fault]]:
        """Turn cells into values, and find the rows that are to be refused.

        `may_be_alone` says that the first of these rows could be the only one of the input.
        """
        index = next(j for j, (each, _) in enumerate(self._columns.files) if each is source)
        at = self._columns.files[index][1]
        values = [self.values(stored[at[name]], name, kind, source) for name, kind in wanted]
        batch = from_file(pa.record_batch(values, [name for name, _ in wanted]), index)
        found = [
            self._faults(stored[at[name]], column, name, kind, finite)
            for (name, kind), column in zip(wanted, values, strict=True)
        ]
        faults: Iterable[Fault] = itertools.chain(*found)
        if may_be_alone and self._columns.spares_lone_row:
            faults = _sparing_first_row(faults)
        return batch, _with_checks(faults, batch, checks)

    def values(self, cells: pa.Array, name: str, kind: Kind, source: Source) -> pa.Array:
        """Give a column's values, of one type in every file."""
        types, known = self._columns.types(name), self._columns.categories.get(name, ())
        cells = cells.cast(min(types, key=str)) if cells.type == pa.null() else cells
        if kind is Kind.NUMBER:
            exact = any(isinstance(code, int) and abs(code) > 2**53 for code in known)
            if self._holds_dates(cells, name, source):
                return self._cells.dates(cells)
            numbers = self._cells.numbers(cells, exact=exact)
            common = pa.decimal128(38) if exact else pa.float64()
            return numbers if len(types) == 1 else numbers.cast(common, safe=False)
        if kind is Kind.BOOLEAN:
            return self._cells.booleans(cells)
        if kind is not Kind.TEXT and len(types) == 1 and types != {pa.string()}:
            is_coded = kind is Kind.STORED and is_number(cells.type)
            return self._cells.without_codes(cells) if is_coded else cells
        if kind is not Kind.VERBATIM:
            cells = self._cells.categories(cells, source.format in ("text", "json"), known)
        if kind is Kind.TEXT:
            return cells
        text = as_text([cells])[0]  # a stored dictionary may list values that no row has
        return text.dictionary_encode() if self._columns.is_categorical(name) else text

    def _holds_dates(self, cells: pa.Array, name: str, source: Source) -> bool:
        """Go by a file's first value, so that a stray date among amounts is still refused."""
        key = source.title, name
        is_text = cells.type == pa.string() or pa.types.is_dictionary(cells.type)
        if is_text and key not in self._dated:
            present = (
                self._cells.present(cells[:1]).drop_null() or self._cells.present(cells).drop_null()
            )
            if present:
                self._dated[key] = is_iso_date(present[0].as_py())
        return self._dated.get(key, False)

    def _faults(
        self, cells: pa.Array, values: pa.Array, name: str, kind: Kind, finite: bool
    ) -> Iterator[Fault]:
        """Find the cells that are not of their column's kind, and say what would settle it."""
        if kind in (Kind.NUMBER, Kind.BOOLEAN) and values.null_count > cells.null_count:
            text = self._cells.present(cells) if cells.type != values.type else values
            is_dated = any(self._dated.get((each.title, name)) for each in self._columns.sources)
            for row in pc.indices_nonzero(pc.and_(text.is_valid(), values.is_null())).to_pylist():
                value = text[row].as_py()
                is_date = is_dated or (kind is Kind.NUMBER and _DATE_LIKE.match(value))
                what = "a date such as 2024-01-31" if is_date else kind.value
                advice = "Correct it" if is_date else self._cells.advice(value)
                yield Fault(
                    row,
                    f"Column {name!r} holds {value[:60]!r}",
                    f", which is not {what}. {advice}. If the column holds "
                    "categories, name it in --categorical, from the first command on.",
                    f"Column {name!r} does not hold {what}. See --missing, --decimal, --thousands "
                    "and --categorical.",
                )
        if finite and kind is Kind.NUMBER and pa.types.is_floating(values.type):
            for row in np.flatnonzero(np.isinf(values.to_numpy(zero_copy_only=False))).tolist():
                yield Fault(row, f"Column {name!r} holds infinity", ". Correct or empty the cell.")


class FirstValueConverter(Converter):
    """Settles a column's kind by its first value, since a pipe cannot be read ahead."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self._settled: dict[str, Kind] = {}

    def values(self, cells: pa.Array, name: str, kind: Kind, source: Source) -> pa.Array:
        """Give gaps of no type until the first value comes."""
        if kind in UNSETTLED and name not in self._settled:
            present = self._cells.present(cells)
            if (first := pc.index(present.is_valid(), True).as_py()) < 0:
                return pa.nulls(len(cells))
            census = Census(lenient=kind is Kind.LENIENT, dates=kind is Kind.AUTO)
            census.add(cells.slice(first, 1), self._cells)
            self._settled[name] = census.kind
            if census.kind is not Kind.NUMBER:
                _terminal.say(f"By its first value, column {name!r} holds categories.")
            cells = pa.concat_arrays([pa.nulls(first, cells.type), cells.slice(first)])
        kind = self._settled[name] if kind in UNSETTLED else kind
        return super().values(cells, name, kind, source)

    def _faults(
        self, cells: pa.Array, values: pa.Array, name: str, kind: Kind, finite: bool
    ) -> Iterator[Fault]:
        settled = self._settled.get(name, kind) if kind in UNSETTLED else kind
        yield from super()._faults(cells, values, name, settled, finite)
        if kind is Kind.AUTO and settled is Kind.TEXT:  # as in a file, a typo may be to blame
            numbers = pc.is_finite(self._cells.numbers(values.dictionary)).take(values.indices)
            for row in pc.indices_nonzero(numbers).to_pylist():
                why = ", but began with text. If it holds categories, name it in --categorical."
                yield Fault(row, f"Column {name!r} holds a number", why)
