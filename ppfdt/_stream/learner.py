"""One stream's model: its columns and classes, the rows held back at the start, and its engine."""

import copy
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.blocks import blocks, by_rows
from ppfdt._input.checks import refuse_infinity
from ppfdt._input.choice import EVERY_ROW, Choice
from ppfdt._input.labels import Labels
from ppfdt._input.names import listed_columns
from ppfdt._input.schema import Schema
from ppfdt._input.tables import is_sparse
from ppfdt._kernels.arrays import resized
from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import SharedLock
from ppfdt._priors.base import Batch
from ppfdt._scoring.batches import Job
from ppfdt._scoring.foreign import facing
from ppfdt._scoring.predictor import Predictor
from ppfdt._stream import budget as budgets
from ppfdt._stream.budget import MB, Budget, held_row_bytes, plan
from ppfdt._stream.engine import Engine, rebuilds
from ppfdt._stream.late import BLOCK_ROWS, Arrivals, Units, Waiting, first_values, units_of
from ppfdt._stream.mismatch import refuse_unsampled, warn_of_narrow_columns
from ppfdt._stream.sampled import engine_for
from ppfdt._stream.settings import Settings, column_noise, cut_offsets, resolve
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

Result = TypeVar("Result")


@dataclass(eq=False)
class Learner:
    """Learns batches one at a time, and lets many threads read in between.

    The first `budget.warm_up` rows are held back, and the engine is built from all of them
    together. Until then `engine` is provisional: made when someone reads, from the held rows
    alone, so that reading leaves no trace.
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

    def __post_init__(self) -> None:
        self._lock, self._warned = SharedLock(), False
        self._faced: tuple[Predictor, str, Predictor] | None = None  # the last of `facing`

    @classmethod
    def create(cls, given: Mapping[str, Any], schema: Schema, labels: Labels, seed: int) -> Self:
        settings = resolve(given, schema, labels, seed)
        return cls(dict(given), schema, labels, settings, plan(settings), no_rows(settings))

    @property
    def n_seen(self) -> int:
        held, engine, predictor = self.n_held, self.engine, self.predictor
        return held or (engine.position if engine else predictor.record.rows if predictor else 0)

    @property
    def members(self) -> list["Learner"]:
        """As a committee's."""
        return [self]

    @property
    def scoring_only(self) -> bool:
        return bool(self.predictor and not self.n_held and not self.engine)

    def learn(
        self, X: Any, y: Any, threads: int, classes: Any = None, choice: Choice = EVERY_ROW
    ) -> None:
        """Learn the chosen rows. `classes` declares every class."""
        self._lock.write(self._learn, X, y, threads, classes, choice)

    def learn_encoded(
        self,
        schema: Schema,
        rows: np.ndarray,
        codes: np.ndarray,
        threads: int,
        labels: Labels | None = None,
    ) -> None:
        """Learn some of the rows and codes that `extend` gave, with its schema and its labels."""
        known = schema, labels or self.labels, self.schema.empty
        self._lock.write(self._learn_encoded, *known, self._batch(rows, codes, None), threads)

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
            job = Job(X, bool(noisy), threads, self.schema, self.labels.classes)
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
            return min(budgets.least_cap(self.settings, megabytes), cap)
        growers = self.inspect(lambda engine: engine.growers)
        spare = budgets.spare_bytes(self.budget, growers) * len(growers) / MB
        return min(max(megabytes, cap - spare), cap)

    def lower_cap(self, megabytes: float | None) -> None:
        """Take a cap from `cap_near`. After the warm-up only the trees give up room."""
        if megabytes != self.settings.max_memory_mb:
            self._lock.write(self._lower_cap, megabytes)

    def memory_bytes(self) -> int:
        if self.scoring_only:
            return self.read(Predictor.memory_bytes)
        return self.inspect(lambda own: own.memory_bytes()) + self.n_held * held_row_bytes(
            self.settings
        )

    def copy(self) -> Self:
        """Give a learner that goes on apart from this one."""
        return self._with(self.settings, self.engine.growers if self.engine else [])

    def widen(self, blank: Self, columns: Sequence[int], codes: np.ndarray, units: Units) -> Self:
        """Give a copy with the columns and classes of a learner that has seen no row.

        The present ones move to these places. After the warm-up, classes keep their order, columns
        keep their places, and `units` are those of the columns that now begin to count.
        """
        blank._warned = self._warned
        if self.engine and not self.n_held:
            growers = self.engine.growers
            engine = self.engine.copy(blank.settings, blank.budget, growers, codes, units)
            return replace(blank, engine=engine, late=self.late)
        rows = np.full((self.n_held, blank.schema.n_features), np.nan)
        held = self.held[: self.n_held]
        rows[:, columns] = held.rows[:, : len(columns)]
        if self.n_held:
            blank._learn_rows(blank.schema, replace(held, rows=rows, labels=codes[held.labels]), 1)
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

    def lend_grower(self) -> tuple[Grower, int] | None:
        """Lend a grower that needs no engine, and say how many unweighted rows it is good for.

        In the warm-up those rows must be given to `learn` too, after `take_back`.
        """
        settings = self.settings
        if settings.restored or settings.adapt_to_drift or settings.bagged or settings.undoes_flips:
            return None
        stop = min(self._rebuilds()[1], self.budget.warm_up) if self.n_held else 2**62
        grower, unit = self.inspect(lambda engine: (engine.growers[0], engine.unit))
        return (grower, stop - self.n_held - 1) if unit == 1 else None

    def take_back(self, grower: Grower) -> None:
        if self.engine and self.engine.position != grower.tree.clock:
            self.engine.position, self.predictor = grower.tree.clock, None

    def _with(self, settings: Settings, growers: list[Grower]) -> Self:
        engine = None
        if self.engine and not self.n_held:
            engine = self.engine.copy(settings, self.budget, growers)
        held, late = self.held[np.arange(self.n_held)], copy.deepcopy(self.late)
        return replace(self, settings=settings, held=held, engine=engine, predictor=None, late=late)

    def _lower_cap(self, megabytes: float) -> None:
        given, cap = {**self.given, "max_memory_mb": megabytes}, self.settings.max_memory_mb
        settings = replace(self.settings, max_memory_mb=megabytes)
        if self.n_held:
            twin = type(self)(given, self.schema, self.labels, settings, plan(settings), self.held)
            twin._warned, twin.held, held = True, no_rows(settings), self.held[: self.n_held]
            twin._learn_rows(self.schema, held, 1)
            self.budget, self.held, self.n_held = twin.budget, twin.held, twin.n_held
            self.engine = twin.engine
        else:
            assert self.engine
            assert cap
            growers = self.engine.growers
            room = budgets.tree_room(self.budget, growers[0])
            room -= int((cap - megabytes) * MB / len(growers))
            budget = budgets.with_trees(self.budget, room, growers[0].unit_bytes())
            assert budget
            self.budget, self.engine = budget, self.engine.copy(settings, budget, growers)
        self.given, self.settings, self.predictor = given, settings, None

    def _batch(self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray | None) -> Batch:
        return Batch(rows, codes, weights, self.settings.channel)

    def _learn(self, X: Any, y: Any, threads: int, classes: Any, choice: Choice) -> None:
        known = self.labels if classes is None else self.labels.declaring(classes)
        order, weights = choice
        if order is None and (type(X) is np.ndarray or not is_sparse(X)):
            schema, rows = self.schema.extend(X)
            labels, codes = known.extend(y, len(rows))
            self._learn_table(X, schema, labels, self._batch(rows, codes, weights), threads)
            return
        table = by_rows(X)
        labels, codes = known.extend(y, table.shape[0])
        self.blank(self.schema, labels)
        if self.n_seen:  # a new learner is dropped if a block is refused
            self._check_blocks(table)
        try:
            for places, block in blocks(table, order):
                schema, rows = self.schema.extend(block)
                own = None if weights is None else weights[places]
                batch = self._batch(rows, codes[places], own)
                self._learn_table(block, schema, labels, batch, threads)
        except ValueError:
            self._check_blocks(table)  # to name the row by its place in X
            raise

    def _check_blocks(self, table: Any) -> None:
        for places, block in blocks(table):
            if len(rows := self.schema.encode(block)):
                refuse_infinity(rows, self.schema, places.start)
                refuse_unsampled(rows, self.settings.channel)

    def _learn_table(
        self, X: Any, schema: Schema, labels: Labels, batch: Batch, threads: int
    ) -> None:
        before, start, empty = self.schema, self.n_seen, self.schema.empty
        if not start and schema.infers_kinds and not self.settings.channel.sampling:
            # A column's kind is settled by its first value, whatever else the first batch shows.
            listed = listed_columns(
                self.given["categorical_features"], schema.keys, schema.n_features
            )
            empty = frozenset(range(schema.n_features)) - listed - schema.public
        try:
            self._learn_encoded(schema, labels, empty, batch, threads)
        except KeyboardInterrupt:
            if schema.rare and self.n_seen > start:  # those not learnt will be counted again
                learnt = before.extend(by_rows(X)[: self.n_seen - start])[0]
                self.schema = learnt.with_empty(self.schema.empty)
            raise

    def _learn_encoded(
        self, schema: Schema, labels: Labels, empty: Set[int], batch: Batch, threads: int
    ) -> None:
        """Learn a batch, or refuse all of it. The `empty` columns have had no value before it."""
        if self.scoring_only:
            raise ValueError("This model was saved for scoring only, so it cannot learn more.")
        if not len(batch):
            return
        refuse_infinity(batch.rows, schema)
        refuse_unsampled(batch.rows, self.settings.channel)
        if labels is not self.labels or empty or schema.empty:
            firsts = first_values(batch.rows, empty)
            arrivals = Arrivals.find(schema, labels, firsts, self.labels, batch.labels)
            self._learn_arrivals(arrivals, batch, threads)
        else:
            self._learn_rows(schema, batch, threads)

    def _learn_arrivals(self, arrivals: Arrivals, batch: Batch, threads: int) -> None:
        """Widen the model at each row that brings something new, so that batches cannot matter."""
        starts, last = sorted({0, *arrivals.rows(len(batch))}), len(batch) - 1
        final = self._fitting(*arrivals.after(last))
        while starts:
            start = starts.pop(0)
            self._widen_to(*arrivals.after(start))
            # Rows that are held back can be widened all at once, if as many will be.
            if (self.n_held or not self.engine) and final.budget.warm_up == self.budget.warm_up:
                held = [at for at in starts if at - start < self.budget.warm_up - self.n_held]
                starts = starts[len(held) :]
            stop = starts[0] if starts else len(batch)
            schema, labels = arrivals.after(stop - 1)
            self._widen_to(schema, labels)
            own = arrivals.codes(stop - 1)[batch.labels[start:stop]]
            self._learn_rows(schema, replace(batch[start:stop], labels=own), threads)

    def _fitting(self, schema: Schema, labels: Labels) -> Self:
        """Give this learner if its settings hold for these columns and classes, or a blank one."""
        old, same_noise = self.schema, schema.empty == self.schema.empty or not self.given["noise"]
        if len(labels.classes) != self.settings.classes or schema.categorical != old.categorical:
            return self.blank(schema, labels)
        if same_noise or np.array_equal(
            column_noise(self.given["noise"], schema).variance, self.settings.channel.variance
        ):
            return self
        return self.blank(schema, labels)

    def _widen_to(self, schema: Schema, labels: Labels) -> None:
        begun = sorted(self.schema.empty - schema.empty) if self.engine and not self.n_held else []
        if (twin := self._fitting(schema, labels)) is not self:
            units = {j: (0.0, 1.0) for j in begun if j in schema.categories}
            twin = self.widen(twin, range(schema.n_features), labels.codes_of(self.labels), units)
        with HeldSignals():
            self._become(twin)
            self.schema, self.labels = schema, labels
            for j in begun:
                if j not in schema.categories:
                    self.late.enter(j, self.n_seen)

    def _become(self, twin: Self) -> None:
        vars(self).update({each.name: getattr(twin, each.name) for each in fields(twin)})

    def _learn_rows(self, schema: Schema, batch: Batch, threads: int) -> None:
        batch = self._batch(batch.rows, batch.labels, batch.weights)  # the channel may have widened
        if self.n_held or self.engine is None:
            batch = batch[self._hold(batch, schema) :]
            if self.n_held < self.budget.warm_up:
                return
            self._with_held_rows(threads)
        assert self.engine
        self.schema, self.predictor = schema, None
        while self.late.values and len(batch):
            batch = batch[self._learn_without_late(batch[:BLOCK_ROWS], threads) :]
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
        start, held = self.n_held, self.held
        stop = min(start + len(batch), self.budget.warm_up)
        if stop > len(held):
            room = min(max(stop, 2 * start), self.budget.warm_up)
            weights = None if held.weights is None else resized(held.weights, room)
            held = self._batch(resized(held.rows, room), resized(held.labels, room), weights)
        if batch.weights is not None and held.weights is None:
            held = replace(held, weights=np.ones(len(held)))
        if held.weights is not None:
            held.weights[start:stop] = 1 if batch.weights is None else batch.weights[: stop - start]
        held.rows[start:stop] = batch.rows[: stop - start]
        held.labels[start:stop] = batch.labels[: stop - start]
        if stop.bit_length() > start.bit_length() and not self._warned:
            self._warned = warn_of_narrow_columns(held.rows[:stop], batch.channel, schema)
        self.schema, self.held, self.n_held, self.predictor = schema, held, stop, None
        return stop - start

    def _rebuilds(self) -> tuple[int, int]:
        return rebuilds(self.n_held, 3 if self.settings.replayed else 4)

    def _is_behind(self) -> bool:
        return self.engine is None or self.engine.position < self.n_held or self.engine.is_behind

    def _caught_up(self, threads: int = 1) -> Engine:
        engine = self._with_held_rows(threads)
        engine.catch_up(threads)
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
            start = engine_for(self.settings).start
            engine = start(self.settings, self.budget, self.held[:rows], threads)
        engine.learn(self.held[engine.position : self.n_held], threads)
        held = no_rows(self.settings) if is_final else self.held
        self.engine, self.held, self.n_held = engine, held, 0 if is_final else self.n_held
        return engine


def no_rows(settings: Settings) -> Batch:
    rows = np.empty((0, len(settings.categorical)))
    return Batch(rows, np.empty(0, np.int32), None, settings.channel)
