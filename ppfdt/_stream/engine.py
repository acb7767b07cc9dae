"""Train trees on a stream: straight from its rows, or from posterior draws of their originals."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.schema import Schema
from ppfdt._kernels.arrays import resized
from ppfdt._kernels.random import poisson
from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import Workers, mapper
from ppfdt._priors.base import GOLDEN_RATIO, Batch, spaced
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.layout import Layout, centre_and_spread, usable_spread
from ppfdt._priors.window import Priors
from ppfdt._scoring.flips import Flips
from ppfdt._scoring.predictor import DriftEvent, Predictor, Record
from ppfdt._scoring.typical import strata_of
from ppfdt._stream import levels, tuning
from ppfdt._stream.blend import current_blend, first_beliefs, rows_to_judge, weigh_members
from ppfdt._stream.budget import Budget, most_held
from ppfdt._stream.evidence import Evidence
from ppfdt._stream.late import Units
from ppfdt._stream.loan import Loan
from ppfdt._stream.settings import Settings
from ppfdt._stream.weight_scale import WeightScale
from ppfdt._tree.copying import Widening, copy_into
from ppfdt._tree.learn import learn, pretrain
from ppfdt._tree.prune import replace_subtree
from ppfdt._tree.weights import unnamed_places
from ppfdt.noise._channel import Channel

EVENTS_KEPT = 1000
PIECE_SECONDS = 0.05  # about how long Ctrl-C waits
THREADED_ROWS = 4096  # times trees: fewer do not repay starting threads
NO_WORKERS = Workers(0)
FEATURES, DRAWS, BAGGING, ORDER, JUDGING = range(5)  # purposes of random keys


def make_growers(settings: Settings, budget: Budget) -> list[Grower]:
    limits = budget.nodes, budget.slots, budget.pool_bytes, budget.places
    return [Grower(settings, settings.key(FEATURES, tree), *limits) for tree in settings.tree_ids]


def make_priors(settings: Settings, budget: Budget, layout: Layout) -> Priors:
    components = budget.components, budget.histograms
    return Priors(layout, settings.classes, budget.window, components, settings.adapt_to_drift)


def is_negligible(channel: Channel, spread: np.ndarray) -> bool:
    faint = (channel.deviation <= tuning.NEGLIGIBLE_NOISE * spread)[spread > 0]
    return bool(faint.size and faint.all()) and not channel.responses


def rebuilds(rows: int, bits: int) -> tuple[int, int]:
    """The last and the next size of a model that is made afresh: so many significant bits."""
    step = 1 << max(rows.bit_length() - bits, 0)
    return rows - rows % step, rows - rows % step + step


@dataclass
class Engine:
    """The growers of one model, and the priors that they share."""

    settings: Settings
    growers: list[Grower]
    centre: np.ndarray  # of each column, in the rows held back
    spread: np.ndarray
    position: int = 0
    events: list[DriftEvent] = field(default_factory=list)
    priors: Priors | None = None
    evidence: Evidence | None = None  # with the priors
    weight_scale: WeightScale = field(default_factory=WeightScale)
    strata: np.ndarray | None = None  # of the rows held back, unless they are draws
    is_erased: bool = False  # `forget_rows` has run, and no row has come since

    def __post_init__(self) -> None:
        key, trees = self.settings.key, self.settings.tree_ids
        self._keys = [(key(DRAWS, tree), key(BAGGING, tree)) for tree in trees]
        self._piece_rows = 2048

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Self:
        """Build from the first rows of a stream, which are all at hand and can be used again."""
        centre, spread = centre_and_spread(batch.rows)
        channel = batch.channel
        if settings.restored and is_negligible(channel, spread):
            plain = replace(settings, restored=False)
            brief = most_held(plain)
            engine = cls.start(plain, budget, batch[:brief], threads)
            engine.learn(batch[brief:], threads)
            return engine
        centre[settings.categorical] = 0
        engine = cls(settings, [], centre, spread, weight_scale=WeightScale.of(batch, settings))
        batch = engine.weight_scale.in_units(batch)
        if not settings.restored:
            engine.strata = strata_of(batch.rows, settings.categorical, settings.adapt_to_drift)
        engine.growers = engine._planted(settings, budget)
        if settings.replayed and engine.growers:
            engine._start_by_levels(budget, batch, threads)
        elif settings.restored:
            units = centre, usable_spread(centre, np.maximum(spread, channel.deviation))
            layout = Layout(channel, settings.categorical, *units, budget.block)
            engine._start_restoring(make_priors(settings, budget, layout), batch, threads)
        else:
            engine._pretrain(batch)
            engine._learn_first(batch)
        return engine

    def learn(self, batch: Batch, threads: int) -> None:
        """Learn checked rows. The result depends on neither the batches nor the threads.

        The batch is cut into pieces, and signals are handled only between them.
        """
        trees, first = len(self.growers), self.position
        can_share = (trees > 1 or self.priors) and len(batch) * trees > THREADED_ROWS
        can_share = can_share and not self.settings.channel.sampling
        count = min(threads, trees) if threads > 1 and can_share else 0
        with HeldSignals() as signals, Workers(count) if count else NO_WORKERS as workers:
            if self.is_erased and len(batch):
                self._resume()
                self.is_erased = False
            while (done := self.position - first) < len(batch):
                signals.deliver()
                began, rows = time.perf_counter(), self._piece_rows
                self._learn_weighted(batch[done : done + rows], workers, 0 < count < threads)
                if time.perf_counter() - began > PIECE_SECONDS:
                    self._piece_rows = max(rows // 2, 16)
                elif self.position - first == done + rows:
                    self._piece_rows = min(rows * 2, 2**15)

    def note(self, batch: Batch) -> None:
        """Pass over rows that the trees have learnt. They end by the priors' next stop."""
        if self.priors:
            self.priors.absorb(batch, self.position)
        self.position += len(batch)

    def lend(self, rows: int) -> Loan | None:
        """Lend the tree for up to so many unweighted rows, if nothing else must follow each."""
        settings, priors = self.settings, self.priors
        if settings.adapt_to_drift or settings.bagged or settings.undoes_flips:
            return None
        if not self.weight_scale.is_unweighted:
            return None
        if not priors:
            return None if settings.restored else Loan(self.growers[0], rows)
        if settings.class_weight == "balanced" or priors.gaussian.frozen.absent:
            return None
        rows = min(rows, priors.next_stop(self.position) - self.position - 1)
        draws = priors.freeze().drawer, self._keys[0][0], self.position, tuning.HOLD_OUT_EVERY
        return Loan(self.growers[0], rows, *draws)

    @property
    def is_behind(self) -> bool:
        """Whether work has been put off, which `catch_up` must do before the model is read."""
        return False

    def catch_up(self, threads: int) -> None:
        """This engine puts nothing off."""

    def count_every_row(self) -> bool:
        """Have the next `catch_up` count rows that would still wait. Tell whether any do."""
        return False

    @property
    def record(self) -> Record:
        mean_weight = self.weight_scale.mean
        return Record(
            self.position, self.centre, self.spread, self.events, mean_weight, self.strata
        )

    def freeze(self) -> Predictor:
        """Give the predictor, which holds until the next row is learnt."""
        settings, trees = self.settings, [grower.freeze() for grower in self.growers]
        predictor = Predictor(trees, settings.channel.bounds, self.record)
        if self.priors and self.evidence:
            predictor.priors = self.priors.freeze()
            predictor.blend = current_blend(self.priors, self.growers, self.evidence)
        if settings.undoes_flips:
            totals = self.growers[0].stream_arrays()["class_totals"]
            counts = self.priors.class_rows if self.priors else totals
            labels = counts * (self.position / counts.sum())  # a tree may count a row many times
            predictor.flips = Flips.estimate(labels, settings.label_keep, settings.true_weight)
        return predictor

    def final_priors(self) -> FrozenPriors | None:
        """End the stream, and give priors that have every row. None if the noise is negligible."""
        if self.priors and self.position > self.priors.summed:
            self.priors.review(self.position, final=True)
        return self.priors.freeze() if self.priors else None

    def forget_rows(self, schema: Schema) -> None:
        """Erase every row that is still kept, and what was learnt of categories with no name."""
        for grower in self.growers:
            grower.forget_rows()
            tree = grower.tree
            is_unnamed = unnamed_places(schema, tree.n_places, tree.most_places)
            for array in grower.place_arrays().values():
                array[: tree.n_places][is_unnamed] = 0
        if self.priors:
            self.priors.forget_rows(self.position)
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
        old, units, kinds = self.settings, units or {}, settings.categorical
        codes = np.arange(old.classes, dtype=np.int32) if codes is None else codes
        restored = old.restored and settings.restored
        settings = replace(settings, restored=restored, quadratic=old.quadratic)
        twin = replace(self, settings=settings, growers=make_growers(settings, budget))
        twin.centre, twin.spread = (resized(own, len(kinds)) for own in (self.centre, self.spread))
        twin.weight_scale = self.weight_scale.widen(codes, settings.classes)
        if self.strata is not None:
            added = [(0, 0), (0, len(kinds) - len(self.centre))]
            twin.strata = np.pad(self.strata, added, constant_values=np.nan)
        for j, own in units.items():
            twin.centre[j], twin.spread[j] = own
        scale = 1 / usable_spread(twin.centre, twin.spread)
        change = Widening(codes, {j: (twin.centre[j], scale[j]) for j in units})
        for new, grower in zip(twin.growers, growers, strict=True):
            copy_into(new, grower, change)
        twin.priors = twin.evidence = None
        if self.priors and self.evidence and settings.restored:
            was, channel = self.priors, settings.channel
            shape = was.layout.size, len(was.labels), bool(was.histogram or budget.histograms)
            fits = shape == (budget.block, budget.window, bool(was.histogram))
            if fits and not units and np.array_equal(channel.variance, old.channel.variance):
                components = budget.components, budget.histograms
                twin.priors = was.widen(codes, settings.classes, components)
            else:
                spread = usable_spread(twin.centre, np.maximum(twin.spread, channel.deviation))
                layout = Layout(channel, kinds, twin.centre, spread, budget.block)
                twin.priors = make_priors(settings, budget, layout)
                was.widen_into(twin.priors, codes, self.position)
            twin.evidence = replace(self.evidence, has_histogram=bool(twin.priors.histogram))
        return twin

    def memory_bytes(self) -> int:
        trees = sum(grower.memory_bytes() for grower in self.growers)
        return trees + (self.priors.memory_bytes(self.position) if self.priors else 0)

    def knows_little_beyond(self, batch: Batch) -> bool:
        """Tell whether some of the rows that were learnt hold half or more of every class."""
        weights = self.weight_scale.in_units(batch).weights
        own = np.bincount(batch.labels, weights, self.settings.classes)
        return bool((2 * own >= self.growers[0].stream_arrays()["class_totals"]).all())

    def _resume(self) -> None:
        """Get ready to learn again, after `forget_rows`."""
        for grower in self.growers:
            grower.recount()

    def _learn_first(self, batch: Batch) -> None:
        """Learn the rows that the engine was started on, whose weights are already in units."""
        while self.position < len(batch):
            self._learn_piece(batch[self.position :], NO_WORKERS, False)

    def _learn_weighted(self, batch: Batch, workers: Workers, has_spare_thread: bool) -> None:
        """Learn some of the rows, or else change the unit of weight, if that comes first."""
        scale, start = self.weight_scale, self.position
        after, count = scale.after(batch, start, self.settings)
        if not count:
            workers.finish()
            self.weight_scale = scale.adjusted()
            self._discount(scale.unit / self.weight_scale.unit)
            return
        try:
            self._learn_piece(scale.in_units(batch[:count]), workers, has_spare_thread)
        finally:
            if self.position < start + count:
                after = scale.after(batch[: self.position - start], start, self.settings)[0]
            self.weight_scale = after

    def _discount(self, factor: float) -> None:
        """Multiply the weights of all the rows so far."""
        for grower in self.growers:
            grower.discount(factor)
        if self.priors:
            self.priors.discount(factor)

    def _planted(self, settings: Settings, budget: Budget) -> list[Grower]:
        scale = np.where(settings.categorical, 1, 1 / usable_spread(self.centre, self.spread))
        growers = make_growers(settings, budget)
        for grower in growers:
            grower.plant(self.centre, scale)
        return growers

    def _start_by_levels(self, budget: Budget, batch: Batch, threads: int) -> None:
        """One tree on unbagged rows shows the way for all."""
        alone = replace(self.settings, tree_ids=(0,), feature_share=1.0)
        pilot, level = levels.pilot_tree(
            lambda quadratic: self._planted(replace(alone, quadratic=quadratic), budget)[0], batch
        )
        if pilot.tree.quadratic:
            self.settings = replace(self.settings, quadratic=True)
            self.growers = self._planted(self.settings, budget)
        self.position = len(batch)
        if not self.settings.bagged:
            self.growers = [pilot]
            return

        def grow(tree: int) -> None:
            levels.grow_to(self.growers[tree], self._rows_for(tree, batch, None, 0), level)

        with mapper(min(threads, len(self.growers))) as run:
            list(run(grow, range(len(self.growers))))

    def _pretrain(self, batch: Batch) -> None:
        passes = min(tuning.MOST_PRETRAININGS, tuning.PRETRAINED_ROWS // len(batch))
        mixed = batch[np.argsort(np.arange(len(batch)) * GOLDEN_RATIO % 1, kind="stable")]
        for grower in self.growers * passes * self.settings.linear:
            pretrain(grower, mixed.rows, mixed.labels)

    def _start_restoring(self, priors: Priors, batch: Batch, threads: int) -> None:
        """Learn the shares and the blend from some of the rows, and then learn those too."""
        settings, n = self.settings, len(batch)
        held_out = spaced(rows_to_judge(n, batch.rows.shape[1], settings.classes), n)
        known = batch[np.delete(np.arange(n), held_out)]
        unseen = replace(batch, weights=None)[held_out.repeat(batch.repeats(0)[held_out])]
        self.priors, self.position, key = priors, n, settings.key(JUDGING, n)
        passes = min(-(-tuning.REPLAYED_ROWS // n), tuning.MOST_REPLAYS) * bool(self.growers)
        with priors.starting(batch, held_out):
            self.evidence = first_beliefs(settings, priors, np.isnan(batch.rows).any())
            self._replay(known, range(passes // 2), priors.freeze(), threads)
            if self.growers:
                self.evidence = weigh_members(self.evidence, self.freeze(), unseen, key)
        self._replay(batch, range(passes // 2, passes), priors.freeze(), threads)

    def _replay(self, batch: Batch, passes: range, priors: FrozenPriors, threads: int) -> None:
        """Learn fresh draws of rows from the warm-up several times, at positions below 0."""
        trees = range(len(self.growers))

        def replay(rows: Batch, at: int, tree: int) -> None:
            self.growers[tree].forget_effects()
            self._grow(tree, partial(self._rows_for, tree, rows, priors, at), None)

        with mapper(min(threads, len(trees))) as run:
            for count in passes:
                random = np.random.default_rng(self.settings.key(ORDER, count))
                order, at = random.permutation(len(batch)), -(count + 1) * self.position
                list(run(partial(replay, batch[order], at), trees))

    def _learn_piece(self, batch: Batch, workers: Workers, has_spare_thread: bool) -> None:
        """Learn rows up to the priors' next stop, or until the first tree detects drift."""
        at, priors, trees = self.position, self.priors, range(len(self.growers))
        frozen = stop = None
        if priors:
            frozen, stop = priors.freeze(), priors.next_stop(at)
            batch = batch[: stop - at]
        # A leading tree may end the piece early: at its alarm, or if memory runs out.
        leads = self.settings.adapt_to_drift or (len(trees) == 1 and not workers.count)
        if leads:
            own = self._rows_for(0, batch, frozen, at)
            batch = batch[: learn(self.growers[0], own.rows, own.labels, own.weights, batch.rows)]
        for tree in trees[leads:]:
            rows: Callable[[], Batch] = partial(self._rows_for, tree, batch, frozen, at)
            if has_spare_thread and workers.is_behind():  # then this thread makes the draws
                rows = partial(replace, rows())
            workers.add(tree, self._grow, tree, rows, batch.rows)
        self.note(batch)
        if leads and self.growers[0].alarm_place:
            self._respond_to_drift(self.growers[0])
        elif priors and self.position == stop:
            self._review(priors, workers)

    def _rows_for(self, tree: int, batch: Batch, priors: FrozenPriors | None, at: int) -> Batch:
        """What one tree learns of the rows from position `at`: bagged, and drawn."""
        settings, weights, (draws, bagging) = self.settings, batch.weights, self._keys[tree]
        if not priors and not settings.bagged:
            return batch
        if settings.bagged:
            sparing = settings.restored and not settings.adapt_to_drift
            mean = tuning.BAGGING_MEAN_ON_DRAWS if sparing else tuning.BAGGING_MEAN
            counts = poisson(bagging, at, len(batch), mean)
            counts[0] += not (counts[0] or self.growers[tree].tree.clock)  # no tree is empty
            weights = counts if weights is None else counts * weights
        if priors and at >= 0:
            weights = np.ones(len(batch), np.float32) if weights is None else weights.copy()
            weights[-at % tuning.HOLD_OUT_EVERY :: tuning.HOLD_OUT_EVERY] = 0
        own = Batch(batch.rows, batch.labels, weights, batch.channel)
        if priors:
            own.rows = priors.draw(own, draws, at)
        return own

    def _grow(self, tree: int, rows: Callable[[], Batch], watched: np.ndarray | None) -> None:
        """Take one tree through all the rows. It answers its own drift alarms."""
        grower, batch = self.growers[tree], rows()
        while len(batch):
            done = learn(grower, batch.rows, batch.labels, batch.weights, watched)
            batch, watched = batch[done:], None if watched is None else watched[done:]
            if grower.alarm_place:
                replace_subtree(grower)

    def _review(self, priors: Priors, workers: Workers) -> None:
        if priors.is_due(self.position):
            workers.finish()
            self._judge(priors)
        priors.review(self.position)

    def _judge(self, priors: Priors) -> None:
        """Test the model, just before the priors change, on rows that they have not seen."""
        settings, evidence = self.settings, self.evidence
        assert evidence
        positions, key = priors.remembered(self.position), settings.key(JUDGING, self.position)
        most = rows_to_judge(4 * len(positions), len(self.centre), settings.classes)

        def rows_at(positions: np.ndarray) -> Batch:
            places = priors.places(positions)
            rows = priors.layout.unproject(priors.window[places])
            return Batch(rows, priors.labels[places], None, settings.channel)

        new = positions[positions >= priors.summed]
        if self.growers and len(unseen := rows_at(new[new % tuning.HOLD_OUT_EVERY == 0][-most:])):
            evidence = weigh_members(evidence, self.freeze(), unseen, key)
        self.evidence = evidence

    def _respond_to_drift(self, grower: Grower) -> None:
        onset = self.position - (grower.tree.clock - grower.alarm_onset)
        event = DriftEvent(self.position, onset, *replace_subtree(grower))
        self.events = [*self.events[1 - EVENTS_KEPT :], event]
        if self.priors and self.evidence:
            self.priors.forget(onset, self.position)
            rows = self.priors.class_rows.sum()
            self.evidence = replace(self.evidence, piloted=rows, rivals=np.zeros(2))
