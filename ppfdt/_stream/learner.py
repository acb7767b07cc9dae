"""One stream's model: its columns and classes, the rows held back at the start, and its engine."""

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from ppfdt._input.checks import refuse_infinity
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._kernels.arrays import resized
from ppfdt._kernels.threads import SharedLock
from ppfdt._stream.budget import Budget, held_row_bytes, plan
from ppfdt._stream.engine import Engine
from ppfdt._stream.mismatch import warn_of_narrow_columns
from ppfdt._stream.settings import Settings, resolve

Result = TypeVar("Result")


def checkpoint(rows: int) -> int:
    """Round down to four significant bits: where a provisional engine is built afresh."""
    dropped = max(rows.bit_length() - 4, 0)
    return rows >> dropped << dropped


class Learner:
    """Learns batches one at a time, and lets many threads read in between.

    The first `budget.warm_up` rows are held back, and the engine is built from all of them
    together. Until then `engine` is provisional: made when someone reads, from the held rows
    alone, so that reading leaves no trace.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        schema: Schema,
        labels: Labels,
        settings: Settings,
        budget: Budget,
    ) -> None:
        self.given, self.schema, self.labels = dict(given), schema, labels
        self.settings, self.budget = settings, budget
        self.held, self.held_labels = np.empty((0, schema.n_features)), np.empty(0, np.int32)
        self.n_held = 0  # 0 once the warm-up is over
        self.engine: Engine | None = None
        self.scoring_only = False
        self.lock = SharedLock()
        self._warned = False

    @classmethod
    def create(cls, given: Mapping[str, Any], schema: Schema, labels: Labels, seed: int) -> Self:
        settings = resolve(given, schema, labels, seed)
        return cls(given, schema, labels, settings, plan(settings))

    @property
    def n_seen(self) -> int:
        return self.n_held or (self.engine.position if self.engine else 0)

    def learn(self, X: Any, y: Any, threads: int) -> None:
        self.lock.write(self._learn, X, y, threads)

    def learn_encoded(
        self, schema: Schema, rows: np.ndarray, codes: np.ndarray, threads: int
    ) -> None:
        """Learn some of the rows that `self.schema.extend` gave, with the schema that it gave."""
        self.lock.write(self._learn_encoded, schema, rows, codes, threads)

    def read(self, action: Callable[[Engine], Result], threads: int = 1) -> Result:
        """Call `action` on an engine that has learnt every row, and that stays still meanwhile."""

        def act() -> Result:
            assert self.engine
            return action(self.engine)

        return self.lock.read(self._is_stale, lambda: self._catch_up(threads), act)

    def memory_bytes(self) -> int:
        return self.read(lambda e: e.memory_bytes() + self.n_held * held_row_bytes(self.settings))

    def _learn(self, X: Any, y: Any, threads: int) -> None:
        schema, rows = self.schema.extend(X)
        self._learn_encoded(schema, rows, self.labels.encode(y, len(rows)), threads)

    def _learn_encoded(
        self, schema: Schema, rows: np.ndarray, codes: np.ndarray, threads: int
    ) -> None:
        if self.scoring_only:
            raise ValueError("This model was saved for scoring only, so it cannot learn more.")
        if not len(rows):
            return
        refuse_infinity(rows, schema)
        if self.n_held or self.engine is None:
            taken = self._hold(rows, codes, schema)
            if self.n_held < self.budget.warm_up:
                return
            self.engine = None  # so that two engines are never in memory together
            self.engine, self.n_held = self._start(self.n_held, threads), 0
            self.held, self.held_labels = self.held[:0].copy(), self.held_labels[:0].copy()
            rows, codes = rows[taken:], codes[taken:]
        self.schema = schema
        self.engine.learn(rows, codes, threads)

    def _hold(self, rows: np.ndarray, codes: np.ndarray, schema: Schema) -> int:
        """Copy as many rows as the warm-up still needs, and return how many that is."""
        start = self.n_held
        stop = min(start + len(rows), self.budget.warm_up)
        if stop > len(self.held):
            room = min(max(stop, 2 * start), self.budget.warm_up)
            self.held, self.held_labels = resized(self.held, room), resized(self.held_labels, room)
        self.held[start:stop] = rows[: stop - start]
        self.held_labels[start:stop] = codes[: stop - start]
        if stop.bit_length() > start.bit_length() and not self._warned:
            self._warned = warn_of_narrow_columns(self.held[:stop], self.settings.noise, schema)
        self.schema, self.n_held = schema, stop
        return stop - start

    def _start(self, rows: int, threads: int) -> Engine:
        X, y = self.held[:rows], self.held_labels[:rows]
        return Engine.start(self.settings, self.budget, X, y, threads)

    def _is_stale(self) -> bool:
        return self.engine is None or self.engine.position < self.n_held

    def _catch_up(self, threads: int) -> None:
        engine, self.engine = self.engine, None  # an interrupt must not leave half of it behind
        if engine is None or engine.position < checkpoint(self.n_held):
            engine = None
            engine = self._start(checkpoint(self.n_held), threads)
        tail = slice(engine.position, self.n_held)
        engine.learn(self.held[tail], self.held_labels[tail], threads)
        self.engine = engine
