"""Learn the priors' shares and the members' weights from noisy rows that none of them has seen.

No original is at hand. So originals are drawn for each report without its label, and a member's
mean chance of the label over those draws stands for its P(label | report).
"""

from dataclasses import replace

import numpy as np

from ppfdt._core import Grower
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import TREES_ALONE, Blend, Predictor
from ppfdt._stream import tuning
from ppfdt._stream.evidence import POWERS, TRIPLES, Evidence, faded, log_likelihoods
from ppfdt._stream.settings import Settings

MOST_VALUES = 2**22  # features and classes of all the draws that are judged at once


def rows_to_judge(rows: int, features: int, classes: int) -> int:
    fitting = MOST_VALUES // (tuning.BLIND_DRAWS * (features + classes))
    return min(int(rows * tuning.JUDGED_SHARE), tuning.JUDGED_ROWS, max(fitting, 32))


def first_beliefs(settings: Settings, priors: Priors, has_gaps: bool) -> Evidence:
    shares = priors.shares
    weights = np.array(tuning.FIRST_WEIGHTS)
    weights[1] += priors.layout.signal_share**4 * (weights[0] - weights[1])  # as the noise vanishes
    # Without gaps there is no first belief about them, so that the vote can end.
    weights = weights[:, None] * [[1], [has_gaps]]
    return Evidence.first(shares, weights, bool(priors.histogram), settings.linear)


def current_blend(priors: Priors, growers: list[Grower], evidence: Evidence) -> Blend:
    tree, settings = growers[0].tree, growers[0].settings
    factors = np.ones(tree.classes)
    if settings.class_weight is not None or settings.adapt_to_drift:
        shift = sum(grower.stream_arrays()["prior_shift"].astype(float) for grower in growers)
        factors = tree.arrays().class_weights * np.exp(np.clip(shift / len(growers), -30, 30))
    weights = evidence.best_weights if priors.covers_every_class() else TREES_ALONE.weights
    return Blend(
        weights, evidence.best_sharpness, priors.fitted_rows + 0.1, factors, evidence.best_doubt
    )


def blind_draws(
    priors: FrozenPriors, reports: Batch, class_rows: np.ndarray, key: int
) -> np.ndarray:
    """Give [draw][row][feature]: each mixture draws a class, and then an original.

    Histograms that the trees make no use of leave their draws to the Gaussians.
    """
    mixtures = {k: own for k, own in priors.mixtures.items() if k == 0 or priors.shares[k]}
    count, sample = tuning.BLIND_DRAWS // len(mixtures), priors.layout.project(reports.rows)
    random, log_priors = np.random.default_rng(key), np.log(class_rows + 0.1)
    draws: list[np.ndarray] = []
    for index, mixture in mixtures.items():
        alone = priors.only(index)
        below = mixture.on_reports.posteriors(sample, log_priors).cumsum(axis=1)[:, :-1]
        for draw in range(count):  # each from its own stretch of the classes' probabilities
            point = (draw + random.random((len(reports), 1))) / count
            classes = (below < point).sum(axis=1, dtype=np.int32)
            guessed = replace(reports, labels=classes, weights=None)
            draws.append(alone.draw(guessed, key, len(draws) * len(reports)))
    return np.where(np.isinf(draws), np.nan, draws)


def weigh_members(evidence: Evidence, predictor: Predictor, reports: Batch, key: int) -> Evidence:
    """Add the evidence of these rows. Class weights are undone, since labels know none."""
    priors, tree = predictor.priors, predictor.trees[0]
    assert priors
    assert priors.gaussian
    class_weights, class_rows = tree.arrays().class_weights, predictor.blend.class_priors
    known = (class_weights > 0) & (np.diff(priors.gaussian.starts) > 0)
    reports = reports[known[reports.labels]]
    if not len(reports):
        return evidence
    flips = (
        predictor.flips
    )  # they hide a member's gain, by the square of the chance of a true label
    rent = tuning.RENT * ((flips.trust / flips.gain) ** 2 if flips else 1)
    plain = predictor.blend._replace(class_factors=known * 1.0)
    # The first tree stands for a forest, so that parts of one need not meet to agree.
    predictor, n = replace(predictor, trees=[tree], blend=plain, flips=None), len(reports)
    draws = blind_draws(priors, reports, class_rows, key).reshape(-1, reports.rows.shape[1])
    gaps, answers = priors.has_gaps(priors.layout.project(reports.rows)), []
    undoing = np.divide(known, class_weights, where=known, out=np.zeros(len(known), np.float32))
    for noisy, rows in enumerate((draws, reports.rows)):
        found = predictor.answers(rows, bool(noisy))
        members = np.zeros((3, tree.classes, len(rows)), np.float32)
        for member, own in found.items():
            members[member] = own.T
        members[0] = members[0] * undoing[:, None] + np.float32(1e-30)
        members[0] /= members[0].sum(axis=0)
        answers.append(members.reshape(3, tree.classes, -1, n))

    chances = [np.array([of_labels(own, reports.labels) for own in each]) for each in answers]
    new = np.array([[log_likelihoods(own[:, rows]) for rows in (~gaps, gaps)] for own in chances])
    counts = [(~gaps).sum(), gaps.sum()]
    new[0] -= rent * settled(answers[0][0]) * np.outer(counts, (TRIPLES[:, 1:] > 0).sum(1))
    new[1] -= rent * np.outer(counts, (TRIPLES[:, ::2] > 0).sum(1))  # Gaussians cost least
    evidence = replace(evidence, weights=faded(evidence.weights, n, new))
    averages = [
        (weights[gaps * 1].T.astype(np.float32)[:, None, None] * own).sum(axis=0)
        for weights, own in zip(evidence.best_weights, answers, strict=True)
    ]
    base_rate = plain.base_rate.astype(np.float32)
    rivals = np.array([of_labels(averages[1], reports.labels), base_rate[reports.labels]], float)
    evidence = replace(evidence, rivals=faded(evidence.rivals, n, np.log(rivals + 1e-5).sum(1)))
    doubt, base_rate = evidence.best_doubt.item(), base_rate[:, None, None]
    powers = [power_evidence(own + doubt * (base_rate - own), reports.labels) for own in averages]
    return replace(evidence, sharpness=faded(evidence.sharpness, n, np.array(powers)))


def of_labels(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each row's mean chance of its label. Here and below, shares are [class][draw][row]."""
    return shares[labels, :, np.arange(len(labels))].mean(axis=1)


def power_evidence(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Score each power.

    Draws scatter by the priors' errors too, which always favours a softer answer. So the score
    counts only as far as the answer is settled by the report, and not by the draw.
    """
    logs, found = np.log(shares + np.float32(1e-12)), []
    own = np.take_along_axis(logs, labels[None, None], axis=0)[0]
    for power in POWERS.astype(np.float32):
        chances = np.exp(power * own) / np.exp(power * logs).sum(axis=0)
        found.append(np.log(chances.mean(axis=0) + 1e-5).sum())
    return np.array(found, float) * settled(shares)


def unsettled(shares: np.ndarray) -> float:
    """The share of the answers' variance that lies between draws of the same row."""
    return float(shares.var(axis=1).mean(axis=1).sum() / (shares.var(axis=(1, 2)).sum() + 1e-12))


def settled(shares: np.ndarray) -> float:
    """How far a difference between members on original rows shows in the reports: from 0 to 1."""
    return (1 - unsettled(shares)) ** 4
