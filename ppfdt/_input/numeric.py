"""Give a table's number columns as NumPy arrays. Dates become seconds, and missing values NaN."""

from __future__ import annotations

from collections.abc import Sequence

import narwhals.stable.v2 as nw
import numpy as np

from ppfdt._input import times
from ppfdt._input.column_kinds import TIME_TYPES, column_kind, native_type, plain_number_columns
from ppfdt._input.distinct import is_all_missing, missing_objects
from ppfdt._input.frames import Column, Table, column_names, get_columns, holds_objects
from ppfdt._input.names import column_label
from ppfdt._input.records import Records


def numeric_column(column: Column, label: str) -> np.ndarray:
    """Give a column as a 1-D array of some numeric type. It may be a view."""
    if isinstance(column, Records):
        if column_kind(column, label) == "category":
            raise ValueError(f"Numbers were expected in {label}, but it holds text or booleans.")
        column = np.asarray(column)
    if isinstance(column, np.ndarray):
        return _numeric_array(column, label)
    kind = column_kind(column, label)
    if kind != "number":
        if kind == "empty" or is_all_missing(column):
            return np.full(len(column), np.nan)
        raise ValueError(
            f"Numbers were expected in {label}, but its type is {native_type(column)}."
        )
    if holds_objects(column):
        return _numeric_array(column.to_numpy(), label)
    if column.dtype == nw.Time:
        return _numeric_array(np.array(column.to_list(), object), label)
    if not column.dtype.is_numeric() and native_type(column).lower().startswith(TIME_TYPES):
        return times.column_seconds(column.to_native())
    if column.implementation.is_pandas_like():
        native = column.to_native()
        if isinstance(native.dtype, np.dtype):
            return native.to_numpy()
        return native.to_numpy(dtype=np.float64, na_value=np.nan)
    if "decimal" in native_type(column).lower():  # a direct cast can miss the nearest float
        column = column.cast(nw.String).cast(nw.Float64)
    elif column.dtype == nw.Int128 or column.dtype == nw.UInt128:
        column = column.cast(nw.Float64)
    return column.to_numpy()


def _numeric_array(values: np.ndarray, label: str) -> np.ndarray:
    if values.dtype.kind in "biuf" and not isinstance(values, np.ma.MaskedArray):
        return values
    present = ~np.ma.getmaskarray(values)
    values = np.ma.getdata(values)
    if values.dtype == object:
        present &= ~missing_objects(values)
        values = times.with_seconds(values)
    numbers = np.full(len(values), np.nan)
    try:
        numbers[present] = values[present].astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"Numbers were expected in {label}: {error}. "
            "If it holds categories, list it in categorical_features."
        ) from None
    except TypeError as error:
        raise TypeError(f"Numbers were expected in {label}: {error}.") from None
    return numbers


def numeric_matrix(table: Table, positions: Sequence[int] | None = None) -> np.ndarray:
    """Copy the columns at `positions`, or all, to a new float64 matrix of shape [row][column].

    The matrix of a frame is in Fortran order.
    """
    if type(table) is np.ndarray and table.dtype.kind in "biuf":
        chosen = table if positions is None else table[:, list(positions)]
        return chosen.astype(np.float64)
    if positions is None:
        positions = range(table.shape[1])
    if not isinstance(table, np.ndarray) and all(plain_number_columns(table)):
        native = table.to_native()
        if table.implementation.is_pandas():  # one call, as it is slow to hand out single columns
            return np.asfortranarray(native.to_numpy(np.float64)[:, list(positions)])
        matrix = np.empty((len(table), len(positions)), order="F")
        for k, j in enumerate(positions):
            matrix[:, k] = native.column(j).to_numpy()
        return matrix
    names = column_names(table)
    matrix = np.empty((table.shape[0], len(positions)), order="F")
    for k, column in enumerate(get_columns(table, positions)):
        matrix[:, k] = numeric_column(column, column_label(names, positions[k]))
    return matrix
