"""Read Parquet columns that need no conversion straight through Arrow.

This spares DuckDB's copy of every value, and cleans each category once instead of once a row.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from . import _sql
from ._options import ReadOptions

_BUFFER_BYTES = 2**18  # per column, so that a huge row group is never in memory whole


def read_as_stored(
    path: Path, names: Sequence[str], coded: Sequence[str], rows: int, options: ReadOptions
) -> Iterator[pa.RecordBatch]:
    """Give the columns `names`. Those in `coded` come as dictionaries, trimmed, with nulls."""
    with pa.OSFile(str(path)) as file:
        parquet = pq.ParquetFile(
            file, read_dictionary=coded, pre_buffer=False, buffer_size=_BUFFER_BYTES
        )
        for batch in parquet.iter_batches(rows, columns=names, use_threads=False):
            columns = [_cleaned(batch[n], options) if n in coded else batch[n] for n in names]
            yield pa.record_batch(columns, names)


def _cleaned(column: pa.DictionaryArray, options: ReadOptions) -> pa.DictionaryArray:
    values = [_sql.category_of(text, options) for text in column.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(column.indices, pa.array(values, pa.string()), safe=False)
