"""Decide how far the prior's answer counts beside the trees'."""

import numpy as np

from ppfdt._core import Grower
from ppfdt._priors.base import Prior
from ppfdt._scoring.predictor import Blend, Predictor
from ppfdt._stream import tuning
from ppfdt._tree.learn import judge_leaves


def choose_blend(prior: Prior, growers: list[Grower], evidence: np.ndarray) -> Blend:
    """The evidence counts the rows held out, and those that the vote put right and put wrong."""
    rows, right, wrong = evidence.tolist()
    tree, signal, covers = growers[0].tree, prior.signal_share, prior.covers_every_class()
    proven = right - wrong > tuning.LEAST_GAIN * rows + 2 * (right + wrong) ** 0.5
    # Strong noise makes a long stream worth as much as a short one.
    is_short = prior.class_rows.sum() * min(2 * signal, 1) ** 2 < tuning.SHORT_STREAM
    on_noisy = signal**4 / 2 if covers else 1
    on_noisy *= on_noisy >= tuning.LEAST_WEIGHT
    factors, settings = np.ones(tree.classes), growers[0].settings
    if settings.class_weight is not None or settings.adapt_to_drift:
        shift = sum(grower.stream_arrays()["prior_shift"].astype(float) for grower in growers)
        factors = tree.arrays().class_weights * np.exp(np.clip(shift / len(growers), -30, 30))
    return Blend(
        tuning.VOTE * bool(tree.linear and covers and (proven or is_short)),
        on_noisy,
        max(on_noisy, tuning.WEIGHT_ON_GAPS),
        prior.class_rows + 0.1,
        factors,
    )


def judge(predictor: Predictor, prior: Prior, growers: list[Grower], position: int) -> np.ndarray:
    """Test the leaves and the vote on rows that none has learnt, and give the new evidence.

    The rows are restored without their labels, which a draw would have seen.
    """
    reports, sample, y = prior.unfitted(position, tuning.HOLD_OUT_EVERY)
    rows = predictor.expected_originals(reports, sample)
    rows[np.isinf(rows)] = np.nan
    shares = predictor.tree_probabilities(rows, False)
    before = shares.argmax(axis=1) == y
    prior.frozen.vote(rows, predictor.bounds, predictor.blend.log_priors, tuning.VOTE, shares)
    after = shares.argmax(axis=1) == y
    for grower in growers:
        judge_leaves(grower, rows, y)
    return np.array([len(y), (after & ~before).sum(), (before & ~after).sum()])
