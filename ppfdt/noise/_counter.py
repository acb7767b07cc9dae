"""Make one release of counts: check the rows, count them, and add the noise once at the end."""

from __future__ import annotations

import copy
import hmac
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input import tables
from .._input.blocks import as_row_indexable, blocks
from .._input.names import Names
from .._input.records import as_labels
from .._kernels.counting import bin_numbers, count_rows
from . import _form
from ._channel import Channel
from ._count_plan import NUMBER_BINS, CountPlan
from ._discrete_gaussian import discrete_gaussian
from ._gate import Gate
from ._keystream import KEY_BYTES, Keystream
from ._labels import as_column
from ._noisy_counts import NoisyCounts
from ._owner_table import OwnerTable

if TYPE_CHECKING:
    from ._count_dp import CountDPNoise


class RowCounter:
    """The exact counts of the rows so far, which must stay with their owner.

    The cells are laid out as a `CountPlan` says, so their number does not grow with the rows.
    """

    def __init__(self, noise: CountDPNoise) -> None:
        self._noise = noise
        self._gate = Gate(noise, defers_checks=True)
        self._names: Names = None
        self._plan: CountPlan | None = None  # until the first rows show their columns
        self._cells = np.zeros(0, np.int64)

    def add(self, X: Any, y: Any, categorical_features: Any = None) -> None:
        """Count a table, a block at a time. Every table must have the same columns."""
        labels = as_column(as_labels(X, y))
        table = as_row_indexable(X) if tables.is_sparse(X) else _form.as_table(X, self._noise)
        if len(labels) != table.shape[0]:
            raise ValueError(f"X has {table.shape[0]:,} rows and y has {len(labels):,}.")
        for rows, block in blocks(table):
            batch = OwnerTable(block, categorical_features, self._noise)
            channel, classes = self._gate.check_for_counting(batch, labels[rows])
            if self._plan is None:
                self._begin(batch, channel)
            self._count(batch, channel, classes)

    def merge(self, other: RowCounter) -> RowCounter:
        """Give the counter of the rows of both. Neither changes, so a task may run again."""
        assert self._names == other._names
        total = copy.copy(self)
        total._gate = self._gate.plus(other._gate)
        total._cells = self._cells + other._cells
        return total

    def release(self, seed: bytes | None) -> NoisyCounts:
        """Add the noise, unless the gate refuses. A seed repeats it only for equal counts."""
        self._gate.finish()
        return self.simulate(seed)

    def simulate(self, seed: bytes | None) -> NoisyCounts:
        """Add the noise for a trial whose output is never released, so without a refusal."""
        assert self._plan
        plan = self._plan
        noise = self._noise
        if seed:  # mixed with the counts, so that other rows get other noise
            content = noise.fingerprint.encode() + self._cells.astype("<i8").tobytes()
            key = hmac.digest(seed, content, "sha256")
        else:
            key = os.urandom(KEY_BYTES)
        stream = Keystream(key)
        release_id = stream.words(2, 64).tobytes().hex()
        scales = plan.scales(noise.epsilon, noise.delta)
        cells = self._cells.copy()
        for scale in np.unique(scales).tolist():
            has_scale = np.repeat(scales == scale, plan.sizes)
            cells[has_scale] += discrete_gaussian(stream, int(has_scale.sum()), scale)
        return NoisyCounts._of(copy.copy(noise), self._names, plan, scales, cells, release_id)

    def _begin(self, batch: OwnerTable, channel: Channel) -> None:
        """Lay the tables out, now that the columns are known."""
        self._plan = CountPlan.choose(channel, batch.names, len(self._noise.classes))
        self._noise._bind(batch.n_columns)
        self._names = batch.names
        self._cells = np.zeros(self._plan.starts[-1], np.int64)

    def _count(self, batch: OwnerTable, channel: Channel, classes: np.ndarray) -> None:
        """Add a batch to the cells. A row whose class is -1 is not counted."""
        assert self._plan
        plan = self._plan
        row_bins = np.empty((batch.n_columns, batch.n_rows), np.uint8)  # [column][row]
        low = channel.low[batch.numeric]
        high = channel.high[batch.numeric]
        bin_numbers(batch.values, low, high, NUMBER_BINS, batch.numeric, row_bins)
        for j, (categories, _) in channel.responses.items():
            codes = batch.matched(j, categories).codes
            row_bins[j] = np.where(codes < 0, len(categories), codes)
        has_class = classes >= 0
        if not has_class.all():
            row_bins = row_bins.compress(has_class, axis=1)
        labels = classes[has_class].astype(np.int32)
        count_rows(row_bins, labels, plan.bins, plan.pairs, plan.starts, self._cells)
