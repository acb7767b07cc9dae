"""Find a column's distinct values and its missing ones, whichever library stores it."""

from __future__ import annotations

import sys
from collections.abc import Container
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ppfdt._input.categories import spelling
from ppfdt._input.frames import Column, holds_objects
from ppfdt._kernels.distinct import number_values


def is_missing(value: Any) -> bool:
    """Tell whether one value, of any type, is missing."""
    return not np.iterable(value) and bool(missing_objects(np.array([value], object))[0])


def missing_objects(values: np.ndarray) -> np.ndarray:
    """Mark the missing values in an array of objects."""
    pandas = sys.modules.get("pandas")
    if pandas is not None:  # its NA cannot be compared, and exists only once it is imported
        return np.asarray(pandas.isna(values))
    return np.equal(values, np.array(None)) | (values != values)


def is_all_missing(column: Column) -> bool:
    """Say whether a column holds nothing but missing values."""
    if isinstance(column, np.ndarray) or column.dtype.is_float():
        return not factorize(column)[1]
    return column.null_count() == len(column)


def factorize(column: Column) -> tuple[np.ndarray, list[Any]]:
    """Give each row's index into the distinct values, or -1 if it is missing, and those values.

    The values are plain Python objects, in order of first appearance. NaN is missing.
    """
    if isinstance(column, np.ndarray):
        codes, values = _factorize_array(column)
    elif column.null_count() == len(column):  # Arrow cannot encode a column that has no type
        return np.full(len(column), -1), []
    elif column.implementation.is_pandas_like():
        codes, uniques = column.to_native().factorize()
        values = uniques.tolist()
    elif column.implementation.is_pyarrow():
        codes, values = _factorize_arrow(column.to_native())
    else:
        codes, values = _factorize_polars(column.to_native())
    # The libraries' own lists may hold missing values and repeats.
    values = list(map(_plain, values))
    distinct: dict[Any, int] = {}
    new_codes = [
        -1 if value is None or value != value else distinct.setdefault(value, len(distinct))
        for value in values
    ]
    if len(distinct) < len(values):
        codes = np.array([*new_codes, -1]).take(codes)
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
        if not holds_objects(column):
            return codes, values
        column = column.to_numpy()
    if column.dtype != object:
        return codes, values
    new_codes: dict[tuple[int, str], int] = {}
    codes = codes.copy()
    values = []
    for row in np.flatnonzero(codes >= 0).tolist():
        value = _plain(column[row])
        codes[row] = new_codes.setdefault((codes[row], spelling(value)), len(new_codes))
        if len(new_codes) > len(values):
            values.append(value)
    return codes, values


def stored_dictionary(column: Column) -> tuple[np.ndarray, list[str]] | None:
    """As `factorize`, but at no cost, for a column that is stored as codes of a few texts.

    The texts are in no order, and some may be in no row. Any other column gives None.
    """
    if isinstance(column, np.ndarray) or column.dtype != nw.Categorical:
        return None
    native = column.to_native()
    if column.implementation.is_pandas() and hasattr(native.array, "codes"):
        indices = native.array.codes
        dictionary = native.array.categories
    elif column.implementation.is_pyarrow() and native.num_chunks == 1:
        indices = native.chunk(0).indices
        dictionary = native.chunk(0).dictionary
        if indices.null_count:
            indices = indices.cast("int32").fill_null(-1)
        indices = indices.to_numpy()
    else:
        return None
    if 16 * len(dictionary) > len(column):  # converting it would cost more than it saves
        return None
    texts = dictionary.tolist()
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
        codes, first_rows = number_values(column if is_ready else np.require(column, wide, "A"))
        return codes, column[first_rows].tolist()
    items = column.tolist()
    values = list(dict.fromkeys(items))
    code_of = {value: code for code, value in enumerate(values)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    are_missing = missing_objects(np.fromiter(values, object, len(values)))
    return codes, [
        None if missing else value for value, missing in zip(values, are_missing, strict=True)
    ]


def _factorize_arrow(column: Any) -> tuple[np.ndarray, list[Any]]:
    if str(column.type) == "halffloat":  # which not every Arrow can encode
        column = column.cast("float32")
    codes = []
    values: list[Any] = []
    for chunk in column.dictionary_encode().chunks:
        dictionary = chunk.dictionary
        is_extension = hasattr(dictionary, "storage")  # such as pandas' intervals
        entries = dictionary.to_pandas().tolist() if is_extension else dictionary.to_pylist()
        entries.append(None)
        indices = chunk.indices.cast("int32").fill_null(len(dictionary)).to_numpy()
        chunk_codes, first_rows = number_values(indices)  # a dictionary's order is arbitrary
        codes.append(chunk_codes + len(values))
        values += [entries[k] for k in indices[first_rows].tolist()]
    return np.concatenate(codes), values


def _factorize_polars(column: Any) -> tuple[np.ndarray, list[Any]]:
    distinct = column.drop_nulls().unique(maintain_order=True)
    codes = column.replace_strict(distinct, np.arange(len(distinct)), default=-1)
    return codes.to_numpy(), distinct.to_list()
