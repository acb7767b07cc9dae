"""Train the Gaussian and histogram priors on an endless stream, with one window of recent rows.

The first rows are fitted by batch EM. Later ones wait in the window. At a stop they are added to
the priors' statistics (the E step of online EM), and once enough have arrived the priors are
refreshed (the M step). Stops are fixed positions, so the way that the stream is cut into batches
cannot matter.
"""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import mapper
from ppfdt._priors import tuning
from ppfdt._priors.base import Batch, ClassRows, Prior, round_weights
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian.prior import GaussianPrior
from ppfdt._priors.histogram.prior import HistogramPrior
from ppfdt._priors.layout import Layout


def shares_for(has_histogram: bool) -> tuple[float, ...]:
    """Give each prior's share of the draws, in the order of `NAMES`."""
    gaussian = tuning.GAUSSIAN_SHARE if has_histogram else 1.0
    return gaussian, 1 - gaussian, 0.0


class Priors:
    """The two priors as they learn, and the window of projected rows that they learn from.

    The window is a ring buffer of `rows` rows: the row at position p has the index p % rows.
    `components` is the most per class in the Gaussian and in the histogram mixture, where 0 leaves
    the second out. `forgetful` priors adapt to drift.
    """

    def __init__(
        self, layout: Layout, classes: int, rows: int, components: tuple[int, int], forgetful: bool
    ) -> None:
        self.layout = layout
        self.forgetful = forgetful
        self.window = layout.blank(rows)
        self.labels = np.zeros(rows, np.int32)  # [window row]
        self.repeats = np.ones(rows, np.uint8)  # [window row]: how often it counts
        self.gaussian = GaussianPrior(layout, classes, components[0], forgetful)
        self.histogram = None
        if components[1]:
            self.histogram = HistogramPrior(layout, classes, components[1], forgetful)
        self.class_rows = np.zeros(classes)  # absorbed, and not forgotten
        self.fitted_rows = np.zeros(classes)  # `class_rows` at the last refresh
        self._frozen: FrozenPriors | None = None
        self.oldest = 0  # the position of the oldest row that is not forgotten
        self.summed = 0  # the position up to which the priors have been offered rows
        self.erased = 0  # the position up to which the window's rows have been erased

    @property
    def active(self) -> list[Prior]:
        """The one or two priors that are learnt."""
        return [self.gaussian, self.histogram] if self.histogram else [self.gaussian]

    def freeze(self) -> FrozenPriors:
        """Give the mixtures in force. While they stay, so does the object, with its caches."""
        histogram = self.histogram.frozen if self.histogram else None
        current = FrozenPriors(self.gaussian.frozen, histogram, shares_for(bool(histogram)))
        cached = self._frozen
        if cached and cached == current:
            return cached
        self._frozen = current
        return current

    def start(self, batch: Batch, held_out: np.ndarray, threads: int) -> None:
        """Fit to the first rows of a stream, except those at the indices `held_out`."""
        self.absorb(batch, 0)
        self.gaussian.used &= ~np.isnan(self.window.values[: len(batch)]).all(axis=0)
        self.summed = len(batch)
        self.fitted_rows = self.class_rows.copy()
        training = self._by_class(np.delete(np.arange(len(batch)), held_out))
        # A class whose rows are all held out is fitted to those, which cannot mislead.
        rows = self._by_class(held_out) | training
        self._for_each(lambda prior: prior.fit(self.window, rows, forget_others=True), threads)

    def add_held_out(self, held_out: np.ndarray, threads: int) -> None:
        """Learn the rows that `start` left out."""
        training = self._by_class(np.delete(np.arange(self.summed), held_out))
        rows = {k: indices for k, indices in self._by_class(held_out).items() if k in training}

        def add(prior: Prior) -> None:
            prior.absorb(self.window, rows, self.class_rows, decay=0, key=0)
            prior.refresh()

        self._for_each(add, threads)

    def covers_every_class(self) -> bool:
        """Tell whether every class that has had rows has a component."""
        return not any(self.class_rows[k] for k in self.gaussian.frozen.absent)

    def next_stop(self, position: int) -> int:
        """Give the first stop after a position.

        There are four for each doubling of the stream's age, within limits, and one wherever the
        window is full.
        """
        size = len(self.labels)
        age = position - self.oldest
        longest = tuning.DRIFT_STOP_EVERY if self.forgetful else tuning.MAX_STOP_EVERY
        quarter_doubling = 2 ** age.bit_length() // 8
        step = min(max(quarter_doubling, tuning.MIN_STOP_EVERY), longest)
        next_by_age = position - age % step + step
        next_full_window = position - position % size + size
        return min(next_by_age, next_full_window)

    def absorb(self, batch: Batch, position: int) -> None:
        """Put reports in the window. They begin at `position`, and end by the next stop.

        No mixture changes yet. It is `review` that hands them to each `Prior.absorb`.
        """
        start = position % len(self.labels)
        rows = slice(start, start + len(batch))
        window = self.window
        self.layout.projection.project(batch.rows, window.values[rows], window.categories[rows])
        repeats = None if batch.weights is None else batch.repeats(position)
        self.labels[rows] = batch.labels
        self.repeats[rows] = 1 if repeats is None else repeats
        self.class_rows += np.bincount(batch.labels, repeats, len(self.class_rows))

    def _indices(self, positions: np.ndarray) -> np.ndarray:
        """Give these rows' indices in the window, each as often as it counts."""
        indices = positions % len(self.labels)
        repeats = self.repeats[indices]
        if (repeats == 1).all():
            return indices
        # While the unit of weight is catching up with heavier rows, repeats could fill the memory.
        surplus = repeats.sum() / (tuning.MAX_WINDOWS * len(self.labels))
        if surplus > 1:
            repeats = round_weights(repeats / surplus, 0)
        return indices.repeat(repeats)

    def reports(self, positions: np.ndarray) -> Batch:
        """Give rows of the window back in the table's units, each as often as it counts."""
        indices = self._indices(positions)
        rows = self.layout.unproject(self.window[indices])
        return Batch(rows, self.labels[indices], None, self.layout.channel)

    def discount(self, factor: float) -> None:
        """Multiply the weights of the rows so far."""
        self.repeats[:] = round_weights(self.repeats * factor, self.summed)
        self.class_rows *= factor
        self.fitted_rows *= factor
        for prior in self.active:
            prior.discount(factor)

    def remembered(self, position: int) -> np.ndarray:
        """Give the positions of the rows that are in the window, and not forgotten."""
        return np.arange(max(self.oldest, position - len(self.labels)), position)

    def is_due(self, position: int) -> bool:
        """Tell whether a review at this stop would refresh the priors."""
        size = len(self.labels)
        fitted = self.fitted_rows.sum()
        new = self.class_rows.sum() - fitted
        if self.forgetful and new >= min(fitted * tuning.DRIFT_REFRESH_SHARE, 2 * size):
            return True
        is_full = position % size == 0 and not self.forgetful
        growth = tuning.FULL_WINDOW_GROWTH if is_full else tuning.REFRESH_GROWTH
        return bool((self.class_rows > growth * self.fitted_rows).any())

    def review(self, position: int, threads: int, final: bool = False) -> None:
        """At a stop, run the E and M steps if due, or else only the E step of a full window."""
        new_columns = self._new_columns(position)
        if new_columns.any():  # the statistics know nothing of them, so start again
            self.gaussian.used = self.gaussian.used | new_columns
            self.forget(position - tuning.DRIFT_STOP_EVERY, position)
            return
        due = final or self.is_due(position)
        if not due:
            if position % len(self.labels):  # the window still has room, so its rows can wait
                return
            if not any(prior.needs_rows(self.class_rows).any() for prior in self.active):
                self.summed = position
                return
        refitted = self._classes_to_refit(position) if due else {}
        new_rows = self._by_class(np.arange(self.summed, position))
        rows = {k: indices for k, indices in new_rows.items() if k not in refitted}

        def update(prior: Prior) -> None:
            prior.absorb(self.window, rows, self.class_rows, tuning.DECAY, position)
            if refitted:
                prior.fit(self.window, refitted, forget_others=False)
            elif due:
                prior.refresh()

        self._for_each(update, threads if due else 1)
        self.summed = position
        if due:
            self.fitted_rows = self.class_rows.copy()

    def finish(self, position: int) -> None:
        """Bring the priors up to the last row."""
        if position > self.summed:
            self.review(position, 1, final=True)

    def forget(self, onset: int, position: int) -> None:
        """Fit from scratch to the window's rows since the onset of a drift."""
        first = max(min(onset, position - tuning.MIN_KEPT), position - len(self.labels), 0)
        positions = np.arange(first, position)
        labels = self.labels[self._indices(positions)]
        if not len(labels):  # all their weights were rounded to 0
            return
        self.oldest = first
        self.summed = position
        self.class_rows = np.bincount(labels, minlength=len(self.class_rows)).astype(np.float64)
        self.fitted_rows = self.class_rows.copy()
        for prior in self.active:
            prior.fit(self.window, self._by_class(positions), forget_others=True)

    def erase_rows(self, position: int) -> None:
        """Empty the window. The priors keep their statistics."""
        self.window.values[:, : self.layout.values] = np.nan
        self.window.categories[:, : len(self.layout.keep)] = self.layout.offsets[:-1]
        self.labels[:] = 0
        self.repeats[:] = 0
        self.erased = position

    def widen(self, codes: np.ndarray, classes: int, components: tuple[int, int]) -> Self:
        """Give a copy for more classes. Class k becomes codes[k], and the codes ascend."""
        wider = copy.copy(self)
        wider.window = copy.deepcopy(self.window)
        wider.labels = codes[self.labels]
        wider.repeats = self.repeats.copy()
        wider.class_rows = np.zeros(classes)
        wider.class_rows[codes] = self.class_rows
        wider.fitted_rows = np.zeros(classes)
        wider.fitted_rows[codes] = self.fitted_rows
        wider.gaussian = self.gaussian.widen(codes, classes, components[0])
        wider.histogram = None
        if self.histogram and components[1]:
            wider.histogram = self.histogram.widen(codes, classes, components[1])
        return wider

    def widen_into(self, blank: Self, codes: np.ndarray, position: int) -> None:
        """Fit new priors, `blank`, to this window's rows. Class k becomes codes[k].

        Their layout may have more columns at its end, which are missing in those rows.
        """
        positions = self.remembered(position)[-len(blank.labels) :]
        source = positions % len(self.labels)
        target = positions % len(blank.labels)
        old_sample = self.window[source]
        labels = self.labels[source]
        repeats = self.repeats[source]
        erased = int((positions < self.erased).sum())
        if erased:  # synthetic rows stand in for those
            random = np.random.default_rng(position)
            synthetic, synthetic_labels = self.gaussian.synthetic_reports(
                self.class_rows, erased, random
            )
            old_sample.values[:erased] = synthetic.values
            old_sample.categories[:erased] = synthetic.categories
            labels[:erased] = synthetic_labels
            repeats[:erased] = 1
        rows = np.full((len(positions), len(blank.layout.centre)), np.nan)
        rows[:, : len(self.layout.centre)] = self.layout.unproject(old_sample)
        sample = blank.layout.project(rows.clip(-1e308, 1e308))

        blank.window.values[target] = sample.values
        blank.window.categories[target] = sample.categories
        blank.labels[target] = codes[labels]
        blank.repeats[:] = 0  # drift may yet be dated to before these rows
        blank.repeats[target] = repeats
        blank.gaussian.used &= ~np.isnan(sample.values).all(axis=0)
        blank.oldest = int(positions[0])
        blank.summed = position
        blank.class_rows += np.bincount(codes[labels], repeats, len(blank.class_rows))
        blank.fitted_rows = blank.class_rows.copy()
        for prior in blank.active:
            prior.fit(blank.window, blank._by_class(positions), forget_others=True)

    def memory_bytes(self, position: int) -> int:
        window = min(position, len(self.labels)) * self.layout.row_bytes()
        mixtures = sum(prior.memory_bytes() for prior in self.active)
        return window + 16 * len(self.class_rows) + mixtures

    def _for_each(self, action: Callable[[Prior], None], threads: int) -> None:
        if threads < 2:
            for prior in self.active:
                action(prior)
            return
        # Ctrl-C must not land inside the threads' locks.
        with HeldSignals(), mapper(len(self.active)) as run:
            list(run(action, self.active))

    def _by_class(self, positions: np.ndarray) -> ClassRows:
        """Group these rows' indices in the window by class."""
        indices = self._indices(positions)
        labels = self.labels[indices]
        order = np.argsort(labels.astype(np.uint16), kind="stable")  # a radix sort, at 16 bits
        groups = np.split(indices[order], np.cumsum(np.bincount(labels))[:-1])
        return {label: group for label, group in enumerate(groups) if len(group)}

    def _new_columns(self, position: int) -> np.ndarray:
        """Mark the values that were always missing, and that most recent rows have."""
        unused = ~self.gaussian.used & (self.layout.real.ravel() > 0)
        if not unused.any():
            return unused
        n_recent = min(tuning.DRIFT_STOP_EVERY, len(self.labels), position)
        recent = np.arange(position - n_recent, position) % len(self.labels)
        missing_share = np.isnan(self.window.values[recent]).mean(axis=0)
        return unused & (missing_share < 0.5)

    def _classes_to_refit(self, position: int) -> ClassRows:
        """Give the rows of the classes to fit from scratch, which may give them more components.

        Those are the new ones, and those whose rows have passed a power of 2 and are mostly still
        in the window.
        """
        is_new = self.gaussian.moments.class_rows(len(self.class_rows)) == 0
        has_doubled = np.frexp(self.class_rows)[1] > np.frexp(self.fitted_rows)[1]
        needed = tuning.REFIT_SHARE * self.class_rows
        may_refit = has_doubled & (needed < len(self.labels))
        if not (may_refit | is_new).any():
            return {}
        return {
            k: indices
            for k, indices in self._by_class(self.remembered(position)).items()
            if is_new[k] or (may_refit[k] and len(indices) > needed[k])
        }
