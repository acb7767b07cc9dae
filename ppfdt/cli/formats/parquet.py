"""Read a Parquet file, or a folder of them, through Arrow."""

import os
import re
import stat
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ppfdt.cli.formats.reader import Reader, Rows

FINGERPRINT_KEY = b"ppfdt.noise_fingerprint"

_BUFFER_BYTES = 2**18  # per column, so that a huge row group is never in memory whole
_TEXT = (pa.large_string(), pa.string_view())

_is_whole = re.compile("0|-?[1-9][0-9]{0,17}").fullmatch

# A function that opens one file, and the values that NAME=VALUE folders give all of its rows.
Part = tuple[Callable[[], Any], dict[str, Any]]
# In nanoseconds, Spark's timestamps would wrap around after the year 2262.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", pre_buffer=False)


class Parquet(Reader):
    """A reader of one Parquet file, or of several as one table."""

    format = "parquet"
    is_typed = True
    names: list[str]

    def __init__(self, title: str, parts: list[Part]) -> None:
        self.title = title
        self.n_rows = 0
        self._parts = parts
        schemas = []  # of each file, and then of the columns that its folders add
        fingerprints = set()
        for open_part, partition in parts:
            with open_part() as content:
                try:
                    file = _open(content)
                except (pa.ArrowException, OSError) as error:
                    subject = "It" if len(parts) == 1 else "One of its files"
                    raise ValueError(f"{subject} is not a whole Parquet file: {error}") from None
                schemas.append(file.schema_arrow)
                fingerprints.add((file.metadata.metadata or {}).get(FINGERPRINT_KEY))
                self.n_rows += file.metadata.num_rows
            added = {key: value for key, value in partition.items() if key not in schemas[-1].names}
            schemas.append(pa.Table.from_pylist([added]).schema)
        if len(fingerprints) > 1:
            raise ValueError("Its files do not all have the same noise. Name them one by one.")
        fingerprint = fingerprints.pop()
        self.fingerprint = fingerprint and fingerprint.decode(errors="replace")

        plain = list(map(_plain_schema, schemas))
        is_single = len(parts) == 1 and not parts[0][1]  # which may repeat a name
        united = plain[0] if is_single else pa.unify_schemas(plain, promote_options="permissive")
        self.names = united.names
        self.types = united.types
        fields = chain.from_iterable(schemas)
        coded = {field.name for field in fields if pa.types.is_dictionary(field.type)}
        self.categorical = {j for j, name in enumerate(self.names) if name in coded}
        index = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        self.index = {j for j, name in enumerate(self.names) if name in index}

    def read(self, positions: list[int], n_rows: int) -> Generator[Rows, None, None]:
        for open_part, partition in self._parts:
            with open_part() as content:
                file = _open(
                    content,
                    read_dictionary=_text_columns(_open(content).metadata),
                    buffer_size=_BUFFER_BYTES,
                    page_checksum_verification=True,
                )
                stored = set(file.schema_arrow.names)
                wanted = [self.names[j] for j in positions if self.names[j] in stored]
                for batch in file.iter_batches(n_rows, columns=wanted, use_threads=False):
                    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                    yield Rows(
                        {j: self._column(j, columns, partition, len(batch)) for j in positions}
                    )

    def _column(
        self, j: int, columns: dict[str, pa.Array], partition: dict, n_rows: int
    ) -> pa.Array:
        """Give column `j` in the table's type, even if this file lacks it."""
        name = self.names[j]
        wanted = self.types[j]
        column = columns.get(name)
        if column is None:
            return pa.repeat(pa.scalar(partition.get(name)).cast(wanted), n_rows)
        if pa.types.is_dictionary(column.type) and wanted == pa.string():
            wanted = pa.dictionary(pa.int32(), wanted)
        return column if column.type == wanted else column.cast(wanted)


def parts_in(folder: str) -> list[Part]:
    """List a folder's files in the order of their numbers, with what NAME=VALUE folders say."""
    if any(Path(folder, log).is_dir() for log in ("_delta_log", ".hoodie", "metadata")):
        raise ValueError(
            "It is a Delta, Hudi or Iceberg table, whose files may hold rows that were since "
            "deleted. Export it as plain Parquet."
        )
    paths = [path.relative_to(folder) for path in _data_files(folder)]
    if not paths:
        raise ValueError("It is a folder with no Parquet file.")
    paths.sort(key=lambda path: _natural_order(str(path)))
    partitions = [_partition_keys(path) for path in paths]
    for name in set().union(*partitions):
        if all(_is_whole(partition.get(name) or "0") for partition in partitions):
            partitions = [
                partition | {name: partition.get(name) and int(partition[name])}
                for partition in partitions
            ]
    return [
        (partial(pa.OSFile, os.fsencode(folder / path)), partition)
        for path, partition in zip(paths, partitions, strict=True)
    ]


def _data_files(folder: str) -> Iterator[Path]:
    """Walk a folder. `Path.rglob` would silently skip one that is a link or cannot be read."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(("_", ".")):  # a writer's own, such as _SUCCESS and .crc
                continue
            mode = entry.stat().st_mode  # raises for a broken link, or a loop
            if stat.S_ISDIR(mode):
                yield from _data_files(entry.path)
            elif stat.S_ISREG(mode):
                yield Path(entry.path)


def _partition_keys(path: Path) -> dict[str, Any]:
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _natural_order(path: str) -> str:
    """A sort key under which part.10 follows part.9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _plain_schema(schema: pa.Schema) -> pa.Schema:
    """Give text one type, decode dictionaries and widen half floats, so that files can agree."""
    fields = []
    for field in schema:
        stored = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if stored in _TEXT:
            stored = pa.string()
        elif stored == pa.float16():
            stored = pa.float32()
        fields.append((field.name, stored))
    return pa.schema(fields)


def _text_columns(metadata: Any) -> list[int]:
    """List the text columns to read as dictionaries, which is fastest. Delta encodings fail."""
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    positions = []
    for j in range(metadata.num_columns):
        column = metadata.schema.column(j)
        is_flat_text = column.logical_type.type == "STRING" and column.path == column.name
        if is_flat_text and not any("DELTA" in str(group.column(j).encodings) for group in groups):
            positions.append(j)
    return positions
