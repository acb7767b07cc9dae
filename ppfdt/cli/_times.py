"""Dates, times and durations as seconds, which for dates count from 1970 in UTC."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_ISO = r"^\d{4}-\d\d-\d\d([T ]\d|$)"  # 20240131 and 2024-05 may well be something else
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_time(stored: pa.DataType) -> bool:
    """Say whether a type holds dates, times of day or durations."""
    return pa.types.is_temporal(stored) and not pa.types.is_interval(stored)


def seconds(column: pa.Array) -> pa.Array:
    """Give the same number for one moment, whatever unit it is stored in."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    unit = _PER_SECOND[column.type.unit]
    whole, part = np.divmod(ticks.fill_null(0).to_numpy(), unit)
    return pa.array(whole + part / unit, mask=column.is_null().to_numpy(zero_copy_only=False))


def iso_seconds(text: pa.Array) -> pa.Array:
    """Read ISO 8601 dates, with or without a time and a zone. Other text gives null."""
    coded = pc.if_else(pc.match_substring_regex(text, _ISO), text, None).dictionary_encode()
    moments = pa.array(map(_moment, coded.dictionary.to_pylist()), pa.timestamp("us", "UTC"))
    return seconds(moments).take(coded.indices)


def is_iso_date(text: str) -> bool:
    """Say whether `iso_seconds` would read one value, without Arrow's cost per call."""
    return re.match(_ISO, text) is not None and _moment(text) is not None


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
