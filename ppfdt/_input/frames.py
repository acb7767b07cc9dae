"""Take arrays, dicts and pandas, Polars and Arrow tables in one form, and reach their columns.

A `Table` is a narwhals frame or a 2-D array, which may be `Records`. A `Column` is one of its
columns. They are addressed by position, since arrays and some pandas frames have no names.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from ppfdt._input import times
from ppfdt._input.names import Names, plain_names
from ppfdt._input.records import Records, are_records

Frame: TypeAlias = "nw.DataFrame[Any]"
Table: TypeAlias = "nw.DataFrame[Any] | np.ndarray"
Column: TypeAlias = "nw.Series[Any] | np.ndarray"
Coded: TypeAlias = tuple[np.ndarray, np.ndarray]  # distinct values, and each row's index into them


def as_frame(X: Any) -> Frame | None:
    """Wrap a pandas, Polars or Arrow table; give None for anything else."""
    if isinstance(X, np.ndarray | list | tuple):
        return None
    if isinstance(X, nw.DataFrame):
        return X
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    if nw.dependencies.is_pandas_dataframe(X):
        _check_names(list(X.columns))
    elif nw.dependencies.is_pyarrow_table(X):
        _check_names(X.column_names)
    elif nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Call collect() on it first.")
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(X, "__arrow_c_stream__") and (hasattr(X, "columns") or hasattr(X, "read_all")):
        raise TypeError(
            f"X is a {type(X).__name__}, and not a table in memory. Pass pyarrow.table(X), or give "
            "its batches to partial_fit."
        )
    return None


def _check_names(names: list[Any]) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"Column names must be unique, but {name!r} appears {count} times.")
    if len({isinstance(name, str) for name in names}) > 1:
        raise TypeError(
            "Column names must be all strings or all other values, but X mixes the two. "
            "Convert them with X.columns = X.columns.astype(str)."
        )


def as_table(X: Any) -> Table:
    """Give X as a frame or a 2-D array with at least one column. No plain array is copied."""
    if are_records(X):
        X = Records.of(X)
    frame = as_frame(X)
    table = _as_array(X) if frame is None else frame
    if table.shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table


def single_row_as_dict(X: Any, names: tuple[str, ...] | None) -> dict[str, Any] | None:
    """Give a frame as a dict, if it has one row and just these columns. That is far quicker."""
    pandas = sys.modules.get("pandas")
    polars = sys.modules.get("polars")
    if pandas and type(X) is pandas.DataFrame and len(X) == 1:
        columns = X.columns.tolist()
        values = X.to_numpy(object)[0].tolist()
    elif polars and type(X) is polars.DataFrame and len(X) == 1:
        columns = X.columns
        values = X.row(0)
    else:
        return None
    return dict(zip(columns, values, strict=True)) if tuple(columns) == names else None


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _as_array(X: Any) -> np.ndarray:
    if X is None:
        raise ValueError("X is None. Pass an array or a table with one row per sample.")
    if is_sparse(X):
        X = X.toarray()
    array = X if isinstance(X, np.ma.MaskedArray | Records) else np.asarray(X)
    if not isinstance(X, np.ndarray) and _has_changed_values(array, X):
        array = np.asarray(X, dtype=object)
    if array.ndim != 2:
        advice = " Reshape your data with reshape(-1, 1) for one feature, (1, -1) for one row."
        raise ValueError(
            f"Expected 2D array, got {array.ndim}D array instead (shape={array.shape})."
            + (advice if array.ndim < 2 else "")
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.dtype.kind in "mM":
        return times.array_seconds(array)
    if array.dtype.kind not in "biufOUST":
        raise TypeError(f"X has the unsupported type {array.dtype}. Convert it to numbers.")
    return array


def _has_changed_values(array: np.ndarray, rows: Any) -> bool:
    """Tell whether NumPy's common type for some lists has made values into others.

    Numbers become text beside text, booleans become numbers, and floats round large integers.
    """
    if array.dtype.kind in "USmM":
        return True
    is_nested = array.ndim == 2 and len(array) and isinstance(rows, list | tuple)
    if not is_nested or array.dtype.kind not in "iuf" or isinstance(rows[0], np.ndarray):
        return False
    types = set(map(type, chain.from_iterable(rows)))
    if not types.isdisjoint((bool, np.bool_)):
        return True
    return array.dtype.kind == "f" and types != {float} and bool((abs(array) >= 2**53).any())


def column_names(table: Table) -> Names:
    """Give the names, or None for an array."""
    if isinstance(table, Records):
        return table.names
    return None if isinstance(table, np.ndarray) else plain_names(table.columns)


def text_names(table: Table) -> tuple[str, ...] | None:
    """Give the names if they are text, which either all are or none."""
    if isinstance(table, Records):
        return tuple(map(str, table.names)) if any(type(n) is str for n in table.names) else None
    if isinstance(table, np.ndarray):
        return None
    names = table.columns
    return tuple(map(str, names)) if isinstance(names[0], str) else None


def get_columns(table: Table, positions: Sequence[int] | None = None) -> list[Column]:
    """Give the columns at `positions`, or all of them, without copying."""
    if positions is None:
        positions = range(table.shape[1])
    if isinstance(table, np.ndarray):
        return [table[:, j] for j in positions]
    names = table.columns
    columns = [table.get_column(names[j]) for j in positions]
    return list(map(_dense, columns)) if table.implementation.is_pandas() else list(columns)


def _dense(column: nw.Series[Any]) -> Column:
    native = column.to_native()
    if isinstance(native.dtype, sys.modules["pandas"].SparseDtype):
        return nw.from_native(native.sparse.to_dense(), series_only=True)
    return column


def holds_objects(column: nw.Series[Any]) -> bool:
    """Tell whether a column is one of pandas' with the type object."""
    return column.implementation.is_pandas_like() and column.to_native().dtype == object


def with_takeable_rows(table: Any) -> Any:
    """Give a table whose rows can be picked. Arrow cannot pick from the text views of Polars."""
    if isinstance(table, nw.DataFrame) and table.implementation.is_pyarrow():
        return table.with_columns(nw.selectors.string().cast(nw.String))
    return table


def take_columns(table: Table, positions: list[int]) -> Table:
    """Give a table with only the columns at `positions`."""
    if isinstance(table, Records):
        return table.with_columns([table.names[j] for j in positions])
    return table[:, positions]


def replace_columns(frame: Frame, columns: Mapping[int, np.ndarray | Coded]) -> Any:
    """Give a new native table with other values at some positions. NaN and None are missing.

    So are masked entries among coded values, for which pandas gets a nullable type.
    """
    native = frame.to_native()
    names = frame.columns
    library = frame.__native_namespace__()
    coded = {j: new if isinstance(new, tuple) else (new, None) for j, new in columns.items()}
    if frame.implementation.is_pandas_like():
        result = native.copy()
        for j, (values, rows) in coded.items():
            if np.ma.is_masked(values):
                result.isetitem(j, library.array(values.tolist())[rows])
            else:
                result.isetitem(j, values if rows is None else library.Series(values).values[rows])
        return result
    if frame.implementation.is_pyarrow():
        fields = list(native.schema)
        arrays = native.columns
        for j, (values, rows) in coded.items():
            array = library.array(values, from_pandas=True)
            fields[j] = library.field(names[j], array.type)
            arrays[j] = array if rows is None else array.take(rows)
        return library.table(arrays, schema=library.schema(fields, native.schema.metadata))
    series = []
    for j, (values, rows) in coded.items():
        listed = values.tolist() if values.dtype == object or np.ma.is_masked(values) else values
        new = library.Series(names[j], listed, strict=False, nan_to_null=True)
        series.append(new if rows is None else new.gather(rows))
    return native.with_columns(series)
