"""Numbers and dates that reach Python as text, as they do from a reader of CSV.

An amount is a number or a date: what a model compares by size, as opposed to a category.
"""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from ppfdt._input import tables
from ppfdt._input.cell_counts import MANY_VALUES, CellCounts, Content
from ppfdt._input.dates import ISO, date_candidates, date_seconds, is_all_digits, may_be_date
from ppfdt._input.notation import Notation
from ppfdt._input.times import TIMES, seconds

INSPECTED_ROWS = 16_384  # of a table, for what its text holds
_YEAR_1900 = -2_208_988_800  # in seconds
NO_SECONDS = (
    "were learnt as dates, and these numbers are too large to be seconds since 1970. If they are "
    "milliseconds, divide them by 1,000 or convert them to dates."
)


def may_be_amounts(categories: Sequence[Any], notation: Notation) -> bool:
    """Tell whether a column's few categories so far could all be numbers or dates, but for one."""
    if len(categories) >= MANY_VALUES or not all(type(value) is str for value in categories):
        return False
    n_words = sum(notation.number(text) is None and not may_be_date(text) for text in categories)
    return n_words <= 1


def content_of(
    known: Sequence[str], column: tables.Column, notation: Notation, is_all_text: bool, label: str
) -> tuple[Content, str]:
    """Decide what a column of text holds, and give the format of any dates.

    It stays categories until it has had many distinct values, counting those `known` from earlier
    rows. `is_all_text` says that the table's other columns are text too.
    """
    if tables.is_declared_categorical(column):
        return Content.CATEGORIES, ISO
    try:
        _, first_values = tables.factorize(column[:INSPECTED_ROWS])
        values = list(dict.fromkeys([*known, *first_values]))
        if len(column) > INSPECTED_ROWS and may_be_amounts(values, notation):  # it may be sorted
            _, all_values = tables.factorize(column)
            values = list(dict.fromkeys([*known, *all_values[:INSPECTED_ROWS]]))
    except (TypeError, NotImplementedError):  # encoding will refuse it, and name the column
        values = []
    is_text = all(isinstance(value, str) for value in values)
    if len(values) < MANY_VALUES or not is_text:
        return Content.CATEGORIES, ISO
    counts = CellCounts(notation)
    counts.add((text, 1) for text in values)
    content = counts.in_typed_table(is_all_text)
    formats = counts.date_formats
    are_ambiguous = (len(date_candidates(text.strip(), formats)) > 1 for text in values)
    if content is Content.DATES and any(are_ambiguous):
        raise ValueError(
            f"The dates of {label} could be {formats[0]} or {formats[1]}. Convert them to dates, "
            "or list the column in categorical_features."
        )
    return content, formats[0]


def as_number(value: Any, notation: Notation, date_format: str | None, label: str) -> float:
    """Read one value of a number column."""
    if isinstance(value, TIMES):
        return seconds(value)
    try:
        if isinstance(value, Real | Decimal | np.bool_):
            if date_format and is_all_digits(date_format):
                return _seconds_of_number(float(value), notation, date_format)
            return float(value)
    except OverflowError as error:
        raise ValueError(f"Numbers were expected in {label}: {error}.") from None
    if isinstance(value, str):
        text = value.strip()
        if notation.is_missing(text):
            return np.nan
        # In a column of dates they go first, since 20240131 is a number too.
        dates = date_candidates(text, [date_format]) if date_format else None
        number = dates.pop() if dates else notation.number(text)
        if number is None:
            number = date_seconds(text, ISO)
        if number is not None:
            return number
    expected = f"Dates in the format {date_format}" if date_format else "Numbers"
    raise ValueError(
        f"{expected} were expected in {label}, not {value!r:.60}. If it holds categories, list it "
        "in categorical_features."
    )


def _seconds_of_number(number: float, notation: Notation, form: str) -> float:
    """Read a number such as 20240131. One that is no date since 1900 is seconds already."""
    text = str(number)
    if notation.is_missing(text):
        return np.nan
    moment = date_seconds(text, form)
    return moment if moment is not None and moment >= _YEAR_1900 else number
