"""The rows held out, what is judged on them, and the end of the vote."""

import numpy as np
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt._stream import blend, tuning
from ppfdt.explain import summary

from .support import checkerboard, engine, grower, nodes, perturb, predictor, waveform

WARM_UP = 16_384


def test_trees_skip_exactly_the_rows_that_are_held_out():
    noise, _, W, y = waveform(40_000)
    model = PPFDTClassifier(noise, random_state=0).fit(W[:WARM_UP], y[:WARM_UP])
    before = grower(model).stream_arrays()["class_totals"].copy()
    model.partial_fit(W[WARM_UP:], y[WARM_UP:])
    learnt = np.delete(y[WARM_UP:], np.s_[:: tuning.HOLD_OUT_EVERY])
    assert (grower(model).stream_arrays()["class_totals"] - before == np.bincount(learnt)).all()


def test_rows_are_judged_once_and_without_their_labels(monkeypatch):
    noise, _, W, y = waveform(40_000)
    judged = []
    monkeypatch.setattr(blend, "judge_leaves", lambda _, *rows: judged.append(rows))
    relabelled = y.copy()
    relabelled[WARM_UP :: tuning.HOLD_OUT_EVERY] = 0
    for labels in (y, relabelled):
        PPFDTClassifier(noise, random_state=0).fit(W, labels)
    (rows, labels), (same_rows, zeros) = judged
    np.testing.assert_array_equal(labels, y[WARM_UP : 2 * WARM_UP : tuning.HOLD_OUT_EVERY])
    assert not zeros.any()
    np.testing.assert_allclose(rows, same_rows, atol=0.1)  # only the class priors differ a little


def test_a_leaf_whose_model_loses_to_its_majority_answers_by_majority():
    noise, _, W, y = waveform(40_000)
    y = np.where(np.arange(len(y)) % 2, y, 0)  # class 0 is the majority
    model = PPFDTClassifier(noise, max_depth=0, random_state=0).fit(W[:32_000], y[:32_000])
    assert summary(model).linear_leaves == 1
    for name in ("weights", "iterates"):
        nodes(model)[name][0, 0, W.shape[1]] = -1e4  # the model never says class 0
    assert summary(model.partial_fit(W[32_000:], y[32_000:])).linear_leaves == 0


@pytest.mark.parametrize(("max_depth", "goes_on"), [(None, False), (0, True)])
def test_after_a_long_stream_the_mixture_votes_only_if_that_has_helped(max_depth, goes_on):
    noise, (X, y) = GaussianNoise(0.05), checkerboard(300_000)
    model = PPFDTClassifier(noise, max_depth=max_depth, random_state=0)
    W, short = perturb(noise, X), tuning.SHORT_STREAM - 1
    assert summary(model.fit(W[:short], y[:short])).mixture_votes
    assert summary(model.partial_fit(W[short:], y[short:])).mixture_votes == goes_on
    assert engine(model).evidence[0] > 0
    alone = predictor(model).tree_probabilities(X[:100], False)
    assert (model.predict_proba(X[:100]) != alone).any() == goes_on
