"""The fitted priors at one moment, which draw originals and score rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._priors.base import Batch, FrozenPrior
from ppfdt._priors.drawer import Drawer
from ppfdt._priors.gaussian.mixture import GaussianMixture
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.layout import Layout, Sample

NAMES = ("gaussian", "histogram", "flat")

CLASS_PSEUDO_COUNT = 0.1  # added to each class's rows, so that none is impossible


@dataclass(frozen=True)
class FrozenPriors:
    """An immutable Gaussian and histogram mixture, and each prior's share of the draws.

    The third prior, the flat one, takes each report for its original, so it needs no object.
    """

    gaussian: GaussianMixture | None  # None for sampled rows
    histogram: HistogramMixture | None  # None if the memory cap leaves it no room
    shares: tuple[float, ...]  # in the order of NAMES

    @property
    def layout(self) -> Layout:
        if self.gaussian:
            return self.gaussian.layout
        assert self.histogram
        return self.histogram.grid.layout

    @property
    def mixtures(self) -> dict[int, FrozenPrior]:
        """The mixtures that are present, by their index in NAMES."""
        both: tuple[FrozenPrior | None, ...] = self.gaussian, self.histogram
        return {index: mixture for index, mixture in enumerate(both) if mixture}

    @property
    def caution(self) -> float:
        """A temperature that softens the probabilities of original rows, but changes no class."""
        return 1.0

    @property
    def trust(self) -> float:
        """The share of their evidence that the mixtures keep: below 1 if it may be chance."""
        return 1.0

    def without_smoothing(self, class_priors: np.ndarray) -> np.ndarray:
        """Take the pseudo-count out of a blend's `class_priors`, so that an unseen class has 0."""
        return (class_priors - CLASS_PSEUDO_COUNT).round(6)

    @lazy
    def modelled(self) -> np.ndarray:
        """The indices of the numeric features that the Gaussian mixture uses."""
        numeric = self.layout.numeric
        if not self.gaussian:
            return numeric[:0]
        return numeric[self.gaussian.used[: len(numeric)]]

    def incomplete_rows(self, sample: Sample) -> np.ndarray:
        """Mark the rows with a missing value in a numeric column that the Gaussian mixture uses."""
        if self.gaussian:
            missing = np.isnan(sample.values)
            if missing.any():
                return missing[:, self.gaussian.used].any(axis=1)
        return np.zeros(len(sample.values), bool)

    @lazy
    def drawer(self) -> Drawer:
        histogram = self.histogram.sampler if self.histogram and self.shares[1] else None
        gaussian = self.gaussian.on_reports if self.gaussian else None
        return Drawer(self.layout.projection, gaussian, histogram, self.shares)

    def only(self, index: int) -> Self:
        """Give a copy in which the prior NAMES[index] makes all the draws."""
        return replace(self, shares=tuple(np.eye(len(NAMES))[index]))

    def draw(self, batch: Batch, key: int, position: int) -> np.ndarray:
        """Draw an original for each row, given its label. The batch begins at `position`."""
        out = np.empty(batch.rows.shape)
        self.drawer.draw(batch.rows, batch.labels, batch.weights, key, position, out)
        return out

    def expected(
        self, X: np.ndarray, sample: Sample, posteriors: dict[int, np.ndarray]
    ) -> np.ndarray:
        """Give E[original | report] for the rows X, whose projection is `sample`.

        `posteriors` has each mixture's p(class | report), as [row][class], by its index in NAMES.
        """
        noise = np.zeros_like(sample.values)
        for index, mixture in self.mixtures.items():
            if self.shares[index]:
                mixture.on_reports.add_noise(sample, posteriors[index], self.shares[index], noise)
        return self.layout.projection.denoise(X, noise)

    def memory_bytes(self) -> int:
        return sum(mixture.memory_bytes() for mixture in self.mixtures.values())
