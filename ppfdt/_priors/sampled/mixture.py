"""The histogram mixture on the bins of a sampled noise, whose draws fill the columns not sent."""

import numpy as np

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.threads import lazy
from ppfdt._priors.base import Batch
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid
from ppfdt._priors.histogram.kernels import Likelihood
from ppfdt._priors.histogram.mixture import UNEXPLAINED, HistogramMixture, log_table
from ppfdt._priors.layout import Layout, Sample
from ppfdt._priors.sampled import kernels
from ppfdt._priors.sampled.beliefs import Columns
from ppfdt.noise._channel import Channel

# Model files refer to this. A value on an edge is in the upper bin, whatever float32 makes of it.
EDGE_SLACK = 1e-4


class SampledGrid(Grid):
    """Values are in bins from the lower bound. The last cell is for a column that was not sent."""

    def __init__(self, channel: Channel, categorical: np.ndarray) -> None:
        assert channel.sampling
        self.sampling = sampling = channel.sampling
        low = np.where(categorical, 0, channel.low)
        size = np.where(categorical, 1, (channel.high - channel.low) / sampling.bins)
        layout = Layout(channel, categorical, low, size, 8)
        cuts, edges = np.arange(1.0, CELLS - 1), np.arange(BINS, dtype=float)
        cuts = np.where(cuts < sampling.cells, cuts - sampling.reach, 2e4)
        edges = np.where(edges < sampling.bins, edges - EDGE_SLACK, sampling.bins + EDGE_SLACK)
        super().__init__(
            layout, *(np.tile(np.float32(e), (layout.values, 1)) for e in (cuts, edges))
        )
        listed = np.diff(layout.offsets) - 1
        self.n_bins = np.append([sampling.bins] * layout.values, listed.clip(0, BINS - 1))
        self.n_cells = np.append([sampling.cells] * layout.values, listed.clip(0, CELLS - 1))

    @lazy
    def channel(self) -> np.ndarray:
        """A missing value that is picked is reported uniformly."""
        table, values = self.responses(), self.layout.values
        table[:values, : self.sampling.cells, : self.sampling.bins] = self.sampling.table()
        table[:values, : self.sampling.cells, -1] = 1 / self.sampling.cells
        for own, listed in zip(table[values:], np.diff(self.layout.offsets) - 1, strict=True):
            sizes = np.bincount(np.minimum(np.arange(listed), CELLS - 2))
            own[: len(sizes), -1] = sizes / listed
        table[:, -1] = 1
        return for_vectors(table)

    @property
    def bins_in_use(self) -> np.ndarray:
        return np.append(np.arange(int(self.n_bins.max())), BINS - 1)

    def columns_in_use(self) -> Columns:
        bins, is_number = self.bins_in_use, np.arange(self.columns) < self.layout.values
        channel = self.channel[:, : int(self.n_cells.max()), bins].astype(np.float64)
        return Columns(channel, is_number, bins < self.n_bins[:, None])

    def originals(self, places: np.ndarray, X: np.ndarray | None = None) -> np.ndarray:
        """Turn bins with fractions into rows. Categories that share a bin follow `X`, if given."""
        layout, rows = self.layout, np.empty(places.shape)
        numbers, codes = np.split(places, [layout.values], axis=1)
        numeric, listed = layout.numeric, np.diff(layout.offsets) - 1
        rows[:, numeric] = layout.centre[numeric] + numbers * layout.spread[numeric]
        last = BINS - 2
        later = last + (codes - last) * (listed - last)
        if X is not None:
            later = np.where(X[:, layout.columns] >= last, X[:, layout.columns], later)
        rows[:, layout.columns] = np.floor(np.where(codes < last, codes, later))
        return rows


class SampledMixture(HistogramMixture):
    """A `FrozenPrior` with the same number of components in every class.

    Reports barely show which values were missing, so a gap in an original row says nothing.
    """

    grid: SampledGrid

    def __init__(
        self, grid: SampledGrid, weights: np.ndarray, shares: np.ndarray, cooling: np.ndarray
    ) -> None:
        """`weights` is [class][component]."""
        classes, self.per_class = weights.shape
        owner = np.arange(classes, dtype=np.int32).repeat(self.per_class)
        super().__init__(grid, classes, owner, weights.ravel(), shares)
        # For the doubt that the columns tell anything, and for their dependence.
        self.cooling, self.temperature = cooling, float(cooling.prod())
        self.report_temperature = 1.0  # more for reports that show more columns than its own

    def on_grid(self, grid: Grid) -> "SampledMixture":
        assert isinstance(grid, SampledGrid)
        weights = self.weights.reshape(self.classes, self.per_class)
        return SampledMixture(grid, weights, self.shares, self.cooling)

    def made_up_reports(
        self, class_priors: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Make up reports, as cells by [row][column], and their true classes."""
        grid = self.grid
        shares = self.weights * class_priors[self.owner]
        components = random.choice(len(shares), count, p=shares / shares.sum())
        order = random.random((count, grid.columns)).argsort(axis=1)
        cells = np.full((count, grid.columns), CELLS - 1, np.uint8)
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
            np.arange(BINS) < self.grid.n_bins[:, None]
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
    def on_originals(self) -> Likelihood:
        tables = self.grid.bins, self.starts, self.log_shares, self.log_weights
        return Likelihood(*tables, self.temperature)

    def draw(self, batch: Batch, key: int, position: int) -> np.ndarray:
        known = 1.0 * (batch.labels[:, None] == np.arange(self.classes))
        cells = self.grid.cells(self.grid.layout.project(batch.rows))
        return self.draw_from(cells, known, key, position, batch.rows)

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
        middles = (np.arange(BINS, dtype=np.float32) + 0.5)[:, None]
        chances = self.grid.channel @ self.present + np.float32(1e-30)
        return self.grid.channel @ (self.present * middles) / chances

    def _belongs(self, cells: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Share each row's chance of a class among that class's components."""
        labels = (np.full(len(cells), k, np.int32) for k in range(self.classes))
        shares = np.stack([self.on_reports.responsibilities(cells, own) for own in labels], axis=1)
        return (shares * classes[..., None].astype(np.float32)).reshape(len(cells), len(self.owner))
