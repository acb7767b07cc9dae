"""Shuffle or interleave streams of any length, in bounded memory."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow as pa

from ppfdt._output.atomic import naming
from ppfdt.cli.formats.reader import file_index, tag_with_file
from ppfdt.cli.formats.spelling import decoded

_MEMORY_BYTES = 2**26  # of rows. Sorting them takes about three times as much
_PILES = 64  # the temporary files among which a sort divides rows that do not fit
_TURN_ROWS = 512  # for each noise: one call learns rows of one noise, and each call has a cost
_BATCH_ROWS = 2**16
_MIN_ROWS = 64  # in an interleaved turn of a file of the mean length
_MAX_ROWS = 8192  # likewise
_TURN_SHARE = 1 / 64  # of the rows so far. A learner changes ever more slowly, so turns grow
_OPEN_FILES = 3  # that are read side by side. Any others are read first, and wait on disk
_WAITING_BYTES = 2**24  # of their rows that are in memory


def interleaved(
    files: Sequence[Iterator[pa.RecordBatch]], lengths: Sequence[int]
) -> Iterator[pa.RecordBatch]:
    """Take files in turns. They end together, and the order depends on their lengths alone."""
    with naming(tempfile.gettempdir()), tempfile.TemporaryFile() as spool:
        piece_bytes = _WAITING_BYTES // len(files)
        spooled = [_spooled(file, spool, piece_bytes) for file in files[_OPEN_FILES:]]
        files = [*files[:_OPEN_FILES], *spooled]
        waiting: list[pa.RecordBatch | None] = [None] * len(files)  # the rest of each last batch
        taken = [0] * len(files)
        mean_length = max(sum(lengths) // len(files), 1)
        reached = 0  # the rows so far of a file of the mean length
        while reached < mean_length:
            reached += min(max(int(reached * _TURN_SHARE), _MIN_ROWS), _MAX_ROWS)
            for index, file in enumerate(files):
                due = lengths[index] * reached // mean_length
                while taken[index] < due:
                    batch = waiting[index] or next(file, None)
                    if batch is None:
                        break
                    turn = batch.slice(0, due - taken[index])
                    waiting[index] = batch.slice(len(turn))
                    taken[index] += len(turn)
                    yield turn
        for rest, file in zip(waiting, files, strict=True):
            if rest or any(map(len, file)):
                raise ValueError("The input changed while it was being read.")


def _spooled(
    batches: Iterator[pa.RecordBatch], spool: IO[bytes], piece_bytes: int
) -> Iterator[pa.RecordBatch]:
    """Write all of a file's rows to the end of the spool, and give them back in small pieces."""
    pieces = []  # the offset and the size of each
    for batch in batches:
        schema = batch.schema
        plain = pa.record_batch(list(map(decoded, batch.columns)), schema.names)
        n_rows = 1 + len(plain) * piece_bytes // (plain.nbytes + 1)
        for start in range(0, len(plain), n_rows):
            offset = spool.seek(0, os.SEEK_END)
            pieces.append((offset, spool.write(plain.slice(start, n_rows).serialize())))
        plain_schema = plain.schema
        del batch, plain  # or they would stay for as long as this generator
    for offset, size in pieces:
        spool.seek(offset)
        yield _coded(pa.ipc.read_record_batch(spool.read(size), plain_schema).columns, schema)


def _coded(columns: list[pa.Array], like: pa.Schema) -> pa.RecordBatch:
    """Make a batch `like` an earlier one, whose dictionaries say which columns hold categories."""
    columns = [
        column if column.type == earlier_type else column.dictionary_encode()
        for column, earlier_type in zip(columns, like.types, strict=True)
    ]
    return pa.record_batch(columns, like.names).replace_schema_metadata(like.metadata)


def shuffled(
    batches: Iterable[pa.RecordBatch], seed: int, noises: Sequence[int], n_rows: int
) -> Iterator[pa.RecordBatch]:
    """Sort the rows by random keys, so that the order depends on the seed and the count alone.

    `noises` gives, for each file, the first file with the same noise. Where there are several,
    each short stretch of the shuffled rows is grouped by noise.
    """
    generator = np.random.default_rng([seed, 0x73687566])
    groups = sorted(set(noises))
    n_turns = 1 + n_rows // (_TURN_ROWS * len(groups))
    schema = None

    def keyed() -> Iterator[pa.RecordBatch]:
        nonlocal schema
        for batch in batches:
            schema = batch.schema
            file = noises[file_index(batch)]
            # A key in [0, 1) sorts by a random turn, then by noise, and then at random.
            turn, fraction = np.divmod(generator.random(len(batch)) * n_turns, 1)
            keys = (turn + (groups.index(file) + fraction) / len(groups)) / n_turns
            yield _with_keys(keys, [pa.array(np.full(len(batch), file, np.int32)), *batch.columns])

    for batch in _sorted(keyed(), 0.0, 1.0):
        files = batch[1].to_numpy()
        rows = _coded(batch.columns[2:], schema)
        ends = [0, *np.flatnonzero(np.diff(files)) + 1, len(files)]
        for start, stop in itertools.pairwise(ends):
            yield tag_with_file(rows[start:stop], files[start])


def by_rank(ranked: Iterable[tuple[np.ndarray, pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Sort the rows of one or more batches by their ranks, which lie evenly between 0 and 1."""
    rest = iter(ranked)
    first = next(rest)
    blank = first[1][:0]
    keyed = (_with_keys(ranks, batch.columns) for ranks, batch in itertools.chain([first], rest))
    is_empty = True
    for batch in _sorted(keyed, 0.0, 1.0):
        is_empty = False
        yield _coded(batch.columns[1:], blank.schema)
    if is_empty:
        yield blank


def _with_keys(keys: np.ndarray, columns: list[pa.Array]) -> pa.RecordBatch:
    """Put sort keys in front of some columns. A dictionary would go whole to every pile."""
    plain = list(map(decoded, columns))
    return pa.record_batch([keys, *plain], list(map(str, range(1 + len(plain)))))


def _sorted(batches: Iterator[pa.RecordBatch], low: float, span: float) -> Iterator[pa.RecordBatch]:
    """Sort by the first column, whose values lie in the `span` above `low`.

    Rows that do not fit in memory are dealt into piles on disk by range, and each is then sorted.
    """
    table, is_all = _sort_next(batches)
    if is_all:
        yield from table.to_batches(_BATCH_ROWS)
        return
    step = span / _PILES
    with ExitStack() as resources:
        # Files with no name are gone when the process is, even after SIGKILL.
        piles = [resources.enter_context(tempfile.TemporaryFile()) for _ in range(_PILES)]
        with naming(tempfile.gettempdir()):
            writers = [pa.ipc.new_stream(pile, table.schema) for pile in piles]
            while len(table):
                cuts = table[0].to_numpy().searchsorted(low + step * np.arange(1, _PILES))
                ranges = itertools.pairwise([0, *cuts, len(table)])
                for writer, (start, stop) in zip(writers, ranges, strict=True):
                    writer.write_table(table[start:stop])
                table, _ = _sort_next(batches)
            for writer, pile in zip(writers, piles, strict=True):
                writer.close()
                pile.seek(0)
        for k, pile in enumerate(piles):
            yield from _sorted(iter(pa.ipc.open_stream(pile)), low + k * step, step)
            pile.close()


def _sort_next(batches: Iterator[pa.RecordBatch]) -> tuple[pa.Table, bool]:
    """Sort as many rows as memory holds, and say whether that was all of them."""
    held = []
    size = 0
    is_all = True
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.nbytes
        if size > _MEMORY_BYTES and len(held) + len(batch) > 2:  # one row cannot be divided
            is_all = False
            break
    table = pa.Table.from_batches(held).sort_by("0") if held else pa.table({})
    return table, is_all
