"""Read a Parquet file, or a folder of them, through Arrow."""

import os
import re
from collections.abc import Callable, Generator
from functools import partial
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

Part = tuple[Callable[[], Any], dict[str, Any]]  # opens a file, whose rows share those values
# In nanoseconds, Spark's timestamps would wrap around after the year 2262.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", pre_buffer=False)


class Parquet(Reader):
    format = "parquet"
    is_typed = True
    names: list[str]

    def __init__(self, title: str, parts: list[Part]) -> None:
        self.title, self._parts = title, parts
        schemas, marks, self.n_rows = [], set(), 0
        for opened, shared in parts:
            with opened() as content:
                try:
                    file = _open(content)
                except (pa.ArrowException, OSError) as error:
                    subject = "It" if len(parts) == 1 else "One of its files"
                    raise ValueError(f"{subject} is not a whole Parquet file: {error}") from None
                schemas.append(file.schema_arrow)
                marks.add((file.metadata.metadata or {}).get(FINGERPRINT_KEY))
                self.n_rows += file.metadata.num_rows
            keys = {key: value for key, value in shared.items() if key not in schemas[-1].names}
            schemas.append(pa.Table.from_pylist([keys]).schema)
        if len(marks) > 1:
            raise ValueError("Its files do not all have the same noise. Name them one by one.")
        mark = marks.pop()
        self.fingerprint = mark and mark.decode(errors="replace")

        plain = [pa.schema((each.name, _plain(each.type)) for each in own) for own in schemas]
        is_single = len(parts) == 1 and not parts[0][1]  # which may repeat a name
        schema = plain[0] if is_single else pa.unify_schemas(plain, promote_options="permissive")
        self.names, self.types = schema.names, schema.types
        coded = {each.name for own in schemas for each in own if pa.types.is_dictionary(each.type)}
        index = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        self.index = {j for j, name in enumerate(self.names) if name in index}
        self.categorical = {j for j, name in enumerate(self.names) if name in coded}

    def read(self, positions: list[int], n_rows: int) -> Generator[Rows, None, None]:
        for opened, shared in self._parts:
            with opened() as content:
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
                    yield Rows({j: self._column(j, columns, shared, len(batch)) for j in positions})

    def _column(self, j: int, columns: dict[str, pa.Array], shared: dict, n_rows: int) -> pa.Array:
        name, wanted = self.names[j], self.types[j]
        if (column := columns.get(name)) is None:
            return pa.repeat(pa.scalar(shared.get(name)).cast(wanted), n_rows)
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
    found = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    # Writers mark their own files, such as _SUCCESS and .crc, by the first character.
    paths = [path for path in found if not any(part.startswith(("_", ".")) for part in path.parts)]
    if not paths:
        raise ValueError("It is a folder with no Parquet file.")
    paths.sort(key=lambda path: _numbered(str(path)))
    keys = [_partition_keys(path) for path in paths]
    for name in set().union(*keys):
        if all(_is_whole(own.get(name) or "0") for own in keys):
            keys = [own | {name: own.get(name) and int(own[name])} for own in keys]
    return [
        (partial(pa.OSFile, os.fsencode(folder / path)), own)
        for path, own in zip(paths, keys, strict=True)
    ]


def _partition_keys(path: Path) -> dict[str, Any]:
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _numbered(path: str) -> str:
    """A sort key under which part.10 follows part.9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _plain(stored: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    return pa.string() if stored in _TEXT else pa.float32() if stored == pa.float16() else stored


def _text_columns(metadata: Any) -> list[int]:
    """Text is fastest to read as dictionaries, which Arrow cannot make of the delta encodings."""
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    return [
        j
        for j in range(metadata.num_columns)
        if (leaf := metadata.schema.column(j)).logical_type.type == "STRING"
        and leaf.path == leaf.name
        and not any("DELTA" in str(group.column(j).encodings) for group in groups)
    ]
