"""`WeightScale`: the sample weight that counts as one row.

The Hoeffding bound counts rows, so weights must be put on that scale. The unit follows the stream,
and a few heavy rows cannot set it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.weights import add_weights
from ppfdt._learning import tuning
from ppfdt._learning.settings import Settings
from ppfdt._priors.base import Batch

# The limits of a weight, in units. Beyond them, float32 sums would lose the other rows.
LIGHTEST = 1e-6
HEAVIEST = 1e9

# The entries of `WeightScale.sums`
ROWS = 0
TRUNCATED = 1  # the sum of the weights, after the first cut
ORDINARY = 2  # the same, after both cuts
SQUARES = 3  # the sum of their squares, after both cuts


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
    """A unit of weight, kept within a factor of 2 of sum(w^2) / sum(w) over the stream so far.

    In that unit, weights add up to Kish's effective number of rows. For these sums alone, a weight
    is cut twice: as in `truncated_mean`, and then at `most_ordinary` times the mean of its class.
    Otherwise a few heavy rows would leave the rest no evidence. Weights that balance the classes
    pass the second cut.
    """

    unit: float = 1.0
    # Both are None while every weight has equalled the unit.
    sums: np.ndarray | None = None
    class_sums: np.ndarray | None = None  # [class][ROWS, TRUNCATED]

    @classmethod
    def of(cls, batch: Batch, settings: Settings) -> Self:
        """Measure the first rows of a stream."""
        weights = batch.weights
        if weights is None:
            return cls()
        if (weights == weights[0]).all():
            return cls(float(weights[0]))
        labels = batch.labels
        truncated = np.minimum(weights, np.sqrt(len(batch)) * truncated_mean(weights))
        class_rows = np.bincount(labels, minlength=settings.classes)
        class_totals = np.bincount(labels, truncated, settings.classes)
        class_means = class_totals[labels] / class_rows[labels]  # [row]
        ordinary = np.minimum(truncated, most_ordinary(settings) * class_means)
        sums = np.array([len(batch), truncated.sum(), ordinary.sum(), (ordinary**2).sum()])
        unit = float(sums[SQUARES] / sums[ORDINARY])
        return cls(unit, sums, np.column_stack([class_rows, class_totals]))

    @property
    def mean(self) -> float:
        """The stream's mean weight, in the caller's units."""
        return self.unit if self.sums is None else float(self.sums[TRUNCATED] / self.sums[ROWS])

    @property
    def is_unweighted(self) -> bool:
        return self.sums is None and self.unit == 1

    def in_units(self, batch: Batch) -> Batch:
        """Give the batch with its weights divided by the unit, as float32."""
        if batch.weights is None and self.unit == 1:
            return batch
        weights = (weights_of(batch) / self.unit).clip(LIGHTEST, HEAVIEST)
        return replace(batch, weights=weights.astype(np.float32))

    def after(self, batch: Batch, position: int, settings: Settings) -> tuple[Self, int]:
        """Add the weights of a batch at this position, until the unit must change.

        Return the new scale, and the number of rows that it has taken.
        """
        if batch.weights is None and self.is_unweighted:
            return self, len(batch)
        weights = weights_of(batch)
        if self.sums is not None and self.class_sums is not None:
            n_even = 0
            sums = self.sums.copy()
            class_sums = self.class_sums.copy()
        else:  # the sums begin at the first weight that is not the unit
            is_uneven = weights != self.unit
            if not is_uneven.any():
                return self, len(batch)
            n_even = int(is_uneven.argmax())
            sums = (position + n_even) * np.array([1, self.unit, self.unit, self.unit**2])
            class_sums = np.zeros((settings.classes, 2))
        labels = batch.labels[n_even:]
        limit = most_ordinary(settings)
        n_added = add_weights(sums, class_sums, weights[n_even:], labels, self.unit, limit)
        return type(self)(self.unit, sums, class_sums), n_even + n_added

    def widen(self, codes: np.ndarray, classes: int) -> Self:
        """Give a copy in which the classes have these codes, among so many."""
        if self.class_sums is None:
            return self
        class_sums = np.zeros((classes, 2))
        class_sums[codes] = self.class_sums
        return replace(self, class_sums=class_sums)

    def adjusted(self) -> Self:
        """Give the scale with its unit doubled or halved, once `after` takes no more rows."""
        assert self.sums is not None
        is_too_small = self.sums[SQUARES] > self.unit * self.sums[ORDINARY]
        return replace(self, unit=self.unit * (2 if is_too_small else 0.5))


def most_ordinary(settings: Settings) -> float:
    """Give the multiple of its class's mean at which a weight is cut.

    Under sampling there is no cut. Those reports are mostly noise, which only the true effective
    number of rows holds off.
    """
    return np.inf if settings.channel.sampling else tuning.MAX_ORDINARY


def weights_of(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else np.ascontiguousarray(batch.weights)
