"""With adapt_to_drift, a model follows a changing stream and leaves a steady one alone."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_whole, checkerboard, perturb, unseen, waveform

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier
from ppfdt._priors.window import Priors


def adaptive(noise, estimator=PPFDTClassifier, **options):
    return estimator(noise, adapt_to_drift=True, random_state=0, **options)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 0.82),
        ({"max_memory_mb": 0.5}, 0.8),
        ({"method": "threshold"}, 0.78),
        ({"leaf_prediction": "majority"}, 0.7),
        ({"method": "threshold", "splitter": "bst", "leaf_prediction": "majority"}, 0.6),
        ({"estimator": PPFDTForestClassifier, "n_estimators": 3}, 0.82),
    ],
    ids=["default", "capped", "threshold", "majority", "exact", "forest"],
)
def test_an_abrupt_change_is_reported_and_recovered_from(options, least):
    noise, _, W, y = waveform(60_000)
    test = unseen()
    model = adaptive(noise, **options).fit(W, (y + (np.arange(len(y)) >= 35_000)) % 3)
    assert model.score(test.X, (test.y + 1) % 3) > least
    first = model.drift_events_[0]
    assert 35_000 < first.position < 37_000
    assert 33_000 < first.onset <= first.position
    assert_whole(model)


def test_without_the_option_the_old_concept_stays():
    noise, _, W, y = waveform(60_000)
    test = unseen()
    model = PPFDTClassifier(noise).fit(W, (y + (np.arange(len(y)) >= 45_000)) % 3)
    assert model.drift_events_ == []
    assert model.score(test.X, (test.y + 1) % 3) < 0.7


@pytest.mark.parametrize("method", ["restore", "threshold"])
def test_a_gradual_change_is_followed(method):
    noise, _, W, y = waveform(120_000)
    test = unseen()
    changed = np.random.default_rng(0).random(len(y)) < (np.arange(len(y)) - 30_000) / 60_000
    model = adaptive(noise, method=method).fit(W, (y + changed) % 3)
    assert model.score(test.X, (test.y + 1) % 3) > 0.79


def test_a_boundary_that_turns_slowly_is_followed():
    noise = GaussianNoise(0.5)
    X = np.random.default_rng(0).normal(size=(150_000, 2))
    angle = np.linspace(0, np.pi, len(X))
    y = X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) > 0
    assert adaptive(noise).fit(perturb(noise, X), y).score(X[:5000], X[:5000, 0] < 0) > 0.88


@pytest.mark.parametrize("noise", [None, GaussianNoise(0.05)], ids=["plain", "restored"])
def test_a_change_in_one_region_replaces_only_its_subtree(noise):
    X, y = checkerboard(80_000)
    region = X[:, 0] < -0.55
    W = perturb(noise, X) if noise else X
    changed = np.where(region, (y + 1) % 3, y)
    model = adaptive(noise).fit(W[:50_000], y[:50_000])
    model.partial_fit(W[50_000:52_000], changed[50_000:52_000])
    assert model.drift_events_
    assert all(event.depth > 0 for event in model.drift_events_)
    assert model.score(X[~region], y[~region]) > 0.9
    model.partial_fit(W[52_000:], changed[52_000:])
    assert model.score(X[region], changed[region]) > 0.93
    assert_whole(model)


@pytest.mark.parametrize("method", ["restore", "threshold"])
def test_a_steady_stream_raises_no_alarm_and_costs_little(method):
    noise, _, W, y = waveform(120_000)
    test = unseen()
    model = adaptive(noise, method=method).fit(W, y)
    assert model.drift_events_ == []
    steady = PPFDTClassifier(noise, method=method, random_state=0).fit(W, y)
    assert model.score(test.X, test.y) > steady.score(test.X, test.y) - 0.012


def test_draws_cannot_hide_a_change_from_the_detector():
    # Under noise this strong a draw follows its label, so a tree tested on draws stays right.
    noise, _, W, y = waveform(60_000, snr=0.05)
    y = np.append(y[:40_000], np.random.default_rng(0).permutation(y[40_000:]))
    events = adaptive(noise).fit(W, y).drift_events_
    assert events
    assert 40_000 < events[0].position < 48_000


@pytest.mark.parametrize("oldest", [0, 1234, 15_704])
@pytest.mark.parametrize("is_forgetful", [False, True])
def test_the_priors_next_stop_does_not_depend_on_where_a_batch_ends(oldest, is_forgetful):
    priors = SimpleNamespace(oldest=oldest, labels=range(1365), forgetful=is_forgetful)
    last = oldest + 256 - oldest % 256
    while last < 300_000:
        stop = Priors.next_stop(priors, last)
        assert Priors.next_stop(priors, stop - 1) == stop
        last = stop
