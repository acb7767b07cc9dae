"""The growers of one model, and the rows that each of them gets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._core import Grower
from ppfdt._kernels.random import poisson
from ppfdt._kernels.threads import Workers
from ppfdt._learning import tuning
from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import BAGGING, FEATURES, Settings
from ppfdt._priors.base import Batch
from ppfdt._priors.layout import usable_spread
from ppfdt._tree.learn import learn
from ppfdt._tree.prune import replace_subtree


def make_growers(settings: Settings, budget: Budget) -> list[Grower]:
    """Give growers that have no node yet."""
    limits = budget.nodes, budget.slots, budget.pool_bytes, budget.places
    return [Grower(settings, settings.key(FEATURES, tree), *limits) for tree in settings.tree_ids]


@dataclass
class Trees:
    """One tree or a forest, with the units in which each root first sees the columns."""

    settings: Settings
    growers: list[Grower]
    centre: np.ndarray  # [feature], in the first rows
    spread: np.ndarray

    def __post_init__(self) -> None:
        self._keys = [self.settings.key(BAGGING, tree) for tree in self.settings.tree_ids]

    def __len__(self) -> int:
        return len(self.growers)

    @classmethod
    def planted(
        cls, settings: Settings, budget: Budget, centre: np.ndarray, spread: np.ndarray
    ) -> Self:
        """Give trees of one leaf each."""
        scale = np.where(settings.categorical, 1, 1 / usable_spread(centre, spread))
        growers = make_growers(settings, budget)
        for grower in growers:
            grower.plant(centre, scale)
        return cls(settings, growers, centre, spread)

    def bagged(self, tree: int, batch: Batch, position: int) -> Batch:
        """Weigh the rows from a position on as one tree of a forest takes them."""
        settings = self.settings
        if not settings.bagged:
            return batch
        is_sparing = settings.restored and not settings.adapt_to_drift
        mean = tuning.BAGGING_MEAN_ON_DRAWS if is_sparing else tuning.BAGGING_MEAN
        counts = poisson(self._keys[tree], position, len(batch), mean)
        if position <= 0:  # at the start, so that no tree is empty
            counts[0] = max(counts[0], 1)
        return replace(batch, weights=counts if batch.weights is None else counts * batch.weights)

    def teach(
        self,
        tree: int,
        make_rows: Callable[[], Batch],
        watched: np.ndarray | None,
        workers: Workers,
    ) -> None:
        """Have a tree `grow` on the workers. Its rows are made by whichever thread has time."""
        if workers.want_help():
            workers.add(tree, self.grow, tree, make_rows(), watched)
        else:
            workers.add(tree, lambda: self.grow(tree, make_rows(), watched))

    def grow(self, tree: int, batch: Batch, watched: np.ndarray | None = None) -> None:
        """Take one tree through all the rows. It answers its own alarms of drift in `watched`."""
        grower = self.growers[tree]
        while len(batch):
            done = learn(grower, batch.rows, batch.labels, batch.weights, watched)
            batch = batch[done:]
            watched = None if watched is None else watched[done:]
            if grower.alarm_place:
                replace_subtree(grower)
