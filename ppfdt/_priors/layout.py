"""How a table's columns map to the standardised, padded rows that a mixture models."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppfdt._kernels.arrays import aligned_zeros
from ppfdt._priors.projection import Projection
from ppfdt.noise._channel import Channel

CATEGORIES = 32  # per column without a public list; later ones share the last place
FULL_COVARIANCE = 104  # values. Wider rows are cut into blocks, so that cost grows linearly
BLOCK = 32  # values in such a block
CLEAN_FLOOR = 0.01  # variance added to a clean column, or a component collapses onto one value


def centre_and_spread(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each column's median, and a deviation that a few outliers cannot set. It may be 0."""
    ordered = rows.T.astype(np.float64, order="C")
    ordered.sort()
    present, columns = (~np.isnan(ordered)).sum(axis=1), np.arange(len(ordered))
    centre = np.nan_to_num(ordered[columns, present // 2])
    distance = np.fmax(np.abs(ordered / 2 - centre[:, None] / 2), 0)  # halved against overflow
    distance.sort()
    cap = distance[columns, -1 - present // 100]
    cap = np.where(cap > 0, cap, distance[:, -1])
    relative = np.minimum(distance, cap[:, None]) / np.where(cap > 0, cap, 1)[:, None]
    half = cap * np.sqrt(np.einsum("jr,jr->j", relative, relative) / np.maximum(present, 1))
    return centre, 2 * np.minimum(half, 1e300)


def usable_spread(centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Stand the column's own size in for the spread of one that has not yet varied."""
    fallback = np.where(centre != 0, np.abs(centre) / 1024, 1)
    return np.clip(np.where(spread > 0, spread, fallback), 1e-300, 1e300)


def block_size(categorical: np.ndarray, largest: int) -> int:
    """Give the side of the covariance blocks: even, and padded to a multiple of 8."""
    values = max(1, int((~categorical).sum()))
    blocks = -(-values // (largest if values <= largest else min(largest, BLOCK)))
    return -(-values // (8 * blocks)) * 8


@dataclass(frozen=True)
class Sample:
    """Rows as a mixture sees them."""

    values: np.ndarray
    categories: np.ndarray

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values.sum()))

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype != bool:  # several times as fast
            return type(self)(self.values.take(rows, axis=0), self.categories.take(rows, axis=0))
        return type(self)(self.values[rows], self.categories[rows])


class Layout:
    """The standardisation, covariance blocks and category tables of one stream's mixtures."""

    def __init__(
        self,
        channel: Channel,
        categorical: np.ndarray,
        centre: np.ndarray,
        spread: np.ndarray,
        size: int,
    ) -> None:
        numeric = np.flatnonzero(~categorical).astype(np.int32)
        columns = np.flatnonzero(categorical).astype(np.int32)
        self.channel, self.law, self.centre, self.spread = channel, channel.law, centre, spread
        self.numeric, self.columns, self.values = numeric, columns, len(numeric)
        self.blocks, self.size = max(1, -(-self.values // size)), size
        self.width = self.blocks * size
        responses = [channel.responses.get(j) for j in columns.tolist()]
        places = [len(own[0]) + 1 if own else CATEGORIES for own in responses]
        self.offsets = np.cumsum([0, *places], dtype=np.int32)
        self.n_categories = max(1, int(self.offsets[-1]))  # so that no table is empty
        self.keep = np.array([own[1] if own else 1.0 for own in responses])

        deviation = channel.deviation[numeric]
        self.noise = self._blocked((deviation / spread[numeric]) ** 2, 0)
        self.floor = self._blocked(np.where(deviation > 0, 1e-5, CLEAN_FLOOR), 1)
        self.real = self._blocked(np.ones(self.values), 0)  # 0 marks the padding
        self.signal_share = max(1 - self.noise.sum() / max(self.values, 1), 1e-3)
        self.projection = Projection(self)

    def row_bytes(self) -> int:
        return 4 * (self.width + max(1, len(self.keep)) + 1)

    def component_bytes(self) -> int:
        """Five float64 matrices (moments, and the work of an estimate) and two float32."""
        return self.width * (48 * self.size + 56) + 48 * self.n_categories + 40

    def _blocked(self, values: np.ndarray, padding: float) -> np.ndarray:
        padded = np.pad(values, (0, self.width - self.values), constant_values=padding)
        return padded.reshape(self.blocks, self.size)

    def blank(self, rows: int) -> Sample:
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
