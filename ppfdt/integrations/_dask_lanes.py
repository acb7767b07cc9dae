"""Train a forest in lanes: chains of tasks that each take some trees through every partition."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ppfdt import _model_file
from ppfdt._input.labels import Labels
from ppfdt._stream.copying import copy_engine
from ppfdt._stream.learner import Learner
from ppfdt._stream.settings import Settings, infer_schema

Part = tuple[Any, Any]  # one partition's features and labels


@dataclass(frozen=True)
class LaneSettings(Settings):
    """The settings of a few trees, which get the random keys of their places in the forest."""

    places: tuple[int, ...]

    def key(self, *purpose: int) -> int:
        return super().key(purpose[0], *(self.places[tree] for tree in purpose[1:]))


@dataclass(frozen=True)
class Lane:
    """Some of a forest's trees, with a mixture of their own that equals every other lane's."""

    given: dict[str, Any]  # the forest's parameters
    labels: Labels
    seed: int
    threads: int
    share: range
    learner: Learner | None = None

    @property
    def places(self) -> tuple[int, ...]:
        # The first tree tells the mixture of drift, so then every lane needs it.
        return tuple(sorted({0, *self.share}) if self.given["adapt_to_drift"] else self.share)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"learner": self.learner and _model_file.to_bytes(self.learner)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state["learner"]
        vars(self).update(state, learner=saved and _model_file.from_bytes(saved))

    def __sizeof__(self) -> int:
        """Tell Dask what moving this would cost."""
        learner = self.learner
        return learner.memory_bytes() if learner and not learner.n_held else 0

    def advanced(self, part: Part) -> Self:
        """Give a copy that has learnt one more partition. Dask may need this one again."""
        X, y = part
        if not len(X):
            return self
        old, given = self.learner, self.given
        if old is None:
            schema = infer_schema(X, given["noise"], given["categorical_features"])
            old = Learner.create(given, schema, self.labels, self.seed)
        if "n_estimators" in given:
            given = given | {"n_estimators": len(self.places)}
        own: dict[str, Any] = {"trees": len(self.places), "places": self.places}
        learner = with_settings(old, given, LaneSettings(**vars(old.settings) | own))
        if old.engine and not old.n_held:
            learner.engine = copy_engine(old.engine, learner.settings, learner.budget)
        learner.learn(X, y, self.threads)
        return replace(self, learner=learner)


def advance(lane: Lane, part: Part) -> Lane:
    return lane.advanced(part)


def with_settings(old: Learner, given: dict[str, Any], settings: Settings) -> Learner:
    """Copy all of a learner but its engine."""
    learner = Learner(given, old.schema, old.labels, settings, old.budget)
    learner.held, learner.held_labels = old.held.copy(), old.held_labels.copy()
    learner.n_held = old.n_held
    return learner


def merge(lanes: list[Lane]) -> Learner:
    """Take each tree from the lane whose share it is."""
    learners = [lane.learner for lane in lanes if lane.learner]
    if not learners:
        raise ValueError("X has no rows.")
    if len({(learner.n_seen, repr(learner.schema)) for learner in learners}) > 1:
        raise RuntimeError(
            "A partition was computed twice and gave different rows, or the same ones in another "
            "order. Write X to storage, and fit from there."
        )
    first, lane = learners[0], lanes[0]
    settings = Learner.create(lane.given, first.schema, lane.labels, lane.seed).settings
    merged = with_settings(first, copy.deepcopy(lane.given), settings)
    if engines := [each.engine for each in learners if each.engine and not each.n_held]:
        members = [
            engine.members[lane.places.index(tree)]
            for lane, engine in zip(lanes, engines, strict=True)
            for tree in lane.share
        ]
        # A lane that has been pickled has lost its trees' keys, and the copy restores them.
        merged.engine = copy_engine(replace(engines[0], members=members), settings, merged.budget)
        merged.engine.scorer.evidence = np.mean([each.scorer.evidence for each in engines], axis=0)
    return merged
