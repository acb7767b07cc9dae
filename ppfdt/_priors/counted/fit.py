"""The maximum a posteriori histogram mixture given noisy counts, by L-BFGS.

As for sampled rows, a log share is the sum of four terms: the pool's, the class's, the component's
in every class, and the component's in this class. The loss is

    |parameters|^2 / 2 + sum over the cells of (expected - observed)^2 / variance / 2

A cell's variance depends on its expected count, so it is updated between the stages of the fit:
iteratively reweighted least squares.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.annealing import minimise_stage
from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.beliefs import Beliefs
from ppfdt._priors.counted.kernels import compare_pairs
from ppfdt._priors.counted.tables import Tables
from ppfdt._priors.sampled.tuning import SHARED_SIZE, SPECIFIC_SHARE, SPECIFIC_SIZE


class CountsFit(NamedTuple):
    """A fitted mixture, and the counts that it expects."""

    shares: np.ndarray  # [bin][class][component]
    weights: np.ndarray  # [class][component]: its share of its class
    expected: np.ndarray  # [class][cell]


class Parameters(NamedTuple):
    """The four terms' coefficients and the weights' logits, all standard normal in the belief."""

    pool: np.ndarray  # [direction]
    by_class: np.ndarray  # [direction][class]
    shared: np.ndarray  # [direction][component]
    specific: np.ndarray  # [direction][class][component]
    log_weights: np.ndarray  # [class][component]

    def flat(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self])

    def like(self, flat: np.ndarray) -> "Parameters":
        """Cut a vector into arrays of these shapes: the inverse of `flat`."""
        parts = np.split(flat, np.cumsum([part.size for part in self[:-1]]))
        return Parameters(*(new.reshape(old.shape) for new, old in zip(parts, self, strict=True)))


class CountsMisfit:
    """The loss's term for the counts, with the cells' `precisions` held fixed by the caller."""

    def __init__(self, tables: Tables, observed: np.ndarray, beliefs: Beliefs) -> None:
        self.tables = tables
        self.index = tables.index
        self.observed = observed.astype(np.float32)  # [class][cell], as are the next two
        self.precisions = np.zeros_like(self.observed)
        self.expected = np.zeros_like(self.observed)
        self.pool = beliefs.pool.directions
        self.pool_transposed = self.pool.T.tocsr()
        self.effects = beliefs.effects.directions.astype(np.float32)
        self.effects_transposed = self.effects.T.tocsr()
        self.class_sizes = beliefs.sizes[:, None].astype(np.float32)  # of the effects
        self.specific_sizes = SPECIFIC_SIZE + SPECIFIC_SHARE * self.class_sizes[..., None]

    def mixture(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Give the shares [bin][class][component] and the weights [class][component]."""
        index = self.index
        shared = SHARED_SIZE * parameters.shared[:, None]
        specific = self.specific_sizes * parameters.specific
        by_class = (self.class_sizes * parameters.by_class)[..., None]
        coefficients = centred(shared + specific) + by_class
        logs = self.effects @ coefficients.reshape(index.n_bins, -1)
        logs += (self.pool @ parameters.pool).astype(np.float32)[:, None]
        # A softmax over each column's bins.
        logs -= np.maximum.reduceat(logs, index.offsets[:-1])[index.column]
        shares = np.exp(np.maximum(logs, -20))  # tinier numbers would turn subnormal, and slow
        shares /= index.column_sums(shares, axis=0)[index.column]
        weights = scipy.special.softmax(np.maximum(parameters.log_weights, -20), axis=1)
        return shares.reshape(coefficients.shape), weights

    def misfit(self, parameters: Parameters) -> tuple[float, Parameters]:
        """Give half the weighted sum of squared residuals, and its gradient. Set `expected`."""
        index = self.index
        n_bins = index.n_bins
        shares, weights = self.mixture(parameters)
        rows = weights * self.tables.class_rows[:, None].astype(np.float32)  # [class][component]
        by_class = np.ascontiguousarray(shares.transpose(1, 0, 2))  # [class][bin][component]

        # The pairs' tables, and then the columns'. A slope times `rows` is the shares' gradient.
        loss, pair_slopes = compare_pairs(
            by_class,
            rows,
            index.offsets,
            index.plan.pairs,
            self.observed,
            self.precisions,
            self.expected,
        )
        self.expected[:, :n_bins] = (by_class @ rows[..., None])[..., 0]
        residuals = self.expected[:, :n_bins] - self.observed[:, :n_bins]
        slopes = residuals * self.precisions[:, :n_bins]
        loss += float(np.vdot(residuals.astype(float), slopes)) / 2

        # Each d_x is the loss's gradient for x. A pair has a slope in both its columns, but
        # depends on a component's rows only once.
        d_log_rows = rows * np.einsum("kpc,kpc->kc", by_class, pair_slopes / 2 + slopes[..., None])
        d_logs = shares * rows * (pair_slopes + slopes[..., None]).transpose(1, 0, 2)
        d_logs -= shares * index.column_sums(d_logs, axis=0)[index.column]  # through the softmax
        d_logs = d_logs.reshape(n_bins, -1)
        d_coefficients = (self.effects_transposed @ d_logs).reshape(shares.shape)
        d_components = centred(d_coefficients)
        return loss, Parameters(
            pool=self.pool_transposed @ d_logs.sum(axis=1),
            by_class=self.class_sizes * d_coefficients.sum(axis=2),
            shared=SHARED_SIZE * d_components.sum(axis=1),
            specific=self.specific_sizes * d_components,
            log_weights=d_log_rows - weights * d_log_rows.sum(axis=1, keepdims=True),
        )


def centred(array: np.ndarray) -> np.ndarray:
    """Make the components' effects add up to 0, or they could stand in for their class's."""
    n = array.shape[-1]
    return (array.reshape(-1, n) @ (np.eye(n, dtype=array.dtype) - 1 / n)).reshape(array.shape)


def fit_mixture(
    tables: Tables, observed: np.ndarray, beliefs: Beliefs, random: np.random.Generator
) -> CountsFit:
    """Fit to observed[class][cell], which stands in for the tables' cells.

    A sharp likelihood would throw the first steps to where shares vanish and never recover. So it
    is annealed: the misfit is multiplied by a weight, which grows to 1 in stages.
    """
    posterior = CountsMisfit(tables, observed, beliefs)
    information = information_on(tables, beliefs)
    curvatures = information.flat()

    def unpack(vector: np.ndarray) -> Parameters:
        return information.like(vector.astype(np.float32))

    def loss(vector: np.ndarray, weight: float) -> tuple[float, np.ndarray]:
        misfit, gradient = posterior.misfit(unpack(vector))
        return vector @ vector / 2 + weight * misfit, vector + weight * gradient.flat()

    solution = first_guess(tables, beliefs, information, random).flat()
    best_by_column = np.maximum.reduceat(beliefs.effects.information, tables.index.offsets[:-1])
    first_weight = min(tuning.FIRST_INFORMATION / np.median(best_by_column), 1)
    stage_weights = np.geomspace(first_weight, 1, len(tuning.STEPS)).tolist()
    for weight, steps in zip(stage_weights, tuning.STEPS, strict=True):
        posterior.misfit(unpack(solution))  # for its expected counts
        posterior.precisions[:] = 1 / tables.total_variances(posterior.expected)
        solution = minimise_stage(loss, solution, curvatures, weight, steps, tuning.MEMORY)
    parameters = unpack(solution)
    posterior.misfit(parameters)  # for its expected counts
    shares, weights = posterior.mixture(parameters)
    return CountsFit(shares, weights, posterior.expected)


def information_on(tables: Tables, beliefs: Beliefs) -> Parameters:
    """Give a rough curvature of the misfit in each parameter. It only sets the lengths of steps."""
    shares = tables.class_shares
    # A class's part of the information goes as its share without noise, and as the square with it.
    # This takes a power between the two.
    by_class = beliefs.effects.information[:, None] * shares * np.sqrt(len(shares) * shares)
    per_component = np.full(tuning.COMPONENTS, 0.5 / tuning.COMPONENTS)
    specific_sizes = SPECIFIC_SIZE + SPECIFIC_SHARE * beliefs.sizes[:, None]
    effective_rows = tables.class_rows**2 / (tables.class_rows + 4 * tables.total_error**2)
    return Parameters(
        pool=beliefs.pool.information,
        by_class=by_class * beliefs.sizes[:, None] ** 2,
        shared=SHARED_SIZE**2 * beliefs.effects.information[:, None] * per_component,
        specific=(by_class * specific_sizes**2)[..., None] * per_component,
        log_weights=effective_rows[:, None] * per_component / 4,
    )


def first_guess(
    tables: Tables, beliefs: Beliefs, shapes: Parameters, random: np.random.Generator
) -> Parameters:
    """Start every class at the pool's shares, with components that differ at random."""
    index = tables.index
    logs = np.log(tables.pool)
    logs -= (index.column_sums(logs) / index.plan.bins)[index.column]
    exact = scipy.sparse.linalg.spsolve(beliefs.pool.directions, logs)
    zeros = shapes.like(np.zeros_like(shapes.flat()))
    return zeros._replace(
        pool=exact * beliefs.pool.information / (1 + beliefs.pool.information),  # shrunk
        shared=tuning.FIRST_SPREAD * random.normal(size=shapes.shared.shape),
    )
