"""Take the rows of several files in turns, so that each part of the stream is like the whole."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

_FEWEST_ROWS, _MOST_ROWS = 64, 8192  # in a turn of a file of the mean length
_TURN_SHARE = 1 / 64  # of the rows so far. A learner changes ever more slowly, so turns grow


def interleaved(
    files: Sequence[Iterator[pa.RecordBatch]], lengths: Sequence[int]
) -> Iterator[pa.RecordBatch]:
    """The files end together, and the order depends on their lengths alone."""
    waiting: list[pa.RecordBatch | None] = [None] * len(files)
    taken, reached, mean = [0] * len(files), 0, max(sum(lengths) // len(files), 1)
    while reached < mean:
        reached += min(max(int(reached * _TURN_SHARE), _FEWEST_ROWS), _MOST_ROWS)
        for index, file in enumerate(files):
            while (wanted := lengths[index] * reached // mean - taken[index]) > 0:
                if (batch := waiting[index] or next(file, None)) is None:
                    break
                turn, waiting[index] = batch.slice(0, wanted), batch.slice(wanted)
                taken[index] += len(turn)
                yield turn
    for rest, file in zip(waiting, files, strict=True):
        if rest or any(map(len, file)):
            raise ValueError("The input changed while it was being read.")
