"""Spell values of any type as text. DuckDB does it, and keyed noise relies on how it spells ids."""

import threading
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_SPELT_BY_ARROW = (pa.types.is_string, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)

_local = threading.local()


def connect() -> Any:
    """Open a private database that fetches no extension and writes no file of its own."""
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
    connection.execute("SET enable_progress_bar = false")  # it would be drawn on standard output
    # Or a time would be spelt by the machine's zone and language, and so would an id.
    connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
    return connection


def as_text(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """Spell the values of some columns of one length."""
    columns = list(map(decoded, columns))
    for stored in {column.type for column in columns}:
        if pa.types.is_decimal256(stored) or any(has_type(stored) for has_type in _SPELT_BY_ARROW):
            continue
        # Columns of one type go as one, since a query takes long to plan for thousands.
        positions = [j for j, column in enumerate(columns) if column.type == stored]
        text = _text_from_duckdb(pa.concat_arrays([columns[j] for j in positions]))
        for k, j in enumerate(positions):
            columns[j] = text.slice(k * len(columns[j]), len(columns[j]))
    return [column.cast(pa.string()) for column in columns]


def is_number(stored: pa.DataType) -> bool:
    """Tell whether a type is an integer, a float or a decimal."""
    types = pa.types
    return types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored)


def decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _text_from_duckdb(values: pa.Array) -> pa.Array:
    import duckdb

    if not hasattr(_local, "connection"):
        _local.connection = connect()
    try:
        rows = _local.connection.from_arrow(pa.table({"c": values}))
        text = rows.select("c::VARCHAR").to_arrow_table()[0].combine_chunks().cast(pa.string())
    except duckdb.Error as error:
        raise ValueError(f"Values of the type {values.type} cannot be text: {error}") from None
    if values.type == pa.duration("ns"):  # DuckDB stops at microseconds
        ticks = pc.abs(values.view(pa.int64())).to_pylist()
        text = pa.array(map(_with_nanoseconds, text.to_pylist(), ticks), pa.string())
    return text


def _with_nanoseconds(text: str | None, ticks: int | None) -> str | None:
    if text is None or not ticks or not ticks % 1000:
        return text
    return f"{text.partition('.')[0]}.{ticks % 10**9:09}"
