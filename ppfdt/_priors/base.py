"""What is asked of a prior, which is a belief about the originals, per class."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from ppfdt._priors.evaluator import Evaluator
from ppfdt._priors.layout import Sample
from ppfdt.noise._channel import Channel

GOLDEN_RATIO = 0.6180339887  # its multiples mix places without a seed
MOST_REPEATS = 255  # typical rows, that one row counts as in a prior

ClassRows = dict[int, np.ndarray]  # for some classes, the places of their rows in a sample


@dataclass(slots=True)
class Batch:
    """Consecutive rows of a stream."""

    rows: np.ndarray  # [row][feature], with categories as codes
    labels: np.ndarray  # [row]: int32 codes
    weights: np.ndarray | None  # [row]: None is 1. Past `Engine.learn`, float32 rows' worth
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
        """Give the whole number of times that each row counts in a prior."""
        if self.weights is None:
            return np.ones(len(self), np.uint8)
        return rounded(self.weights, position)


class FrozenPrior(Protocol):
    """A prior at one moment. It never changes, so threads may share it."""

    starts: np.ndarray  # each class's first component, and then the number of them all

    @property
    def on_reports(self) -> Evaluator: ...

    @property
    def on_originals(self) -> Evaluator: ...

    def memory_bytes(self) -> int: ...


class Prior(Protocol):
    """A prior that learns from rows of a window."""

    frozen: Any  # the FrozenPrior in force

    def fit(self, window: Sample, rows: ClassRows, forget_others: bool) -> None:
        """Learn these classes from scratch, and refresh. Forgotten ones keep one row's weight."""

    def wanted(self, class_rows: np.ndarray) -> np.ndarray:
        """Mark the classes whose next rows `absorb` would take. A well known one skips most."""

    def absorb(
        self, window: Sample, rows: ClassRows, class_rows: np.ndarray, decay: float, key: int
    ) -> None:
        """Add new rows to the statistics, given the rows that each class has had in all.

        For each, `decay` old rows fade from a class of several components.
        """

    def discount(self, factor: float) -> None:
        """Multiply the weights of the rows in the statistics."""

    def refresh(self) -> None:
        """Make `frozen` anew from the statistics."""

    def widen(self, codes: np.ndarray, classes: int, components: int) -> Self:
        """Give a copy whose classes have these ascending codes, and perhaps fewer components."""

    def memory_bytes(self) -> int: ...


def rounded(weights: np.ndarray, position: int) -> np.ndarray:
    """Round the weights of the rows from a position on, so that their sums stay."""
    dither = (position % 2**20 + np.arange(len(weights))) % 2**20 * GOLDEN_RATIO % 1
    return np.minimum(weights + dither, MOST_REPEATS).astype(np.uint8)


def heaviest(owner: np.ndarray, rows: np.ndarray, most: int) -> np.ndarray:
    """List the components that stay if each class keeps only so many."""
    rank = np.arange(len(owner)) - np.searchsorted(owner, owner)
    return np.sort(np.lexsort((-rows, owner))[rank < most])


def spaced(count: int, among: int) -> np.ndarray:
    """Pick places without a period, which the rows might share."""
    return np.sort(np.argsort(np.arange(among) * GOLDEN_RATIO % 1, kind="stable")[:count])
