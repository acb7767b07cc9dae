"""What callers do with a stream's model, under a lock: teach it, read it and copy it."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.category_rows import CategoryRows, all_common, without_rare_names
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._input.selection import EVERY_ROW, RowSelection
from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import SharedLock
from ppfdt._learning import intake, releases, tuning
from ppfdt._learning.budget import MB, held_row_bytes
from ppfdt._learning.engine import Engine
from ppfdt._learning.plan import least_cap, plan, spare_bytes, tree_room, with_trees
from ppfdt._learning.row_learner import RowLearner
from ppfdt._learning.settings import Settings, column_noise, cut_offsets
from ppfdt._learning.sources import source_for
from ppfdt._learning.stream import Stream, no_rows
from ppfdt._scoring.batches import ScoringJob
from ppfdt._scoring.foreign import facing
from ppfdt._scoring.predictor import Predictor
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

Result = TypeVar("Result")

NO_NOISY_ROWS = (
    "The model has learnt counts, whose noise no row carries. Score original rows, or pass their "
    "own noise as perturbed."
)


@dataclass(eq=False)
class Learner(Stream):
    """Learns batches one at a time, and lets many threads read in between."""

    def __post_init__(self) -> None:
        self._lock = SharedLock()
        self._faced: tuple[Predictor, str, Predictor] | None = None  # the last of `facing`
        self._scored: tuple[Schema, CategoryRows, Schema] | None = None  # of `scoring_schema`

    @property
    def members(self) -> list["Learner"]:
        """As a committee's."""
        return [self]

    @property
    def scoring_schema(self) -> Schema:
        """The columns as they are scored and shown: without the categories that few rows have."""
        schema, category_rows, last = self.schema, self.category_rows, self._scored
        if not last or last[0] is not schema or last[1] != category_rows:
            last = schema, category_rows, without_rare_names(category_rows, schema)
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
        selection: RowSelection = EVERY_ROW,
        channel: Channel | None = None,
    ) -> None:
        """Learn the chosen rows. `classes` declares every class.

        `channel` is the one that the rows came through, if that is only like the learner's.
        """
        self._lock.write(intake.learn, self, X, y, threads, classes, selection, channel)

    def learn_counts(self, named: Iterable[releases.Named]) -> None:
        """Add noisy counts. The fit waits until the model is read."""
        self._lock.write(releases.add_releases, self, named)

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
        weights: np.ndarray | None = None,
    ) -> None:
        """Learn some checked rows and codes that `extend` gave, with its schema and its labels."""
        known = schema, labels or self.labels, self.schema.empty
        batch = self.batch_of(rows, codes, weights)
        self._lock.write(intake.learn_encoded, self, *known, batch, threads)

    def forget_rows(self, threads: int) -> None:
        """Keep only statistics of the rows so far. No prediction changes, and more may follow."""
        self._lock.write(self._forget_rows, threads)

    def count_every_row(self) -> None:
        """Until the next row, answer from every row, though the engine would let some wait."""
        if not source_for(self.settings).feeds_trees and not self.scoring_only:
            self._lock.write(self._count_every_row, 1)

    def use_schema(self, schema: Schema) -> None:
        """Take the same columns, with more categories or another way to read them."""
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
        self,
        method: Callable[[ScoringJob, Predictor], Result],
        X: Any,
        noisy: bool | Noise,
        threads: int,
    ) -> Result:
        def run(predictor: Predictor) -> Result:
            job = ScoringJob(X, bool(noisy), threads, self.scoring_schema, self.labels.classes)
            return method(job, self.facing(predictor, noisy))

        return self.read(run, threads)

    def facing(
        self, predictor: Predictor, noisy: bool | Noise | None, channel: Channel | None = None
    ) -> Predictor:
        """Give the predictor that is being read, for rows with this noise. True is its own."""
        if noisy is True and self.settings.channel.counted_bins:
            raise ValueError(NO_NOISY_ROWS)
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

    def row_learner(self) -> RowLearner | None:
        """Lend the tree, unless it needs its engine for every row."""
        if self.late.values:
            return None
        stop = min(self._rebuilds()[1], self.budget.warm_up) if self.n_held else 2**62
        return self.inspect(lambda engine: engine.row_learner(stop - self.n_held - 1))

    def note_learnt_rows(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Note what the tree has learnt on loan. In the warm-up, `learn` must have it too."""
        assert self.engine
        self.engine.note(self.batch_of(rows, codes, None))
        self.predictor = None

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
            self.category_rows = all_common(self.schema)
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
