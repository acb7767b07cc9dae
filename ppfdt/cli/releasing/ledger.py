"""Release each person once: remember who has left in this run, and refuse a file given twice."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from ppfdt._input.notation import Notation
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.files import explaining_read_errors
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.spelling import as_text, is_number
from ppfdt.cli.reading.cells import categories, true_rows
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.values import Fault, Request
from ppfdt.noise._ids import id_blocks

_CACHE_KIB = 65_536  # of ids. The others wait in a temporary file that has no name
_HEAD_ROWS = 16  # only files that begin alike are read to their end


def ids_of(batch: pa.RecordBatch) -> pa.Array:
    """Give a batch's last column, as numbers or text."""
    ids = batch.columns[-1]
    if ids.type == pa.duration("ns"):  # every release has keyed them by their microseconds
        ids = ids.cast(pa.duration("us"), safe=False)
    return ids if is_number(ids.type) else as_text([ids])[0]


def _absent_ids(notation: Notation, batch: pa.RecordBatch) -> Iterator[Fault]:
    what = f"Column {batch.schema.names[-1]!r} has no id"
    for row in true_rows(categories(ids_of(batch), notation, trims=True).is_null()):
        yield Fault(row, what, ". Repeatable noise needs one for every row.")


class IdLedger:
    """The ids of one run, in bounded memory.

    Each id is stored with a version of its first row, and a later row of another version is a
    repeat. The version is the row's number. But a broker may deliver a message twice, whose report
    is then the same and reveals nothing more. So if the ledger `allows_copies`, it is a row's hash.
    """

    def __init__(self, allows_copies: bool) -> None:
        self._allows_copies = allows_copies
        self._n_rows = 0
        self._database = sqlite3.connect("", isolation_level=None)
        self._database.executescript(
            f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF; BEGIN;"
            "CREATE TABLE ids (id BLOB PRIMARY KEY, version INTEGER) WITHOUT ROWID;"
        )

    def close(self) -> None:
        self._database.close()

    def checking(self, request: Request, id_column: str | None, notation: Notation) -> Request:
        """Add any id to a request, as its last column, with checks that it is there and new."""
        if id_column is None:
            return request
        return request._replace(
            copies=[id_column], checks=[partial(_absent_ids, notation), self._repeats]
        )

    def _repeats(self, batch: pa.RecordBatch) -> Iterator[Fault]:
        try:
            rows = self._enter(batch)
        except sqlite3.OperationalError as error:
            raise OSError(f"The ids cannot be kept in TMPDIR: {error}.") from None
        what = f"Column {batch.schema.names[-1]!r} repeats an id"
        for row in rows:
            yield Fault(
                row, what, ", so one person would be released twice. Keep one row for each."
            )

    def _enter(self, batch: pa.RecordBatch) -> list[int]:
        """Store a batch's ids, and list the rows that repeat one."""
        blocks = np.ascontiguousarray(id_blocks(ids_of(batch)))
        # Reversed, the bytes of whole numbers sort as the numbers do, and go in far faster.
        ids = blocks.view(np.uint8)[:, ::-1].copy().view("V16").ravel().tolist()
        versions: Sequence[int] = range(self._n_rows, self._n_rows + len(ids))
        if self._allows_copies:
            rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            versions = [hash(repr(row)) for row in rows]
        self._n_rows += len(ids)
        entries = list(zip(ids, versions, strict=True))
        # In order they go in faster. The sort is stable, so the first of an id stays first.
        ordered = map(entries.__getitem__, np.lexsort(blocks.T).tolist())
        added = self._database.executemany("INSERT OR IGNORE INTO ids VALUES (?, ?)", ordered)
        if added.rowcount == len(entries):
            return []
        query = "SELECT 1 FROM ids WHERE id = ? AND version = ?"
        matches = (self._database.execute(query, entry).fetchone() for entry in entries)
        return [row for row, match in enumerate(matches) if not match]


def refuse_repeated_files(inputs: Inputs) -> None:
    """Refuse two inputs that hold the same rows, however they are stored."""
    if len(inputs.files) < 2:
        return
    files_by_head = defaultdict(list)
    for reader, position_of in inputs.files:
        with closing(_spelt_rows(reader, position_of, inputs.options)) as rows:
            head = tuple(islice(rows, _HEAD_ROWS))
        if head:
            files_by_head[head].append((reader, position_of))
    for files in files_by_head.values():
        if len(files) < 2:
            continue
        title_by_digest: dict[bytes, str] = {}
        for reader, position_of in files:
            hasher = hashlib.sha256()
            for row in _spelt_rows(reader, position_of, inputs.options):
                hasher.update(row)
            digest = hasher.digest()
            if digest in title_by_digest:
                raise ValueError(
                    f"{title_by_digest[digest]} and {reader.title} hold the same rows, so everyone "
                    "in them would be released twice. Give one."
                )
            title_by_digest[digest] = reader.title


def _spelt_rows(
    reader: Reader, position_of: dict[str, int], options: ReadOptions
) -> Generator[bytes, None, None]:
    """Spell out a file's rows, with their cells in the order of the columns' names."""
    positions = [position_of[name] for name in sorted(position_of)]
    with (
        explaining_read_errors(reader.title, options),
        closing(reader.read(sorted(positions), 1024)) as batches,
    ):
        for rows in batches:
            columns = as_text([rows.cells[j] for j in positions])
            for row in zip(*(column.to_pylist() for column in columns), strict=True):
                yield ascii(row).encode()
