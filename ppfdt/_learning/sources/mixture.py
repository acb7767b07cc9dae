"""What `Sampled` and `Counted` share: a fitted mixture, and trees that are distilled from it.

The mixture gives the answers. The trees imitate it, so that the model has rules to show.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppfdt._kernels.threads import mapper
from ppfdt._learning import tuning
from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import DRAWS, Settings
from ppfdt._learning.sources.evidence import ORIGINAL
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.sampled.grid import SampledGrid, bins_for
from ppfdt._priors.sampled.mixture import SampledMixture, SampledPriors
from ppfdt._scoring.predictor import Blend, Predictor

# (a number of rows, a key, the generator made from that key) -> so many synthetic original rows
RowMaker = Callable[[int, int, np.random.Generator], np.ndarray]


class Fitted(NamedTuple):
    """A mixture of the originals of each class, and the classes' shares of the rows."""

    mixture: SampledMixture
    class_priors: np.ndarray

    def grow_trees(
        self, trees: Trees, budget: Budget, make_rows: RowMaker, n_seen: int, threads: int
    ) -> None:
        """Replace the trees by new ones, grown on synthetic rows that the mixture labels."""
        settings = trees.settings
        layout = self.mixture.grid.layout
        new_trees = Trees.planted(settings, budget, trees.centre, trees.spread / 2)
        n_components = len(self.mixture.owner)
        within_memory = tuning.IMITATED_VALUES // (len(layout.centre) + n_components)
        n_rows = min(tuning.MAX_REPLAYS * n_seen, tuning.IMITATED_ROWS, within_memory)
        n_rows = max(n_rows, tuning.MIN_ROWS)
        evaluator = self.mixture.on_originals

        def grow(tree: int) -> None:
            key = settings.key(DRAWS, settings.tree_ids[tree])
            random = np.random.default_rng(key)
            X = make_rows(n_rows, key, random)
            posteriors = evaluator.posteriors(layout.project(X), np.log(self.class_priors))
            cumulative = posteriors.cumsum(axis=1)[:, :-1]
            labels = (cumulative < random.random((n_rows, 1))).sum(axis=1, dtype=np.int32)
            new_trees.grow(tree, Batch(X, labels, None, layout.channel))

        with mapper(min(threads, len(new_trees))) as run:
            list(run(grow, range(len(new_trees))))
        trees.growers = new_trees.growers

    def add_to(self, predictor: Predictor, settings: Settings) -> None:
        """Let the mixture answer for a predictor of the trees alone."""
        weights = np.tile([0.0, 0, 1], (2, 2, 1))  # the mixture stands where the histograms do
        if not settings.linear:  # majority leaves ask for the tree alone
            weights[ORIGINAL] = 1, 0, 0
        factors = predictor.trees[0].arrays().class_weights.astype(np.float64)
        predictor.priors = SampledPriors.of(self.mixture)
        predictor.blend = Blend(weights, self.class_priors, factors)


def grid_for(settings: Settings) -> SampledGrid:
    """Give the bins of each column, over which the mixture is defined."""
    return SampledGrid(settings.channel, settings.categorical, bins_for(settings.channel))


def no_trees(settings: Settings, grid: SampledGrid) -> Trees:
    """Give `Trees` with no grower yet, whose units are each column's midpoint and half width."""
    spread = np.where(settings.categorical, 1, grid.layout.spread * grid.sampling.bins / 2)
    centre = np.where(settings.categorical, 0, grid.layout.centre + spread)
    return Trees(settings, [], centre, spread)
