"""Read a Parquet file through Arrow."""

from collections.abc import Generator

import pyarrow as pa
import pyarrow.parquet as pq

from ._sources import File, Source

FINGERPRINT_KEY = b"ppfdt.noise_fingerprint"

_BUFFER_BYTES = 2**18  # per column, so that a huge row group is never in memory whole
_TEXT = (pa.large_string(), pa.string_view())


def open_parquet(file: File) -> Source:
    """Describe a file from its footer."""
    with file.binary() as content:
        try:
            parquet = pq.ParquetFile(content)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"It is not a whole Parquet file: {error}") from None
        schema, metadata = parquet.schema_arrow, parquet.metadata
    names, types = schema.names, list(map(_plain_type, schema.types))
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    # Text is fastest to read as dictionaries, which Arrow cannot make of the delta encodings.
    coded = [
        j
        for j in range(metadata.num_columns)
        if (leaf := metadata.schema.column(j)).logical_type.type == "STRING"
        and leaf.path == leaf.name
        and not any("DELTA" in str(group.column(j).encodings) for group in groups)
    ]

    def read(positions: list[int], rows: int) -> Generator[pa.RecordBatch, None, None]:
        wanted = [names[j] for j in positions]
        with file.native() as content:
            for batch in pq.ParquetFile(
                content,
                read_dictionary=coded,
                pre_buffer=False,
                buffer_size=_BUFFER_BYTES,
                page_checksum_verification=True,
            ).iter_batches(rows, columns=wanted, use_threads=False):
                columns = [_cast(batch[names[j]], types[j]) for j in positions]
                yield pa.record_batch(columns, wanted)

    index = (schema.pandas_metadata or {}).get("index_columns", [])
    fingerprint = (metadata.metadata or {}).get(FINGERPRINT_KEY)
    return Source(
        file.title,
        names,
        types,
        read,
        index={j for j, name in enumerate(names) if name in index},
        categorical={j for j, each in enumerate(schema.types) if pa.types.is_dictionary(each)},
        format="parquet",
        n_rows=metadata.num_rows,
        fingerprint=fingerprint and fingerprint.decode(errors="replace"),
    )


def _plain_type(stored: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    return pa.string() if stored in _TEXT else pa.float32() if stored == pa.float16() else stored


def _cast(column: pa.Array, plain: pa.DataType) -> pa.Array:
    is_coded = pa.types.is_dictionary(column.type) and plain == pa.string()
    wanted = pa.dictionary(pa.int32(), plain) if is_coded else plain
    return column if column.type == wanted else column.cast(wanted)
