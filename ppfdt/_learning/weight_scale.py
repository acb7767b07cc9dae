"""The weight that counts as one row. It follows the stream, and no few rows can set it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.weights import add_weights
from ppfdt._learning import tuning
from ppfdt._learning.settings import Settings
from ppfdt._priors.base import Batch

LIGHTEST, HEAVIEST = 1e-6, 1e9  # in units. Beyond these, float32 sums would lose the other rows


def truncated_mean(weights: np.ndarray) -> float:
    """Give the mean of the weights, after cutting them at sqrt(n) times that very mean.

    The cut is that of truncated importance sampling (Ionides, 2008).
    """
    n = len(weights)
    most = np.sqrt(n)
    ascending = np.sort(weights)
    n_cut = np.arange(int(np.ceil(most)))
    # If the k heaviest are cut, then n * mean = (the sum of the others) + k * most * mean.
    means = ascending.cumsum()[n - 1 - n_cut] / (n - n_cut * most)
    is_enough = ascending[n - 1 - n_cut] <= most * means * (1 + 1e-9)
    return float(means[is_enough.argmax()])


@dataclass(frozen=True)
class WeightScale:
    """The unit is within a factor of 2 of sum(w^2) / sum(w), over the stream so far.

    In that unit, weights add up to Kish's effective number of rows. For these sums alone, a weight
    is cut at some times the mean of its class, or a few heavy rows would leave the rest no
    evidence. Weights that balance the classes are not cut.
    """

    unit: float = 1.0
    # As `add_weights` keeps them. None while every weight has equalled the unit.
    sums: np.ndarray | None = None
    class_sums: np.ndarray | None = None

    @classmethod
    def of(cls, batch: Batch, settings: Settings) -> Self:
        """Measure the first rows of a stream."""
        weights, labels, n = batch.weights, batch.labels, len(batch)
        if weights is None:
            return cls()
        if (weights == weights[0]).all():
            return cls(float(weights[0]))
        truncated = np.minimum(weights, np.sqrt(n) * truncated_mean(weights))
        class_rows = np.bincount(labels, minlength=settings.classes)
        class_totals = np.bincount(labels, truncated, settings.classes)
        class_means = class_totals[labels] / class_rows[labels]
        ordinary = np.minimum(truncated, most_ordinary(settings) * class_means)
        sums = np.array([n, truncated.sum(), ordinary.sum(), (ordinary**2).sum()])
        return cls(float(sums[3] / sums[2]), sums, np.column_stack([class_rows, class_totals]))

    @property
    def mean(self) -> float:
        """The stream's mean weight, in the caller's units."""
        return self.unit if self.sums is None else float(self.sums[1] / self.sums[0])

    @property
    def is_unweighted(self) -> bool:
        return self.sums is None and self.unit == 1

    def in_units(self, batch: Batch) -> Batch:
        if batch.weights is None and self.unit == 1:
            return batch
        weights = (weights_of(batch) / self.unit).clip(LIGHTEST, HEAVIEST)
        return replace(batch, weights=weights.astype(np.float32))

    def after(self, batch: Batch, position: int, settings: Settings) -> tuple[Self, int]:
        """Take in the rows from this position, until the unit must change. Count those taken."""
        if batch.weights is None and self.is_unweighted:
            return self, len(batch)
        weights = weights_of(batch)
        if self.sums is not None and self.class_sums is not None:
            n_even = 0
            sums, class_sums = self.sums.copy(), self.class_sums.copy()
        elif (is_uneven := weights != self.unit).any():
            n_even = int(is_uneven.argmax())
            sums = (position + n_even) * np.array([1, self.unit, self.unit, self.unit**2])
            class_sums = np.zeros((settings.classes, 2))
        else:
            return self, len(batch)
        rest = weights[n_even:], batch.labels[n_even:]
        count = n_even + add_weights(sums, class_sums, *rest, self.unit, most_ordinary(settings))
        return type(self)(self.unit, sums, class_sums), count

    def widen(self, codes: np.ndarray, classes: int) -> Self:
        """Give a copy in which the classes have these codes, among so many."""
        if self.class_sums is None:
            return self
        class_sums = np.zeros((classes, 2))
        class_sums[codes] = self.class_sums
        return replace(self, class_sums=class_sums)

    def adjusted(self) -> Self:
        """Double or halve the unit, after it has let no row be taken in."""
        assert self.sums is not None
        is_too_small = self.sums[3] > self.unit * self.sums[2]
        return replace(self, unit=self.unit * (2 if is_too_small else 0.5))


def most_ordinary(settings: Settings) -> float:
    """Sampled reports are mostly noise, which only the true effective number of rows holds off."""
    return np.inf if settings.channel.sampling else tuning.MOST_ORDINARY


def weights_of(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else np.ascontiguousarray(batch.weights)
