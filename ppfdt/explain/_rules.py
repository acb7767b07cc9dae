"""Put a split into words that send every value to the side where the tree sends it."""

import math
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

from ppfdt._input.categories import named
from ppfdt._input.schema import Schema
from ppfdt._output.display import printable, shortened


def feature_key(schema: Schema, j: int) -> str | int:
    return j if schema.names is None else schema.names[j]


def feature_name(key: str | int | None) -> str:
    return f"x[{key}]" if isinstance(key, int) else printable(key)


@dataclass(frozen=True)
class Room:
    """How much may be said. Whatever is left out is marked with an ellipsis."""

    characters: int | None = None  # of a name or a category
    categories: int | None = None
    all_digits: bool = True

    def feature(self, schema: Schema, j: int) -> str:
        return shortened(feature_name(feature_key(schema, j)), self.characters)

    def value(self, value: Any) -> str:
        """Quote a category or a class, so that 1 and '1' differ and a comma is harmless."""
        return shortened(repr(value), self.characters)

    def listing(self, values: list[Any]) -> str:
        shown = [self.value(value) for value in values[: self.categories]]
        more = [f"… {len(values) - len(shown):,} more"] * (len(shown) < len(values))
        return "{" + ", ".join(shown + more) + "}"


def leading_digits(number: float, spread: float) -> str:
    """Keep the digits that resolve a thousandth of `spread`, and mark the rest as dropped."""
    exact = Decimal(repr(number))
    digits = max(exact.adjusted() - Decimal(spread).adjusted() + 4, 3)
    if abs(number) < 1e16:
        digits = max(digits, exact.adjusted() + 2)
    kept = Context(prec=digits, rounding=ROUND_DOWN).plus(exact)
    if kept == exact:
        return repr(number)
    mantissa, mark, exponent = f"{kept:g}".partition("e")
    return f"{mantissa}…{mark}{exponent}"


def numeric_rules(
    name: str, cut: float, written: str, bounds: tuple[float, float], missing_right: bool
) -> tuple[str, str]:
    """Give the rules of the left and right sides of a cut, for values clipped to `bounds`."""
    if cut == math.inf and missing_right:
        return f"{name} is present", f"{name} is missing"
    low, high = bounds
    # Clipping changes a value's side only where the cut lies outside the bounds.
    if cut < low:
        name = f"max({name}, {low!r})"
    elif cut >= high:
        name = f"min({name}, {high!r})"
    left, right = f"{name} <= {written}", f"{name} > {written}"
    return (left, f"{right} or missing") if missing_right else (f"{left} or missing", right)


def categorical_rules(
    name: str, categories: tuple[Any, ...], members: set[int], room: Room
) -> tuple[str, str]:
    """List the side that missing values do not take, since unseen categories follow them."""
    missing_left = None in categories and categories.index(None) in members
    listed = [
        value for code, value in named(categories).items() if (code in members) != missing_left
    ]
    listing = room.listing(listed)
    inside, outside = f"{name} in {listing}", f"{name} not in {listing} or missing"
    return (outside, inside) if missing_left else (inside, outside)
