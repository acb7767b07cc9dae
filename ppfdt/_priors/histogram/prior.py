"""The histogram mixture as it learns: its counts of reports, and the mixture in force."""

import copy
from typing import Self

import numpy as np

from ppfdt._priors.base import ClassRows, heaviest
from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.fit import cluster, maximise, pooled_shares, rebinned, slowness, tally
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid, levels, quantiles_of
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.layout import Layout, Sample
from ppfdt._priors.tuning import FOLLOWING


class HistogramPrior:
    """A `Prior`. Its arrays are replaced and never changed, so copies may share them."""

    frozen: HistogramMixture

    def __init__(self, layout: Layout, classes: int, components: int, forgetful: bool) -> None:
        self.layout, self.classes, self.components = layout, classes, components
        self.forgetful = forgetful
        self.counts = np.zeros((len(layout.centre), CELLS, 0))  # [column][cell][component]

    def fit(self, window: Sample, rows: ClassRows, forget_others: bool) -> None:
        sample, labels = gathered(window, rows)
        if not self.counts.size:
            grid = Grid.around(self.layout, quantiles_of(sample.values[:, : self.layout.values]))
            nothing = np.zeros(0, np.int32), np.zeros(0), np.zeros((grid.columns, BINS, 0), "f4")
            self.frozen = HistogramMixture(grid, self.classes, *nothing)
        else:
            self._keep(np.flatnonzero(~np.isin(self.frozen.owner, list(rows))))
            if forget_others:
                self.counts = self.counts / max(self.counts[0].sum(), 1)
            self._follow(sample, everywhere=forget_others or not self.counts.size)
        grid, old = self.frozen.grid, self.frozen
        cells, groups, owners = grid.cells(sample), [], old.owner.tolist()
        for label, own in rows.items():
            count = min(max(len(own) // tuning.ROWS_PER_COMPONENT, 1), self.components)
            groups.append(len(owners) + cluster(cells[labels == label], count))
            owners += [label] * count
        added, order = len(owners) - len(old.owner), np.argsort(owners, kind="stable")
        owner = np.array(owners, np.int32)[order]
        others = np.pad(self.counts, [(0, 0), (0, 0), (0, added)])[..., order]
        counts = others + tally(grid, cells, np.concatenate(groups), len(owner))[..., order]
        shares = np.concatenate([old.shares, pooled_shares(grid, counts).repeat(added, 2)], axis=2)
        shares = np.ascontiguousarray(shares[..., order])
        for _ in range(tuning.EM_STEPS):
            mixture = maximise(grid, self.classes, owner, counts, shares, tuning.DECONVOLUTIONS)
            shares = mixture.shares
            if added > len(rows):  # otherwise each row's component is known
                counts = others + mixture.count(cells, labels)
        self.frozen, self.counts = mixture, counts

    def wanted(self, class_rows: np.ndarray) -> np.ndarray:
        enough = tuning.ENOUGH_ROWS * np.diff(self.frozen.starts) * slowness(self.layout) / 4
        is_short = self._known_rows() ** 2 < FOLLOWING * enough * class_rows
        return (enough > 0) & (self.forgetful | is_short)

    def absorb(
        self, window: Sample, rows: ClassRows, class_rows: np.ndarray, decay: float, key: int
    ) -> None:
        """One step of online EM."""
        owner, parts = self.frozen.owner, np.diff(self.frozen.starts)
        known, wanted = self._known_rows(), self.wanted(class_rows)
        if not (rows := {k: own for k, own in rows.items() if wanted[k]}):
            return
        sample, labels = gathered(window, rows)
        self._follow(sample, everywhere=False)
        added = np.bincount(labels, minlength=self.classes)
        # Rows were shared among components by an older mixture, so they fade slowly.
        kept = 1 - decay * (parts > 1) * added / np.maximum(known + added, 1)
        if self.forgetful:
            most = np.maximum(tuning.ENOUGH_ROWS * parts, added)
            kept = np.minimum(kept, most / np.maximum(known, 1))
        self.counts = self.counts * kept[owner] + self.frozen.count(
            self.frozen.grid.cells(sample), labels
        )

    def discount(self, factor: float) -> None:
        self.counts = self.counts * factor

    def refresh(self) -> None:
        self.frozen = self._maximised(self.frozen, tuning.REFRESH_DECONVOLUTIONS)

    def widen(self, codes: np.ndarray, classes: int, components: int) -> Self:
        twin = copy.copy(self)
        if classes > self.classes:
            twin.classes, twin.components = classes, components
            old = self.frozen
            twin.frozen = HistogramMixture(
                old.grid, classes, codes[old.owner], old.weights, old.shares
            )
            twin._keep(heaviest(old.owner, old.weights, components))
            twin.refresh()
        return twin

    def memory_bytes(self) -> int:
        return self.frozen.memory_bytes()

    def _known_rows(self) -> np.ndarray:
        return np.bincount(self.frozen.owner, self.counts[0].sum(axis=0), self.classes)

    def _maximised(self, old: HistogramMixture, steps: int) -> HistogramMixture:
        return maximise(old.grid, self.classes, old.owner, self.counts, old.shares, steps)

    def _keep(self, components: np.ndarray) -> None:
        old, self.counts = self.frozen, self.counts[..., components]
        parts = old.owner[components], old.weights[components], old.shares[..., components]
        self.frozen = HistogramMixture(old.grid, self.classes, *parts)

    def _follow(self, sample: Sample, everywhere: bool) -> None:
        """Lay a new grid over the columns that have outgrown theirs, for old and new rows alike.

        One that is laid `everywhere` is for the new rows alone.
        """
        old, values = self.frozen, sample.values[:, : self.layout.values]
        moved = old.grid.outgrown(values) | everywhere
        if not moved.any():
            return
        quantiles, present = quantiles_of(values), (~np.isnan(values)).sum(axis=0)
        for j in () if everywhere else np.flatnonzero(moved).tolist():
            limits, below = old.grid.cell_limits(j), self.counts[j, :-1].sum(axis=1).cumsum()
            points = np.sort(np.concatenate([limits, quantiles[j]]))
            rows = np.interp(points, limits[1:], below, left=0)
            rows += present[j] * np.interp(points, quantiles[j], levels(), left=0, right=1)
            quantiles[j] = np.interp(levels() * rows[-1], rows, points)
        fresh = Grid.around(self.layout, quantiles)
        cuts = np.where(moved[:, None], fresh.cuts, old.grid.cuts)
        grid = Grid(self.layout, cuts, np.where(moved[:, None], fresh.edges, old.grid.edges))
        counts, shares = self.counts.copy(), old.shares.copy()
        for j in np.flatnonzero(moved).tolist() if len(old.owner) else ():
            counts[j] = rebinned(counts[j], old.grid.cell_limits(j), grid.cell_limits(j))
            # A bin that holds nothing could never gain, so all start with a little.
            shares[j] = 0.99 * rebinned(shares[j], old.grid.edges[j], grid.edges[j]) + 0.01 / BINS
        self.counts = counts
        self.frozen = HistogramMixture(grid, self.classes, old.owner, old.weights, shares)


def gathered(window: Sample, rows: ClassRows) -> tuple[Sample, np.ndarray]:
    labels = np.repeat(np.array(list(rows), np.int32), [len(own) for own in rows.values()])
    return window[np.concatenate(list(rows.values()))], labels
