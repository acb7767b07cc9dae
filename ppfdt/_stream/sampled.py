"""Learn from rows that each send a few columns: count them, fit a mixture, and grow trees from it.

A draw for such a row is nearly all prior, so trees would learn nothing from the stream itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.schema import Schema
from ppfdt._kernels.threads import Workers, mapper
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.sampled.fit import fit_mixture
from ppfdt._priors.sampled.grid import SampledGrid, bins_for
from ppfdt._priors.sampled.mixture import SampledMixture
from ppfdt._priors.sampled.reports import Reports
from ppfdt._priors.sampled.tally import Tally
from ppfdt._scoring.flips import class_shares
from ppfdt._scoring.predictor import Blend, DriftEvent, Predictor
from ppfdt._stream import tuning
from ppfdt._stream.budget import Budget
from ppfdt._stream.engine import (
    BAGGING,
    DRAWS,
    EVENTS_KEPT,
    JUDGING,
    ORDER,
    Engine,
    make_growers,
    rebuilds,
)
from ppfdt._stream.late import Units
from ppfdt._stream.settings import Settings
from ppfdt._stream.weight_scale import WeightScale
from ppfdt._tree.learn import learn


class Counts(NamedTuple):
    """The tally at one moment."""

    reports: Callable[[], Reports]
    rows: int  # that are not forgotten


def engine_for(settings: Settings) -> type[Engine]:
    return SampledEngine if settings.channel.sampling else Engine


@dataclass(kw_only=True)
class SampledEngine(Engine):
    """The model is that of the counts at the last checkpoint. It is made when someone asks.

    A fit is slow, so checkpoints thin out as the stream grows. `count_every_row` goes ahead of the
    last one, and the next row returns to it, so that the stream goes on as if nobody had asked.
    """

    budget: Budget
    tally: Tally
    checkpoint: Counts | None = None  # the last. None in a file that did not keep it
    unfitted: Counts | None = None  # what the next `catch_up` fits
    is_ahead: bool = False  # of the checkpoint
    mixture: SampledMixture | None = None
    class_priors: np.ndarray | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._thinning = self.settings.key(BAGGING)

    @classmethod
    def blank(
        cls,
        settings: Settings,
        budget: Budget,
        growers: list[Grower],
        grid: SampledGrid | None = None,
    ) -> Self:
        channel = settings.channel
        grid = grid or SampledGrid(channel, settings.categorical, bins_for(channel))
        spread = np.where(settings.categorical, 1, grid.layout.spread * grid.sampling.bins / 2)
        centre = np.where(settings.categorical, 0, grid.layout.centre + spread)
        tally = Tally(grid, settings.classes, budget.window, settings.adapt_to_drift)
        return cls(settings, growers, centre, spread, budget=budget, tally=tally)

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Self:
        engine = cls.blank(settings, budget, [])
        engine.weight_scale = WeightScale.of(batch, settings)
        engine._learn_first(engine.weight_scale.in_units(batch))
        engine._checkpoint()
        return engine

    @property
    def is_behind(self) -> bool:
        return self.unfitted is not None

    def catch_up(self, threads: int) -> None:
        if not self.unfitted:
            return
        settings, reports, rows = self.settings, self.unfitted.reports(), self.unfitted.rows
        priors, keep = class_shares(reports.class_rows, settings.label_keep), settings.label_keep
        known = self.tally.grid, reports, priors, keep, self.budget.histograms
        mixture = fit_mixture(*known, settings.key(JUDGING))
        growers = make_growers(settings, self.budget)

        def grow(grower: Grower, tree: int) -> None:
            self._imitate(grower, mixture, priors, rows, settings.key(DRAWS, tree))

        with mapper(min(threads, len(growers))) as run:
            list(run(lambda pair: grow(*pair), zip(growers, settings.tree_ids, strict=True)))
        self.growers, self.mixture, self.class_priors, self.unfitted = (
            growers,
            mixture,
            priors,
            None,
        )

    def count_every_row(self) -> bool:
        if self.is_ahead or self.is_erased:
            return False
        now = self._counts()
        if self.checkpoint is not None and self.checkpoint.rows == now.rows:
            return False
        self.unfitted = now
        self.is_ahead = True
        return True

    def freeze(self) -> Predictor:
        assert self.class_priors is not None
        weights = np.tile([0.0, 0, 1], (2, 2, 1))
        if not self.settings.linear:  # majority leaves ask for the tree alone
            weights[0] = 1, 0, 0
        trees, factors = (
            [grower.freeze() for grower in self.growers],
            np.ones(self.settings.classes),
        )
        if self.settings.class_weight is not None:
            factors = trees[0].arrays().class_weights.astype(np.float64)
        blend = Blend(weights, np.ones(2), self.class_priors, factors)
        priors = FrozenPriors(None, self.mixture, (0, 1, 0))
        return Predictor(trees, self.settings.channel.bounds, self.record, priors, blend)

    def final_priors(self) -> FrozenPriors:
        self._checkpoint()
        self.catch_up(1)
        return FrozenPriors(None, self.mixture, (0, 1, 0))

    def forget_rows(self, schema: Schema) -> None:
        """The trees have seen only rows that the mixture made up."""
        self.tally.forget_rows()
        self.checkpoint = None
        self.is_ahead = False
        self.is_erased = True

    def _resume(self) -> None:
        """Only whole reports show how columns go together, so the mixture makes up some."""
        assert self.mixture
        assert self.class_priors is not None
        tally, settings = self.tally, self.settings
        if tally.grid.sampling.reported == 1:
            self.checkpoint = self._counts()
            return
        most = min(tally.room, tuning.IMITATED_VALUES // (len(self.centre) + tally.grid.cell_count))
        count = min(self.position - tally.oldest, most)
        random = np.random.default_rng(settings.key(ORDER))
        cells, labels = self.mixture.made_up_reports(self.class_priors, count, random)
        is_flipped = random.random(count) >= settings.label_keep
        labels[is_flipped] = random.integers(settings.classes, size=is_flipped.sum())
        tally.stand_in(cells, labels)

    def copy(
        self,
        settings: Settings,
        budget: Budget,
        growers: list[Grower],
        codes: np.ndarray | None = None,
        units: Units | None = None,
    ) -> Self:
        """A finished tree never changes, so copies share it. The noise fixes the columns."""
        same = np.arange(self.settings.classes, dtype=np.int32)
        twin = replace(self, growers=growers, tally=self.tally.widen(same, len(same)))
        must_refit = settings.classes > self.settings.classes or budget != self.budget
        if must_refit and twin.is_erased:  # while the mixture still has the old classes
            twin._resume()
            twin.is_erased = False
        tally = twin.tally if codes is None else twin.tally.widen(codes, settings.classes)
        scale = self.weight_scale.widen(same if codes is None else codes, settings.classes)
        twin = replace(twin, settings=settings, budget=budget, tally=tally, weight_scale=scale)
        if must_refit:
            twin._checkpoint()
        return twin

    def memory_bytes(self) -> int:
        assert self.mixture
        own = self.tally.memory_bytes(self.position) + self.mixture.memory_bytes()
        return super().memory_bytes() + own

    def _learn_piece(self, batch: Batch, workers: Workers, has_spare_thread: bool) -> None:
        at, tally = self.position, self.tally
        if self.is_ahead:
            self.unfitted = self.checkpoint or self.unfitted
            self.is_ahead = False
        checkpoint = tally.oldest + rebuilds(at - tally.oldest, tuning.CHECKPOINT_BITS)[1]
        stop = tally.next_stop(at)
        batch = batch[: min(stop, checkpoint) - at]
        tally.absorb(batch, at, self._thinning)
        self.position += len(batch)
        onset = tally.review(stop, self._thinning) if self.position == stop else None
        if onset is not None:
            self.events = [*self.events[1 - EVENTS_KEPT :], DriftEvent(stop, onset, 0, 0)]
        if onset is not None or self.position == checkpoint:
            self._checkpoint()

    def _discount(self, factor: float) -> None:
        self.tally.discount(factor, self.settings.key(BAGGING, self.position))

    def _checkpoint(self) -> None:
        self.unfitted = self.checkpoint = self._counts()
        self.is_ahead = False

    def _counts(self) -> Counts:
        return Counts(self.tally.snapshot(), self.position - self.tally.oldest)

    def _imitate(
        self, grower: Grower, mixture: SampledMixture, priors: np.ndarray, rows: int, key: int
    ) -> None:
        """Grow a tree on rows that the mixture makes up, with labels by its own probabilities."""
        layout, random = mixture.grid.layout, np.random.default_rng(key)
        most = tuning.IMITATED_VALUES // (len(self.centre) + len(mixture.owner))
        count = max(min(tuning.MOST_REPLAYS * rows, tuning.IMITATED_ROWS, most), tuning.FEWEST_ROWS)
        unsent = np.full((count, len(self.centre)), mixture.grid.unsent, np.uint8)
        X = mixture.draw_from(unsent, np.tile(priors, (count, 1)), key, 0)
        below = mixture.on_originals.posteriors(layout.project(X), np.log(priors))
        below = below.cumsum(axis=1)[:, :-1]
        labels = (below < random.random((count, 1))).sum(axis=1, dtype=np.int32)
        grower.plant(self.centre, np.where(self.settings.categorical, 1, 2 / self.spread))
        while grower.tree.clock < count:  # it stops short only if memory runs out
            rest = np.s_[grower.tree.clock :]
            learn(grower, X[rest], labels[rest], None, None)
