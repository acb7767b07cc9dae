"""Check the parameters of a noise, and match them to the columns of a table.

A per-column setting is one number for all columns, a tuple in column order, or a dict by name.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .._input.labels import MAX_CLASSES
from .._input.names import Names, column_label, find_columns, locate, places, plain_names
from .._input.times import TIMES, seconds

Positional: TypeAlias = float | tuple[float, ...]
PerColumn: TypeAlias = Positional | dict[str, float]
Bounds: TypeAlias = tuple[Positional, Positional] | dict[str, tuple[float, float]]
Categories: TypeAlias = dict[str | int, tuple]
CategoryEpsilon: TypeAlias = float | dict[str | int, float] | None

# The squares of these, which variances need, stay well inside float64.
SMALLEST_SCALE, LARGEST_SCALE = 1e-140, 1e140
EPSILON_RANGE = (1e-3, 1e6)
DELTA_RANGE = (1e-30, 0.1)


def number(value: Any, what: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Give `value` as a float, if it is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{what} must be a number, got {value!r}.")
    if not low <= float(value) <= high:
        raise ValueError(f"{what} must lie between {low:g} and {high:g}, got {value!r}.")
    return float(value) + 0.0  # -0.0 and 0.0 must have one description


def whole(value: Any, what: str, low: int, high: int) -> int:
    """Give `value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{what} must be a whole number, got {value!r}.")
    if not low <= int(value) <= high:
        raise ValueError(f"{what} must lie between {low} and {high}, got {value!r}.")
    return int(value)


def _is_sequence(value: Any) -> bool:
    return not isinstance(value, str | bytes | Mapping | set | frozenset) and np.iterable(value)


def _by_name(value: Any, what: str) -> dict[str, Any] | None:
    """Give a mapping, or a pandas Series indexed by text, as a dict; None for anything else."""
    if not hasattr(value, "items"):
        return None
    items = dict(value.items())
    if not isinstance(value, Mapping) and not any(isinstance(name, str) for name in items):
        return None
    if not all(isinstance(name, str) for name in items):
        raise TypeError(
            f"The keys of {what} must be column names, written as text, got {list(items)!r}."
        )
    return {str(name): item for name, item in items.items()}


def series_order(scales: Any, bounds: Any) -> Names:
    """Give the index of the pandas Series that are kept in column order, if there are any."""
    listed = [] if _by_name(scales, "the noise") is not None else [scales]
    listed += [] if bounds is None or hasattr(bounds, "items") else bounds
    orders = {plain_names(each.keys()) for each in listed if hasattr(each, "keys")}
    if len(orders) > 1:
        raise ValueError("The Series that describe a noise must have one index, in one order.")
    return next((order for order in orders if len(set(order)) == len(order)), None)


def check_scales(value: Any, what: str) -> PerColumn:
    """Check a noise's width: one value, one per column, or a mapping from column name."""

    def scale(item: Any, label: str) -> float:
        checked = number(item, label, 0.0, LARGEST_SCALE)
        if 0 < checked < SMALLEST_SCALE:
            raise ValueError(f"{label} must be 0 or at least {SMALLEST_SCALE:g}, got {item!r}.")
        return checked

    if (named := _by_name(value, what)) is not None:
        return {name: scale(item, f"{what} of column {name!r}") for name, item in named.items()}
    if _is_sequence(value):
        return tuple(scale(item, f"{what} of column {j}") for j, item in enumerate(value))
    return scale(value[()] if isinstance(value, np.ndarray) else value, what)


def check_bounds(bounds: Any) -> Bounds | None:
    """Check ``(low, high)`` or a mapping from name to such a pair. None is an open end."""
    if bounds is None:
        return None
    named = _by_name(bounds, "bounds")
    if named is None:
        return _check_pair(bounds, "bounds", per_column=True)
    return {name: _check_pair(pair, f"bounds of column {name!r}") for name, pair in named.items()}


def _check_pair(pair: Any, what: str, per_column: bool = False) -> tuple[Any, Any]:
    if not _is_sequence(pair) or len(pair) != 2:
        raise ValueError(f"{what} must be a pair (low, high), got {pair!r}.")

    def end(value: Any, open_end: float, nested: bool) -> Any:
        if nested and _is_sequence(value):
            return tuple(end(item, open_end, False) for item in value)
        if isinstance(value, TIMES):
            value = seconds(value)
        return open_end if value is None else number(value, f"Each end of the {what}")

    low, high = pair
    low, high = end(low, -math.inf, per_column), end(high, math.inf, per_column)
    if isinstance(low, tuple) and isinstance(high, tuple) and len(low) != len(high):
        raise ValueError(f"{what} has {len(low)} low ends but {len(high)} high ends.")
    if not np.less(low, high).all():
        raise ValueError(f"The low end of the {what} must be below the high end, got {pair!r}.")
    return low, high


def check_categories(categories: Any) -> Categories:
    """Check a mapping from column name or position to the list of that column's categories."""
    if categories is None:
        return {}
    if not isinstance(categories, Mapping):
        raise TypeError(
            f"categories must map each column to the list of its categories, got {categories!r}."
        )
    checked: Categories = {}
    for column, values in categories.items():
        if isinstance(column, str):
            checked[str(column)] = _check_list(values, f"The categories of column {column!r}")
        elif isinstance(column, Integral) and not isinstance(column, bool) and int(column) >= 0:
            checked[int(column)] = _check_list(values, f"The categories of column {column!r}")
        else:
            raise TypeError(f"categories has the key {column!r}: no column name or position.")
    return checked


def check_clear(clear: Any) -> tuple[str | int, ...]:
    """Check the columns that may leave unprotected, and sort them, since they form a set."""
    if clear is None:
        return ()
    if isinstance(clear, str | bytes | Mapping) or not np.iterable(clear):
        raise TypeError(f"clear must be a list of column names or positions, got {clear!r}.")
    columns: set[str | int] = set()
    for column in clear:
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if not isinstance(column, str) and not (is_position and column >= 0):
            raise TypeError(f"clear holds {column!r}: no column name or position.")
        columns.add(int(column) if is_position else str(column))
    return tuple(sorted(columns, key=lambda column: (isinstance(column, str), column)))


def check_category_epsilon(value: Any, categories: Categories) -> CategoryEpsilon:
    """Check one budget for all the listed columns, or a mapping with one for each."""
    if bool(categories) != (value is not None):
        raise ValueError("categories and category_epsilon must be given together.")
    if not isinstance(value, Mapping):
        return number(value, "category_epsilon", *EPSILON_RANGE) if categories else None
    if value.keys() != categories.keys():
        raise ValueError("As a mapping, category_epsilon must have the keys of categories.")
    return {key: number(value[key], "category_epsilon", *EPSILON_RANGE) for key in categories}


def check_classes(classes: Any) -> tuple:
    """Check the public classes, and sort them as a model does."""
    checked = _check_list(list(classes) if isinstance(classes, Set) else classes, "classes")
    if any(value is None or (isinstance(value, float) and value % 1) for value in checked):
        raise ValueError(
            f"classes must be text, whole numbers or booleans, none missing, got {classes!r}."
        )
    if len(checked) > MAX_CLASSES:
        raise ValueError(f"classes has {len(checked):,} values, and the limit is {MAX_CLASSES:,}.")
    return tuple(sorted(checked))


def _check_list(values: Any, what: str) -> tuple:
    if not _is_sequence(values):
        raise TypeError(f"{what} must be a list, got {values!r}.")
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    plain = [None if isinstance(value, float) and math.isnan(value) else value for value in plain]
    types = {type(value) for value in plain if value is not None}
    if not (types <= {int, float} or types in ({str}, {bool})):
        raise TypeError(f"{what} must be all text, all numbers or all booleans.")
    if types <= {int, float} and any(abs(value or 0) > 2**53 for value in plain):
        raise ValueError(f"{what} must be at most 2**53 in size. Give larger codes as text.")
    if len(set(plain)) < max(len(plain), 2) and plain != [None]:  # which withholds the column
        raise ValueError(f"{what} must be two or more different values, each listed once.")
    return tuple(plain)


class Placement:
    """Where a noise's settings fall among the columns of a table.

    `order` names the columns to which the noise's sequences and positions refer, if it knows them.
    """

    def __init__(self, names: Names, width: int, order: Names) -> None:
        self.names, self.width, self._place = names, width, places(names)
        self._found = find_columns(order, names, "the noise was made for")

    def position(self, column: str | int, what: str) -> int:
        """Find a column that a setting names."""
        if isinstance(column, int):
            found = self._found
            return found[column] if column < len(found) else locate(column, self.names, what)
        if self.names is None:
            raise ValueError(
                f"The noise gives {what} by column name, but X has no column names. Pass a table "
                "with those names."
            )
        if column not in self._place:
            raise ValueError(f"The noise gives {what} for column {column!r}, which X lacks.")
        return self._place[column]

    def present(self, columns: Iterable[str | int]) -> set[int]:
        """Find those of some columns that the table has."""
        known = (column for column in columns if isinstance(column, int) or column in self._place)
        return {j for column in known if (j := self.position(column, "clear")) < self.width}

    def resolve(self, setting: PerColumn, what: str, absent: float) -> np.ndarray:
        """Give one value per column, with `absent` for the columns that a mapping leaves out."""
        values = np.full(self.width, absent)
        if isinstance(setting, dict):
            values[[self.position(name, what) for name in setting]] = list(setting.values())
        elif not isinstance(setting, tuple):
            values[:] = setting
        elif len(setting) == self.width:
            values[self._found or slice(None)] = setting
        else:
            raise ValueError(
                f"The noise gives {what} for {len(setting)} columns, but X has {self.width}."
            )
        return values

    def bounds(self, bounds: Bounds | None) -> list[np.ndarray]:
        """Give the low ends and the high ends per column, infinite where there are none."""
        ends: Sequence[PerColumn]
        if isinstance(bounds, dict):
            ends = [{name: pair[side] for name, pair in bounds.items()} for side in (0, 1)]
        else:
            ends = bounds or (-math.inf, math.inf)
        return [
            self.resolve(ends[0], "bounds", -math.inf),
            self.resolve(ends[1], "bounds", math.inf),
        ]


def list_columns(names: Names, positions: Sequence[int] | np.ndarray) -> str:
    """Name some columns in a message, and count those past the tenth."""
    shown = ", ".join(column_label(names, int(j)).removeprefix("column ") for j in positions[:10])
    rest = f" and {len(positions) - 10} more" if len(positions) > 10 else ""
    return f"column{'s' if len(positions) > 1 else ''} {shown}{rest}"
