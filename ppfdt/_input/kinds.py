"""Which values can be categories, and which kinds of them can share a column."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from ppfdt._input.categories import spelling

KINDS = {str: "text", bool: "booleans", int: "numbers", float: "numbers"}


def are_numerals(categories: Iterable[Any]) -> bool:
    """Say whether categories are text that stands for numbers or booleans, as a file gives them."""
    texts = (spelling(value) for value in categories if isinstance(value, str))
    return any(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?|true|false", text) for text in texts)


def as_category(value: Any, label: str) -> str | bool | int | float:
    """Give the one spelling of a category that every table library agrees on."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, bool, int):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if not isinstance(value, int | float | Decimal):
        raise TypeError(
            f"Categories must be text, booleans or numbers, but {label} holds a value of type "
            f"{type(value).__name__}."
        )
    if not math.isfinite(value):
        raise ValueError(f"{value} cannot be a category of {label}.")
    return int(value) if value == int(value) else float(value)


def check_kinds(known: list[Any], unseen: list[Any], label: str) -> None:
    """Refuse '1' where 1 was learnt, and the like: every row would pass for missing."""
    kinds = {KINDS[type(value)] for value in known}
    for value in unseen:
        kind = KINDS[type(value)]
        fits_both = value in (0, 1) and kinds != {"text"}  # 1 equals True
        if kind not in kinds and not fits_both:
            raise ValueError(
                f"The categories of {label} are {' and '.join(sorted(kinds))}, such as "
                f"{known[0]!r}, but it now holds {kind}, such as {value!r}."
            )
