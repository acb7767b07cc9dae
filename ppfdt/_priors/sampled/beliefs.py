"""Gaussian priors on how log shares vary over a column's bins, and empirical Bayes for their sizes.

Along a numeric column's bins a belief is a Gaussian process, and categories vary independently.
Shares are [column][bin], where the last bin is for missing values. Covariances are
[column][bin][bin].
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.sampled import tuning


class UsedBins(NamedTuple):
    """The channel, cut down to the bins and cells that are in use."""

    channel: np.ndarray  # [column][cell][bin]
    is_number: np.ndarray  # [column]
    used: np.ndarray  # [column][bin]: False for padding, and for the missing values' bin

    @property
    def mean_logs(self) -> np.ndarray:
        """The mean of the belief about the log shares: uniform, and next to nothing on padding."""
        logs = np.where(self.used, 0.0, -60)
        logs[:, -1] = tuning.MISSING_LOG_SHARE
        return logs


class SampledBasis(NamedTuple):
    """Directions of change in the log shares, along which the posterior is about independent.

    In their coordinates the belief is standard normal, and the Fisher information is diagonal.
    """

    directions: np.ndarray  # [column][bin][direction], each one standard deviation long
    slopes: np.ndarray  # [column][cell][direction]: of the log chance of a cell
    information: np.ndarray  # [column][direction]: Fisher's, in one report. It ascends


def basis(columns: UsedBins, covariance: np.ndarray, shares: np.ndarray) -> SampledBasis:
    """Find the directions for a belief of this covariance, with the information at these shares."""
    root = np.linalg.cholesky(covariance + 1e-8 * np.eye(covariance.shape[1]))
    share_slopes = shares[..., None] * (root - shares[:, None] @ root)  # through the softmax
    chances = columns.channel @ shares[..., None] + 1e-12  # [column][cell][1]
    slopes = columns.channel @ share_slopes / chances
    information, rotation = np.linalg.eigh(slopes.mT @ (chances * slopes))
    return SampledBasis(root @ rotation, slopes @ rotation, np.maximum(information, 0))


def pool_covariance(columns: UsedBins) -> np.ndarray:
    """Give the belief about the pool: a smooth curve, white noise, and piles at the bounds."""
    positions = bin_positions(columns, columns.used)
    smooth = np.exp(-0.5 * (distances(positions) / tuning.CURVE_LENGTH) ** 2)
    nugget = tuning.POOL_JITTER**2 + tuning.POOL_ENDS**2 * is_end_bin(columns)
    return assemble(columns, tuning.POOL_SPREAD**2 * smooth, nugget, tuning.POOL_SPREAD**2)


def effect_covariance(columns: UsedBins, pool: np.ndarray) -> np.ndarray:
    """Give the belief about how a class or a component differs from the pool, at a size of 1.

    Its kernel is the sum of a linear, a squared exponential and an exponential one.
    """
    positions = tuning.RANK_SHARE * bin_positions(columns, pool)
    positions += (1 - tuning.RANK_SHARE) * bin_positions(columns, columns.used)
    distance = distances(positions) / tuning.CURVE_LENGTH
    trend = tuning.TREND**2 * 4 * (positions[:, None] - 0.5) * (positions[..., None] - 0.5)
    curve = tuning.CURVE**2 * np.exp(-0.5 * distance**2)
    steps = tuning.STEPS**2 * np.exp(-distance)
    nugget = tuning.ENDS**2 * is_end_bin(columns)
    return assemble(columns, trend + (curve + steps), nugget, tuning.CATEGORY**2)


def bin_positions(columns: UsedBins, weights: np.ndarray) -> np.ndarray:
    """Place the bins from 0 to 1, by the share of the weight that lies below their middles."""
    weights = weights * columns.used
    return (weights.cumsum(axis=1) - weights / 2) / weights.sum(axis=1, keepdims=True)


def distances(positions: np.ndarray) -> np.ndarray:
    return np.abs(positions[:, None] - positions[..., None])


def is_end_bin(columns: UsedBins) -> np.ndarray:
    """Mark each column's first and last bin in use, where clipped values pile up."""
    bins = np.arange(columns.used.shape[1])
    return (bins == 0) | (bins == columns.used.sum(axis=1, keepdims=True) - 1)


def assemble(
    columns: UsedBins, kernel: np.ndarray, nugget: np.ndarray, unordered_variance: float
) -> np.ndarray:
    """Give a covariance in which a numeric column's bins have the kernel, plus diag(nugget).

    Categories and missing values have no order, so they vary independently.
    """
    is_ordered = columns.used & columns.is_number[:, None]
    variances = np.where(is_ordered, nugget, unordered_variance)
    independent = variances[..., None] * np.eye(is_ordered.shape[1])
    return kernel * (is_ordered[:, None] & is_ordered[..., None]) + independent


def effect_sizes(
    effects: SampledBasis, marginals: np.ndarray, contrasts: np.ndarray
) -> tuple[np.ndarray, float]:
    """Estimate how far the classes differ in each column, and give the log odds that any does.

    `marginals` is [label][column][cell]. `contrasts` is, for each label, the variance of its rows'
    effect about the pool's, at a size of 1. The evidence is each label's score in each direction.
    """
    rows = marginals.sum(axis=2, keepdims=True)  # [label][column][1]
    total = rows.sum(axis=0) + 1e-9
    residuals = marginals - rows * marginals.sum(axis=0) / total
    scores = np.einsum("ljc,jcd->ljd", residuals, effects.slopes)  # [label][column][direction]
    null_variance = rows * (1 - rows / total) * effects.information + 1e-12
    snr = contrasts[:, None, None] * (rows * effects.information) ** 2 / null_variance
    by_size = [
        score_deviances(scores, null_variance, snr, size).sum(axis=(0, 2))
        for size in tuning.EFFECT_SIZES
    ]
    # The labels' contrasts add up to 0, so one of them is no new evidence.
    log_likelihoods = -0.5 * (1 - 1 / len(contrasts)) * np.array(by_size).T  # [column][size]
    sizes = likely_sizes(log_likelihoods, snr[..., -1].mean(axis=0))
    return sizes, log_odds_of_any_effect(log_likelihoods)


def score_deviances(
    scores: np.ndarray, null_variance: np.ndarray, snr: np.ndarray, size: float
) -> np.ndarray:
    """Give each score's -2 log likelihood of an effect's size, less a constant.

    A score is normal with mean 0 and the variance null_variance * (1 + size^2 * snr).
    """
    excess = size * size * snr
    return scores**2 / null_variance / (1 + excess) + np.log1p(excess)


def log_odds_of_any_effect(log_likelihoods: np.ndarray) -> float:
    """Give the log Bayes factor of some columns' having an effect, against none's.

    `log_likelihoods` is [column][size], and the first size stands for no effect.
    """
    counts = np.array(tuning.SIZE_PSEUDO_COUNTS)[1:]
    if_effect = scipy.special.logsumexp(log_likelihoods[:, 1:], axis=1, b=counts / counts.sum())
    log_odds = if_effect - log_likelihoods[:, 0]  # [column]
    # The share of the columns that have an effect is unknown, so average over eight.
    shares = np.geomspace(0.9 / len(log_odds), 0.9, 8)[:, None]
    by_share = np.logaddexp(np.log(shares) + log_odds, np.log1p(-shares)).sum(axis=1)
    return float(scipy.special.logsumexp(by_share) - np.log(len(by_share)))


def likely_sizes(log_likelihoods: np.ndarray, best_snr: np.ndarray) -> np.ndarray:
    """Give each column's size of effect, from log likelihoods [column][size] of the EFFECT_SIZES.

    The columns share one distribution of sizes, which EM learns from them all: empirical Bayes.
    `best_snr` is the signal-to-noise ratio of each column's best known direction, at a size of 1.
    """
    squares = np.array(tuning.EFFECT_SIZES) ** 2
    pseudo_counts = np.array(tuning.SIZE_PSEUDO_COUNTS)
    counts = pseudo_counts
    for _ in range(50):
        posterior = scipy.special.softmax(log_likelihoods + np.log(counts), axis=1)
        counts = posterior.sum(axis=0) + pseudo_counts
    # Give the one size that shrinks the best known direction as the whole posterior does.
    posterior /= 1 + squares * best_snr[:, None]
    return np.sqrt(posterior @ squares / posterior.sum(axis=1))
