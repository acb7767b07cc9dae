"""Add up histogram mixtures that were learnt from different rows, on different grids."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.fit import maximise, rebinned
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid, levels
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.histogram.prior import HistogramPrior
from ppfdt._priors.layout import Layout
from ppfdt._priors.nearest import join_nearest

# A clean column's piles lie on edges, and count in the bin below. They must still do so after
# float32 has rounded both in new units, so edges move up by this share of a spread.
EDGE_SLACK = 1e-5


class HistogramSums(NamedTuple):
    """A `HistogramPrior` as arrays alone. Tables are [column][cell or bin][component]."""

    cuts: np.ndarray
    edges: np.ndarray
    owner: np.ndarray
    counts: np.ndarray  # of reports
    shares: np.ndarray  # of originals

    @classmethod
    def of(cls, prior: HistogramPrior) -> Self:
        own = prior.frozen
        return cls(own.grid.cuts, own.grid.edges, own.owner, prior.counts, own.shares)

    @property
    def sizes(self) -> np.ndarray:
        return self.counts[0].sum(axis=0)

    def rescaled(self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Give the histograms of scale * value + shift."""
        cuts, edges = (own * scale[:, None] + shift[:, None] for own in (self.cuts, self.edges))
        return self._replace(cuts=cuts, edges=edges)

    def pooled(self, other: Self, layout: Layout, most: int) -> Self:
        """Add `other`, and leave each class at most so many components. Units are the layout's."""
        parts = sorted((self, other), key=lambda own: -own.sizes.sum())
        grid, outgrown = common_grid(layout, parts)
        tables = [
            parts[0]._on(grid, np.flatnonzero(outgrown)),
            parts[1]._on(grid, np.arange(layout.values)),
        ]
        both, owner = np.concatenate(tables), np.concatenate([own.owner for own in parts])
        owners, kept = [], []
        for label in np.unique(owner):
            joined = join_nearest(list(both[owner == label]), most, loss)
            owners += [label] * len(joined)
            kept += joined
        counts, rows = np.split(np.stack(kept, axis=2), [CELLS], axis=1)
        shares = (rows / rows.sum(axis=1, keepdims=True)).astype(np.float32)
        return type(self)(grid.cuts, grid.edges, np.array(owners, np.int32), counts.copy(), shares)

    def freeze(self, layout: Layout, classes: int) -> HistogramMixture:
        grid, steps = Grid(layout, self.cuts, self.edges), tuning.REFRESH_DECONVOLUTIONS
        return maximise(grid, classes, self.owner, self.counts, self.shares, steps)

    def _on(self, grid: Grid, columns: np.ndarray) -> np.ndarray:
        """Rebin some columns. Give [component][column][cells, then bins], all in rows."""
        old = Grid(grid.layout, self.cuts, self.edges)
        counts, shares = self.counts.copy(), self.shares.copy()
        for j in columns.tolist():
            counts[j] = rebinned(counts[j], old.cell_limits(j), grid.cell_limits(j))
            # A bin that holds nothing could never gain, so all start with a little.
            shares[j] = 0.999 * rebinned(shares[j], old.edges[j], grid.edges[j]) + 0.001 / BINS
        return np.concatenate([counts, shares * (self.sizes + 1e-9)], axis=1).transpose(2, 0, 1)


def common_grid(layout: Layout, parts: Sequence[HistogramSums]) -> tuple[Grid, np.ndarray]:
    """Rebinning blurs, so keep the first one's grid, except in columns that have outgrown it."""
    grids = [Grid(layout, own.cuts, own.edges) for own in parts]
    quantiles, outgrown = np.zeros((layout.values, len(levels()))), np.zeros(layout.values, bool)
    for j in range(layout.values):
        limits = [grid.cell_limits(j) for grid in grids]
        points = np.sort(np.concatenate(limits))
        below = [np.append(0, own.counts[j, :-1].sum(axis=1).cumsum()) for own in parts]
        rows = np.interp(points, limits[0], below[0]) + np.interp(points, limits[1], below[1])
        quantiles[j] = np.interp(levels() * rows[-1], rows, points)
        low, high = np.interp(limits[0][[0, -1]] + [-EDGE_SLACK, EDGE_SLACK], limits[1], below[1])
        outgrown[j] = low + below[1][-1] - high > tuning.OUTGROWN * rows[-1]
    fresh, clean = Grid.around(layout, quantiles), grids[0].deviation == 0
    cuts = np.where(outgrown[:, None], fresh.cuts, grids[0].cuts)
    edges = np.where(outgrown[:, None], fresh.edges, grids[0].edges)
    edges[clean] += EDGE_SLACK * (1 + np.abs(edges[clean]))
    cuts[clean] = np.pad(edges[clean, 1:-1], [(0, 0), (0, CELLS - BINS)], constant_values=1e20)
    return Grid(layout, cuts.astype(np.float32), edges.astype(np.float32)), outgrown


def loss(table: np.ndarray) -> float:
    counts = table[:, :CELLS]
    return float(scipy.special.entr(counts).sum() - scipy.special.entr(counts.sum(axis=1)).sum())
