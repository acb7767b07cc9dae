"""Shrink the components' means and covariances towards their pooled ones, as format 1 did.

It is a copy on purpose, so that the learner's may change. `count` is [component], means are
[component][block][value], and covariances have one more [value]. `units` is a `MixtureUnits`.
"""

from typing import Any

import numpy as np


def diagonal(values: np.ndarray) -> np.ndarray:
    return values[..., None] * np.eye(values.shape[-1])


def outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


def kept_share(count: np.ndarray, differences: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Per entry, give the share of each component's difference from the pool that is not chance.

    The entry's true spread over the components is estimated by moments (empirical Bayes).
    `variance` is that of one row's contribution.
    """
    evidence = count * differences**2 / variance  # squared standard errors
    weight = count * np.maximum(evidence.sum(axis=0) - (len(count) - 1), 0) / count.sum()
    # A rare class hardly moves that spread, so a difference that is plain by itself also stays.
    return np.maximum(weight / (weight + 1), 1 - 9 / np.maximum(evidence, 1e-9))


def shrunk_means(
    units: Any, count: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    count = np.maximum(count, 1e-3)[:, None, None]
    pooled = (count * mean).sum(axis=0) / count.sum()
    variance = np.maximum(np.einsum("cbii->cbi", covariance), units.noise + units.floor)
    differences = mean - pooled
    return pooled + kept_share(count, differences, variance) * differences


def pooled_covariance(units: Any, count: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Average the components, and pull that to its diagonal (Ledoit and Wolf, 2004)."""
    total = count.sum()
    values = units.real.sum(axis=1)  # in each block, less its padding
    pooled = np.einsum("c,cbij->bij", count / total, covariances)
    variances = np.maximum(np.einsum("bii->bi", pooled), units.noise)
    off_diagonal = pooled * (1 - np.eye(units.size))
    squared_correlations = (off_diagonal**2 / outer(variances)).sum(axis=(1, 2))
    pull = np.clip(values * (values - 1) / total / (squared_correlations + 1e-12), 1e-4, 1)
    return diagonal(variances) + (1 - pull[:, None, None]) * off_diagonal


def with_even_spectrum(units: Any, covariances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Draw together the correlation matrix's eigenvalues where sampling has spread them.

    This is the quadratic-inverse shrinkage of Ledoit and Wolf (2022).
    """
    deviations = np.sqrt(np.einsum("cbii->cbi", covariances))
    real = units.real
    # The padding gets the largest eigenvalues, which come last, as the padding does.
    padding = diagonal((1 - real) * 2 * units.size)
    spectrum, basis = np.linalg.eigh(covariances / outer(deviations) + padding)
    values = np.maximum(real.sum(axis=1), 1)[:, None]
    ratio = np.minimum(values / rows[..., None], 0.9)
    inverse = 1 / np.maximum(spectrum, 1e-9)
    others = inverse[..., None, :]
    gap = others - inverse[..., None]
    width = (np.sqrt(ratio) / values**0.35)[..., None] * others
    kernel = (real / values)[:, None, :] * others / (gap**2 + width**2)
    push = (kernel * gap).sum(axis=-1)
    density = (kernel * width).sum(axis=-1)
    even = 1 / (inverse * ((1 - ratio + ratio * push) ** 2 + (ratio * density) ** 2))
    even *= values / np.maximum((even * real).sum(axis=-1, keepdims=True), 1e-9)
    return (basis * np.where(real > 0, even, 1)[..., None, :]) @ basis.mT * outer(deviations)


def shrunk_covariances(units: Any, count: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Pull each entry of each covariance to the pooled one, as far as chance explains their gap."""
    rows = np.maximum(count, 1e-3)
    count = rows[:, None, None, None]
    covariances = covariance + diagonal(units.floor)
    pooled = pooled_covariance(units, rows, covariances)
    middle = (covariances + pooled) / 2
    variance = outer(np.einsum("cbii->cbi", middle)) + middle**2
    variance += diagonal(max(units.channel.law.excess_kurtosis, 0) * units.noise**2)
    keep = kept_share(count, covariances - pooled, variance)
    step = (1 - keep) * (pooled - covariances)
    # Entries that move apart could leave no covariance at all, so no variance may halve.
    whitener = np.linalg.inv(np.linalg.cholesky(0.99 * covariances + 0.01 * pooled))
    lowest = np.linalg.eigvalsh(whitener @ (covariances + step) @ whitener.mT)[..., :1, None]
    covariances = covariances + step * np.minimum(1, 0.5 / np.maximum(1 - lowest, 1e-9))
    # A component of very few rows borrows from the pool, whatever they say.
    prior = 1 + units.real.sum(axis=1)[:, None, None] / 4
    covariances = covariances + prior / (count + prior) * (pooled - covariances)
    # Each entry now rests partly on the component's own rows, and partly on everyone's.
    entries = np.maximum(units.real.sum(axis=1), 1) ** 2
    alone = (keep**2 * outer(units.real)).sum(axis=(2, 3)) / entries
    effective = 1 / (alone / (rows[:, None] + 1) + (1 - alone) / (rows.sum() + 1))
    return with_even_spectrum(units, covariances, effective)
