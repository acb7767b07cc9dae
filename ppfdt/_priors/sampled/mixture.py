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
    """The tables that score original rows. Every class has the same number of components.

    A class's evidence is logsumexp(log_weights + the sum of the row's log_shares) over its
    components, divided by the temperature.
    """

    log_shares: np.ndarray  # [column][bin][component], from `for_vectors`
    log_weights: np.ndarray  # [class][component]
    temperature: float


class SampledMixture(HistogramMixture):
    """A `FrozenPrior` with the same number of components in every class, and with temperatures.

    `weights` is [class][component], and `shares` is [column][bin][all the components]. Reports
    barely show which values were missing, so a missing value in an original row is no evidence.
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
        classes, self.per_class = weights.shape
        owner = np.arange(classes, dtype=np.int32).repeat(self.per_class)
        super().__init__(grid, classes, owner, weights.ravel(), shares)
        # Two factors: for the doubt that the columns tell anything, and for their dependence.
        self.cooling = cooling
        self.temperature = float(cooling.prod())
        self.caution = caution  # a further temperature, which changes no predicted class
        self.report_temperature = 1.0  # higher for another noise's reports, if they show more

    def on_grid(self, grid: Grid) -> "SampledMixture":
        assert isinstance(grid, SampledGrid)
        weights = self.weights.reshape(self.classes, self.per_class)
        return SampledMixture(grid, weights, self.shares, self.cooling, self.caution)

    def synthetic_reports(
        self, class_priors: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw reports from the mixture, as cells[row][column], and their true classes."""
        grid = self.grid
        mixing = self.weights * class_priors[self.owner]
        components = random.choice(len(mixing), count, p=mixing / mixing.sum())
        shuffled_columns = random.random((count, grid.columns)).argsort(axis=1)
        cells = np.full((count, grid.columns), grid.unsent, np.uint8)
        chances = grid.channel[:, :-1] @ self.shares  # [column][cell][component]
        cumulative = chances.cumsum(axis=1)
        for sent in shuffled_columns.T[: grid.sampling.reported]:  # a column for each row
            by_row = cumulative[sent, :, components]  # [row][cell]
            points = random.random((count, 1)) * by_row[:, -1:]
            cells[np.arange(count), sent] = (by_row < points).sum(axis=1)
        return cells, self.owner[components]

    @lazy
    def present(self) -> np.ndarray:
        """P(bin | component) given that the value is not missing, as [column][bin][component]."""
        is_used = np.arange(self.grid.bin_count) < self.grid.n_bins[:, None]
        shares = (self.shares + np.float32(UNEXPLAINED)) * is_used[..., None]
        return shares / shares.sum(axis=1, keepdims=True)

    @lazy
    def log_shares(self) -> np.ndarray:
        return log_table(self.present + np.float32(1e-30))

    @lazy
    def by_component(self) -> np.ndarray:
        return for_vectors(self.present.transpose(2, 0, 1))

    @lazy
    def on_reports(self) -> Likelihood:
        return Likelihood(
            self.grid.cells,
            self.starts,
            self.log_reports,
            self.log_weights,
            self.report_temperature,
        )

    @lazy
    def vote(self) -> Vote:
        return Vote(self.log_shares, self.log_weights.reshape(self.classes, -1), self.temperature)

    @lazy
    def on_originals(self) -> Likelihood:
        log_shares, log_weights, temperature = self.vote
        starts = np.arange(0, log_weights.size + 1, log_weights.shape[1], dtype=np.int32)
        return Likelihood(self.grid.bins, starts, log_shares, log_weights.ravel(), temperature)

    def draw(self, batch: Batch, key: int, position: int) -> np.ndarray:
        """Draw an original for each report, given its label."""
        one_hot = np.equal.outer(batch.labels, np.arange(self.classes)).astype(np.float64)
        rows, _ = self.grid.layout.channel.resolve_blanks(batch.rows)
        cells = self.grid.cells(self.grid.layout.project(rows))
        return self.draw_from(cells, one_hot, key, position, rows)

    def draw_from(
        self,
        cells: np.ndarray,
        class_shares: np.ndarray,
        key: int,
        position: int,
        X: np.ndarray | None = None,
    ) -> np.ndarray:
        """Draw originals for the reports cells[row][column], given class_shares[row][class]."""
        posteriors = self._component_posteriors(cells, class_shares)
        drawn = kernels.draw_bins(
            self.by_component, self.grid.channel, posteriors, cells, key, position
        )
        return self.grid.originals(drawn, X)

    def expected(self, X: np.ndarray, sample: Sample, class_shares: np.ndarray) -> np.ndarray:
        """Give E[original | report] for the rows X. Categories stay as they were reported."""
        layout = self.grid.layout
        cells = self.grid.cells(sample)
        posteriors = self._component_posteriors(cells, class_shares)
        out = X.astype(np.float64, order="C")
        for j, column in enumerate(layout.numeric.tolist()):
            bins = np.einsum("rc,rc->r", self._mean_bins[j, cells[:, j]], posteriors)
            out[:, column] = layout.centre[column] + bins * layout.spread[column]
        return out

    @lazy
    def _mean_bins(self) -> np.ndarray:
        """E[original | cell, component], in bins, as [column][cell][component]."""
        middles = (np.arange(self.grid.bin_count, dtype=np.float32) + 0.5)[:, None]
        chances = self.grid.channel @ self.present + np.float32(1e-30)
        return self.grid.channel @ (self.present * middles) / chances

    def _component_posteriors(self, cells: np.ndarray, class_shares: np.ndarray) -> np.ndarray:
        """Give [row][component]: the class's share times p(component | report, class)."""
        by_class = [
            self.on_reports.responsibilities(cells, np.full(len(cells), label, np.int32))
            for label in range(self.classes)
        ]
        posteriors = np.stack(by_class, axis=1) * class_shares[..., None].astype(np.float32)
        return posteriors.reshape(len(cells), len(self.owner))


@dataclass(frozen=True)
class SampledPriors(FrozenPriors):
    """The priors of sampled rows or of noisy counts: one histogram mixture, and no Gaussians."""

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

    def expected(
        self, X: np.ndarray, sample: Sample, posteriors: dict[int, np.ndarray]
    ) -> np.ndarray:
        return self.histogram.expected(X, sample, posteriors[1])
