"""The Gaussian priors on log shares of sampled/beliefs.py, with the information in noisy counts."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.tables import Tables
from ppfdt._priors.sampled import beliefs
from ppfdt._priors.sampled.tuning import EFFECT_SIZES
from ppfdt.noise._count_plan import NUMBER_BINS

# One numeric column. A covariance needs no channel.
_ONE_NUMBER = beliefs.UsedBins(
    channel=np.zeros(0),
    is_number=np.array([True]),
    used=(np.arange(NUMBER_BINS + 1) < NUMBER_BINS)[None],
)


class CountsBasis(NamedTuple):
    """Directions of change in the log shares, along which the posterior is about independent.

    A column has as many as it has bins. Both matrices are block-diagonal, [bin][direction].
    """

    directions: "scipy.sparse.csr_array"  # each one standard deviation long
    information: np.ndarray  # [direction]: Fisher's, in all the rows
    scorers: "scipy.sparse.csr_array"  # residual counts @ scorers = each one's score


class Beliefs(NamedTuple):
    """The priors on the terms of the log shares, whose coefficients are standard normal."""

    pool: CountsBasis  # for the shares of all the rows
    effects: CountsBasis  # for how a class or a component differs from those, at a size of 1
    sizes: np.ndarray  # [direction]: of the classes' effects on its column


def beliefs_about(tables: Tables, is_number: np.ndarray) -> Beliefs:
    pool_covariances = []
    effect_covariances = []
    for j, is_ordered in enumerate(is_number.tolist()):
        shares = tables.pool[tables.index.bins_of(j)]
        identity = np.eye(len(shares))
        independent = tuning.POOL_SPREAD**2 * identity
        if is_ordered:
            pool_covariances.append(beliefs.pool_covariance(_ONE_NUMBER)[0] + independent)
            effect_covariances.append(beliefs.effect_covariance(_ONE_NUMBER, shares[None])[0])
        else:
            pool_covariances.append(independent)
            effect_covariances.append(tuning.CATEGORY**2 * identity)
    pool = basis(tables, pool_covariances, is_number)
    effects = basis(tables, effect_covariances, is_number)
    return Beliefs(pool, effects, effect_sizes(tables, effects)[tables.index.column])


def basis(tables: Tables, covariances: list[np.ndarray], is_number: np.ndarray) -> CountsBasis:
    """Find the directions for each column's covariance, with the information at the pool."""
    rows = tables.class_rows.sum() * tables.pool  # [bin]
    variances = len(tables.cells) * tables.margins.variances + rows  # of noise, and of sampling
    directions = []
    information = []
    scorers = []
    for j, covariance in enumerate(covariances):
        bins = tables.index.bins_of(j)
        root = np.linalg.cholesky(covariance + 1e-8 * np.eye(len(covariance)))
        slopes = rows[bins, None] * (root - tables.pool[bins] @ root)  # of the expected counts
        weighted = slopes / variances[bins, None]
        if is_number[j]:
            curvatures, rotation = np.linalg.eigh(slopes.T @ weighted)
        else:  # categories are nearly independent as they are, which keeps the matrix diagonal
            curvatures = (slopes * weighted).sum(axis=0)
            rotation = np.eye(len(root))
        directions.append(scipy.sparse.csr_array(root @ rotation))
        information.append(np.maximum(curvatures, 1e-12))
        scorers.append(scipy.sparse.csr_array(weighted @ rotation))
    return CountsBasis(
        directions=scipy.sparse.block_diag(directions, "csr"),
        information=np.concatenate(information),
        scorers=scipy.sparse.block_diag(scorers, "csr"),
    )


def effect_sizes(tables: Tables, effects: CountsBasis) -> np.ndarray:
    """Estimate how far the classes differ in each column, by empirical Bayes."""
    index = tables.index
    counts, noise = tables.margins
    n_classes = len(counts)
    shares = tables.class_shares[:, None]
    rows = tables.class_rows.sum() * tables.pool
    residuals = counts - shares * counts.sum(axis=0)  # [class][bin]
    scores = residuals @ effects.scorers  # [class][direction]
    # The scores' variance if the classes do not differ, and what a size of 1 adds relative to that.
    of_noise = noise * (1 - 2 * shares + n_classes * shares**2)
    of_sampling = rows * shares * (1 - shares)
    null_variance = (of_noise + of_sampling) @ effects.scorers.power(2) + 1e-300
    contrasts = 1 - 2 * shares + (shares**2).sum()
    snr = contrasts * (shares * effects.information) ** 2 / null_variance
    by_size = [
        index.column_sums(beliefs.score_deviances(scores, null_variance, snr, size)).sum(axis=0)
        for size in EFFECT_SIZES
    ]
    # The classes' contrasts add up to 0, so one of them is no new evidence.
    log_likelihoods = -0.5 * (1 - 1 / n_classes) * np.transpose(by_size)  # [column][size]
    best_snr = np.maximum.reduceat(snr.mean(axis=0), index.offsets[:-1])
    return beliefs.likely_sizes(log_likelihoods, best_snr)
