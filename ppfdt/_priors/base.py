"""The batch of rows that a learner passes around, and the interfaces that a prior implements."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from ppfdt._priors.evaluator import Evaluator
from ppfdt._priors.layout import Sample
from ppfdt.noise._channel import Channel

GOLDEN_RATIO = 0.6180339887  # its multiples, modulo 1, spread evenly and need no seed
MAX_REPEATS = 255  # times that one heavy row may count in a prior

ClassRows = dict[int, np.ndarray]  # class -> the indices of its rows in a `Sample`


@dataclass(slots=True)
class Batch:
    """Consecutive rows of a stream, encoded, with their labels, weights and channel."""

    rows: np.ndarray  # [row][feature], with categories as codes
    labels: np.ndarray  # [row]: int32 codes
    weights: np.ndarray | None  # [row]: None means 1. `WeightScale.in_units` makes them float32
    channel: Channel  # that the rows came through

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if type(rows) is slice and not rows.start and (rows.stop or 0) >= len(self.labels):
            return self  # so that a batch of one row stays cheap
        weights = None if self.weights is None else self.weights[rows]
        if isinstance(rows, np.ndarray) and rows.dtype != bool:  # several times as fast
            return type(self)(self.rows.take(rows, 0), self.labels[rows], weights, self.channel)
        return type(self)(self.rows[rows], self.labels[rows], weights, self.channel)

    def repeats(self, position: int) -> np.ndarray:
        """Round the weights to the times that each row counts. The batch begins at `position`."""
        if self.weights is None:
            return np.ones(len(self), np.uint8)
        return round_weights(self.weights, position)


class FrozenPrior(Protocol):
    """A fitted mixture for each class. It never changes, so threads may share it."""

    starts: np.ndarray  # [class + 1]

    @property
    def on_reports(self) -> Evaluator:
        """The density of noisy rows."""

    @property
    def on_originals(self) -> Evaluator:
        """The density of original rows."""

    def memory_bytes(self) -> int: ...


class Prior(Protocol):
    """A mixture that is being learnt: running statistics, and the `FrozenPrior` made from them."""

    frozen: Any  # the FrozenPrior in force

    def fit(self, window: Sample, rows: ClassRows, forget_others: bool) -> None:
        """Fit the classes in `rows` from scratch, and refresh.

        With `forget_others`, the other classes' statistics shrink to the weight of one row in all.
        """

    def needs_rows(self, class_rows: np.ndarray) -> np.ndarray:
        """Mark the classes whose next rows `absorb` would take. The others are well estimated."""

    def absorb(
        self, window: Sample, rows: ClassRows, class_rows: np.ndarray, decay: float, key: int
    ) -> None:
        """Add new rows to the statistics: the E step of online EM.

        `class_rows` is the number that each class has had in all. `decay` is as in `retention`,
        and `key` seeds any random draws.
        """

    def discount(self, factor: float) -> None:
        """Multiply the weights of the rows in the statistics."""

    def refresh(self) -> None:
        """Make `frozen` anew from the statistics: the M step."""

    def widen(self, codes: np.ndarray, classes: int, components: int) -> Self:
        """Give a copy for more classes, with at most so many components in each.

        Class k becomes codes[k], and the codes ascend.
        """

    def memory_bytes(self) -> int: ...


def retention(
    known: np.ndarray, added: np.ndarray, components: np.ndarray, decay: float
) -> np.ndarray:
    """Give the factor for each class's statistics of `known` rows, when `added` rows arrive.

    The old rows were shared among the components by an older mixture, so about `decay` of them
    fade for each new one. A class of one component loses none. All the arrays are [class].
    """
    return 1 - decay * (components > 1) * added / np.maximum(known + added, 1)


def round_weights(weights: np.ndarray, position: int) -> np.ndarray:
    """Round the weights of the rows from `position` on, by a dither that about keeps their sum."""
    positions = (position % 2**20 + np.arange(len(weights))) % 2**20
    dither = positions * GOLDEN_RATIO % 1
    return np.minimum(weights + dither, MAX_REPEATS).astype(np.uint8)


def heaviest_components(owner: np.ndarray, weights: np.ndarray, per_class: int) -> np.ndarray:
    """Give the ascending indices of each class's `per_class` heaviest components."""
    by_class_then_weight = np.lexsort((-weights, owner))
    rank_in_class = np.arange(len(owner)) - np.searchsorted(owner, owner)
    return np.sort(by_class_then_weight[rank_in_class < per_class])


def spread_indices(count: int, among: int) -> np.ndarray:
    """Pick `count` ascending indices below `among`, about evenly.

    They have no fixed stride, which might coincide with a period in the rows.
    """
    scrambled = np.argsort(np.arange(among) * GOLDEN_RATIO % 1, kind="stable")
    return np.sort(scrambled[:count])
