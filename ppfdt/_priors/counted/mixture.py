"""A `CountModel` in the form of a `SampledMixture`, so that the same code scores both."""

import numpy as np

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.threads import lazy
from ppfdt._priors.counted.model import CountModel, draw_bins
from ppfdt._priors.histogram.mixture import UNEXPLAINED
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt._priors.sampled.mixture import SampledMixture, Vote
from ppfdt.noise._count_plan import bins_of_columns

# Model files refer to this. A mixture of less weight has no vote, which keeps the tables precise.
LEAST_WEIGHT = 0.02


class CountedMixture(SampledMixture):
    """A `FrozenPrior` fitted to noisy counts.

    Counts show which values were missing, so here a missing value can be evidence.
    """

    def __init__(self, grid: SampledGrid, model: CountModel) -> None:
        self.model = model
        self.grid = grid
        channel = grid.layout.channel
        sizes = bins_of_columns(channel)  # [feature]
        ends = sizes.cumsum()
        self._has_missing_bin = np.array([j not in channel.none_codes for j in range(len(sizes))])

        # Where each of the model's bins lies on the grid, which has the numeric columns first, and
        # missing values in the last bin of its wider tables.
        features = np.concatenate([grid.layout.numeric, grid.layout.columns])
        self._grid_columns = np.argsort(features).repeat(sizes)
        self._grid_bins = np.arange(ends[-1]) - (ends - sizes).repeat(sizes)
        self._grid_bins[ends[self._has_missing_bin] - 1] = grid.bin_count - 1

        cooling = np.array([1 / max(model.trust, 1e-9), 1])
        shares = self._on_grid(model.shares.reshape(len(model.shares), -1))
        super().__init__(grid, model.weights, shares, cooling, model.caution)

    @lazy
    def by_component(self) -> np.ndarray:
        """The shares as [component][column][bin], with those of the missing values."""
        return for_vectors(self.shares.transpose(2, 0, 1))

    @lazy
    def vote(self) -> Vote:
        """The additive model folded into each component's table, so that it costs no time.

        additive + w * logsumexp(logs) = logsumexp(logs + T * additive) / T, for T = 1 / w.
        """
        model = self.model
        effects, intercepts = model.additive
        if model.mixture_weight < LEAST_WEIGHT:
            return Vote(for_vectors(self._on_grid(effects)), intercepts[:, None], 1.0)
        temperature = 1 / model.mixture_weight
        logs = np.log(model.shares + UNEXPLAINED) + temperature * effects[..., None]
        logs = logs.reshape(len(logs), -1)
        logs -= logs.max(axis=1, keepdims=True)  # so that float32 sums of many stay precise
        log_weights = np.log(model.weights) + temperature * intercepts[:, None]
        return Vote(for_vectors(self._on_grid(logs)), log_weights, temperature)

    def synthetic_rows(
        self, class_priors: np.ndarray, count: int, _key: int, random: np.random.Generator
    ) -> np.ndarray:
        """Draw original rows, whose numbers are uniform within their bins."""
        layout = self.grid.layout
        sizes = bins_of_columns(layout.channel)
        mixing = self.model.weights * class_priors[:, None]
        bins = draw_bins(self.model.shares, mixing, sizes, count, random)
        rows = bins.astype(float)
        rows[:, layout.numeric] += random.random((count, layout.values))
        rows = layout.centre + layout.spread * rows
        rows[(bins == sizes - 1) & self._has_missing_bin] = np.nan
        return rows

    def _on_grid(self, by_bin: np.ndarray) -> np.ndarray:
        """Turn the model's [bin][k] into the grid's [column][bin][k]."""
        table = np.zeros((self.grid.columns, self.grid.bin_count, by_bin.shape[1]), np.float32)
        table[self._grid_columns, self._grid_bins] = by_bin
        return table
