"""Train a forest in lanes: chains of tasks that each take some trees through every partition."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

from ppfdt import _model_file
from ppfdt._input.labels import Labels
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import infer_schema

Partition = tuple[Any, Any]  # one partition's features and labels


class Portable:
    """A base that pickles its `learner` as a model file, so that it can go to another worker."""

    learner: Learner | None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"learner": self.learner and _model_file.to_bytes(self.learner)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state["learner"]
        vars(self).update(state, learner=saved and _model_file.from_bytes(saved))


@dataclass(frozen=True)
class Lane(Portable):
    """Some of a forest's trees, with a mixture of their own that equals every other lane's."""

    given: dict[str, Any]  # the forest's parameters
    labels: Labels
    seed: int
    threads: int
    share: range  # the numbers of its trees
    learner: Learner | None = None

    @property
    def tree_ids(self) -> tuple[int, ...]:
        # The first tree tells the mixture of drift, so then every lane needs it.
        return tuple(sorted({0, *self.share}) if self.given["adapt_to_drift"] else self.share)

    def __sizeof__(self) -> int:
        """Tell Dask what moving this would cost."""
        learner = self.learner
        return learner.memory_bytes() if learner and not learner.n_held else 0

    def advanced(self, partition: Partition) -> Self:
        """Give a copy that has learnt one more partition. Dask may need this one again."""
        X, y = partition
        if not len(X):
            return self
        if self.learner:
            learner = self.learner.copy()
        else:
            given = copy.deepcopy(self.given)
            schema = infer_schema(X, given["noise"], given["categorical_features"])
            learner = Learner.create(given, schema, self.labels, self.seed).part(self.tree_ids)
        learner.learn(X, y, self.threads)
        return replace(self, learner=learner)


def advance(lane: Lane, partition: Partition) -> Lane:
    return lane.advanced(partition)


def merge(lanes: list[Lane]) -> Learner:
    """Join the lanes' trees into one forest. All must have seen the same rows."""
    learners = [lane.learner for lane in lanes if lane.learner]
    if not learners:
        raise ValueError("X has no rows.")
    if len({(learner.n_seen, repr(learner.schema)) for learner in learners}) > 1:
        raise RuntimeError(
            "A partition was computed twice and gave different rows, or the same ones in another "
            "order. Write X to storage, and fit from there."
        )
    return learners[0].merge(learners[1:])
