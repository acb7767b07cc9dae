"""The priors at one moment, and the share of the draws that each has earned."""

from dataclasses import dataclass

import numpy as np

from ppfdt._kernels.random import choices
from ppfdt._priors.base import Batch, FrozenPrior
from ppfdt._priors.gaussian.mixture import Mixture
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.layout import Layout, Sample

NAMES = ("gaussian", "histogram", "flat")


@dataclass(frozen=True)
class FrozenPriors:
    """The flat prior takes each report for its original, so it needs no object."""

    gaussian: Mixture | None  # None for sampled rows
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

    def has_gaps(self, sample: Sample) -> np.ndarray:
        """Mark the rows that lack a number which the Gaussian mixture models."""
        if self.gaussian and (missing := np.isnan(sample.values)).any():
            return missing[:, self.gaussian.used].any(axis=1)
        return np.zeros(len(sample.values), bool)

    def flat(self, X: np.ndarray) -> np.ndarray:
        out, bounds = X.astype(np.float64, order="C"), self.layout.channel.bounds
        return out if bounds is None else out.clip(*bounds, out=out)

    def draw(self, batch: Batch, sample: Sample, key: int, position: int) -> np.ndarray:
        """Draw each row's original from one prior, given its label."""
        out, chosen = self.flat(batch.rows), choices(key, position, len(batch), *self.shares[:2])
        if batch.weights is not None:
            chosen[batch.weights == 0] = len(NAMES)
        for index, mixture in self.mixtures.items():
            if self.shares[index]:
                own = Batch(
                    batch.rows, batch.labels, (chosen == index).view(np.uint8), batch.channel
                )
                mixture.draw(own, sample, key, position, out)
        return out

    def expected(self, X: np.ndarray, sample: Sample, classes: dict[int, np.ndarray]) -> np.ndarray:
        """Give E[original | report], from each mixture's belief about the class."""
        out = self.flat(X)
        flat = out.copy()
        for index, mixture in self.mixtures.items():
            if (share := self.shares[index]) == 1:
                return mixture.expected(X, sample, classes[index])
            if share:  # as a difference, so that codes and clean columns stay exact
                out += share * (mixture.expected(X, sample, classes[index]) - flat)
        return out

    def memory_bytes(self) -> int:
        return sum(mixture.memory_bytes() for mixture in self.mixtures.values())
