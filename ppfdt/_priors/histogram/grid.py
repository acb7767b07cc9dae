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
BINS, CELLS = 48, 64  # per column. The last of each is for gaps
POINTS = 4  # in a bin, over which its channel is averaged


def spread_edges(quantiles: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    """Space edges from low to high partly by rank, to resolve piles, and partly evenly."""
    points = np.concatenate([[low], quantiles.clip(low, high), [high]])
    ranks = np.linspace(0, 1 - tuning.EVEN_SHARE, len(points))
    scale = ranks + tuning.EVEN_SHARE * (points - low) / max(high - low, 1e-30)
    return np.interp(np.linspace(0, 1, count), scale, points)


def levels() -> np.ndarray:
    return np.linspace(tuning.TAIL, 1 - tuning.TAIL, 4 * CELLS)


def quantiles_of(values: np.ndarray) -> np.ndarray:
    """Give each column's quantiles at the `levels`. They are zeros if it has no value."""
    ordered = np.sort(np.ascontiguousarray(values.T))
    ranks = (levels() * (~np.isnan(ordered)).sum(axis=1, keepdims=True)).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1)).astype(np.float64)


class Grid:
    """Columns are the layout's values, in its units, and then its categorical columns."""

    bin_count, cell_count = BINS, CELLS  # in each column's tables. The last of each is for gaps

    def __init__(self, layout: Layout, cuts: np.ndarray, edges: np.ndarray) -> None:
        self.layout = layout
        self.cuts = cuts  # [value][CELLS - 2]: between the cells, of which the outer two are open
        self.edges = edges  # [value][BINS]: around the bins. Values beyond count in the outer two
        self.deviation = np.sqrt(layout.noise.ravel()[: layout.values]).astype(np.float32)
        self.columns = layout.values + len(layout.keep)
        self.cells = Locator(layout.projection, cuts, self.cell_count - 1)
        self.bins = Locator(layout.projection, edges[:, 1:-1], self.bin_count - 1)

    @classmethod
    def around(cls, layout: Layout, quantiles: np.ndarray) -> Self:
        """Fit to the quantiles of each value's reports."""
        cuts, edges = np.zeros((layout.values, CELLS - 2)), np.zeros((layout.values, BINS))
        for j, (own, low, high) in enumerate(zip(quantiles, *standard_bounds(layout), strict=True)):
            cuts[j] = spread_edges(own, own[0], own[-1], CELLS - 2)
            low, high = np.clip([own[0], own[-1]], low, high)
            edges[j] = spread_edges(own[(own >= low) & (own <= high)], low, high, BINS)
        clean = layout.noise.ravel()[: layout.values] == 0  # there a cell is a bin
        cuts[clean] = np.pad(edges[clean, 1:-1], [(0, 0), (0, CELLS - BINS)], constant_values=2e4)
        return cls(layout, cuts.astype(np.float32), edges.astype(np.float32))

    def with_cells(self, layout: Layout, cuts: np.ndarray, channel: np.ndarray) -> Self:
        """Give the same bins, seen through another channel."""
        twin = copy.copy(self)
        Grid.__init__(twin, layout, cuts, self.edges)
        vars(twin)["channel"] = for_vectors(channel)
        vars(twin).pop("noise_channel", None)
        return twin

    def points(self, column: int) -> np.ndarray:
        """Give [bin][point], evenly spread in each bin."""
        edges = self.edges[column]
        return edges[:-1, None] + np.diff(edges)[:, None] * ((np.arange(POINTS) + 0.5) / POINTS)

    def outgrown(self, values: np.ndarray) -> np.ndarray:
        """Mark the columns in which too many of these reports lie beyond the grid."""
        low, high = np.where(self.deviation > 0, self.cuts.T[[0, -1]], self.edges.T[[0, -1]])
        beyond = np.flatnonzero((values < low) | (values > high)) % max(len(low), 1)
        return np.bincount(beyond, minlength=len(low)) > tuning.OUTGROWN * len(values) + 4

    def cell_limits(self, column: int) -> np.ndarray:
        """The ends of the cells that are not for gaps. The open ones count as points."""
        if self.deviation[column]:
            return np.pad(self.cuts[column], 1, "edge")
        return np.pad(self.edges[column], (0, CELLS - BINS), "edge")

    @lazy
    def limits(self) -> np.ndarray:
        """The edges, with the outer bins open, so that a far report stays where it is."""
        limits = self.edges.copy()
        limits[:, 0], limits[:, -1] = -np.inf, np.inf
        return limits

    @lazy
    def channel(self) -> np.ndarray:
        """P(cell | bin), as [column][cell][bin]."""
        layout, table = self.layout, self.responses()
        table[:, -1, -1] = 1
        for j, deviation in enumerate(self.deviation.astype(np.float64)):
            if not deviation:
                table[j, : BINS - 1, :-1] = np.eye(BINS - 1)
                continue
            table[j, :-1, :-1] = layout.law.cell_chances(self.cuts[j], self.points(j), deviation)
        return for_vectors(table * (table > 1e-9))  # tiny numbers would turn subnormal, and slow

    @lazy
    def noise_channel(self) -> np.ndarray:
        """The values' `channel`, times the mean of report - original."""
        deviation, ends = self.deviation[:, None, None], np.pad(self.cuts, [(0, 0), (1, 1)], "edge")
        reports = (ends[:, 1:, None] + ends[:, :-1, None]) / 2
        low, high = self.limits[:, None, :-1], self.limits[:, None, 1:]
        depth = np.minimum(high - low, deviation) / 2  # as in a draw
        noise = reports - np.where(reports <= low, low + depth, high - depth)
        noise[(reports > low) & (reports <= high)] = 0
        noise[np.abs(noise) > self.layout.law.reach * deviation] = 0
        return self.channel[: len(noise)] * np.pad(noise, [(0, 0), (0, 1), (0, 1)])

    def responses(self) -> np.ndarray:
        """Give the channel's part for categories, and zeros elsewhere."""
        layout = self.layout
        table = np.zeros((self.columns, self.cell_count, self.bin_count), np.float32)
        for j, (listed, keep) in enumerate(
            zip(np.diff(layout.offsets) - 1, layout.keep, strict=True)
        ):
            codes = np.arange(listed)
            cells = np.minimum(codes, self.cell_count - 2)
            bins = np.minimum(codes, self.bin_count - 2)
            own = table[layout.values + j]
            np.add.at(own, (cells, bins), keep / np.bincount(bins)[bins])
            own[: cells[-1] + 1, : bins[-1] + 1] += (
                (1 - keep) * np.bincount(cells)[:, None] / listed
            )
        return table


def standard_bounds(layout: Layout) -> np.ndarray:
    bounds = np.array([layout.channel.low, layout.channel.high])
    return ((bounds - layout.centre) / layout.spread)[:, layout.numeric]
