"""The most probable histogram mixture, given sampled reports.

A log share is the sum of four terms: the pool's, the class's, the component's in every class, and
the component's in this class. Reports are too weak for EM to converge, so L-BFGS climbs instead.
Shares are [column][bin][class][component].
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ppfdt._priors.sampled import beliefs, kernels, tuning
from ppfdt._priors.sampled.beliefs import Basis, Columns
from ppfdt._priors.sampled.reports import Joint, Reports


class Term:
    """One part of the log shares. Its parameters are scaled so that all curve about equally."""

    def __init__(
        self, basis: Basis, sizes: np.ndarray, rows: np.ndarray, shape: tuple[int, int]
    ) -> None:
        """`rows` is the number of reports behind each parameter, as [column][class or 1]."""
        information = (basis.information * sizes[:, None] ** 2)[..., None] * rows[:, None]
        self.scale = (1 + information[..., None]) ** -0.5 * np.ones(shape)
        self.directions = basis.directions * sizes[:, None, None]

    def logs(self, deviations: np.ndarray) -> np.ndarray:
        flat = centred(deviations).reshape(*deviations.shape[:2], -1)
        return (self.directions @ flat).reshape(deviations.shape)

    def gradient(self, of_logs: np.ndarray) -> np.ndarray:
        shared = tuple(axis for axis in (2, 3) if self.scale.shape[axis] == 1)
        summed = of_logs.sum(axis=shared, keepdims=True)
        flat = self.directions.mT @ summed.reshape(*summed.shape[:2], -1)
        return centred(flat.reshape(summed.shape))


def centred(array: np.ndarray) -> np.ndarray:
    """Components' effects add up to 0, or they could stand in for their class's."""
    return array - array.mean(axis=3, keepdims=True) if array.shape[3] > 1 else array


class Likelihood:
    """Of reports whose label is kept with the chance `keep`, and is otherwise uniform."""

    def __init__(self, columns: Columns, reports: Reports, priors: np.ndarray, keep: float) -> None:
        self.channel, self.joint, self.priors = columns.channel, reports.joint, priors
        self.singles = reports.singles().transpose(1, 2, 0)  # [column][cell][label]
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


class Fit(NamedTuple):
    shares: np.ndarray
    weights: np.ndarray  # [class][component]
    pool: np.ndarray  # the deviations of the first term


def climb(
    likelihood: Likelihood,
    columns: Columns,
    terms: list[Term],
    starts: list[np.ndarray],
    steps: int,
) -> Fit:
    """Maximise the posterior. The deviations of every term are standard normal in the belief."""
    shape = np.broadcast_shapes(*(term.scale.shape[2:] for term in terms))
    class_rows = likelihood.priors[:, None] * likelihood.joint.counts.sum()
    scales = [*(term.scale for term in terms), (1 + class_rows / shape[1] / 8) ** -0.5]
    scales[-1] = np.broadcast_to(scales[-1], shape)
    scale, first = np.concatenate([own.ravel() for own in scales]), columns.first_logs
    ends = np.cumsum([own.size for own in scales])[:-1]

    def model(deviations: np.ndarray) -> Fit:
        parts = [
            own.reshape(like.shape)
            for own, like in zip(np.split(deviations, ends), scales, strict=True)
        ]
        logs = sum(map(Term.logs, terms, parts), first[..., None, None])
        weights = softmax(tuning.WEIGHT_SPREAD * parts[-1], axis=1)
        return Fit(softmax(logs, axis=1), weights, parts[0])

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        deviations = parameters * scale
        total, of_shares, of_weights = likelihood(*model(deviations)[:2])
        parts = [*(term.gradient(of_shares) for term in terms), tuning.WEIGHT_SPREAD * of_weights]
        gradient = np.concatenate([own.ravel() for own in parts])
        return (deviations**2).sum() / 2 - total, (deviations - gradient) * scale

    start = np.concatenate([*(own.ravel() for own in starts), np.zeros(shape).ravel()])
    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 0, "gtol": 0.02}
    found = minimize(loss, start / scale, jac=True, method="L-BFGS-B", options=options)
    return model(found.x * scale)


def fit_mixture(
    columns: Columns, reports: Reports, priors: np.ndarray, keep: float, most: int, key: int
) -> tuple[Fit, float]:
    """Give a mixture with at most so many components in a class, and its temperature."""
    marginals, ones = reports.marginals, np.ones(len(columns.used))
    rows, nothing = marginals.sum(axis=(0, 2))[:, None], Joint.empty(1)
    covariance, even = beliefs.pool_covariance(columns), softmax(columns.first_logs, axis=1)
    terms = [Term(beliefs.basis(columns, covariance, even), ones, rows, (1, 1))]
    pooled = Reports(reports.class_rows, marginals.sum(axis=0, keepdims=True), nothing)
    likelihood = Likelihood(columns, pooled, np.ones(1), 1)
    fit = climb(likelihood, columns, terms, [0 * terms[0].scale], tuning.POOL_STEPS)

    pool, classes = fit.shares[..., 0, 0], len(priors)
    effects = beliefs.basis(columns, beliefs.effect_covariance(columns, pool), pool)
    own = keep * priors / (keep * priors + (1 - keep) / classes)  # of a label's rows, were kept
    contrasts = own**2 * (1 - 2 * priors + priors @ priors)
    sizes, odds = beliefs.effect_sizes(effects, marginals, contrasts)
    terms.append(Term(effects, sizes, rows * priors * own * keep, (classes, 1)))
    starts = [fit.pool, 0 * terms[1].scale]
    likelihood = Likelihood(columns, reports._replace(joint=nothing), priors, keep)
    fit = climb(likelihood, columns, terms, starts, tuning.POOL_STEPS)

    evidence = Evidence.of(columns, fit.shares[..., 0], priors)
    pairs = evidence.informative_pairs(reports.joint)
    if most > 1 and pairs >= tuning.FEWEST_PAIRS:
        shared, each = ones * tuning.SHARED_SIZE, tuning.OWN_SIZE + tuning.OWN_SHARE * sizes
        most = most if pairs > tuning.MANY_PAIRS else min(most, 8)
        terms.append(Term(effects, shared, rows / most / 4, (1, most)))
        terms.append(Term(effects, each, rows * priors * own * keep / most / 4, (classes, most)))
        random = np.random.default_rng(key)
        starts += [0.2 * random.normal(size=terms[2].scale.shape), 0 * terms[3].scale]
        likelihood = Likelihood(columns, reports, priors, keep)
        fit = climb(likelihood, columns, terms, starts, tuning.STEPS_OF_FIT)
    else:
        pairs = 0
    global DEBUG
    DEBUG = odds, pairs
    unshown = tuning.HALF_SHOWN / (tuning.HALF_SHOWN + pairs)
    doubt = 1 + unshown * tuning.DOUBT / np.logaddexp(odds, 0)
    return fit, doubt * (1 + tuning.CORRELATION * unshown * (evidence.columns - 1))


class Evidence(NamedTuple):
    """How much each column says of the class: the deviation of its log ratio within a class."""

    originals: np.ndarray  # [class][column]
    reports: np.ndarray
    priors: np.ndarray

    @classmethod
    def of(cls, columns: Columns, shares: np.ndarray, priors: np.ndarray) -> "Evidence":
        def spread(table: np.ndarray) -> np.ndarray:
            table = table + 1e-9
            pool = table @ priors
            ratios = np.log(table / pool[..., None])
            ratios -= np.einsum("jb,jby->jy", pool, ratios)[:, None]
            ratios = table / pool[..., None] - 1
            return np.sqrt(np.einsum("jb,jby->yj", pool, ratios**2)) + 1e-9

        return cls(spread(shares), spread(columns.channel @ shares), priors)

    @property
    def columns(self) -> float:
        """The number of equally telling columns that these amount to."""
        squares = self.priors @ (self.originals**2).sum(axis=1)
        return float(self.priors @ self.originals.sum(axis=1) ** 2 / squares)

    def informative_pairs(self, joint: Joint) -> float:
        """The pairs of such columns without noise that would show their correlation as well."""
        width, sent = self.originals.shape[1], joint.places.shape[1]
        each = joint.counts.sum() * sent * (sent - 1) / max(width * (width - 1), 1)
        clarity = self.priors @ (self.reports**2).sum(1) / (self.priors @ (self.originals**2).sum(1))
        return float(each * clarity**2 * self.columns)
