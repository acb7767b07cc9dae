"""`Learner`: one stream's model behind a lock, with all that callers can do with it."""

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
from ppfdt._learning.plan import UnitBytes, least_cap, plan, spare_bytes, tree_room, with_trees
from ppfdt._learning.row_learner import RowLearner
from ppfdt._learning.scoring_mixin import ScoringMixin
from ppfdt._learning.settings import Settings, channel_for, cut_offsets
from ppfdt._learning.sources import source_for
from ppfdt._learning.sources.base import NEVER
from ppfdt._learning.stream import Stream, no_rows
from ppfdt._scoring.foreign import for_channel
from ppfdt._scoring.predictor import Predictor
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

Result = TypeVar("Result")

NO_NOISY_ROWS = (
    "The model has learnt counts, whose noise no row carries. Score original rows, or pass their "
    "own noise as perturbed."
)


@dataclass(eq=False)
class Learner(Stream, ScoringMixin[Predictor]):
    """A thread-safe `Stream`: one thread may learn a batch, or many may read the model.

    Readers get a `Predictor`, which is frozen from the engine at the first read after a batch. A
    learner for scoring only has that predictor and nothing else.
    """

    def __post_init__(self) -> None:
        self._lock = SharedLock()
        # Caches of the last call: the inputs, and then the result.
        self._last_adapted: tuple[Predictor, str, Predictor] | None = None
        self._last_scoring_schema: tuple[Schema, CategoryRows, Schema] | None = None

    @property
    def members(self) -> list["Learner"]:
        """This learner alone, so that callers can treat it as they do a `Committee`."""
        return [self]

    @property
    def scoring_schema(self) -> Schema:
        """The columns as they are scored and shown: without the categories that few rows have."""
        schema = self.schema
        category_rows = self.category_rows
        if self._last_scoring_schema:
            last_schema, last_category_rows, result = self._last_scoring_schema
            if last_schema is schema and last_category_rows == category_rows:
                return result
        result = without_rare_names(category_rows, schema)
        self._last_scoring_schema = schema, category_rows, result
        return result

    @property
    def scoring_only(self) -> bool:
        """Whether it lacks the state to learn more."""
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
        """Encode, check and learn the selected rows of a table. `classes` declares every class.

        `channel` describes the noise that the rows really carry, where a committee has grouped
        that with the learner's own. It serves only to check them.
        """
        self._lock.write(intake.learn, self, X, y, threads, classes, selection, channel)

    def learn_counts(self, named: Iterable[releases.NamedRelease]) -> None:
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
        """Learn rows and label codes that the caller has already encoded and checked.

        `schema` and `labels` are those that their `extend` methods gave with the rows and codes.
        """
        labels = labels or self.labels
        empty = self.schema.empty
        batch = self.batch_of(rows, codes, weights)
        self._lock.write(intake.learn_encoded, self, schema, labels, empty, batch, threads)

    def erase_rows(self, threads: int) -> None:
        """Keep only statistics of the rows so far. No prediction changes, and more may follow."""
        self._lock.write(self._forget_rows, threads)

    def count_every_row(self) -> None:
        """Make a model of sampled rows include those since its last checkpoint, until more come."""
        if not source_for(self.settings).feeds_trees and not self.scoring_only:
            self._lock.write(self._count_every_row, 1)

    def use_schema(self, schema: Schema) -> None:
        """Take the same columns, with more categories or another way to read them."""
        self.schema = schema

    def read(self, action: Callable[[Predictor], Result], threads: int = 1) -> Result:
        """Call `action` on a predictor that has learnt every row. No thread learns meanwhile."""

        def refresh() -> None:
            self.predictor = self._caught_up(threads).freeze()

        def act() -> Result:
            assert self.predictor
            return action(self.predictor)

        return self._lock.read(lambda: self.predictor is None, refresh, act)

    def inspect(self, action: Callable[[Engine], Result]) -> Result:
        """As `read`, but on the engine. A model for scoring only has none."""
        return self._lock.read(self._is_behind, self._caught_up, lambda: action(self._caught_up()))

    def for_noise(
        self, predictor: Predictor, noisy: bool | Noise | None, channel: Channel | None = None
    ) -> Predictor:
        """Adapt the predictor that `read` gave to rows with this noise. True is the learner's.

        `channel` is that noise over the learner's columns, if the caller already has it.
        """
        if noisy is True and self.settings.channel.counted_bins:
            raise ValueError(NO_NOISY_ROWS)
        if type(noisy) is bool or noisy is self.given["noise"] or noisy == self.given["noise"]:
            return predictor
        fingerprint = noisy.fingerprint if noisy else ""
        if self._last_adapted:
            last_predictor, last_fingerprint, adapted = self._last_adapted
            if last_predictor is predictor and last_fingerprint == fingerprint:
                return adapted
        channel = channel or channel_for(noisy, self.schema)
        offsets = cut_offsets(self.given, channel)
        adapted = for_channel(predictor, channel, self.settings.categorical, offsets)
        self._last_adapted = predictor, fingerprint, adapted
        return adapted

    def cap_near(self, megabytes: float) -> float:
        """Give the nearest memory cap that the model can shrink to without losing a split."""
        cap = self.settings.max_memory_mb
        assert cap
        if self.n_held:
            return min(least_cap(self.settings, megabytes), cap)
        growers = self.inspect(lambda engine: engine.growers)
        spare = spare_bytes(self.budget, growers) * len(growers) / MB
        return min(max(megabytes, cap - spare), cap)

    def lower_cap(self, megabytes: float | None) -> None:
        """Shrink to a memory cap from `cap_near`. After the warm-up only the trees give up room."""
        if megabytes != self.settings.max_memory_mb:
            self._lock.write(self._lower_cap, megabytes)

    def memory_bytes(self) -> int:
        if self.scoring_only:
            return self.read(Predictor.memory_bytes)
        held_bytes = self.n_kept * held_row_bytes(self.settings)
        return self.inspect(lambda engine: engine.memory_bytes()) + held_bytes

    def copy(self) -> Self:
        """Give an independent copy."""
        return self._copy_with(self.settings, self.engine.growers if self.engine else [])

    def part(self, tree_ids: tuple[int, ...]) -> Self:
        """Give a learner for only some of the trees of this one, which has seen no row."""
        return self._copy_with(replace(self.settings, tree_ids=tree_ids), [])

    def merge(self, others: Sequence[Self]) -> Self:
        """Join a forest's parts, which have learnt the same rows. This has the first tree."""
        parts = [self, *others]
        growers: dict[int, Grower] = {}  # by tree id. Parts in their warm-up have none
        tree_ids: set[int] = set()
        for part in parts:
            tree_ids.update(part.settings.tree_ids)
            if not part.n_held:
                engine = part.inspect(lambda engine: engine)
                growers |= zip(engine.settings.tree_ids, engine.growers, strict=True)
        settings = replace(self.settings, tree_ids=tuple(sorted(tree_ids)))
        in_order = [growers[tree] for tree in settings.tree_ids] if growers else []
        return self._copy_with(settings, in_order)

    def last_engine(self, threads: int) -> Engine:
        """Give the engine with every row, before the work that its source may have put off."""
        return self._lock.write(self._with_held_rows, threads)

    def row_learner(self) -> RowLearner | None:
        """Give a fast path for single rows, or None if each row must go through the engine.

        It takes rows only up to the one at which the warm-up would rebuild the engine.
        """
        if self.late.values:
            return None
        stop = NEVER
        if self.n_held:
            _, next_rebuild = self._rebuild_points()
            stop = min(next_rebuild, self.budget.warm_up)
        return self.inspect(lambda engine: engine.row_learner(stop - self.n_held - 1))

    def note_learnt_rows(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Tell the engine of the rows that a `RowLearner` has given to the tree.

        In the warm-up the caller must pass them to `learn_encoded` too, so that they are held.
        """
        assert self.engine
        self.engine.note(self.batch_of(rows, codes, None))
        self.predictor = None

    def _copy_with(self, settings: Settings, growers: list[Grower]) -> Self:
        engine = None  # in the warm-up it is rebuilt from the rows held
        if self.engine and not self.n_held:
            engine = self.engine.copy(settings, self.budget, growers)
        held = self.held[np.arange(self.n_kept)]  # an index array makes a copy
        late = copy.deepcopy(self.late)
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
            has_few_rows = self.n_held <= tuning.RESTARTED_SHARE * self.budget.warm_up
            # Such a tree is restarted from later rows, as `Stream` explains.
            self.fitted = self.n_held if starts_by_levels and has_few_rows else 0
            self.held = no_rows(self.settings)
            self.n_held = 0
            self.late.values = {column: [] for column in self.late.values}
            engine.erase_rows(self.schema)
            self.predictor = engine.freeze()

    def _lower_cap(self, megabytes: float) -> None:
        given = {**self.given, "max_memory_mb": megabytes}
        settings = replace(self.settings, max_memory_mb=megabytes)
        if self.n_held:  # start again under the new budget, whose warm-up may be shorter
            budget = plan(settings)
            fresh = type(self)(given, self.schema, self.labels, settings, budget, no_rows(settings))
            fresh.learn_rows(self.schema, self.held[: self.n_held], 1)
            self.held = fresh.held
            self.n_held = fresh.n_held
            engine = fresh.engine
        else:
            old_megabytes = self.settings.max_memory_mb
            assert self.engine
            assert old_megabytes
            growers = self.engine.growers
            room = tree_room(self.budget, growers[0])
            room -= int((old_megabytes - megabytes) * MB / len(growers))
            smaller = with_trees(self.budget, room, UnitBytes.of(growers[0]))
            assert smaller
            budget = smaller
            engine = self.engine.copy(settings, budget, growers)
        self.budget = budget
        self.engine = engine
        self.given = given
        self.settings = settings
        self.predictor = None
