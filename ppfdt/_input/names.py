"""Find columns by their names, which need not be text."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ppfdt._output.display import warn_caller

# Whole numbers stay so, and any other name is spelt as a file would hold it. An array has None.
Names: TypeAlias = Sequence[str | int] | None


def plain_names(names: Iterable[Any]) -> tuple[str | int, ...]:
    """Give names as `Names` holds them."""
    return tuple(
        int(name) if isinstance(name, int | float | np.integer) and name % 1 == 0 else str(name)
        for name in names
    )


def column_label(names: Names, j: int) -> str:
    """Name a column in a message: ``column 'age'`` or ``column 3``."""
    return f"column {j if names is None else names[j]!r}"


def places(names: Names) -> dict[str, int]:
    """Give each column's position by its name as text."""
    return {str(name): j for j, name in enumerate(names or ())}


def find_columns(wanted: Names, names: Names, user: str, *, strict: bool = False) -> list[int]:
    """Give the position of each wanted column, or [] if columns can only go by their order.

    Unless `strict`, they do in a table that has none of the names, or that only numbers them.
    `user` ends the message "X lacks columns that ...".
    """
    if wanted is None or names is None:
        return []
    position_of = places(names)
    absent = [repr(name) for name in wanted if str(name) not in position_of]
    if not absent:
        return [position_of[str(name)] for name in wanted]
    if not strict and (len(absent) == len(wanted) or list(names) == list(range(len(wanted)))):
        return []
    more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
    raise ValueError(f"X lacks columns that {user}: {', '.join(absent[:10])}{more}.")


def locate(number: int, names: Names, what: str) -> int:
    """Take a number for a position. Past the last one, it may be a column's name."""
    if not names or isinstance(names[0], str) or number not in names:
        return number
    if not 0 <= number < len(names):
        return names.index(number)
    if names[number] != number:
        warn_caller(
            f"In {what}, {number} is taken as a position, so it means "
            f"{column_label(names, number)}. For the column named {number}, write '{number}'."
        )
    return number


def listed_columns(categorical_features: Any, names: Names, n_features: int) -> set[int]:
    """Resolve `categorical_features`, given as names, indices or a mask, to positions."""
    if categorical_features is None:
        return set()
    if isinstance(categorical_features, str) or not np.iterable(categorical_features):
        raise ValueError(
            "categorical_features must be a list of column names, a list of indices or a "
            f"boolean mask, got {categorical_features!r}."
        )
    items = list(categorical_features)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} values, "
                f"but X has {n_features} features."
            )
        return {j for j, chosen in enumerate(items) if chosen}
    position_of = places(names)
    positions = set()
    for item in items:
        if isinstance(item, Integral):
            j = locate(int(item), names, "categorical_features")
        else:
            j = position_of.get(str(item), -1)
        if not 0 <= j < n_features:
            raise ValueError(
                f"categorical_features holds {item!r}, which is neither the name of a column of X "
                f"nor an index from 0 to {n_features - 1}."
            )
        positions.add(j)
    return positions
