"""The maximum a posteriori histogram mixture, given sampled reports.

Shares are [column][bin][class][component], and are a softmax over the bins of

    mean logs + the pool's term + the class's + the component's in every class + its own in this one

Each term is a basis of directions times coefficients, which are standard normal in the belief. So
the loss is |coefficients|^2 / 2 - log likelihood. EM would converge too slowly on such weak
reports, so L-BFGS minimises it.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.annealing import minimise_stage
from ppfdt._priors.sampled import beliefs, tuning
from ppfdt._priors.sampled.beliefs import SampledBasis, UsedBins
from ppfdt._priors.sampled.dependence import Dependence, fitted_correlation
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt._priors.sampled.likelihood import ReportLikelihood
from ppfdt._priors.sampled.mixture import SampledMixture
from ppfdt._priors.sampled.reports import Joint, Reports


class ShareTerm:
    """One term of the log shares. Its coefficients are [column][direction][class][component].

    Either of the last two axes has the length 1 if the term does not vary along it. `sizes` scales
    each column's directions, and `rows` is the reports behind a coefficient: [column][class or 1].
    """

    def __init__(
        self, basis: SampledBasis, sizes: np.ndarray, rows: np.ndarray, components: int
    ) -> None:
        information = (basis.information * sizes[:, None] ** 2)[..., None] * rows[:, None]
        self.information = information[..., None] * np.ones(components)  # on each coefficient
        self.directions = basis.directions * sizes[:, None, None]  # [column][bin][direction]

    def zeros(self) -> np.ndarray:
        """Give the coefficients at which the term vanishes."""
        return np.zeros(self.information.shape)

    def logs(self, coefficients: np.ndarray) -> np.ndarray:
        """Give the term, with the bins in place of the directions."""
        flat = centred(coefficients).reshape(*coefficients.shape[:2], -1)
        return (self.directions @ flat).reshape(coefficients.shape)

    def gradient(self, logit_gradient: np.ndarray) -> np.ndarray:
        """Carry a gradient for the log shares back to the coefficients."""
        broadcast_axes = tuple(axis for axis in (2, 3) if self.information.shape[axis] == 1)
        summed = logit_gradient.sum(axis=broadcast_axes, keepdims=True)
        flat = self.directions.mT @ summed.reshape(*summed.shape[:2], -1)
        return centred(flat.reshape(summed.shape))


def centred(array: np.ndarray) -> np.ndarray:
    """Make the components' effects add up to 0, or they could stand in for their class's."""
    return array - array.mean(axis=3, keepdims=True) if array.shape[3] > 1 else array


def flattened(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays])


class SampledFit(NamedTuple):
    """The mixture at some coefficients, on the bins that are in use."""

    shares: np.ndarray  # [column][bin][class][component]
    weights: np.ndarray  # [class][component]
    pool_coefficients: np.ndarray  # of the first term


def maximise_posterior(
    likelihood: ReportLikelihood,
    columns: UsedBins,
    terms: list[ShareTerm],
    initial: list[np.ndarray],
    schedule: tuning.Annealing,
) -> SampledFit:
    """Find the terms' coefficients, from `initial` ones, and the logits of the components' weights.

    A sharp likelihood would throw the first steps to where shares vanish and never recover. So it
    is annealed: its logarithm is multiplied by a weight, which grows to 1 in stages.
    """
    classes, per_class = np.broadcast_shapes(*(term.information.shape[2:] for term in terms))
    class_rows = likelihood.priors[:, None] * likelihood.joint.counts.sum()
    weight_information = np.ones((classes, per_class)) * class_rows / per_class / 8
    # One vector holds each term's coefficients, and then the weights' logits.
    blocks = [*(term.information for term in terms), weight_information]
    block_ends = np.cumsum([block.size for block in blocks])[:-1]
    information = flattened(blocks)
    mean_logs = columns.mean_logs[..., None, None]

    def mixture_at(vector: np.ndarray) -> SampledFit:
        *coefficients, weight_logits = (
            part.reshape(block.shape)
            for part, block in zip(np.split(vector, block_ends), blocks, strict=True)
        )
        logs = mean_logs
        for term, term_coefficients in zip(terms, coefficients, strict=True):
            logs = logs + term.logs(term_coefficients)
        shares = scipy.special.softmax(logs, axis=1)
        weights = scipy.special.softmax(weight_logits, axis=1)
        return SampledFit(shares, weights, coefficients[0])

    def loss(vector: np.ndarray, weight: float) -> tuple[float, np.ndarray]:
        fit = mixture_at(vector)
        log_likelihood, logit_gradient, weight_gradient = likelihood(fit.shares, fit.weights)
        gradient = flattened([*(term.gradient(logit_gradient) for term in terms), weight_gradient])
        value = (vector**2).sum() / 2 - weight * log_likelihood
        return value, vector - weight * gradient

    solution = flattened([*initial, np.zeros((classes, per_class))])
    dilution = max(likelihood.reports_per_column / schedule.first_reports, 1)
    stages = 1 + math.ceil(math.log(dilution, tuning.WEIGHT_GROWTH))
    for stage, weight in enumerate(np.geomspace(1 / dilution, 1, stages).tolist(), 1):
        steps = schedule.last_steps if stage == stages else schedule.steps
        solution = minimise_stage(loss, solution, information, weight, steps)
    return mixture_at(solution)


def fit_pool(columns: UsedBins, reports: Reports, rows: np.ndarray) -> tuple[ShareTerm, SampledFit]:
    """Fit each column's one histogram to the marginals of all the labels together."""
    uniform = scipy.special.softmax(columns.mean_logs, axis=1)
    basis = beliefs.basis(columns, beliefs.pool_covariance(columns), uniform)
    term = ShareTerm(basis, np.ones(len(rows)), rows, 1)
    marginals = reports.marginals.sum(axis=0, keepdims=True)
    pooled = Reports(reports.class_rows, marginals, Joint.empty(1))
    likelihood = ReportLikelihood(columns, pooled, priors=np.ones(1), keep=1)
    fit = maximise_posterior(likelihood, columns, [term], [term.zeros()], tuning.WITHOUT_COMPONENTS)
    return term, fit


def components_for(dependence: Dependence, classes: int, keep: float, limit: int) -> int:
    """Give the number of components per class that the reports' pairs of columns can support."""
    supported = [count for pairs, count in tuning.COMPONENTS.items() if dependence.pairs >= pairs]
    if keep < 1:
        limit = min(limit, tuning.FLIPPED_COMPONENTS // classes)
    return min(max(supported, default=1), limit)


def fit_mixture(
    grid: SampledGrid, reports: Reports, priors: np.ndarray, keep: float, most: int, key: int
) -> SampledMixture:
    """Fit the pool, then the classes, and then at most `most` components in each class.

    `priors` is the true classes' shares, and `keep` the chance that a label was kept.
    """
    columns = grid.columns_in_use()
    classes = len(priors)
    reports = reports.nones_placed(*grid.none_cells)
    # Singles far outnumbering the pairs would hold the components still.
    reports = reports.balanced(tuning.WITH_COMPONENTS.first_reports * grid.columns)
    rows = reports.marginals.sum(axis=(0, 2))[:, None]  # [column][1]: the reports that sent it

    pool_term, fit = fit_pool(columns, reports, rows)
    pool = fit.shares[..., 0, 0]

    # One component per class, which is naive Bayes and needs only the marginals.
    effects = beliefs.basis(columns, beliefs.effect_covariance(columns, pool), pool)
    kept_share = keep * priors / (keep * priors + (1 - keep) / classes)  # of each label's rows
    contrasts = kept_share**2 * (1 - 2 * priors + priors @ priors)
    class_rows = rows * priors * kept_share * keep  # [column][class]: their worth with true labels
    sizes, log_odds = beliefs.effect_sizes(effects, reports.marginals, contrasts)
    class_term = ShareTerm(effects, sizes, class_rows, 1)
    terms = [pool_term, class_term]
    initial = [fit.pool_coefficients, class_term.zeros()]
    likelihood = ReportLikelihood(columns, reports._replace(joint=Joint.empty(1)), priors, keep)
    fit = maximise_posterior(likelihood, columns, terms, initial, tuning.WITHOUT_COMPONENTS)

    dependence = Dependence.of(columns.channel, fit.shares[..., 0], priors, reports.joint)
    count = components_for(dependence, classes, keep, most)
    if count > 1:
        shared_sizes = np.full(grid.columns, tuning.SHARED_SIZE)
        specific_sizes = tuning.SPECIFIC_SIZE + tuning.SPECIFIC_SHARE * sizes
        # A report shows little of its component, so each counts for a quarter.
        shared_term = ShareTerm(effects, shared_sizes, rows / count / 4, count)
        specific_term = ShareTerm(effects, specific_sizes, class_rows / count / 4, count)
        # Components that start alike would stay alike.
        jitter = 0.2 * np.random.default_rng(key).normal(size=shared_term.information.shape)
        terms += [shared_term, specific_term]
        initial += [jitter, specific_term.zeros()]
        likelihood = ReportLikelihood(columns, reports, priors, keep)
        fit = maximise_posterior(likelihood, columns, terms, initial, tuning.WITH_COMPONENTS)

    correlation = fitted_correlation(fit.shares, fit.weights, priors)
    cooling, caution = dependence.temperatures(log_odds, correlation, has_components=count > 1)
    shares = np.zeros((grid.columns, grid.bin_count, fit.weights.size), np.float32)
    shares[:, grid.bins_in_use] = fit.shares.reshape(grid.columns, -1, fit.weights.size)
    shares[shares < 1e-12] = 0  # tiny numbers would turn subnormal, and slow
    weights = np.maximum(fit.weights, 1e-12).astype(np.float32)
    return SampledMixture(grid, weights, shares, cooling, caution)
