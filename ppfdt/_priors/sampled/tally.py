"""Count an endless stream of sampled rows in bounded memory, and notice when it changes."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from ppfdt._kernels.arrays import resized
from ppfdt._kernels.random import bernoulli
from ppfdt._priors.base import Batch
from ppfdt._priors.sampled import kernels, tuning
from ppfdt._priors.sampled.drift import find_onset, keeps_mark
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt._priors.sampled.reports import Joint, Reports

MAX_MARKS = 32  # they reach back about 30 million rows


def report_bytes(reported: int) -> int:
    """Give the memory per distinct report, for three copies: kept, waiting, and in a fit."""
    return 3 * (4 * reported + 20)


class ReportCounter:
    """The running counts behind `Reports`.

    Every row counts in the marginals. The cells that a row sent together are kept in `joint` for a
    random share of the rows, which is halved whenever there are more than `room` distinct reports.
    New reports wait in a buffer, and are merged in every `room` rows.
    """

    def __init__(self, grid: SampledGrid, classes: int, room: int, forgetful: bool) -> None:
        self.grid = grid
        self.room = room
        self.forgetful = forgetful  # whether to test for drift
        self.class_rows = np.zeros(classes)
        self.marginals = np.zeros((classes, grid.columns, int(grid.n_cells.max())), np.int64)
        self.marks: dict[int, np.ndarray] = {}  # the marginals at some earlier positions
        self.oldest = 0  # the position of the first row that is not forgotten
        self.joint = Joint.empty(grid.sampling.reported)
        self.halvings = 0  # a row is kept in `joint` with a chance of a half to this power
        self._waiting = Joint.empty(grid.sampling.reported)  # unsorted
        self._n_waiting = 0  # the part of it that is filled

    def next_stop(self, position: int) -> int:
        """Give the first position after this one at which `review` has work to do."""
        periods = [self.room, tuning.MARK_EVERY] if self.forgetful else [self.room]
        return min(position - position % period + period for period in periods)

    def absorb(self, batch: Batch, position: int, key: int) -> None:
        """Take rows that begin at `position` and end by the next stop."""
        rows, n_unplaced = self.grid.layout.channel.resolve_blanks(batch.rows)
        cells = self.grid.cells(self.grid.layout.project(rows))
        repeats = batch.repeats(position)
        counts = np.minimum(repeats, tuning.MAX_COUNTS).astype(np.int64)
        new = self._counted(cells, batch.labels, counts, self.marginals)
        np.add.at(self.class_rows, batch.labels, repeats.astype(np.float64))
        if n_unplaced.any():  # they wait in the first column that lists None, for `nones_placed`
            columns, nones = self.grid.none_cells
            np.add.at(self.marginals[:, columns[0], nones[0]], batch.labels, n_unplaced * counts)
        if self.grid.sampling.reported == 1:  # the marginals say it all
            return
        if self.halvings:
            new = new.take(bernoulli(key, position, len(batch), 0.5**self.halvings))
        if batch.weights is not None:
            new = new.take(new.counts > 0)
        start = self._n_waiting
        stop = start + len(new.keys)
        if stop > len(self._waiting.keys):
            capacity = max(stop, 2 * start)
            self._waiting = Joint(*(resized(array, capacity) for array in self._waiting))
        for buffer, added in zip(self._waiting, new, strict=True):
            buffer[start:stop] = added
        self._n_waiting = stop

    def review(self, position: int, key: int) -> int | None:
        """At a stop, make room and test for drift. If there is one, forget up to its onset.

        Gives that position, or None.
        """
        if position % self.room == 0:
            self._set_joint(self._reports().joint)
            while len(self.joint.keys) > self.room:
                self.halvings += 1
                self.joint = self.joint.halved([key, self.halvings])
        if not self.forgetful or position % tuning.MARK_EVERY:
            return None
        self.class_rows *= np.exp(-tuning.MARK_EVERY / tuning.CLASS_MEMORY)
        onset = find_onset(self.grid, self.marks, self.marginals)
        if onset is not None:
            self.marginals = self.marginals - self.marks[onset]
            self.class_rows = self.marginals.sum(axis=(1, 2)) / self.grid.sampling.reported
            self.oldest = onset
            self.marks = {}
            self.erase_rows()
        self.marks[position] = self.marginals.copy()
        kept = [mark for mark in self.marks if keeps_mark(mark, position)][-MAX_MARKS:]
        self.marks = {mark: self.marks[mark] for mark in kept}
        return onset

    def discount(self, factor: float, key: int) -> None:
        """Halve or double the weights of the rows so far."""
        reports = self._reports()
        if factor < 1:
            joint = reports.joint.halved([key])
            singles = np.random.default_rng(key).binomial(reports.singles().astype(np.int64), 0.5)
            self.marginals = singles + joint.marginals(singles.shape).astype(np.int64)
        else:
            joint = reports.joint._replace(counts=2 * reports.joint.counts)
            self.marginals = 2 * self.marginals
        self._set_joint(joint)
        self.class_rows = factor * self.class_rows
        self.marks = {}

    def erase_rows(self) -> None:
        """Erase the reports that were kept whole. They still count in the marginals."""
        self._set_joint(Joint.empty(self.grid.sampling.reported))
        self.halvings = 0

    def stand_in(self, cells: np.ndarray, labels: np.ndarray) -> None:
        """Take made-up reports in the place of those that were erased."""
        counts = np.ones(len(labels), np.int64)
        self.joint = self.joint.merged(self._counted(cells, labels, counts, self.marginals))

    def snapshot(self) -> Callable[[], Reports]:
        """Give a function that returns the present counts, however much later it is called.

        Only then are the waiting reports merged in. They are never overwritten, so need no copy.
        """
        class_rows = self.class_rows.copy()
        marginals = self.marginals.copy()
        joint = self.joint
        waiting = self._waiting.take(np.s_[: self._n_waiting])
        return lambda: Reports(class_rows, marginals, joint.merged(waiting))

    def widen(self, codes: np.ndarray, classes: int) -> Self:
        """Give a copy for more classes, in which class k has become codes[k]."""

        def widened(counts: np.ndarray) -> np.ndarray:
            table = np.zeros((classes, *counts.shape[1:]), counts.dtype)
            table[codes] = counts
            return table

        def relabelled(joint: Joint) -> Joint:
            """A report's key is a hash of its label too, so the kernel makes it again."""
            keys = joint.keys.copy()
            labels = codes[joint.labels]
            scratch = widened(self.marginals)
            changed = np.flatnonzero(labels != joint.labels)
            n_chunks = 1 + len(changed) * self.grid.columns // 2**22
            for chunk in np.array_split(changed, n_chunks):
                cells = np.full((len(chunk), self.grid.columns), self.grid.unsent, np.uint8)
                row, sent = np.nonzero(joint.places[chunk] >= 0)
                column, cell = np.divmod(joint.places[chunk[row], sent], scratch.shape[2])
                cells[row, column] = cell
                keys[chunk] = self._counted(cells, labels[chunk], joint.counts[chunk], scratch).keys
            return joint._replace(keys=keys, labels=labels)

        wider = copy.copy(self)
        wider.class_rows = widened(self.class_rows)
        wider.marginals = widened(self.marginals)
        wider.marks = {mark: widened(marginals) for mark, marginals in self.marks.items()}
        wider.joint = Joint.empty(self.grid.sampling.reported).merged(relabelled(self.joint))
        wider._waiting = relabelled(self._waiting.take(np.arange(self._n_waiting)))
        return wider

    def memory_bytes(self, position: int) -> int:
        reported = self.grid.sampling.reported
        joint = min(position, self.room) * report_bytes(reported) if reported > 1 else 0
        return joint + (2 + len(self.marks)) * self.marginals.nbytes

    def _reports(self) -> Reports:
        """Give the present counts."""
        return self.snapshot()()

    def _counted(
        self, cells: np.ndarray, labels: np.ndarray, counts: np.ndarray, marginals: np.ndarray
    ) -> Joint:
        """Add rows of cells to these marginals, and give their reports."""
        reported = self.grid.sampling.reported
        places, keys = kernels.compact(cells, labels, counts, reported, self.grid.unsent, marginals)
        return Joint(keys, places, labels, counts)

    def _set_joint(self, joint: Joint) -> None:
        """Replace the joint table, and empty the buffer of waiting reports."""
        self.joint = joint
        self._waiting = joint.take(np.arange(0))
        self._n_waiting = 0
