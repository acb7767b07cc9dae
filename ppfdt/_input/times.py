"""Dates and durations as seconds. A date counts from 1970 UTC, and one with no zone is in UTC."""

import math
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

TIMES = date | time | timedelta | np.datetime64 | np.timedelta64
LAST_SECOND = 2.54e11  # the end of the year 9999

_EPOCH = datetime(1970, 1, 1)
_FRACTIONS = ("ms", "us", "ns", "ps", "fs")


def array_seconds(values: np.ndarray) -> np.ndarray:
    """Convert NumPy's dates or durations. The fraction goes apart, so every unit rounds alike."""
    is_masked = np.ma.getmaskarray(values)
    values = np.ma.getdata(values)
    whole = values.astype(f"{values.dtype.kind}8[s]")
    out = whole.astype(np.int64).astype(np.float64)
    if np.datetime_data(values.dtype)[0] in _FRACTIONS:
        out += (values - whole) / np.timedelta64(1, "s")
    out[is_masked | np.isnat(values)] = np.nan
    return out


def column_seconds(native: Any) -> np.ndarray:
    """Convert a pandas, Polars or Arrow column."""
    dtype = getattr(native, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        native = native.array.__arrow_array__()
    elif hasattr(dtype, "tz"):  # pandas would give objects
        native = native.dt.tz_convert(None)
    return array_seconds(native.to_numpy())


def seconds(value: Any) -> float:
    """Convert one value of the `TIMES`."""
    if value != value:
        return math.nan
    value = getattr(value, "asm8", value)  # pandas' own, which hold nanoseconds
    if isinstance(value, np.generic):
        return array_seconds(np.array([value])).item()
    if isinstance(value, datetime):
        value = value - (_EPOCH if value.utcoffset() is None else _EPOCH.replace(tzinfo=UTC))
    elif isinstance(value, date):
        value = value - _EPOCH.date()
    elif isinstance(value, time):
        value = datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
    return value.days * 86400 + value.seconds + value.microseconds / 1e6


def with_seconds(objects: np.ndarray) -> np.ndarray:
    """Convert the dates and durations among the objects of a column."""
    if not any(issubclass(kind, TIMES) for kind in set(map(type, objects))):
        return objects
    converted = (seconds(value) if isinstance(value, TIMES) else value for value in objects)
    return np.fromiter(converted, object, len(objects))
