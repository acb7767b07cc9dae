"""Inputs that have broken other tree libraries."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import recall_score
from support import (
    EAGER,
    assert_probabilities,
    assert_same,
    assert_whole,
    checkerboard,
    feed,
    nodes,
    perturb,
    waveform,
    with_gaps,
)

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, load

TREES = {
    "default": PPFDTClassifier,
    "majority": partial(PPFDTClassifier, leaf_prediction="majority"),
    "exact": partial(PPFDTClassifier, splitter="bst", leaf_prediction="majority"),
    "forest": partial(PPFDTForestClassifier, n_estimators=2),
}


@pytest.fixture(params=TREES)
def make_model(request):
    return partial(TREES[request.param], random_state=0)


def beside_a_noisy_column(x, noisy):
    """Put x, without noise, after a useless column: with noise on that, the mixture is in play."""
    useless = np.random.default_rng(7).normal(size=len(x))
    noise = GaussianNoise([0.5, 0]) if noisy else None
    return noise, np.column_stack([useless, x])


EITHER_WAY = pytest.mark.parametrize("noisy", [False, True], ids=["plain", "restored"])


@EITHER_WAY
@pytest.mark.parametrize("idle", [np.nan, 0.0, 1.7e9])
def test_an_idle_column_is_ignored_until_it_varies(make_model, noisy, idle):
    random = np.random.default_rng(0)
    n = 20_000
    y = random.integers(2, size=2 * n)
    x = np.nan_to_num(idle) + 1 + y + random.uniform(0, 0.9, 2 * n)
    noise, X = beside_a_noisy_column(np.append(np.full(n, idle), x[n:]), noisy)
    model = make_model(noise).fit(X[:n], y[:n])
    assert model.feature_importances_[1] == 0
    assert_probabilities(model.predict_proba(X))
    model.partial_fit(X[n:], y[n:])
    assert model.score(X[-2000:], y[-2000:]) > 0.95
    assert model.score(X[-2000:], y[-2000:], perturbed=True) > 0.85


SEPARABLE = {
    "0 and 1e-7": lambda y, u: y * 1e-7,
    "timestamps": lambda y, u: 1.7e9 + y,
    "nanosecond timestamps": lambda y, u: 1.7e18 + 1024.0 * y,
    "a spike": lambda y, u: np.where(np.arange(len(y)) == 3, 1e6, 1 + 0.01 * (y + 0.9 * u)),
    "a late spike": lambda y, u: np.where(np.arange(len(y)) == 2000, 1e30, 1 + y + 0.9 * u),
    "many sentinels": lambda y, u: np.where(u < 0.03, -999_999_999, 1 + 0.01 * (y + 0.9 * u)),
    "near the largest float": lambda y, u: (2.0 * y - 1) * 1.7e308,
    "near the smallest float": lambda y, u: y * 1e-300,
}


@EITHER_WAY
@pytest.mark.parametrize("case", SEPARABLE)
def test_close_or_extreme_values_are_separable(make_model, noisy, case):
    random = np.random.default_rng(0)
    y = random.integers(2, size=4000)
    noise, X = beside_a_noisy_column(SEPARABLE[case](y, random.random(len(y))), noisy)
    model = make_model(noise).fit(X, y)
    assert_probabilities(model.predict_proba(X))
    assert model.score(X, y) > 0.96


@pytest.mark.parametrize("splitter", ["histogram", "bst"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_value_equal_to_a_cut_goes_left(splitter, dtype):
    X = (np.random.default_rng(0).integers(9, size=(2000, 1)) / 10).astype(dtype)
    model = PPFDTClassifier(splitter=splitter, max_depth=1, **EAGER).fit(X, X[:, 0] > 0.35)
    cut = nodes(model)["nodes"]["cuts"][0, 0]
    for row_dtype in (np.float32, np.float64):
        near = np.array([np.nextafter(row_dtype(cut), row_dtype(side)) for side in (-1, cut, 1)])
        rows = np.tile(near, 10)[:, None]
        np.testing.assert_array_equal(model.predict(rows), rows[:, 0].astype(float) > cut)
    assert nodes(model)["counts"][1:].tolist() == [[(X < 0.35).sum(), 0], [0, (X > 0.35).sum()]]


@EITHER_WAY
@pytest.mark.parametrize("make_model", [TREES["default"], TREES["forest"]])
def test_wide_rows_far_from_the_data_have_finite_probabilities(make_model, noisy):
    random = np.random.default_rng(0)
    y = random.integers(3, size=400)
    X = random.normal(size=(400, 200)) + y[:, None]
    model = make_model(GaussianNoise(0.5) if noisy else None).fit(X, y)
    for rows in (X, X * 1e6, np.sign(X) * 1.7e308, with_gaps(X[:50], 0.5), X[:5] * np.nan):
        assert_probabilities(model.predict_proba(rows))
        assert_probabilities(model.predict_proba(rows, perturbed=True))


@EITHER_WAY
@pytest.mark.parametrize("n", [1, 2, 30])
def test_classes_not_yet_seen_have_a_small_probability(make_model, noisy, n):
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = make_model(GaussianNoise(0.5) if noisy else None)
    model.partial_fit(X[:n], ["b"] * n, classes=["c", "a", "b"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    for perturbed in (False, True):
        assert_probabilities(model.predict_proba(X, perturbed=perturbed))
        assert set(model.predict(X, perturbed=perturbed)) == {"b"}


@EITHER_WAY
def test_a_single_class(make_model, noisy):
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = make_model(GaussianNoise(0.5) if noisy else None, tau=0).fit(X, [7] * 500)
    assert model.predict(X[:2]).tolist() == [7, 7]
    np.testing.assert_allclose(model.predict_proba(X, perturbed=True), 1)
    assert not model.feature_importances_.any()


@pytest.mark.parametrize("method", ["restore", "threshold"])
def test_a_stream_sorted_by_class_keeps_every_class(method):
    noise, X, W, y = waveform(60_000)
    order = np.argsort(y, kind="stable")
    model = feed(PPFDTClassifier(noise, method=method), W[order], y[order], [5000])
    assert model.classes_.tolist() == [0, 1, 2]
    assert_probabilities(model.predict_proba(X[:1000]))
    if method == "restore":  # without a mixture, the first class is forgotten
        assert recall_score(y[:3000], model.predict(X[:3000]), average=None).min() > 0.2
    assert_whole(model)


@pytest.mark.parametrize(
    "classes",
    [["no", "yes"], [False, True], [-7, 2**40], [1.0, 3.0], [b"a", b"b"], ["", "naïve \x1b"]],
    ids=str,
)
def test_labels_come_back_as_they_went_in(classes):
    X, y = checkerboard(3000)
    y = np.array(classes)[(y > 0).astype(int)]
    for labels in (y, y.tolist(), y.astype(object)):
        model = PPFDTClassifier().fit(X, labels)
        assert model.classes_.tolist() == classes
        assert model.score(X, labels) == np.mean(model.predict(X) == y) > 0.7


def test_a_very_deep_tree_is_fitted_scored_saved_and_pickled(tmp_path):
    X = np.arange(24_000.0)[:, None]
    y = np.arange(len(X)) // 2 % 2
    model = PPFDTClassifier.paper(grace_period=4, **EAGER).fit(X, y)
    assert nodes(model)["history"]["depth"].max() > 5000
    model.save(tmp_path / "deep.ppfdt")
    assert_same(model, load(tmp_path / "deep.ppfdt"), X[::50])
    assert_same(model, pickle.loads(pickle.dumps(model)), X[::50])
    assert model.feature_importances_.tolist() == [1]


@pytest.mark.parametrize("splitter", ["histogram", "bst"])
class TestMissingValues:
    @pytest.mark.parametrize("side", [False, True])
    def test_they_go_where_they_did_best_in_training(self, splitter, side):
        X = np.random.default_rng(0).normal(size=(2000, 1))
        y = X[:, 0] > 0.5
        X[::10] = np.nan
        y[::10] = side
        model = PPFDTClassifier(splitter=splitter, max_depth=1, **EAGER).fit(X, y)
        assert model.predict([[np.nan], [-1], [2]]).tolist() == [side, False, True]

    @pytest.mark.parametrize("cut", [-0.7, 0.7])
    def test_if_there_were_none_they_go_with_most_rows(self, splitter, cut):
        X = np.random.default_rng(0).normal(size=(2000, 1))
        model = PPFDTClassifier(splitter=splitter, max_depth=1, **EAGER).fit(X, X[:, 0] > cut)
        assert model.predict([[np.nan]]).tolist() == [cut < 0]

    @pytest.mark.parametrize("spread", [0, 1])
    @pytest.mark.parametrize("method", ["restore", "threshold"])
    def test_being_missing_can_be_all_that_matters(self, splitter, spread, method):
        random = np.random.default_rng(0)
        noise = GaussianNoise(0.5 * spread)
        y = random.random(4000) < 0.3
        X = np.where(y, np.nan, 5 + spread * random.normal(size=len(y)))[:, None]
        model = PPFDTClassifier(noise, method=method, splitter=splitter, random_state=0)
        W = perturb(noise, X)
        model.fit(W, y)
        assert model.score(X, y) > 0.98
        assert model.score(W, y, perturbed=True) > 0.98


@pytest.mark.parametrize("values", [2, 1000])
def test_parity_is_learnt_though_no_first_split_gains(make_model, values):
    X = np.random.default_rng(0).integers(values, size=(60_000, 2))
    y = (values / 2 <= X).sum(axis=1) % 2
    assert make_model().fit(X, y).score(X, y) > 0.9
