"""The text of a split's two rules, such as ``age <= 39 or missing`` and ``age > 39``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ppfdt._input.categories import named
from ppfdt._input.schema import Schema
from ppfdt._output.display import printable, shortened


def feature_key(schema: Schema, column: int) -> str | int:
    """Give a column's name, or its position if the columns have no names."""
    return column if schema.names is None else schema.names[column]


def feature_name(key: str | int | None) -> str:
    return f"x[{key}]" if isinstance(key, int) else printable(key)


@dataclass(frozen=True)
class TextLimits:
    """Limits on the length of a rule. None is no limit, and an ellipsis marks what is left out."""

    characters: int | None = None  # of a name or a category
    categories: int | None = None  # in a list
    all_digits: bool = True  # whether a cut that cannot be shortened is written in full

    def feature(self, schema: Schema, column: int) -> str:
        return shortened(feature_name(feature_key(schema, column)), self.characters)

    def value(self, value: Any) -> str:
        """Quote a category or a class, so that 1 and '1' differ and a comma is harmless."""
        return shortened(repr(value), self.characters)

    def listing(self, values: list[Any]) -> str:
        """Write categories or classes as a set."""
        entries = [self.value(value) for value in values[: self.categories]]
        n_hidden = len(values) - len(entries)
        if n_hidden:
            entries.append(f"… {n_hidden:,} more")
        return "{" + ", ".join(entries) + "}"


def clipped_name(
    name: str, cut: float, bounds: tuple[float, float], write: Callable[[float], str]
) -> str:
    """Show that a value is clipped to `bounds`, if that can change its side of the cut."""
    low, high = bounds
    if cut < low:
        return f"max({name}, {write(low)})"
    if high <= cut < math.inf:
        return f"min({name}, {write(high)})"
    return name


def numeric_rules(name: str, cut_text: str, missing_right: bool) -> tuple[str, str]:
    """Give the rules of the left and the right side of a cut."""
    left = f"{name} <= {cut_text}"
    right = f"{name} > {cut_text}"
    if missing_right:
        return left, f"{right} or missing"
    return f"{left} or missing", right


def categorical_rules(
    name: str, categories: tuple[Any, ...], left_codes: set[int], limits: TextLimits
) -> tuple[str, str]:
    """Give the rules of the left and the right side of a split by category.

    They list the side that missing values do not take, since unseen categories follow those.
    """
    missing_left = None in categories and categories.index(None) in left_codes
    listed = [
        value for code, value in named(categories).items() if (code in left_codes) != missing_left
    ]
    listing = limits.listing(listed)
    inside = f"{name} in {listing}"
    outside = f"{name} not in {listing} or missing"
    return (outside, inside) if missing_left else (inside, outside)
