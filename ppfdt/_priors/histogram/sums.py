"""Add up histogram mixtures that were learnt from different rows, on different grids."""

from typing import NamedTuple, Self

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.fit import maximise, regridded
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid, levels
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.histogram.prior import HistogramPrior
from ppfdt._priors.layout import Layout
from ppfdt._priors.nearest import join_nearest

# A clean column's piles lie on edges, and count in the bin below. They must still do so after
# float32 has rounded both in new units, so edges move up by this share of a spread.
EDGE_SLACK = 1e-5


class HistogramSums(NamedTuple):
    """A `HistogramPrior` as arrays alone, which can be pickled and added up."""

    cuts: np.ndarray  # as in `Grid`
    edges: np.ndarray
    owner: np.ndarray  # [component]
    counts: np.ndarray  # [column][cell][component], of reports
    shares: np.ndarray  # [column][bin][component], of originals

    @classmethod
    def of(cls, prior: HistogramPrior) -> Self:
        mixture = prior.frozen
        grid = mixture.grid
        return cls(grid.cuts, grid.edges, mixture.owner, prior.counts, mixture.shares)

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each component."""
        return self.counts[0].sum(axis=0)

    def class_rows(self, classes: int) -> np.ndarray:
        return np.bincount(self.owner, self.sizes, classes)

    def rows_below(self, column: int) -> np.ndarray:
        """Count a numeric column's reports below each limit of its cells."""
        return np.append([0], self.counts[column, :-1].sum(axis=1).cumsum())

    def weighted(self, factors: np.ndarray) -> Self:
        """Multiply the weights of each class's rows by factors[class]."""
        return self._replace(counts=self.counts * factors[self.owner])

    def rescaled(self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Give the histograms of scale * value + shift."""
        return self._replace(
            cuts=self.cuts * scale[:, None] + shift[:, None],
            edges=self.edges * scale[:, None] + shift[:, None],
        )

    def pooled(self, other: Self, layout: Layout, max_components: int) -> Self:
        """Add `other`, and merge components down to so many per class. Units are the layout's."""
        larger, smaller = sorted((self, other), key=lambda sums: -sums.sizes.sum())
        grid, outgrown = common_grid(layout, larger, smaller)
        components = np.concatenate(
            [
                larger._components_on(grid, np.flatnonzero(outgrown)),
                smaller._components_on(grid, np.arange(layout.values)),
            ]
        )
        owner = np.concatenate([larger.owner, smaller.owner])
        kept = []
        kept_owners = []
        for label in np.unique(owner):
            of_class = list(components[owner == label])
            joined = join_nearest(of_class, max_components, negative_log_likelihood)
            kept += joined
            kept_owners += [label] * len(joined)
        counts, bin_rows = np.split(np.stack(kept, axis=2), [CELLS], axis=1)
        shares = (bin_rows / bin_rows.sum(axis=1, keepdims=True)).astype(np.float32)
        owner = np.array(kept_owners, np.int32)
        return type(self)(grid.cuts, grid.edges, owner, counts.copy(), shares)

    def freeze(self, layout: Layout, classes: int) -> HistogramMixture:
        grid = Grid(layout, self.cuts, self.edges)
        steps = tuning.REFRESH_DECONVOLUTIONS
        return maximise(grid, classes, self.owner, self.counts, self.shares, steps)

    def _components_on(self, grid: Grid, columns: np.ndarray) -> np.ndarray:
        """Move some columns to a new grid, and give [component][column][cells, then bins].

        The shares are scaled to numbers of rows, so that adding two components merges them.
        """
        old = Grid(grid.layout, self.cuts, self.edges)
        counts, shares = regridded(
            self.counts, self.shares, old, grid, columns, uniform_share=0.001
        )
        bin_rows = shares * (self.sizes + 1e-9)
        return np.concatenate([counts, bin_rows], axis=1).transpose(2, 0, 1)


def common_grid(
    layout: Layout, first: HistogramSums, second: HistogramSums
) -> tuple[Grid, np.ndarray]:
    """Give a grid for both, and mark the columns in which it is new.

    Rebinning blurs, so it is the first one's, except where too many of the second one's reports lie
    beyond that.
    """
    first_grid = Grid(layout, first.cuts, first.edges)
    second_grid = Grid(layout, second.cuts, second.edges)
    quantiles = np.zeros((layout.values, len(levels())))
    outgrown = np.zeros(layout.values, bool)
    for j in range(layout.values):
        first_limits = first_grid.cell_limits(j)
        second_limits = second_grid.cell_limits(j)
        first_below = first.rows_below(j)
        second_below = second.rows_below(j)
        points = np.sort(np.concatenate([first_limits, second_limits]))
        rows_below = np.interp(points, first_limits, first_below)
        rows_below += np.interp(points, second_limits, second_below)
        quantiles[j] = np.interp(levels() * rows_below[-1], rows_below, points)

        ends = first_limits[[0, -1]] + [-EDGE_SLACK, EDGE_SLACK]
        below_low, below_high = np.interp(ends, second_limits, second_below)
        beyond = below_low + second_below[-1] - below_high
        outgrown[j] = beyond > tuning.OUTGROWN * rows_below[-1]

    fresh = Grid.around(layout, quantiles)
    cuts = np.where(outgrown[:, None], fresh.cuts, first_grid.cuts)
    edges = np.where(outgrown[:, None], fresh.edges, first_grid.edges)
    clean = first_grid.deviation == 0  # there a cell is a bin
    edges[clean] += EDGE_SLACK * (1 + np.abs(edges[clean]))
    cuts[clean] = np.pad(edges[clean, 1:-1], [(0, 0), (0, CELLS - BINS)], constant_values=1e20)
    return Grid(layout, cuts.astype(np.float32), edges.astype(np.float32)), outgrown


def negative_log_likelihood(component: np.ndarray) -> float:
    """Give a component's loss on its own reports: the sum of -n log(n / the column's total)."""
    counts = component[:, :CELLS]
    return float(scipy.special.entr(counts).sum() - scipy.special.entr(counts.sum(axis=1)).sum())
