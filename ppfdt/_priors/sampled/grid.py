"""The bins and cells of a sampled noise, and the channel between them."""

import math

import numpy as np

from ppfdt._kernels.arrays import WIDEST, for_vectors
from ppfdt._kernels.threads import lazy
from ppfdt._priors.histogram.grid import BINS, CELLS, UNREACHED_CUT, Grid
from ppfdt._priors.layout import Layout
from ppfdt._priors.sampled.beliefs import UsedBins
from ppfdt.noise._channel import Channel, Sampling

# Model files refer to this. A value on an edge is in the upper bin, whatever float32 makes of it.
EDGE_SLACK = 1e-4
MAX_BINS = 256  # since a cell is a byte. Later categories share the last bin but one


def bins_for(channel: Channel) -> int:
    """Give the width of tables in which every listed category has a bin of its own."""
    needed = 1 + max((len(listed) for listed, _ in channel.responses.values()), default=0)
    if needed <= BINS:
        return BINS
    return min(math.ceil(needed / WIDEST) * WIDEST, MAX_BINS)


class SampledGrid(Grid):
    """A `Grid` whose bins and cells are the noise's own, and so are fixed and equally wide.

    Its layout measures a value in bins from the lower bound. The last cell is for a column that
    was not sent.
    """

    def __init__(self, channel: Channel, categorical: np.ndarray, bin_count: int) -> None:
        self.bin_count = bin_count
        self.cell_count = max(bin_count, CELLS)
        # Counted rows are as if they sent every column's true bin.
        exact = Sampling(len(categorical), channel.counted_bins or 0, reach=0, keep=1)
        sampling = channel.sampling or exact
        self.sampling = sampling

        low = np.where(categorical, 0, channel.low)
        bin_width = np.where(categorical, 1, (channel.high - channel.low) / sampling.bins)
        layout = Layout(channel, categorical, centre=low, spread=bin_width, size=8)
        cuts = np.arange(1.0, CELLS - 1)
        cuts = np.where(cuts < sampling.cells, cuts - sampling.reach, UNREACHED_CUT)
        edges = np.arange(BINS, dtype=float)
        edges = np.where(edges < sampling.bins, edges - EDGE_SLACK, sampling.bins + EDGE_SLACK)
        super().__init__(
            layout,
            np.tile(cuts.astype(np.float32), (layout.values, 1)),
            np.tile(edges.astype(np.float32), (layout.values, 1)),
        )

        # [column]: the bins and the cells that it uses, apart from the last of each.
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
        """P(cell | bin) for a column that is sent, as [column][cell][bin].

        A missing value is reported uniformly. A column that is not sent is no evidence, so its
        cell has the chance 1 under every bin.
        """
        sampling = self.sampling
        values = self.layout.values
        table = self.categorical_channel()
        table[:values, : sampling.cells, : sampling.bins] = sampling.table()
        table[:values, : sampling.cells, -1] = 1 / sampling.cells
        for column, listed in zip(table[values:], np.diff(self.layout.offsets) - 1, strict=True):
            codes_per_cell = np.bincount(np.minimum(np.arange(listed), self.unsent - 1))
            column[: len(codes_per_cell), -1] = codes_per_cell / listed
        table[:, self.unsent] = 1
        return for_vectors(table)

    @property
    def bins_in_use(self) -> np.ndarray:
        """The bins that any column uses, and then the missing values' bin."""
        return np.append(np.arange(int(self.n_bins.max())), [self.bin_count - 1])

    def columns_in_use(self) -> UsedBins:
        bins = self.bins_in_use
        is_number = np.arange(self.columns) < self.layout.values
        channel = self.channel[:, : int(self.n_cells.max()), bins].astype(np.float64)
        return UsedBins(channel, is_number, bins < self.n_bins[:, None])

    def originals(self, drawn: np.ndarray, X: np.ndarray | None = None) -> np.ndarray:
        """Turn drawn[row][column], each a bin plus a fraction, into rows in the table's units.

        Where categories share a bin, the fraction picks one, unless the report in X is among them.
        """
        layout = self.layout
        numeric = layout.numeric
        numbers, codes = np.split(drawn, [layout.values], axis=1)
        rows = np.empty(drawn.shape)
        rows[:, numeric] = layout.centre[numeric] + numbers * layout.spread[numeric]

        listed = np.diff(layout.offsets) - 1
        shared_bin = self.bin_count - 2
        later_codes = shared_bin + (codes - shared_bin) * (listed - shared_bin)
        if X is not None:
            reported = X[:, layout.columns]
            later_codes = np.where(reported >= shared_bin, reported, later_codes)
        rows[:, layout.columns] = np.floor(np.where(codes < shared_bin, codes, later_codes))
        return rows
