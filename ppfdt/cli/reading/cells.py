"""Turn a column's cells into values.

Arrow converts a whole column where it can. Otherwise each distinct text is parsed once, in Python.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppfdt._input import tables
from ppfdt._input.cell_counts import is_number_like
from ppfdt._input.dates import ISO, date_candidates
from ppfdt._input.notation import MISSING_NUMBER_TEXTS, MISSING_TEXTS, Notation
from ppfdt._input.schema import Schema
from ppfdt.cli import _terminal
from ppfdt.cli.formats.spelling import as_text, is_number

Parsed = tuple[pa.Array, list[int]]  # the values, null where missing, and the unreadable rows

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_OTHER_NOTATIONS = [
    Notation(decimal=","),
    *(Notation(thousands=mark) for mark in ",. '"),
    *(Notation(decimal=",", thousands=mark) for mark in " '"),
]


def is_time(stored: pa.DataType) -> bool:
    """Say whether a type holds dates, times of day or durations."""
    return pa.types.is_temporal(stored) and not pa.types.is_interval(stored)


def numbers(cells: pa.Array, notation: Notation) -> Parsed:
    """Give numbers. Stored dates and durations become seconds."""
    if is_time(cells.type):
        return _as_floats(cells), []
    if pa.types.is_decimal(cells.type):
        return blank_missing_codes(_as_floats(cells), notation), []
    if is_number(cells.type):
        return blank_missing_codes(cells, notation), []
    text = as_text([cells])[0]
    values = plain_numbers(text, notation)
    if values is not None:
        return blank_missing_codes(values, notation), []
    return _parse_distinct(text, notation, notation.number, pa.float64())


def _as_floats(cells: pa.Array) -> pa.Array:
    """Convert times or decimals as the library does, so that both give the same floats."""
    column = tables.get_columns(tables.as_table(pa.table({"": cells})))[0]
    return pa.array(tables.numeric_column(column, ""), from_pandas=True)


def plain_numbers(text: pa.Array, notation: Notation) -> pa.Array | None:
    """Let Arrow read a whole column. Give None unless every cell is a number or is missing."""
    with suppress(pa.ArrowInvalid):
        if not notation.has_marks:
            return text.cast(pa.float64())
    text = pc.utf8_trim_whitespace(text)
    text = _with_nulls(text, pc.is_in(pc.ascii_lower(text), pa.array(MISSING_NUMBER_TEXTS)))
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


def whole_numbers(cells: pa.Array, notation: Notation) -> Parsed:
    """Give integers as decimals, for category codes that are too long for a float."""
    if is_number(cells.type):
        return blank_missing_codes(cells, notation), []

    def whole(text: str) -> int | None:
        match = re.fullmatch(r"([-+]?[0-9]{1,30})(\.0{0,8})?", text)
        return int(match[1]) if match else None

    return _parse_distinct(cells, notation, whole, pa.decimal128(38))


def dates(text: pa.Array, notation: Notation, formats: Sequence[str]) -> Parsed:
    """Give seconds. A cell that the formats disagree on cannot be read."""
    if list(formats) == [ISO] and not notation.missing:
        for zone in (None, "UTC"):  # Arrow takes a column in which all have a zone, or none
            with suppress(pa.ArrowInvalid):
                return numbers(as_text([text])[0].cast(pa.timestamp("us", zone)), notation)

    def seconds(cell: str) -> float | None:
        candidates = date_candidates(cell, formats)
        return candidates.pop() if len(candidates) == 1 else None

    return _parse_distinct(text, notation, seconds, pa.float64())


def model_input(features: pa.RecordBatch, schema: Schema) -> pa.RecordBatch:
    """Turn seconds into timestamps where a model would read a number as a date's digits."""
    for j in schema.digit_dates:
        seconds = features[j].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        ticks = pa.array(np.round(seconds * 1e6), from_pandas=True).cast(pa.int64())
        features = features.set_column(j, features.schema.names[j], ticks.view(pa.timestamp("us")))
    return features


def booleans(cells: pa.Array, notation: Notation) -> Parsed:
    if cells.type == pa.bool_():
        return cells, []
    return _parse_distinct(cells, notation, lambda text: _BOOLEANS.get(text.lower()), pa.bool_())


def _parse_distinct(
    cells: pa.Array, notation: Notation, parse: Callable[[str], Any], value_type: pa.DataType
) -> Parsed:
    """Call `parse` on each distinct text that is not missing. It gives None for a bad one."""
    coded = as_text([cells])[0].dictionary_encode()
    texts = [text.strip() for text in coded.dictionary.to_pylist()]
    parsed = [
        math.nan
        if text.lower() in MISSING_NUMBER_TEXTS or notation.is_missing(text)
        else parse(text)
        for text in texts
    ]
    is_bad = pa.array([value is None for value in parsed], pa.bool_()).take(coded.indices)
    values = pa.array([value if value == value else None for value in parsed], value_type)
    return values.take(coded.indices), true_rows(is_bad)


def categories(
    cells: pa.Array, notation: Notation, trims: bool, known: Collection[object] = ()
) -> pa.Array:
    """Give cells as a dictionary of text, with null for those that --missing names.

    If it `trims`, as for a format with no types, text that is not `known` as it stands loses the
    spaces around it, and a blank or "?" is missing.
    """
    if pa.types.is_floating(cells.type):  # whole numbers with missing values are often stored so
        spelt = as_text([_with_nulls(cells, pc.is_nan(cells))])[0]
        cells = pc.replace_substring_regex(spelt, r"\.0$", "")
    elif not pa.types.is_dictionary(cells.type):
        cells = as_text([cells])[0]
    coded = cells.dictionary_encode()
    if not trims and not notation.missing:
        return coded

    def tidy(text: str) -> str | None:
        if notation.is_missing(text):
            return None
        trimmed = text.strip()
        is_tidy = text == trimmed and text not in MISSING_TEXTS
        if not trims or is_tidy or text in known:
            return text
        return None if trimmed in MISSING_TEXTS else trimmed

    values = pa.array(map(tidy, coded.dictionary.to_pylist()), pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(values.indices.take(coded.indices), values.dictionary)


def blank_missing_codes(amounts: pa.Array, notation: Notation) -> pa.Array:
    """Blank the numbers that --missing names."""
    if not notation.codes:
        return amounts
    floats = amounts if pa.types.is_floating(amounts.type) else amounts.cast("float64", safe=False)
    return _with_nulls(amounts, pa.array(notation.are_codes(np.asarray(floats))))


def advice(text: str, notation: Notation) -> str:
    """Say how to have a cell read as a number."""
    options_by_number: dict[float, str] = {}
    for other in [Notation(decimal=".")] if notation.has_marks else _OTHER_NOTATIONS:
        number = other.number(text)
        if number is not None:
            marks = {"decimal": other.decimal, "thousands": other.thousands}
            words = (
                f"--{option} {_terminal.quoted(mark)}" for option, mark in marks.items() if mark
            )
            options_by_number.setdefault(number, " ".join(words))
    if options_by_number:
        ways = (f"{how} if it means {number:.15g}" for number, how in options_by_number.items())
        return "Pass " + ", or ".join(ways)
    if is_number_like(text):
        return "Write numbers in one way, with no unit, currency or special sign"
    return "Correct it, or pass it to --missing if it marks a missing value"


def true_rows(mask: pa.Array) -> list[int]:
    """List the rows in which a mask is true."""
    return pc.indices_nonzero(mask).to_pylist()


def _with_nulls(values: pa.Array, is_missing: pa.Array) -> pa.Array:
    return (
        pc.if_else(is_missing, pa.scalar(None, values.type), values)
        if is_missing.true_count
        else values
    )
