"""Rows with weights."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from support import assert_same, checkerboard, nodes, outline, perturb

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, SampledDPNoise, merge
from ppfdt._learning.weight_scale import truncated_mean
from ppfdt.integrations import river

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


def new_model(name):
    return clone(MODELS[name]).set_params(random_state=0, max_memory_mb=1)


def reports(model, X):
    return perturb(model.noise, X) if model.noise else X


@pytest.mark.parametrize("name", MODELS)
def test_weights_decide_between_rows_that_disagree(name):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (20_000, 2))
    trusted = random.random(20_000) < 0.3
    y = (X[:, 0] > 0) == trusted
    model = new_model(name)
    model.fit(reports(model, X), y, np.where(trusted, 1, 0.05))
    assert model.score(X, X[:, 0] > 0) > 0.85
    clear = X[:, 0] > 0.5  # there the trusted rows hold 0.3 / (0.3 + 0.7 * 0.05) of the weight
    assert model.predict_proba(X[clear])[:, 1].mean() == pytest.approx(0.896, abs=0.08)


@pytest.mark.parametrize("name", MODELS)
def test_the_unit_of_weight_and_rows_of_no_weight_change_nothing(name):
    X, y = checkerboard(9000)
    model = new_model(name)
    W = reports(model, X)
    kept = np.arange(len(y)) % 5 != 1
    weighted = clone(model).fit(W, y, kept / 1024)
    np.testing.assert_array_equal(
        weighted.predict_proba(X), model.fit(W[kept], y[kept]).predict_proba(X)
    )
    assert weighted.n_samples_seen_ == kept.sum()


@pytest.mark.parametrize("name", MODELS)
def test_weighted_rows_give_one_model_whatever_the_batches_and_saves(name):
    X, y = checkerboard(9000)
    model = new_model(name)
    W = reports(model, X)
    weights = np.random.default_rng(0).exponential(size=len(y)).round(1)
    weights[3000:4000] = 0
    whole = clone(model).partial_fit(W, y, [0, 1, 2], sample_weight=weights)
    for rows in np.split(np.arange(len(y)), [5, 3000, 4000, 8500]):
        model.partial_fit(W[rows], y[rows], [0, 1, 2], sample_weight=weights[rows])
        model = pickle.loads(pickle.dumps(model))
    assert_same(whole, model, X[:500])


def test_whole_weights_near_the_first_ones_count_as_repeated_rows():
    X, y = checkerboard(6000)
    weights = np.where(np.arange(len(y)) < 1024, 1, (np.arange(len(y)) % 3 == 0) + 1)
    weighted = PPFDTClassifier.paper(None, max_depth=0).fit(X, y, weights)
    assert outline(weighted) == {"": np.bincount(y, weights).tolist()}
    unchecked = PPFDTClassifier.paper(None, grace_period=10**6).fit(X, y, weights)
    assert nodes(unchecked)["growth"]["rows"] == [weights.sum()]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("position", "weight"), [(5, 1e4), (5, 1e50), (6000, 1e7)])
def test_one_heavy_row_does_not_stop_the_others_being_learnt(name, position, weight):
    X, y = checkerboard(12_000)
    model = new_model(name)
    weights = np.ones(12_000)
    W = reports(model, X)
    weights[position] = weight
    even = clone(model).fit(W, y).score(X, y)
    assert model.fit(W, y, weights).score(X, y) > even - 0.05


@pytest.mark.parametrize("name", ["plain", "majority", "paper", "restored", "sampled", "forest"])
@pytest.mark.parametrize("growth", ["step", "steady"])
def test_heavy_rows_outweigh_the_many_before_them(name, growth):
    random = np.random.default_rng(0)
    model = new_model(name)
    X = random.uniform(-1, 1, (20_000, 2))
    is_late = np.arange(20_000) >= 15_000
    weights = np.where(is_late, 1e4, 1) if growth == "step" else 1.002 ** np.arange(20_000)
    model.partial_fit(reports(model, X), (X[:, 0] > 0) == is_late, sample_weight=weights)
    assert model.score(X, X[:, 0] > 0) > 0.85


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_few_late_heavy_rows_count_in_full(method):
    random = np.random.default_rng(1)
    X = random.normal(size=(40_000, 2))
    y = random.random(40_000) < 0.1
    weights = np.ones(40_000)
    y[20_000::100] = True
    weights[20_000::100] = 1000
    model = getattr(PPFDTClassifier(random_state=0), method)(X, y, sample_weight=weights)
    mean_probability = model.predict_proba(X)[:, 1].mean()
    assert mean_probability == pytest.approx(np.average(y, weights=weights), abs=0.12)


@pytest.mark.parametrize("name", MODELS)
def test_a_unit_that_moves_does_so_whatever_the_batches_and_saves(name):
    X, y = checkerboard(9000)
    model = new_model(name)
    W = reports(model, X)
    weights = np.repeat([1.0, 300, 0.01], [3000, 500, 5500])
    whole = clone(model).partial_fit(W, y, [0, 1, 2], sample_weight=weights)
    for rows in np.split(np.arange(len(y)), [2000, 3001, 3040, 3333, 8000]):
        batch_weights = None if (weights[rows] == 1).all() else weights[rows]
        model = pickle.loads(
            pickle.dumps(
                model.partial_fit(W[rows], y[rows], [0, 1, 2], sample_weight=batch_weights)
            )
        )
    assert_same(whole, model, X[:500])


@pytest.mark.parametrize("seed", range(20))
def test_the_truncated_mean_is_the_mean_of_what_it_truncates(seed):
    random = np.random.default_rng(seed)
    weights = random.pareto(random.uniform(0.1, 3), random.integers(2, 500))
    mean = truncated_mean(weights)
    assert mean == pytest.approx(np.minimum(weights, np.sqrt(len(weights)) * mean).mean())
    assert np.median(weights) / 3 < mean <= weights.mean() * (1 + 1e-12)


def test_first_batches_without_weight_are_left_out_but_declare_the_classes():
    X, y = checkerboard(60)
    weights = np.r_[0, 0, np.ones(58)]
    model = PPFDTClassifier()
    for i in range(60):
        model.partial_fit(X[[i]], y[[i]], None if i else range(5), sample_weight=weights[[i]])
    assert_same(model, PPFDTClassifier().partial_fit(X, y, range(5), sample_weight=weights), X)
    with pytest.raises(ValueError, match="Every weight is zero"):
        PPFDTClassifier().fit(X, y, 0)


@pytest.mark.parametrize("joined_by", ["partial_fit", "merge"])
def test_weights_decide_between_owners(joined_by):
    X = np.random.default_rng(0).normal(size=(6000, 2))
    y = X[:, 0] > 0
    other = GaussianNoise(0.6)
    light = perturb(other, X[2000:]), ~y[2000:]
    model = new_model("restored").partial_fit(perturb(NOISE, X[:2000]), y[:2000], sample_weight=5)
    if joined_by == "merge":
        model = merge([model, PPFDTClassifier(other).fit(*light, sample_weight=0.01)])
    else:
        model.partial_fit(*light, noise=other, sample_weight=0.01)
    assert pickle.loads(pickle.dumps(model)).score(X, y) > 0.95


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
    probabilities = [[model.predict_proba_one(row)[k] for k in range(3)] for row in rows[:200]]
    expected = PPFDTClassifier(random_state=0).fit(X, y, weights).predict_proba(X[:200])
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["plain", "restored"])
def test_weights_that_balance_a_rare_class_rank_it_as_class_weights_do(name):
    random = np.random.default_rng(1)
    model = new_model(name)
    X = random.normal(size=(60_000, 3))
    y = random.logistic(size=len(X)) < 1.5 * X[:, 0] - 6
    W = reports(model, X)[:30_000]
    known = y[:30_000]
    weights = np.where(y, 150, 1)[:30_000]
    by_class = clone(model).set_params(class_weight={True: 150}).fit(W, known)
    auc, expected = (
        roc_auc_score(y[30_000:], fitted.predict_proba(X[30_000:])[:, 1])
        for fitted in (model.fit(W, known, weights), by_class)
    )
    assert auc > expected - 0.02


def test_light_rows_raise_no_alarm():
    X, y = checkerboard(20_000)
    is_light = np.arange(len(y)) >= 10_000
    model = new_model("drift").partial_fit(X, (y + is_light) % 3, sample_weight=0.0001**is_light)
    assert not model.drift_events_
    assert model.score(X, y) > 0.9
