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
import pyarrow.compute as pc

from ppfdt._input.notation import Notation
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.files import blamed
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.spelling import as_text, is_number
from ppfdt.cli.reading.cells import categories
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.values import Fault
from ppfdt.noise._ids import id_blocks

_CACHE_KIB = 65_536  # of ids. The others wait in a temporary file that has no name
_HEAD_ROWS = 16  # only files that begin alike are read to their end


def ids_of(batch: pa.RecordBatch) -> pa.Array:
    """Give a batch's last column, as numbers or text."""
    ids = batch.columns[-1]
    if ids.type == pa.duration("ns"):  # every release has keyed them by their microseconds
        ids = ids.cast(pa.duration("us"), safe=False)
    return ids if is_number(ids.type) else as_text([ids])[0]


def absent_ids(notation: Notation, batch: pa.RecordBatch) -> Iterator[Fault]:
    what = f"Column {batch.schema.names[-1]!r} has no id"
    for row in pc.indices_nonzero(categories(ids_of(batch), notation, True).is_null()).to_pylist():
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
        # In order they go in faster. The sort is stable, so the first of an id stays first.
        ordered = map(entries.__getitem__, np.lexsort(blocks.T).tolist())
        added = self._database.executemany("INSERT OR IGNORE INTO ids VALUES (?, ?)", ordered)
        if added.rowcount == len(entries):
            return []
        query = "SELECT 1 FROM ids WHERE id = ? AND version = ?"
        found = (self._database.execute(query, entry).fetchone() for entry in entries)
        return [row for row, first in enumerate(found) if not first]


def refuse_repeated_files(inputs: Inputs) -> None:
    """Refuse two inputs that hold the same rows, however they are stored."""
    if len(inputs.files) < 2:
        return
    by_head = defaultdict(list)
    for source, at in inputs.files:
        rows = partial(_rows, source, [at[name] for name in sorted(at)], inputs.options)
        with closing(rows()) as lines:
            if head := tuple(islice(lines, _HEAD_ROWS)):
                by_head[head].append((source.title, rows))
    for group in (each for each in by_head.values() if len(each) > 1):
        first_with: dict[bytes, str] = {}
        for title, rows in group:
            digest = hashlib.sha256()
            for line in rows():
                digest.update(line)
            if digest.digest() in first_with:
                raise ValueError(
                    f"{first_with[digest.digest()]} and {title} hold the same rows, so everyone in "
                    "them would be released twice. Give one."
                )
            first_with[digest.digest()] = title


def _rows(
    source: Reader, positions: list[int], options: ReadOptions
) -> Generator[bytes, None, None]:
    """Spell out a file's rows, with their cells in the order of `positions`."""
    stored = sorted(positions)
    with blamed(source.title, options), closing(source.read(stored, 1024)) as batches:
        for rows in batches:
            cells = dict(zip(rows.cells, as_text([*rows.cells.values()]), strict=True))
            for row in zip(*(cells[j].to_pylist() for j in positions), strict=True):
                yield ascii(row).encode()
