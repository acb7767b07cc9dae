"""Turn a column's cells into numbers, booleans or categories."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._duckdb import as_text
from ._options import ReadOptions
from ._times import is_time, iso_seconds, seconds

GAPS = ("", "?")
# These mean a gap among numbers only: among categories, NA is a country and None is an answer.
NUMBER_GAPS = ("na", "n/a", "#n/a", "nan", "null", "none")

# A number as people write it: with any marks, a sign, a currency, or a short unit.
NUMBER_LIKE = (
    "[-+(\u2212\u2013 ]*(?:[$€£¥₹] ?|[A-Z]{3} )?-?[.,]?[0-9][0-9.,'\u2019 \u00a0\u202f]*"
    "(?:[eE][-+]?[0-9]+)?(?:[-%$€£¥₹)]|[ \u00a0][A-Za-z°]{1,5}|[kKmM]|[kcm][gm])?"
)

_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"
_WHOLE = r"^[-+]?\d{1,30}(\.0{0,8})?$"
_TRUE, _FALSE = ["true", "t", "yes", "y", "1", "1.0"], ["false", "f", "no", "n", "0", "0.0"]
_MARKS: list[dict[str, Any]] = [{"decimal": ","}, *({"thousands": mark} for mark in ",. '")]
_MARKS += [{"decimal": ",", "thousands": mark} for mark in " '"]


def is_number(stored: pa.DataType) -> bool:
    """Say whether a type holds amounts."""
    types = pa.types
    return types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored)


class Cells:
    """Reads cells as the options say. What is not of the kind asked for comes out as null."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._missing = options, pa.array(options.missing or (), pa.string())
        codes = pc.coalesce(self._parsed(self._missing), _floats(self._missing))
        self._codes = codes.drop_null()  # the numbers that mean a gap
        self._gaps = pa.array(GAPS + NUMBER_GAPS)

    def present(self, column: pa.Array) -> pa.Array:
        """Spell cells that should be numbers or booleans, with null for a gap."""
        text = self._without_missing(pc.utf8_trim_whitespace(as_text([column])[0]))
        return _blanked(text, pc.is_in(pc.ascii_lower(text), self._gaps))

    def numbers(self, column: pa.Array, *, exact: bool = False) -> pa.Array:
        """Give numbers. With `exact` they are whole, and may be beyond what a float holds."""
        if is_time(column.type):
            return seconds(column)
        if exact and not is_number(column.type):
            text = self.present(column)
            others = pc.invert(pc.match_substring_regex(text, _WHOLE))
            return _blanked(text, others).cast(pa.decimal128(38))
        if pa.types.is_decimal(column.type) and not exact:
            column = column.cast(pa.string()).cast(pa.float64())  # gives the nearest float
        elif column.type == pa.string() and not self._options.has_marks:
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.float64())
        if not is_number(column.type):
            column = self._parsed(self.present(column))
        return self.without_codes(column)

    def dates(self, column: pa.Array) -> pa.Array:
        """Give the seconds of dates that are written as text."""
        return iso_seconds(self.present(column))

    def booleans(self, column: pa.Array) -> pa.Array:
        """Give booleans."""
        if column.type == pa.bool_():
            return column
        place = pc.index_in(pc.ascii_lower(self.present(column)), pa.array(_TRUE + _FALSE))
        return pc.less(place, len(_TRUE))

    def categories(self, column: pa.Array, loose: bool, known: Collection[object]) -> pa.Array:
        """Give text as a dictionary. If it is `loose`, what is not `known` as typed is tidied."""
        if pa.types.is_floating(column.type):  # whole numbers with gaps are often stored so
            spelt = as_text([_blanked(column, pc.is_nan(column))])[0]
            column = pc.replace_substring_regex(spelt, r"\.0$", "")
        elif not pa.types.is_dictionary(column.type):
            column = as_text([column])[0]
        coded = column.dictionary_encode()
        if not loose and not len(self._missing):
            return coded
        typed, trimmed = coded.dictionary, pc.utf8_trim_whitespace(coded.dictionary)
        if loose:
            texts = pa.array([each for each in known if isinstance(each, str)], pa.string())
            tidy = _blanked(trimmed, pc.is_in(trimmed, pa.array(GAPS)))
            typed = pc.if_else(pc.is_in(typed, texts), typed, tidy)
        values = _blanked(typed, self._without_missing(trimmed).is_null()).dictionary_encode()
        return pa.DictionaryArray.from_arrays(values.indices.take(coded.indices), values.dictionary)

    def without_codes(self, numbers: pa.Array) -> pa.Array:
        """Blank the numbers that --missing names, at the precision at which they are stored."""
        if not len(self._codes):
            return numbers
        width = numbers.type if pa.types.is_floating(numbers.type) else pa.float64()
        values = pc.add(numbers.cast(width, safe=False), pa.scalar(0, width))  # -0 is 0
        return _blanked(numbers, pc.is_in(values, self._codes.cast(width)))

    def advice(self, value: str) -> str:
        """Say how to have a value read as a number."""
        readings: dict[float, str] = {}
        for marks in (
            _MARKS
            if re.search(r"\d\W\d|^\W+\d|\d\W$", value) and not self._options.has_marks
            else ()
        ):
            if (number := Cells(ReadOptions(**marks)).numbers(pa.array([value]))[0]).is_valid:
                words = (f"--{option} {shlex.quote(mark)}" for option, mark in marks.items())
                readings.setdefault(number.as_py(), " ".join(words))
        if readings:
            return "Pass " + ", or ".join(
                f"{how} if it means {n:.15g}" for n, how in readings.items()
            )
        if re.fullmatch(NUMBER_LIKE, value):
            return "Write numbers in one way, with no unit, currency or special sign"
        return "Correct it, or pass it to --missing if it marks a gap"

    def _without_missing(self, text: pa.Array) -> pa.Array:
        if len(self._codes):
            numbers = self._parsed(text)
            text = _blanked(text, pc.xor(numbers.is_null(), self.without_codes(numbers).is_null()))
        return _blanked(text, pc.is_in(text, self._missing)) if len(self._missing) else text

    def _parsed(self, text: pa.Array) -> pa.Array:
        decimal = self._options.decimal_mark
        if thousands := self._options.thousands:
            mark = {" ": "[ \u00a0\u202f]", "'": "['\u2019]"}.get(thousands, f"[{thousands}]")
            grouped = rf"^[-+]?\d{{1,3}}({mark}\d{{3}})+([{decimal}]\d*)?$"
            joined = pc.replace_substring_regex(text, mark, "")
            text = pc.if_else(pc.match_substring_regex(text, grouped), joined, text)
        if decimal == ",":
            text = pc.replace_substring(_blanked(text, pc.match_substring(text, ".")), ",", ".")
        return _floats(text)


def _floats(text: pa.Array) -> pa.Array:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:  # Arrow has no cast that gives null instead
        return _blanked(text, pc.invert(pc.match_substring_regex(text, _FLOAT))).cast(pa.float64())


def _blanked(values: pa.Array, gaps: pa.Array) -> pa.Array:
    return pc.if_else(gaps, pa.scalar(None, values.type), values) if gaps.true_count else values
