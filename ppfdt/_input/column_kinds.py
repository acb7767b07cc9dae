"""Tell from a column's type whether it holds numbers or categories."""

from __future__ import annotations

import sys
from collections.abc import Set
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from ppfdt._input import times
from ppfdt._input.distinct import is_all_missing, is_missing, missing_objects
from ppfdt._input.frames import Column, Table, column_names, get_columns, holds_objects
from ppfdt._input.names import column_label
from ppfdt._input.records import Records

ColumnKind: TypeAlias = Literal["number", "category", "empty"]

_CATEGORY_TYPES = (nw.String, nw.Categorical, nw.Enum, nw.Boolean)
TIME_TYPES = ("date", "timestamp", "duration", "timedelta")  # how the libraries' names begin


def column_kind(column: Column, label: str) -> ColumnKind:
    """Say what a column's type makes it. It is "empty" if it has no usable type, and no value.

    An array's columns count as numbers: only `categorical_features` says otherwise. Here and
    elsewhere, `label` names the column in messages.
    """
    if isinstance(column, np.ndarray):
        return _object_kind(np.asarray(column), label) if isinstance(column, Records) else "number"
    dtype = column.dtype
    if dtype.is_numeric() or dtype == nw.Time:
        return "number"
    if holds_objects(column):  # narwhals judges these by their first values only
        return _object_kind(column.to_numpy(), label)
    if isinstance(dtype, _CATEGORY_TYPES):
        return "category"
    if is_all_missing(column):
        return "empty"
    if native_type(column).lower().startswith(("float16", "halffloat", "decimal", *TIME_TYPES)):
        return "number"
    raise _unsupported(label, native_type(column))


def _object_kind(values: np.ndarray, label: str) -> ColumnKind:
    types = set(map(type, values[~missing_objects(values)]))
    for value_type in types:
        if not issubclass(value_type, str | np.bool_ | Real | Decimal | times.TIMES):
            raise _unsupported(label, value_type.__name__)
    categorical = {issubclass(value_type, str | bool | np.bool_) for value_type in types}
    if len(categorical) > 1:
        raise ValueError(
            f"The values of {label} mix numbers with text or booleans. Convert them to numbers, "
            "or list the column in categorical_features."
        )
    if not types:
        return "empty"
    return "category" if categorical.pop() else "number"


def _unsupported(label: str, type_name: str) -> TypeError:
    return TypeError(
        f"The type of {label}, {type_name}, is not supported. "
        "Convert it to numbers, text or dates, or drop it."
    )


def native_type(column: nw.Series[Any]) -> str:
    native = column.to_native()
    return str(native.type if column.implementation.is_pyarrow() else native.dtype)


def holds_categories(column: Column, label: str) -> bool:
    """Say whether a column is of a categorical type, and has a value."""
    return column_kind(column, label) == "category" and not is_all_missing(column)


def holds_dates(column: Column) -> bool:
    """Say whether a column has a date, and not a duration or a time of day."""
    if not isinstance(column, np.ndarray) and not holds_objects(column):
        return column.dtype in (nw.Date, nw.Datetime) and not is_all_missing(column)
    values = column if isinstance(column, np.ndarray) else column.to_numpy()
    present = (value for value in values if not is_missing(value))
    return values.dtype == object and isinstance(next(present, None), date | np.datetime64)


def is_declared_categorical(column: Column) -> bool:
    """Say whether a column's type is one for categories, and not just for text."""
    return not isinstance(column, np.ndarray) and column.dtype in (nw.Categorical, nw.Enum)


def categorical_columns(table: Table, listed: Set[int]) -> tuple[bool, ...]:
    """Mark the columns that are listed, or whose type is text, category, enum or boolean."""
    flags = [j in listed for j in range(table.shape[1])]
    if isinstance(table, np.ndarray) and not isinstance(table, Records):
        return tuple(flags)
    names = column_names(table)
    is_plain = plain_number_columns(table)
    doubtful = [j for j in range(len(flags)) if not (flags[j] or is_plain[j])]
    for j, column in zip(doubtful, get_columns(table, doubtful), strict=True):
        flags[j] = column_kind(column, column_label(names, j)) == "category"
    return tuple(flags)


def plain_number_columns(table: Table) -> list[bool]:
    """Mark a frame's columns of ordinary integers or floats, which is quicker than asking each."""
    if not isinstance(table, np.ndarray) and table.implementation.is_pandas():
        dtypes = table.to_native().dtypes
        return [isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes]
    if not isinstance(table, np.ndarray) and table.implementation.is_pyarrow():
        types = sys.modules["pyarrow"].types
        return [
            types.is_integer(dtype) or types.is_floating(dtype)
            for dtype in table.to_native().schema.types
        ]
    return [False] * table.shape[1]
