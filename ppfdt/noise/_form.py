"""Give rows a form that the noise decides, so that no key, order or type tells of a value."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

from .._input import tables
from .._input.records import Records, are_records
from .._input.times import TIMES, seconds

if TYPE_CHECKING:
    from ._base import Noise
    from ._batch import OwnerTable


def refuse_index(X: Any, name: str) -> None:
    """Refuse a pandas index that could identify people. Dropping it would misalign X and y."""
    if not (nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X)):
        return
    if any(level is not None for level in X.index.names) or X.index.dtype.kind not in "iu":
        raise ValueError(
            f"The index of {name} is named, or is not of integers, and would leave with the rows. "
            "Call reset_index(drop=True) on the table first."
        )


def conformed(X: Any, noise: Noise) -> tables.Table:
    """Give X as a table. Dicts get the noise's columns, whichever keys they happen to have."""
    table = tables.as_table(X) if not are_records(X) else _with_noise_keys(Records.of(X), noise)
    if len(table) == 1 and noise._record_epsilon is not None:
        return _readable_row(table, noise)
    return table


def like(X: Any, batch: OwnerTable, noisy: Any) -> Any:
    """Give the noisy table as dicts, if that is how X came."""
    if not are_records(X):
        return noisy
    rows = [dict(zip(batch.names or (), row, strict=True)) for row in noisy.tolist()]
    return rows[0] if isinstance(X, Mapping) else rows


def key_order(noise: Noise, keys: Any) -> list[str | int]:
    """Give the columns that the noise names, in its order, and then any other keys, sorted."""
    named = noise._column_names()
    spelt = set(map(str, named))
    others = [key for key in keys if str(key) not in spelt]
    return [*named, *sorted(others, key=lambda key: (isinstance(key, str), key))]


def refuse_unnamed(noise: Noise, keys: Collection[str | int]) -> None:
    """Refuse a noise under which the keys that a row happens to have would decide its form."""
    if noise._order:
        return
    has_positions = any(isinstance(column, int) for column in (*noise.categories, *noise.clear))
    is_misplaced = has_positions and set(keys) != set(range(len(keys)))
    is_open = noise._record_epsilon is not None and not isinstance(noise.bounds, dict)
    if noise._lists_columns() or is_misplaced or is_open:
        raise ValueError(
            "A dict or JSON row may lack keys and has no order, so the noise must name its "
            "columns. Give its widths, bounds, categories and clear by name."
        )


def expected_keys(noise: Noise, keys: Collection[Any]) -> list[str | int]:
    """Give the columns of a table whose dicts have had only these keys so far."""
    return list(_positions(noise, keys)) or key_order(noise, keys)


def _positions(noise: Noise, keys: Collection[Any]) -> range:
    """Give the columns of a noise that knows only their number, if the keys are among those."""
    positions = range(0 if noise._column_names() else noise._listed_width() or 0)
    return positions if all(key in positions for key in keys) else range(0)


def _with_noise_keys(records: Records, noise: Noise) -> Records:
    if not _positions(noise, records.names):
        refuse_unnamed(noise, records.names)
    return records.with_columns(expected_keys(noise, records.names))


def _readable_row(table: tables.Table, noise: Noise) -> tables.Table:
    """Take what cannot be read in a lone row for a gap. A client that sent nothing would tell."""
    names = tables.column_names(table)
    width = table.shape[1]
    lists = noise._response_columns(names)
    cleared = noise._cleared_columns(names, width)
    known = set(map(str, noise._column_names()))
    # Text in a column that nobody listed is a fault of the noise, and is refused as such.
    columns = [
        j
        for j in range(width)
        if j not in cleared and (j in lists or not names or str(names[j]) in known)
    ]
    cells = {}
    for j, column in zip(columns, tables.get_columns(table, columns), strict=True):
        value = column.tolist()[0] if isinstance(column, np.ndarray) else column.to_list()[0]
        cells[j] = _as_category(value) if j in lists else _as_number(value)
    if isinstance(table, np.ndarray):
        row = table.astype(object)
        row[0, columns] = np.array([*cells.values()], object)
        return row
    arrays = {j: np.array([cell], object if j in lists else float) for j, cell in cells.items()}
    return tables.as_table(tables.replace_columns(table, arrays))


def _as_number(value: Any) -> float:
    try:
        return seconds(value) if isinstance(value, TIMES) else float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    except (TypeError, ValueError):
        return math.nan


def _as_category(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and abs(value) > 2**53:  # as a list would have to spell it
        return str(value)
    is_plain = value is None or isinstance(value, str | int | float)
    return value if is_plain else None if tables.is_missing(value) else str(value)
