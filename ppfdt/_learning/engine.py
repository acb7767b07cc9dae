"""`Engine`: the training loop, in which a source turns a stream's rows into those of the trees.

A batch is cut into pieces, each of which ends by the source's next stop. For each piece:

1. The weights are rescaled, so that a typical row counts as 1.
2. Each tree learns the rows that the source makes for it, such as bagged posterior draws.
3. The source absorbs the noisy rows into its own statistics.
4. At a stop the source reviews those, and may refit its priors.

Stops are fixed positions in the stream, so the size of batches and pieces changes no result.
"""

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
from ppfdt._tree.weights import unnamed_effects

EVENTS_KEPT = 1000
PIECE_SECONDS = 0.05  # about how long Ctrl-C waits
THREADED_ROWS = 4096  # times trees: fewer do not repay starting threads


@dataclass
class Engine:
    """The trees of one model, and the source that they share."""

    trees: Trees
    source: Source
    position: int = 0  # the number of rows learnt
    events: list[DriftEvent] = field(default_factory=list)
    weight_scale: WeightScale = field(default_factory=WeightScale)
    strata: np.ndarray | None = None  # typical values of the first rows, if the source gives them
    is_erased: bool = False  # `erase_rows` has run, and no row has come since

    def __post_init__(self) -> None:
        self._piece_rows = 2048  # the most in a piece, which `learn` adapts to the time it takes

    @property
    def settings(self) -> Settings:
        return self.trees.settings

    @property
    def growers(self) -> list[Grower]:
        return self.trees.growers

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Self:
        """Build from the rows of the warm-up, which are all at hand."""
        scale = WeightScale.of(batch, settings)
        batch = scale.in_units(batch)
        start = source_for(settings).start(settings, budget, batch, threads)
        engine = cls(
            start.trees, start.source, start.n_learnt, weight_scale=scale, strata=start.strata
        )
        while engine.position < len(batch):
            engine._learn_piece(batch[engine.position :], Workers(threads, 0))
        return engine

    def learn(self, batch: Batch, threads: int) -> None:
        """Learn checked rows. The result depends on neither the batches nor the threads.

        Signals are handled only between pieces, whose length adapts to take about PIECE_SECONDS.
        """
        start = self.position
        is_long = self.source.feeds_trees and len(batch) * len(self.trees) > THREADED_ROWS
        n_threaded_trees = len(self.trees) if is_long else 0
        with HeldSignals() as signals, Workers(threads, n_threaded_trees) as workers:
            if self.is_erased and len(batch):
                self._resume()
            end = start + len(batch)
            while self.position < end:
                signals.deliver()
                done = self.position - start
                piece_rows = self._piece_rows
                began = time.perf_counter()
                self._learn_weighted(batch[done : done + piece_rows], workers)
                if time.perf_counter() - began > PIECE_SECONDS:
                    self._piece_rows = max(piece_rows // 2, 16)
                elif self.position == start + done + piece_rows:  # no stop cut it short
                    self._piece_rows = min(piece_rows * 2, 2**15)

    def note(self, batch: Batch) -> None:
        """Give the source rows that the trees have had, and advance. They end by its next stop."""
        self.source.absorb(batch, self.position)
        self.position += len(batch)

    def row_learner(self, rows: int) -> RowLearner | None:
        """Give a fast path for up to so many unweighted rows, unless each needs the whole loop."""
        settings = self.settings
        if settings.adapt_to_drift or settings.bagged or settings.undoes_flips:
            return None
        if not self.weight_scale.is_unweighted:
            return None
        return self.source.row_learner(self.trees, self.position, rows)

    @property
    def stream_stats(self) -> StreamStats:
        return StreamStats(
            rows=self.position,
            centre=self.trees.centre,
            spread=self.trees.spread,
            events=self.events,
            mean_weight=self.weight_scale.mean,
            strata=self.strata,
        )

    def freeze(self) -> Predictor:
        """Give a predictor. It shares the trees' arrays, so it is valid until the next row."""
        settings = self.settings
        finished = [grower.freeze() for grower in self.growers]
        predictor = Predictor(finished, settings.channel.bounds, self.stream_stats)
        self.source.add_mixtures(predictor, self.trees)
        if settings.undoes_flips:
            counts = self.source.class_rows(self.trees)
            # A tree may count a row many times, so the counts are scaled to the stream's length.
            label_rows = counts * (self.position / counts.sum())
            predictor.label_correction = LabelCorrection.estimate(
                label_rows, settings.label_keep, settings.true_weight
            )
        return predictor

    def erase_rows(self, schema: Schema) -> None:
        """Erase every row that is still kept, and what was learnt of categories with no name."""
        for grower in self._streamed_growers():
            grower.erase_rows()
            tree = grower.tree
            is_unnamed = unnamed_effects(schema, tree.n_effect_rows, tree.max_effect_rows)
            for array in grower.effect_arrays().values():
                array[: tree.n_effect_rows][is_unnamed] = 0
        self.source.erase_rows(self.trees, self.position)
        self.is_erased = True

    def copy(
        self,
        settings: Settings,
        budget: Budget,
        growers: list[Grower],
        codes: np.ndarray | None = None,
        units: Units | None = None,
    ) -> Self:
        """Give an engine with copies of these growers, for settings that may be wider.

        Class k moves to `codes[k]`. `units` has the centre and spread of columns that have had no
        value so far, and now begin to count.
        """
        old = self.settings
        units = units or {}
        n_features = len(settings.categorical)
        codes = np.arange(old.classes, dtype=np.int32) if codes is None else codes
        restored = old.restored and settings.restored
        settings = replace(settings, restored=restored, quadratic=old.quadratic)
        centre = resized(self.trees.centre, n_features)
        spread = resized(self.trees.spread, n_features)
        for j in units:
            centre[j], spread[j] = units[j]
        # Trees that the stream does not feed never change, so they can be shared.
        trees = Trees(settings, growers, centre, spread)
        if self.source.feeds_trees:
            scale = 1 / usable_spread(centre, spread)
            widening = copying.Widening(codes, {j: (centre[j], scale[j]) for j in units})
            trees.growers = make_growers(settings, budget)
            for new_grower, grower in zip(trees.growers, growers, strict=True):
                copying.copy_into(new_grower, grower, widening)
        change = CopyPlan(settings, budget, codes, has_new_units=bool(units))
        source = self.source.copy(change, trees, self.position)
        engine = replace(self, trees=trees, source=source)
        engine.weight_scale = self.weight_scale.widen(codes, settings.classes)
        if self.strata is not None:
            padding = [(0, 0), (0, n_features - self.strata.shape[1])]
            engine.strata = np.pad(self.strata, padding, constant_values=np.nan)
        return engine

    def memory_bytes(self) -> int:
        trees = sum(grower.memory_bytes() for grower in self.growers)
        return trees + self.source.memory_bytes(self.position)

    def is_mostly_from(self, batch: Batch) -> bool:
        """Tell whether these rows are half or more of all that was learnt, in every class."""
        weights = self.weight_scale.in_units(batch).weights
        class_rows = np.bincount(batch.labels, weights, self.settings.classes)
        return bool((2 * class_rows >= self.source.class_rows(self.trees)).all())

    def _streamed_growers(self) -> list[Grower]:
        """Give the growers that learn from the stream itself, and not from a fitted mixture."""
        return self.growers if self.source.feeds_trees else []

    def _resume(self) -> None:
        """Get ready to learn again, after `erase_rows`."""
        for grower in self._streamed_growers():
            grower.recount()
        self.source.resume(self.trees, self.position)
        self.is_erased = False

    def _learn_weighted(self, batch: Batch, workers: Workers) -> None:
        """Learn a piece from the start of the batch, or first change the unit of weight."""
        scale = self.weight_scale
        start = self.position
        next_scale, n_rows = scale.after(batch, start, self.settings)
        if not n_rows:
            self._change_weight_unit(workers)
            return
        try:
            self._learn_piece(scale.in_units(batch[:n_rows]), workers)
        finally:
            if self.position < start + n_rows:  # the piece ended early
                next_scale, _ = scale.after(batch[: self.position - start], start, self.settings)
            self.weight_scale = next_scale

    def _change_weight_unit(self, workers: Workers) -> None:
        """Double or halve the unit, and rescale all that has been counted in the old one."""
        workers.finish()
        old_unit = self.weight_scale.unit
        self.weight_scale = self.weight_scale.adjusted()
        factor = old_unit / self.weight_scale.unit
        for grower in self._streamed_growers():
            grower.discount(factor)
        self.source.discount(factor, self.position)

    def _learn_piece(self, batch: Batch, workers: Workers) -> None:
        """Learn rows up to the source's next stop, or until the first tree detects drift."""
        stop = self.source.next_stop(self.position)
        batch = batch[: stop - self.position]
        if self.source.feeds_trees:
            n_taken = self._train_trees(batch, workers)
            batch = batch[:n_taken]
        self.note(batch)
        watches_drift = self.settings.adapt_to_drift and self._streamed_growers()
        if watches_drift and self.growers[0].alarm_detector:
            self._respond_to_drift(self.growers[0])
        elif self.position == stop:
            event = self.source.review(self.trees, stop, workers)
            if event:
                self._record(event)

    def _train_trees(self, batch: Batch, workers: Workers) -> int:
        """Have the trees learn a piece, now or on the workers. Return the number of rows taken."""
        training_rows = self.source.training_rows(self.trees)
        position = self.position
        n_trees = len(self.trees)
        # The first tree may run ahead on this thread. It can then end the piece early, at a drift
        # alarm or if memory runs out, and the others take only the rows that it took.
        first_runs_ahead = self.settings.adapt_to_drift or (n_trees == 1 and not workers.count)
        if first_runs_ahead:
            made = training_rows(0, batch, position)
            n_taken = learn(self.growers[0], made.rows, made.labels, made.weights, batch.rows)
            batch = batch[:n_taken]
        for tree in range(1 if first_runs_ahead else 0, n_trees):
            make_rows = partial(training_rows, tree, batch, position)
            self.trees.submit(tree, make_rows, batch.rows, workers)
        return len(batch)

    def _respond_to_drift(self, grower: Grower) -> None:
        """Replace the subtree that raised the alarm, and have the source forget the rows before."""
        onset = self.position - (grower.tree.clock - grower.alarm_onset)
        depth, n_leaves = replace_subtree(grower)
        self._record(DriftEvent(self.position, onset, depth, n_leaves))
        self.source.forget(onset, self.position)

    def _record(self, event: DriftEvent) -> None:
        self.events = [*self.events[1 - EVENTS_KEPT :], event]
