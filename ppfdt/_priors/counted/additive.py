"""An additive model of the log odds, with an effect for each place and class.

A mixture of a few components is too sure of itself where columns are strongly correlated. Pairs
are all that an additive model needs to know, so it is not.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.beliefs import Beliefs
from ppfdt._priors.counted.tables import Tables

Sparse: TypeAlias = "scipy.sparse.csr_array"


class Additive(NamedTuple):
    """A row's evidence for a class is the intercept plus its places' effects."""

    effects: np.ndarray  # [place][class]
    intercepts: np.ndarray  # [class]


def weighted_sum(*terms: tuple[float, Additive]) -> Additive:
    weights, models = zip(*terms, strict=True)
    return Additive(*(np.tensordot(weights, part, 1) for part in zip(*models, strict=True)))


def directions_for(tables: Tables, beliefs: Beliefs, is_number: np.ndarray) -> Sparse:
    """Give the best known directions of the classes' effects, as [place][direction].

    A number's effects have a mean of 0, so that a gap says nothing unless the counts show it to.
    """
    information = beliefs.effects.information * beliefs.sizes**2
    best = np.sort(np.argsort(-information, kind="stable")[: tuning.MOST_DIRECTIONS])
    directions = beliefs.effects.directions[:, best] * beliefs.sizes[best]
    places = tables.places
    is_value = is_number[places.column]
    is_value[places.offsets[1:] - 1] = False
    ones = scipy.sparse.csr_array((is_value * 1.0, (np.arange(places.count), places.column)))
    shares = tables.pool / np.maximum(tables.pool @ ones, 1e-300)[places.column]
    return (directions - ones @ ((ones.T * shares) @ directions)).tocsr()


def imitate(tables: Tables, directions: Sparse, rows: Sparse, answers: np.ndarray) -> Additive:
    """Fit a logistic regression to a mixture's answers for rows that it has made up.

    `rows` is [row][place], with a 1 in each column. `answers` is [row][class].
    """
    n_rows, n_classes = answers.shape
    real_rows = tables.class_rows.sum()  # what the made-up ones weigh beside the belief
    means = rows.sum(axis=0, dtype=float) / n_rows
    log_priors = np.log(tables.class_shares)
    curvatures = 0.1 * real_rows * np.append(means @ directions.power(2), 1)
    scale = (1 + curvatures[:, None]) ** -0.5

    def model(scaled: np.ndarray) -> tuple[Additive, np.ndarray]:
        at = scaled.reshape(-1, n_classes) * scale
        effects = directions @ at[:-1]
        return Additive(effects, at[-1] - means @ effects), at[:-1]

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        (effects, intercepts), at = model(scaled)
        logs = log_softmax(rows @ effects.astype(np.float32) + (intercepts + log_priors))
        errors = (np.exp(logs) - answers) * (real_rows / n_rows)
        of_intercepts = errors.sum(axis=0)
        of_effects = rows.T @ errors.astype(np.float32) - np.outer(means, of_intercepts)
        gradient = np.vstack([directions.T @ of_effects + at, of_intercepts])
        value = np.vdot(at, at) / 2 - np.vdot(answers, logs) * real_rows / n_rows
        return value, (gradient * scale).ravel()

    start = np.zeros(len(scale) * n_classes)
    options = {"maxiter": tuning.ADDITIVE_STEPS}
    return model(scipy.optimize.minimize(loss, start, (), "L-BFGS-B", True, options=options).x)[0]


def log_softmax(logs: np.ndarray) -> np.ndarray:
    """Of [row][class]. NumPy is several times as quick with the rows in the last axis."""
    by_class = np.array(logs.T, order="C")
    by_class -= by_class.max(axis=0)
    by_class -= np.log(np.exp(by_class).sum(axis=0))
    return by_class.T
