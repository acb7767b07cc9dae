"""Write a stream of Arrow batches to a file or to standard output, whole or not at all."""

import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from .._output.atomic import atomic_write
from . import _sql
from ._sources import FINGERPRINT_KEY

_TEXT = "FORMAT csv, HEADER true, DELIMITER '{}', COMPRESSION '{}'"
_FORMATS = {
    ".csv": _TEXT.format(",", "none"),
    ".tsv": _TEXT.format("\t", "none"),
    ".csv.gz": _TEXT.format(",", "gzip"),
    ".tsv.gz": _TEXT.format("\t", "gzip"),
    ".parquet": "FORMAT parquet",
}
_ROW_GROUP_VALUES = 2**22


def ending_among(path: str | Path, endings: Collection[str]) -> str:
    """Give the ending that says what to write to a path."""
    for ending in endings:
        if str(path).lower().endswith(ending):
            return ending
    raise ValueError(f"The name of the output must end in one of {', '.join(endings)}: {path}")


def check_destination(path: Path, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if str(path) == "-":
        raise ValueError("This output must be a file, not standard output.")
    if not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written: there is no folder {path.parent}.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file.")
    if path.exists() and any(os.path.exists(name) and path.samefile(name) for name in inputs):
        raise ValueError(f"{path} is also an input. Write to another file.")


class Output:
    """A place for a table. Make it first: it refuses a bad path before any work is done."""

    def __init__(self, path: str, inputs: Iterable[str], *, overwrite: bool) -> None:
        self.title = "standard output" if path == "-" else path
        self._path, self._overwrite = path, overwrite
        self._ending = ".csv" if path == "-" else ending_among(path, _FORMATS)
        if path != "-":
            check_destination(Path(path), inputs)
            if os.path.exists(path) and not overwrite:
                raise FileExistsError(f"{path} exists. Pass --force to replace it.")

    def write(self, batches: Iterable[pa.RecordBatch], *, fingerprint: str | None = None) -> int:
        """Write one or more batches of one schema, and give the number of rows.

        A Parquet file records `fingerprint`, that of the noise in its rows.
        """
        # With one thread, DuckDB asks for batches in this thread and holds few at a time.
        with self._destination() as path, _sql.connect(threads=1) as connection:
            feed = _Feed(iter(batches))
            options = _FORMATS[self._ending]
            if self._ending == ".parquet":
                rows = min(122_880, max(2048, _ROW_GROUP_VALUES // len(feed.names)))
                options += f", ROW_GROUP_SIZE {rows}"
                if fingerprint:
                    entry = f"{_sql.literal(FINGERPRINT_KEY)}: {_sql.literal(fingerprint)}"
                    options += f", KV_METADATA {{{entry}}}"
            connection.register("feed", feed)
            try:
                connection.execute(
                    f"COPY (SELECT {self._columns(feed, connection)} FROM feed) "
                    f"TO {_sql.literal(str(path))} ({options}, USE_TMP_FILE false)"
                )
            except duckdb.Error as error:
                reason = str(error).splitlines()[0].replace(str(path), self.title)
                raise feed.failure or OSError(f"Cannot write {self.title}: {reason}") from None
        return feed.n_rows

    def _columns(self, feed: "_Feed", connection: duckdb.DuckDBPyConnection) -> str:
        names, values = feed.names, feed.schema.names
        if self._ending != ".parquet":
            header = f"SELECT {_sql.neutralised('name')} FROM unnest(?) AS header(name)"
            names = [name for (name,) in connection.execute(header, [names]).fetchall()]
            values = [
                _sql.neutralised(f"{field.name}::VARCHAR")
                if _may_be_text(field.type)
                else field.name
                for field in feed.schema
            ]
        seen: dict[bytes, str] = {}
        for name in names:
            key = name.encode().lower()  # DuckDB would rename the second
            if key in seen:
                raise ValueError(
                    f"The output cannot hold both {seen[key]!r} and {name!r}: the names of its "
                    "columns must differ in more than case."
                )
            seen[key] = name
        pairs = zip(values, names, strict=True)
        return ", ".join(f"{value} AS {_sql.identifier(name)}" for value, name in pairs)

    @contextmanager
    def _destination(self) -> Iterator[Path]:
        if self._path != "-":
            with atomic_write(self._path, overwrite=self._overwrite) as path:
                yield path
            return
        with tempfile.TemporaryDirectory(prefix="ppfdt-") as scratch:
            path = Path(scratch, "output")
            yield path
            with path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()


class _Feed:
    """Batches as a bare Arrow stream, which DuckDB reads without fetching ahead."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        first = next(batches)
        self.names: list[str] = first.schema.names
        self.schema = pa.schema(
            (f"c{j}", pa.string() if stored == pa.null() else stored)
            for j, stored in enumerate(first.schema.types)
        )
        self.n_rows = 0
        self.failure: BaseException | None = None
        self._batches = itertools.chain([first], batches)

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(self.schema, self._watched())
        return reader.__arrow_c_stream__(requested_schema)

    def _watched(self) -> Iterator[pa.RecordBatch]:
        try:
            for batch in self._batches:
                self.n_rows += len(batch)
                yield batch.rename_columns(self.schema.names).cast(self.schema)
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error  # DuckDB keeps only its text
            raise


def _may_be_text(stored: pa.DataType) -> bool:
    return not (pa.types.is_primitive(stored) or pa.types.is_decimal(stored))
