"""`Counted`: the source for owners who send noisy counts and no rows."""

from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import numpy as np

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import JUDGING, Settings
from ppfdt._learning.sources.base import Source
from ppfdt._learning.sources.mixture import Fitted, grid_for
from ppfdt._learning.trees import Trees
from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.mixture import CountedMixture
from ppfdt._priors.counted.model import fit_model
from ppfdt._priors.counted.totals import Totals
from ppfdt._priors.histogram.mixture import table_bytes
from ppfdt._priors.sampled.grid import bins_for
from ppfdt._scoring.predictor import Predictor
from ppfdt.noise._count_plan import MAX_PAIR_CELLS, bins_of_columns
from ppfdt.noise._mechanism import NOT_FOR_ROWS

COMPONENTS = 2 * tuning.COMPONENTS  # per class


@dataclass
class Counted(Source):
    """The sum of all releases so far. A mixture is fitted to it when the model is next read."""

    feeds_trees = False

    settings: Settings
    budget: Budget
    totals: Totals
    fitted: Fitted | None = None  # None until `catch_up`

    @classmethod
    def budget_within(cls, settings: Settings, cap: int) -> tuple[Budget, int]:
        """The noise fixes the size of the counts and of the mixture, whatever the cap."""
        bins = bins_of_columns(settings.channel).astype(np.int64)
        pair_cells = settings.classes * (bins.sum() ** 2 - bins @ bins) // 2
        cells = settings.classes * bins.sum() + min(pair_cells, MAX_PAIR_CELLS)
        count_bytes = 8 * cells * tuning.MAX_GROUPS
        n_components = settings.classes * COMPONENTS
        mixture_bytes = table_bytes(len(bins), n_components, bins_for(settings.channel))
        return Budget(warm_up=1, window=1), int(count_bytes + mixture_bytes)

    @classmethod
    def start(cls, *arguments: object) -> NoReturn:
        raise TypeError(NOT_FOR_ROWS)

    @property
    def is_behind(self) -> bool:
        return self.fitted is None

    def catch_up(self, trees: Trees, threads: int) -> None:
        if self.fitted:
            return
        settings = self.settings
        tables = self.totals.tables
        model = fit_model(tables, ~settings.categorical, settings.key(JUDGING), threads)
        mixture = CountedMixture(grid_for(settings), model)
        fitted = Fitted(mixture, tables.class_shares)
        make_rows = partial(mixture.synthetic_rows, tables.class_shares)
        fitted.grow_trees(trees, self.budget, make_rows, tables.n_rows, threads)
        self.fitted = fitted

    def add_mixtures(self, predictor: Predictor, trees: Trees) -> None:
        assert self.fitted
        self.fitted.add_to(predictor, self.settings)

    def memory_bytes(self, position: int) -> int:
        assert self.fitted
        return self.totals.memory_bytes() + self.fitted.mixture.memory_bytes()
