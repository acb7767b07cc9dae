"""Take out of a mixture's moments what chance put there, which subtracting noise would magnify."""

import numpy as np

from ppfdt._kernels.cholesky import whiteners
from ppfdt._priors.gaussian.moments import Moments, diagonal, outer
from ppfdt._priors.gaussian.tuning import PLAIN_GAP
from ppfdt._priors.layout import Layout


def real_share(count: np.ndarray, gaps: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Per entry, the share of each component's gap from the pool that is not chance.

    The entry's true spread over the components is estimated by moments (empirical Bayes).
    `variance` is that of one row's contribution.
    """
    evidence = count * gaps**2 / variance  # squared standard errors
    weight = count * np.maximum(evidence.sum(axis=0) - (len(count) - 1), 0) / count.sum()
    # A rare class hardly moves that spread, so a gap that is plain by itself also stays.
    return np.maximum(weight / (weight + 1), 1 - PLAIN_GAP**2 / np.maximum(evidence, 1e-9))


def shrunk_means(layout: Layout, moments: Moments) -> np.ndarray:
    count = np.maximum(moments.count, 1e-3)[:, None, None]
    pooled = (count * moments.mean).sum(axis=0) / count.sum()
    variance = np.maximum(np.einsum("cbii->cbi", moments.covariance), layout.noise + layout.floor)
    gaps = moments.mean - pooled
    return pooled + real_share(count, gaps, variance) * gaps


def pooled_covariance(layout: Layout, count: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Average the components, and pull that to its diagonal (Ledoit and Wolf, 2004)."""
    total, values = count.sum(), layout.real.sum(axis=1)
    pooled = np.einsum("c,cbij->bij", count / total, own)
    variances = np.maximum(np.einsum("bii->bi", pooled), layout.noise)
    off_diagonal = pooled * (1 - np.eye(layout.size))
    seen = (off_diagonal**2 / outer(variances)).sum(axis=(1, 2))
    pull = np.clip(values * (values - 1) / total / (seen + 1e-12), 1e-4, 1)
    return diagonal(variances) + (1 - pull[:, None, None]) * off_diagonal


def shrunk_covariances(layout: Layout, moments: Moments) -> np.ndarray:
    """Pull each entry of each covariance to the pooled one, as far as chance explains their gap."""
    rows = np.maximum(moments.count, 1e-3)
    own, count = moments.covariance + diagonal(layout.floor), rows[:, None, None, None]
    pooled = pooled_covariance(layout, rows, own)
    middle = (own + pooled) / 2
    variance = outer(np.einsum("cbii->cbi", middle)) + middle**2
    variance += diagonal(max(layout.law.excess_kurtosis, 0) * layout.noise**2)
    keep = real_share(count, own - pooled, variance)
    # A component of very few rows borrows from the pool, whatever they say.
    prior = 1 + layout.real.sum(axis=1)[:, None, None] / 4
    start = own + prior / (count + prior) * (pooled - own)
    step = (1 - keep) * (pooled - start)
    # Entries that move apart could leave no covariance at all, so no variance may halve.
    whitener = whiteners(start)
    fall = -np.linalg.eigvalsh(whitener @ step @ whitener.mT)[..., :1, None]
    return start + step * 0.5 / np.maximum(fall, 0.5)
