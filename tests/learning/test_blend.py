"""The rows held out, and the blend that is learnt from them. No test here changes the tuning."""

from dataclasses import replace

import numpy as np
import pytest
from support import checkerboard, engine, grower, perturb, waveform

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt._learning import tuning
from ppfdt._learning.sources import blend, draws
from ppfdt._learning.sources.blend import blind_draws
from ppfdt._learning.sources.evidence import (
    COMPLETE,
    NOISY,
    ORIGINAL,
    Evidence,
    faded,
    log_likelihoods,
)
from ppfdt._priors.base import Batch
from ppfdt._priors.gaussian.mixture import GaussianMixture
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt.explain import summary

WARM_UP = WINDOW_ROWS  # under the default memory cap


def test_trees_skip_exactly_the_rows_that_are_held_out():
    noise, _, W, y = waveform(40_000)
    model = PPFDTClassifier(noise, random_state=0).fit(W[:WARM_UP], y[:WARM_UP])
    before = grower(model).stream_arrays()["class_totals"].copy()
    model.partial_fit(W[WARM_UP:], y[WARM_UP:])
    learnt = np.delete(y[WARM_UP:], np.s_[:: tuning.HOLD_OUT_EVERY])
    assert (grower(model).stream_arrays()["class_totals"] - before == np.bincount(learnt)).all()


def test_rows_are_judged_once(monkeypatch):
    noise, _, W, y = waveform(40_000)
    judged = []

    def weigh_members(evidence, priors, class_rows, trees, reports, key):
        judged.append(reports.labels)
        return evidence

    monkeypatch.setattr(draws, "weigh_members", weigh_members)
    PPFDTClassifier(noise, random_state=0).fit(W, y)
    _, after_the_start = judged
    np.testing.assert_array_equal(after_the_start, y[WARM_UP : 2 * WARM_UP : tuning.HOLD_OUT_EVERY])


def test_the_draws_that_judge_a_blend_have_not_seen_the_labels(monkeypatch):
    noise, _, W, y = waveform(3000)
    model = PPFDTClassifier(noise, random_state=0).fit(W, y)
    source = engine(model).source
    priors = source.priors.freeze()
    drawn = []

    def record(*arguments):
        drawn.append(blind_draws(*arguments))
        return drawn[-1]

    monkeypatch.setattr(blend, "blind_draws", record)
    scores = []
    for labels in (y, (y + 1) % 3):
        reports = Batch(W, labels.astype(np.int32), None, source.settings.channel)
        evidence = blend.weigh_members(
            source.evidence, priors, source.priors.fitted_rows, engine(model).trees, reports, 1
        )
        scores.append(evidence.weights)
    assert drawn[0].shape == (tuning.BLIND_DRAWS, *W.shape)
    np.testing.assert_array_equal(*drawn)
    assert not np.array_equal(*scores)  # the labels did reach the evidence


def test_evidence_finds_the_weights_that_made_the_labels():
    noise, _, W, y = waveform(3000)
    priors = engine(PPFDTClassifier(noise, random_state=0).fit(W, y)).source.priors
    evidence = Evidence.initial(priors, has_missing=False, may_vote=True)
    random = np.random.default_rng(0)
    weights = [0.6, 0.1, 0.3]
    n_rows = tuning.JUDGED_ROWS
    for _ in range(25):  # so the prior, the fading and the members' penalty all take part
        members = random.random((3, n_rows)) ** 2
        labels = random.random(n_rows) < weights @ members
        scores = log_likelihoods(np.where(labels, members, 1 - members))
        evidence = replace(evidence, weights=faded(evidence.weights, n_rows, scores))
    for kind in (ORIGINAL, NOISY):
        np.testing.assert_allclose(evidence.best_weights[kind, COMPLETE], weights, atol=0.051)


def test_a_mixture_gets_the_vote_that_a_stump_cannot_earn():
    noise = GaussianNoise(0.05)
    X, y = checkerboard(6000)
    model = PPFDTClassifier(noise, max_depth=0, random_state=0).fit(perturb(noise, X), y)
    assert summary(model).votes["original"]["trees"] <= 0.1
    assert model.score(X, y) > 0.95


def test_members_that_earn_nothing_are_never_asked(monkeypatch):
    noise = GaussianNoise(0.001)
    X = np.random.default_rng(0).uniform(-1, 1, (70_000, 3))
    y = X[:, 0] > 0.3  # one split is exactly right
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    assert not summary(model).mixture_votes
    for kind in (GaussianMixture, HistogramMixture):
        monkeypatch.delattr(kind, "on_originals")
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_gaps_are_summed_over_although_the_stream_had_none(seed):
    random = np.random.default_rng(seed)
    noise = GaussianNoise(0.3)
    y = random.random(20_000) < 0.5
    X = random.normal(np.where(y, 0.75, 0.25)[:, None], 0.1, (len(y), 2))
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    for column in range(2):  # either one alone gives 99.4%
        assert model.score(np.where(np.arange(2) == column, np.nan, X), y) > 0.95


@pytest.mark.parametrize("differs", ["side", "correlation"])
def test_a_costly_mixture_votes_only_if_it_knows_more_than_the_tree(differs):
    random = np.random.default_rng(0)
    noise = GaussianNoise(0.3)
    y = random.integers(2, size=30_000)
    X = random.normal(size=(30_000, 60))
    if differs == "side":  # which one split learns, and a Gaussian cannot
        y = (X[:, 0] > 0) * 1
    else:
        X[:, :30] += np.where(y[:, None], 0.5, -0.5) * X[:, 30:]
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    assert (summary(model).votes["original"].get("gaussian", 0) > 0) == (differs == "correlation")
    assert model.score(X, y) > 0.97
