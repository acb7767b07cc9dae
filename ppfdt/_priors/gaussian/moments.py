"""A mixture's sufficient statistics: all that it keeps of the noisy rows."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ppfdt._priors.layout import Layout


def diagonal(values: np.ndarray) -> np.ndarray:
    """Turn the last axis into diagonal matrices."""
    return values[..., None] * np.eye(values.shape[-1])


def outer(vectors: np.ndarray) -> np.ndarray:
    """Give the outer product of each vector in the last axis with itself."""
    return vectors[..., :, None] * vectors[..., None, :]


@dataclass(frozen=True)
class Moments:
    """Each component's weighted count, mean, covariance and category shares of the noisy rows."""

    owner: np.ndarray  # [component]: its class, ascending
    count: np.ndarray  # [component]: the sum of its responsibilities, in rows
    mean: np.ndarray  # [component][block][value]
    covariance: np.ndarray  # [component][block][value][value]
    categories: np.ndarray  # [component][slot]: shares of the reports

    @classmethod
    def vague(cls, layout: Layout, labels: np.ndarray) -> Self:
        """Give a standard normal component of no rows for each of these classes."""
        n = len(labels)
        return cls(
            owner=labels.astype(np.int32),
            count=np.zeros(n),
            mean=np.zeros((n, *layout.real.shape)),
            covariance=np.tile(diagonal(layout.real), (n, 1, 1, 1)),
            categories=np.zeros((n, layout.offsets[-1])),
        )

    @classmethod
    def join(cls, *parts: Self) -> Self:
        """Concatenate components, and sort them by class."""
        by_field = zip(*(part.arrays() for part in parts), strict=True)
        joined = cls(*map(np.concatenate, by_field))
        return joined[np.argsort(joined.owner, kind="stable")]

    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    def copy(self) -> Self:
        return type(self)(*(array.copy() for array in self.arrays()))

    def __getitem__(self, components: np.ndarray) -> Self:
        return type(self)(*(array[components] for array in self.arrays()))

    def __add__(self, other: Self) -> Self:
        """Pool two sets of rows of the same components. With no rows, the first set stands.

        With s the second set's share of the rows and d the difference of the means, the covariance
        is (1 - s) C1 + s C2 + s (1 - s) d d'.
        """
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1)
        matrix_share = share[:, None, None, None]
        difference = other.mean - self.mean
        change = other.covariance - self.covariance + (1 - matrix_share) * outer(difference)
        return type(self)(
            owner=self.owner,
            count=count,
            mean=self.mean + share[:, None, None] * difference,
            covariance=self.covariance + matrix_share * change,
            categories=self.categories + share[:, None] * (other.categories - self.categories),
        )

    def weighted(self, factors: np.ndarray) -> Self:
        """Multiply the weights of each class's rows by factors[class]."""
        return replace(self, count=self.count * factors[self.owner])

    def rescaled(self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Give the moments of scale * value + shift. Both are [value], without the padding."""
        padding = 0, self.mean[0].size - len(scale)
        scale = np.pad(scale, padding).reshape(self.mean.shape[1:])
        shift = np.pad(shift, padding).reshape(self.mean.shape[1:])
        covariance = self.covariance * outer(scale)
        return replace(self, mean=self.mean * scale + shift, covariance=covariance)

    def class_rows(self, classes: int) -> np.ndarray:
        """Count each class's rows."""
        return np.bincount(self.owner, self.count, classes)

    def class_components(self, classes: int) -> np.ndarray:
        """Count each class's components."""
        return np.bincount(self.owner, minlength=classes)
