"""From noisy counts to a classifier: two mixtures, an additive model, and the weights of each.

No row is at hand to validate on. So two mixtures, the twins, are fitted from different starts, one
to the counts plus some jitter and one to the counts minus it. Each is validated on rows drawn from
the other, and on counts whose noise is independent of its own.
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
from ppfdt._priors.counted.tables import TableIndex, Tables

MIXTURE_WEIGHTS = np.linspace(0, 1, 21)  # that are tried


class CountModel(NamedTuple):
    """A row's evidence for a class is `additive` + `mixture_weight` * log P(row | class)."""

    shares: np.ndarray  # [bin][class][component]
    weights: np.ndarray  # [class][component]
    additive: Additive
    mixture_weight: float
    trust: float  # the share of the evidence shown to be real, which the above are scaled by
    caution: float  # a temperature for what the counts cannot rule out, which changes no class


def fit_model(tables: Tables, is_number: np.ndarray, key: int, threads: int) -> CountModel:
    beliefs = beliefs_about(tables, is_number)
    random, *twin_randoms = np.random.default_rng(key).spawn(3)
    deviations = np.sqrt(tables.total_variances(np.maximum(tables.cells, 0)))
    jitter = deviations * random.normal(size=deviations.shape)

    def fit_twin(sign: int, twin_random: np.random.Generator) -> CountsFit:
        observed = tables.cells + sign * tuning.JITTER * jitter
        return fit_mixture(tables, observed, beliefs, twin_random)

    with mapper(min(threads, 2)) as run:
        twins = list(run(fit_twin, (1, -1), twin_randoms))
    average = CountsFit(
        shares=np.concatenate([twin.shares for twin in twins], axis=2),
        weights=np.concatenate([twin.weights for twin in twins], axis=1) / 2,
        expected=(twins[0].expected + twins[1].expected) / 2,
    )

    directions = additive.directions_for(tables, beliefs, is_number)
    imitation, weight = distil(tables, twins, directions, random)

    # The more correlation the mixtures have missed, the less is taken from them.
    scatter = Scatter(tables, average)
    overconfidence, _ = scatter.overconfidence(imitation, imitation)
    reliance = overconfidence**-2
    corrected, direct = scatter.discriminants(imitation, directions)
    linear = weighted_sum((reliance, corrected), (1 - reliance, direct))
    shown, possible = scatter.overconfidence(linear, imitation)
    caution = min(possible / shown, 1e9) if possible > tuning.LEAST_CAUTION * shown else 1.0

    # The mixtures add only what they know beyond their imitation, so that is subtracted.
    column_trust, pair_trust = trusts(tables, twins, average.expected, jitter)
    weight *= pair_trust * reliance
    return CountModel(
        shares=average.shares,
        weights=average.weights,
        additive=weighted_sum((column_trust / shown, linear), (-weight, imitation)),
        mixture_weight=weight,
        trust=max(column_trust, weight),
        caution=caution,
    )


def distil(
    tables: Tables, twins: list[CountsFit], directions: Sparse, random: np.random.Generator
) -> tuple[Additive, float]:
    """Give the additive model that imitates the twins, and the weight that they earn beside it."""
    bins = tables.index.plan.bins
    n_rows = tuning.MADE_UP_VALUES // max(len(bins), twins[0].weights.size)
    n_rows = min(n_rows, tuning.MADE_UP_ROWS)  # from each twin
    class_rows = tables.class_rows[:, None]
    drawn = [
        draw_bins(twin.shares, twin.weights * class_rows, bins, n_rows, random) for twin in twins
    ]
    rows = indicators(np.vstack(drawn), tables.index)

    log_priors = np.log(tables.class_shares)
    first_logits = log_likelihoods(twins[0], rows) + log_priors
    second_logits = log_likelihoods(twins[1], rows) + log_priors
    answers = np.exp(log_softmax(np.logaddexp(first_logits, second_logits)))
    imitation = additive.imitate(tables, directions, rows, answers)

    # The twin that drew a row gives its true probabilities, and the other twin is tested on it.
    by_source = np.vstack([first_logits[:n_rows], second_logits[n_rows:]])
    by_other = np.vstack([second_logits[:n_rows], first_logits[n_rows:]])
    by_imitation = rows @ imitation.effects + (imitation.intercepts + log_priors)
    return imitation, mixture_weight(by_imitation, by_other, np.exp(log_softmax(by_source)))


def draw_bins(
    shares: np.ndarray, sizes: np.ndarray, bins: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Draw rows from a mixture, as each one's bin within each column: [row][column].

    `sizes` is in proportion to p(class, component), and `bins` is each column's number of them.
    """
    components = random.choice(sizes.size, count, p=sizes.ravel() / sizes.sum())
    by_column = np.split(shares.reshape(len(shares), -1), bins.cumsum()[:-1])
    drawn = np.empty((len(bins), count), np.int32)
    for j, column_shares in enumerate(by_column):
        cumulative = column_shares[:-1].cumsum(axis=0).take(components, axis=1)  # [bin][row]
        drawn[j] = (cumulative < random.random(count, np.float32)).sum(axis=0, dtype=np.int32)
    return drawn.T


def indicators(drawn: np.ndarray, index: TableIndex) -> Sparse:
    """One-hot encode drawn[row][column], as [row][bin]."""
    ones = np.ones(drawn.size, np.float32)
    bins = (drawn + index.offsets[:-1]).ravel()
    row_starts = np.arange(0, drawn.size + 1, drawn.shape[1])
    return scipy.sparse.csr_array((ones, bins, row_starts), (len(drawn), index.n_bins))


def log_likelihoods(fit: CountsFit, rows: Sparse) -> np.ndarray:
    """Give log P(row | class), as [row][class]."""
    logs = rows @ np.log(fit.shares.reshape(len(fit.shares), -1) + 1e-7)
    logs = logs.reshape(-1, *fit.weights.shape) + np.log(fit.weights)
    logs = np.array(logs.T, order="C")  # [component][class][row]
    top = logs.max(axis=0)
    return (top + np.log(np.exp(np.maximum(logs - top, -50)).sum(axis=0))).T


def mixture_weight(
    additive_logits: np.ndarray, mixture_logits: np.ndarray, truth: np.ndarray
) -> float:
    """Find how far from the additive logits to the mixture's the log loss on `truth` is least.

    All three are [row][class]. The answer is 0 unless the mixture gains enough.
    """
    difference = mixture_logits - additive_logits
    scores = [
        np.vdot(truth, log_softmax(additive_logits + weight * difference)) / len(truth)
        for weight in MIXTURE_WEIGHTS
    ]
    is_worth_it = max(scores) - scores[0] > tuning.LEAST_GAIN
    return float(MIXTURE_WEIGHTS[np.argmax(scores)]) if is_worth_it else 0.0


def trusts(
    tables: Tables, twins: list[CountsFit], expected: np.ndarray, jitter: np.ndarray
) -> tuple[float, float]:
    """Give the `validated_share` in the columns' tables, and then that in all the tables.

    `expected` is the mean of the twins' expected counts.
    """
    cells = [twins[0].expected, twins[1].expected, tables.cells, jitter]
    margins = [replace(tables, cells=counts).margins.counts for counts in cells]
    margin_variances = tables.margins.variances + expected[:, : tables.index.n_bins]
    return (
        validated_share(tables.class_shares, margins, margin_variances),
        validated_share(tables.class_shares, cells, tables.total_variances(expected)),
    )


def validated_share(
    class_shares: np.ndarray, cells: list[np.ndarray], variances: np.ndarray
) -> float:
    """Give the share of the twins' contrast between the classes that holds on held-out counts.

    `cells` are four arrays [class][cell]: each twin's expected counts, the observed ones, and the
    jitter z. Since z is as variable as the counts, the errors of counts + t z and of counts - z / t
    are independent. So a fit to one is tested on the other: data fission.
    """

    def standardised_contrast(counts: np.ndarray) -> np.ndarray:
        return (counts - class_shares[:, None] * counts.sum(axis=0)) / np.sqrt(variances)

    first, second, observed, jitter = map(standardised_contrast, cells)
    mean = (first + second) / 2
    response = (first - second) / 2 / tuning.JITTER  # of a fit, to the jitter
    # The twins' mean inner product with their held-out counts. Without signal its expectation is 0.
    agreement = np.vdot(mean, observed) - np.vdot(response, jitter)
    error = np.sqrt(np.vdot(mean, mean) + np.vdot(response, response))
    z_score = agreement / (error + 1e-300)
    significance = np.interp(z_score, (tuning.SIGNIFICANT_ERRORS, tuning.CERTAIN_ERRORS), (0, 1))
    slope = agreement / (np.vdot(mean, mean) + 1e-300)  # of the held-out contrast on the fitted one
    return float(significance * np.clip(slope, 0, 1))
