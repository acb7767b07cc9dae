"""EM for the histogram mixture. Tables are [column][cell or bin][component]."""

import numpy as np

from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.grid import BINS, Grid
from ppfdt._priors.histogram.mixture import UNEXPLAINED, HistogramMixture

FAINT = np.float32(1e-4)  # rows in every bin of the pool, so that none is ever ruled out


def expected_rows(grid: Grid, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Share each cell's reports among the bins that they may have come from."""
    return shares * (grid.channel.mT @ (counts / (grid.channel @ shares + np.float32(UNEXPLAINED))))


def pooled_shares(grid: Grid, counts: np.ndarray) -> np.ndarray:
    """Deconvolve all the reports together. Many steps make the piles sharp."""
    counts = counts.sum(axis=2, keepdims=True).astype(np.float32)
    shares = np.ones((grid.columns, BINS, 1), np.float32)
    for _ in range(tuning.POOL_DECONVOLUTIONS):
        shares = expected_rows(grid, counts, shares) + FAINT
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def smooth(rows: np.ndarray, pool: np.ndarray, strength: np.ndarray | np.float32) -> None:
    """Even out the ratio to the pool between neighbouring bins. That leaves piles as they are."""
    flow = np.diff(rows / pool, axis=1)
    flow *= np.minimum(pool[:, 1:], pool[:, :-1]) * (strength / 2)
    rows[:, :-1] += flow
    rows[:, 1:] -= flow


def maximise(
    grid: Grid, classes: int, owner: np.ndarray, counts: np.ndarray, shares: np.ndarray, steps: int
) -> HistogramMixture:
    """The M step, from the present shares."""
    counts, numeric = counts.astype(np.float32), np.s_[: grid.layout.values, :-1]
    sizes, strength = counts[0].sum(axis=0) + 1, np.float32(tuning.SMOOTHING)
    class_sizes = np.bincount(owner, sizes)[owner].astype(np.float32)
    same_class = (owner[:, None] == owner).astype(np.float32)
    slowness = np.clip((0.5 / grid.layout.signal_share) ** 2, 1, tuning.MOST_SLOWNESS)
    for _ in range(round(steps * slowness)):
        rows = expected_rows(grid, counts, shares)
        pool = rows.sum(axis=2, keepdims=True) + FAINT
        pool /= pool.sum(axis=1, keepdims=True)
        shares = rows + np.float32(tuning.POOL_PULL) * pool
        own = shares[numeric]
        smooth(own, pool[numeric], strength * np.minimum(1, tuning.SMOOTHED_ROWS / class_sizes))
        smooth(own, own @ same_class, strength)
        shares /= shares.sum(axis=1, keepdims=True)
    return HistogramMixture(grid, classes, owner, sizes / class_sizes, shares)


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
