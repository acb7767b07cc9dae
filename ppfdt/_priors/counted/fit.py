"""The most probable histogram mixture given noisy counts, by weighted least squares and L-BFGS.

As for sampled rows, a log share is the sum of four terms: the pool's, the class's, the component's
in every class, and the component's in this class. Shares are [place][class][component].
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.beliefs import Beliefs
from ppfdt._priors.counted.kernels import compare_pairs
from ppfdt._priors.counted.tables import Tables
from ppfdt._priors.sampled.tuning import OWN_SHARE, OWN_SIZE, SHARED_SIZE


class CountsFit(NamedTuple):
    shares: np.ndarray  # [place][class][component]
    weights: np.ndarray  # [class][component]: its share of its class
    expected: np.ndarray  # [class][cell]: the mixture's own counts


class Parameters(NamedTuple):
    """Each is standard normal in the belief. The first axis of all but the last is [direction]."""

    pool: np.ndarray
    by_class: np.ndarray  # [class]
    shared: np.ndarray  # [component]
    own: np.ndarray  # [class][component]
    log_weights: np.ndarray  # [class][component]

    def flat(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self])

    def like(self, flat: np.ndarray) -> "Parameters":
        parts = np.split(flat, np.cumsum([part.size for part in self[:-1]]))
        return Parameters(*(new.reshape(old.shape) for new, old in zip(parts, self, strict=True)))


class NegativeLogPosterior:
    """Minus its logarithm, for some observed cells whose precisions are held fixed."""

    def __init__(self, tables: Tables, observed: np.ndarray, beliefs: Beliefs) -> None:
        self.tables = tables
        self.places = tables.places
        self.observed = observed.astype(np.float32)
        self.precisions = np.zeros_like(self.observed)
        self.expected = np.zeros_like(self.observed)
        self.pool = beliefs.pool.directions
        self.pool_transposed = self.pool.T.tocsr()
        self.effects = beliefs.effects.directions.astype(np.float32)
        self.effects_transposed = self.effects.T.tocsr()
        self.class_sizes = beliefs.sizes[:, None].astype(np.float32)
        self.own_sizes = OWN_SIZE + OWN_SHARE * self.class_sizes[..., None]

    def mixture(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Give the shares and the weights."""
        places = self.places
        spread = SHARED_SIZE * parameters.shared[:, None] + self.own_sizes * parameters.own
        terms = centred(spread) + (self.class_sizes * parameters.by_class)[..., None]
        logs = self.effects @ terms.reshape(places.count, -1)
        logs += (self.pool @ parameters.pool).astype(np.float32)[:, None]
        logs -= np.maximum.reduceat(logs, places.offsets[:-1])[places.column]
        shares = np.exp(np.maximum(logs, -20))  # tinier numbers would turn subnormal, and slow
        shares /= places.sums(shares, axis=0)[places.column]
        weights = scipy.special.softmax(np.maximum(parameters.log_weights, -20), axis=1)
        return shares.reshape(terms.shape), weights

    def misfit(self, parameters: Parameters) -> tuple[float, Parameters]:
        """Give half the weighted sum of squared residuals, and its gradient. Set `expected`."""
        places, n_places = self.places, self.places.count
        shares, weights = self.mixture(parameters)
        sizes = weights * self.tables.class_rows[:, None].astype(np.float32)
        by_class = np.ascontiguousarray(shares.transpose(1, 0, 2))
        cells = self.observed, self.precisions, self.expected
        loss, pulls = compare_pairs(by_class, sizes, places.offsets, places.plan.pairs, *cells)

        self.expected[:, :n_places] = (by_class @ sizes[..., None])[..., 0]
        residuals = self.expected[:, :n_places] - self.observed[:, :n_places]
        slopes = residuals * self.precisions[:, :n_places]
        loss += float(np.vdot(residuals.astype(float), slopes)) / 2

        # A pair pulls on the shares of both its columns, but on a size only once.
        of_sizes = sizes * np.einsum("kpc,kpc->kc", by_class, pulls / 2 + slopes[..., None])
        of_logs = shares * sizes * (pulls + slopes[..., None]).transpose(1, 0, 2)
        of_logs -= shares * places.sums(of_logs, axis=0)[places.column]
        of_logs = of_logs.reshape(n_places, -1)
        of_terms = (self.effects_transposed @ of_logs).reshape(shares.shape)
        of_spread = centred(of_terms)
        return loss, Parameters(
            pool=self.pool_transposed @ of_logs.sum(axis=1),
            by_class=self.class_sizes * of_terms.sum(axis=2),
            shared=SHARED_SIZE * of_spread.sum(axis=1),
            own=self.own_sizes * of_spread,
            log_weights=of_sizes - weights * of_sizes.sum(axis=1, keepdims=True),
        )


def centred(array: np.ndarray) -> np.ndarray:
    """Components' effects add up to 0, or they could stand in for their class's."""
    n = array.shape[-1]
    return (array.reshape(-1, n) @ (np.eye(n, dtype=array.dtype) - 1 / n)).reshape(array.shape)


def fit_mixture(
    tables: Tables, observed: np.ndarray, beliefs: Beliefs, random: np.random.Generator
) -> CountsFit:
    """Fit to `observed`, which stands in for the tables' cells.

    Sharp evidence would throw the first steps to where shares vanish and never recover. So it is
    diluted at first, and given its full weight in stages.
    """
    posterior = NegativeLogPosterior(tables, observed, beliefs)
    information = information_on(tables, beliefs)
    curvatures = information.flat()

    def loss(scaled: np.ndarray, scale: np.ndarray, weight: float) -> tuple[float, np.ndarray]:
        at = scaled * scale
        misfit, gradient = posterior.misfit(information.like(at.astype(np.float32)))
        return at @ at / 2 + weight * misfit, (at + weight * gradient.flat()) * scale

    found = first_guess(tables, beliefs, information, random).flat()
    best = np.maximum.reduceat(beliefs.effects.information, tables.places.offsets[:-1])
    dilution = min(tuning.FIRST_INFORMATION / np.median(best), 1)
    weights = np.geomspace(dilution, 1, len(tuning.STEPS)).tolist()
    for weight, steps in zip(weights, tuning.STEPS, strict=True):
        loss(found, np.ones(1), weight)
        posterior.precisions[:] = 1 / tables.total_variances(posterior.expected)
        scale = (1 + weight * curvatures) ** -0.5  # so that all parameters curve about equally
        options = {
            "maxiter": steps,
            "maxfun": 2 * steps,
            "maxcor": tuning.MEMORY,
            "ftol": 0,
            "gtol": 0.02,
        }
        best = scipy.optimize.minimize(
            loss, found / scale, (scale, weight), "L-BFGS-B", True, options=options
        )
        found = best.x * scale
    loss(found, np.ones(1), 1)
    shares, weights = posterior.mixture(information.like(found.astype(np.float32)))
    return CountsFit(shares, weights, posterior.expected)


def information_on(tables: Tables, beliefs: Beliefs) -> Parameters:
    """Give a rough curvature of the misfit in each parameter. It only sets the lengths of steps."""
    shares = tables.class_shares
    # A class's part of the information goes as its share without noise, and as the square with it.
    by_class = beliefs.effects.information[:, None] * shares * np.sqrt(len(shares) * shares)
    each = np.full(tuning.COMPONENTS, 0.5 / tuning.COMPONENTS)
    own_sizes = OWN_SIZE + OWN_SHARE * beliefs.sizes[:, None]
    rows = tables.class_rows**2 / (tables.class_rows + 4 * tables.class_totals[1] ** 2)
    return Parameters(
        pool=beliefs.pool.information,
        by_class=by_class * beliefs.sizes[:, None] ** 2,
        shared=SHARED_SIZE**2 * beliefs.effects.information[:, None] * each,
        own=(by_class * own_sizes**2)[..., None] * each,
        log_weights=rows[:, None] * each / 4,
    )


def first_guess(
    tables: Tables, beliefs: Beliefs, shapes: Parameters, random: np.random.Generator
) -> Parameters:
    """Start every class at the pool's shares, with components that differ at random."""
    places = tables.places
    logs = np.log(tables.pool)
    logs -= (places.sums(logs) / places.plan.bins)[places.column]
    exact = scipy.sparse.linalg.spsolve(beliefs.pool.directions, logs)
    return shapes.like(np.zeros_like(shapes.flat()))._replace(
        pool=exact * beliefs.pool.information / (1 + beliefs.pool.information),
        shared=tuning.FIRST_SPREAD * random.normal(size=shapes.shared.shape),
    )
