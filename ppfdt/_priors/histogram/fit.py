"""EM for the histogram mixture. Tables are [column][cell or bin][component]."""

import numpy as np

from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.grid import BINS, Grid
from ppfdt._priors.histogram.kernels import deconvolve
from ppfdt._priors.histogram.mixture import UNEXPLAINED, HistogramMixture
from ppfdt._priors.layout import Layout, first_components

FAINT = 1e-4  # rows in every bin of the pool, so that none is ever ruled out
ALL_POOL = 1e15  # a pull that leaves nothing of a component's own rows


def pooled_shares(grid: Grid, counts: np.ndarray) -> np.ndarray:
    """Deconvolve all the reports together. Many steps make the piles sharp."""
    tables = grid.channel, counts.sum(axis=2, keepdims=True), np.ones((grid.columns, BINS, 1))
    starts, steps = np.arange(2, dtype=np.int32), tuning.POOL_DECONVOLUTIONS
    return deconvolve(*tables, starts, 0, steps, np.zeros(1), 0, ALL_POOL, FAINT, UNEXPLAINED)


def slowness(layout: Layout) -> float:
    """Give how many times as much work a deconvolution needs as at SNR 1, if that is more."""
    return min(max((0.5 / layout.signal_share) ** 2, 1), tuning.MOST_SLOWNESS)


def maximise(
    grid: Grid, classes: int, owner: np.ndarray, counts: np.ndarray, shares: np.ndarray, steps: int
) -> HistogramMixture:
    """The M step, from the present shares."""
    sizes = counts[0].sum(axis=0) + 1
    class_sizes = np.bincount(owner, sizes)[owner]
    steps = round(steps * slowness(grid.layout))
    against_all = tuning.SMOOTHING * np.minimum(1, tuning.SMOOTHED_ROWS / class_sizes)
    shares = deconvolve(
        grid.channel, counts, shares, first_components(owner, classes), grid.layout.values,
        steps, against_all, tuning.SMOOTHING, tuning.POOL_PULL, FAINT, UNEXPLAINED
    )  # fmt: skip
    return HistogramMixture(grid, classes, owner, (sizes / class_sizes).astype(np.float32), shares)


def cluster(cells: np.ndarray, count: int) -> np.ndarray:
    """Group rows by k-means on their cells, which are nearly ranks, so that tails cannot rule."""
    points = cells.astype(np.float32)
    centres = points[np.linspace(0, len(points) - 1, count).astype(int)]
    for _ in range(tuning.LLOYD_STEPS):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        members = np.eye(count, dtype=np.float32)[nearest]
        centres = (members.T @ points + centres) / (members.sum(axis=0) + 1)[:, None]
    return nearest


def tally(grid: Grid, cells: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Count each group's rows in each cell."""
    each, flat = np.arange(count, dtype=np.int32), np.ones((grid.columns, BINS, count), np.float32)
    mixture = HistogramMixture(grid, count, each, np.ones(count, np.float32), flat)
    return mixture.count(cells, groups.astype(np.int32))


def rebinned(table: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Move one column's [place][component] between two sets of limits. Gaps stay as they are."""
    below = np.pad(table[:-1].cumsum(axis=0, dtype=np.float64), [(1, 0), (0, 0)])
    below = np.column_stack([np.interp(new, old, own) for own in below.T])
    below[0], below[-1] = 0, table[:-1].sum(axis=0, dtype=np.float64)
    return np.vstack([np.maximum(np.diff(below, axis=0), 0), table[-1:]])
