"""The one training loop. It takes a stream through a source, and the trees through its rows."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.schema import Schema
from ppfdt._kernels.arrays import resized
from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import Workers
from ppfdt._learning.budget import Budget
from ppfdt._learning.late import Units
from ppfdt._learning.row_learner import RowLearner
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources import source_for
from ppfdt._learning.sources.base import CopyPlan, Source
from ppfdt._learning.trees import Trees, make_growers
from ppfdt._learning.weight_scale import WeightScale
from ppfdt._priors.base import Batch
from ppfdt._priors.layout import usable_spread
from ppfdt._scoring.label_correction import LabelCorrection
from ppfdt._scoring.predictor import DriftEvent, Predictor, StreamStats
from ppfdt._tree import copying
from ppfdt._tree.learn import learn
from ppfdt._tree.prune import replace_subtree
from ppfdt._tree.weights import unnamed_places

EVENTS_KEPT = 1000
PIECE_SECONDS = 0.05  # about how long Ctrl-C waits
THREADED_ROWS = 4096  # times trees: fewer do not repay starting threads


@dataclass
class Engine:
    """The trees of one model, and the source that they share."""

    trees: Trees
    source: Source
    position: int = 0
    events: list[DriftEvent] = field(default_factory=list)
    weight_scale: WeightScale = field(default_factory=WeightScale)
    strata: np.ndarray | None = None  # typical values of the first rows, if the source gives them
    is_erased: bool = False  # `forget_rows` has run, and no row has come since

    def __post_init__(self) -> None:
        self._piece_rows = 2048

    @property
    def settings(self) -> Settings:
        return self.trees.settings

    @property
    def growers(self) -> list[Grower]:
        return self.trees.growers

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Self:
        """Build from the first rows of a stream, which are all at hand."""
        scale = WeightScale.of(batch, settings)
        batch = scale.in_units(batch)
        start = source_for(settings).start(settings, budget, batch, threads)
        engine = cls(start.trees, start.source, start.n_learnt, [], scale, start.strata)
        while engine.position < len(batch):
            engine._learn_piece(batch[engine.position :], Workers(threads, 0))
        return engine

    def learn(self, batch: Batch, threads: int) -> None:
        """Learn checked rows. The result depends on neither the batches nor the threads.

        The batch is cut into pieces, and signals are handled only between them.
        """
        first = self.position
        is_long = self.source.feeds_trees and len(batch) * len(self.trees) > THREADED_ROWS
        with HeldSignals() as signals, Workers(threads, len(self.trees) * is_long) as workers:
            if self.is_erased and len(batch):
                self._resume()
            while (done := self.position - first) < len(batch):
                signals.deliver()
                began, rows = time.perf_counter(), self._piece_rows
                self._learn_weighted(batch[done : done + rows], workers)
                if time.perf_counter() - began > PIECE_SECONDS:
                    self._piece_rows = max(rows // 2, 16)
                elif self.position - first == done + rows:
                    self._piece_rows = min(rows * 2, 2**15)

    def note(self, batch: Batch) -> None:
        """Pass over rows that the trees have learnt. They end by the source's next stop."""
        self.source.absorb(batch, self.position)
        self.position += len(batch)

    def row_learner(self, rows: int) -> RowLearner | None:
        """Lend the tree for up to so many unweighted rows, if nothing else must follow each."""
        settings = self.settings
        if settings.adapt_to_drift or settings.bagged or settings.undoes_flips:
            return None
        if not self.weight_scale.is_unweighted:
            return None
        return self.source.row_learner(self.trees, self.position, rows)

    @property
    def stream_stats(self) -> StreamStats:
        units = self.trees.centre, self.trees.spread
        return StreamStats(self.position, *units, self.events, self.weight_scale.mean, self.strata)

    def freeze(self) -> Predictor:
        """Give the predictor, which holds until the next row is learnt."""
        settings = self.settings
        finished = [grower.freeze() for grower in self.growers]
        predictor = Predictor(finished, settings.channel.bounds, self.stream_stats)
        self.source.add_mixtures(predictor, self.trees)
        if settings.undoes_flips:
            counts = self.source.class_rows(self.trees)
            labels = counts * (self.position / counts.sum())  # a tree may count a row many times
            predictor.flips = LabelCorrection.estimate(
                labels, settings.label_keep, settings.true_weight
            )
        return predictor

    def forget_rows(self, schema: Schema) -> None:
        """Erase every row that is still kept, and what was learnt of categories with no name."""
        for grower in self._streamed_growers():
            grower.forget_rows()
            tree = grower.tree
            is_unnamed = unnamed_places(schema, tree.n_places, tree.most_places)
            for array in grower.place_arrays().values():
                array[: tree.n_places][is_unnamed] = 0
        self.source.forget_rows(self.trees, self.position)
        self.is_erased = True

    def copy(
        self,
        settings: Settings,
        budget: Budget,
        growers: list[Grower],
        codes: np.ndarray | None = None,
        units: Units | None = None,
    ) -> Self:
        """Copy with these growers, for settings that may add classes and columns.

        The classes move to `codes`. The columns with `units` have had no value so far.
        """
        old, units, features = self.settings, units or {}, len(settings.categorical)
        codes = np.arange(old.classes, dtype=np.int32) if codes is None else codes
        restored = old.restored and settings.restored
        settings = replace(settings, restored=restored, quadratic=old.quadratic)
        centre = resized(self.trees.centre, features)
        spread = resized(self.trees.spread, features)
        for j, own in units.items():
            centre[j], spread[j] = own
        trees = Trees(settings, growers, centre, spread)  # finished trees never change
        if self.source.feeds_trees:
            scale = 1 / usable_spread(centre, spread)
            change = copying.Widening(codes, {j: (centre[j], scale[j]) for j in units})
            trees.growers = make_growers(settings, budget)
            for new, grower in zip(trees.growers, growers, strict=True):
                copying.copy_into(new, grower, change)
        source = self.source.copy(
            CopyPlan(settings, budget, codes, bool(units)), trees, self.position
        )
        twin = replace(self, trees=trees, source=source)
        twin.weight_scale = self.weight_scale.widen(codes, settings.classes)
        if self.strata is not None:
            added = [(0, 0), (0, features - self.strata.shape[1])]
            twin.strata = np.pad(self.strata, added, constant_values=np.nan)
        return twin

    def memory_bytes(self) -> int:
        trees = sum(grower.memory_bytes() for grower in self.growers)
        return trees + self.source.memory_bytes(self.position)

    def knows_little_beyond(self, batch: Batch) -> bool:
        """Tell whether some of the rows that were learnt hold half or more of every class."""
        weights = self.weight_scale.in_units(batch).weights
        own = np.bincount(batch.labels, weights, self.settings.classes)
        return bool((2 * own >= self.source.class_rows(self.trees)).all())

    def _streamed_growers(self) -> list[Grower]:
        return self.growers if self.source.feeds_trees else []

    def _resume(self) -> None:
        """Get ready to learn again, after `forget_rows`."""
        for grower in self._streamed_growers():
            grower.recount()
        self.source.resume(self.trees, self.position)
        self.is_erased = False

    def _learn_weighted(self, batch: Batch, workers: Workers) -> None:
        """Learn some of the rows, or else change the unit of weight, if that comes first."""
        scale, start = self.weight_scale, self.position
        after, count = scale.after(batch, start, self.settings)
        if not count:
            workers.finish()
            self.weight_scale = scale.adjusted()
            factor = scale.unit / self.weight_scale.unit
            for grower in self._streamed_growers():
                grower.discount(factor)
            self.source.discount(factor, start)
            return
        try:
            self._learn_piece(scale.in_units(batch[:count]), workers)
        finally:
            if self.position < start + count:
                after = scale.after(batch[: self.position - start], start, self.settings)[0]
            self.weight_scale = after

    def _learn_piece(self, batch: Batch, workers: Workers) -> None:
        """Learn rows up to the source's next stop, or until the first tree detects drift."""
        stop = self.source.next_stop(self.position)
        batch = batch[: stop - self.position]
        if self.source.feeds_trees:
            batch = batch[: self._teach(batch, workers)]
        self.note(batch)
        if (
            self.settings.adapt_to_drift
            and self._streamed_growers()
            and self.growers[0].alarm_place
        ):
            self._respond_to_drift(self.growers[0])
        elif self.position == stop and (event := self.source.review(self.trees, stop, workers)):
            self._record(event)

    def _teach(self, batch: Batch, workers: Workers) -> int:
        """Have the trees learn rows, now or on the workers. Give how many they take."""
        teacher, position, n_trees = self.source.teacher(self.trees), self.position, len(self.trees)
        # A leading tree may end the piece early: at its alarm, or if memory runs out.
        leads = self.settings.adapt_to_drift or (n_trees == 1 and not workers.count)
        if leads:
            own = teacher(0, batch, position)
            batch = batch[: learn(self.growers[0], own.rows, own.labels, own.weights, batch.rows)]
        for tree in range(leads, n_trees):
            self.trees.teach(tree, partial(teacher, tree, batch, position), batch.rows, workers)
        return len(batch)

    def _respond_to_drift(self, grower: Grower) -> None:
        onset = self.position - (grower.tree.clock - grower.alarm_onset)
        self._record(DriftEvent(self.position, onset, *replace_subtree(grower)))
        self.source.forget(onset, self.position)

    def _record(self, event: DriftEvent) -> None:
        self.events = [*self.events[1 - EVENTS_KEPT :], event]
