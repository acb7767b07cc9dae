"""Keep the form of a release (its keys, their order, its index) from leaking private values.

Noise protects values, but not what surrounds them:

- A row given as a dict may lack a key just when that value is missing, and the order of its keys
  may depend on the person. So every noisy dict gets the keys that the noise names, in one order.
- A client that sends one row would send nothing if an unreadable value raised an error, and its
  silence would show. So under differential privacy such a value counts as missing.
- A pandas index leaves with the rows. So it may only hold row numbers.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._input import tables
from .._input.names import Names
from .._input.records import Records, are_records
from .._input.times import TIMES, seconds
from ._settings import sorted_columns
from ._spec import NoiseSpec


def refuse_index(X: Any, name: str) -> None:
    """Refuse a pandas index that could identify people. Dropping it would misalign X and y."""
    if not (nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X)):
        return
    if any(level is not None for level in X.index.names) or X.index.dtype.kind not in "iu":
        raise ValueError(
            f"The index of {name} is named, or is not of integers, and would leave with the rows. "
            "Call reset_index(drop=True) on the table first."
        )


def as_table(X: Any, noise: NoiseSpec) -> tables.Table:
    """Read the owner's rows. Dicts get the noise's columns, whichever keys they happen to have."""
    table: tables.Table
    if are_records(X):
        records = Records.of(X)
        if not _numbered_columns(noise, records.names):
            refuse_unnamed(noise, records.names)
        table = records.with_columns(expected_keys(noise, records.names))
    else:
        table = tables.as_table(X)
    if len(table) == 1 and noise._row_epsilon is not None:
        return _coerce_single_row(table, noise)
    return table


def like_input(X: Any, names: Names, noisy: Any) -> Any:
    """Give the noisy table as a dict, or a list of dicts, if that is how X came."""
    if not are_records(X):
        return noisy
    rows = [dict(zip(names or (), row, strict=True)) for row in noisy.tolist()]
    return rows[0] if isinstance(X, Mapping) else rows


def key_order(noise: NoiseSpec, keys: Any) -> list[str | int]:
    """Give the columns that the noise names, in its order, and then any other keys, sorted."""
    named = noise._column_names()
    named_as_text = set(map(str, named))
    others = [key for key in keys if str(key) not in named_as_text]
    return [*named, *sorted_columns(others)]


def refuse_unnamed(noise: NoiseSpec, keys: Collection[str | int]) -> None:
    """Refuse dicts with these keys, unless the noise alone settles which column is which."""
    if noise._order:
        return
    uses_positions = any(isinstance(column, int) for column in (*noise.categories, *noise.clear))
    keys_are_positions = set(keys) == set(range(len(keys)))
    # One pair of bounds for all columns would let a row's own keys decide what it reports.
    has_unnamed_bounds = noise._row_epsilon is not None and not isinstance(noise.bounds, dict)
    if (
        noise._has_positional_settings()
        or (uses_positions and not keys_are_positions)
        or has_unnamed_bounds
    ):
        raise ValueError(
            "A dict or JSON row may lack keys and has no order, so the noise must name its "
            "columns. Give its widths, bounds, categories and clear by name."
        )


def expected_keys(noise: NoiseSpec, keys: Collection[Any]) -> list[str | int]:
    """Give the columns, in order, of a table whose dicts have had only these keys so far."""
    return list(_numbered_columns(noise, keys)) or key_order(noise, keys)


def _numbered_columns(noise: NoiseSpec, keys: Collection[Any]) -> range:
    """Give 0 to n - 1, if the noise knows only that there are n columns and the keys are those.

    Otherwise the range is empty.
    """
    if noise._column_names():
        return range(0)
    positions = range(noise._expected_n_columns() or 0)
    return positions if all(key in positions for key in keys) else range(0)


def _coerce_single_row(table: tables.Table, noise: NoiseSpec) -> tables.Table:
    """Turn each protected value of a one-row table into a number or a category, without failing."""
    names = tables.column_names(table)
    n_columns = table.shape[1]
    categorical = noise._response_columns(names)
    cleared = noise._cleared_columns(names, n_columns)
    named = set(map(str, noise._column_names()))
    # Text in a column that the noise does not name is a mistake in the noise, and is refused later.
    positions = [
        j
        for j in range(n_columns)
        if j not in cleared and (j in categorical or not names or str(names[j]) in named)
    ]
    values = {}
    for j, column in zip(positions, tables.get_columns(table, positions), strict=True):
        value = column.tolist()[0] if isinstance(column, np.ndarray) else column.to_list()[0]
        values[j] = _as_category(value) if j in categorical else _as_number(value)

    if isinstance(table, np.ndarray):
        row = table.astype(object)
        row[0, positions] = np.array(list(values.values()), object)
        return row
    columns = {
        j: np.array([value], object if j in categorical else float) for j, value in values.items()
    }
    return tables.as_table(tables.replace_columns(table, columns))


def _as_number(value: Any) -> float:
    """Give any value as a float: NaN if it is no number, and infinite if it is too large."""
    try:
        return seconds(value) if isinstance(value, TIMES) else float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    except (TypeError, ValueError):
        return math.nan


def _as_category(value: Any) -> Any:
    """Give any value as a type that a public list can hold: text, a number or None."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and abs(value) > 2**53:  # as a list would have to spell it
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return None if tables.is_missing(value) else str(value)
