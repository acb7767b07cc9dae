"""Check the parameters of a noise, and give them in the plain types that a noise file holds.

A per-column setting is one number for all columns, a tuple in column order, or a dict by name.
`what` is the name of a parameter in an error message.
"""

import math
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .._input.labels import MAX_CLASSES
from .._input.names import Names, plain_names
from .._input.times import TIMES, seconds

Positional: TypeAlias = float | tuple[float, ...]
PerColumn: TypeAlias = Positional | dict[str, float]
BoundsSetting: TypeAlias = tuple[Positional, Positional] | dict[str, tuple[float, float]]
Categories: TypeAlias = dict[str | int, tuple]
CategoryEpsilon: TypeAlias = float | dict[str | int, float] | None

# The squares of these, which variances need, stay well inside float64.
_MIN_SCALE = 1e-140
_MAX_SCALE = 1e140

EPSILON_RANGE = (1e-3, 1e6)
DELTA_RANGE = (1e-30, 0.1)


def number(value: Any, what: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Give `value` as a float, if it is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{what} must be a number, got {value!r}.")
    if not low <= float(value) <= high:
        raise ValueError(f"{what} must lie between {low:g} and {high:g}, got {value!r}.")
    return float(value) + 0.0  # -0.0 and 0.0 must have one description


def integer(value: Any, what: str, low: int, high: int) -> int:
    """Give `value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{what} must be a whole number, got {value!r}.")
    if not low <= int(value) <= high:
        raise ValueError(f"{what} must lie between {low} and {high}, got {value!r}.")
    return int(value)


def _is_sequence(value: Any) -> bool:
    return not isinstance(value, str | bytes | Mapping | set | frozenset) and np.iterable(value)


def _is_position(column: Any) -> bool:
    return isinstance(column, Integral) and not isinstance(column, bool) and int(column) >= 0


def sorted_columns(columns: Iterable[str | int]) -> list[str | int]:
    """Sort columns as a noise file lists them: positions first, and then names."""
    return sorted(columns, key=lambda column: (isinstance(column, str), column))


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
    """Give the column names, if a setting in column order came as a pandas Series.

    Its index holds them. An index with a repeated name is ignored.
    """
    positional = []
    if _by_name(scales, "the noise") is None:
        positional.append(scales)
    if bounds is not None and not hasattr(bounds, "items"):
        positional.extend(bounds)
    orders = {plain_names(setting.keys()) for setting in positional if hasattr(setting, "keys")}
    if len(orders) > 1:
        raise ValueError("The Series that describe a noise must have one index, in one order.")
    return next((order for order in orders if len(set(order)) == len(order)), None)


def check_scales(value: Any, what: str) -> PerColumn:
    """Check the scale of additive noise: one value, one per column, or a mapping by name."""

    def scale(item: Any, item_name: str) -> float:
        checked = number(item, item_name, 0.0, _MAX_SCALE)
        if 0 < checked < _MIN_SCALE:
            raise ValueError(f"{item_name} must be 0 or at least {_MIN_SCALE:g}, got {item!r}.")
        return checked

    named = _by_name(value, what)
    if named is not None:
        return {name: scale(item, f"{what} of column {name!r}") for name, item in named.items()}
    if _is_sequence(value):
        return tuple(scale(item, f"{what} of column {j}") for j, item in enumerate(value))
    return scale(value[()] if isinstance(value, np.ndarray) else value, what)


def check_bounds(bounds: Any) -> BoundsSetting | None:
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

    def check_end(value: Any, open_end: float, may_be_sequence: bool) -> Any:
        if may_be_sequence and _is_sequence(value):
            return tuple(check_end(item, open_end, False) for item in value)
        if isinstance(value, TIMES):
            value = seconds(value)
        return open_end if value is None else number(value, f"Each end of the {what}")

    low, high = pair
    low = check_end(low, -math.inf, per_column)
    high = check_end(high, math.inf, per_column)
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
        if not isinstance(column, str) and not _is_position(column):
            raise TypeError(f"categories has the key {column!r}: no column name or position.")
        key = str(column) if isinstance(column, str) else int(column)
        checked[key] = _check_list(values, f"The categories of column {column!r}")
    return checked


def check_clear(clear: Any) -> tuple[str | int, ...]:
    """Check the columns that may leave unprotected, and sort them, since they form a set."""
    if clear is None:
        return ()
    if isinstance(clear, str | bytes | Mapping) or not np.iterable(clear):
        raise TypeError(f"clear must be a list of column names or positions, got {clear!r}.")
    columns: set[str | int] = set()
    for column in clear:
        if not isinstance(column, str) and not _is_position(column):
            raise TypeError(f"clear holds {column!r}: no column name or position.")
        columns.add(str(column) if isinstance(column, str) else int(column))
    return tuple(sorted_columns(columns))


def check_category_epsilon(value: Any, categories: Categories) -> CategoryEpsilon:
    """Check one budget for all the listed columns, or a mapping with one for each."""
    if bool(categories) != (value is not None):
        raise ValueError("categories and category_epsilon must be given together.")
    if not isinstance(value, Mapping):
        return number(value, "category_epsilon", *EPSILON_RANGE) if categories else None
    if value.keys() != categories.keys():
        raise ValueError("As a mapping, category_epsilon must have the keys of categories.")
    return {key: number(value[key], "category_epsilon", *EPSILON_RANGE) for key in categories}


def check_label_privacy(label_epsilon: Any, classes: Any) -> tuple[float | None, tuple | None]:
    """Check the label's budget and the public classes, which come together or not at all."""
    if label_epsilon is None and classes is None:
        return None, None
    if label_epsilon is None or classes is None:
        raise ValueError(
            "label_epsilon and classes must be given together. The classes must be public, not "
            "read from the data."
        )
    return number(label_epsilon, "label_epsilon", *EPSILON_RANGE), check_classes(classes)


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
    """Check a public list of categories or classes. NaN becomes None."""
    if not _is_sequence(values):
        raise TypeError(f"{what} must be a list, got {values!r}.")
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    plain = [None if isinstance(value, float) and math.isnan(value) else value for value in plain]
    types = {type(value) for value in plain if value is not None}
    if not (types <= {int, float} or types in ({str}, {bool})):
        raise TypeError(f"{what} must be all text, all numbers or all booleans.")
    if types <= {int, float} and any(abs(value or 0) > 2**53 for value in plain):
        raise ValueError(f"{what} must be at most 2**53 in size. Give larger codes as text.")
    withholds_column = plain == [None]
    has_repeats = len(set(plain)) < len(plain)
    if has_repeats or (len(plain) < 2 and not withholds_column):
        raise ValueError(f"{what} must be two or more different values, each listed once.")
    return tuple(plain)
