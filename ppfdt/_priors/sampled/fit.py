"""The most probable histogram mixture, given sampled reports.

A log share is the sum of four terms: the pool's, the class's, the component's in every class, and
the component's in this class. Reports are too weak for EM to converge, so L-BFGS climbs instead.
Shares are [column][bin][class][component].
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.sampled import beliefs, kernels, tuning
from ppfdt._priors.sampled.beliefs import SampledBasis, UsedBins
from ppfdt._priors.sampled.dependence import Dependence, fitted_correlation
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt._priors.sampled.mixture import SampledMixture
from ppfdt._priors.sampled.reports import Joint, Reports


class ShareTerm:
    """One part of the log shares, and the information that the reports hold on each parameter."""

    def __init__(
        self, basis: SampledBasis, sizes: np.ndarray, rows: np.ndarray, components: int
    ) -> None:
        """`rows` is the number of reports behind each parameter, as [column][class or 1]."""
        information = (basis.information * sizes[:, None] ** 2)[..., None] * rows[:, None]
        self.information = information[..., None] * np.ones(components)
        self.directions = basis.directions * sizes[:, None, None]

    def logs(self, deviations: np.ndarray) -> np.ndarray:
        flat = centred(deviations).reshape(*deviations.shape[:2], -1)
        return (self.directions @ flat).reshape(deviations.shape)

    def gradient(self, of_logs: np.ndarray) -> np.ndarray:
        shared = tuple(axis for axis in (2, 3) if self.information.shape[axis] == 1)
        summed = of_logs.sum(axis=shared, keepdims=True)
        flat = self.directions.mT @ summed.reshape(*summed.shape[:2], -1)
        return centred(flat.reshape(summed.shape))


def centred(array: np.ndarray) -> np.ndarray:
    """Components' effects add up to 0, or they could stand in for their class's."""
    return array - array.mean(axis=3, keepdims=True) if array.shape[3] > 1 else array


class ReportLikelihood:
    """Of reports whose label is kept with the chance `keep`, and is otherwise uniform."""

    def __init__(
        self, columns: UsedBins, reports: Reports, priors: np.ndarray, keep: float
    ) -> None:
        self.channel, self.joint, self.priors = columns.channel, reports.joint, priors
        self.singles = reports.singles().transpose(1, 2, 0)  # [column][cell][label]
        self.per_column = reports.marginals.sum() / len(self.singles)
        self.keep, self.flipped = keep, (1 - keep) / len(priors)
        self.own_class = np.log1p(keep / self.flipped) if self.flipped else np.inf

    def __call__(
        self, shares: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Give its logarithm, and the gradients for the log shares and the log weights."""
        columns, bins, *parts = shares.shape
        chances = self.channel @ shares.reshape(columns, bins, -1) + 1e-12
        chances, both = chances.reshape(columns, -1, *parts), self.priors[:, None] * weights
        by_class = np.einsum("jcyk,yk->jcy", chances, both)
        by_label = self.keep * by_class + self.flipped * by_class.sum(axis=2, keepdims=True)
        total, pull = (self.singles * np.log(by_label)).sum(), self.singles / by_label
        pull = (self.keep * pull + self.flipped * pull.sum(axis=2, keepdims=True))[..., None] * both
        rows = np.einsum("jcyk,jcyk->yk", pull, chances)
        if len(self.joint.counts):
            logs = np.log(chances.reshape(-1, both.size), dtype=np.float32)
            weighing = np.log(both.ravel(), dtype=np.float32), parts[1], self.own_class
            more, counts, sizes = kernels.share_reports(logs, *weighing, *self.joint[1:])
            total, rows = total + more, rows + sizes.reshape(parts)
            pull += counts.reshape(chances.shape) / chances
        expected = (self.channel.mT @ pull.reshape(columns, -1, both.size)).reshape(shares.shape)
        expected *= shares
        expected -= shares * expected.sum(axis=1, keepdims=True)
        return total, expected, rows - weights * rows.sum(axis=1, keepdims=True)


class SampledFit(NamedTuple):
    shares: np.ndarray
    weights: np.ndarray  # [class][component]
    pool: np.ndarray  # the deviations of the first term


def climb(
    likelihood: ReportLikelihood,
    columns: UsedBins,
    terms: list[ShareTerm],
    starts: list[np.ndarray],
    pace: tuning.Pace,
) -> SampledFit:
    """Maximise the posterior. The deviations of every term are standard normal in the belief.

    Sharp evidence would throw the first steps to where shares vanish and never recover. So it is
    diluted at first, and given its full weight in stages.
    """
    shape = np.broadcast_shapes(*(term.information.shape[2:] for term in terms))
    class_rows = likelihood.priors[:, None] * likelihood.joint.counts.sum()
    parts = [*(term.information for term in terms), np.ones(shape) * class_rows / shape[1] / 8]
    information, first = np.concatenate([own.ravel() for own in parts]), columns.first_logs
    ends, shapes = np.cumsum([own.size for own in parts])[:-1], [own.shape for own in parts]

    def model(deviations: np.ndarray) -> SampledFit:
        parts = list(map(np.reshape, np.split(deviations, ends), shapes))
        logs = sum(map(ShareTerm.logs, terms, parts), first[..., None, None])
        weights = scipy.special.softmax(parts[-1], axis=1)
        return SampledFit(scipy.special.softmax(logs, axis=1), weights, parts[0])

    def loss(parameters: np.ndarray, scale: np.ndarray, weight: float) -> tuple[float, np.ndarray]:
        deviations = parameters * scale
        total, of_shares, of_weights = likelihood(*model(deviations)[:2])
        parts = [*(term.gradient(of_shares) for term in terms), of_weights]
        gradient = np.concatenate([own.ravel() for own in parts])
        return (deviations**2).sum() / 2 - weight * total, (deviations - weight * gradient) * scale

    found = np.concatenate([*(own.ravel() for own in starts), np.zeros(shape).ravel()])
    surplus = max(likelihood.per_column / pace.first_reports, 1)
    stages = 1 + math.ceil(math.log(surplus, tuning.WEIGHT_GROWTH))
    for stage, weight in enumerate(np.geomspace(1 / surplus, 1, stages).tolist(), 1):
        scale = (1 + weight * information) ** -0.5  # so that all parameters curve about equally
        most = pace.last_steps if stage == stages else pace.steps
        options = {"maxiter": most, "maxfun": 2 * most, "ftol": 0, "gtol": 0.02}
        best = scipy.optimize.minimize(
            loss, found / scale, (scale, weight), "L-BFGS-B", True, options=options
        )
        found = best.x * scale
    return model(found)


def fit_mixture(
    grid: SampledGrid, reports: Reports, priors: np.ndarray, keep: float, most: int, key: int
) -> SampledMixture:
    """Fit the pool, then the classes, and then at most so many components in each."""
    columns, classes, nothing = grid.columns_in_use(), len(priors), Joint.empty(1)
    reports = reports.nones_placed(*grid.none_cells)
    # Singles far outnumbering the pairs would hold the components still.
    reports = reports.balanced(tuning.WITH_COMPONENTS.first_reports * grid.columns)
    marginals, ones = reports.marginals, np.ones(grid.columns)
    rows, even = (
        marginals.sum(axis=(0, 2))[:, None],
        scipy.special.softmax(columns.first_logs, axis=1),
    )
    terms = [
        ShareTerm(beliefs.basis(columns, beliefs.pool_covariance(columns), even), ones, rows, 1)
    ]
    pooled = Reports(reports.class_rows, marginals.sum(axis=0, keepdims=True), nothing)
    likelihood = ReportLikelihood(columns, pooled, np.ones(1), 1)
    fit = climb(likelihood, columns, terms, [0 * terms[0].information], tuning.WITHOUT_COMPONENTS)

    pool = fit.shares[..., 0, 0]
    effects = beliefs.basis(columns, beliefs.effect_covariance(columns, pool), pool)
    kept = keep * priors / (keep * priors + (1 - keep) / classes)  # of each label's rows
    contrasts, class_rows = (
        kept**2 * (1 - 2 * priors + priors @ priors),
        rows * priors * kept * keep,
    )
    sizes, odds = beliefs.effect_sizes(effects, marginals, contrasts)
    terms.append(ShareTerm(effects, sizes, class_rows, 1))
    starts = [fit.pool, 0 * terms[1].information]
    likelihood = ReportLikelihood(columns, reports._replace(joint=nothing), priors, keep)
    fit = climb(likelihood, columns, terms, starts, tuning.WITHOUT_COMPONENTS)

    dependence = Dependence.of(columns.channel, fit.shares[..., 0], priors, reports.joint)
    wanted = [count for pairs, count in tuning.COMPONENTS.items() if dependence.pairs >= pairs]
    count = min(max(wanted, default=1), tuning.FLIPPED_COMPONENTS // classes if keep < 1 else most)
    shown = 0.0  # how well the reports show the dependence between columns, from 0 to 1
    if (count := min(count, most)) > 1:
        # A report shows little of its component, so each counts for a quarter.
        own = tuning.OWN_SIZE + tuning.OWN_SHARE * sizes
        terms.append(ShareTerm(effects, ones * tuning.SHARED_SIZE, rows / count / 4, count))
        terms.append(ShareTerm(effects, own, class_rows / count / 4, count))
        jitter = 0.2 * np.random.default_rng(key).normal(size=terms[2].information.shape)
        starts += [jitter, 0 * terms[3].information]
        likelihood = ReportLikelihood(columns, reports, priors, keep)
        fit = climb(likelihood, columns, terms, starts, tuning.WITH_COMPONENTS)
        shown = dependence.pairs / (tuning.HALF_SHOWN + dependence.pairs)

    unshown = 1 - tuning.MOST_SHOWN * shown
    doubt = tuning.DOUBT / (np.logaddexp(odds, 0) + 1e-3)
    cooling = 1 + unshown * np.array([doubt, tuning.CORRELATION * (dependence.columns - 1)])
    # Copies of one column hold its evidence once, however many of them there are.
    if_copies = (1 + unshown * (dependence.columns - 1)) / cooling[1]
    ruled_out = shown * (1 - fitted_correlation(fit.shares, fit.weights, priors))
    caution = if_copies ** (1 - ruled_out)
    shares = np.zeros((grid.columns, grid.bin_count, fit.weights.size), np.float32)
    shares[:, grid.bins_in_use] = fit.shares.reshape(grid.columns, -1, fit.weights.size)
    shares[shares < 1e-12] = 0  # tiny numbers would turn subnormal, and slow
    weights = np.maximum(fit.weights, 1e-12).astype(np.float32)
    return SampledMixture(grid, weights, shares, cooling, float(max(caution, 1)))
