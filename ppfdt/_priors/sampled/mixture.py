"""The histogram mixture on the bins of a sampled noise, whose draws fill the columns not sent."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.threads import lazy
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.histogram.grid import Grid
from ppfdt._priors.histogram.kernels import Likelihood, log_table
from ppfdt._priors.histogram.mixture import UNEXPLAINED, HistogramMixture
from ppfdt._priors.layout import Sample
from ppfdt._priors.sampled import kernels
from ppfdt._priors.sampled.grid import SampledGrid


class Vote(NamedTuple):
    """How original rows are scored. Every class has the same number of components.

    A class's evidence is the log of the sum over its components, divided by the temperature.
    """

    log_shares: np.ndarray  # [column][bin][component], from `for_vectors`
    log_weights: np.ndarray  # [class][component]
    temperature: float


class SampledMixture(HistogramMixture):
    """A `FrozenPrior` with the same number of components in every class.

    Reports barely show which values were missing, so a gap in an original row says nothing.
    """

    grid: SampledGrid

    def __init__(
        self,
        grid: SampledGrid,
        weights: np.ndarray,
        shares: np.ndarray,
        cooling: np.ndarray,
        caution: float,
    ) -> None:
        """`weights` is [class][component]."""
        classes, self.per_class = weights.shape
        owner = np.arange(classes, dtype=np.int32).repeat(self.per_class)
        super().__init__(grid, classes, owner, weights.ravel(), shares)
        # For the doubt that the columns tell anything, and for their dependence.
        self.cooling, self.temperature = cooling, float(cooling.prod())
        self.caution = caution  # a further temperature, which changes no predicted class
        self.report_temperature = 1.0  # more for reports that show more columns than its own

    def on_grid(self, grid: Grid) -> "SampledMixture":
        assert isinstance(grid, SampledGrid)
        weights = self.weights.reshape(self.classes, self.per_class)
        return SampledMixture(grid, weights, self.shares, self.cooling, self.caution)

    def made_up_reports(
        self, class_priors: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Make up reports, as cells by [row][column], and their true classes."""
        grid = self.grid
        shares = self.weights * class_priors[self.owner]
        components = random.choice(len(shares), count, p=shares / shares.sum())
        order = random.random((count, grid.columns)).argsort(axis=1)
        cells = np.full((count, grid.columns), grid.unsent, np.uint8)
        # [column][cell][component]. The last cell stands for a column that is not sent.
        below = (grid.channel[:, :-1] @ self.shares).cumsum(axis=1)
        for sent in order.T[: grid.sampling.reported]:
            own = below[sent, :, components]
            drawn = (own < random.random((count, 1)) * own[:, -1:]).sum(axis=1)
            cells[np.arange(count), sent] = drawn
        return cells, self.owner[components]

    @lazy
    def present(self) -> np.ndarray:
        """The shares among the values that are not missing."""
        shares = (self.shares + np.float32(UNEXPLAINED)) * (
            np.arange(self.grid.bin_count) < self.grid.n_bins[:, None]
        )[..., None]
        return shares / shares.sum(axis=1, keepdims=True)

    @lazy
    def log_shares(self) -> np.ndarray:
        return log_table(self.present + np.float32(1e-30))

    @lazy
    def by_component(self) -> np.ndarray:
        return for_vectors(self.present.transpose(2, 0, 1))

    @lazy
    def on_reports(self) -> Likelihood:
        tables = self.grid.cells, self.starts, self.log_reports, self.log_weights
        return Likelihood(*tables, self.report_temperature)

    @lazy
    def vote(self) -> Vote:
        return Vote(self.log_shares, self.log_weights.reshape(self.classes, -1), self.temperature)

    @lazy
    def on_originals(self) -> Likelihood:
        log_shares, log_weights, temperature = self.vote
        starts = np.arange(0, log_weights.size + 1, log_weights.shape[1], dtype=np.int32)
        return Likelihood(self.grid.bins, starts, log_shares, log_weights.ravel(), temperature)

    def draw(self, batch: Batch, key: int, position: int) -> np.ndarray:
        known = 1.0 * (batch.labels[:, None] == np.arange(self.classes))
        rows = self.grid.layout.channel.as_sent(batch.rows)[0]
        cells = self.grid.cells(self.grid.layout.project(rows))
        return self.draw_from(cells, known, key, position, rows)

    def draw_from(
        self, cells: np.ndarray, classes: np.ndarray, key: int, at: int, X: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw an original for each report, given its chance of each class."""
        tables = self.by_component, self.grid.channel, self._belongs(cells, classes), cells
        return self.grid.originals(kernels.draw_bins(*tables, key, at), X)

    def expected(self, X: np.ndarray, sample: Sample, class_shares: np.ndarray) -> np.ndarray:
        """Categories stay as they were reported."""
        cells, layout = self.grid.cells(sample), self.grid.layout
        belongs, out = self._belongs(cells, class_shares), X.astype(np.float64, order="C")
        for j, column in enumerate(layout.numeric.tolist()):
            bins = np.einsum("rc,rc->r", self._mean_bins[j, cells[:, j]], belongs)
            out[:, column] = layout.centre[column] + bins * layout.spread[column]
        return out

    @lazy
    def _mean_bins(self) -> np.ndarray:
        """E[original | cell, component], as [column][cell][component]."""
        middles = (np.arange(self.grid.bin_count, dtype=np.float32) + 0.5)[:, None]
        chances = self.grid.channel @ self.present + np.float32(1e-30)
        return self.grid.channel @ (self.present * middles) / chances

    def _belongs(self, cells: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Share each row's chance of a class among that class's components."""
        labels = (np.full(len(cells), k, np.int32) for k in range(self.classes))
        shares = np.stack([self.on_reports.responsibilities(cells, own) for own in labels], axis=1)
        return (shares * classes[..., None].astype(np.float32)).reshape(len(cells), len(self.owner))


@dataclass(frozen=True)
class SampledPriors(FrozenPriors):
    """The priors of sampled rows, which are one mixture."""

    histogram: SampledMixture

    @classmethod
    def of(cls, mixture: SampledMixture) -> Self:
        return cls(None, mixture, (0, 1, 0))

    @property
    def caution(self) -> float:
        return self.histogram.caution

    @property
    def trust(self) -> float:
        return float(1 / self.histogram.cooling[0])

    def without_smoothing(self, class_priors: np.ndarray) -> np.ndarray:
        return class_priors

    def draw(self, batch: Batch, key: int, position: int) -> np.ndarray:
        return self.histogram.draw(batch, key, position)

    def expected(self, X: np.ndarray, sample: Sample, classes: dict[int, np.ndarray]) -> np.ndarray:
        return self.histogram.expected(X, sample, classes[1])
