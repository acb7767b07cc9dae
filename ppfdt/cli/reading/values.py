"""Turn a batch of stored cells into values, and find the rows that must be refused."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppfdt._input.amounts import NO_SECONDS
from ppfdt._input.dates import date_candidates
from ppfdt._input.notation import PLAIN
from ppfdt._input.times import LAST_SECOND
from ppfdt._kernels.rows import has_infinity
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import Reader, tag_with_file
from ppfdt.cli.formats.spelling import as_text, is_number
from ppfdt.cli.reading import cells as parse
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import UNSETTLED, Kind

_BATCH_VALUES = 2**22
_BATCH_ROWS = 122_880
_CATEGORICAL = (
    "If the column holds categories, name it in --categorical, from the first command on."
)


class Fault(NamedTuple):
    """What is wrong with a row of a batch. The row's number goes between `what` and `why`."""

    row: int
    what: str
    why: str
    unquoted: str = ""  # the message without the cell, if `what` or `why` gives it away

    def message(self, place: str) -> str:
        return f"{self.what}{place}{self.why}"

    def for_log(self) -> str:
        """Give a message that quotes no cell, since the row may be an original."""
        return self.unquoted or self.message("")


Check = Callable[[pa.RecordBatch], Iterable[Fault]]


class Request(NamedTuple):
    """What a command wants of each row, from files or from a pipe."""

    kinds: Mapping[str, Kind]  # the batch's first columns, in order
    copies: Sequence[str] = ()  # its last columns, as they were typed
    checks: Sequence[Check] = ()  # they find more bad rows
    finite: bool = True  # infinity is refused
    extra_width: int = 0  # the number of values that the caller will make for each row
    # An unreadable cell of a lone row counts as missing. A client that sent no report at all
    # would give away something about its row.
    spares_lone_row: bool = False

    @property
    def batch_rows(self) -> int:
        """The most rows in a batch."""
        width = len(self.kinds) + len(self.copies) + self.extra_width
        return min(_BATCH_ROWS, max(256, _BATCH_VALUES // width))

    def positions(self, position_of: Mapping[str, int]) -> list[int]:
        """Give the positions in a file of the columns that must be read."""
        return sorted({position_of[name] for name in (*self.kinds, *self.copies)})


def convert(
    columns: Columns, index: int, stored: dict[int, pa.Array], request: Request, may_be_alone: bool
) -> tuple[pa.RecordBatch, Iterator[Fault]]:
    """Turn the cells of input `index` into values. The faults are found as they are asked for.

    `may_be_alone` says that the first of these rows could be the only one of the input.
    """
    reader, position_of = columns.files[index]
    wanted = [*request.kinds.items(), *((name, Kind.VERBATIM) for name in request.copies)]
    arrays = []
    column_faults = []
    for name, kind in wanted:
        cells = stored[position_of[name]]
        values, bad_rows = _values(columns, reader, name, kind, cells)
        arrays.append(values)
        if bad_rows:
            column_faults.append(_unreadable_cells(columns, reader, name, kind, cells, bad_rows))
        column_faults.append(_bad_values(columns, reader, name, kind, values, request.finite))
    batch = tag_with_file(pa.record_batch(arrays, [name for name, _ in wanted]), index)
    faults: Iterable[Fault] = itertools.chain(*column_faults)
    if may_be_alone and request.spares_lone_row:
        faults = _sparing_first_row(faults)
    return batch, _with_checks(faults, batch, request.checks)


def empty_batch(columns: Columns, request: Request) -> pa.RecordBatch:
    """Give a batch of no rows, so that an empty table still gets its header."""
    cells = {j: pa.nulls(0, stored) for j, stored in enumerate(columns.readers[0].types)}
    return convert(columns, 0, cells, request, may_be_alone=False)[0]


def _values(
    columns: Columns, reader: Reader, name: str, kind: Kind, cells: pa.Array
) -> parse.Parsed:
    """Give a column's values, of one type in every file."""
    if kind in UNSETTLED:  # a pipe's column that has had no value
        return pa.nulls(len(cells)), []
    types = columns.types(name)
    notation = columns.notation(reader)
    known = columns.categories.get(name, ())
    if cells.type == pa.null():
        cells = cells.cast(min(types, key=str))

    if kind is Kind.NUMBER:
        formats = columns.date_formats(name, reader)
        if formats:
            return parse.dates(cells, notation, formats)
        has_long_codes = any(isinstance(code, int) and abs(code) > 2**53 for code in known)
        parse_cells = parse.whole_numbers if has_long_codes else parse.numbers
        values, bad_rows = parse_cells(cells, notation)
        if len(types) > 1:
            values = values.cast(pa.decimal128(38) if has_long_codes else pa.float64(), safe=False)
        return values, bad_rows
    if kind is Kind.BOOLEAN:
        return parse.booleans(cells, notation)
    if kind is Kind.TEXT:
        return parse.categories(cells, notation, not reader.is_typed, known), []

    # STORED and VERBATIM keep the files' own type, if they share one.
    if len(types) == 1 and types != {pa.string()}:
        if kind is Kind.STORED and is_number(cells.type):
            cells = parse.blank_missing_codes(cells, notation)
        return cells, []
    if kind is Kind.STORED:
        cells = parse.categories(cells, notation, not reader.is_typed, known)
    text = as_text([cells])[0]  # a stored dictionary may list values that no row has
    return (text.dictionary_encode() if columns.is_categorical(name) else text), []


def _unreadable_cells(
    columns: Columns, reader: Reader, name: str, kind: Kind, cells: pa.Array, rows: list[int]
) -> Iterator[Fault]:
    """Describe cells that are not of their column's kind, and say what would settle it."""
    text = as_text([cells])[0]
    formats = columns.date_formats(name, reader) if kind is Kind.NUMBER else ()
    for row in rows:
        cell = text[row].as_py().strip()
        if len(date_candidates(cell, formats)) > 1:
            options = (f"--date-format {_terminal.quoted(f'{name}={form}')}" for form in formats)
            doubt = f"could be day first or month first. Pass {' or '.join(options)}"
            why = f", which {doubt}"
            unquoted = f"A date in {name!r} {doubt}"
        elif formats:
            wanted = f"a date in the format {formats[0]}"
            why = f", which is not {wanted}. Correct it, or see --date-format. {_CATEGORICAL}"
            unquoted = f"Column {name!r} does not hold {wanted}. See --date-format."
        else:
            advice = parse.advice(cell, columns.notation(reader))
            why = f", which is not {kind.value}. {advice}. {_CATEGORICAL}"
            unquoted = (
                f"Column {name!r} does not hold {kind.value}. See --missing, --decimal, "
                "--thousands and --categorical."
            )
        yield Fault(row, f"Column {name!r} holds {cell[:60]!r}", why, unquoted)


def _bad_values(
    columns: Columns, reader: Reader, name: str, kind: Kind, values: pa.Array, finite: bool
) -> Iterator[Fault]:
    """Find numbers among what passed for categories, numbers that no date can be, and infinity."""
    survey = columns.surveys.get(name)
    if kind is Kind.TEXT and survey and survey.asked is Kind.AUTO and not reader.is_typed:
        is_numeral = [
            any(map(str.isdigit, text)) and PLAIN.number(text) is not None
            for text in values.dictionary.to_pylist()
        ]
        why = f", but is mostly text. Correct the one or the other. {_CATEGORICAL}"
        for row in parse.true_rows(pa.array(is_numeral, pa.bool_()).take(values.indices)):
            yield Fault(row, f"Column {name!r} holds a number", why)
    elif kind is Kind.NUMBER and name in columns.learnt_dates:
        seconds = values.cast(pa.float64(), safe=False)
        for row in parse.true_rows(pc.greater(pc.abs(seconds), LAST_SECOND)):
            yield Fault(row, f"The values of column {name!r}", f" {NO_SECONDS}")
    elif kind is Kind.NUMBER and finite and pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        if has_infinity(numbers[None]):
            for row in np.flatnonzero(np.isinf(numbers)).tolist():
                yield Fault(row, f"Column {name!r} holds infinity", ". Correct or empty the cell.")


def _sparing_first_row(faults: Iterable[Fault]) -> Iterator[Fault]:
    """Turn the faults of row 0 into warnings."""
    for fault in faults:
        if fault.row:
            yield fault
        else:
            _terminal.warn(f"{fault.for_log()} In the first row, it counts as missing.")


def _with_checks(
    faults: Iterable[Fault], batch: pa.RecordBatch, checks: Sequence[Check]
) -> Iterator[Fault]:
    """Give some faults, and then those of each check, which sees the rows that are good so far."""
    is_good = np.ones(len(batch), bool)
    for fault in faults:
        is_good[fault.row] = False
        yield fault
    for check in checks:
        good_rows = np.flatnonzero(is_good)
        if not len(good_rows):
            return
        for fault in check(batch if is_good.all() else batch.take(good_rows)):
            row = int(good_rows[fault.row])
            is_good[row] = False
            yield fault._replace(row=row)
