"""Classes, columns and categories that first appear in the middle of a stream."""

import json
import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone
from support import assert_same, assert_whole, engine

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier, explain, load, merge
from ppfdt._input import rare
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._learning.settings import resolve
from ppfdt._model_file import to_bytes
from ppfdt.integrations.onnx import to_onnx

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE = GaussianNoise({"a": 0.1, "b": 0.1, "number": 0.1})
SMALL = {"max_memory_mb": 0.4, "random_state": 0}  # the cap keeps the warm-up short
DRIFT = {"adapt_to_drift": True, "random_state": 0}
MODELS = {
    "plain": PPFDTClassifier(**SMALL),
    "noise": PPFDTClassifier(NOISE, **SMALL),
    "paper": PPFDTClassifier.paper(NOISE, tau=0.3, random_state=0),
    "drift": PPFDTClassifier(class_weight="balanced", **DRIFT),
    "forest": PPFDTForestClassifier(None, 2, **SMALL),
    "forest, noise, drift": PPFDTForestClassifier(NOISE, 2, max_memory_mb=1, **DRIFT),
}


def make_stream(n=9000):
    """Each late column alone tells one late class, which sorts before the first two."""
    random = np.random.default_rng(0)
    position = np.arange(n)
    X = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    X["text"] = pd.Series(random.choice(["p", "q", "r"], n), dtype=object).where(
        position >= 2500, None
    )
    X["number"] = np.where(position >= 3000, random.choice([990, 1000, 1010], n), np.nan)
    X["number"] += random.normal(size=n)
    X["shop"] = random.integers(0, 60, n).astype(str)
    y = np.where(X["a"] > 0, "y", "z").astype(object)
    y[(X["text"] == "q") & (position > 2600)] = "by text"
    y[X["number"] > 1005] = "by number"
    return X, y


X, Y = make_stream()
PROBES = X[::41]


def stream(model, X, y, stops, between=lambda model: model, weights=None):
    """As read_csv does, give a chunk's column of gaps the type of numbers."""
    for start, stop in zip([0, *stops], [*stops, len(y)], strict=True):
        rows = X[start:stop]
        batch_weights = None if weights is None else weights[start:stop]
        rows = rows.astype(dict.fromkeys(rows.columns[rows.isna().all()], float))
        model = between(model.partial_fit(rows, y[start:stop], sample_weight=batch_weights))
    return model


def by_onnx(model, X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString(), options)
    facts = session.get_modelmeta().custom_metadata_map
    feeds = {
        "X": X[json.loads(facts["X"])].to_numpy(float),
        "text": X[json.loads(facts["text"])].fillna("").to_numpy(object),
    }
    return session.run(["probabilities"], feeds)[0]


@pytest.fixture(scope="module", params=MODELS)
def whole(request):
    return clone(MODELS[request.param]).partial_fit(X, Y)


def test_late_classes_and_columns_are_learnt(whole):
    assert whole._learner.budget.warm_up < 2500
    assert whole.classes_.tolist() == ["by number", "by text", "y", "z"]
    assert whole.score(X[-1000:], Y[-1000:]) > 0.9
    assert_whole(whole)


def test_batches_saves_and_pickles_change_nothing(whole, tmp_path):
    def reload(model):
        model.predict(PROBES)
        model.save(tmp_path / "model")
        return pickle.loads(pickle.dumps(load(tmp_path / "model")))

    cut = stream(clone(whole), X, Y, [1, 2400, 2501, 3001, 3010, 3100, 5000], reload)
    assert_same(whole, cut, PROBES)
    assert to_bytes(cut._learner) == to_bytes(whole._learner)


def test_a_widened_model_is_saved_explained_and_exported(whole, tmp_path):
    expected = whole.predict_proba(PROBES)
    whole.save(tmp_path / "model", scoring_only=True)
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(PROBES), expected)
    np.testing.assert_allclose(by_onnx(whole, PROBES), expected, atol=1e-4)
    row = X[Y == "by text"][-1:]
    assert whole.predict(row)[0] in str(explain.decision_path(whole, row))
    assert "by number" in explain.to_text(whole) + str(explain.summary(whole))


def test_weighted_rows_may_bring_something_new():
    weights = np.random.default_rng(0).choice([0, 0.5, 3], len(Y))
    first, second = (
        stream(clone(MODELS["plain"]), X, Y, stops, weights=weights) for stops in ([], [9, 3004])
    )
    assert to_bytes(first._learner) == to_bytes(second._learner)
    assert first.score(X[-1000:], Y[-1000:]) > 0.8


@pytest.mark.parametrize("value", ["new", 7.0])
def test_widening_keeps_what_squares_and_effects_have_learnt(value, monkeypatch):
    # Only a tree from a file of format 2 has squares.
    monkeypatch.setattr(
        "ppfdt._learning.stream.resolve", lambda *given: replace(resolve(*given), quadratic=True)
    )
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(4000, 7))).add_prefix("x")
    shops = random.integers(0, 60, 4000)
    y = ((rows**2).sum(axis=1) + 2 * (shops % 2) > 8).to_numpy() + 1
    rows = rows.assign(late=None, shop=shops.astype(str))
    model = PPFDTClassifier(max_memory_mb=1).fit(rows, y)
    old = engine(model)
    assert old.settings.quadratic
    assert old.growers[0].tree.n_effect_rows > 20
    before = model.predict_proba(rows)
    learner = model._learner
    schema = learner.schema.extend(rows[:1].assign(late=value))[0].with_empty([])
    blank = learner.blank(schema, Labels(np.arange(3)))
    model._learner = learner.widen(blank, range(9), np.int32([1, 2]), {7: (0.0, 1.0)})
    after = model.predict_proba(rows)[:, 1:]
    np.testing.assert_allclose(after / after.sum(axis=1, keepdims=True), before, atol=1e-4)


def test_a_late_column_is_not_drowned_by_the_rows_that_lacked_it():
    random = np.random.default_rng(0)
    shops = np.r_[random.integers(0, 4, 20_000), random.integers(0, 8, 2500)]
    one_hot = np.where(shops[:, None] == np.arange(8), 1, np.nan)
    for shuffle in (False, True):
        model = PPFDTClassifier(max_memory_mb=1, shuffle=shuffle, random_state=0)
        assert model.fit(one_hot, shops % 2).score(one_hot[-500:], shops[-500:] % 2) == 1


def test_the_published_algorithm_counts_a_late_column_from_its_first_value():
    rows = np.r_[np.full(2000, np.nan), np.arange(200.0)][:, None]
    y = np.r_[np.zeros(2100, int), np.ones(100, int)]
    model = PPFDTClassifier.paper().partial_fit(rows[:1], y[:1]).partial_fit(rows[1:], y[1:])
    assert model.score(rows, y) == 1


def test_declared_classes_are_closed_even_after_a_save():
    model = PPFDTClassifier().partial_fit(X[:50], Y[:50])
    with pytest.raises(ValueError, match="lacks some that have been learnt"):
        model.partial_fit(X[:50], Y[:50], classes=["y", "w"])
    with pytest.raises(ValueError, match="classes so far are like 'y'"):
        model.partial_fit(X[:1], [1])
    model = pickle.loads(pickle.dumps(model.partial_fit(X[:50], Y[:50], classes=["x", "y", "z"])))
    with pytest.raises(ValueError, match=r"'by text' in row \d+ of y is not among the declared"):
        model.partial_fit(X[2600:2700], Y[2600:2700])
    assert (model.classes_.tolist(), model.n_samples_seen_) == (["x", "y", "z"], 100)


def test_a_batch_whose_classes_cannot_fit_is_refused_whole():
    model = clone(MODELS["plain"]).partial_fit(X[:100], Y[:100])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"max_memory_mb=0\.4 is too small"):
        model.partial_fit(X[2000:5000], np.arange(3000).astype(str))
    assert pickle.dumps(model) == before


def test_each_noise_and_each_merged_model_may_have_its_own_classes_and_columns():
    mixed = PPFDTClassifier(max_memory_mb=2, random_state=0).partial_fit(X[:300], Y[:300])
    mixed.partial_fit(X[4000:4600], Y[4000:4600], noise=NOISE)
    early, late = (PPFDTClassifier().fit(X[rows], Y[rows]) for rows in np.s_[:300, 4000:4600])
    for model in (mixed, merge([early, late])):
        expected = model.predict_proba(PROBES)
        assert expected.shape[1] == 4
        np.testing.assert_array_equal(
            pickle.loads(pickle.dumps(model)).predict_proba(PROBES), expected
        )
        np.testing.assert_allclose(by_onnx(model, PROBES), expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"column 'text' holds text.* it holds numbers"):
        mixed.partial_fit(X[:5].assign(text=1.0), Y[:5])


def test_a_frequent_category_is_learnt_among_endless_identifiers(tmp_path):
    n = 24_000
    random = np.random.default_rng(0)
    ids = np.char.add("id", np.arange(n).astype(str))
    y = random.random(n) < 0.5
    rows = pd.DataFrame({"x": y + random.normal(size=n), "id": ids})
    is_frequent = (np.arange(n) > 12_000) & (random.random(n) < 0.1)
    rows.loc[is_frequent, "id"] = "frequent"
    y[is_frequent] = True
    model = PPFDTClassifier(max_memory_mb=4, random_state=0).partial_fit(rows, y)
    assert len(model._learner.schema.categories[1]) == rare.AT_FIRST_SIGHT + 1
    probes = pd.DataFrame({"x": [-0.5, -0.5, 1.5], "id": ["frequent", "unseen", "unseen"]})
    assert model.predict(probes).tolist() == [True, False, True]
    np.testing.assert_allclose(by_onnx(model, probes), model.predict_proba(probes), atol=1e-4)
    cut = stream(
        clone(model), rows, y, [9000, 12_015], lambda part: pickle.loads(pickle.dumps(part))
    )
    assert to_bytes(cut._learner) == to_bytes(model._learner)


def test_codes_and_counts_stay_bounded_whatever_the_batches(monkeypatch):
    for name, value in {"AT_FIRST_SIGHT": 10, "MAX_CATEGORIES": 20, "MAX_COUNTED": 16}.items():
        monkeypatch.setattr(rare, name, value)
    values = np.random.default_rng(0).zipf(1.3, (3000, 1))
    values[2000::3] = -1
    whole, codes = Schema.infer(values, [0]).extend(values)
    schema = Schema.infer(values[:1], [0])
    parts = []
    for rows in np.array_split(values, 77):
        schema, part = schema.extend(rows)
        parts.append(part)
        assert len(schema.rare.get(0, ())) <= 16
    assert schema == whole
    np.testing.assert_array_equal(np.vstack(parts), codes)
    assert -1 in schema.categories[0]
    assert len(schema.categories[0]) <= 20
