"""Read labels from any kind of series, and give noisy labels back as the same kind."""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._input import tables
from ._owner_table import public_array


def as_column(y: Any, name: str = "y", item: str = "label") -> tables.Column:
    """Give labels or ids as a column, whatever their values. `name` and `item` word an error."""
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(y, arrow.Array):
        y = arrow.chunked_array([y])
    series = nw.from_native(y, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return series
    # As objects, or NumPy would turn the numbers beside a text into text.
    array = y if isinstance(y, np.ndarray) else np.asarray(y, dtype=object)
    if array.ndim != 1:
        raise ValueError(
            f"{name} must be a list, a 1-D array or a series with one {item} per row, got "
            f"{type(y).__name__} of shape {array.shape}."
        )
    return array


def like(y: Any, listed: tuple, codes: np.ndarray) -> Any:
    """Give ``listed[codes]`` as the kind of container that `y` is, with its name and index.

    The dtype comes from the public list alone, so it tells nothing of the true labels.
    """
    classes = public_array(listed)
    if nw.dependencies.is_pandas_series(y):
        series = sys.modules["pandas"].Series
        typed = series(classes)
        return series(typed.array[codes], index=y.index, name=y.name, dtype=typed.dtype)
    if nw.dependencies.is_polars_series(y):
        return sys.modules["polars"].Series(y.name, classes.tolist(), strict=False).gather(codes)
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(y, arrow.Array | arrow.ChunkedArray):
        array = arrow.array(classes).take(codes)
        return array if isinstance(y, arrow.Array) else arrow.chunked_array([array])
    if isinstance(y, list | tuple):
        labels = classes[codes].tolist()
        return labels if isinstance(y, list) else tuple(labels)
    return np.array(listed)[codes]
