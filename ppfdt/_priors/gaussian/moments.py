"""A mixture's sufficient statistics: all that it keeps of the noisy rows."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ppfdt._priors.layout import Layout


def diagonal(values: np.ndarray) -> np.ndarray:
    return values[..., None] * np.eye(values.shape[-1])


def outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


@dataclass(frozen=True)
class Moments:
    """Per component, in order of class: its class, its rows and their moments, noise included."""

    owner: np.ndarray  # [component]
    count: np.ndarray  # [component]
    mean: np.ndarray  # [component][block][value]
    covariance: np.ndarray  # [component][block][value][value]
    categories: np.ndarray  # [component][category]: shares of the reports

    @classmethod
    def vague(cls, layout: Layout, classes: np.ndarray) -> Self:
        """One component for each of the classes, as wide as the columns and worth no rows."""
        n = len(classes)
        covariance = np.tile(layout.real[..., None] * np.eye(layout.size), (n, 1, 1, 1))
        mean, categories = np.zeros((n, *layout.real.shape)), np.zeros((n, layout.offsets[-1]))
        return cls(classes.astype(np.int32), np.zeros(n), mean, covariance, categories)

    @classmethod
    def join(cls, *parts: Self) -> Self:
        joined = cls(*map(np.concatenate, zip(*(p.arrays().values() for p in parts), strict=True)))
        return joined[np.argsort(joined.owner, kind="stable")]

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def copy(self) -> Self:
        return type(self)(*(array.copy() for array in self.arrays().values()))

    def __getitem__(self, components: np.ndarray) -> Self:
        return type(self)(*(array[components] for array in self.arrays().values()))

    def __add__(self, other: Self) -> Self:
        """Pool two sets of rows of the same components. With no rows, the first set stands."""
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1)
        gap, blocks = other.mean - self.mean, share[:, None, None, None]
        return type(self)(
            self.owner,
            count,
            self.mean + share[:, None, None] * gap,
            self.covariance
            + blocks * (other.covariance - self.covariance + (1 - blocks) * outer(gap)),
            self.categories + share[:, None] * (other.categories - self.categories),
        )

    def rescaled(self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Give the moments of scale * value + shift. Both are [value], without the padding."""
        padding, shape = (0, self.mean[0].size - len(scale)), self.mean.shape[1:]
        scale, shift = (np.pad(own, padding).reshape(shape) for own in (scale, shift))
        covariance = self.covariance * outer(scale)
        return replace(self, mean=self.mean * scale + shift, covariance=covariance)

    def per_class(self, classes: int) -> np.ndarray:
        return np.bincount(self.owner, self.count, classes)

    def components(self, classes: int) -> np.ndarray:
        """Count each class's components."""
        return np.bincount(self.owner, minlength=classes)
