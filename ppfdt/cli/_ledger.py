"""Release each person once: remember who has left in this run, and refuse a file given twice."""

import hashlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..noise._ids import id_blocks
from ._cells import Cells, is_number
from ._duckdb import as_text
from ._reading import Inputs
from ._sources import Source
from ._values import Fault

_CACHE_KIB = 65_536  # of ids. The others wait in a temporary file that has no name


def ids_of(batch: pa.RecordBatch) -> pa.Array:
    """Give a batch's last column, as numbers or text."""
    ids = batch.columns[-1]
    return ids if is_number(ids.type) else as_text([ids])[0]


def absent_ids(cells: Cells, batch: pa.RecordBatch) -> Iterator[Fault]:
    what = f"Column {batch.schema.names[-1]!r} has no id"
    for row in pc.indices_nonzero(cells.categories(ids_of(batch), True, ()).is_null()).to_pylist():
        yield Fault(row, what, ". Repeatable noise needs one for every row.")


class Ledger:
    """The ids of one run, in bounded memory.

    A broker may deliver a message twice. Its report is then the same and reveals nothing more, so
    a ledger that `allows_copies` passes a row which equals the first of its id.
    """

    def __init__(self, allows_copies: bool) -> None:
        self._allows_copies = allows_copies
        self._rows = 0
        self._database = sqlite3.connect("", isolation_level=None)
        self._database.executescript(
            f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF; BEGIN;"
            "CREATE TABLE ids (id BLOB PRIMARY KEY, version INTEGER) WITHOUT ROWID;"
        )

    def close(self) -> None:
        self._database.close()

    def faults(self, batch: pa.RecordBatch) -> Iterator[Fault]:
        """Enter rows whose last column is the id, and give those whose id has had another row."""
        try:
            repeats = self._enter(batch)
        except sqlite3.OperationalError as error:
            raise OSError(f"The ids cannot be kept in TMPDIR: {error}.") from None
        what = f"Column {batch.schema.names[-1]!r} repeats an id"
        for row in repeats:
            yield Fault(
                row, what, ", so one person would be released twice. Keep one row for each."
            )

    def _enter(self, batch: pa.RecordBatch) -> list[int]:
        blocks = np.ascontiguousarray(id_blocks(ids_of(batch)))
        # Reversed, the bytes of whole numbers sort as the numbers do, and go in far faster.
        ids = blocks.view(np.uint8)[:, ::-1].copy().view("V16").ravel().tolist()
        versions: Sequence[int] = range(self._rows, self._rows + len(ids))
        if self._allows_copies:
            rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            versions = [hash(repr(row)) for row in rows]
        self._rows += len(ids)
        entries = list(zip(ids, versions, strict=True))
        added = self._database.executemany("INSERT OR IGNORE INTO ids VALUES (?, ?)", entries)
        if added.rowcount == len(entries):
            return []
        query = "SELECT 1 FROM ids WHERE id = ? AND version = ?"
        found = (self._database.execute(query, entry).fetchone() for entry in entries)
        return [row for row, first in enumerate(found) if not first]


def refuse_repeated_files(paths: Sequence[str], inputs: Inputs) -> None:
    """Refuse two inputs that have the same bytes, unless those hold no row."""
    by_size: defaultdict[int, list[tuple[str, Source]]] = defaultdict(list)
    for path, source in zip(paths, inputs.sources, strict=True):
        if os.path.isfile(path) and path != "-":
            by_size[os.path.getsize(path)].append((path, source))
    for group in by_size.values():
        first_with: dict[bytes, str] = {}
        for path, source in group if len(group) > 1 else ():
            with open(path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
            if digest in first_with and _has_rows(source):
                raise ValueError(
                    f"{first_with[digest]} and {path} hold the same rows, so everyone in them "
                    "would be released twice. Give one."
                )
            first_with[digest] = path


def _has_rows(source: Source) -> bool:
    with closing(source.read([0], 1024)) as batches:
        return any(map(len, batches))
