"""Put a stream of any length in a random order, in bounded memory."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from .._output.atomic import naming
from ._sources import file_of, from_file

_MEMORY_BYTES = 2**26  # of rows. Sorting them takes about three times as much
_PILES = 64
_TURN_ROWS = 512  # for each noise: one call learns rows of one noise, and each call has a cost
_BATCH_ROWS = 2**16


def shuffled(
    batches: Iterable[pa.RecordBatch], seed: int, noises: Sequence[int], n_rows: int
) -> Iterator[pa.RecordBatch]:
    """Sort the rows by random keys, so that the order depends on the seed and the count alone.

    `noises` gives, for each file, the first file with the same noise. Where there are several,
    each short stretch of the shuffled rows is grouped by noise.
    """
    generator, groups = np.random.default_rng([seed, 0x73687566]), sorted(set(noises))
    turns = 1 + n_rows // (_TURN_ROWS * len(groups))
    names: list[str] = []

    def keyed() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            names[:], file = batch.schema.names, noises[file_of(batch)]
            turn, place = np.divmod(generator.random(len(batch)) * turns, 1)
            keys = (turn + (groups.index(file) + place) / len(groups)) / turns
            yield _with_keys(keys, [pa.array(np.full(len(batch), file, np.int32)), *batch.columns])

    for batch in _sorted(keyed(), 0.0, 1.0):
        files = batch[1].to_numpy()
        rows = pa.record_batch(batch.columns[2:], names)
        ends = [0, *np.flatnonzero(np.diff(files)) + 1, len(files)]
        for start, stop in itertools.pairwise(ends):
            yield from_file(rows[start:stop], files[start])


def by_rank(ranked: Iterable[tuple[np.ndarray, pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Sort the rows of one or more batches by their ranks, which lie evenly between 0 and 1."""
    rest = iter(ranked)
    first = next(rest)
    blank = first[1][:0]
    keyed = (_with_keys(ranks, batch.columns) for ranks, batch in itertools.chain([first], rest))
    is_empty = True
    for batch in _sorted(keyed, 0.0, 1.0):
        pairs = zip(batch.columns[1:], blank.columns, strict=True)
        columns = [own if own.type == was.type else own.dictionary_encode() for own, was in pairs]
        is_empty = False
        yield pa.record_batch(columns, blank.schema.names)
    if is_empty:
        yield blank


def _with_keys(keys: np.ndarray, columns: list[pa.Array]) -> pa.RecordBatch:
    # A dictionary would be written whole to every pile.
    plain = [c.dictionary_decode() if hasattr(c, "indices") else c for c in columns]
    return pa.record_batch([keys, *plain], list(map(str, range(1 + len(plain)))))


def _sorted(batches: Iterator[pa.RecordBatch], low: float, span: float) -> Iterator[pa.RecordBatch]:
    """Sort by the first column, whose values lie in the `span` above `low`."""
    table, is_all = _fill(batches)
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
                for writer, start, stop in zip(
                    writers, [0, *cuts], [*cuts, len(table)], strict=True
                ):
                    writer.write_table(table[start:stop])
                table, _ = _fill(batches)
            for writer, pile in zip(writers, piles, strict=True):
                writer.close()
                pile.seek(0)
        for k, pile in enumerate(piles):
            yield from _sorted(iter(pa.ipc.open_stream(pile)), low + k * step, step)
            pile.close()


def _fill(batches: Iterator[pa.RecordBatch]) -> tuple[pa.Table, bool]:
    """Sort as many rows as memory holds, and say whether that was all of them."""
    held, size, is_all = [], 0, True
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.nbytes
        if size > _MEMORY_BYTES and len(held) + len(batch) > 2:  # one row cannot be divided
            is_all = False
            break
    return pa.Table.from_batches(held).sort_by("0") if held else pa.table({}), is_all
