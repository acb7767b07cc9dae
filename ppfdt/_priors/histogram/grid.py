"""Each column's bins for originals and cells for reports, and the channel between them."""

import copy
from typing import Self

import numpy as np

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.threads import lazy
from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.cells import Locator
from ppfdt._priors.layout import Layout

# Model files refer to these.
BINS = 48  # per column, for originals. The last is for missing values
CELLS = 64  # likewise, for reports
POINTS = 4  # in a bin, over which its channel is averaged
UNREACHED_CUT = 2e4  # pads a column's cuts: a projected value is clipped to less


def spread_edges(quantiles: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    """Give `count` edges from low to high: partly by rank, to resolve piles, and partly evenly.

    They are the quantiles of a mix of the data's distribution and a uniform one.
    """
    points = np.concatenate([[low], quantiles.clip(low, high), [high]])
    by_rank = np.linspace(0, 1 - tuning.EVEN_SHARE, len(points))
    by_value = tuning.EVEN_SHARE * (points - low) / max(high - low, 1e-30)
    return np.interp(np.linspace(0, 1, count), by_rank + by_value, points)


def levels() -> np.ndarray:
    """Give the probabilities at which a column's quantiles are taken."""
    return np.linspace(tuning.TAIL, 1 - tuning.TAIL, 4 * CELLS)


def quantiles_of(values: np.ndarray) -> np.ndarray:
    """Give [value][level] from [row][value]. A column that is always missing gets zeros."""
    ordered = np.sort(np.ascontiguousarray(values.T))
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    ranks = (levels() * present).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1)).astype(np.float64)


class Grid:
    """The discretisation of a layout's columns, and the channel as a table of P(cell | bin).

    Its columns are the layout's values, in standardised units, and then the categorical columns,
    where a category's code is both its bin and its cell.
    """

    # The sizes of each column's tables. The last of each is for missing values.
    bin_count = BINS
    cell_count = CELLS

    def __init__(self, layout: Layout, cuts: np.ndarray, edges: np.ndarray) -> None:
        self.layout = layout
        self.cuts = cuts  # [value][CELLS - 2]: between the cells, of which the outer two are open
        self.edges = edges  # [value][BINS]: around the bins. Values beyond count in the outer two
        self.deviation = np.sqrt(layout.noise.ravel()[: layout.values]).astype(np.float32)
        self.columns = layout.values + len(layout.keep)
        # Called on a sample, these give each value's cell or bin as [row][column].
        self.cells = Locator(layout.projection, cuts, self.cell_count - 1)
        self.bins = Locator(layout.projection, edges[:, 1:-1], self.bin_count - 1)

    @classmethod
    def around(cls, layout: Layout, quantiles: np.ndarray) -> Self:
        """Fit to the reports' quantiles, [value][level]. Bins keep within the noise's bounds."""
        cuts = np.zeros((layout.values, CELLS - 2))
        edges = np.zeros((layout.values, BINS))
        lower_bounds, upper_bounds = standard_bounds(layout)
        for j, column in enumerate(quantiles):
            cuts[j] = spread_edges(column, column[0], column[-1], CELLS - 2)
            low, high = np.clip([column[0], column[-1]], lower_bounds[j], upper_bounds[j])
            within = column[(column >= low) & (column <= high)]
            edges[j] = spread_edges(within, low, high, BINS)
        clean = layout.noise.ravel()[: layout.values] == 0  # there a cell is a bin
        padding = [(0, 0), (0, CELLS - BINS)]
        cuts[clean] = np.pad(edges[clean, 1:-1], padding, constant_values=UNREACHED_CUT)
        return cls(layout, cuts.astype(np.float32), edges.astype(np.float32))

    def with_cells(self, layout: Layout, cuts: np.ndarray, channel: np.ndarray) -> Self:
        """Give a copy with the same bins, other cells, and this table as its channel."""
        grid = copy.copy(self)
        Grid.__init__(grid, layout, cuts, self.edges)
        cached = vars(grid)  # of the lazy attributes
        cached["channel"] = for_vectors(channel)
        cached.pop("noise_channel", None)
        return grid

    def points(self, column: int) -> np.ndarray:
        """Give [bin][point], evenly spread in each bin."""
        edges = self.edges[column]
        return edges[:-1, None] + np.diff(edges)[:, None] * ((np.arange(POINTS) + 0.5) / POINTS)

    def outgrown(self, values: np.ndarray) -> np.ndarray:
        """Mark the columns in which too many of these reports, [row][value], lie off the grid."""
        low, high = np.where(self.deviation > 0, self.cuts.T[[0, -1]], self.edges.T[[0, -1]])
        columns = np.flatnonzero((values < low) | (values > high)) % max(len(low), 1)
        return np.bincount(columns, minlength=len(low)) > tuning.OUTGROWN * len(values) + 4

    def cell_limits(self, column: int) -> np.ndarray:
        """Give the CELLS edges around a numeric column's cells. The open two count as points."""
        if self.deviation[column]:
            return np.pad(self.cuts[column], 1, "edge")
        return np.pad(self.edges[column], (0, CELLS - BINS), "edge")

    @lazy
    def limits(self) -> np.ndarray:
        """The edges, with the outer bins open, so that a far report stays where it is."""
        limits = self.edges.copy()
        limits[:, 0] = -np.inf
        limits[:, -1] = np.inf
        return limits

    @lazy
    def channel(self) -> np.ndarray:
        """P(cell | bin), as [column][cell][bin]."""
        law = self.layout.law
        table = self.categorical_channel()
        table[:, -1, -1] = 1  # a missing value stays missing
        for j, deviation in enumerate(self.deviation.astype(np.float64)):
            if deviation:
                table[j, :-1, :-1] = law.cell_probabilities(self.cuts[j], self.points(j), deviation)
            else:
                table[j, : BINS - 1, :-1] = np.eye(BINS - 1)
        return for_vectors(table * (table > 1e-9))  # tiny numbers would turn subnormal, and slow

    @lazy
    def noise_channel(self) -> np.ndarray:
        """P(cell | bin) * E[report - original | cell, bin], as [value][cell][bin].

        A report is taken at its cell's middle. As in a draw, the original is the report if that is
        in the bin, and otherwise lies a little inside the bin's nearer edge.
        """
        deviation = self.deviation[:, None, None]
        cell_edges = np.pad(self.cuts, [(0, 0), (1, 1)], "edge")
        reports = (cell_edges[:, 1:, None] + cell_edges[:, :-1, None]) / 2
        low = self.limits[:, None, :-1]
        high = self.limits[:, None, 1:]
        depth = np.minimum(high - low, deviation) / 2
        noise = reports - np.where(reports <= low, low + depth, high - depth)
        noise[(reports > low) & (reports <= high)] = 0
        noise[np.abs(noise) > self.layout.law.reach * deviation] = 0
        return self.channel[: len(noise)] * np.pad(noise, [(0, 0), (0, 1), (0, 1)])

    def categorical_channel(self) -> np.ndarray:
        """Give a table shaped as `channel`, with only the randomised responses filled in.

        Codes beyond the table share its last cell or bin before that of the missing values.
        """
        layout = self.layout
        table = np.zeros((self.columns, self.cell_count, self.bin_count), np.float32)
        for j, listed in enumerate(np.diff(layout.offsets) - 1):
            keep = layout.keep[j]
            codes = np.arange(listed)
            cells = np.minimum(codes, self.cell_count - 2)
            bins = np.minimum(codes, self.bin_count - 2)
            column = table[layout.values + j]
            np.add.at(column, (cells, bins), keep / np.bincount(bins)[bins])
            if_random = (1 - keep) * np.bincount(cells)[:, None] / listed
            column[: cells[-1] + 1, : bins[-1] + 1] += if_random
        return table


def standard_bounds(layout: Layout) -> np.ndarray:
    """Give the noise's bounds on the originals in standardised units, as [low, high][value]."""
    bounds = np.array([layout.channel.low, layout.channel.high])
    return ((bounds - layout.centre) / layout.spread)[:, layout.numeric]
