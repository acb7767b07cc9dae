"""What the sources share whose model is one mixture, which the trees only imitate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppfdt._kernels.threads import mapper
from ppfdt._learning import tuning
from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import DRAWS, Settings
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt._priors.sampled.mixture import SampledMixture, SampledPriors
from ppfdt._scoring.predictor import Blend, Predictor

# From a number of rows, a key and the generator made from it, to that many original rows.
RowMaker = Callable[[int, int, np.random.Generator], np.ndarray]


class Fitted(NamedTuple):
    mixture: SampledMixture
    class_priors: np.ndarray

    def grow_trees(
        self, trees: Trees, budget: Budget, make_rows: RowMaker, n_seen: int, threads: int
    ) -> None:
        """Replace the trees by new ones, from made-up rows that the mixture's answers label."""
        settings, layout = trees.settings, self.mixture.grid.layout
        new = Trees.planted(settings, budget, trees.centre, trees.spread / 2)
        most = tuning.IMITATED_VALUES // (len(layout.centre) + len(self.mixture.owner))
        count = min(tuning.MOST_REPLAYS * n_seen, tuning.IMITATED_ROWS, most)
        count = max(count, tuning.FEWEST_ROWS)
        evaluator = self.mixture.on_originals

        def grow(tree: int) -> None:
            key = settings.key(DRAWS, settings.tree_ids[tree])
            random = np.random.default_rng(key)
            X = make_rows(count, key, random)
            answers = evaluator.posteriors(layout.project(X), np.log(self.class_priors))
            below = answers.cumsum(axis=1)[:, :-1]
            labels = (below < random.random((count, 1))).sum(axis=1, dtype=np.int32)
            new.grow(tree, Batch(X, labels, None, layout.channel))

        with mapper(min(threads, len(new))) as run:
            list(run(grow, range(len(new))))
        trees.growers = new.growers

    def add_to(self, predictor: Predictor, settings: Settings) -> None:
        """Let the mixture answer for a predictor of the trees alone."""
        weights = np.tile([0.0, 0, 1], (2, 2, 1))
        if not settings.linear:  # majority leaves ask for the tree alone
            weights[0] = 1, 0, 0
        factors = predictor.trees[0].arrays().class_weights.astype(np.float64)
        predictor.priors = SampledPriors.of(self.mixture)
        predictor.blend = Blend(weights, self.class_priors, factors)


def no_trees(settings: Settings, grid: SampledGrid) -> Trees:
    """Give the middle and the half width of each column's bounds as its units."""
    spread = np.where(settings.categorical, 1, grid.layout.spread * grid.sampling.bins / 2)
    centre = np.where(settings.categorical, 0, grid.layout.centre + spread)
    return Trees(settings, [], centre, spread)
