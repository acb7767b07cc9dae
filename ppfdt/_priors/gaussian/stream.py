"""Keep a mixture up to date on an endless stream, with one window of recent rows."""

from dataclasses import replace
from typing import Self

import numpy as np

from ppfdt._priors.gaussian import draw as _draw
from ppfdt._priors.gaussian.fit import ClassRows, fit_classes, rows_by_class
from ppfdt._priors.gaussian.layout import Layout, Sample
from ppfdt._priors.gaussian.model import Mixture
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.gaussian.vote import Vote
from ppfdt._stream.budget import Budget
from ppfdt._stream.settings import Settings

PIECE = 2048  # the mixture can change only at multiples of this position
YOUNG_PIECE = 256  # or of this, just after it has forgotten
ROWS_PER_VALUE = 100  # that estimate a component well enough, were there no noise
REFIT = 1.4  # the growth in a young class that is worth a fit from scratch
DECAY = 0.5  # rows that fade from a class of several components, for each that arrives


class Restoration:
    """A mixture, the running moments that it is refreshed from, and the window.

    The window is a ring, in which the row at stream position p lies at p modulo its length.
    """

    def __init__(self, layout: Layout, classes: int, window: int, components: int) -> None:
        self.layout, self.classes, self.components = layout, classes, components
        self.window, self.labels = layout.blank(window), np.zeros(window, np.int32)
        self.moments = Moments.vague(layout, np.zeros(0))
        self.mixture: Mixture
        self.seen = np.zeros(classes)  # rows of each class since the epoch
        self.modelled = np.zeros(classes)  # `seen` when the class was last refreshed
        self.epoch = 0  # the position of the oldest row that is not forgotten
        self.absorbed = 0  # the position up to which the moments have been offered rows
        self.present = np.zeros(layout.width, bool)  # values that the mixture has met
        self._vote: tuple[Mixture, np.ndarray, Vote] | None = None

    @classmethod
    def start(
        cls,
        settings: Settings,
        budget: Budget,
        centre: np.ndarray,
        spread: np.ndarray,
        X: np.ndarray,
        y: np.ndarray,
    ) -> Self:
        """Fit to the first rows of a stream, given their columns' centres and spreads."""
        layout = Layout.from_rows(
            settings.noise, settings.categorical, centre, spread, budget.block
        )
        restoration = cls(layout, settings.classes, budget.window, budget.components)
        restoration.admit(layout.project(X), y, 0)
        restoration.present = ~np.isnan(restoration.window.values[: len(y)]).all(axis=0)
        restoration.forget(0, len(y))
        return restoration

    def next_stop(self, position: int) -> int:
        """The next position at which `review` must be called."""
        piece = YOUNG_PIECE if position - self.epoch < 2 * PIECE else PIECE
        size = len(self.labels)
        return min(position - position % piece + piece, position - position % size + size)

    def project(self, X: np.ndarray) -> Sample:
        return self.layout.project(X)

    def admit(self, sample: Sample, y: np.ndarray, position: int) -> None:
        """Write rows that end by the next stop into the window."""
        start = position % len(self.labels)
        rows = slice(start, start + len(y))
        self.window.values[rows], self.window.categories[rows] = sample.values, sample.categories
        self.labels[rows] = y
        self.seen += np.bincount(y, minlength=self.classes)

    def draw(
        self,
        X: np.ndarray,
        sample: Sample,
        y: np.ndarray,
        key: int,
        at: int,
        wanted: np.ndarray | None = None,
    ) -> np.ndarray:
        posterior = self.mixture.posterior
        return _draw.draw(posterior, X, sample.values, sample.categories, y, key, at, wanted)

    def places(self, start: int, stop: int, step: int = 1) -> np.ndarray:
        """Where in the window the rows at these positions lie."""
        return np.arange(start, stop, step) % len(self.labels)

    def _by_class(self, start: int, stop: int) -> ClassRows:
        places = self.places(start, stop)
        return {k: places[rows] for k, rows in rows_by_class(self.labels[places]).items()}

    def is_due(self, position: int, forgetful: bool) -> bool:
        """Tell whether a class has grown enough, or time has passed, for a new mixture."""
        size, modelled = len(self.labels), self.modelled.sum()
        if forgetful and self.seen.sum() - modelled >= min(modelled / 20, 2 * size):
            return True
        if position % size == 0 and not forgetful:
            return bool((self.seen > 1.2 * self.modelled).any())
        return bool((self.seen > 2 * self.modelled).any())

    def review(self, position: int, forgetful: bool, final: bool = False) -> None:
        """At a stop, take in the rows that the window is about to lose, and refresh if due."""
        if self._meets_new_column(position):
            self.forget(position - PIECE, position)
            return
        due = final or self.is_due(position, forgetful)
        if not due and position % len(self.labels):
            return
        fresh = self._fresh_classes(position) if due else {}
        self._absorb(position, fresh, forgetful)
        if fresh:
            others = self.moments[~np.isin(self.moments.owner, list(fresh))]
            mixture = fit_classes(
                self.layout, others, self.classes, self.window, fresh, self.components
            )
            self.mixture, self.moments = mixture, mixture.moments
        elif due:
            self.mixture = Mixture(self.layout, self.moments, self.classes)
        if due:
            self.modelled = self.seen.copy()

    def _meets_new_column(self, position: int) -> bool:
        """Notice a column that was always missing and now mostly is not. Its moments are void."""
        if self.present.all():
            return False
        recent = self.places(max(position - PIECE, position - len(self.labels), 0), position)
        new = ~self.present & (np.isnan(self.window.values[recent]).mean(axis=0) < 0.5)
        if new.any():
            self.present = self.present | new
        return bool(new.any())

    def _fresh_classes(self, position: int) -> ClassRows:
        """The classes whose rows are mostly still in the window: they are fitted from scratch."""
        size, known = len(self.labels), self.moments.per_class(self.classes)
        if not ((self.seen * 0.6 < size) & (self.seen > REFIT * known)).any():
            return {}
        rows = self._by_class(max(self.epoch, position - size), position)
        return {
            k: own
            for k, own in rows.items()
            if not known[k] or (len(own) > 0.6 * self.seen[k] and len(own) > REFIT * known[k])
        }

    def _absorb(self, position: int, fresh: ClassRows, forgetful: bool) -> None:
        """One step of online EM. A class that is already well estimated skips most rows."""
        start, self.absorbed = self.absorbed, position
        moments = self.moments
        known, parts = (
            moments.per_class(self.classes),
            np.bincount(moments.owner, None, self.classes),
        )
        enough = ROWS_PER_VALUE * (self.layout.values + 8) * parts / self.layout.signal_share**2
        wanted = (parts > 0) & (forgetful | (known**2 < 2 * enough * self.seen))
        wanted[list(fresh)] = False
        if not wanted.any():
            return
        rows = {k: own for k, own in self._by_class(start, position).items() if wanted[k]}
        if forgetful:
            rows = {k: own[-int(enough[k] // 4) :] for k, own in rows.items()}
        new, _ = self.mixture.expect(self.window, rows, position)
        added = new.per_class(self.classes)
        # Rows were shared among components by an older mixture, so they fade slowly.
        kept = 1 - DECAY * (parts > 1) * added / np.maximum(known + added, 1)
        if forgetful:
            kept = np.minimum(kept, np.maximum(2 * enough, added) / np.maximum(known, 1))
        self.moments = replace(moments, count=moments.count * kept[moments.owner]) + new

    def forget(self, onset: int, position: int) -> None:
        """Start again from the rows since the onset. Classes not among them stay, faintly."""
        start = max(min(onset, position - YOUNG_PIECE), position - len(self.labels), 0)
        self.epoch, self.absorbed = start, position
        labels = self.labels[self.places(start, position)]
        self.seen = np.bincount(labels, minlength=self.classes).astype(np.float64)
        rows = self._by_class(start, position)
        others = self.moments[~np.isin(self.moments.owner, list(rows))]
        others = replace(others, count=others.count / np.maximum(others.count.sum(), 1))
        mixture = fit_classes(self.layout, others, self.classes, self.window, rows, self.components)
        self.mixture, self.moments, self.modelled = mixture, mixture.moments, self.seen.copy()

    def covers_every_class(self) -> bool:
        return not (self.seen[np.diff(self.mixture.starts) == 0]).any()

    def vote(self) -> Vote:
        cached = self._vote
        if not cached or cached[0] is not self.mixture or cached[1] is not self.present:
            cached = self._vote = self.mixture, self.present, Vote.of(self.mixture, self.present)
        return cached[2]

    def priors(self) -> np.ndarray:
        return self.seen + 0.1

    def expected_originals(self, X: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Give each noisy row's class posterior, and E[original | row]. No label is used."""
        shares = self.mixture.probabilities(sample, self.priors())
        posterior = self.mixture.posterior
        return shares, _draw.means(posterior, X, sample.values, sample.categories, shares)
