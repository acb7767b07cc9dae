"""Count an endless stream of sampled rows in bounded memory, and notice when it changes."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._kernels.arrays import resized
from ppfdt._kernels.random import tosses
from ppfdt._priors.base import Batch
from ppfdt._priors.sampled import kernels, tuning
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt._priors.sampled.reports import Joint, Reports

MOST_MARKS = 32  # they reach back about 30 million rows


def report_bytes(reported: int) -> int:
    """For each distinct report there is room for: one kept, one waiting, and one in a fit."""
    return 3 * (4 * reported + 20)


class ReportCounter:
    """Every row counts in the marginals. What was sent together is kept for a random share."""

    def __init__(self, grid: SampledGrid, classes: int, room: int, forgetful: bool) -> None:
        self.grid, self.room, self.forgetful = grid, room, forgetful
        self.class_rows = np.zeros(classes)
        self.marginals = np.zeros((classes, grid.columns, int(grid.n_cells.max())), np.int64)
        self.marks: dict[int, np.ndarray] = {}  # the marginals at some earlier positions
        self.oldest = 0  # the position of the first row that is not forgotten
        self.joint = self._waiting = Joint.empty(grid.sampling.reported)
        self.halvings = 0  # a row is kept in `joint` with a chance of a half to this power
        self._n_waiting = 0

    def next_stop(self, position: int) -> int:
        steps = [self.room, *[tuning.MARK_EVERY] * self.forgetful]
        return min(position - position % step + step for step in steps)

    def absorb(self, batch: Batch, position: int, key: int) -> None:
        """Take rows that begin at `position` and end by the next stop."""
        rows, n_unplaced = self.grid.layout.channel.as_sent(batch.rows)
        cells = self.grid.cells(self.grid.layout.project(rows))
        repeats = batch.repeats(position)
        counts = np.minimum(repeats, tuning.MOST_COUNTS).astype(np.int64)
        new = self._counted(cells, batch.labels, counts, self.marginals)
        np.add.at(self.class_rows, batch.labels, repeats * 1.0)
        if n_unplaced.any():  # they wait in the first column that lists None, for `nones_placed`
            columns, nones = self.grid.none_cells
            np.add.at(self.marginals[:, columns[0], nones[0]], batch.labels, n_unplaced * counts)
        if self.grid.sampling.reported == 1:
            return
        if self.halvings:
            new = new.take(tosses(key, position, len(batch), 0.5**self.halvings))
        if batch.weights is not None:
            new = new.take(new.counts > 0)
        start, stop = self._n_waiting, self._n_waiting + len(new.keys)
        if stop > len(self._waiting.keys):
            self._waiting = Joint(*(resized(own, max(stop, 2 * start)) for own in self._waiting))
        for own, added in zip(self._waiting, new, strict=True):
            own[start:stop] = added
        self._n_waiting = stop

    def review(self, position: int, key: int) -> int | None:
        """At a stop, make room and test for drift. Give the onset of one that is found."""
        if position % self.room == 0:
            self._keep(self.snapshot()().joint)
            while len(self.joint.keys) > self.room:
                self.halvings += 1
                self.joint = self.joint.halved([key, self.halvings])
        if not self.forgetful or position % tuning.MARK_EVERY:
            return None
        self.class_rows *= np.exp(-tuning.MARK_EVERY / tuning.CLASS_MEMORY)
        if (onset := self._onset()) is not None:
            self.marginals, self.oldest = self.marginals - self.marks[onset], onset
            sent = self.marginals.sum(axis=(1, 2))
            self.class_rows, self.marks = sent / self.grid.sampling.reported, {}
            self.forget_rows()
        self.marks[position] = self.marginals.copy()
        kept = [at for at in self.marks if stays(at, position)][-MOST_MARKS:]
        self.marks = {at: self.marks[at] for at in kept}
        return onset

    def discount(self, factor: float, key: int) -> None:
        """Halve or double the weights of the rows so far."""
        reports = self.snapshot()()
        if factor < 1:
            joint = reports.joint.halved([key])
            singles = np.random.default_rng(key).binomial(reports.singles().astype(np.int64), 0.5)
            self.marginals = singles + joint.marginals(singles.shape).astype(np.int64)
        else:
            joint = reports.joint._replace(counts=2 * reports.joint.counts)
            self.marginals = 2 * self.marginals
        self._keep(joint)
        self.class_rows = factor * self.class_rows
        self.marks = {}

    def forget_rows(self) -> None:
        """Erase the reports that were kept whole. They still count in the marginals."""
        self._keep(Joint.empty(self.grid.sampling.reported))
        self.halvings = 0

    def stand_in(self, cells: np.ndarray, labels: np.ndarray) -> None:
        """Take made-up reports in the place of those that were erased."""
        counts = np.ones(len(labels), np.int64)
        self.joint = self.joint.merged(self._counted(cells, labels, counts, self.marginals))

    def snapshot(self) -> Callable[[], Reports]:
        """Give a way to have the present counts later. Rows that wait are never overwritten."""
        class_rows, marginals, joint = self.class_rows.copy(), self.marginals.copy(), self.joint
        waiting = self._waiting.take(np.s_[: self._n_waiting])
        return lambda: Reports(class_rows, marginals, joint.merged(waiting))

    def widen(self, codes: np.ndarray, classes: int) -> Self:
        """Give a copy in which the classes have these codes, among so many."""

        def moved(counts: np.ndarray) -> np.ndarray:
            wider = np.zeros((classes, *counts.shape[1:]), counts.dtype)
            wider[codes] = counts
            return wider

        def recoded(joint: Joint) -> Joint:
            """A report's key is a hash of its label too, so the kernel makes it again."""
            keys, labels, scratch = joint.keys.copy(), codes[joint.labels], moved(self.marginals)
            changed = np.flatnonzero(labels != joint.labels)
            for part in np.array_split(changed, 1 + len(changed) * self.grid.columns // 2**22):
                cells = np.full((len(part), self.grid.columns), self.grid.unsent, np.uint8)
                row, sent = np.nonzero(joint.places[part] >= 0)
                column, cell = np.divmod(joint.places[part[row], sent], scratch.shape[2])
                cells[row, column] = cell
                keys[part] = self._counted(cells, labels[part], joint.counts[part], scratch).keys
            return joint._replace(keys=keys, labels=labels)

        twin = copy.copy(self)
        twin.class_rows, twin.marginals = moved(self.class_rows), moved(self.marginals)
        twin.marks = {at: moved(own) for at, own in self.marks.items()}
        twin.joint = Joint.empty(self.grid.sampling.reported).merged(recoded(self.joint))
        twin._waiting = recoded(self._waiting.take(np.arange(self._n_waiting)))
        return twin

    def memory_bytes(self, position: int) -> int:
        reported = self.grid.sampling.reported
        joint = min(position, self.room) * report_bytes(reported) * (reported > 1)
        return joint + (2 + len(self.marks)) * self.marginals.nbytes

    def _counted(
        self, cells: np.ndarray, labels: np.ndarray, counts: np.ndarray, marginals: np.ndarray
    ) -> Joint:
        """Add rows of cells to these marginals, and give their reports."""
        reported, unsent = self.grid.sampling.reported, self.grid.unsent
        places, keys = kernels.compact(cells, labels, counts, reported, unsent, marginals)
        return Joint(keys, places, labels, counts)

    def _keep(self, joint: Joint) -> None:
        """Take these for all the reports that are kept whole, so that none waits."""
        self.joint = joint
        self._waiting = joint.take(np.arange(0))
        self._n_waiting = 0

    def _onset(self) -> int | None:
        """Find the mark after which the cells of each label and column differ most from before."""
        if not self.marks:
            return None
        grid, cells = self.grid, np.arange(self.marginals.shape[2])
        # Few groups make a strong test. A number's cells fall in quarters, and categories in turn.
        is_number = (np.arange(grid.columns) < grid.layout.values)[:, None]
        groups = np.eye(8)[np.where(is_number, cells * 4 // grid.sampling.cells, cells) % 8]
        tables = np.array([*self.marks.values(), self.marginals], float).transpose(2, 0, 1, 3)
        tables = tables @ groups[:, None]  # [column][mark][label][group]
        before, whole = tables[:, :-1], tables[:, -1:]
        share = before.sum(axis=3, keepdims=True) / np.maximum(whole.sum(axis=3, keepdims=True), 1)
        variance = whole * share * (1 - share)
        counted = variance > 2  # the statistic of a thinner group has a long tail
        squares = np.where(counted, (before - whole * share) ** 2 / np.maximum(variance, 1), 0)
        is_whole = (counted == (whole > 0)).all(axis=3) & counted.any(axis=3)  # its total is fixed
        freedom = np.maximum((counted.sum(axis=3) - is_whole).sum(axis=(0, 2)), 1)
        totals = squares.sum(axis=(0, 2, 3))
        best = int(((totals - freedom) / np.sqrt(freedom)).argmax())
        is_real = scipy.special.chdtrc(freedom[best], totals[best]) < tuning.FALSE_ALARM
        return list(self.marks)[best] if is_real else None


def stays(mark: int, position: int) -> bool:
    """Thin the marks out, so that two are left for each doubling of their age."""
    age = (position - mark) // tuning.MARK_EVERY
    return mark // tuning.MARK_EVERY % (1 << max(age.bit_length() - 2, 0)) == 0
