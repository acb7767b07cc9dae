"""Allow for the correlations within the classes that the counts show and the mixture has missed.

Take the rows one-hot, as [bin]. S is their within-class scatter matrix under the mixture, as in
linear discriminant analysis. The true one is S + R, where R is estimated from the residuals of the
pairs' tables. Both are [bin][bin]. Effects a give evidence whose scatter is a' (S + R) a.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.counted import tuning
from ppfdt._priors.counted.additive import Additive, Sparse, weighted_sum
from ppfdt._priors.counted.fit import CountsFit
from ppfdt._priors.counted.tables import Tables, garrote


class Dispersion(NamedTuple):
    """The variance of some evidence, over its mean. For calibrated normal evidence it is 1."""

    modelled: float  # the part from S
    missed: float  # the part from R
    error: float  # the standard error of `missed`


class Scatter:
    """S and R, for one mixture and the counts that it was fitted to."""

    def __init__(self, tables: Tables, fit: CountsFit) -> None:
        self.tables = tables
        self.weights = fit.weights  # [class][component]
        self.sizes = (fit.weights * tables.class_rows[:, None]).ravel()  # [class and component]
        self.shares = fit.shares.reshape(len(fit.shares), -1).astype(float)  # [bin][the same]
        self.class_means = (fit.shares * fit.weights).sum(axis=2, dtype=float)  # [bin][class]

        unbiased = []
        filtered = []
        noise = np.zeros(tables.index.n_bins)
        all_residuals = tables.cells - fit.expected
        for pair in tables.index.pairs():
            residuals = all_residuals[:, pair.cells].reshape(-1, *pair.shape)  # [class][bin][bin]
            first_means = self.class_means[pair.first].T
            second_means = self.class_means[pair.second].T
            counts = fit.expected[:, pair.cells].sum(axis=0, dtype=float).reshape(pair.shape)
            variance = len(residuals) * tables.cell_variances[pair.cells.start]  # over all classes
            gains = wiener_gains(residuals.sum(axis=0), counts, variance)
            unbiased.append(without_margins(residuals, first_means, second_means))
            filtered.append(without_margins(gains * residuals, first_means, second_means))
            noise[pair.first] += variance * gains.sum(axis=1)
            noise[pair.second] += variance * gains.sum(axis=0)
        self.missed = self._symmetric(unbiased)  # R
        self.missed_filtered = self._symmetric(filtered)  # R, after a Wiener filter
        self.noise = np.sqrt(noise)  # [bin]: the norm of the error that is left in that row of it

    def discriminants(self, imitation: Additive, directions: Sparse) -> tuple[Additive, Additive]:
        """Give the imitation as R corrects it, and a model that owes nothing to the imitation.

        In linear discriminant analysis the effects solve (S + R) a = m, for the classes' means m.
        That is the second. Effects that suit S alone change by -(S + R)^-1 R a. Both are solved
        within the span of the directions, and with a ridge on S.
        """
        noise_ridge = directions.T @ (directions * (tuning.NOISE_RIDGE * self.noise[:, None]))
        modelled = self._modelled_along(directions) + noise_ridge.toarray()
        modelled += tuning.CORRECTION_RIDGE * np.eye(len(modelled))
        missed = (directions.T @ self.missed_filtered @ directions).toarray()
        # In the generalised eigenvectors, S + R is diag(1 + ratios). R is noisy, and lacks the
        # pairs that were not counted, so that may not be positive without a floor.
        ratios, axes = scipy.linalg.eigh(missed, modelled)
        curvatures = np.maximum(1 + ratios, tuning.LEAST_CURVATURE)[:, None]
        overall_mean = (self.class_means @ self.tables.class_shares)[:, None]

        def solve(right_side: np.ndarray) -> Additive:
            along_axes = axes.T @ (directions.T @ right_side) / curvatures
            effects = directions @ (axes @ along_axes)
            # A class's border lies midway between its mean and that of all the rows.
            midpoints = (self.class_means + overall_mean) / 2
            return Additive(effects, -(midpoints * effects).sum(axis=0))

        change = solve(self.missed_filtered @ imitation.effects)
        direct = solve(self.tables.class_rows.sum() * (self.class_means - overall_mean))
        return weighted_sum((1, imitation), (-1, change)), direct

    def overconfidence(self, additive: Additive, imitation: Additive) -> tuple[float, float]:
        """Give how many times too strong a model's evidence is shown to be, and may well be.

        Both are at least 1. The standard is the dispersion of normal evidence, or, if that is more,
        of the mixture's imitation on the mixture's own rows.
        """
        standard = max(self._dispersion(imitation).modelled, 1)
        modelled, missed, error = self._dispersion(additive)
        shown = max(modelled + garrote(missed, error), standard)
        possible = max(modelled + max(missed, 0) + error, shown)
        return shown / standard, possible / standard

    def _dispersion(self, additive: Additive) -> Dispersion:
        """Measure each class's evidence against the mean class's, and average over the classes."""
        index = self.tables.index
        class_shares = self.tables.class_shares
        effects = additive.effects - (additive.effects @ class_shares)[:, None]  # [bin][class]
        # a' S a, by the law of total variance: within the components, and between those of a class.
        scatters = np.zeros(len(class_shares))
        for k, class_effects in enumerate(effects.T):
            weighted = self.shares * class_effects[:, None]
            means = index.column_sums(weighted, axis=0)  # [column][class and component]
            within = class_effects**2 @ self.shares - (means**2).sum(axis=0)
            totals = means.sum(axis=0).reshape(self.weights.shape)
            between = (totals - (totals * self.weights).sum(axis=1, keepdims=True)) ** 2
            scatters[k] = (within + between.ravel()) @ self.sizes
        missed = (effects * (self.missed @ effects)).sum(axis=0) @ class_shares  # a' R a
        mean_offsets = self.class_means - (self.class_means @ class_shares)[:, None]
        evidence = max((effects * mean_offsets).sum(axis=0) @ self.tables.class_rows, 1e-12)
        counted = evidence * index.pairs_share  # the pairs that were counted stand for all
        error = self._error_of_missed(effects)
        return Dispersion(scatters @ class_shares / evidence, missed / counted, error / counted)

    def _error_of_missed(self, effects: np.ndarray) -> float:
        """Give the deviation of the noise in the classes' mean of a' R a, or a little more."""
        index = self.tables.index
        class_shares = self.tables.class_shares
        means = index.column_sums((self.class_means @ class_shares)[:, None] * effects, axis=0)
        squares = index.column_sums((effects - means[index.column]) ** 2 @ class_shares)  # [column]
        noise = len(class_shares) * self.tables.variances[len(squares) :]  # [pair]
        return 2 * float(np.sqrt(noise @ squares[index.plan.pairs].prod(axis=1)))

    def _modelled_along(self, directions: Sparse) -> np.ndarray:
        """Give S, as [direction][direction]."""
        means = directions.T @ self.shares  # [direction][class and component]
        squares = directions.T @ (directions * (self.shares @ self.sizes)[:, None])
        products = (means * self.sizes) @ means.T
        # Within a component, different columns are independent.
        column = self.tables.index.column[abs(directions).argmax(axis=0)]  # of each direction
        moments = np.where(column[:, None] == column, squares.toarray(), products)
        class_means = directions.T @ self.class_means
        return moments - (class_means * self.tables.class_rows) @ class_means.T

    def _symmetric(self, blocks: list[np.ndarray]) -> Sparse:
        """Give the symmetric matrix [bin][bin] that has one of these blocks for each pair."""
        index = self.tables.index
        grids = [np.mgrid[pair.first, pair.second].reshape(2, -1) for pair in index.pairs()]
        rows, columns = np.hstack([np.zeros((2, 0), int), *grids])  # there may be no pair
        values = np.concatenate([np.zeros(0), *(block.ravel() for block in blocks)])
        upper = scipy.sparse.csr_array((values, (rows, columns)), (index.n_bins, index.n_bins))
        return upper + upper.T


def wiener_gains(residuals: np.ndarray, counts: np.ndarray, noise: float) -> np.ndarray:
    """Give signal / (signal + noise) for each residual, where `noise` is a variance.

    The signal's variance is taken in proportion to the cell's count. Its scale is what the squared
    residuals show beyond the noise, less a standard error.
    """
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
