"""`Trees`: the growing trees of one model, and the online bagging of their rows."""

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
    """Give a grower for each tree, with no node yet."""
    max_effect_rows = budget.places
    limits = budget.nodes, budget.slots, budget.pool_bytes, max_effect_rows
    return [Grower(settings, settings.key(FEATURES, tree), *limits) for tree in settings.tree_ids]


@dataclass
class Trees:
    """One tree or a forest, with the centre and spread by which each root standardises columns.

    A `tree` argument is an index into `growers`.
    """

    settings: Settings
    growers: list[Grower]
    centre: np.ndarray  # [feature], in the first rows
    spread: np.ndarray  # [feature]

    def __post_init__(self) -> None:
        self._bagging_keys = [self.settings.key(BAGGING, tree) for tree in self.settings.tree_ids]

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
        """Multiply the rows' weights by Poisson counts, as in online bagging, if this is a forest.

        A count depends on the tree and on the row's position alone. The batch is at `position`.
        """
        settings = self.settings
        if not settings.bagged:
            return batch
        is_steady_draws = settings.restored and not settings.adapt_to_drift
        mean = tuning.BAGGING_MEAN_ON_DRAWS if is_steady_draws else tuning.BAGGING_MEAN
        counts = poisson(self._bagging_keys[tree], position, len(batch), mean)
        if position <= 0:  # at the start, so that no tree is empty
            counts[0] = max(counts[0], 1)
        return replace(batch, weights=counts if batch.weights is None else counts * batch.weights)

    def submit(
        self,
        tree: int,
        make_rows: Callable[[], Batch],
        reports: np.ndarray | None,
        workers: Workers,
    ) -> None:
        """Queue a call of `grow` on the workers. If they are behind, this thread makes the rows."""
        if workers.want_help():
            workers.add(tree, self.grow, tree, make_rows(), reports)
        else:
            workers.add(tree, lambda: self.grow(tree, make_rows(), reports))

    def grow(self, tree: int, batch: Batch, reports: np.ndarray | None = None) -> None:
        """Take one tree through all the rows, and replace any subtree that raises a drift alarm.

        Drift is detected on `reports`, the rows as they arrived, since a draw has seen its label.
        """
        grower = self.growers[tree]
        while len(batch):
            n_taken = learn(grower, batch.rows, batch.labels, batch.weights, reports)
            batch = batch[n_taken:]
            reports = None if reports is None else reports[n_taken:]
            if grower.alarm_detector:
                replace_subtree(grower)
