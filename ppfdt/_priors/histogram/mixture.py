"""A finished histogram mixture: its tables, and the kernels that read them."""

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._priors.base import Batch
from ppfdt._priors.histogram import kernels
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid
from ppfdt._priors.layout import Sample, first_components

SPARE = 7  # components after the last, which a vector may run into
UNEXPLAINED = 1e-7  # added to the chance of every cell, so that no report is impossible


def log_table(chances: np.ndarray) -> np.ndarray:
    """Take logs beside the likeliest component's, so that float32 sums of many stay precise."""
    out = np.zeros((*chances.shape[:-1], chances.shape[-1] + SPARE), np.float32)
    out[..., :-SPARE] = np.log(chances / chances.max(axis=-1, keepdims=True, initial=0))
    return out


def table_bytes(columns: int, components: int) -> int:
    """The channel and, per component, its counts and three tables each by cell and by bin."""
    return columns * (4 * CELLS * BINS + (components + SPARE) * (20 * CELLS + 12 * BINS))


class HistogramMixture:
    """A `FrozenPrior`: per class, components that each have one histogram for every column."""

    def __init__(
        self, grid: Grid, classes: int, owner: np.ndarray, weights: np.ndarray, shares: np.ndarray
    ) -> None:
        self.grid, self.classes = grid, classes
        self.owner = owner  # [component]: its class, ascending
        self.weights = weights  # [component]: its share of its class
        self.shares = shares  # [column][bin][component]
        self.starts, self.log_weights = first_components(owner, classes), np.log(weights)

    def on_grid(self, grid: Grid) -> "HistogramMixture":
        return HistogramMixture(grid, self.classes, self.owner, self.weights, self.shares)

    @lazy
    def reports(self) -> np.ndarray:
        """P(cell | component), as [column][cell][component]."""
        return self.grid.channel @ self.shares + np.float32(UNEXPLAINED)

    @lazy
    def log_reports(self) -> np.ndarray:
        return log_table(self.reports)

    @lazy
    def log_shares(self) -> np.ndarray:
        return log_table(self.shares + np.float32(UNEXPLAINED))

    @lazy
    def by_component(self) -> np.ndarray:
        return np.ascontiguousarray(self.shares.transpose(2, 0, 1))

    @lazy
    def mean_noise(self) -> np.ndarray:
        """E[report - original | cell, component], as [value][cell][component]."""
        grid, n = self.grid, self.grid.layout.values
        deviation = grid.deviation[:, None, None]
        ends = np.pad(grid.cuts, [(0, 0), (1, 1)], "edge")
        reports = (ends[:, 1:, None] + ends[:, :-1, None]) / 2
        low, high = grid.limits[:, None, :-1], grid.limits[:, None, 1:]
        depth = np.minimum(high - low, deviation) / 2  # as in a draw
        noise = reports - np.where(reports <= low, low + depth, high - depth)
        noise[(reports > low) & (reports <= high)] = 0
        noise[np.abs(noise) > grid.layout.law.reach * deviation] = 0
        weighted = grid.channel[:n] * np.pad(noise, [(0, 0), (0, 1), (0, 1)])
        return weighted @ self.shares[:n] / self.reports[:n]

    def count(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        counts = kernels.count_cells(self.log_reports, self.log_weights, self.starts, cells, labels)
        return counts[..., :-SPARE]

    def draw(self, batch: Batch, sample: Sample, key: int, position: int, out: np.ndarray) -> None:
        reports = batch.rows, sample.values, self.grid.cells(sample), batch.labels
        kernels.draw(self, *reports, batch.weights, key, position, out)

    def on_reports(self, sample: Sample, log_priors: np.ndarray) -> np.ndarray:
        return self._posteriors(self.log_reports, self.grid.cells(sample), log_priors)

    def on_originals(self, sample: Sample, log_priors: np.ndarray) -> np.ndarray:
        return self._posteriors(self.log_shares, self.grid.bins(sample), log_priors)

    def expected(self, X: np.ndarray, sample: Sample, class_shares: np.ndarray) -> np.ndarray:
        return kernels.expected(self, X, self.grid.cells(sample), class_shares)

    def memory_bytes(self) -> int:
        return table_bytes(self.grid.columns, len(self.owner))

    def _posteriors(self, logs: np.ndarray, places: np.ndarray, priors: np.ndarray) -> np.ndarray:
        log_weights = (self.log_weights + priors[self.owner]).astype(np.float32)
        return kernels.class_posteriors(logs, log_weights, self.owner, self.classes, places)
