"""A model of counts on the grid that scores rows."""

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
    """Counts show which values were missing, so here a gap can be evidence."""

    def __init__(self, grid: SampledGrid, model: CountModel) -> None:
        self.model = model
        channel = grid.layout.channel
        # The grid has the number columns first, and gaps in the last bin of its wider tables.
        sizes = bins_of_columns(channel)
        ends = sizes.cumsum()
        bins = np.arange(ends[-1]) - (ends - sizes).repeat(sizes)
        self._has_gap_bin = np.array([j not in channel.none_codes for j in range(len(sizes))])
        bins[ends[self._has_gap_bin] - 1] = grid.bin_count - 1
        order = np.concatenate([grid.layout.numeric, grid.layout.columns])
        self._where = np.argsort(order).repeat(sizes), bins  # of each place

        self.grid = grid
        cooling = np.array([1 / max(model.trust, 1e-9), 1])
        shares = self._on_grid(model.shares.reshape(len(model.shares), -1))
        super().__init__(grid, model.weights, shares, cooling, model.caution)

    @lazy
    def by_component(self) -> np.ndarray:
        return for_vectors(self.shares.transpose(2, 0, 1))

    @lazy
    def vote(self) -> Vote:
        """The additive model joins each component's table, so scoring it costs nothing more."""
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

    def made_up_rows(
        self, class_priors: np.ndarray, count: int, _: int, random: np.random.Generator
    ) -> np.ndarray:
        """Draw original rows, whose numbers are uniform within their bins."""
        layout = self.grid.layout
        sizes = bins_of_columns(layout.channel)
        components = self.model.weights * class_priors[:, None]
        bins = draw_bins(self.model.shares, components, sizes, count, random)
        rows = bins.astype(float)
        rows[:, layout.numeric] += random.random((count, layout.values))
        rows = layout.centre + layout.spread * rows
        rows[(bins == sizes - 1) & self._has_gap_bin] = np.nan
        return rows

    def _on_grid(self, by_place: np.ndarray) -> np.ndarray:
        """Turn [place][k] into [column][bin][k]."""
        table = np.zeros((self.grid.columns, self.grid.bin_count, by_place.shape[1]), np.float32)
        table[self._where] = by_place
        return table
