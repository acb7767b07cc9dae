"""The start and the M step of the histogram mixture's EM.

`counts` is [column][cell][component], and `shares` is [column][bin][component].
"""

import numpy as np

from ppfdt._priors.histogram import tuning
from ppfdt._priors.histogram.grid import BINS, Grid
from ppfdt._priors.histogram.kernels import deconvolve
from ppfdt._priors.histogram.mixture import UNEXPLAINED, HistogramMixture
from ppfdt._priors.layout import Layout, first_components

FAINT = 1e-4  # rows in every bin of the pool, so that none is ever ruled out
ALL_POOL = 1e15  # a pull that leaves nothing of a component's own rows


def pooled_shares(grid: Grid, counts: np.ndarray) -> np.ndarray:
    """Deconvolve all the reports together, into [column][bin][1].

    It takes many steps and no smoothing, so that piles of equal values come out sharp.
    """
    return deconvolve(
        grid.channel,
        counts.sum(axis=2, keepdims=True),
        shares=np.ones((grid.columns, BINS, 1)),
        starts=np.arange(2, dtype=np.int32),
        numbers=0,
        steps=tuning.POOL_DECONVOLUTIONS,
        pool_smoothing=np.zeros(1),
        smoothing=0,
        pull=ALL_POOL,
        faint=FAINT,
        unexplained=UNEXPLAINED,
    )


def slowness(layout: Layout) -> float:
    """Give how many times as many steps a deconvolution needs as at SNR 1: at least 1."""
    return min(max((0.5 / layout.signal_share) ** 2, 1), tuning.MAX_SLOWNESS)


def maximise(
    grid: Grid, classes: int, owner: np.ndarray, counts: np.ndarray, shares: np.ndarray, steps: int
) -> HistogramMixture:
    """The M step: deconvolve the counts, starting from the present shares."""
    sizes = counts[0].sum(axis=0) + 1  # [component]: every column counts each row once
    class_sizes = np.bincount(owner, sizes)[owner]  # [component]
    shares = deconvolve(
        grid.channel,
        counts,
        shares,
        starts=first_components(owner, classes),
        numbers=grid.layout.values,
        steps=round(steps * slowness(grid.layout)),
        pool_smoothing=tuning.SMOOTHING * np.minimum(1, tuning.SMOOTHED_ROWS / class_sizes),
        smoothing=tuning.SMOOTHING,
        pull=tuning.POOL_PULL,
        faint=FAINT,
        unexplained=UNEXPLAINED,
    )
    weights = (sizes / class_sizes).astype(np.float32)
    return HistogramMixture(grid, classes, owner, weights, shares)


def k_means(cells: np.ndarray, n_clusters: int) -> np.ndarray:
    """Give each row's cluster. Cells are nearly ranks, so heavy tails cannot rule the distance."""
    points = cells.astype(np.float32)
    centres = points[np.linspace(0, len(points) - 1, n_clusters).astype(int)]
    for _ in range(tuning.LLOYD_STEPS):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        members = np.eye(n_clusters, dtype=np.float32)[nearest]  # [row][cluster]
        # The old centre counts as a point, so an empty cluster stays where it is.
        centres = (members.T @ points + centres) / (members.sum(axis=0) + 1)[:, None]
    return nearest


def cluster_counts(
    grid: Grid, cells: np.ndarray, clusters: np.ndarray, n_clusters: int
) -> np.ndarray:
    """Count cells[row][column] as [column][cell][cluster].

    That is the E step of a mixture in which each cluster is a class of one component.
    """
    owner = np.arange(n_clusters, dtype=np.int32)
    weights = np.ones(n_clusters, np.float32)
    flat = np.ones((grid.columns, BINS, n_clusters), np.float32)
    mixture = HistogramMixture(grid, n_clusters, owner, weights, flat)
    return mixture.count(cells, clusters.astype(np.int32))


def rebinned(table: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Move one column's [cell or bin][component] from the old edges to the new ones.

    The cumulative mass is interpolated linearly, and what lies beyond the new edges goes to the
    outer two ranges. The last row, for missing values, stays as it is.
    """
    at_old = np.pad(table[:-1].cumsum(axis=0, dtype=np.float64), [(1, 0), (0, 0)])
    at_new = np.column_stack([np.interp(new, old, cumulative) for cumulative in at_old.T])
    at_new[0] = 0
    at_new[-1] = table[:-1].sum(axis=0, dtype=np.float64)
    return np.vstack([np.maximum(np.diff(at_new, axis=0), 0), table[-1:]])


def regridded(
    counts: np.ndarray,
    shares: np.ndarray,
    old: Grid,
    new: Grid,
    columns: np.ndarray,
    uniform_share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Give copies of the counts and the shares in which some columns are moved to a new grid.

    A deconvolution cannot fill an empty bin, so a `uniform_share` is spread over all of them.
    """
    counts = counts.copy()
    shares = shares.copy()
    for j in columns.tolist():
        counts[j] = rebinned(counts[j], old.cell_limits(j), new.cell_limits(j))
        moved = rebinned(shares[j], old.edges[j], new.edges[j])
        shares[j] = (1 - uniform_share) * moved + uniform_share / BINS
    return counts, shares
