"""Keep the priors up to date on an endless stream, with one window of recent rows."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import mapper
from ppfdt._priors import tuning
from ppfdt._priors.base import Batch, ClassRows, Prior, rounded
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian.prior import GaussianPrior
from ppfdt._priors.histogram.prior import HistogramPrior
from ppfdt._priors.layout import Layout


def shares_for(has_histogram: bool) -> tuple[float, ...]:
    """Give each prior's share of the draws, in the order of `NAMES`."""
    gaussian = tuning.GAUSSIAN_SHARE if has_histogram else 1.0
    return gaussian, 1 - gaussian, 0.0


class Priors:
    """They change only at stops, which are fixed positions, so the batches cannot matter.

    The window is a ring, in which the row at stream position p lies at p modulo its length.
    """

    def __init__(
        self, layout: Layout, classes: int, rows: int, components: tuple[int, int], forgetful: bool
    ) -> None:
        self.layout, self.forgetful = layout, forgetful
        self.window, self.labels = layout.blank(rows), np.zeros(rows, np.int32)
        self.repeats = np.ones(rows, np.uint8)  # how often each row counts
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
    def learning(self) -> list[Prior]:
        return [self.gaussian, self.histogram] if self.histogram else [self.gaussian]

    def freeze(self) -> FrozenPriors:
        histogram = self.histogram.frozen if self.histogram else None
        last = self._frozen
        now = FrozenPriors(self.gaussian.frozen, histogram, shares_for(bool(histogram)))
        self._frozen = now = last if last and last == now else now  # with what it has worked out
        return now

    def start(self, batch: Batch, held_out: np.ndarray, threads: int) -> None:
        """Fit to the first rows of a stream, but for those at some places."""
        self.absorb(batch, 0)
        self.gaussian.used &= ~np.isnan(self.window.values[: len(batch)]).all(axis=0)
        self.summed = len(batch)
        self.fitted_rows = self.class_rows.copy()
        known = self._by_class(np.delete(np.arange(len(batch)), held_out))
        rows = self._by_class(held_out) | known  # a class that is only held out cannot mislead
        self._for_each(lambda prior: prior.fit(self.window, rows, True), threads)

    def add_held_out(self, held_out: np.ndarray, threads: int) -> None:
        """Learn the rows that `start` left out."""
        known = self._by_class(np.delete(np.arange(self.summed), held_out))
        rows = {label: own for label, own in self._by_class(held_out).items() if label in known}

        def add(prior: Prior) -> None:
            prior.absorb(self.window, rows, self.class_rows, decay=0, key=0)
            prior.refresh()

        self._for_each(add, threads)

    def covers_every_class(self) -> bool:
        return not any(self.class_rows[k] for k in self.gaussian.frozen.absent)

    def next_stop(self, position: int) -> int:
        """Stops thin out with the age of the stream. One falls wherever the window is full."""
        size, age = len(self.labels), position - self.oldest
        longest = tuning.STOP_EVERY if self.forgetful else tuning.OLD_STOP_EVERY
        step = min(max(2 ** age.bit_length() // 8, tuning.YOUNG_STOP_EVERY), longest)
        return min(position - age % step + step, position - position % size + size)

    def absorb(self, batch: Batch, position: int) -> None:
        """Take reports that begin at `position` and end by the next stop."""
        start = position % len(self.labels)
        rows = slice(start, start + len(batch))
        window = self.window
        self.layout.projection.project(batch.rows, window.values[rows], window.categories[rows])
        repeats = None if batch.weights is None else batch.repeats(position)
        self.labels[rows], self.repeats[rows] = batch.labels, 1 if repeats is None else repeats
        self.class_rows += np.bincount(batch.labels, repeats, len(self.class_rows))

    def places(self, positions: np.ndarray) -> np.ndarray:
        """Give where these rows are in the window, each as often as it counts."""
        places = positions % len(self.labels)
        repeats = self.repeats[places]
        if (repeats == 1).all():
            return places
        # While the unit of weight is catching up, the repeats could fill the memory.
        if (surplus := repeats.sum() / (tuning.MOST_WINDOWS * len(self.labels))) > 1:
            repeats = rounded(repeats / surplus, 0)
        return places.repeat(repeats)

    def reports(self, positions: np.ndarray) -> Batch:
        """Give rows of the window back, each as often as it counts."""
        places = self.places(positions)
        rows = self.layout.unproject(self.window[places])
        return Batch(rows, self.labels[places], None, self.layout.channel)

    def discount(self, factor: float) -> None:
        """Multiply the weights of the rows so far."""
        self.repeats[:] = rounded(self.repeats * factor, self.summed)
        self.class_rows *= factor
        self.fitted_rows *= factor
        for prior in self.learning:
            prior.discount(factor)

    def remembered(self, position: int) -> np.ndarray:
        """Give the positions of the rows that are in the window, and not forgotten."""
        return np.arange(max(self.oldest, position - len(self.labels)), position)

    def is_due(self, position: int) -> bool:
        """Tell whether a review at this stop would refresh the priors."""
        size, fitted = len(self.labels), self.fitted_rows.sum()
        new = self.class_rows.sum() - fitted
        if self.forgetful and new >= min(fitted * tuning.FORGETFUL_REFRESH, 2 * size):
            return True
        is_full = position % size == 0 and not self.forgetful
        growth = tuning.FULL_WINDOW_REFRESH if is_full else tuning.REFRESH
        return bool((self.class_rows > growth * self.fitted_rows).any())

    def review(self, position: int, threads: int, final: bool = False) -> None:
        """At a stop, sum the rows that the window is about to lose, and refresh if that is due."""
        if (new := self._new_columns(position)).any():  # their statistics are void
            self.gaussian.used = self.gaussian.used | new
            self.forget(position - tuning.STOP_EVERY, position)
            return
        due = final or self.is_due(position)
        if not due and position % len(self.labels):
            return
        if not due and not any(prior.wanted(self.class_rows).any() for prior in self.learning):
            self.summed = position
            return
        young, new = self._young_classes(position) if due else {}, np.arange(self.summed, position)
        rows = {k: own for k, own in self._by_class(new).items() if k not in young}

        def update(prior: Prior) -> None:
            prior.absorb(self.window, rows, self.class_rows, tuning.DECAY, position)
            if young:
                prior.fit(self.window, young, False)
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
        """Start again from the rows since the onset."""
        first = max(min(onset, position - tuning.FEWEST_KEPT), position - len(self.labels), 0)
        positions = np.arange(first, position)
        if not len(labels := self.labels[self.places(positions)]):  # they weigh next to nothing
            return
        self.oldest, self.summed = first, position
        self.class_rows = np.bincount(labels, minlength=len(self.class_rows)).astype(np.float64)
        self.fitted_rows = self.class_rows.copy()
        for prior in self.learning:
            prior.fit(self.window, self._by_class(positions), True)

    def forget_rows(self, position: int) -> None:
        """Empty the window. The priors keep their statistics."""
        self.window.values[:, : self.layout.values] = np.nan
        self.window.categories[:, : len(self.layout.keep)] = self.layout.offsets[:-1]
        self.labels[:] = 0
        self.repeats[:] = 0
        self.erased = position

    def widen(self, codes: np.ndarray, classes: int, components: tuple[int, int]) -> Self:
        """Give a copy in which the classes have these ascending codes, among so many."""
        twin = copy.copy(self)
        twin.window, twin.labels = copy.deepcopy(self.window), codes[self.labels]
        twin.repeats = self.repeats.copy()
        twin.class_rows, twin.fitted_rows = np.zeros((2, classes))
        twin.class_rows[codes], twin.fitted_rows[codes] = self.class_rows, self.fitted_rows
        twin.gaussian, twin.histogram = self.gaussian.widen(codes, classes, components[0]), None
        if self.histogram and components[1]:
            twin.histogram = self.histogram.widen(codes, classes, components[1])
        return twin

    def widen_into(self, blank: Self, codes: np.ndarray, position: int) -> None:
        """Start priors of another layout from the rows of this window. They may add columns."""
        positions = self.remembered(position)[-len(blank.labels) :]
        old, new = positions % len(self.labels), positions % len(blank.labels)
        known, labels, repeats = self.window[old], self.labels[old], self.repeats[old]
        if erased := int((positions < self.erased).sum()):  # like rows stand in for those
            random = np.random.default_rng(position)
            made_up, labels[:erased] = self.gaussian.made_up_reports(
                self.class_rows, erased, random
            )
            known.values[:erased] = made_up.values
            known.categories[:erased] = made_up.categories
            repeats[:erased] = 1
        rows = np.full((len(positions), len(blank.layout.centre)), np.nan)
        rows[:, : len(self.layout.centre)] = self.layout.unproject(known)
        sample = blank.layout.project(rows.clip(-1e308, 1e308))
        blank.window.values[new], blank.window.categories[new] = sample.values, sample.categories
        blank.repeats[:] = 0  # drift may yet be dated to before these rows
        blank.labels[new], blank.repeats[new] = codes[labels], repeats
        blank.gaussian.used &= ~np.isnan(sample.values).all(axis=0)
        blank.oldest, blank.summed = int(positions[0]), position
        blank.class_rows += np.bincount(
            blank.labels[new], blank.repeats[new], len(blank.class_rows)
        )
        blank.fitted_rows = blank.class_rows.copy()
        for prior in blank.learning:
            prior.fit(blank.window, blank._by_class(positions), True)

    def memory_bytes(self, position: int) -> int:
        rows = min(position, len(self.labels)) * self.layout.row_bytes()
        return rows + 16 * len(self.class_rows) + sum(p.memory_bytes() for p in self.learning)

    def _for_each(self, action: Callable[[Prior], None], threads: int) -> None:
        if threads < 2:
            for prior in self.learning:
                action(prior)
            return
        # Ctrl-C must not land inside the threads' locks.
        with HeldSignals(), mapper(len(self.learning)) as run:
            list(run(action, self.learning))

    def _by_class(self, positions: np.ndarray) -> ClassRows:
        places = self.places(positions)
        labels = self.labels[places]
        order = np.argsort(labels.astype(np.uint16), kind="stable")
        groups = np.split(places[order], np.cumsum(np.bincount(labels))[:-1])
        return {label: group for label, group in enumerate(groups) if len(group)}

    def _new_columns(self, position: int) -> np.ndarray:
        """Mark the columns that were always missing, and now mostly are not."""
        unused = ~self.gaussian.used & (self.layout.real.ravel() > 0)
        if not unused.any():
            return unused
        recent = np.arange(position - min(tuning.STOP_EVERY, len(self.labels), position), position)
        return unused & (np.isnan(self.window.values[recent % len(self.labels)]).mean(axis=0) < 0.5)

    def _young_classes(self, position: int) -> ClassRows:
        """Give the classes to fit from scratch, so that they get the components that they can bear.

        Those are the new ones, and those whose rows have passed a power of 2 and are mostly still
        in the window.
        """
        size, is_new = len(self.labels), self.gaussian.moments.per_class(len(self.class_rows)) == 0
        has_doubled = np.frexp(self.class_rows)[1] > np.frexp(self.fitted_rows)[1]
        needed = tuning.MOSTLY * self.class_rows
        may_fit = has_doubled & (needed < size)
        if not (may_fit | is_new).any():
            return {}
        rows = self._by_class(self.remembered(position))
        return {
            k: own for k, own in rows.items() if is_new[k] or (may_fit[k] and len(own) > needed[k])
        }
