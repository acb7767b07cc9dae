"""The weight that counts as one row. It follows the stream, and no few rows can set it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.weights import add_weights
from ppfdt._priors.base import Batch

LIGHTEST, HEAVIEST = 1e-6, 1e9  # in units. Beyond these, float32 sums would lose the other rows


def truncated_mean(weights: np.ndarray) -> float:
    """Give the mean of the weights, after cutting them at sqrt(n) times that very mean.

    The cut is that of truncated importance sampling (Ionides, 2008).
    """
    n = len(weights)
    most = np.sqrt(n)
    ascending = np.sort(weights)
    n_cut = np.arange(int(np.ceil(n / most)))
    # If the k heaviest are cut, then n * mean = (the sum of the others) + k * most * mean.
    means = ascending.cumsum()[n - 1 - n_cut] / (n - n_cut * most)
    is_enough = ascending[n - 1 - n_cut] <= most * means * (1 + 1e-9)
    return float(means[is_enough.argmax()])


@dataclass(frozen=True)
class WeightScale:
    """The unit is within a factor of 2 of sum(w^2) / sum(w), over the stream so far.

    In that unit, weights add up to Kish's effective number of rows. For these sums alone, they are
    cut at `most_ordinary` times the mean, or a few heavy rows would leave the rest no evidence.
    """

    unit: float = 1.0
    sums: np.ndarray | None = None  # as `add_weights` keeps them. None while all equal the unit

    @classmethod
    def of(cls, batch: Batch, most_ordinary: float) -> Self:
        """Measure the first rows of a stream."""
        weights = batch.weights
        if weights is None:
            return cls()
        if (weights == weights[0]).all():
            return cls(float(weights[0]))
        mean = truncated_mean(weights)
        ordinary = np.minimum(weights, min(most_ordinary, np.sqrt(len(weights))) * mean)
        sums = np.array([len(weights), len(weights) * mean, ordinary.sum(), (ordinary**2).sum()])
        return cls(float(sums[3] / sums[2]), sums)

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

    def after(self, batch: Batch, position: int, most_ordinary: float) -> tuple[Self, int]:
        """Take in the rows from this position, until the unit must change. Count those taken."""
        if batch.weights is None and self.is_unweighted:
            return self, len(batch)
        weights = weights_of(batch)
        if self.sums is not None:
            sums, n_even = self.sums.copy(), 0
        elif (is_uneven := weights != self.unit).any():
            n_even = int(is_uneven.argmax())
            sums = (position + n_even) * np.array([1, self.unit, self.unit, self.unit**2])
        else:
            return self, len(batch)
        count = n_even + add_weights(sums, weights[n_even:], self.unit, most_ordinary)
        return replace(self, sums=sums), count

    def adjusted(self) -> Self:
        """Double or halve the unit, after it has let no row be taken in."""
        assert self.sums is not None
        is_too_small = self.sums[3] > self.unit * self.sums[2]
        return replace(self, unit=self.unit * (2 if is_too_small else 0.5))


def weights_of(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else np.ascontiguousarray(batch.weights)
