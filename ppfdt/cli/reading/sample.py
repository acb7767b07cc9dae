"""A uniform sample of a stream's rows, in bounded memory."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ppfdt.cli import _terminal
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.values import Request


class RowSample:
    """A Bernoulli sample of at most `limit` rows, whose rate halves whenever it is full."""

    def __init__(self, limit: int, seed: int = 0) -> None:
        self.n_seen = 0
        self._limit = limit
        self._share = 1.0
        self._generator = np.random.default_rng(seed)
        self._tables: list[pa.Table] = []
        self._positions = np.empty(0, np.int64)

    def add(self, batch: pa.RecordBatch) -> None:
        """Offer the next rows."""
        chosen = self._choose(len(batch), self._share)
        while len(self._positions) + len(chosen) > self._limit:
            self._share /= 2
            chosen = chosen[self._choose(len(chosen), 0.5)]
            if self._tables:
                kept = self._choose(len(self._positions), 0.5)
                self._tables = [pa.concat_tables(self._tables).take(kept)]
                self._positions = self._positions[kept]
        if len(chosen) or not self._tables:
            self._tables.append(pa.table(batch.take(chosen)))
        self._positions = np.append(self._positions, self.n_seen + chosen)
        self.n_seen += len(batch)

    def rows(self) -> tuple[pa.Table, np.ndarray]:
        """Give the rows kept, in order, and their positions in the stream."""
        return pa.concat_tables(self._tables), self._positions

    def _choose(self, n: int, share: float) -> np.ndarray:
        """Pick each of `n` rows with the probability `share`, in order."""
        count = self._generator.binomial(n, share)
        return np.sort(self._generator.choice(n, count, replace=False, shuffle=False))


def sample_table(
    inputs: Inputs, kinds: Mapping[str, Kind], most_values: int, seed: int, *, finite: bool
) -> tuple[pa.Table, np.ndarray]:
    """Read all the rows if they fit, or else a sample, and give their positions too."""
    sample = RowSample(max(100, most_values // len(kinds)), seed)
    with inputs.stream(Request(kinds, finite=finite), "Reading") as batches:
        for batch in batches:
            sample.add(batch)
    table, positions = sample.rows()
    if len(table) < sample.n_seen:
        _terminal.say(f"Using a random {len(table):,} of the {sample.n_seen:,} rows.")
    return table, positions
