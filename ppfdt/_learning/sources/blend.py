"""Learn the members' weights from noisy rows that none of them has seen.

No original is at hand. So originals are drawn for each report without its label, and a member's
mean chance of the label over those draws stands for its P(label | report).
"""

from dataclasses import replace

import numpy as np

from ppfdt._core import Grower
from ppfdt._learning import tuning
from ppfdt._learning.calibration import PULLS, pull_scores
from ppfdt._learning.sources.evidence import TRIPLES, Evidence, faded, log_likelihoods
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import TREES_ALONE, Blend, tree_probabilities

MOST_VALUES = 2**22  # features and classes of all the draws that are judged at once


def rows_to_judge(rows: int, features: int, classes: int) -> int:
    fitting = MOST_VALUES // (tuning.BLIND_DRAWS * (features + classes))
    return min(int(rows * tuning.JUDGED_SHARE), tuning.JUDGED_ROWS, max(fitting, 32))


def current_blend(priors: Priors, growers: list[Grower], evidence: Evidence) -> Blend:
    tree, settings = growers[0].tree, growers[0].settings
    factors = np.ones(tree.classes)
    if settings.class_weight is not None or settings.adapt_to_drift:
        shift = sum(grower.stream_arrays()["prior_shift"].astype(float) for grower in growers)
        factors = tree.arrays().class_weights * np.exp(np.clip(shift / len(growers), -30, 30))
    weights = evidence.best_weights if priors.covers_every_class() else TREES_ALONE.weights
    return Blend(weights, priors.fitted_rows + 0.1, factors, evidence.best_doubt)


def blind_draws(
    priors: FrozenPriors, reports: Batch, posteriors: dict[int, np.ndarray], key: int
) -> np.ndarray:
    """Give [draw][row][feature]: each mixture draws a class by its posteriors, then an original."""
    count, n = tuning.BLIND_DRAWS // len(posteriors), len(reports)
    random = np.random.default_rng(key)
    repeated = np.tile(reports.rows, (count, 1))
    draws = []
    for index, chances in posteriors.items():
        # Each of a row's draws is from its own stretch of the classes' probabilities.
        points = (np.arange(count)[:, None] + random.random((count, n))) / count
        below = chances.T.cumsum(axis=0)[:-1, None]
        classes = (below < points).sum(axis=0, dtype=np.int32).ravel()
        guessed = Batch(repeated, classes, None, reports.channel)
        draws.append(priors.only(index).draw(guessed, key, index * len(guessed)))
    rows = np.concatenate(draws).reshape(-1, *reports.rows.shape)
    rows[np.isinf(rows)] = np.nan
    return rows


def weigh_members(
    evidence: Evidence,
    priors: FrozenPriors,
    class_rows: np.ndarray,
    trees: Trees,
    reports: Batch,
    key: int,
) -> Evidence:
    """Add the evidence of these rows. Class weights are undone, since labels know none."""
    # The first tree stands for a forest, so that parts of one need not meet to agree.
    tree = trees.growers[0].freeze()
    class_weights = tree.arrays().class_weights
    is_known = (class_weights > 0) & (np.diff(priors.mixtures[0].starts) > 0)
    reports = reports[is_known[reports.labels]]
    if not (n := len(reports)):
        return evidence
    base_rate = (class_rows + 0.1) * is_known
    base_rate /= base_rate.sum()
    log_priors = np.log(base_rate + 1e-300)

    def tree_answers(rows: np.ndarray) -> np.ndarray:
        shares = tree_probabilities([tree], rows, trees.settings.channel.bounds)
        if (class_weights == 1).all() and is_known.all():
            return shares
        shares = shares * (is_known / np.where(is_known, class_weights, 1)) + 1e-30
        return shares / shares.sum(axis=1, keepdims=True)

    sample = priors.layout.project(reports.rows)
    mixtures = priors.mixtures.items()
    posteriors = {index: own.on_reports.posteriors(sample, log_priors) for index, own in mixtures}
    on_reports = {0: tree_answers(priors.expected(reports.rows, sample, posteriors))}
    on_reports |= {index + 1: own for index, own in posteriors.items()}
    draws = blind_draws(priors, reports, posteriors, key).reshape(-1, reports.rows.shape[1])
    drawn = priors.layout.project(draws)
    on_draws = {0: tree_answers(draws)}
    on_draws |= {
        index + 1: own.on_originals.posteriors(drawn, log_priors) for index, own in mixtures
    }

    chances = np.zeros((2, 3, n))  # [original, noisy][member][row], of its label
    for noisy, answers in enumerate((on_draws, on_reports)):
        for member, shares in answers.items():
            of_labels = shares.reshape(-1, n, tree.classes)[:, np.arange(n), reports.labels]
            chances[noisy, member] = of_labels.mean(axis=0)
    gaps = priors.has_gaps(sample)
    scores = np.array(
        [[log_likelihoods(own[:, rows]) for rows in (~gaps, gaps)] for own in chances]
    )
    # Flipped labels hide a member's gain, by the square of the chance of a true one.
    rent = (
        tuning.MEMBER_PENALTY_PER_ROW
        * trees.settings.label_keep**2
        * np.array([(~gaps).sum(), gaps.sum()])
    )
    visible = settled(on_draws[0].reshape(-1, n, tree.classes))
    rents = np.minimum(scoring_work(priors) / tuning.RENTED_WORK, tuning.MOST_RENTS)
    scores[0] -= visible * np.outer(rent, (TRIPLES[:, 1:] > 0) @ rents)
    scores[1] -= np.outer(rent, (TRIPLES[:, ::2] > 0).sum(axis=1))  # Gaussians cost least
    evidence = replace(evidence, weights=faded(evidence.weights, n, scores))

    blended = (evidence.best_weights[1, gaps * 1].T * chances[1]).sum(axis=0)
    pulled = blended + PULLS[:, None] * (base_rate[reports.labels] - blended)
    return replace(evidence, pulls=faded(evidence.pulls, n, pull_scores(pulled)))


def scoring_work(priors: FrozenPriors) -> np.ndarray:
    """Count the multiplications and additions with which each mixture answers one original row."""
    layout, softmax = priors.layout, 16  # for each component
    values, coded = layout.values, len(layout.keep)
    triangle = values * (min(values, layout.size) / 2 + 1)
    per_component = triangle + coded + softmax, 2 * (values + coded) + softmax
    work = np.zeros(2)
    for index, mixture in priors.mixtures.items():
        work[index] = mixture.starts[-1] * per_component[index]
    return work + np.array([1, 20]) * values  # to scale a value, and to find its bin


def settled(shares: np.ndarray) -> float:
    """How far a difference between members on original rows shows in the reports: from 0 to 1.

    It falls with the part of the variance of shares[draw][row][class] that lies between draws.
    """
    by_row = shares.mean(axis=0)
    overall = by_row.mean(axis=0) @ by_row.mean(axis=0)
    total = np.vdot(shares, shares) / (shares.shape[0] * shares.shape[1]) - overall
    between_rows = np.vdot(by_row, by_row) / len(by_row) - overall
    return float(np.clip((between_rows + 1e-12) / (total + 1e-12), 0, 1))
