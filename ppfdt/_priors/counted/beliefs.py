"""Gaussian beliefs about how log shares vary over each column's bins, and what the counts show."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.tables import Tables
from ppfdt._priors.sampled import beliefs
from ppfdt._priors.sampled.tuning import EFFECT_SIZES
from ppfdt.noise._count_plan import NUMBER_BINS

_ONE_NUMBER = beliefs.UsedBins(
    np.zeros(0), np.array([True]), (np.arange(NUMBER_BINS + 1) < NUMBER_BINS)[None]
)


class CountsBasis(NamedTuple):
    """Directions of change in the log shares, independent both in the belief and in the counts.

    A column has as many as it has bins. The matrices are sparse, [place][direction].
    """

    directions: "scipy.sparse.csr_array"  # each of one deviation
    information: np.ndarray  # [direction]: Fisher's, in all the rows
    scorers: "scipy.sparse.csr_array"  # that turn a surplus of counts into each one's score


class Beliefs(NamedTuple):
    pool: CountsBasis  # for the shares of all the rows
    effects: CountsBasis  # for how a class or a component differs from those, at a size of 1
    sizes: np.ndarray  # [direction]: of the classes' effects on its column


def beliefs_about(tables: Tables, is_number: np.ndarray) -> Beliefs:
    of_pool, of_effects = [], []
    for j, ordered in enumerate(is_number.tolist()):
        shares = tables.pool[tables.places.of(j)]
        alone = np.eye(len(shares))
        if ordered:
            of_pool.append(beliefs.pool_covariance(_ONE_NUMBER)[0] + tuning.POOL_SPREAD**2 * alone)
            of_effects.append(beliefs.effect_covariance(_ONE_NUMBER, shares[None])[0])
        else:
            of_pool.append(tuning.POOL_SPREAD**2 * alone)
            of_effects.append(tuning.CATEGORY**2 * alone)
    effects = basis(tables, of_effects, is_number)
    sizes = effect_sizes(tables, effects)[tables.places.column]
    return Beliefs(basis(tables, of_pool, is_number), effects, sizes)


def basis(tables: Tables, covariances: list[np.ndarray], is_number: np.ndarray) -> CountsBasis:
    """Find the directions for a belief about each column, around the pool's shares."""
    rows = tables.class_rows.sum() * tables.pool
    variances = len(tables.cells) * tables.margins.variances + rows
    directions, information, scorers = [], [], []
    for j, covariance in enumerate(covariances):
        own = tables.places.of(j)
        root = np.linalg.cholesky(covariance + 1e-8 * np.eye(len(covariance)))
        slopes = rows[own, None] * (root - tables.pool[own] @ root)  # of the counts
        weighted = slopes / variances[own, None]
        if is_number[j]:
            curvatures, turn = np.linalg.eigh(slopes.T @ weighted)
        else:  # categories are nearly independent as they are, which keeps the matrix diagonal
            curvatures, turn = (slopes * weighted).sum(axis=0), np.eye(len(root))
        directions.append(scipy.sparse.csr_array(root @ turn))
        information.append(np.maximum(curvatures, 1e-12))
        scorers.append(scipy.sparse.csr_array(weighted @ turn))
    joined = (scipy.sparse.block_diag(blocks, "csr") for blocks in (directions, scorers))
    return CountsBasis(next(joined), np.concatenate(information), next(joined))


def effect_sizes(tables: Tables, effects: CountsBasis) -> np.ndarray:
    """Estimate how far the classes differ in each column, by empirical Bayes."""
    counts, noise = tables.margins
    n_classes = len(counts)
    shares = tables.class_shares[:, None]
    rows = tables.class_rows.sum() * tables.pool
    scores = (counts - shares * counts.sum(axis=0)) @ effects.scorers  # [class][direction]
    # The scores' variance if the classes do not differ, and what a size of 1 adds beside that.
    surplus = noise * (1 - 2 * shares + n_classes * shares**2) + rows * shares * (1 - shares)
    chance = surplus @ effects.scorers.power(2) + 1e-300
    contrasts = 1 - 2 * shares + (shares**2).sum()
    gain = contrasts * (shares * effects.information) ** 2 / chance
    misfits = [
        tables.places.sums(scores**2 / chance / (1 + size * gain) + np.log1p(size * gain)).sum(0)
        for size in np.square(EFFECT_SIZES)
    ]
    # The classes' contrasts add up to 0, so one of them is no new evidence.
    evidence = -0.5 * (1 - 1 / n_classes) * np.transpose(misfits)
    best_gains = np.maximum.reduceat(gain.mean(axis=0), tables.places.offsets[:-1])
    return beliefs.likely_sizes(evidence, best_gains)
