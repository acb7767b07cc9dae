"""Turn a batch of stored cells into values, and find the rows that must be refused."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppfdt._input.amounts import NO_SECONDS
from ppfdt._input.dates import readings
from ppfdt._input.notation import PLAIN
from ppfdt._input.times import LAST_SECOND
from ppfdt._kernels.rows import has_infinity
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import Reader, from_file
from ppfdt.cli.formats.spelling import as_text, is_number
from ppfdt.cli.reading import cells as read
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import UNSETTLED, Kind

_BATCH_VALUES = 2**22
_BATCH_ROWS = 122_880
_CATEGORICAL = (
    "If the column holds categories, name it in --categorical, from the first command on."
)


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


class Request(NamedTuple):
    """What a command wants of each row."""

    wanted: list[tuple[str, Kind]]
    finite: bool = True  # infinity is refused
    checks: Sequence[Check] = ()  # they find more bad rows
    extra_width: int = 0  # the values that the caller will make for each row

    @property
    def batch_rows(self) -> int:
        return min(_BATCH_ROWS, max(256, _BATCH_VALUES // (len(self.wanted) + self.extra_width)))


def convert(
    columns: Columns, index: int, stored: dict[int, pa.Array], request: Request, may_be_alone: bool
) -> tuple[pa.RecordBatch, Iterator[Fault]]:
    """Turn the cells of one input into values, and find the rows that are to be refused.

    `may_be_alone` says that the first of these rows could be the only one of the input.
    """
    source, at = columns.files[index]
    arrays, found = [], []
    for name, kind in request.wanted:
        values, unread = _values(columns, source, name, kind, stored[at[name]])
        arrays.append(values)
        if unread:
            found.append(_unread(columns, source, name, kind, stored[at[name]], unread))
        found.append(_impossible(columns, source, name, kind, values, request.finite))
    batch = from_file(pa.record_batch(arrays, [name for name, _ in request.wanted]), index)
    faults: Iterable[Fault] = itertools.chain(*found)
    if may_be_alone and columns.spares_lone_row:
        faults = _sparing_first_row(faults)
    return batch, _with_checks(faults, batch, request.checks)


def _values(columns: Columns, source: Reader, name: str, kind: Kind, cells: pa.Array) -> read.Read:
    """Give a column's values, of one type in every file."""
    types, notation = columns.types(name), columns.notation(source)
    known = columns.categories.get(name, ())
    cells = cells.cast(min(types, key=str)) if cells.type == pa.null() else cells
    if kind in UNSETTLED:  # a pipe's column that has had no value
        return pa.nulls(len(cells)), []
    if kind is Kind.NUMBER:
        if name in columns.surveys and (formats := columns.surveys[name].date_formats(source)):
            return read.dates(cells, notation, formats)
        is_exact = any(isinstance(code, int) and abs(code) > 2**53 for code in known)
        values, unread = (read.whole_numbers if is_exact else read.numbers)(cells, notation)
        common = pa.decimal128(38) if is_exact else pa.float64()
        return (values if len(types) == 1 else values.cast(common, safe=False)), unread
    if kind is Kind.BOOLEAN:
        return read.booleans(cells, notation)
    if kind is not Kind.TEXT and len(types) == 1 and types != {pa.string()}:
        is_coded = kind is Kind.STORED and is_number(cells.type)
        return (read.without_codes(cells, notation) if is_coded else cells), []
    if kind is not Kind.VERBATIM:
        cells = read.categories(cells, notation, not source.is_typed, known)
    if kind is Kind.TEXT:
        return cells, []
    text = as_text([cells])[0]  # a stored dictionary may list values that no row has
    return (text.dictionary_encode() if columns.is_categorical(name) else text), []


def _unread(
    columns: Columns, source: Reader, name: str, kind: Kind, cells: pa.Array, rows: list[int]
) -> Iterator[Fault]:
    """Describe cells that are not of their column's kind, and say what would settle it."""
    survey, text = columns.surveys.get(name), as_text([cells])[0]
    formats = survey.date_formats(source) if survey and kind is Kind.NUMBER else ()
    for row in rows:
        cell = text[row].as_py().strip()
        holds = f"Column {name!r} holds {cell[:60]!r}"
        if survey and len(readings(cell, formats)) > 1:
            doubt = f"could be day first or month first. Pass {survey.choice_of_formats(source)}"
            yield Fault(row, holds, f", which {doubt}", f"A date in {name!r} {doubt}")
        elif formats:
            what = f"a date in the format {formats[0]}"
            why = f", which is not {what}. Correct it, or see --date-format. {_CATEGORICAL}"
            yield Fault(
                row, holds, why, f"Column {name!r} does not hold {what}. See --date-format."
            )
        else:
            advice = read.advice(cell, columns.notation(source))
            yield Fault(
                row,
                holds,
                f", which is not {kind.value}. {advice}. {_CATEGORICAL}",
                f"Column {name!r} does not hold {kind.value}. See --missing, --decimal, "
                "--thousands and --categorical.",
            )


def _impossible(
    columns: Columns, source: Reader, name: str, kind: Kind, values: pa.Array, finite: bool
) -> Iterator[Fault]:
    """Find infinity, numbers that no date can be, and numbers among what passed for categories."""
    survey = columns.surveys.get(name)
    if kind is Kind.TEXT and survey and survey.asked is Kind.AUTO and not source.is_typed:
        texts = values.dictionary.to_pylist()
        is_amount = [any(map(str.isdigit, own)) and PLAIN.number(own) is not None for own in texts]
        for row in _rows(pa.array(is_amount, pa.bool_()).take(values.indices)):
            what = f"Column {name!r} holds a number"
            yield Fault(
                row, what, f", but is mostly text. Correct the one or the other. {_CATEGORICAL}"
            )
    if kind is Kind.NUMBER and name in columns.learnt_dates:
        for row in _rows(pc.greater(pc.abs(values.cast(pa.float64(), safe=False)), LAST_SECOND)):
            yield Fault(row, f"The values of column {name!r}", f" {NO_SECONDS}")
    elif finite and kind is Kind.NUMBER and pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        for row in (
            np.flatnonzero(np.isinf(numbers)).tolist() if has_infinity(numbers[None]) else ()
        ):
            yield Fault(row, f"Column {name!r} holds infinity", ". Correct or empty the cell.")


def _rows(mask: pa.Array) -> list[int]:
    return pc.indices_nonzero(mask).to_pylist()
