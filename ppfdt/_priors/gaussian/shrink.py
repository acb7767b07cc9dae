"""Empirical Bayes shrinkage of the components' means and covariances towards the pooled ones.

Subtracting the noise magnifies sampling error, so a component keeps only the part of its
difference from the pool that chance does not explain.
"""

import numpy as np

from ppfdt._kernels.cholesky import whiteners
from ppfdt._priors.gaussian.moments import Moments, diagonal, outer
from ppfdt._priors.gaussian.tuning import SIGNIFICANT_Z
from ppfdt._priors.layout import Layout


def kept_share(count: np.ndarray, differences: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Give the share of each component's difference from the pool to keep, entry by entry.

    The first axis is [component], and `variance` is that of one row's contribution. The share is
    snr / (snr + 1), where the entry's true variance over the components is estimated by the
    method of moments.
    """
    squared_z = count * differences**2 / variance
    excess = np.maximum(squared_z.sum(axis=0) - (len(count) - 1), 0)  # over its chi-squared mean
    snr = count * excess / count.sum()
    # A rare class hardly moves that variance, so a difference that is significant alone also stays.
    if_significant = 1 - SIGNIFICANT_Z**2 / np.maximum(squared_z, 1e-9)
    return np.maximum(snr / (snr + 1), if_significant)


def shrunk_means(layout: Layout, moments: Moments) -> np.ndarray:
    """Give the means as [component][block][value]."""
    count = np.maximum(moments.count, 1e-3)[:, None, None]
    pooled = (count * moments.mean).sum(axis=0) / count.sum()
    variance = np.maximum(np.einsum("cbii->cbi", moments.covariance), layout.noise + layout.floor)
    differences = moments.mean - pooled
    return pooled + kept_share(count, differences, variance) * differences


def pooled_covariance(layout: Layout, count: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Average the components, and shrink that to its diagonal (Ledoit and Wolf, 2004).

    The intensity is the sum of squared correlations that chance gives, over the sum that is seen.
    """
    total = count.sum()
    values = layout.real.sum(axis=1)  # in each block
    pooled = np.einsum("c,cbij->bij", count / total, covariances)
    variances = np.maximum(np.einsum("bii->bi", pooled), layout.noise)
    off_diagonal = pooled * (1 - np.eye(layout.size))
    seen = (off_diagonal**2 / outer(variances)).sum(axis=(1, 2))
    by_chance = values * (values - 1) / total
    intensity = np.clip(by_chance / (seen + 1e-12), 1e-4, 1)
    return diagonal(variances) + (1 - intensity[:, None, None]) * off_diagonal


def shrunk_covariances(layout: Layout, moments: Moments) -> np.ndarray:
    """Give positive definite covariances, as [component][block][value][value]."""
    rows = np.maximum(moments.count, 1e-3)
    count = rows[:, None, None, None]
    empirical = moments.covariance + diagonal(layout.floor)
    pooled = pooled_covariance(layout, rows, empirical)
    # One row's x_i x_j has the variance C_ii C_jj + C_ij^2, and more if the noise has heavy tails.
    middle = (empirical + pooled) / 2
    variance = outer(np.einsum("cbii->cbi", middle)) + middle**2
    variance += diagonal(max(layout.law.excess_kurtosis, 0) * layout.noise**2)
    keep = kept_share(count, empirical - pooled, variance)
    # A component of very few rows borrows from the pool, whatever they say.
    pseudo_count = 1 + layout.real.sum(axis=1)[:, None, None] / 4
    start = empirical + pseudo_count / (count + pseudo_count) * (pooled - empirical)
    step = (1 - keep) * (pooled - start)
    # Shrinking entry by entry could leave the matrix indefinite. So the step is shortened until
    # no direction loses more than half its variance.
    whitener = whiteners(start)
    largest_fall = -np.linalg.eigvalsh(whitener @ step @ whitener.mT)[..., :1, None]
    return start + step * 0.5 / np.maximum(largest_fall, 0.5)
