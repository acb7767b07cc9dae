"""Train trees on a stream: straight from its rows, or from posterior draws of their originals."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ppfdt._core import Grower
from ppfdt._kernels.random import poisson
from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import Workers, mapper
from ppfdt._priors.base import Batch, FrozenPrior, Prior, Sample
from ppfdt._priors.gaussian.layout import Layout, centre_and_spread, usable_spread
from ppfdt._priors.gaussian.prior import GaussianPrior
from ppfdt._scoring.predictor import DriftEvent, Predictor, Record
from ppfdt._stream import tuning
from ppfdt._stream.blend import choose_blend, judge
from ppfdt._stream.budget import Budget
from ppfdt._stream.settings import Settings
from ppfdt._tree.copying import copy_into
from ppfdt._tree.learn import learn, pretrain
from ppfdt._tree.prune import replace_subtree

EVENTS_KEPT = 1000
PIECE_SECONDS = 0.05  # about how long Ctrl-C waits
THREADED_ROWS = 4096  # times trees: fewer do not repay starting threads
NO_WORKERS = Workers(0)
FEATURES, DRAWS, BAGGING, ORDER = range(4)  # purposes of random keys


def make_growers(settings: Settings, budget: Budget) -> list[Grower]:
    limits = budget.nodes, budget.slots, budget.pool_bytes
    return [Grower(settings, settings.key(FEATURES, tree), *limits) for tree in settings.tree_ids]


def make_prior(settings: Settings, budget: Budget, layout: Layout) -> GaussianPrior:
    limits = budget.window, budget.components
    return GaussianPrior(layout, settings.classes, *limits, settings.adapt_to_drift)


@dataclass
class Engine:
    """The growers of one model, and the prior that they share."""

    settings: Settings
    growers: list[Grower]
    prior: Prior | None
    centre: np.ndarray  # of each column, in the rows held back
    spread: np.ndarray
    position: int = 0
    events: list[DriftEvent] = field(default_factory=list)
    evidence: np.ndarray = field(default_factory=partial(np.zeros, 3))  # see `choose_blend`

    def __post_init__(self) -> None:
        key, trees = self.settings.key, self.settings.tree_ids
        self._keys = [(key(DRAWS, tree), key(BAGGING, tree)) for tree in trees]
        self._piece_rows = 2048

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Self:
        """Build from the first rows of a stream, which are all at hand and can be used again."""
        centre, spread = centre_and_spread(batch.rows)
        scale = 1 / usable_spread(centre, spread)
        centre[settings.categorical], scale[settings.categorical] = 0, 1
        engine = cls(settings, make_growers(settings, budget), None, centre, spread)
        for grower in engine.growers:
            grower.plant(centre, scale)
        if settings.restored:
            units = centre, usable_spread(centre, np.maximum(spread, batch.channel.deviation))
            layout = Layout(batch.channel, settings.categorical, *units, budget.block)
            prior, sample = make_prior(settings, budget, layout), layout.project(batch.rows)
            prior.start(sample, batch.labels)
            engine.prior, engine.position = prior, len(batch)
            engine._replay(batch, sample, prior.frozen, threads)
        else:
            engine._pretrain(batch)
            engine.learn(batch, threads)
        return engine

    def learn(self, batch: Batch, threads: int) -> None:
        """Learn checked rows. The result depends on neither the batches nor the threads.

        The batch is cut into pieces, and signals are handled only between them.
        """
        trees, first = len(self.growers), self.position
        can_share = (trees > 1 or self.prior) and len(batch) * trees > THREADED_ROWS
        count = min(threads, trees) if threads > 1 and can_share else 0
        with HeldSignals() as signals, Workers(count) if count else NO_WORKERS as workers:
            while (done := self.position - first) < len(batch):
                signals.deliver()
                began, rows = time.perf_counter(), self._piece_rows
                self._learn_piece(batch[done : done + rows], workers, 0 < count < threads)
                if time.perf_counter() - began > PIECE_SECONDS:
                    self._piece_rows = max(rows // 2, 16)
                elif self.position - first == done + rows:
                    self._piece_rows = min(rows * 2, 2**15)

    def freeze(self) -> Predictor:
        """Give the predictor, which holds until the next row is learnt."""
        trees = [grower.freeze() for grower in self.growers]
        record = Record(self.position, self.centre, self.spread, self.events)
        if not self.prior:
            return Predictor(trees, self.settings.channel.bounds, record)
        blend = choose_blend(self.prior, self.growers, self.evidence)
        return Predictor(trees, self.settings.channel.bounds, record, self.prior.frozen, blend)

    def copy(self, settings: Settings, budget: Budget, growers: list[Grower]) -> Self:
        """Copy with these growers, for settings that may add classes after the present ones."""
        copies = make_growers(settings, budget)
        for new, old in zip(copies, growers, strict=True):
            copy_into(new, old)
        prior = self.prior and self.prior.copy(settings.classes, budget.components)
        return replace(self, settings=settings, growers=copies, prior=prior)

    def memory_bytes(self) -> int:
        trees = sum(grower.memory_bytes() for grower in self.growers)
        return trees + (self.prior.memory_bytes(self.position) if self.prior else 0)

    def _pretrain(self, batch: Batch) -> None:
        passes = min(tuning.MOST_PRETRAININGS, tuning.PRETRAINED_ROWS // len(batch))
        # The golden ratio mixes the rows without a seed, so that a plain tree is repeatable.
        mixed = batch[np.argsort(np.arange(len(batch)) * 0.6180339887 % 1, kind="stable")]
        for grower in self.growers * passes * self.settings.linear:
            pretrain(grower, mixed.rows, mixed.labels)

    def _replay(self, batch: Batch, sample: Sample, prior: FrozenPrior, threads: int) -> None:
        """Learn fresh draws of the held rows several times, at positions below 0."""
        passes = min(-(-tuning.REPLAYED_ROWS // len(batch)), tuning.MOST_REPLAYS)
        random, trees = np.random.default_rng(self.settings.key(ORDER)), range(len(self.growers))

        def replay(rows: Batch, sample: Sample, at: int, tree: int) -> None:
            self._grow(tree, partial(self._rows_for, tree, rows, sample, prior, at), None)

        with mapper(min(threads, len(trees))) as run:
            for count in range(1, passes + 1) if trees else ():
                order = random.permutation(len(batch))
                list(run(partial(replay, batch[order], sample[order], -count * len(batch)), trees))

    def _learn_piece(self, batch: Batch, workers: Workers, has_spare_thread: bool) -> None:
        """Learn rows up to the prior's next stop, or until the first tree detects drift."""
        at, prior, trees = self.position, self.prior, range(len(self.growers))
        frozen = sample = stop = None
        if prior:
            frozen, stop = prior.frozen, prior.next_stop(at)
            batch = batch[: stop - at]
            sample = frozen.project(batch.rows)
        # A leading tree may end the piece early: at its alarm, or if memory runs out.
        leads = self.settings.adapt_to_drift or (len(trees) == 1 and not workers.count)
        if leads:
            own = self._rows_for(0, batch, sample, frozen, at)
            batch = batch[: learn(self.growers[0], own.rows, own.labels, own.weights, batch.rows)]
        for tree in trees[leads:]:
            rows: Callable[[], Batch] = partial(self._rows_for, tree, batch, sample, frozen, at)
            if has_spare_thread and workers.is_behind():  # then this thread makes the draws
                rows = partial(replace, rows())
            workers.add(tree, self._grow, tree, rows, batch.rows)
        if prior and sample:
            prior.absorb(sample[: len(batch)], batch.labels, at)
        self.position += len(batch)
        if leads and self.growers[0].alarm_place:
            self._respond_to_drift(self.growers[0])
        elif prior and self.position == stop:
            self._review(prior, workers)

    def _rows_for(
        self, tree: int, batch: Batch, sample: Sample, prior: FrozenPrior | None, at: int
    ) -> Batch:
        """What one tree learns of the rows from position `at`: bagged, and drawn from the prior."""
        settings, weights, (draws, bagging) = self.settings, batch.weights, self._keys[tree]
        if not prior and not settings.bagged:
            return batch
        if settings.bagged:
            sparing = settings.restored and not settings.adapt_to_drift
            mean = tuning.BAGGING_MEAN_ON_DRAWS if sparing else tuning.BAGGING_MEAN
            counts = poisson(bagging, at, len(batch), mean)
            counts[0] |= not (counts[0] or self.growers[tree].tree.clock)  # no tree is empty
            weights = counts if weights is None else counts * weights
        if prior and at >= 0:
            weights = np.ones(len(batch), np.uint8) if weights is None else weights.copy()
            weights[-at % tuning.HOLD_OUT_EVERY :: tuning.HOLD_OUT_EVERY] = 0
        own = Batch(batch.rows, batch.labels, weights, batch.channel)
        if prior:
            own.rows = prior.draw(own, sample, draws, at)
        return own

    def _grow(self, tree: int, rows: Callable[[], Batch], watched: np.ndarray | None) -> None:
        """Take one tree through all the rows. It answers its own drift alarms."""
        grower, batch = self.growers[tree], rows()
        while len(batch):
            done = learn(grower, batch.rows, batch.labels, batch.weights, watched)
            batch, watched = batch[done:], None if watched is None else watched[done:]
            if grower.alarm_place:
                replace_subtree(grower)

    def _review(self, prior: Prior, workers: Workers) -> None:
        if self.growers and self.settings.linear and prior.is_due(self.position):
            workers.finish()
            found = judge(self.freeze(), prior, self.growers, self.position)
            if found.any():
                self.evidence = tuning.FADE * self.evidence + found
        prior.review(self.position)

    def _respond_to_drift(self, grower: Grower) -> None:
        onset = self.position - (grower.tree.clock - grower.alarm_onset)
        event = DriftEvent(self.position, onset, *replace_subtree(grower))
        self.events = [*self.events[1 - EVENTS_KEPT :], event]
        if self.prior:
            self.prior.forget(onset, self.position)
