"""One stream's model: its columns and classes, the rows held back at the start, and its engine."""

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
    """Takes checked batches, on one thread at a time.

    The first `budget.warm_up` rows are held back, and the engine is built from all of them
    together. Until then `engine` is made only when someone reads. It starts from a round number of
    the held rows and streams the others, so that reading leaves no trace.

    `forget_rows` ends the warm-up early. A plain tree owes much to its start, which needs many
    rows at hand. So one that was `fitted` on few holds back the next rows as it learns them, and
    starts again from those as they grow, until they would have filled the warm-up.
    """

    given: Mapping[str, Any]  # the estimator's parameters
    schema: Schema
    labels: Labels
    settings: Settings
    budget: Budget
    held: Batch  # with room to spare
    n_held: int = 0  # 0 once the warm-up is over
    engine: Engine | None = None
    predictor: Predictor | None = None  # from a file or from the engine, until the next row
    late: Waiting = field(default_factory=Waiting)  # number columns that were empty in the warm-up
    category_rows: CategoryRows = field(
        default_factory=dict
    )  # of the categories, in the rows learnt
    fitted: int = 0  # the rows before those now in `held`, while another start is to come

    @classmethod
    def create(cls, given: Mapping[str, Any], schema: Schema, labels: Labels, seed: int) -> Self:
        settings = resolve(given, schema, labels, seed)
        return cls(dict(given), schema, labels, settings, plan(settings), no_rows(settings))

    @property
    def n_seen(self) -> int:
        held, engine, predictor = self.n_held, self.engine, self.predictor
        return held or (
            engine.position if engine else predictor.stream_stats.rows if predictor else 0
        )

    @property
    def n_kept(self) -> int:
        """The rows in `held`, for the first start or the second."""
        return self.n_seen - self.fitted if self.fitted else self.n_held

    @property
    def is_warming_up(self) -> bool:
        return bool(self.n_held) or self.engine is None

    def blank(self, schema: Schema, labels: Labels) -> Self:
        """Give a stream like this one that has seen no row. It refuses what would not fit."""
        settings = resolve(self.given, schema, labels, self.settings.seed)
        budget, settings = plan(settings), replace(settings, tree_ids=self.settings.tree_ids)
        return type(self)(self.given, schema, labels, settings, budget, no_rows(settings))

    def widen(self, blank: Self, columns: Sequence[int], codes: np.ndarray, units: Units) -> Self:
        """Give a copy with the columns and classes of a stream that has seen no row.

        The present ones move to these places. After the warm-up, classes keep their order, columns
        keep their places, and `units` are those of the columns that now begin to count.
        """
        blank.category_rows = {columns[j]: own for j, own in self.category_rows.items()}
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

    def become(self, twin: Self) -> None:
        """Take over the fields of a widened copy."""
        vars(self).update({each.name: getattr(twin, each.name) for each in fields(twin)})

    def learn_rows(self, schema: Schema, batch: Batch, threads: int) -> None:
        """Learn checked rows that bring no new class or column."""
        batch = replace(batch, channel=self.settings.channel)  # which may have widened
        if self.is_warming_up:
            batch = batch[self._hold(batch, schema) :]
            if self.n_held < self.budget.warm_up:
                return
            self._with_held_rows(threads)
        assert self.engine
        self.schema, self.predictor = schema, None
        while self.fitted and len(batch):
            batch = batch[self._learn_and_keep(batch, threads) :]
        self._pass_on(batch, threads)

    def _learn_and_keep(self, batch: Batch, threads: int) -> int:
        """Learn rows until another start is due, and hold them back for it. Count them."""
        kept, warm_up = self.n_kept, self.budget.warm_up
        last, due = rounded_down(kept, tuning.RESTART_BITS)
        if kept == last and self.fitted <= tuning.RESTARTED_SHARE * kept:
            self._start_again(threads)
        batch = batch[: max(min(due, warm_up) - kept, 0)]
        self._keep(batch, kept)
        self._pass_on(batch, threads)
        if self.n_kept >= warm_up:
            self._start_again(threads)
            with HeldSignals():
                self.held = no_rows(self.settings)
                self.fitted = 0
        return len(batch)

    def _start_again(self, threads: int) -> None:
        """Build from the rows held, unless the forgotten ones were most of some class."""
        assert self.engine
        held = self.held[: self.n_kept]
        if not self.engine.knows_little_beyond(held):
            return
        engine = Engine.start(self.settings, self.budget, held, threads)
        engine.position += self.fitted
        with HeldSignals():
            self.engine = engine
            self.late = Waiting()

    def _pass_on(self, batch: Batch, threads: int) -> None:
        """Give rows to the engine, after the warm-up."""
        while self.late.values and len(batch):
            batch = batch[self._learn_without_late(batch[:BLOCK_ROWS], threads) :]
        assert self.engine
        self.engine.learn(batch, threads)

    def _learn_without_late(self, batch: Batch, threads: int) -> int:
        """Learn rows until some waiting columns are ready, or else let those join. Count them."""
        assert self.engine
        start, late = self.n_seen, self.late
        if not (count := late.rows_until_due(batch.rows, start)):
            units = {j: units_of(values) for j, values in late.ready().items()}
            engine = self.engine.copy(self.settings, self.budget, self.engine.growers, None, units)
            self.engine, self.late = engine, late.without(units, start)
            return 0
        rows = batch.rows[:count].copy()
        rows[:, list(late.values)] = np.nan
        try:
            self.engine.learn(replace(batch[:count], rows=rows), threads)
        finally:
            for j in late.values:
                values = batch.rows[: self.n_seen - start, j]
                late.collect(j, values[~np.isnan(values)].tolist())
        return count

    def _hold(self, batch: Batch, schema: Schema) -> int:
        """Copy as many rows as the warm-up still needs, and return how many that is."""
        count = min(len(batch), self.budget.warm_up - self.n_held)
        self._keep(batch[:count], self.n_held)
        self.schema, self.n_held, self.predictor = schema, self.n_held + count, None
        return count

    def _keep(self, batch: Batch, start: int) -> None:
        """Write rows into `held` from a place on. What is there before it stays."""
        held, stop = self.held, start + len(batch)
        if stop > len(held):
            room = max(stop, min(2 * start, self.budget.warm_up))
            weights = None if held.weights is None else resized(held.weights, room)
            held = self.batch_of(resized(held.rows, room), resized(held.labels, room), weights)
        if batch.weights is not None and held.weights is None:
            held = replace(held, weights=np.ones(len(held)))
        if held.weights is not None:
            held.weights[start:stop] = 1 if batch.weights is None else batch.weights
        held.rows[start:stop] = batch.rows
        held.labels[start:stop] = batch.labels
        self.held = held

    def _rebuilds(self) -> tuple[int, int]:
        return rounded_down(self.n_held, tuning.START_BITS)

    def _is_behind(self) -> bool:
        engine = self.engine
        return engine is None or engine.position < self.n_held or engine.source.is_behind

    def _caught_up(self, threads: int = 1) -> Engine:
        engine = self._with_held_rows(threads)
        engine.source.catch_up(engine.trees, threads)
        return engine

    def _with_held_rows(self, threads: int) -> Engine:
        """Bring the engine up to the held rows. If they are all there, the warm-up ends."""
        if self.engine and self.engine.position >= self.n_held:
            return self.engine
        is_final = self.n_held == self.budget.warm_up
        rows = self.n_held if is_final else self._rebuilds()[0]
        engine, self.engine = self.engine, None  # an interrupt must not leave half of it behind
        if engine is None or engine.position < rows:
            del engine  # so that two are never in memory together
            engine = Engine.start(self.settings, self.budget, self.held[:rows], threads)
        engine.learn(self.held[engine.position : self.n_held], threads)
        held = no_rows(self.settings) if is_final else self.held
        self.engine, self.held, self.n_held = engine, held, 0 if is_final else self.n_held
        return engine


def no_rows(settings: Settings) -> Batch:
    rows = np.empty((0, len(settings.categorical)))
    return Batch(rows, np.empty(0, np.int32), None, settings.channel)
