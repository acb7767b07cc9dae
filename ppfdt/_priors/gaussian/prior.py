"""Keep a Gaussian mixture up to date on an endless stream, with one window of recent rows."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np

from ppfdt._priors.gaussian import tuning
from ppfdt._priors.gaussian.estimate import ClassRows, Estimate, expected_moments
from ppfdt._priors.gaussian.fit import fit_classes, rows_by_class
from ppfdt._priors.gaussian.layout import Layout, Sample
from ppfdt._priors.gaussian.mixture import Mixture
from ppfdt._priors.gaussian.moments import Moments


class GaussianPrior:
    """A `Prior`: a mixture, the running moments that it is refreshed from, and the window.

    The window is a ring, in which the row at stream position p lies at p modulo its length.
    """

    frozen: Mixture

    def __init__(
        self, layout: Layout, classes: int, window: int, components: int, forgetful: bool
    ) -> None:
        self.layout, self.classes, self.components = layout, classes, components
        self.forgetful = forgetful
        self.window, self.labels = layout.blank(window), np.zeros(window, np.int32)
        self.moments = Moments.vague(layout, np.zeros(0))
        self.class_rows = np.zeros(classes)
        self.fitted_rows = np.zeros(classes)  # `class_rows` at the last refresh
        self.oldest = 0  # the position of the oldest row that is not forgotten
        self.summed = 0  # the position up to which the moments have been offered rows

    def start(self, sample: Sample, labels: np.ndarray) -> None:
        self.absorb(sample, labels, 0)
        used = ~np.isnan(sample.values).all(axis=0) & (self.layout.real.ravel() > 0)
        self._restart(0, len(labels), used)

    @property
    def signal_share(self) -> float:
        return self.layout.signal_share

    def covers_every_class(self) -> bool:
        return not any(self.class_rows[k] for k in self.frozen.absent)

    def next_stop(self, position: int) -> int:
        is_young = position - self.oldest < 2 * tuning.STOP_EVERY
        step, size = tuning.YOUNG_STOP_EVERY if is_young else tuning.STOP_EVERY, len(self.labels)
        return min(position - position % step + step, position - position % size + size)

    def absorb(self, sample: Sample, labels: np.ndarray, position: int) -> None:
        start = position % len(self.labels)
        rows = slice(start, start + len(labels))
        self.window.values[rows], self.window.categories[rows] = sample.values, sample.categories
        self.labels[rows] = labels
        self.class_rows += np.bincount(labels, minlength=self.classes)

    def unfitted(self, position: int, every: int) -> tuple[np.ndarray, Sample, np.ndarray]:
        places = self._places(self.summed + -self.summed % every, position, every)
        sample = self.window[places]
        return self.layout.unproject(sample), sample, self.labels[places]

    def is_due(self, position: int) -> bool:
        size, fitted = len(self.labels), self.fitted_rows.sum()
        new = self.class_rows.sum() - fitted
        if self.forgetful and new >= min(fitted * tuning.FORGETFUL_REFRESH, 2 * size):
            return True
        is_full = position % size == 0 and not self.forgetful
        growth = tuning.FULL_WINDOW_REFRESH if is_full else tuning.REFRESH
        return bool((self.class_rows > growth * self.fitted_rows).any())

    def review(self, position: int, final: bool = False) -> None:
        """At a stop, sum the rows that the window is about to lose, and refresh if that is due."""
        used = self.frozen.used
        if (new := self._new_columns(position)).any():  # their moments are void
            self._restart(position - tuning.STOP_EVERY, position, used | new)
            return
        due = final or self.is_due(position)
        if not due and position % len(self.labels):
            return
        young = self._young_classes(position) if due else {}
        self._add_moments(position, young)
        if young:
            self._fit(self._moments_without(young), young, used)
        elif due:
            self.frozen = Estimate(self.layout, self.moments, self.classes).freeze(used)
            self.fitted_rows = self.class_rows.copy()

    def forget(self, onset: int, position: int) -> None:
        self._restart(onset, position, self.frozen.used)

    def copy(self, classes: int, components: int) -> Self:
        twin, added = copy.copy(self), (0, classes - self.classes)
        twin.window, twin.labels = copy.deepcopy((self.window, self.labels))
        twin.class_rows, twin.fitted_rows = np.pad(
            [self.class_rows, self.fitted_rows], [(0, 0), added]
        )
        if classes > self.classes:  # each may now have fewer components, and keeps its heaviest
            twin.classes, twin.components, owner = classes, components, self.moments.owner
            rank = np.arange(len(owner)) - self.frozen.starts[owner]
            kept = np.lexsort((-self.moments.count, owner))[rank < components]
            twin.moments = self.moments[np.sort(kept)]
            twin.frozen = Estimate(self.layout, twin.moments, classes).freeze(self.frozen.used)
        return twin

    def memory_bytes(self, position: int) -> int:
        rows = min(position, len(self.labels)) * self.layout.row_bytes()
        return rows + len(self.moments.count) * self.layout.component_bytes() + 16 * self.classes

    def _places(self, start: int, stop: int, step: int = 1) -> np.ndarray:
        """Where in the window the rows at these positions lie."""
        return np.arange(start, stop, step) % len(self.labels)

    def _by_class(self, start: int, stop: int) -> ClassRows:
        places = self._places(start, stop)
        return {k: places[rows] for k, rows in rows_by_class(self.labels[places]).items()}

    def _new_columns(self, position: int) -> np.ndarray:
        """Mark the columns that were always missing, and now mostly are not."""
        unused = ~self.frozen.used & (self.layout.real.ravel() > 0)
        if not unused.any():
            return unused
        recent = self._places(
            position - min(tuning.STOP_EVERY, len(self.labels), position), position
        )
        return unused & (np.isnan(self.window.values[recent]).mean(axis=0) < 0.5)

    def _young_classes(self, position: int) -> ClassRows:
        """The classes whose rows are mostly still in the window: they are fitted from scratch."""
        size, known = len(self.labels), self.moments.per_class(self.classes)
        needed = np.maximum(tuning.MOSTLY * self.class_rows, tuning.REFIT * known)
        if not ((tuning.MOSTLY * self.class_rows < size) & (self.class_rows > needed)).any():
            return {}
        rows = self._by_class(max(self.oldest, position - size), position)
        return {k: own for k, own in rows.items() if not known[k] or len(own) > needed[k]}

    def _add_moments(self, position: int, young: ClassRows) -> None:
        """One step of online EM. A class that is already well estimated skips most rows."""
        start, self.summed, moments = self.summed, position, self.moments
        known, parts = moments.per_class(self.classes), np.diff(self.frozen.starts)
        enough = tuning.ROWS_PER_VALUE * (self.layout.values + 8) * parts / self.signal_share**2
        wanted = (parts > 0) & (self.forgetful | (known**2 < 2 * enough * self.class_rows))
        wanted[list(young)] = False
        if not wanted.any():
            return
        rows = {k: own for k, own in self._by_class(start, position).items() if wanted[k]}
        if self.forgetful:
            rows = {k: own[-int(enough[k] // 4) :] for k, own in rows.items()}
        new, _ = expected_moments(self.frozen.density, moments, self.window, rows, position)
        added = new.per_class(self.classes)
        # Rows were shared among components by an older mixture, so they fade slowly.
        kept = 1 - tuning.DECAY * (parts > 1) * added / np.maximum(known + added, 1)
        if self.forgetful:
            kept = np.minimum(kept, np.maximum(2 * enough, added) / np.maximum(known, 1))
        self.moments = replace(moments, count=moments.count * kept[moments.owner]) + new

    def _restart(self, onset: int, position: int, used: np.ndarray) -> None:
        """Fit to the rows since the onset. Classes not among them stay, with one row's weight."""
        start = max(min(onset, position - tuning.YOUNG_STOP_EVERY), position - len(self.labels), 0)
        self.oldest, self.summed = start, position
        labels = self.labels[self._places(start, position)]
        self.class_rows = np.bincount(labels, minlength=self.classes).astype(np.float64)
        rows = self._by_class(start, position)
        others = self._moments_without(rows)
        self._fit(replace(others, count=others.count / max(others.count.sum(), 1)), rows, used)

    def _moments_without(self, classes: ClassRows) -> Moments:
        return self.moments[~np.isin(self.moments.owner, list(classes))]

    def _fit(self, others: Moments, rows: ClassRows, used: np.ndarray) -> None:
        fit = fit_classes(self.layout, others, self.classes, self.window, rows, self.components)
        self.frozen, self.moments = fit.freeze(used), fit.moments
        self.fitted_rows = self.class_rows.copy()
