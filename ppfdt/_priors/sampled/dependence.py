"""How far the columns repeat each other's evidence, and how much of that the reports can show."""

from typing import NamedTuple, Self

import numpy as np

from ppfdt._priors.sampled.reports import Joint


class Dependence(NamedTuple):
    columns: float  # the number of equally telling ones that they amount to
    pairs: float  # of such columns without noise, that would show their correlation as well

    @classmethod
    def of(cls, channel: np.ndarray, shares: np.ndarray, priors: np.ndarray, joint: Joint) -> Self:
        """`shares` is [column][bin][class]."""
        clear, blurred = (evidence(table, priors) for table in (shares, channel @ shares))
        total = priors @ clear.sum(axis=0)
        columns = priors @ np.sqrt(clear).sum(axis=0) ** 2 / total
        width, sent = len(shares), joint.places.shape[1]
        rows = joint.counts.sum() * sent * (sent - 1) / max(width * (width - 1), 1)  # in each pair
        clarity = priors @ blurred.sum(axis=0) / total
        return cls(float(columns), float(rows * clarity**2 * columns))


def evidence(table: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Give [column][class]: the chi-squared distance of the class's shares from the pool's."""
    pool = (table @ priors)[..., None] + 1e-9
    return ((table - pool) ** 2 / pool).sum(axis=1) + 1e-18


def fitted_correlation(shares: np.ndarray, weights: np.ndarray, priors: np.ndarray) -> float:
    """Give the mean correlation between two columns' evidence within a class, from 0 to 1.

    `shares` is [column][bin][class][component], and `weights` is [class][component].
    """
    by_class = np.einsum("jbyk,yk->jby", shares, weights) + 1e-9
    scores = np.log(by_class / (by_class @ priors)[..., None])  # a bin's evidence for each class
    scores -= (scores * by_class).sum(axis=1, keepdims=True)
    deviations = np.sqrt((scores**2 * by_class).sum(axis=1))  # [column][class]
    # Columns are independent within a component, so they covary only through these means.
    means = np.einsum("jby,jbyk->jyk", scores, shares)
    covariance = ((means.sum(axis=0) ** 2 - (means**2).sum(axis=0)) * weights).sum(axis=1)
    if_copies = deviations.sum(axis=0) ** 2 - (deviations**2).sum(axis=0)
    return float(np.clip(priors @ covariance / (priors @ if_copies + 1e-18), 0, 1))
