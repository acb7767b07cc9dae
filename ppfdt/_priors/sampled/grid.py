"""The bins and cells of a sampled noise, and the channel between them."""

import numpy as np

from ppfdt._kernels.arrays import WIDEST, for_vectors
from ppfdt._kernels.threads import lazy
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid
from ppfdt._priors.layout import Layout
from ppfdt._priors.sampled.beliefs import UsedBins
from ppfdt.noise._channel import Channel, Sampling

# Model files refer to this. A value on an edge is in the upper bin, whatever float32 makes of it.
EDGE_SLACK = 1e-4
MOST_BINS = 256  # since a cell is a byte. Later categories share the last bin before the gaps'


def bins_for(channel: Channel) -> int:
    """Give the width of tables in which every listed category has a bin of its own."""
    needed = 1 + max((len(listed) for listed, _ in channel.responses.values()), default=0)
    return BINS if needed <= BINS else min(-(-needed // WIDEST) * WIDEST, MOST_BINS)


class SampledGrid(Grid):
    """Values are in bins from the lower bound. The last cell is for a column that was not sent."""

    def __init__(self, channel: Channel, categorical: np.ndarray, bin_count: int) -> None:
        self.bin_count, self.cell_count = bin_count, max(bin_count, CELLS)
        # Counted rows are as if they sent every column's true bin.
        exact = Sampling(len(categorical), channel.counted_bins or 0, reach=0, keep=1)
        self.sampling = sampling = channel.sampling or exact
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
        self.n_bins = np.append([sampling.bins] * layout.values, listed.clip(0, self.bin_count - 1))
        self.n_cells = np.append([sampling.cells] * layout.values, listed.clip(0, self.unsent))

    @property
    def unsent(self) -> int:
        """The cell of a column that a row did not send."""
        return self.cell_count - 1

    @property
    def none_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The column and the cell of each listed None."""
        codes = self.layout.channel.none_codes
        columns = self.layout.values + self.layout.columns.searchsorted(list(codes))
        return columns, np.minimum(list(codes.values()), self.unsent - 1)

    @lazy
    def channel(self) -> np.ndarray:
        """A missing value that is picked is reported uniformly."""
        table, values = self.responses(), self.layout.values
        table[:values, : self.sampling.cells, : self.sampling.bins] = self.sampling.table()
        table[:values, : self.sampling.cells, -1] = 1 / self.sampling.cells
        for own, listed in zip(table[values:], np.diff(self.layout.offsets) - 1, strict=True):
            sizes = np.bincount(np.minimum(np.arange(listed), self.unsent - 1))
            own[: len(sizes), -1] = sizes / listed
        table[:, -1] = 1
        return for_vectors(table)

    @property
    def bins_in_use(self) -> np.ndarray:
        return np.append(np.arange(int(self.n_bins.max())), self.bin_count - 1)

    def columns_in_use(self) -> UsedBins:
        bins, is_number = self.bins_in_use, np.arange(self.columns) < self.layout.values
        channel = self.channel[:, : int(self.n_cells.max()), bins].astype(np.float64)
        return UsedBins(channel, is_number, bins < self.n_bins[:, None])

    def originals(self, places: np.ndarray, X: np.ndarray | None = None) -> np.ndarray:
        """Turn bins with fractions into rows. Categories that share a bin follow `X`, if given."""
        layout, rows = self.layout, np.empty(places.shape)
        numbers, codes = np.split(places, [layout.values], axis=1)
        numeric, listed = layout.numeric, np.diff(layout.offsets) - 1
        rows[:, numeric] = layout.centre[numeric] + numbers * layout.spread[numeric]
        last = self.bin_count - 2
        later = last + (codes - last) * (listed - last)
        if X is not None:
            later = np.where(X[:, layout.columns] >= last, X[:, layout.columns], later)
        rows[:, layout.columns] = np.floor(np.where(codes < last, codes, later))
        return rows
