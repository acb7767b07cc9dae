"""`Source`: what the engine asks of a source. Each default suits one that keeps nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from ppfdt._kernels.threads import Workers
from ppfdt._learning.budget import Budget
from ppfdt._learning.row_learner import RowLearner
from ppfdt._learning.settings import Settings
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._scoring.predictor import DriftEvent, Predictor

NEVER = 2**62  # a position that no stream reaches

# (a tree's index, a batch, the batch's position) -> the rows and weights that this tree learns
TrainingRows = Callable[[int, Batch, int], Batch]


def rounded_down(rows: int, bits: int) -> tuple[int, int]:
    """Give the last number up to `rows` that has at most so many significant bits, and the next.

    >>> rounded_down(100, 2)
    (96, 128)
    """
    step = 1 << max(rows.bit_length() - bits, 0)
    last = rows - rows % step
    return last, last + step


class Start(NamedTuple):
    """What `Source.start` builds from the rows of the warm-up."""

    source: "Source"
    trees: Trees
    n_learnt: int  # the rows that the trees have had. The engine streams the rest
    strata: np.ndarray | None = None  # typical values of those rows, as from `strata_of`


class CopyPlan(NamedTuple):
    """How a copy of a source is to differ from it."""

    settings: Settings  # which may add classes and columns
    budget: Budget
    codes: np.ndarray  # [old class]: its new code
    has_new_units: bool  # some columns that had no value now have a centre and a spread


class Sums(Protocol):
    """A source's statistics, which add up across streams. They can be pickled."""

    def recoded(self, codes: Mapping[int, np.ndarray]) -> Self:
        """Renumber categories. For some columns, `codes` has the new code of each old one."""

    def plus(self, other: Self, key: int) -> Self:
        """Add the statistics of other rows. `key` seeds any thinning."""

    def predictor(
        self,
        settings: Settings,
        budget: Budget,
        class_rows: np.ndarray,
        trees_alone: Predictor | None,
        threads: int,
    ) -> Predictor:
        """Finish a model, from that of the streams' own trees if they have any."""


class Source(ABC):
    """Turns one kind of noisy data into the trees' training rows, and keeps any mixtures.

    A position is a number of rows from the start of the stream. What a source makes of a row
    changes only at stops, which are fixed positions, so the size of batches cannot matter.
    """

    # Whether the trees learn from the stream. If not, the source only counts it, and `catch_up`
    # grows the trees afresh.
    feeds_trees: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def budget_within(cls, settings: Settings, cap: int) -> tuple[Budget, int]:
        """Budget the source and the warm-up within a part of `cap` bytes. Give their bytes too."""

    @classmethod
    @abstractmethod
    def start(cls, settings: Settings, budget: Budget, batch: Batch, threads: int) -> Start:
        """Build from the first rows, which are all at hand and can be used again."""

    def next_stop(self, position: int) -> int:
        """Give the next position at which `review` must be called."""
        return NEVER

    def training_rows(self, trees: Trees) -> TrainingRows:
        """Give the function that makes the trees' rows until the next stop.

        Worker threads may still be calling it after that stop, so it must not see later changes.
        """
        return trees.bagged

    def absorb(self, batch: Batch, position: int) -> None:
        """Add rows to the source's statistics. They run from `position` to a stop at most."""

    def review(self, trees: Trees, position: int, workers: Workers) -> DriftEvent | None:
        """Do what is due at a stop. Give any drift that the source has found by itself.

        The trees have learnt every row only once the workers `finish`.
        """
        return None

    def forget(self, onset: int, position: int) -> None:
        """Start again from the rows since the onset of a drift that the first tree has found."""

    def discount(self, factor: float, position: int) -> None:
        """Multiply the weights of the rows so far by a factor of 2 or 1/2."""

    def row_learner(self, trees: Trees, position: int, rows: int) -> RowLearner | None:
        """Give a fast path for up to so many single rows, or None if the source allows none."""
        return None

    @property
    def is_behind(self) -> bool:
        """Whether work has been put off, which `catch_up` must do before the model is read."""
        return False

    def catch_up(self, trees: Trees, threads: int) -> None:
        """Do the work that was put off."""

    def count_every_row(self, position: int) -> bool:
        """Have the next `catch_up` count rows that would still wait. Tell whether any do."""
        return False

    def class_rows(self, trees: Trees) -> np.ndarray:
        """Give numbers in proportion to the rows of each label."""
        return trees.growers[0].stream_arrays()["class_totals"]

    def add_mixtures(self, predictor: Predictor, trees: Trees) -> None:
        """Give a predictor of the trees alone its priors and its blend."""

    def final_priors(self, trees: Trees, position: int) -> FrozenPriors | None:
        """End the stream, and give priors that have every row."""
        return None

    def final_sums(self, position: int) -> Sums | None:
        """End the stream, and give the statistics of every row."""
        return None

    def erase_rows(self, trees: Trees, position: int) -> None:
        """Erase every row that is still kept."""

    def resume(self, trees: Trees, position: int) -> None:
        """Get ready to learn again, after `erase_rows`."""

    def copy(self, change: CopyPlan, trees: Trees, position: int) -> "Source":
        """Give an independent copy, for these trees."""
        return self

    def memory_bytes(self, position: int) -> int:
        return 0
