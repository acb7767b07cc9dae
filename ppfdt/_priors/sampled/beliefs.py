"""Gaussian beliefs about how log shares vary over a column's bins, and what reports show of them.

Arrays are [column][bin], where the last bin is for missing values.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.sampled import tuning


class UsedBins(NamedTuple):
    """The channel, cut down to the bins and cells that are in use."""

    channel: np.ndarray  # [column][cell][bin]
    is_number: np.ndarray  # [column]
    used: np.ndarray  # [column][bin]

    @property
    def first_logs(self) -> np.ndarray:
        logs = np.where(self.used, 0.0, -60)
        logs[:, -1] = tuning.GAP_LOG_SHARE
        return logs


class SampledBasis(NamedTuple):
    """Directions of change in log shares, independent both in the belief and in the reports."""

    directions: np.ndarray  # [column][bin][direction], each of one deviation
    slopes: np.ndarray  # [column][cell][direction]: of the log chance of a cell
    information: np.ndarray  # [column][direction]: Fisher's, in one report. It ascends


def basis(columns: UsedBins, covariance: np.ndarray, shares: np.ndarray) -> SampledBasis:
    """Find the directions for a belief, around these shares."""
    root = np.linalg.cholesky(covariance + 1e-8 * np.eye(covariance.shape[1]))
    moved = shares[..., None] * (root - shares[:, None] @ root)
    chances = columns.channel @ shares[..., None] + 1e-12
    slopes = columns.channel @ moved / chances
    information, turn = np.linalg.eigh(slopes.mT @ (chances * slopes))
    return SampledBasis(root @ turn, slopes @ turn, np.maximum(information, 0))


def pool_covariance(columns: UsedBins) -> np.ndarray:
    even = positions(columns, columns.used * 1.0)
    smooth = np.exp(-0.5 * (distances(even) / tuning.CURVE_LENGTH) ** 2)
    own = tuning.POOL_JITTER**2 + tuning.POOL_ENDS**2 * ends(columns)
    return by_kind(columns, tuning.POOL_SPREAD**2 * smooth, own, tuning.POOL_SPREAD**2)


def effect_covariance(columns: UsedBins, pool: np.ndarray) -> np.ndarray:
    """The belief about how a class or a component differs from the pool, for a size of 1."""
    at = tuning.RANK_SHARE * positions(columns, pool)
    at += (1 - tuning.RANK_SHARE) * positions(columns, columns.used * 1.0)
    apart = distances(at) / tuning.CURVE_LENGTH
    numbers = tuning.TREND**2 * 4 * (at[:, None] - 0.5) * (at[..., None] - 0.5)
    numbers += tuning.CURVE**2 * np.exp(-0.5 * apart**2) + tuning.STEPS**2 * np.exp(-apart)
    return by_kind(columns, numbers, tuning.ENDS**2 * ends(columns), tuning.CATEGORY**2)


def positions(columns: UsedBins, weights: np.ndarray) -> np.ndarray:
    """Place the bins from 0 to 1, by the weight below their middles."""
    weights = weights * columns.used
    return (weights.cumsum(axis=1) - weights / 2) / weights.sum(axis=1, keepdims=True)


def distances(at: np.ndarray) -> np.ndarray:
    return np.abs(at[:, None] - at[..., None])


def ends(columns: UsedBins) -> np.ndarray:
    bins = np.arange(columns.used.shape[1])
    return (bins == 0) | (bins == columns.used.sum(axis=1, keepdims=True) - 1)


def by_kind(columns: UsedBins, between: np.ndarray, own: np.ndarray, category: float) -> np.ndarray:
    """Give numbers' bins these covariances. Categories and gaps have no order, and vary alone."""
    ordered = columns.used & columns.is_number[:, None]
    variances = np.where(ordered, own, category)
    alone = variances[..., None] * np.eye(ordered.shape[1])
    return between * (ordered[:, None] & ordered[..., None]) + alone


def effect_sizes(
    effects: SampledBasis, marginals: np.ndarray, contrasts: np.ndarray
) -> tuple[np.ndarray, float]:
    """Estimate how far the classes differ in each column, and give the log odds that they do.

    `contrasts` is, for each label, the variance of its rows' effect beside the pool's, at a size
    of 1. The columns share one distribution of sizes, which is learnt too: empirical Bayes.
    """
    rows = marginals.sum(axis=2, keepdims=True)  # [label][column][1]
    total = rows.sum(axis=0) + 1e-9
    surplus = marginals - rows * marginals.sum(axis=0) / total
    scores = np.einsum("ljc,jcd->ljd", surplus, effects.slopes)
    chance = rows * (1 - rows / total) * effects.information + 1e-12  # the scores' variance
    gain = contrasts[:, None, None] * (rows * effects.information) ** 2 / chance
    squares, first = np.array(tuning.EFFECT_SIZES) ** 2, np.array(tuning.FIRST_SIZES)
    fits = [
        (scores**2 / chance / (1 + size * gain) + np.log1p(size * gain)).sum(axis=(0, 2))
        for size in squares
    ]
    # The labels' contrasts add up to 0, so one of them is no new evidence.
    evidence = -0.5 * (1 - 1 / len(contrasts)) * np.array(fits).T
    sizes = likely_sizes(evidence, gain[..., -1].mean(axis=0))
    odds = (
        scipy.special.logsumexp(evidence[:, 1:], axis=1, b=first[1:] / first[1:].sum())
        - evidence[:, 0]
    )
    telling = np.geomspace(0.9 / len(odds), 0.9, 8)[:, None]  # shares of the columns
    each = np.logaddexp(np.log(telling) + odds, np.log1p(-telling)).sum(axis=1)
    return sizes, float(scipy.special.logsumexp(each) - np.log(len(each)))


def likely_sizes(evidence: np.ndarray, best_gains: np.ndarray) -> np.ndarray:
    """Give each column's size of effect, from its log likelihood of each of the EFFECT_SIZES.

    `best_gains` is the signal-to-noise ratio of each column's best known direction, at a size of 1.
    """
    squares = np.array(tuning.EFFECT_SIZES) ** 2
    shares = first = np.array(tuning.FIRST_SIZES)
    for _ in range(50):
        belief = scipy.special.softmax(evidence + np.log(shares), axis=1)
        shares = belief.sum(axis=0) + first
    # The one size that shrinks the best known direction as the whole belief does.
    belief /= 1 + squares * best_gains[:, None]
    return np.sqrt(belief @ squares / belief.sum(axis=1))
