"""Private labels: their settings, and reading a series and giving back the same kind."""

import hmac
import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._input import tables
from . import _settings
from ._batch import public_array


def check(label_epsilon: Any, classes: Any) -> tuple[float | None, tuple | None]:
    """Check the label's budget and the public classes, which come together or not at all."""
    if label_epsilon is None and classes is None:
        return None, None
    if label_epsilon is None or classes is None:
        raise ValueError(
            "label_epsilon and classes must be given together. The classes must be public, not "
            "read from the data."
        )
    epsilon = _settings.number(label_epsilon, "label_epsilon", *_settings.EPSILON_RANGE)
    return epsilon, _settings.check_classes(classes)


def describe(label_epsilon: float | None, classes: tuple | None) -> dict[str, Any]:
    """Give the noise file's entries. Labels in the clear have none, as in version 1."""
    return {} if classes is None else {"label_epsilon": label_epsilon, "classes": list(classes)}


def read(fields: dict[str, Any]) -> tuple[float | None, tuple | None]:
    """Take the entries of `describe` out of a noise file's."""
    found = [fields.pop(key) for key in ("label_epsilon", "classes") if key in fields]
    if found and (len(found) < 2 or None in found):
        raise ValueError('"label_epsilon" and "classes" must both have a value, or both be absent.')
    return check(*found) if found else (None, None)


def as_column(y: Any, name: str = "y", item: str = "label") -> tables.Column:
    """Give labels or ids as a column, whatever their values."""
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


def digest(key: bytes, context: str, codes: np.ndarray) -> bytes:
    """Give a key that changes with any label. No table's key starts from the word "labels"."""
    message = f"labels {context}".encode() + codes.astype("<i8").tobytes()
    return hmac.digest(key, message, "sha512")[: len(key)]


def like(y: Any, listed: tuple, codes: np.ndarray) -> Any:
    """Give the classes with these codes as the kind of thing that `y` is, with its name and index.

    The type comes from the list alone.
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
