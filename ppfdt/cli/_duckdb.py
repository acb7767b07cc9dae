"""DuckDB, which splits delimited text into cells and spells values of any type."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa


def connect(threads: int) -> duckdb.DuckDBPyConnection:
    """Open a private database that fetches no extension and writes no file of its own."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": threads,
        }
    )
    connection.execute("SET enable_progress_bar = false")  # it would be drawn on standard output
    connection.execute("SET streaming_buffer_size = '64MB'")  # reads on while a batch is in use
    # Or a time would be spelt by the machine's zone and language, and so would an id.
    connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
    return connection


def as_text(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """Spell the values of some columns of one length."""
    columns = [each.dictionary_decode() if hasattr(each, "indices") else each for each in columns]
    plain = (pa.types.is_string, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    # Columns of one type go as one, since a query takes long to plan for thousands.
    for stored in {each.type for each in columns if not any(is_(each.type) for is_ in plain)}:
        chosen = [j for j, each in enumerate(columns) if each.type == stored]
        with connect(threads=1) as connection:
            rows = connection.from_arrow(
                pa.table({"c": pa.chunked_array([columns[j] for j in chosen])})
            )
            spelt = rows.select("c::VARCHAR").to_arrow_table()[0].combine_chunks()
        for k, j in enumerate(chosen):
            columns[j] = spelt.slice(k * len(columns[j]), len(columns[j]))
    return [each.cast(pa.string()) for each in columns]
