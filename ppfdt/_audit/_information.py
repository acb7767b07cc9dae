"""The mutual information I(X; W) between original values X and their reports W, in bits."""

import math

import numpy as np
from scipy import fft
from scipy.special import entr

from ..noise._laws import Law

# In standard deviations of the noise. A Laplace tail past this holds about 1e-5.
_REACH = 8.0
_BINS_PER_DEVIATION = 32


def entropy(counts: np.ndarray) -> np.ndarray:
    """Give the entropy in bits of each column of counts. `scipy.stats.entropy` is slow to call."""
    return entr(counts / counts.sum(axis=0)).sum(axis=0) / math.log(2)


def privacy_loss(bits: float, values: np.ndarray | None = None) -> float:
    """Give 1 - 2**-I, the conditional privacy loss of Agrawal and Aggarwal (2001).

    With a column's `values`, it is a share of the loss if they were all known. That is next to 1
    for measurements, but a flag holds a bit at most, and would look safe however exposed.
    """
    total_bits = math.inf if values is None else float(entropy(np.unique_counts(values).counts))
    if not total_bits:
        return 0.0
    return min(1.0, (1.0 - 2.0**-bits) / (1.0 - 2.0**-total_bits))


def additive_bits(values: np.ndarray, law: Law, variance: float) -> float:
    """Give I(X; X + R) = h(X + R) - h(R), with X distributed as the sample `values`.

    Both are put on a fine grid, in units of the noise's deviation, and convolved by FFT.
    """
    spacings = np.diff(np.sort(values)) / math.sqrt(variance)
    # Values too far apart for their noise to overlap can move closer without changing the result.
    points = np.concatenate([[0.0], np.minimum(spacings, 2 * _REACH).cumsum()])
    step = float(np.clip(points.std(), 1 / 64, 1.0)) / _BINS_PER_DEVIATION
    signal = np.bincount(np.rint(points / step).astype(np.intp))
    half_width = math.ceil(_REACH / step)
    kernel = np.diff(law.cdf((np.arange(-half_width, half_width + 2) - 0.5) * step, 1.0))
    size = fft.next_fast_len(len(signal) + len(kernel), real=True)
    blurred = np.maximum(fft.irfft(fft.rfft(signal, size) * fft.rfft(kernel, size), size), 0.0)
    return max(0.0, float(entropy(blurred) - entropy(kernel)))


def response_bits(codes: np.ndarray, n_categories: int, keep: float) -> float:
    """Give I(X; W) for randomised response. A code of -1 is reported uniformly."""
    shares = np.bincount(codes[codes >= 0], minlength=n_categories) / len(codes)
    reported = keep * shares + (1 - keep * shares.sum()) / n_categories
    given_category = np.full(n_categories, (1 - keep) / n_categories)
    given_category[0] += keep
    conditional_entropy = shares.sum() * entropy(given_category)
    conditional_entropy += (1 - shares.sum()) * math.log2(n_categories)
    return max(0.0, float(entropy(reported) - conditional_entropy))


def table_bits(bins: np.ndarray, table: np.ndarray) -> float:
    """Give I(X; W) where `table` is P(cell | bin), as [cell][bin]."""
    shares = np.bincount(bins, minlength=table.shape[1]) / len(bins)
    return max(0.0, float(entropy(table @ shares) - entropy(table) @ shares))


def gaussian_row_bits(centred: np.ndarray) -> float:
    """Give I(X; W) = log2 det(I + covariance) / 2, as if the rows and the noise were normal.

    The columns must be centred, and in units of their noise's deviation.
    """
    spectrum = np.linalg.svd(centred, compute_uv=False) ** 2 / len(centred)
    return float(np.log1p(spectrum).sum() / (2 * math.log(2)))
