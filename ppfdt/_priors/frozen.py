"""The priors at one moment, and each one's share of the draws."""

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


@dataclass(frozen=True)
class FrozenPriors:
    """The flat prior takes each report for its original, so it needs no object."""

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
        """Those that there are, by their place in NAMES."""
        both: tuple[FrozenPrior | None, ...] = self.gaussian, self.histogram
        return {index: mixture for index, mixture in enumerate(both) if mixture}

    @property
    def caution(self) -> float:
        """A temperature for the probabilities of original rows, which changes no class."""
        return 1.0

    @property
    def trust(self) -> float:
        """The share of the evidence that the mixtures keep, for doubt that it is real."""
        return 1.0

    def without_smoothing(self, class_priors: np.ndarray) -> np.ndarray:
        """Give a blend's `class_priors` with 0 for a class that has had no row."""
        return (class_priors - 0.1).round(6)

    @lazy
    def modelled(self) -> np.ndarray:
        """The features that the Gaussian mixture has as numbers."""
        numeric = self.layout.numeric
        return numeric[self.gaussian.used[: len(numeric)]] if self.gaussian else numeric[:0]

    def has_gaps(self, sample: Sample) -> np.ndarray:
        """Mark the rows that lack a number which the Gaussian mixture models."""
        if self.gaussian and (missing := np.isnan(sample.values)).any():
            return missing[:, self.gaussian.used].any(axis=1)
        return np.zeros(len(sample.values), bool)

    @lazy
    def drawer(self) -> Drawer:
        histogram = self.histogram.sampler if self.histogram and self.shares[1] else None
        gaussian = self.gaussian.on_reports if self.gaussian else None
        return Drawer(self.layout.projection, gaussian, histogram, self.shares)

    def only(self, index: int) -> Self:
        """Give all the draws to one prior."""
        return replace(self, shares=tuple(np.eye(len(NAMES))[index]))

    def draw(self, batch: Batch, key: int, position: int) -> np.ndarray:
        """Draw each row's original from one prior, given its label."""
        out = np.empty(batch.rows.shape)
        self.drawer.draw(batch.rows, batch.labels, batch.weights, key, position, out)
        return out

    def expected(self, X: np.ndarray, sample: Sample, classes: dict[int, np.ndarray]) -> np.ndarray:
        """Give E[original | report], from each mixture's belief about the class."""
        noise = np.zeros_like(sample.values)
        for index, mixture in self.mixtures.items():
            if share := self.shares[index]:
                mixture.on_reports.add_noise(sample, classes[index], share, noise)
        return self.layout.projection.denoise(X, noise)

    def memory_bytes(self) -> int:
        return sum(mixture.memory_bytes() for mixture in self.mixtures.values())
