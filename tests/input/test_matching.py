"""Columns are found by name and categories by value, whatever their types."""

import pickle
import warnings
from unicodedata import normalize

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ppfdt import GaussianNoise, LocalDPNoise, Noise, PPFDTClassifier, audit, explain
from ppfdt._input.checks import thread_count
from ppfdt._input.schema import Schema

SCALES = [1000, 1, 1]
NAMES = [
    [0, 1, 2],
    [2, 0, 1],
    [0.5, 1.5, 7.5],
    pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    pd.date_range("2020-01-01", periods=3),
]
COMPOSED, DECOMPOSED = (normalize(form, "Zürich") for form in ("NFC", "NFD"))


def frame(names):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)) * SCALES, columns=names)


@pytest.mark.parametrize("names", NAMES)
def test_noise_follows_names_of_any_type(names):
    X = frame(names)
    turned = X.iloc[:, ::-1]
    noise = Noise.from_json(GaussianNoise.from_snr(X).to_json())
    assert noise.sigma == pytest.approx(SCALES, rel=0.1)
    for table in (turned, turned.set_axis(list(map(str, turned.columns)), axis=1)):
        assert (noise.perturb(table) - table).std().tolist() == pytest.approx(SCALES[::-1], rel=0.2)
    assert (noise.perturb(X.to_numpy()) - X).std().tolist() == pytest.approx(SCALES, rel=0.2)


def test_a_series_of_widths_or_bounds_follows_its_index():
    X = frame([0, 1, 2])
    added = GaussianNoise(X.std()).perturb(X[[2, 1, 0]]) - X
    assert added.std().tolist() == pytest.approx(SCALES, rel=0.2)
    X = frame(["a", "b", "c"])
    noisy = LocalDPNoise(1e4, (X.min(), X.max())).perturb(X[["c", "b", "a"]])
    assert noisy["a"].corr(X["a"]) > 0.99


@pytest.mark.parametrize("names", NAMES)
def test_a_model_follows_names_of_any_type(names):
    X = frame(names)
    y = X.iloc[:, 0] > 0
    noise = GaussianNoise.from_snr(X, 9)
    W = noise.perturb(X, random_state=0)
    turned = X.iloc[:, ::-1]
    model = pickle.loads(pickle.dumps(PPFDTClassifier(noise).fit(W.iloc[:, ::-1], y)))
    assert model.score(X, y) == model.score(turned.to_numpy(), y) > 0.95
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="lacks columns"):
        model.predict(X.set_axis([*X.columns[:2], 99], axis=1))


def test_a_row_is_explained_by_its_numbered_names():
    X = frame([2, 0, 1])
    model = PPFDTClassifier().fit(X, X[2] > 0)
    paths = [explain.decision_path(model, X.iloc[i]) for i in range(20)]
    assert [path.prediction for path in paths] == model.predict(X[:20]).tolist()


def test_columns_with_none_of_the_names_go_by_position():
    X = frame([1, 2, 3])
    model = PPFDTClassifier().fit(X, X[1] > 0)
    for names in (["a", "b", "c"], [0, 1, 2]):
        assert model.score(X.set_axis(names, axis=1), X[1] > 0) > 0.95


def test_a_number_that_is_both_a_position_and_a_name():
    X = pd.DataFrame([[5, 6, 7]], columns=[1, 0, 9])
    with pytest.warns(UserWarning, match="0 is taken as a position, so it means column 1"):
        assert Schema.infer(X, [0]).categories == {0: (5,)}
    assert Schema.infer(X, ["0", 9]).categories == {1: (6,), 2: (7,)}


def test_a_noise_without_names_keeps_its_first_format():
    assert '"version": 1' in GaussianNoise.from_snr(frame(None).to_numpy()).to_json()
    text = GaussianNoise.from_snr(frame([2, 0, 1])).to_json()
    with pytest.raises(ValueError, match="different names"):
        Noise.from_json(text.replace("    2,", "    0,"))


def test_accents_are_one_category_and_case_draws_a_warning():
    X = pd.DataFrame({"town": [DECOMPOSED, "bern", COMPOSED]})
    schema = Schema.infer(X)
    assert schema.encode(X)[:, 0].tolist() == [0, 1, 0]
    with pytest.warns(UserWarning, match="'bern' and 'Bern' are taken as two") as caught:
        assert schema.extend(pd.DataFrame({"town": ["Bern"]}))[1].tolist() == [[2]]
    assert caught[0].filename == __file__
    both = Schema(("town",), 1, {0: (COMPOSED, DECOMPOSED)})  # as the first release learnt them
    assert both.encode(X[::2])[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("values", "listed"),
    [
        (np.float32([0.1, 0.2]), [0.1, 0.2]),
        (np.float16([0.1, 0.2]), [0.1, 0.2]),
        (np.float32([1 / 3, 2 / 3]), [1 / 3, 2 / 3]),
        ([1.0, 1.5], [1, 1.5, None]),
        ([DECOMPOSED, "b"], [COMPOSED, "b"]),
        ([0.0, 1.0], ["0", "1"]),
    ],
)
def test_public_categories_match_by_value(make, values, listed):
    X = make({"c": np.tile(values, 20)})
    noise = LocalDPNoise(1e3, {}, categories={"c": listed})
    assert np.asarray(noise.perturb(X)["c"]).tolist() == listed[:2] * 20
    schema = Schema.infer(X, None, noise._response_columns)
    assert schema.encode(X)[:2, 0].tolist() == [0, 1]


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_intervals_are_categories(make):
    x = np.random.default_rng(0).uniform(0, 3, 900)
    X = make(pd.DataFrame({"band": pd.cut(x, [0, 1, 2, 3]), "zero": 0.0}))
    model = PPFDTClassifier().fit(GaussianNoise(1.0, clear=["band"]).perturb(X), x > 2)
    assert model.score(X, x > 2) == 1
    assert model.predict(pd.DataFrame({"band": ["(2, 3]"], "zero": [0.0]})).tolist() == [True]


def test_text_views_from_polars():
    X = pa.table(pl.DataFrame({"x": np.arange(40.0), "t": ["a", "b", None, "c"] * 10}))
    noise = GaussianNoise(1.0, clear=["t"])
    assert noise.perturb(X)["t"] == X["t"]
    assert audit(X, noise).unprotected == ["t"]


@pytest.mark.parametrize("dtype", [object, float])
def test_a_hard_mask_leaves_no_trace(dtype):
    X = np.ma.array([[1, 0], [2, 1]], dtype, mask=[[1, 0], [0, 1]], hard_mask=True)
    noisy = LocalDPNoise(1, (0, 3), categories={1: [0, 1]}).perturb(X)
    assert type(noisy) is np.ndarray
    assert np.isfinite(noisy.astype(float)).all()


def test_a_weight_for_a_class_that_the_fold_lacks():
    X = np.arange(40.0)[:, None] % 3
    y = np.arange(40) % 2
    shares = [
        PPFDTClassifier(class_weight=weights).fit(X, y).predict_proba(X)
        for weights in ({0: 1, 1: 5}, {0: 1, 1: 5, 2: 3})
    ]
    np.testing.assert_array_equal(*shares)
    with pytest.raises(ValueError, match="class_weight"):  # a misspelt class, as in scikit-learn
        PPFDTClassifier(class_weight={0: 1, "1": 5}).fit(X, y)


def test_every_core_means_those_that_joblib_counts(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 37)
    assert (thread_count(-1), thread_count(-2)) == (37, 36)


@pytest.mark.parametrize(
    ("values", "sigma", "exposed"),
    [
        ([0, 1], 0.2, True),
        ([0, 1], 0.5, False),
        ([-2.5, 2.5], 1, True),
        (range(90), 0.2, True),
        (np.arange(900) * 1.01, 0.001, False),
    ],
)
def test_perturb_warns_once_of_what_rounding_gives_back(values, sigma, exposed):
    X = np.resize(values, (900, 1))
    noise = GaussianNoise(sigma)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        noise.perturb(X), noise.perturb(X)
    assert ["Rounding gives back" in str(warning.message) for warning in caught] == [True] * exposed
