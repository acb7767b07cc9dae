"""`Stream`: one model's columns and classes, the rows of its warm-up, and its engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from ppfdt._input.category_rows import CategoryRows
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._kernels.arrays import resized
from ppfdt._kernels.signals import HeldSignals
from ppfdt._learning import tuning
from ppfdt._learning.budget import Budget
from ppfdt._learning.engine import Engine
from ppfdt._learning.late import BLOCK_ROWS, Units, Waiting, units_of
from ppfdt._learning.plan import plan
from ppfdt._learning.settings import Settings, resolve
from ppfdt._learning.sources.base import rounded_down
from ppfdt._priors.base import Batch
from ppfdt._scoring.predictor import Predictor


@dataclass(eq=False)
class Stream:
    """The state of one model, which takes checked batches on one thread at a time.

    The warm-up: the first `budget.warm_up` rows are copied into `held`, and the engine is then
    built from all of them together. If the model is read before that, a provisional engine is
    built from a round number of the held rows and streams the others. So it depends on the number
    of rows alone, and reading changes no later result. "Held" is not "held out", which is said of
    the rows that a source keeps from the trees, to test them on.

    The restart: `fit` erases its rows, which ends the warm-up early. But a tree without noise owes
    much to its start, which needs many rows at hand. So if `fit` had few, the rows of any later
    `partial_fit` are held as well as learnt. The engine is rebuilt from those at round numbers,
    until they would have filled a warm-up.
    """

    given: Mapping[str, Any]  # the estimator's parameters, as they were at the first batch
    schema: Schema
    labels: Labels
    settings: Settings
    budget: Budget
    held: Batch  # a buffer, whose first `n_kept` rows are in use
    n_held: int = 0  # rows of the warm-up so far, and 0 once it is over
    engine: Engine | None = None
    predictor: Predictor | None = None  # from a file or from the engine, until the next row
    late: Waiting = field(default_factory=Waiting)  # number columns that were empty in the warm-up
    category_rows: CategoryRows = field(default_factory=dict)  # rows learnt, of each category
    fitted: int = 0  # the rows that `fit` has erased, while a restart is to come. Otherwise 0

    @classmethod
    def create(cls, given: Mapping[str, Any], schema: Schema, labels: Labels, seed: int) -> Self:
        settings = resolve(given, schema, labels, seed)
        return cls(dict(given), schema, labels, settings, plan(settings), no_rows(settings))

    @property
    def n_seen(self) -> int:
        """The number of rows so far."""
        # Each is read once, since a reader may be replacing the engine on another thread.
        n_held = self.n_held
        engine = self.engine
        predictor = self.predictor
        if n_held:
            return n_held
        if engine:
            return engine.position
        return predictor.stream_stats.rows if predictor else 0

    @property
    def n_kept(self) -> int:
        """The number of rows in `held`, whether for the warm-up or for a restart."""
        return self.n_seen - self.fitted if self.fitted else self.n_held

    @property
    def is_warming_up(self) -> bool:
        return bool(self.n_held) or self.engine is None

    def blank(self, schema: Schema, labels: Labels) -> Self:
        """Give a stream with the same parameters and no rows, for these columns and classes.

        It raises ValueError if they do not suit the noise, or do not fit under the memory cap.
        """
        settings = resolve(self.given, schema, labels, self.settings.seed)
        budget = plan(settings)  # for the whole forest, even if this stream has a part of it
        settings = replace(settings, tree_ids=self.settings.tree_ids)
        return type(self)(self.given, schema, labels, settings, budget, no_rows(settings))

    def widen(self, blank: Self, columns: Sequence[int], codes: np.ndarray, units: Units) -> Self:
        """Give a copy of this stream that has the wider columns and classes of a `blank` one.

        Column j moves to `columns[j]`, and class k to `codes[k]`. After the warm-up, classes keep
        their order, columns cannot move, and `units` has those that now begin to count.
        """
        blank.category_rows = {columns[j]: counts for j, counts in self.category_rows.items()}
        if self.engine and not self.n_held:
            growers = self.engine.growers
            engine = self.engine.copy(blank.settings, blank.budget, growers, codes, units)
            held = self.held[np.arange(self.n_kept)] if self.fitted else blank.held
            held = blank.batch_of(held.rows, codes[held.labels], held.weights)
            return replace(blank, engine=engine, late=self.late, held=held, fitted=self.fitted)
        rows = np.full((self.n_held, blank.schema.n_features), np.nan)
        held = self.held[: self.n_held]
        rows[:, columns] = held.rows[:, : len(columns)]
        if self.n_held:
            blank.learn_rows(blank.schema, replace(held, rows=rows, labels=codes[held.labels]), 1)
        return blank

    def batch_of(self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray | None) -> Batch:
        if self.settings.channel.counted_bins:
            raise ValueError(
                "This model has learnt counts, and takes no rows. Train a model on each, and merge "
                "the models."
            )
        return Batch(rows, codes, weights, self.settings.channel)

    def become(self, other: Self) -> None:
        """Take over all the fields of a widened copy, in one step."""
        vars(self).update({item.name: getattr(other, item.name) for item in fields(other)})

    def learn_rows(self, schema: Schema, batch: Batch, threads: int) -> None:
        """Learn checked rows that bring no new class or column. `schema` may add categories."""
        batch = replace(batch, channel=self.settings.channel)  # which may have widened
        if self.is_warming_up:
            n_taken = self._hold_for_warm_up(batch, schema)
            batch = batch[n_taken:]
            if self.n_held < self.budget.warm_up:
                return
            self._with_held_rows(threads)  # builds the engine, and ends the warm-up
        assert self.engine
        self.schema = schema
        self.predictor = None
        while self.fitted and len(batch):
            n_taken = self._learn_until_restart(batch, threads)
            batch = batch[n_taken:]
        self._feed_engine(batch, threads)

    def _learn_until_restart(self, batch: Batch, threads: int) -> int:
        """Learn and hold rows until the next restart is due. Return how many were taken."""
        n_kept = self.n_kept
        warm_up = self.budget.warm_up
        last_restart, next_restart = rounded_down(n_kept, tuning.RESTART_BITS)
        if n_kept == last_restart and self.fitted <= tuning.RESTARTED_SHARE * n_kept:
            self._restart(threads)
        n_wanted = max(min(next_restart, warm_up) - n_kept, 0)
        batch = batch[:n_wanted]
        self._write_held(batch, n_kept)
        self._feed_engine(batch, threads)
        if self.n_kept >= warm_up:
            self._restart(threads)
            with HeldSignals():
                self.held = no_rows(self.settings)
                self.fitted = 0
        return len(batch)

    def _restart(self, threads: int) -> None:
        """Rebuild the engine from the rows held, unless the erased ones were most of some class."""
        assert self.engine
        held = self.held[: self.n_kept]
        if not self.engine.is_mostly_from(held):
            return
        engine = Engine.start(self.settings, self.budget, held, threads)
        engine.position += self.fitted
        with HeldSignals():
            self.engine = engine
            self.late = Waiting()

    def _feed_engine(self, batch: Batch, threads: int) -> None:
        """Give rows to the engine, after the warm-up."""
        while self.late.values and len(batch):
            n_taken = self._learn_without_late(batch[:BLOCK_ROWS], threads)
            batch = batch[n_taken:]
        assert self.engine
        self.engine.learn(batch, threads)

    def _learn_without_late(self, batch: Batch, threads: int) -> int:
        """Learn rows with the waiting columns masked, until some of those are ready to join.

        If some are ready now, they join instead. Return the number of rows taken.
        """
        assert self.engine
        start = self.n_seen
        late = self.late
        n_rows = late.rows_until_due(batch.rows, start)
        if not n_rows:
            units = {j: units_of(values) for j, values in late.ready().items()}
            engine = self.engine.copy(self.settings, self.budget, self.engine.growers, None, units)
            self.late = late.without(units, start)
            self.engine = engine
            return 0
        masked = batch.rows[:n_rows].copy()
        masked[:, list(late.values)] = np.nan
        try:
            self.engine.learn(replace(batch[:n_rows], rows=masked), threads)
        finally:  # an interrupt may have left some of the rows unlearnt
            for j in late.values:
                values = batch.rows[: self.n_seen - start, j]
                late.collect(j, values[~np.isnan(values)].tolist())
        return n_rows

    def _hold_for_warm_up(self, batch: Batch, schema: Schema) -> int:
        """Copy as many rows as the warm-up still needs, and return how many that is."""
        n_rows = min(len(batch), self.budget.warm_up - self.n_held)
        self._write_held(batch[:n_rows], self.n_held)
        self.schema = schema
        self.n_held += n_rows
        self.predictor = None
        return n_rows

    def _write_held(self, batch: Batch, start: int) -> None:
        """Write rows into `held[start:]`, which doubles in length when it is full."""
        held = self.held
        stop = start + len(batch)
        if stop > len(held):
            capacity = max(stop, min(2 * start, self.budget.warm_up))
            rows = resized(held.rows, capacity)
            labels = resized(held.labels, capacity)
            weights = None if held.weights is None else resized(held.weights, capacity)
            held = self.batch_of(rows, labels, weights)
        if batch.weights is not None and held.weights is None:
            held = replace(held, weights=np.ones(len(held)))
        if held.weights is not None:
            held.weights[start:stop] = 1 if batch.weights is None else batch.weights
        held.rows[start:stop] = batch.rows
        held.labels[start:stop] = batch.labels
        self.held = held

    def _rebuild_points(self) -> tuple[int, int]:
        """Give the last and the next number of held rows from which a provisional engine starts."""
        return rounded_down(self.n_held, tuning.START_BITS)

    def _is_behind(self) -> bool:
        engine = self.engine
        return engine is None or engine.position < self.n_held or engine.source.is_behind

    def _caught_up(self, threads: int = 1) -> Engine:
        """Give the engine, once it has every row and its source has done any deferred fit."""
        engine = self._with_held_rows(threads)
        engine.source.catch_up(engine.trees, threads)
        return engine

    def _with_held_rows(self, threads: int) -> Engine:
        """Build the engine, or bring it up to the held rows. If they fill the warm-up, it ends."""
        if self.engine and self.engine.position >= self.n_held:
            return self.engine
        is_final = self.n_held == self.budget.warm_up
        last_rebuild, _ = self._rebuild_points()
        n_first = self.n_held if is_final else last_rebuild  # the rows that the engine starts from
        engine = self.engine
        self.engine = None  # an interrupt must not leave a half-trained one behind
        if engine is None or engine.position < n_first:
            del engine  # so that two are never in memory together
            engine = Engine.start(self.settings, self.budget, self.held[:n_first], threads)
        engine.learn(self.held[engine.position : self.n_held], threads)
        held = no_rows(self.settings) if is_final else self.held
        self.engine = engine
        self.held = held
        if is_final:
            self.n_held = 0
        return engine


def no_rows(settings: Settings) -> Batch:
    """Give an empty batch with the stream's columns and channel."""
    rows = np.empty((0, len(settings.categorical)))
    return Batch(rows, np.empty(0, np.int32), None, settings.channel)
