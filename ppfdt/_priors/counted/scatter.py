"""Allow for the correlations within the classes that the counts show and the mixture has missed.

S is the scatter of the rows' places within their classes, by the mixture. The true one is S + R.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.additive import Additive, Sparse, weighted_sum
from ppfdt._priors.counted.fit import CountsFit
from ppfdt._priors.counted.tables import Tables, beyond_doubt


class Dispersion(NamedTuple):
    """The variance of some evidence, over its mean. For calibrated normal evidence it is 1."""

    known: float  # from S
    missed: float  # from R
    error: float  # of that


class Scatter:
    def __init__(self, tables: Tables, fit: CountsFit) -> None:
        self.tables = tables
        self.weights = fit.weights
        self.sizes = (fit.weights * tables.class_rows[:, None]).ravel()  # [class and component]
        self.shares = fit.shares.reshape(len(fit.shares), -1).astype(float)
        self.class_means = (fit.shares * fit.weights).sum(axis=2, dtype=float)  # [place][class]

        # R, as [place][place]: unbiased, and filtered, with the norm of the noise left in each row.
        unbiased, filtered = [], []
        noise = np.zeros(tables.places.count)
        residuals = tables.cells - fit.expected
        for pair in tables.places.pairs():
            own = residuals[:, pair.cells].reshape(-1, *pair.shape)
            means = self.class_means[pair.first].T, self.class_means[pair.second].T
            counts = fit.expected[:, pair.cells].sum(axis=0, dtype=float).reshape(pair.shape)
            variance = len(own) * tables.cell_variances[pair.cells.start]
            gains = wiener_gains(own.sum(axis=0), counts, variance)
            unbiased.append(without_margins(own, *means))
            filtered.append(without_margins(gains * own, *means))
            noise[pair.first] += variance * gains.sum(axis=1)
            noise[pair.second] += variance * gains.sum(axis=0)
        self.missed = self._symmetric(unbiased)
        self.plainly_missed = self._symmetric(filtered)
        self.noise = np.sqrt(noise)

    def discriminants(self, imitation: Additive, directions: Sparse) -> tuple[Additive, Additive]:
        """Give the imitation as R corrects it, and a model that owes nothing to the imitation.

        In linear discriminant analysis the effects solve (S + R) a = m, for the classes' means m.
        That is the second. Effects that suit S alone change by -(S + R)^-1 R a.
        """
        ridge = directions.T @ (directions * (tuning.NOISE_RIDGE * self.noise[:, None]))
        known = self._along(directions) + ridge.toarray()
        known += tuning.CORRECTION_RIDGE * np.eye(len(known))
        missed = (directions.T @ self.plainly_missed @ directions).toarray()
        # R is noisy, and lacks the pairs that were not counted, so S + R may curve the wrong way.
        ratios, axes = scipy.linalg.eigh(missed, known)
        curvatures = np.maximum(1 + ratios, tuning.LEAST_CURVATURE)[:, None]
        mean = (self.class_means @ self.tables.class_shares)[:, None]

        def solve(right_side: np.ndarray) -> Additive:
            effects = directions @ (axes @ (axes.T @ (directions.T @ right_side) / curvatures))
            # A class's border lies midway between its mean and that of all the rows.
            return Additive(effects, -((self.class_means + mean) / 2 * effects).sum(axis=0))

        change = solve(self.plainly_missed @ imitation.effects)
        direct = solve(self.tables.class_rows.sum() * (self.class_means - mean))
        return weighted_sum((1, imitation), (-1, change)), direct

    def overconfidence(self, additive: Additive, imitation: Additive) -> tuple[float, float]:
        """Give how many times too strong a model's evidence is shown to be, and may well be.

        The standard is normal evidence, or else the mixture's imitation on the mixture's own rows.
        """
        standard = max(self._dispersion(imitation).known, 1)
        known, missed, error = self._dispersion(additive)
        shown = max(known + beyond_doubt(missed, error), standard)
        return shown / standard, max(known + max(missed, 0) + error, shown) / standard

    def _dispersion(self, additive: Additive) -> Dispersion:
        places, shares = self.tables.places, self.tables.class_shares
        effects = additive.effects - (additive.effects @ shares)[:, None]
        variances = np.zeros(len(shares))
        for k, own in enumerate(effects.T):
            means = places.sums(self.shares * own[:, None], axis=0)  # [column][component]
            within = own**2 @ self.shares - (means**2).sum(axis=0)
            totals = means.sum(axis=0).reshape(self.weights.shape)
            between = (totals - (totals * self.weights).sum(axis=1, keepdims=True)) ** 2
            variances[k] = (within + between.ravel()) @ self.sizes
        missed = (effects * (self.missed @ effects)).sum(axis=0) @ shares
        apart = self.class_means - (self.class_means @ shares)[:, None]
        mean = max((effects * apart).sum(axis=0) @ self.tables.class_rows, 1e-12)
        counted = mean * places.pairs_share  # the pairs that were counted stand for all
        error = self._error_of_missed(effects)
        return Dispersion(variances @ shares / mean, missed / counted, error / counted)

    def _error_of_missed(self, effects: np.ndarray) -> float:
        """Give the deviation of the noise in the classes' mean of a' R a, or a little more."""
        places, shares = self.tables.places, self.tables.class_shares
        means = places.sums((self.class_means @ shares)[:, None] * effects, axis=0)
        squares = places.sums((effects - means[places.column]) ** 2 @ shares)  # [column]
        noise = len(shares) * self.tables.variances[len(squares) :]  # [pair]
        return 2 * float(np.sqrt(noise @ squares[places.plan.pairs].prod(axis=1)))

    def _along(self, directions: Sparse) -> np.ndarray:
        """Give S, as [direction][direction]."""
        means = directions.T @ self.shares  # [direction][class and component]
        squares = directions.T @ (directions * (self.shares @ self.sizes)[:, None])
        products = (means * self.sizes) @ means.T
        # Within a component, different columns are independent.
        column = self.tables.places.column[abs(directions).argmax(axis=0)]
        moments = np.where(column[:, None] == column, squares.toarray(), products)
        class_means = directions.T @ self.class_means
        return moments - (class_means * self.tables.class_rows) @ class_means.T

    def _symmetric(self, blocks: list[np.ndarray]) -> Sparse:
        """Lay out a block for each pair."""
        places = self.tables.places
        grids = (np.mgrid[pair.first, pair.second].reshape(2, -1) for pair in places.pairs())
        where = np.hstack([np.zeros((2, 0), int), *grids])
        values = np.concatenate([np.zeros(0), *(block.ravel() for block in blocks)])
        upper = scipy.sparse.csr_array((values, tuple(where)), (places.count, places.count))
        return upper + upper.T


def wiener_gains(residuals: np.ndarray, counts: np.ndarray, noise: float) -> np.ndarray:
    """Give each residual's share that is signal, whose variance goes as the count."""
    weights = counts / (counts + noise)
    error = noise * np.sqrt(2 * np.vdot(weights, weights))
    excess = max(np.vdot(weights, residuals**2 - noise) - error, 0)
    signal = counts * excess / np.vdot(weights, counts)
    return signal / (signal + noise)


def without_margins(tables: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Centre each class's table on its columns' shares, and add up the covariances that are left.

    `tables` is [class][bin][bin], and the shares are [class][bin].
    """
    tables = tables - tables.sum(axis=2, keepdims=True) * second[:, None]
    return tables.sum(axis=0) - first.T @ tables.sum(axis=1)
