"""A fitted histogram mixture: its tables, and their compiled evaluators."""

import numpy as np

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.threads import lazy
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid
from ppfdt._priors.histogram.kernels import Likelihood, MeanNoise, Sampler, log_table
from ppfdt._priors.layout import first_components

SPARE = 7  # components, by which a table is padded on average
UNEXPLAINED = 1e-7  # added to the chance of every cell, so that no report is impossible


def table_bytes(columns: int, components: int, bins: int = BINS) -> int:
    """Give a mixture's memory: the channel, and each component's counts, quantiles and tables."""
    cells = max(bins, CELLS)
    return columns * (4 * cells * bins + (components + SPARE) * (32 * cells + 8 * bins))


class HistogramMixture:
    """A `FrozenPrior`: per class, components that each have one histogram for every column."""

    def __init__(
        self, grid: Grid, classes: int, owner: np.ndarray, weights: np.ndarray, shares: np.ndarray
    ) -> None:
        self.grid = grid
        self.classes = classes
        self.owner = owner  # [component]: its class, ascending
        self.weights = weights  # [component]: its share of its class
        self.shares = shares  # [column][bin][component]: P(bin | component)
        self.starts = first_components(owner, classes)
        self.log_weights = np.log(weights)

    def on_grid(self, grid: Grid) -> "HistogramMixture":
        """Give the same histograms on a grid with the same bins and other cells."""
        return HistogramMixture(grid, self.classes, self.owner, self.weights, self.shares)

    def cell_probabilities(self) -> np.ndarray:
        """P(cell | component), as [column][cell][component]."""
        return self.grid.channel @ self.shares + np.float32(UNEXPLAINED)

    @lazy
    def log_reports(self) -> np.ndarray:
        return log_table(self.cell_probabilities())

    @lazy
    def log_shares(self) -> np.ndarray:
        return log_table(self.shares + np.float32(UNEXPLAINED))

    @lazy
    def by_component(self) -> np.ndarray:
        """The shares as [component][column][bin]."""
        return for_vectors(self.shares.transpose(2, 0, 1))

    def mean_noise(self) -> np.ndarray:
        """E[report - original | cell, component], as [value][cell][component]."""
        values = self.grid.layout.values
        weighted_noise = self.grid.noise_channel @ self.shares[:values]
        return for_vectors(weighted_noise / self.cell_probabilities()[:values])

    @lazy
    def on_reports(self) -> Likelihood:
        return MeanNoise(self)

    @lazy
    def sampler(self) -> Likelihood:
        return Sampler(self)

    @lazy
    def on_originals(self) -> Likelihood:
        return Likelihood(self.grid.bins, self.starts, self.log_shares, self.log_weights)

    def count(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The E step: give the expected counts [column][cell][component] of cells[row][column]."""
        likelihood = Likelihood(self.grid.cells, self.starts, self.log_reports, self.log_weights)
        return likelihood.count(cells, labels)

    def memory_bytes(self) -> int:
        return table_bytes(self.grid.columns, len(self.owner), self.grid.bin_count)
