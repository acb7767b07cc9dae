"""An additive model of the log odds, with an effect for each bin and class.

A mixture of a few components is overconfident where columns are strongly correlated. An additive
model is not, since the tables of pairs hold all that it needs to know.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.beliefs import Beliefs
from ppfdt._priors.counted.tables import Tables

Sparse: TypeAlias = "scipy.sparse.csr_array"


class Additive(NamedTuple):
    """A row's evidence for a class is the intercept plus the effects of its bins."""

    effects: np.ndarray  # [bin][class]
    intercepts: np.ndarray  # [class]


def weighted_sum(*terms: tuple[float, Additive]) -> Additive:
    """Add up models, each of which is given after its weight."""
    weights = [weight for weight, _ in terms]
    effects = np.tensordot(weights, [model.effects for _, model in terms], 1)
    intercepts = np.tensordot(weights, [model.intercepts for _, model in terms], 1)
    return Additive(effects, intercepts)


def directions_for(tables: Tables, beliefs: Beliefs, is_number: np.ndarray) -> Sparse:
    """Give the directions of the classes' effects that the counts show best, as [bin][direction].

    A number's effects have a mean of 0 under the pool, so that a missing value is no evidence
    unless the counts show it to be.
    """
    information = beliefs.effects.information * beliefs.sizes**2
    best = np.sort(np.argsort(-information, kind="stable")[: tuning.MAX_DIRECTIONS])
    directions = beliefs.effects.directions[:, best] * beliefs.sizes[best]

    index = tables.index
    is_value = is_number[index.column]  # [bin]
    is_value[index.offsets[1:] - 1] = False  # a number's last bin is for missing values
    coordinates = np.arange(index.n_bins), index.column
    membership = scipy.sparse.csr_array((is_value.astype(float), coordinates))  # [bin][column]
    shares = tables.pool / np.maximum(tables.pool @ membership, 1e-300)[index.column]
    means = (membership.T * shares) @ directions  # [column][direction]
    return (directions - membership @ means).tocsr()


def imitate(tables: Tables, directions: Sparse, rows: Sparse, answers: np.ndarray) -> Additive:
    """Distil a mixture: fit a ridge logistic regression to its answers for rows drawn from it.

    `rows` is one-hot, [row][bin], and `answers` is [row][class]. The effects are the directions
    times standard normal coefficients. Against that belief, the rows together weigh as much as
    those that were counted.
    """
    n_rows, n_classes = answers.shape
    real_rows = tables.class_rows.sum()
    means = rows.sum(axis=0, dtype=float) / n_rows  # [bin], on which the rows are centred
    log_priors = np.log(tables.class_shares)
    # The parameters are [direction, and then the intercept][class], scaled to curve about equally.
    curvatures = 0.1 * real_rows * np.append(means @ directions.power(2), [1])
    scale = (1 + curvatures[:, None]) ** -0.5

    def unpack(scaled: np.ndarray) -> tuple[Additive, np.ndarray]:
        parameters = scaled.reshape(-1, n_classes) * scale
        coefficients = parameters[:-1]
        effects = directions @ coefficients
        return Additive(effects, parameters[-1] - means @ effects), coefficients

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        (effects, intercepts), coefficients = unpack(scaled)
        logs = log_softmax(rows @ effects.astype(np.float32) + (intercepts + log_priors))
        penalty = np.vdot(coefficients, coefficients) / 2
        value = penalty - np.vdot(answers, logs) * real_rows / n_rows
        errors = (np.exp(logs) - answers) * (real_rows / n_rows)
        intercept_gradient = errors.sum(axis=0)
        effect_gradient = rows.T @ errors.astype(np.float32) - np.outer(means, intercept_gradient)
        gradient = np.vstack([directions.T @ effect_gradient + coefficients, intercept_gradient])
        return value, (gradient * scale).ravel()

    result = scipy.optimize.minimize(
        loss,
        np.zeros(len(scale) * n_classes),
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": tuning.ADDITIVE_STEPS},
    )
    model, _ = unpack(result.x)
    return model


def log_softmax(logs: np.ndarray) -> np.ndarray:
    """Normalise logits [row][class]. NumPy is several times as quick with the rows last."""
    by_class = np.array(logs.T, order="C")
    by_class -= by_class.max(axis=0)
    by_class -= np.log(np.exp(by_class).sum(axis=0))
    return by_class.T
