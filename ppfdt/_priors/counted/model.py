"""From noisy counts to a classifier: two mixtures, an additive model, and the weights of each.

No row is at hand to validate on. So two mixtures are fitted, from different starts and to the
counts plus and minus some jitter, and each is judged by what the other one believes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._kernels.threads import mapper
from ppfdt._priors.counted import additive, tuning
from ppfdt._priors.counted.additive import Additive, Sparse, log_softmax, weighted_sum
from ppfdt._priors.counted.beliefs import beliefs_about
from ppfdt._priors.counted.fit import CountsFit, fit_mixture
from ppfdt._priors.counted.scatter import Scatter
from ppfdt._priors.counted.tables import Places, Tables

MIXTURE_WEIGHTS = np.linspace(0, 1, 21)


class CountModel(NamedTuple):
    """A row's evidence for a class is `additive` + `mixture_weight` * log P(row | class)."""

    shares: np.ndarray  # [place][class][component]
    weights: np.ndarray  # [class][component]
    additive: Additive
    mixture_weight: float
    trust: float  # the share of the evidence that is shown to be real. It has been allowed for
    caution: float  # a temperature for what the counts cannot rule out, which changes no class


def fit_model(tables: Tables, is_number: np.ndarray, key: int, threads: int) -> CountModel:
    beliefs = beliefs_about(tables, is_number)
    random, *starts = np.random.default_rng(key).spawn(3)
    deviations = np.sqrt(tables.total_variances(np.maximum(tables.cells, 0)))
    jitter = deviations * random.normal(size=deviations.shape)

    def fit_twin(sign: int, start: np.random.Generator) -> CountsFit:
        return fit_mixture(tables, tables.cells + sign * tuning.JITTER * jitter, beliefs, start)

    with mapper(min(threads, 2)) as run:
        twins = list(run(lambda own: fit_twin(*own), zip((1, -1), starts, strict=True)))
    both = CountsFit(
        np.concatenate([twin.shares for twin in twins], axis=2),
        np.concatenate([twin.weights for twin in twins], axis=1) / 2,
        (twins[0].expected + twins[1].expected) / 2,
    )

    # The first half of the rows is from the first twin.
    n_rows = tuning.MADE_UP_VALUES // max(len(is_number), twins[0].weights.size)
    n_rows = min(n_rows, tuning.MADE_UP_ROWS)
    bins, class_rows = tables.places.plan.bins, tables.class_rows[:, None]
    drawn = [draw_bins(own.shares, own.weights * class_rows, bins, n_rows, random) for own in twins]
    rows = indicators(np.vstack(drawn), tables.places)
    log_priors = np.log(tables.class_shares)
    first, second = (log_likelihoods(twin, rows) + log_priors for twin in twins)

    directions = additive.directions_for(tables, beliefs, is_number)
    answers = np.exp(log_softmax(np.logaddexp(first, second)))
    imitation = additive.imitate(tables, directions, rows, answers)
    weight = mixture_weight(
        rows @ imitation.effects + (imitation.intercepts + log_priors),
        np.vstack([second[:n_rows], first[n_rows:]]),
        np.exp(log_softmax(np.vstack([first[:n_rows], second[n_rows:]]))),
    )
    # The more correlation the mixtures have missed, the less is taken from them.
    scatter = Scatter(tables, both)
    faith = scatter.overconfidence(imitation, imitation)[0] ** -2
    corrected, direct = scatter.discriminants(imitation, directions)
    linear = weighted_sum((faith, corrected), (1 - faith, direct))
    shown, possible = scatter.overconfidence(linear, imitation)
    caution = min(possible / shown, 1e9) if possible > tuning.LEAST_CAUTION * shown else 1.0

    # The mixtures add only what they know beyond their imitation.
    in_columns, in_pairs = trusts(tables, twins, jitter)
    weight *= in_pairs * faith
    final = weighted_sum((in_columns / shown, linear), (-weight, imitation))
    return CountModel(both.shares, both.weights, final, weight, max(in_columns, weight), caution)


def draw_bins(
    shares: np.ndarray, sizes: np.ndarray, bins: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Make up rows from a mixture whose components have these sizes, as [row][column]."""
    components = random.choice(sizes.size, count, p=sizes.ravel() / sizes.sum())
    by_column = np.split(shares.reshape(len(shares), -1), bins.cumsum()[:-1])
    drawn = np.empty((len(bins), count), np.int32)
    for own, out in zip(by_column, drawn, strict=True):
        below = own[:-1].cumsum(axis=0).take(components, axis=1)
        out[:] = (below < random.random(count, np.float32)).sum(axis=0, dtype=np.int32)
    return drawn.T


def indicators(drawn: np.ndarray, places: Places) -> Sparse:
    """Give [row][place], with a 1 where the row is."""
    starts = np.arange(0, drawn.size + 1, drawn.shape[1])
    entries = np.ones(drawn.size, np.float32), (drawn + places.offsets[:-1]).ravel(), starts
    return scipy.sparse.csr_array(entries, (len(drawn), places.count))


def log_likelihoods(fit: CountsFit, rows: Sparse) -> np.ndarray:
    """Give log P(row | class), as [row][class]."""
    logs = rows @ np.log(fit.shares.reshape(len(fit.shares), -1) + 1e-7)
    logs = logs.reshape(-1, *fit.weights.shape) + np.log(fit.weights)
    logs = np.array(logs.T, order="C")  # [component][class][row]
    top = logs.max(axis=0)
    return (top + np.log(np.exp(np.maximum(logs - top, -50)).sum(axis=0))).T


def mixture_weight(of_additive: np.ndarray, of_mixture: np.ndarray, truth: np.ndarray) -> float:
    """Find how far the log odds should go from the additive model's towards the mixture's."""
    scores = [
        np.vdot(truth, log_softmax(of_additive + weight * (of_mixture - of_additive))) / len(truth)
        for weight in MIXTURE_WEIGHTS
    ]
    is_worth_it = max(scores) - scores[0] > tuning.LEAST_GAIN
    return float(MIXTURE_WEIGHTS[np.argmax(scores)]) if is_worth_it else 0.0


def trusts(tables: Tables, twins: list[CountsFit], jitter: np.ndarray) -> tuple[float, float]:
    """Give `real_share` for the columns' own tables, and then for all the tables."""
    expected = (twins[0].expected + twins[1].expected) / 2
    cells = [twins[0].expected, twins[1].expected, tables.cells, jitter]
    margins = [replace(tables, cells=own).margins.counts for own in cells]
    of_margins = tables.margins.variances + expected[:, : tables.places.count]
    return (
        real_share(tables.class_shares, margins, of_margins),
        real_share(tables.class_shares, cells, tables.total_variances(expected)),
    )


def real_share(class_shares: np.ndarray, cells: list[np.ndarray], variances: np.ndarray) -> float:
    """Give the share of the twins' contrast between the classes that is shown to be real.

    `cells` are each twin's, the counts and the jitter z. Since z is as variable as the counts, the
    errors of counts + t z and of counts - z / t are independent. So a fit to one is tested on the
    other: data fission.
    """
    first, second, observed, jitter = (
        (own - class_shares[:, None] * own.sum(axis=0)) / np.sqrt(variances) for own in cells
    )
    mean = (first + second) / 2
    apart = (first - second) / 2 / tuning.JITTER
    # The twins' mean agreement with their held-out counts. Without signal, its expectation is 0.
    agreement = np.vdot(mean, observed) - np.vdot(apart, jitter)
    error = np.sqrt(np.vdot(mean, mean) + np.vdot(apart, apart))
    significance = np.interp(agreement / (error + 1e-300), tuning.TRUSTED_ERRORS, (0, 1))
    return float(significance * np.clip(agreement / (np.vdot(mean, mean) + 1e-300), 0, 1))
