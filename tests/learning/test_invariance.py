"""Given the seed, the columns and the classes, a model depends on the sequence of rows alone."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from support import assert_same, assert_whole, behaviour, checkerboard, feed, perturb, with_gaps

from ppfdt import (
    GaussianNoise,
    LaplaceNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    Restorer,
    load,
)
from ppfdt._model_file import to_bytes

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE = GaussianNoise([0.1, 0.1, 0.3, 0])
COMMON = {"random_state": 3, "categorical_features": [3]}
MODELS = {
    "default": PPFDTClassifier(NOISE, random_state=3),
    "no noise": PPFDTClassifier(**COMMON),
    "paper": PPFDTClassifier.paper(NOISE, tau=0.15, random_state=3),
    "exact at the cap": PPFDTClassifier.paper(NOISE, tau=0.15, max_memory_mb=0.3, **COMMON),
    "threshold": PPFDTClassifier(NOISE, method="threshold", class_weight="balanced", **COMMON),
    "at the cap": PPFDTClassifier(NOISE, max_memory_mb=0.15, class_weight="balanced", **COMMON),
    "drift": PPFDTClassifier(LaplaceNoise([0.07, 0.07, 0.2, 0]), adapt_to_drift=True, **COMMON),
    "drift, no noise": PPFDTClassifier(adapt_to_drift=True, max_memory_mb=0.1, random_state=3),
    "forest": PPFDTForestClassifier(NOISE, 3, max_memory_mb=2, **COMMON),
    "forest, drift": PPFDTForestClassifier(
        NOISE, 2, adapt_to_drift=True, max_memory_mb=1, random_state=3
    ),
    "forest, no noise": PPFDTForestClassifier(None, 3, adapt_to_drift=True, **COMMON),
}


def make_stream():
    """Gaps, a change of concept, a late class and late categories, past every periodic trigger."""
    X, y = checkerboard(40_000, features=4)
    X[:, 3] = np.floor((X[:, 3] + 1) * np.linspace(1, 4, len(X)))
    y[25_000:] = (y[25_000:] + 1) % 3
    y[19_000:][X[19_000:, 3] == 4] = 3
    W = perturb(NOISE, X)
    W[::3] = with_gaps(W[::3], 0.02 * (np.arange(len(W[::3])) // 500 % 2)[:, None])
    return W, y


W, Y = make_stream()
PROBES = W[::97]


@pytest.fixture(scope="module", params=MODELS)
def whole(request):
    """A model that learnt the stream in one call."""
    model = clone(MODELS[request.param]).partial_fit(W, Y, classes=np.unique(Y))
    assert_whole(model)
    assert model.n_leaves_ > 2
    assert bool(model.drift_events_) == model.adapt_to_drift
    return model


def assert_identical(first, second):
    assert_same(first, second, PROBES)
    assert pickle.dumps(first) == pickle.dumps(second)


def test_fit_answers_as_the_stream_does(whole):
    in_order = clone(whole).set_params(shuffle=False)
    fitted, streamed = (behaviour(model, PROBES) for model in (in_order.fit(W, Y), whole))
    assert fitted.pop("sizes")[:2] == streamed.pop("sizes")[:2]  # but it keeps no rows in memory
    np.testing.assert_equal(fitted, streamed)


def test_batch_sizes_change_nothing(whole):
    assert_identical(whole, feed(clone(whole), W, Y, [1, 1, 7, 199, 1000, 63, 64, 129, 2048]))


def test_threads_saves_and_predictions_in_between_change_nothing(whole, tmp_path):
    def reload_and_ask(model):  # in this order, since loading could undo what a prediction did
        model.save(tmp_path / "model.ppfdt")
        model = load(tmp_path / "model.ppfdt").set_params(n_jobs=3)
        model.predict(PROBES)
        model.predict_proba(PROBES, perturbed=True)
        return model

    sizes = [3, 777, 20, 5001, 11_000]
    threaded = feed(clone(whole).set_params(n_jobs=3), W, Y, sizes, reload_and_ask)
    assert_same(whole, threaded, PROBES)
    assert to_bytes(threaded._learner) == to_bytes(whole._learner)


@pytest.mark.parametrize("name", ["default", "no noise", "drift", "forest"])
def test_a_model_in_its_warm_up_depends_on_the_rows_alone(name):
    def ask(model):
        model.predict(PROBES)
        return model

    at_once = feed(clone(MODELS[name]), W[:620], Y[:620], [620])
    assert_same(at_once, feed(clone(at_once), W[:620], Y[:620], [1, 290, 299, 13], ask), PROBES)


def test_a_deep_copy_learns_on_its_own():
    model = feed(clone(MODELS["no noise"]), W[:5000], Y[:5000], [5000])
    before = model.predict_proba(PROBES)
    twin = copy.deepcopy(model)
    twin.partial_fit(W[5000:9000], Y[5000:9000])
    np.testing.assert_array_equal(model.predict_proba(PROBES), before)
    assert_same(model.partial_fit(W[5000:9000], Y[5000:9000]), twin, PROBES)


def test_fit_starts_afresh():
    model = clone(MODELS["default"]).fit(W[5000:8000], Y[5000:8000] + 5).fit(W[:2000], Y[:2000])
    assert_same(model, clone(model).fit(W[:2000], Y[:2000]), PROBES)


@pytest.mark.parametrize(
    "seed", [lambda k: k, np.random.default_rng, np.random.RandomState], ids=["int", "new", "old"]
)
def test_the_seed_decides_the_draws(seed):
    first, again, other = (
        PPFDTClassifier(NOISE, random_state=seed(k)).fit(W[:500], Y[:500]).predict_proba(PROBES)
        for k in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_draws_are_independent_of_noise_made_with_the_same_seed():
    noise = GaussianNoise(1.0)
    X = np.random.default_rng(1).normal(size=(20_000, 2))
    noisy = perturb(noise, X, seed=0)
    draws, _ = Restorer(noise, random_state=0).fit_resample(noisy, np.zeros(len(X), int))
    chance = draws - noisy / 2  # the posterior mean is half the noisy value
    added = noisy - X
    assert np.abs(np.corrcoef(chance.T, added.T)[:2, 2:]).max() < 0.04
    assert abs(np.corrcoef(chance[1:, 0], chance[:-1, 0])[0, 1]) < 0.04
