"""The histogram mixture as it learns from a stream: online EM, on a grid that follows the rows."""

import copy
from typing import Self

import numpy as np

from ppfdt._priors.base import ClassRows, heaviest_components, retention
from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.fit import (
    cluster_counts,
    k_means,
    maximise,
    pooled_shares,
    regridded,
    slowness,
)
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid, levels, quantiles_of
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.layout import Layout, Sample
from ppfdt._priors.tuning import SUBSAMPLING


class HistogramPrior:
    """A `Prior`: the running counts of the reports' cells, and the mixture last made from them.

    Its arrays are replaced and never changed, so copies may share them.
    """

    frozen: HistogramMixture

    def __init__(self, layout: Layout, classes: int, components: int, forgetful: bool) -> None:
        self.layout = layout
        self.classes = classes
        self.max_components = components  # per class
        self.forgetful = forgetful
        self.counts = np.zeros((len(layout.centre), CELLS, 0))  # [column][cell][component]

    def fit(self, window: Sample, rows: ClassRows, forget_others: bool) -> None:
        """Start the classes' components by k-means, at the pooled shares, and run EM."""
        sample, labels = gather(window, rows)
        if self.counts.size:
            self._keep_components(np.flatnonzero(~np.isin(self.frozen.owner, list(rows))))
            if forget_others:
                self.counts = self.counts / max(self.counts[0].sum(), 1)
            self._update_grid(sample, afresh=forget_others or not self.counts.size)
        else:
            self.frozen = self._empty_mixture(sample)
        others = self.frozen  # the components of the classes that stay
        grid = others.grid
        cells = grid.cells(sample)

        # New components are numbered after the others, and then all are sorted by class.
        owners = others.owner.tolist()
        assignments = []
        for label, indices in rows.items():
            n_clusters = min(max(len(indices) // tuning.ROWS_PER_COMPONENT, 1), self.max_components)
            assignments.append(len(owners) + k_means(cells[labels == label], n_clusters))
            owners += [label] * n_clusters
        added = len(owners) - len(others.owner)
        order = np.argsort(owners, kind="stable")
        owner = np.array(owners, np.int32)[order]

        other_counts = np.pad(self.counts, [(0, 0), (0, 0), (0, added)])[..., order]
        new_counts = cluster_counts(grid, cells, np.concatenate(assignments), len(owner))
        counts = other_counts + new_counts[..., order]
        new_shares = pooled_shares(grid, counts).repeat(added, axis=2)
        shares = np.concatenate([others.shares, new_shares], axis=2)
        shares = np.ascontiguousarray(shares[..., order])
        for _ in range(tuning.EM_STEPS):
            mixture = maximise(grid, self.classes, owner, counts, shares, tuning.DECONVOLUTIONS)
            shares = mixture.shares
            if added > len(rows):  # otherwise each row's component is known
                counts = other_counts + mixture.count(cells, labels)
        self.frozen = mixture
        self.counts = counts

    def needs_rows(self, class_rows: np.ndarray) -> np.ndarray:
        enough = tuning.ENOUGH_ROWS * np.diff(self.frozen.starts) * slowness(self.layout) / 4
        is_short = self._known_rows() ** 2 < SUBSAMPLING * enough * class_rows
        return (enough > 0) & (self.forgetful | is_short)

    def absorb(
        self, window: Sample, rows: ClassRows, class_rows: np.ndarray, decay: float, key: int
    ) -> None:
        is_needed = self.needs_rows(class_rows)
        rows = {k: indices for k, indices in rows.items() if is_needed[k]}
        if not rows:
            return
        sample, labels = gather(window, rows)
        known = self._known_rows()
        added = np.bincount(labels, minlength=self.classes)
        components = np.diff(self.frozen.starts)
        kept = retention(known, added, components, decay)
        if self.forgetful:
            most_kept = np.maximum(tuning.ENOUGH_ROWS * components, added)
            kept = np.minimum(kept, most_kept / np.maximum(known, 1))

        self._update_grid(sample, afresh=False)
        mixture = self.frozen
        new_counts = mixture.count(mixture.grid.cells(sample), labels)
        self.counts = self.counts * kept[mixture.owner] + new_counts

    def discount(self, factor: float) -> None:
        self.counts = self.counts * factor

    def refresh(self) -> None:
        old = self.frozen
        steps = tuning.REFRESH_DECONVOLUTIONS
        self.frozen = maximise(old.grid, self.classes, old.owner, self.counts, old.shares, steps)

    def widen(self, codes: np.ndarray, classes: int, components: int) -> Self:
        wider = copy.copy(self)
        if classes > self.classes:
            old = self.frozen
            wider.classes = classes
            wider.max_components = components
            owner = codes[old.owner]
            wider.frozen = HistogramMixture(old.grid, classes, owner, old.weights, old.shares)
            wider._keep_components(heaviest_components(old.owner, old.weights, components))
            wider.refresh()
        return wider

    def memory_bytes(self) -> int:
        return self.frozen.memory_bytes()

    def _known_rows(self) -> np.ndarray:
        """Give the rows that the counts hold of each class."""
        return np.bincount(self.frozen.owner, self.counts[0].sum(axis=0), self.classes)

    def _empty_mixture(self, sample: Sample) -> HistogramMixture:
        """Give a mixture of no components, on a grid that fits the sample."""
        grid = Grid.around(self.layout, quantiles_of(sample.values[:, : self.layout.values]))
        shares = np.zeros((grid.columns, BINS, 0), np.float32)
        return HistogramMixture(grid, self.classes, np.zeros(0, np.int32), np.zeros(0), shares)

    def _keep_components(self, kept: np.ndarray) -> None:
        old = self.frozen
        self.counts = self.counts[..., kept]
        self.frozen = HistogramMixture(
            old.grid, self.classes, old.owner[kept], old.weights[kept], old.shares[..., kept]
        )

    def _update_grid(self, sample: Sample, afresh: bool) -> None:
        """Lay new cells and bins in the columns whose new rows have outgrown the old ones.

        Those fit the old and the new rows together. With `afresh`, every column gets new ones,
        which fit the new rows alone.
        """
        old = self.frozen
        values = sample.values[:, : self.layout.values]
        is_moved = old.grid.outgrown(values) | afresh
        if not is_moved.any():
            return
        moved = np.flatnonzero(is_moved)
        quantiles = quantiles_of(values)
        if not afresh:
            present = (~np.isnan(values)).sum(axis=0)
            for j in moved.tolist():
                quantiles[j] = self._merged_quantiles(j, quantiles[j], present[j])
        fresh = Grid.around(self.layout, quantiles)
        cuts = np.where(is_moved[:, None], fresh.cuts, old.grid.cuts)
        edges = np.where(is_moved[:, None], fresh.edges, old.grid.edges)
        grid = Grid(self.layout, cuts, edges)
        shares = old.shares
        if len(old.owner):
            self.counts, shares = regridded(
                self.counts, shares, old.grid, grid, moved, uniform_share=0.01
            )
        self.frozen = HistogramMixture(grid, self.classes, old.owner, old.weights, shares)

    def _merged_quantiles(self, column: int, quantiles: np.ndarray, n_new: int) -> np.ndarray:
        """Give the quantiles of the counted reports together with new ones of these quantiles."""
        limits = self.frozen.grid.cell_limits(column)
        counted_below = self.counts[column, :-1].sum(axis=1).cumsum()
        points = np.sort(np.concatenate([limits, quantiles]))
        rows_below = np.interp(points, limits[1:], counted_below, left=0)
        rows_below += n_new * np.interp(points, quantiles, levels(), left=0, right=1)
        return np.interp(levels() * rows_below[-1], rows_below, points)


def gather(window: Sample, rows: ClassRows) -> tuple[Sample, np.ndarray]:
    """Give these rows of the window, class after class, and their labels."""
    sizes = [len(indices) for indices in rows.values()]
    labels = np.repeat(np.array(list(rows), np.int32), sizes)
    return window[np.concatenate(list(rows.values()))], labels
