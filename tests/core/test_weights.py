"""Rows with weights."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, SampledDPNoise
from ppfdt.integrations import river

from .support import assert_same, checkerboard, outline, perturb

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE = GaussianNoise(0.2)
MODELS = {
    "plain": PPFDTClassifier(),
    "majority": PPFDTClassifier(leaf_prediction="majority"),
    "paper": PPFDTClassifier.paper(NOISE),
    "restored": PPFDTClassifier(NOISE),
    "sampled": PPFDTClassifier(SampledDPNoise(4, (-1, 1))),
    "drift": PPFDTClassifier(adapt_to_drift=True),
    "forest": PPFDTForestClassifier(None, 3),
}


def made(name):
    return clone(MODELS[name]).set_params(random_state=0, max_memory_mb=1)


def reports(model, X):
    return perturb(model.noise, X) if model.noise else X


@pytest.mark.parametrize("name", MODELS)
def test_weights_decide_between_rows_that_disagree(name):
    random = np.random.default_rng(0)
    X, trusted = random.uniform(-1, 1, (20_000, 2)), random.random(20_000) < 0.3
    y, model = (X[:, 0] > 0) == trusted, made(name)
    model.fit(reports(model, X), y, np.where(trusted, 1, 0.05))
    assert model.score(X, X[:, 0] > 0) > 0.85
    clear = X[:, 0] > 0.5  # there the trusted rows hold 0.3 / (0.3 + 0.7 * 0.05) of the weight
    assert model.predict_proba(X[clear])[:, 1].mean() == pytest.approx(0.896, abs=0.08)


@pytest.mark.parametrize("name", MODELS)
def test_the_unit_of_weight_and_rows_of_no_weight_change_nothing(name):
    (X, y), model = checkerboard(9000), made(name)
    W, kept = reports(model, X), np.arange(len(y)) % 5 != 1
    weighted = clone(model).fit(W, y, kept / 1024)
    np.testing.assert_array_equal(
        weighted.predict_proba(X), model.fit(W[kept], y[kept]).predict_proba(X)
    )
    assert weighted.n_samples_seen_ == kept.sum()


@pytest.mark.parametrize("name", MODELS)
def test_weighted_rows_give_one_model_whatever_the_batches_and_saves(name):
    (X, y), model = checkerboard(9000), made(name)
    W, weights = reports(model, X), np.random.default_rng(0).exponential(size=len(y)).round(1)
    weights[3000:4000] = 0
    whole = clone(model).partial_fit(W, y, [0, 1, 2], sample_weight=weights)
    for rows in np.split(np.arange(len(y)), [5, 3000, 4000, 8500]):
        model.partial_fit(W[rows], y[rows], [0, 1, 2], sample_weight=weights[rows])
        model = pickle.loads(pickle.dumps(model))
    assert_same(whole, model, X[:500])


def test_after_the_start_a_weight_of_three_is_three_rows_to_the_bound():
    X, y = checkerboard(6000)
    weights = np.where(np.arange(len(y)) < 1024, 1, np.arange(len(y)) % 3 + 1)
    weighted = PPFDTClassifier.paper(None).fit(X, y, weights)
    repeated = PPFDTClassifier.paper(None).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.n_leaves_ > 2
    assert outline(weighted) == outline(repeated)


def test_a_weight_far_above_the_first_ones_is_limited_with_a_warning():
    X, y = checkerboard(2000)
    model = made("majority").fit(X, y)
    with pytest.warns(UserWarning, match="at most 64 times"):
        limited = pickle.loads(pickle.dumps(model)).partial_fit(X[:9], y[:9], sample_weight=1e9)
    assert_same(limited, model.partial_fit(X[:9], y[:9], sample_weight=64), X)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "is -1 in row 1"),
        ([1, 1, np.nan], "is nan in row 2"),
        ([np.inf, 1, 1], "is inf in row 0"),
        ([1, 1], r"shape \(2,\), but X has 3 rows"),
        (["a", "b", "c"], "must hold numbers"),
    ],
)
def test_a_bad_weight_is_named_and_no_row_is_learnt(weights, message):
    X, y = checkerboard(50)
    model = PPFDTClassifier().fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X[:3], y[:3], sample_weight=weights)
    assert model.n_samples_seen_ == 50


def test_river_weighs_rows_as_fit_does():
    X, y = checkerboard(3000)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = river.PPFDTClassifier(seed=0)
    rows = [dict(enumerate(row)) for row in X.tolist()]
    for row, label, weight in zip(rows, y.tolist(), weights.tolist(), strict=True):
        model.learn_one(row, label, w=weight)
    found = [[model.predict_proba_one(row)[k] for k in range(3)] for row in rows[:200]]
    expected = PPFDTClassifier(random_state=0).fit(X, y, weights).predict_proba(X[:200])
    np.testing.assert_allclose(found, expected, atol=1e-6)
