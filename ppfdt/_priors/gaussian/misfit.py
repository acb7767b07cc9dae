"""How far the reports' shapes depart from those that the Gaussian mixture expects."""

import numpy as np

from ppfdt._priors.base import ClassRows
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.layout import Layout, Sample


def shape_misfit(layout: Layout, moments: Moments, sample: Sample, rows: ClassRows) -> float:
    """Bound the worst column's divergence per row, as its originals would show it.

    By Edgeworth's series, that is skewness^2 / 12 + kurtosis^2 / 48, of what the mixture leaves
    unexplained. Noise shrinks it by the cube of the signal's share, or more. Chance is left in,
    so a table that is too short or too noisy to tell has a large misfit. So has one with gaps or
    categories, of which moments say too little.
    """
    if len(layout.keep):
        return np.inf
    n, total = layout.values, sum(map(len, rows.values()))
    means = moments.mean.reshape(len(moments.count), -1)[:, :n]
    variances = np.einsum("cbii->cbi", moments.covariance).reshape(len(means), -1)[:, :n] + 1e-12
    noise, divergence = layout.noise.ravel()[:n], np.zeros(n)
    for label, chosen in rows.items():
        own = moments.owner == label
        weights = moments.count[own] / max(moments.count[own].sum(), 1e-9)
        gap, variance = means[own] - (centre := weights @ means[own]), variances[own]
        third, fourth = (
            gap**3 + 3 * gap * variance,
            gap**4 + 6 * gap**2 * variance + 3 * variance**2,
        )
        spread = weights @ (gap**2 + variance) + 1e-12
        z = np.ascontiguousarray(sample.values[chosen, :n].T) - centre[:, None].astype(np.float32)
        skewness = ((z * z * z).mean(axis=1) - weights @ third) / spread**1.5
        fourth = weights @ fourth + layout.law.excess_kurtosis * noise**2
        kurtosis = (((z * z) ** 2).mean(axis=1) - fourth) / spread**2
        divergence += len(chosen) / total * (skewness**2 / 12 + kurtosis**2 / 48)
    return float(np.nan_to_num(divergence.max() / layout.signal_share**3, nan=np.inf))
