"""How a table's columns map to the standardised, padded rows that a mixture models."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppfdt._kernels.arrays import aligned_zeros
from ppfdt._priors.projection import Projection
from ppfdt.noise._channel import Channel

CATEGORIES = 32  # slots in a column without a public list; later categories share the last
FULL_COVARIANCE = 104  # values. Wider rows are cut into blocks, so that cost grows linearly
BLOCK = 32  # values in such a block
CLEAN_FLOOR = 0.01  # variance added to a clean column, or a component collapses onto one value


def centre_and_spread(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each column's median, and its winsorised root mean square distance from that.

    Distances are capped at their 99th percentile, so that a few outliers cannot set the spread.
    Missing values are left out. The spread may be 0.
    """
    ordered = rows.T.astype(np.float64, order="C")  # [column][row]
    ordered.sort()  # NaN goes last
    present = (~np.isnan(ordered)).sum(axis=1)
    columns = np.arange(len(ordered))
    centre = np.nan_to_num(ordered[columns, present // 2])
    # Distances are halved against overflow. A missing value's is 0.
    distance = np.fmax(np.abs(ordered / 2 - centre[:, None] / 2), 0)
    distance.sort()
    cap = distance[columns, -1 - present // 100]
    cap = np.where(cap > 0, cap, distance[:, -1])
    relative = np.minimum(distance, cap[:, None]) / np.where(cap > 0, cap, 1)[:, None]
    mean_square = np.einsum("jr,jr->j", relative, relative) / np.maximum(present, 1)
    half_spread = cap * np.sqrt(mean_square)
    return centre, 2 * np.minimum(half_spread, 1e300)


def usable_spread(centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Give spreads that are safe to divide by. A constant column's follows its magnitude."""
    fallback = np.where(centre != 0, np.abs(centre) / 1024, 1)
    return np.clip(np.where(spread > 0, spread, fallback), 1e-300, 1e300)


def block_size(categorical: np.ndarray, largest: int) -> int:
    """Give the side of equal covariance blocks that hold the numeric columns: a multiple of 8.

    Up to `largest` of them share one block.
    """
    values = max(1, int((~categorical).sum()))
    limit = largest if values <= largest else min(largest, BLOCK)
    blocks = math.ceil(values / limit)
    return math.ceil(values / (8 * blocks)) * 8


@dataclass(frozen=True)
class Sample:
    """Rows that a `Layout` has projected, which is how a mixture sees them."""

    values: np.ndarray  # float32 [row][width]: standardised, with NaN if missing and 0 as padding
    categories: np.ndarray  # int32 [row][categorical column, or 1 if there is none]: slots

    @property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.values.sum()))

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype != bool:  # several times as fast
            return type(self)(self.values.take(rows, axis=0), self.categories.take(rows, axis=0))
        return type(self)(self.values[rows], self.categories[rows])


class Layout:
    """The standardisation, covariance blocks and category slots of one stream's mixtures.

    The numeric columns become values, (x - centre) / spread, which are padded with zeros to fill
    `blocks` blocks of `size`. A Gaussian's covariance is block-diagonal over those. Each
    categorical column gets a run of slots, of which the last is for missing values.
    """

    def __init__(
        self,
        channel: Channel,
        categorical: np.ndarray,
        centre: np.ndarray,
        spread: np.ndarray,
        size: int,
    ) -> None:
        self.channel = channel
        self.law = channel.law
        self.centre = centre  # [feature]
        self.spread = spread  # [feature]

        self.numeric = np.flatnonzero(~categorical).astype(np.int32)  # [value]: its feature
        self.values = len(self.numeric)  # how many there are, without the padding
        self.size = size  # the side of a covariance block
        self.blocks = max(1, math.ceil(self.values / size))
        self.width = self.blocks * size

        # These three are [categorical column]: its feature, its first slot, and the chance that
        # randomised response keeps its category. `offsets` ends with the number of slots.
        self.columns = np.flatnonzero(categorical).astype(np.int32)
        responses = [channel.responses.get(j) for j in self.columns.tolist()]
        slots = [len(response[0]) + 1 if response else CATEGORIES for response in responses]
        self.offsets = np.cumsum([0, *slots], dtype=np.int32)
        self.keep = np.array([response[1] if response else 1.0 for response in responses])
        self.n_categories = max(1, int(self.offsets[-1]))  # slots, but no table may be empty

        # These three are [block][value]: the noise's variance, the variance that is added to
        # every covariance's diagonal, and 1 for a real value or 0 for padding.
        deviation = channel.deviation[self.numeric]
        self.noise = self._blocked((deviation / spread[self.numeric]) ** 2, 0)
        self.floor = self._blocked(np.where(deviation > 0, 1e-5, CLEAN_FLOOR), 1)
        self.real = self._blocked(np.ones(self.values), 0)

        # The mean share of a report's variance that is not noise.
        self.signal_share = max(1 - self.noise.sum() / max(self.values, 1), 1e-3)
        self.projection = Projection(self)

    def row_bytes(self) -> int:
        """Give the memory of one projected row and its label."""
        return 4 * (self.width + max(1, len(self.keep)) + 1)

    def component_bytes(self) -> int:
        """Give the memory of one Gaussian component.

        That is mostly five float64 matrices (moments, and an estimate's work) and two float32.
        """
        return self.width * (48 * self.size + 56) + 48 * self.n_categories + 40

    def _blocked(self, values: np.ndarray, padding: float) -> np.ndarray:
        padded = np.pad(values, (0, self.width - self.values), constant_values=padding)
        return padded.reshape(self.blocks, self.size)

    def blank(self, rows: int) -> Sample:
        """Give a sample of zeros."""
        return Sample(
            aligned_zeros((rows, self.width), np.float32),
            np.zeros((rows, max(1, len(self.keep))), np.int32),
        )

    def project(self, X: np.ndarray) -> Sample:
        out = self.blank(len(X))
        self.projection.project(X, out.values, out.categories)
        return out

    def unproject(self, sample: Sample) -> np.ndarray:
        """Give the rows back in their own units, to float32's precision."""
        X = np.empty((len(sample.values), len(self.centre)))
        numeric = self.numeric
        X[:, numeric] = (
            sample.values[:, : self.values] * self.spread[numeric] + self.centre[numeric]
        )
        if len(self.keep):
            known = sample.categories < self.offsets[1:] - 1
            X[:, self.columns] = np.where(known, sample.categories - self.offsets[:-1], np.nan)
        return X


def first_components(owner: np.ndarray, classes: int) -> np.ndarray:
    """Give each class's first component, and then the number of them all."""
    return np.searchsorted(owner, np.arange(classes + 1)).astype(np.int32)
