"""`Originals`: the source for rows without noise, and for the threshold rule."""

from dataclasses import replace

from ppfdt._kernels.threads import mapper
from ppfdt._learning import tuning
from ppfdt._learning.budget import Budget, held_row_bytes, rows_within
from ppfdt._learning.row_learner import RowLearner
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources import levels
from ppfdt._learning.sources.base import Source, Start
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.layout import centre_and_spread
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt._scoring.typical import strata_of


class Originals(Source):
    """Gives the trees each row as it is, and keeps nothing.

    Trees with leaf models and histograms are started by `levels`. Others only stream the warm-up.
    """

    @classmethod
    def budget_within(cls, settings: Settings, cap: int) -> tuple[Budget, int]:
        row_bytes = held_row_bytes(settings)
        warm_up = rows_within(cap // 4, row_bytes, cls.most_held(settings))
        return Budget(warm_up), warm_up * row_bytes

    @staticmethod
    def most_held(settings: Settings) -> int:
        """Give the longest warm-up that is of use."""
        if not settings.replayed or settings.adapt_to_drift:
            return tuning.BRIEF_WARM_UP
        within_memory = tuning.LEVEL_VALUES // len(settings.categorical)
        return min(max(within_memory, tuning.BRIEF_WARM_UP), WINDOW_ROWS)

    @classmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Start:
        batch = batch[: cls.most_held(settings)]
        centre, spread = centre_and_spread(batch.rows)
        centre[settings.categorical] = 0
        strata = strata_of(batch.rows, settings.categorical, settings.adapt_to_drift)
        trees = Trees.planted(settings, budget, centre, spread)
        if not settings.replayed or not len(trees):
            return Start(cls(), trees, 0, strata)
        if not settings.bagged:
            levels.grow_and_choose_depth(trees.growers[0], batch)
            return Start(cls(), trees, len(batch), strata)

        # One tree that sees every row and column chooses the depth for a whole forest.
        alone = replace(settings, tree_ids=(0,), feature_share=1.0)
        guide = Trees.planted(alone, budget, centre, spread).growers[0]
        level = levels.grow_and_choose_depth(guide, batch)

        def grow(tree: int) -> None:
            levels.grow_to(trees.growers[tree], trees.bagged(tree, batch, 0), level)

        with mapper(min(threads, len(trees))) as run:
            list(run(grow, range(len(trees))))
        return Start(cls(), trees, len(batch), strata)

    def row_learner(self, trees: Trees, position: int, rows: int) -> RowLearner:
        return RowLearner(trees.growers[0], rows)
