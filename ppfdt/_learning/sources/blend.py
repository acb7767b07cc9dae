"""Score candidate blends on noisy rows that were held out.

A model's answer is a weighted mean of its members': the trees, the Gaussian mixture and the
histogram mixture, in that order. There are separate weights for scoring original and noisy rows,
and for complete rows and those with missing values.

No original is at hand to test the weights for originals on. So originals are drawn for each noisy
row without its label, and a member's mean P(label | draw) stands for its P(label | noisy row).
"""

from dataclasses import replace

import numpy as np

from ppfdt._core import Grower
from ppfdt._learning import tuning
from ppfdt._learning.calibration import PULLS, pull_scores
from ppfdt._learning.sources.evidence import (
    CANDIDATES,
    NOISY,
    ORIGINAL,
    Evidence,
    faded,
    log_likelihoods,
)
from ppfdt._learning.trees import Trees
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import CLASS_PSEUDO_COUNT, FrozenPriors
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import (
    GAUSSIANS,
    HISTOGRAMS,
    TREES,
    TREES_ALONE,
    Blend,
    tree_probabilities,
)

MAX_VALUES = 2**22  # features and classes of all the draws that are judged at once


def rows_to_judge(rows: int, features: int, classes: int) -> int:
    """Give how many of some rows at hand to hold out."""
    within_memory = MAX_VALUES // (tuning.BLIND_DRAWS * (features + classes))
    return min(int(rows * tuning.JUDGED_SHARE), tuning.JUDGED_ROWS, max(within_memory, 32))


def current_blend(priors: Priors, growers: list[Grower], evidence: Evidence) -> Blend:
    """Give the best blend so far, with the trees' class weights for the mixtures to share."""
    tree = growers[0].tree
    settings = growers[0].settings
    class_factors = np.ones(tree.classes)
    if settings.class_weight is not None or settings.adapt_to_drift:
        shifts = sum(grower.stream_arrays()["prior_shift"].astype(float) for grower in growers)
        mean_shift = np.clip(shifts / len(growers), -30, 30)
        class_factors = tree.arrays().class_weights * np.exp(mean_shift)
    weights = evidence.best_weights if priors.covers_every_class() else TREES_ALONE.weights
    class_priors = priors.fitted_rows + CLASS_PSEUDO_COUNT
    return Blend(weights, class_priors, class_factors, evidence.best_doubt)


def blind_draws(
    priors: FrozenPriors, reports: Batch, posteriors: dict[int, np.ndarray], key: int
) -> np.ndarray:
    """Draw originals for noisy rows without their labels, as [draw][row][feature].

    The mixtures share the draws equally. Each draws a class from its `posteriors`, which are
    [row][class] by the mixture's index, and then an original of that class.
    """
    n_draws = tuning.BLIND_DRAWS // len(posteriors)
    random = np.random.default_rng(key)
    repeated = np.tile(reports.rows, (n_draws, 1))
    draws = []
    for index, probabilities in posteriors.items():
        # Stratified sampling: a row's k-th class comes from the k-th part of [0, 1).
        points = (np.arange(n_draws)[:, None] + random.random((n_draws, len(reports)))) / n_draws
        cumulative = probabilities.T.cumsum(axis=0)[:-1, None]  # [class][1][row]
        classes = (cumulative < points).sum(axis=0, dtype=np.int32).ravel()
        guessed = Batch(repeated, classes, None, reports.channel)
        position = index * len(guessed)  # so that each mixture has its own random bits
        draws.append(priors.only(index).draw(guessed, key, position))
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
    """Give the evidence with that of some rows held out added.

    `class_rows` is the number of rows of each class that the priors were fitted to.
    """
    # The first tree stands for a forest, so that parts of one need not meet to agree.
    tree = trees.growers[0].freeze()
    class_weights = tree.arrays().class_weights
    has_components = np.diff(priors.mixtures[0].starts) > 0
    is_known = (class_weights > 0) & has_components
    reports = reports[is_known[reports.labels]]
    n_rows = len(reports)
    if not n_rows:
        return evidence
    base_rate = (class_rows + CLASS_PSEUDO_COUNT) * is_known
    base_rate /= base_rate.sum()
    log_priors = np.log(base_rate + 1e-300)

    def tree_answers(rows: np.ndarray) -> np.ndarray:
        """Give the tree's probabilities without class weights, which the labels do not follow."""
        answers = tree_probabilities([tree], rows, trees.settings.channel.bounds)
        if (class_weights == 1).all() and is_known.all():
            return answers
        answers = answers * (is_known / np.where(is_known, class_weights, 1)) + 1e-30
        return answers / answers.sum(axis=1, keepdims=True)

    # Each member's answers for the noisy rows, as [row][class]. The tree takes expected originals.
    sample = priors.layout.project(reports.rows)
    posteriors = {
        index: mixture.on_reports.posteriors(sample, log_priors)
        for index, mixture in priors.mixtures.items()
    }
    expected_originals = priors.expected(reports.rows, sample, posteriors)
    on_reports = {TREES: tree_answers(expected_originals)}
    for index, answers in posteriors.items():  # mixture 0 is the member GAUSSIANS, and 1 the next
        on_reports[GAUSSIANS + index] = answers

    # And for the drawn originals, as [draw * row][class].
    draws = blind_draws(priors, reports, posteriors, key).reshape(-1, reports.rows.shape[1])
    drawn = priors.layout.project(draws)
    on_draws = {TREES: tree_answers(draws)}
    for index, mixture in priors.mixtures.items():
        on_draws[GAUSSIANS + index] = mixture.on_originals.posteriors(drawn, log_priors)

    of_labels = np.zeros((2, 3, n_rows))  # P(label), as [original, noisy][member][row]
    for kind, by_member in ((ORIGINAL, on_draws), (NOISY, on_reports)):
        for member, answers in by_member.items():
            by_draw = answers.reshape(-1, n_rows, tree.classes)
            of_labels[kind, member] = by_draw[:, np.arange(n_rows), reports.labels].mean(axis=0)

    has_missing = priors.incomplete_rows(sample)
    groups = ~has_missing, has_missing
    scores = np.zeros_like(evidence.weights)  # [original, noisy][complete, incomplete][candidate]
    for kind in (ORIGINAL, NOISY):
        for group, is_in_group in enumerate(groups):
            scores[kind, group] = log_likelihoods(of_labels[kind][:, is_in_group])

    # A member is penalised for its time in scoring. Noise hides a part of what it gains, so the
    # penalty shrinks too: by label_keep^2, and on originals by `visible_share`.
    group_rows = np.array([is_in_group.sum() for is_in_group in groups])
    penalty = tuning.MEMBER_PENALTY_PER_ROW * trees.settings.label_keep**2 * group_rows
    visible = visible_share(on_draws[TREES].reshape(-1, n_rows, tree.classes))
    costs = np.minimum(scoring_work(priors) / tuning.OPERATIONS_PER_COST, tuning.MAX_COST)
    is_asked = CANDIDATES > 0  # [candidate][member]
    scores[ORIGINAL] -= visible * np.outer(penalty, is_asked[:, GAUSSIANS:] @ costs)
    # On noisy rows the Gaussians cost least, and the others pay one unit each.
    scores[NOISY] -= np.outer(penalty, is_asked[:, [TREES, HISTOGRAMS]].sum(axis=1))
    evidence = replace(evidence, weights=faded(evidence.weights, n_rows, scores))

    # The pulls to the base rate are scored on the best blend for noisy rows.
    row_weights = evidence.best_weights[NOISY, has_missing.astype(int)].T  # [member][row]
    blended = (row_weights * of_labels[NOISY]).sum(axis=0)
    pulled = blended + PULLS[:, None] * (base_rate[reports.labels] - blended)
    return replace(evidence, pulls=faded(evidence.pulls, n_rows, pull_scores(pulled)))


def scoring_work(priors: FrozenPriors) -> np.ndarray:
    """Count the arithmetic operations in which each mixture answers one original row."""
    layout = priors.layout
    n_numbers = layout.values
    n_categorical = len(layout.keep)
    softmax = 16
    triangle = n_numbers * (min(n_numbers, layout.size) / 2 + 1)  # of each covariance block
    per_gaussian = triangle + n_categorical + softmax
    per_histogram = 2 * (n_numbers + n_categorical) + softmax
    per_component = per_gaussian, per_histogram
    work = np.zeros(2)
    for index, mixture in priors.mixtures.items():
        work[index] = mixture.starts[-1] * per_component[index]
    per_number = np.array([1, 20])  # the Gaussians scale it, and the histograms find its bin
    return work + per_number * n_numbers


def visible_share(answers: np.ndarray) -> float:
    """Give how much of a difference between members on originals shows in noisy rows, 0 to 1.

    This is the share of the variance of answers[draw][row][class] that lies between rows, and not
    between the draws of one row.
    """
    n_draws, n_rows, _ = answers.shape
    by_row = answers.mean(axis=0)
    mean = by_row.mean(axis=0)
    total = np.vdot(answers, answers) / (n_draws * n_rows) - mean @ mean
    between_rows = np.vdot(by_row, by_row) / n_rows - mean @ mean
    return float(np.clip((between_rows + 1e-12) / (total + 1e-12), 0, 1))
