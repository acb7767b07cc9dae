"""Read the columns of arrays and of pandas, Polars and Arrow tables.

A `Table` is a narwhals frame or a 2-D array, which may be `Records`. A `Column` is one of its
columns. They are addressed by position, since arrays and some pandas frames have no names.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Container, Mapping, Sequence, Set
from datetime import date
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from ppfdt._input import times
from ppfdt._input.categories import spelling
from ppfdt._input.names import Names, column_label, plain_names
from ppfdt._input.records import Records, are_records
from ppfdt._kernels.distinct import number_values

Frame: TypeAlias = "nw.DataFrame[Any]"
Table: TypeAlias = "nw.DataFrame[Any] | np.ndarray"
Column: TypeAlias = "nw.Series[Any] | np.ndarray"
Coded: TypeAlias = tuple[np.ndarray, np.ndarray]  # values, which set the type, and rows' indices
Kind: TypeAlias = Literal["number", "category", "empty"]

_CATEGORY_TYPES = (nw.String, nw.Categorical, nw.Enum, nw.Boolean)
_TIME_TYPES = ("date", "timestamp", "duration", "timedelta")  # how the libraries' names begin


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


def only_row(X: Any, names: tuple[str, ...] | None) -> dict[str, Any] | None:
    """Give a frame as a dict, if it has one row and just these columns. That is far quicker."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and type(X) is pandas.DataFrame and len(X) == 1:
        found, values = X.columns.tolist(), X.to_numpy(object)[0].tolist()
    elif polars and type(X) is polars.DataFrame and len(X) == 1:
        found, values = X.columns, X.row(0)
    else:
        return None
    return dict(zip(found, values, strict=True)) if tuple(found) == names else None


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _as_array(X: Any) -> np.ndarray:
    if X is None:
        raise ValueError("X is None. Pass an array or a table with one row per record.")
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
    if isinstance(table, np.ndarray) or not isinstance((names := table.columns)[0], str):
        return None
    return tuple(map(str, names))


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


def pickable(table: Any) -> Any:
    """Give a table whose rows can be picked. Arrow cannot pick from the text views of Polars."""
    if isinstance(table, nw.DataFrame) and table.implementation.is_pyarrow():
        return table.with_columns(nw.selectors.string().cast(nw.String))
    return table


def take_columns(table: Table, positions: list[int]) -> Table:
    """Give a table with only the columns at `positions`."""
    if isinstance(table, Records):
        return table.with_columns([table.names[j] for j in positions])
    return table[:, positions]


def column_kind(column: Column, label: str) -> Kind:
    """Say what a column's type makes it. "empty" is a column of gaps that has no type.

    An array's columns count as numbers: only `categorical_features` says otherwise.
    """
    if isinstance(column, np.ndarray):
        return _object_kind(np.asarray(column), label) if isinstance(column, Records) else "number"
    dtype = column.dtype
    if dtype.is_numeric() or dtype == nw.Time:
        return "number"
    if _holds_objects(column):  # narwhals judges these by their first values only
        return _object_kind(column.to_numpy(), label)
    if isinstance(dtype, _CATEGORY_TYPES):
        return "category"
    if is_all_missing(column):
        return "empty"
    if _native_type(column).lower().startswith(("float16", "halffloat", "decimal", *_TIME_TYPES)):
        return "number"
    raise _unsupported(label, _native_type(column))


def holds_categories(column: Column, label: str) -> bool:
    """Say whether a column is of a categorical type, and has a value."""
    return column_kind(column, label) == "category" and not is_all_missing(column)


def holds_dates(column: Column) -> bool:
    """Say whether a column has a date, and not a duration or a time of day."""
    if not isinstance(column, np.ndarray) and not _holds_objects(column):
        return column.dtype in (nw.Date, nw.Datetime) and not is_all_missing(column)
    values = column if isinstance(column, np.ndarray) else column.to_numpy()
    present = (value for value in values if not is_missing(value))
    return values.dtype == object and isinstance(next(present, None), date | np.datetime64)


def is_declared_categorical(column: Column) -> bool:
    """Say whether a column's type is one for categories, and not just for text."""
    return not isinstance(column, np.ndarray) and column.dtype in (nw.Categorical, nw.Enum)


def is_all_missing(column: Column) -> bool:
    """Say whether a column holds nothing but gaps."""
    if isinstance(column, np.ndarray) or column.dtype.is_float():
        return not factorize(column)[1]
    return column.null_count() == len(column)


def _native_type(column: nw.Series[Any]) -> str:
    native = column.to_native()
    return str(native.type if column.implementation.is_pyarrow() else native.dtype)


def _holds_objects(column: nw.Series[Any]) -> bool:
    return column.implementation.is_pandas_like() and column.to_native().dtype == object


def _object_kind(values: np.ndarray, label: str) -> Kind:
    types = set(map(type, values[~_missing_objects(values)]))
    for found in types:
        if not issubclass(found, str | np.bool_ | Real | Decimal | times.TIMES):
            raise _unsupported(label, found.__name__)
    categorical = {issubclass(found, str | bool | np.bool_) for found in types}
    if len(categorical) > 1:
        raise ValueError(
            f"The values of {label} mix numbers with text or booleans. Convert them to numbers, "
            "or list the column in categorical_features."
        )
    return "empty" if not types else "category" if categorical.pop() else "number"


def _unsupported(label: str, type_name: str) -> TypeError:
    return TypeError(
        f"The type of {label}, {type_name}, is not supported. "
        "Convert it to numbers, text or dates, or drop it."
    )


def _missing_objects(values: np.ndarray) -> np.ndarray:
    pandas = sys.modules.get("pandas")
    if pandas is not None:  # its NA cannot be compared, and exists only once it is imported
        return np.asarray(pandas.isna(values))
    return np.equal(values, np.array(None)) | (values != values)


def is_missing(value: Any) -> bool:
    """Say whether one value, of any type, is a gap."""
    return not np.iterable(value) and bool(_missing_objects(np.array([value], object))[0])


def categorical_columns(table: Table, listed: Set[int]) -> tuple[bool, ...]:
    """Mark the columns that are listed, or whose type is text, category, enum or boolean."""
    names, width = column_names(table), table.shape[1]
    if isinstance(table, np.ndarray) and not isinstance(table, Records):
        return tuple(j in listed for j in range(width))
    others = [j for j, is_plain in enumerate(are_plain(table)) if not (is_plain or j in listed)]
    kinds = map(column_kind, get_columns(table, others), (column_label(names, j) for j in others))
    found = {*listed, *(j for j, kind in zip(others, kinds, strict=True) if kind == "category")}
    return tuple(j in found for j in range(width))


def are_plain(table: Table) -> list[bool]:
    """Mark a frame's columns of ordinary integers or floats, which is quicker than asking each."""
    if not isinstance(table, np.ndarray) and table.implementation.is_pandas():
        dtypes = table.to_native().dtypes
        return [isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes]
    if not isinstance(table, np.ndarray) and table.implementation.is_pyarrow():
        types = sys.modules["pyarrow"].types
        return [
            types.is_integer(own) or types.is_floating(own)
            for own in table.to_native().schema.types
        ]
    return [False] * table.shape[1]


def numeric_column(column: Column, label: str) -> np.ndarray:
    """Give a column as a 1-D array of some numeric type, NaN for gaps. It may be a view."""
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
            f"Numbers were expected in {label}, but its type is {_native_type(column)}."
        )
    if _holds_objects(column):
        return _numeric_array(column.to_numpy(), label)
    if column.dtype == nw.Time:
        return _numeric_array(np.array(column.to_list(), object), label)
    if not column.dtype.is_numeric() and _native_type(column).lower().startswith(_TIME_TYPES):
        return times.column_seconds(column.to_native())
    if column.implementation.is_pandas_like():
        native = column.to_native()
        if isinstance(native.dtype, np.dtype):
            return native.to_numpy()
        return native.to_numpy(dtype=np.float64, na_value=np.nan)
    if "decimal" in _native_type(column).lower():  # a direct cast can miss the nearest float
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
        present &= ~_missing_objects(values)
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
    """Copy the columns at `positions`, or all, to a new float64 matrix with NaN for gaps.

    The matrix of a frame is in Fortran order.
    """
    if type(table) is np.ndarray and table.dtype.kind in "biuf":
        chosen = table if positions is None else table[:, list(positions)]
        return chosen.astype(np.float64)
    if positions is None:
        positions = range(table.shape[1])
    if not isinstance(table, np.ndarray) and all(are_plain(table)):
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


def factorize(column: Column) -> tuple[np.ndarray, list[Any]]:
    """Give each row's index into the distinct values, or -1 for a gap, and those values.

    The values are plain Python objects, in order of first appearance. NaN is a gap.
    """
    if isinstance(column, np.ndarray):
        codes, values = _factorize_array(column)
    elif column.null_count() == len(column):  # Arrow cannot encode a column that has no type
        return np.full(len(column), -1), []
    elif column.implementation.is_pandas_like():
        codes, found = column.to_native().factorize()
        values = found.tolist()
    elif column.implementation.is_pyarrow():
        codes, values = _factorize_arrow(column.to_native())
    else:
        codes, values = _factorize_polars(column.to_native())
    # The libraries' own lists may hold gaps and repeats.
    values, distinct = list(map(_plain, values)), dict[Any, int]()
    kept = [
        -1 if value is None or value != value else distinct.setdefault(value, len(distinct))
        for value in values
    ]
    if len(distinct) < len(values):
        codes = np.array([*kept, -1]).take(codes)
    return codes, list(distinct)


def factorize_for_lookup(column: Column, listed: Container[Any]) -> tuple[np.ndarray, list[Any]]:
    """As `factorize`, but equal objects stay apart if they are spelt apart, as True and 1 are.

    A value that is not `listed` is found by its spelling. Otherwise the first of them would decide
    the others' category, and one row could move many counts.
    """
    codes, values = factorize(column)
    if all(isinstance(value, str) or value in listed for value in values):
        return codes, values
    if not isinstance(column, np.ndarray):
        if not _holds_objects(column):
            return codes, values
        column = column.to_numpy()
    if column.dtype != object:
        return codes, values
    found: dict[tuple[int, str], int] = {}
    codes, values = codes.copy(), []
    for row in np.flatnonzero(codes >= 0).tolist():
        value = _plain(column[row])
        codes[row] = found.setdefault((codes[row], spelling(value)), len(found))
        if len(found) > len(values):
            values.append(value)
    return codes, values


def listed_text(column: Column) -> tuple[np.ndarray, list[str]] | None:
    """As `factorize`, but at no cost, for a column that is stored as a short list of texts.

    They are in no order, and some may be in no row.
    """
    if isinstance(column, np.ndarray) or column.dtype != nw.Categorical:
        return None
    native = column.to_native()
    if column.implementation.is_pandas() and hasattr(native.array, "codes"):
        indices, listed = native.array.codes, native.array.categories
    elif column.implementation.is_pyarrow() and native.num_chunks == 1:
        indices, listed = native.chunk(0).indices, native.chunk(0).dictionary
        indices = (
            indices.cast("int32").fill_null(-1) if indices.null_count else indices
        ).to_numpy()
    else:
        return None
    texts: list[Any] = listed.tolist() if 16 * len(listed) <= len(column) else [None]
    return (indices, texts) if all(type(text) is str for text in texts) else None


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if type(value).__name__ == "Interval" else value  # from pandas.cut


def _factorize_array(column: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if isinstance(column, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(column), np.array(None), column.data.astype(object))
    if column.dtype.kind in "biuf":
        is_ready = column.dtype in (np.float32, np.float64, np.int32) and column.flags.aligned
        wide = np.float64 if column.dtype.kind == "f" else np.int64
        codes, firsts = number_values(column if is_ready else np.require(column, wide, "A"))
        return codes, column[firsts].tolist()
    items = column.tolist()
    values = list(dict.fromkeys(items))
    code_of = {value: code for code, value in enumerate(values)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    gaps = _missing_objects(np.fromiter(values, object, len(values)))
    return codes, [None if gap else value for value, gap in zip(values, gaps, strict=True)]


def _factorize_arrow(column: Any) -> tuple[np.ndarray, list[Any]]:
    codes, values = [], list[Any]()
    for chunk in column.dictionary_encode().chunks:
        own = chunk.dictionary
        listed = [*(own.to_pandas().tolist() if hasattr(own, "storage") else own.to_pylist()), None]
        indices = chunk.indices.cast("int32").fill_null(len(own)).to_numpy()
        found, firsts = number_values(indices)  # a dictionary's own order is arbitrary
        codes.append(found + len(values))
        values += [listed[k] for k in indices[firsts].tolist()]
    return np.concatenate(codes), values


def _factorize_polars(column: Any) -> tuple[np.ndarray, list[Any]]:
    distinct = column.drop_nulls().unique(maintain_order=True)
    codes = column.replace_strict(distinct, np.arange(len(distinct)), default=-1)
    return codes.to_numpy(), distinct.to_list()


def replace_columns(frame: Frame, columns: Mapping[int, np.ndarray | Coded]) -> Any:
    """Give a new native table with other values at some positions. NaN and None are gaps.

    So are masked entries among coded values, for which pandas gets a nullable type.
    """
    native, names, library = frame.to_native(), frame.columns, frame.__native_namespace__()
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
        fields, arrays = list(native.schema), native.columns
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
