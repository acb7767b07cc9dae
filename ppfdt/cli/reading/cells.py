"""Turn a column's cells into values. Each different text is read once, by the schema's rules."""

import math
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppfdt._input import tables
from ppfdt._input.cell_counts import is_number_like
from ppfdt._input.dates import ISO, readings
from ppfdt._input.notation import GAPS, NUMBER_GAPS, Notation
from ppfdt.cli.formats.spelling import as_text, is_number

Read = tuple[pa.Array, list[int]]  # values with null for a gap, and the rows that cannot be read

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_MARKS = [Notation(","), *(Notation(None, mark) for mark in ",. '")]
_MARKS += [Notation(",", mark) for mark in " '"]


def is_time(stored: pa.DataType) -> bool:
    """Say whether a type holds dates, times of day or durations."""
    return pa.types.is_temporal(stored) and not pa.types.is_interval(stored)


def numbers(cells: pa.Array, notation: Notation) -> Read:
    if is_time(cells.type) or pa.types.is_decimal(cells.type):
        column = tables.get_columns(tables.as_table(pa.table({"": cells})))[0]
        seconds = pa.array(tables.numeric_column(column, ""), from_pandas=True)
        return (seconds if is_time(cells.type) else without_codes(seconds, notation)), []
    if is_number(cells.type):
        return without_codes(cells, notation), []
    text = as_text([cells])[0]
    if (quick := plain_numbers(text, notation)) is not None:
        return without_codes(quick, notation), []
    return _by_value(text, notation, notation.number, pa.float64())


def plain_numbers(text: pa.Array, notation: Notation) -> pa.Array | None:
    """Let Arrow read a whole column, if every cell is a number or an ordinary gap."""
    with suppress(pa.ArrowInvalid):
        if not notation.has_marks:
            return text.cast(pa.float64())
    text = pc.utf8_trim_whitespace(text)
    text = _blanked(text, pc.is_in(pc.ascii_lower(text), pa.array(NUMBER_GAPS)))
    if notation.has_marks:
        if pc.match_substring_regex(text, notation.pattern.pattern).false_count:
            return None
        if notation.group_mark:
            text = pc.replace_substring_regex(text, notation.group_mark, "")
        text = pc.replace_substring(text, ",", ".")
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def whole_numbers(cells: pa.Array, notation: Notation) -> Read:
    """Give codes that may be beyond what a float holds."""
    if is_number(cells.type):
        return without_codes(cells, notation), []

    def whole(text: str) -> int | None:
        found = re.fullmatch(r"([-+]?[0-9]{1,30})(\.0{0,8})?", text)
        return int(found[1]) if found else None

    return _by_value(cells, notation, whole, pa.decimal128(38))


def dates(text: pa.Array, notation: Notation, formats: Sequence[str]) -> Read:
    """Give seconds. A cell that the formats disagree on cannot be read."""
    for zone in (None, "UTC") if list(formats) == [ISO] and not notation.missing else ():
        with suppress(pa.ArrowInvalid):
            return numbers(as_text([text])[0].cast(pa.timestamp("us", zone)), notation)

    def moment(cell: str) -> float | None:
        found = readings(cell, formats)
        return found.pop() if len(found) == 1 else None

    return _by_value(text, notation, moment, pa.float64())


def booleans(cells: pa.Array, notation: Notation) -> Read:
    if cells.type == pa.bool_():
        return cells, []
    return _by_value(cells, notation, lambda text: _BOOLEANS.get(text.lower()), pa.bool_())


def _by_value(
    cells: pa.Array, notation: Notation, read: Callable[[str], Any], kind: pa.DataType
) -> Read:
    coded = as_text([cells])[0].dictionary_encode()
    texts = [text.strip() for text in coded.dictionary.to_pylist()]
    found = [
        math.nan if text.lower() in NUMBER_GAPS or notation.is_missing(text) else read(text)
        for text in texts
    ]
    is_bad = pa.array([value is None for value in found], pa.bool_()).take(coded.indices)
    values = pa.array([value if value == value else None for value in found], kind)
    return values.take(coded.indices), pc.indices_nonzero(is_bad).to_pylist()


def categories(
    cells: pa.Array, notation: Notation, is_loose: bool, known: Collection[object] = ()
) -> pa.Array:
    """Give text as a dictionary. If it `is_loose`, what is not `known` as typed is tidied."""
    if pa.types.is_floating(cells.type):  # whole numbers with gaps are often stored so
        spelt = as_text([_blanked(cells, pc.is_nan(cells))])[0]
        cells = pc.replace_substring_regex(spelt, r"\.0$", "")
    elif not pa.types.is_dictionary(cells.type):
        cells = as_text([cells])[0]
    coded = cells.dictionary_encode()
    if not is_loose and not notation.missing:
        return coded

    def tidy(text: str) -> str | None:
        if notation.is_missing(text):
            return None
        trimmed = text.strip()
        is_tidy = not is_loose or (text == trimmed and text not in GAPS) or text in known
        return text if is_tidy else None if trimmed in GAPS else trimmed

    values = pa.array(map(tidy, coded.dictionary.to_pylist()), pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(values.indices.take(coded.indices), values.dictionary)


def without_codes(amounts: pa.Array, notation: Notation) -> pa.Array:
    """Blank the numbers that --missing names."""
    if not notation.codes:
        return amounts
    floats = amounts if pa.types.is_floating(amounts.type) else amounts.cast("float64", safe=False)
    return _blanked(amounts, pa.array(notation.are_codes(np.asarray(floats))))


def advice(text: str, notation: Notation) -> str:
    """Say how to have a cell read as a number."""
    ways: dict[float, str] = {}
    for marks in [Notation(".")] if notation.has_marks else _MARKS:
        if (number := marks.number(text)) is not None:
            given = {"decimal": marks.decimal, "thousands": marks.thousands}
            words = (f"--{option} {shlex.quote(mark)}" for option, mark in given.items() if mark)
            ways.setdefault(number, " ".join(words))
    if ways:
        return "Pass " + ", or ".join(f"{how} if it means {n:.15g}" for n, how in ways.items())
    if is_number_like(text):
        return "Write numbers in one way, with no unit, currency or special sign"
    return "Correct it, or pass it to --missing if it marks a gap"


def _blanked(values: pa.Array, gaps: pa.Array) -> pa.Array:
    return pc.if_else(gaps, pa.scalar(None, values.type), values) if gaps.true_count else values
