"""One stream's model: its columns and classes, the rows held back at the start, and its engine."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.choice import EVERY_ROW, Choice
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._input.sightings import Sightings, all_common, without_rare_names
from ppfdt._kernels.arrays import resized
from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import SharedLock
from ppfdt._learning import intake, tuning
from ppfdt._learning.budget import MB, Budget, held_row_bytes
from ppfdt._learning.engine import Engine
from ppfdt._learning.late import BLOCK_ROWS, Units, Waiting, units_of
from ppfdt._learning.loan import Loan
from ppfdt._learning.plan import least_cap, plan, spare_bytes, tree_room, with_trees
from ppfdt._learning.settings import Settings, column_noise, cut_offsets, resolve
from ppfdt._learning.sources import source_for
from ppfdt._learning.sources.base import rounded_down
from ppfdt._priors.base import Batch
from ppfdt._scoring.batches import Job
from ppfdt._scoring.foreign import facing
from ppfdt._scoring.predictor import Predictor
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

Result = TypeVar("Result")


@dataclass(eq=False)
class Learner:
    """Learns batches one at a time, and lets many threads read in between.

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
    sightings: Sightings = field(default_factory=dict)  # of the categories, in the rows learnt
    fitted: int = 0  # the rows before those now in `held`, while another start is to come

    def __post_init__(self) -> None:
        self._lock = SharedLock()
        self._faced: tuple[Predictor, str, Predictor] | None = None  # the last of `facing`
        self._scored: tuple[Schema, Sightings, Schema] | None = None  # of `scoring_schema`

    @classmethod
    def create(cls, given: Mapping[str, Any], schema: Schema, labels: Labels, seed: int) -> Self:
        settings = resolve(given, schema, labels, seed)
        return cls(dict(given), schema, labels, settings, plan(settings), no_rows(settings))

    @property
    def n_seen(self) -> int:
        held, engine, predictor = self.n_held, self.engine, self.predictor
        return held or (engine.position if engine else predictor.record.rows if predictor else 0)

    @property
    def n_kept(self) -> int:
        """The rows in `held`, for the first start or the second."""
        return self.n_seen - self.fitted if self.fitted else self.n_held

    @property
    def is_warming_up(self) -> bool:
        return bool(self.n_held) or self.engine is None

    @property
    def members(self) -> list["Learner"]:
        """As a committee's."""
        return [self]

    @property
    def scoring_schema(self) -> Schema:
        """The columns as they are scored and shown: without the categories that few rows have."""
        schema, sightings, last = self.schema, self.sightings, self._scored
        if not last or last[0] is not schema or last[1] != sightings:
            last = schema, sightings, without_rare_names(sightings, schema)
            self._scored = last
        return last[2]

    @property
    def scoring_only(self) -> bool:
        return bool(self.predictor and not self.n_held and not self.engine)

    def learn(
        self,
        X: Any,
        y: Any,
        threads: int,
        classes: Any = None,
        choice: Choice = EVERY_ROW,
        channel: Channel | None = None,
    ) -> None:
        """Learn the chosen rows. `classes` declares every class.

        `channel` is the one that the rows came through, if that is only like the learner's.
        """
        self._lock.write(intake.learn, self, X, y, threads, classes, choice, channel)

    def check(self, schema: Schema, labels: Labels, rows: np.ndarray, codes: np.ndarray) -> None:
        """Refuse encoded rows as `learn` would."""
        intake.check(self, schema, labels, self.batch_of(rows, codes, None))

    def learn_encoded(
        self,
        schema: Schema,
        rows: np.ndarray,
        codes: np.ndarray,
        threads: int,
        labels: Labels | None = None,
    ) -> None:
        """Learn some checked rows and codes that `extend` gave, with its schema and its labels."""
        known = schema, labels or self.labels, self.schema.empty
        batch = self.batch_of(rows, codes, None)
        self._lock.write(intake.learn_encoded, self, *known, batch, threads)

    def forget_rows(self, threads: int) -> None:
        """Keep only statistics of the rows so far. No prediction changes, and more may follow."""
        self._lock.write(self._forget_rows, threads)

    def count_every_row(self) -> None:
        """Until the next row, answer from every row, though the engine would let some wait."""
        if not source_for(self.settings).feeds_trees and not self.scoring_only:
            self._lock.write(self._count_every_row, 1)

    def blank(self, schema: Schema, labels: Labels) -> Self:
        """Give a learner like this one that has seen no row. It refuses what would not fit."""
        settings = resolve(self.given, schema, labels, self.settings.seed)
        budget, settings = plan(settings), replace(settings, tree_ids=self.settings.tree_ids)
        return type(self)(self.given, schema, labels, settings, budget, no_rows(settings))

    def use_schema(self, schema: Schema) -> None:
        """Take the same columns, with the categories of a caller that encodes its own rows."""
        self.schema = schema

    def read(self, action: Callable[[Predictor], Result], threads: int = 1) -> Result:
        """Call `action` on a predictor that has learnt every row, and stays still meanwhile."""

        def refresh() -> None:
            self.predictor = self._caught_up(threads).freeze()

        def act() -> Result:
            assert self.predictor
            return action(self.predictor)

        return self._lock.read(lambda: self.predictor is None, refresh, act)

    def inspect(self, action: Callable[[Engine], Result]) -> Result:
        """As `read`, but on the engine. A model for scoring only has none."""
        current = self._caught_up
        return self._lock.read(self._is_behind, current, lambda: action(current()))

    def score(
        self, method: Callable[[Job, Predictor], Result], X: Any, noisy: bool | Noise, threads: int
    ) -> Result:
        def run(predictor: Predictor) -> Result:
            job = Job(X, bool(noisy), threads, self.scoring_schema, self.labels.classes)
            return method(job, self.facing(predictor, noisy))

        return self.read(run, threads)

    def facing(
        self, predictor: Predictor, noisy: bool | Noise | None, channel: Channel | None = None
    ) -> Predictor:
        """Give the predictor that is being read, for rows with this noise. True is its own."""
        if type(noisy) is bool or noisy is self.given["noise"] or noisy == self.given["noise"]:
            return predictor
        name, last = noisy.fingerprint if noisy else "", self._faced
        if not last or last[0] is not predictor or last[1] != name:
            channel = channel or column_noise(noisy, self.schema)
            known = self.settings.categorical, cut_offsets(self.given, channel)
            self._faced = last = predictor, name, facing(predictor, channel, *known)
        return last[2]

    def cap_near(self, megabytes: float) -> float:
        """Give the nearest cap that is no higher than the present one, and that loses no split."""
        cap = self.settings.max_memory_mb
        assert cap
        if self.n_held:
            return min(least_cap(self.settings, megabytes), cap)
        growers = self.inspect(lambda engine: engine.growers)
        spare = spare_bytes(self.budget, growers) * len(growers) / MB
        return min(max(megabytes, cap - spare), cap)

    def lower_cap(self, megabytes: float | None) -> None:
        """Take a cap from `cap_near`. After the warm-up only the trees give up room."""
        if megabytes != self.settings.max_memory_mb:
            self._lock.write(self._lower_cap, megabytes)

    def memory_bytes(self) -> int:
        if self.scoring_only:
            return self.read(Predictor.memory_bytes)
        held_bytes = self.n_kept * held_row_bytes(self.settings)
        return self.inspect(lambda own: own.memory_bytes()) + held_bytes

    def copy(self) -> Self:
        """Give a learner that goes on apart from this one."""
        return self._with(self.settings, self.engine.growers if self.engine else [])

    def widen(self, blank: Self, columns: Sequence[int], codes: np.ndarray, units: Units) -> Self:
        """Give a copy with the columns and classes of a learner that has seen no row.

        The present ones move to these places. After the warm-up, classes keep their order, columns
        keep their places, and `units` are those of the columns that now begin to count.
        """
        blank.sightings = self.sightings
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

    def part(self, tree_ids: tuple[int, ...]) -> Self:
        """Give a learner for only some of the trees of this one, which has seen no row."""
        return self._with(replace(self.settings, tree_ids=tree_ids), [])

    def merge(self, others: Sequence[Self]) -> Self:
        """Join parts that have learnt the same rows. This one must have the first tree."""
        parts = [self, *others]
        engines = [part.inspect(lambda own: own) for part in parts if not part.n_held]
        growers: dict[int, Grower] = {}
        for engine in engines:
            growers |= zip(engine.settings.tree_ids, engine.growers, strict=True)
        ids = tuple(sorted({tree for part in parts for tree in part.settings.tree_ids}))
        settings = replace(self.settings, tree_ids=ids)
        return self._with(settings, [growers[tree] for tree in ids if growers])

    def last_engine(self, threads: int) -> Engine:
        """Give the engine with every row, before the work that its source may have put off."""
        return self._lock.write(self._with_held_rows, threads)

    def lend(self) -> Loan | None:
        """Lend the tree, unless it needs its engine for every row."""
        stop = min(self._rebuilds()[1], self.budget.warm_up) if self.n_held else 2**62
        return self.inspect(lambda engine: engine.lend(stop - self.n_held - 1))

    def take_back(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Note what the tree has learnt on loan. In the warm-up, `learn` must have it too."""
        assert self.engine
        self.engine.note(self.batch_of(rows, codes, None))
        self.predictor = None

    def batch_of(self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray | None) -> Batch:
        return Batch(rows, codes, weights, self.settings.channel)

    def become(self, twin: Self) -> None:
        """Take over the state of a widened copy, and keep the lock."""
        vars(self).update({each.name: getattr(twin, each.name) for each in fields(twin)})

    def learn_rows(self, schema: Schema, batch: Batch, threads: int) -> None:
        """Learn checked rows that bring no new class or column. The caller holds the lock."""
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

    def _with(self, settings: Settings, growers: list[Grower]) -> Self:
        engine = None
        if self.engine and not self.n_held:
            engine = self.engine.copy(settings, self.budget, growers)
        held, late = self.held[np.arange(self.n_kept)], copy.deepcopy(self.late)
        return replace(self, settings=settings, held=held, engine=engine, predictor=None, late=late)

    def _count_every_row(self, threads: int) -> None:
        engine = self._with_held_rows(threads)
        if engine.source.count_every_row(engine.position):
            self.predictor = None

    def _forget_rows(self, threads: int) -> None:
        self._count_every_row(threads)
        engine = self._caught_up(threads)
        with HeldSignals():
            self.schema = self.scoring_schema
            self.sightings = all_common(self.schema)
            starts_by_levels = self.settings.replayed and not self.settings.adapt_to_drift
            is_few = self.n_held <= tuning.RESTARTED_SHARE * self.budget.warm_up
            self.fitted = self.n_held if starts_by_levels and is_few else 0
            self.held = no_rows(self.settings)
            self.n_held = 0
            self.late.values = {column: [] for column in self.late.values}
            engine.forget_rows(self.schema)
            self.predictor = engine.freeze()

    def _lower_cap(self, megabytes: float) -> None:
        given, cap = {**self.given, "max_memory_mb": megabytes}, self.settings.max_memory_mb
        settings = replace(self.settings, max_memory_mb=megabytes)
        if self.n_held:
            twin = type(self)(given, self.schema, self.labels, settings, plan(settings), self.held)
            twin.held, held = no_rows(settings), self.held[: self.n_held]
            twin.learn_rows(self.schema, held, 1)
            self.budget, self.held, self.n_held = twin.budget, twin.held, twin.n_held
            self.engine = twin.engine
        else:
            assert self.engine
            assert cap
            growers = self.engine.growers
            room = tree_room(self.budget, growers[0])
            room -= int((cap - megabytes) * MB / len(growers))
            budget = with_trees(self.budget, room, growers[0].unit_bytes())
            assert budget
            self.budget, self.engine = budget, self.engine.copy(settings, budget, growers)
        self.given, self.settings, self.predictor = given, settings, None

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
        return rounded_down(self.n_held, source_for(self.settings).start_bits)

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
