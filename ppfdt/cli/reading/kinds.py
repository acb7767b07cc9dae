"""The ways to read a column."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any


class Kind(Enum):
    """How a column's cells become values. The last two are settled by looking at the cells."""

    NUMBER = "a number"
    TEXT = "text"  # as a dictionary
    BOOLEAN = "true or false"
    STORED = "stored"  # the file's own type, and TEXT for text: for labels
    VERBATIM = "verbatim"  # the file's own type, and text untouched: for ids
    AUTO = "auto"  # what most cells are, and an error for a number among text
    LENIENT = "lenient"  # numbers if every value is one, else text


UNSETTLED = (Kind.AUTO, Kind.LENIENT)


def kind_of_values(values: Iterable[Any]) -> Kind:
    """Give the kind whose values will equal these categories or classes."""
    first = next((value for value in values if value is not None), "")
    if isinstance(first, str | bytes):
        return Kind.TEXT
    return Kind.BOOLEAN if isinstance(first, bool) else Kind.NUMBER


def categorical_names(kinds: Mapping[str, Kind]) -> list[str]:
    """Name the columns that are read as categories."""
    return [name for name, kind in kinds.items() if kind in (Kind.TEXT, Kind.BOOLEAN)]
