"""One model of several, as it scores, saves, explains and exports."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from support import assert_probabilities, checkerboard, perturb

import ppfdt
from ppfdt import (
    GaussianNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    SampledDPNoise,
    explain,
    merge,
)
from ppfdt._model_file import from_bytes, to_bytes
from ppfdt.integrations.onnx import to_onnx

from .tampering import assemble, mutant, parse

TOWNS = [f"town {k}" for k in range(6)]


def people(n, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"age": random.normal(50, 10, n), "town": random.choice(TOWNS, n)})
    table["flag"] = random.integers(2, size=n)
    risk = (table["age"] - 50) / 5 + 3 * table["town"].isin(TOWNS[::2]) + table["flag"]
    return table, np.select([risk < 0.5, risk < 3.5], ["low", "mid"], "high")


@pytest.fixture(scope="module")
def parts():
    """They differ in noise, column order, the order of categories, and classes."""
    lists = {"town": TOWNS[::-1], "flag": [1, 0]}
    models = [
        PPFDTClassifier(GaussianNoise({"age": 2, "flag": 0.1, "town": 0}), random_state=0),
        PPFDTForestClassifier(n_estimators=2, random_state=0),
        PPFDTClassifier(SampledDPNoise(9, {"age": (25, 75)}, categories=lists), random_state=0),
    ]
    for seed, model in enumerate(models):
        table, y = people(900, seed)
        kept = (y != "high") if seed == 1 else slice(None)
        table = table[kept].iloc[:, np.roll(range(3), seed)]
        model.fit(perturb(model.noise, table) if model.noise else table, y[kept])
    return models


def test_a_merged_model_knows_what_its_parts_do(parts):
    before, (table, y) = list(map(pickle.dumps, parts)), people(2000, 9)
    forest = merge(parts)
    assert list(map(pickle.dumps, parts)) == before
    assert (type(forest), forest.n_estimators, forest.noise) == (PPFDTForestClassifier, 4, None)
    assert forest.classes_.tolist() == ["high", "low", "mid"]
    assert forest.n_samples_seen_ == sum(part.n_samples_seen_ for part in parts)
    assert forest.n_leaves_ == sum(part.n_leaves_ for part in parts)
    assert forest.score(table, y) > max(part.score(table, y) for part in parts) - 0.02 > 0.85
    assert forest.feature_importances_[:2].sum() > 0.8
    nested = merge([merge(parts[:2]), parts[2]])
    np.testing.assert_array_equal(nested.predict_proba(table), forest.predict_proba(table))
    for part in parts:
        np.testing.assert_array_equal(merge([part]).predict_proba(table), part.predict_proba(table))
    with pytest.raises(ValueError, match=r"merged.*cannot learn more"):
        forest.partial_fit(table, y)


def test_it_is_saved_explained_and_exported(parts, tmp_path, monkeypatch):
    forest, (table, _) = merge(parts), people(200, 9)
    table.loc[::7, "age"], table.loc[::5, "town"], table.loc[::9, "flag"] = np.nan, "elsewhere", 5
    expected = forest.predict_proba(table)
    assert_probabilities(expected)
    forest.save(tmp_path / "merged")
    monkeypatch.setattr("ppfdt._owners.tuning.SIGNAL_POWER", 9)  # as a later release might
    loaded = ppfdt.load(tmp_path / "merged")
    np.testing.assert_array_equal(loaded.predict_proba(table), expected)

    session = onnxruntime.InferenceSession(to_onnx(loaded).SerializeToString())
    feed = {"X": table[["age", "flag"]].to_numpy(float), "text": table[["town"]].to_numpy(object)}
    np.testing.assert_allclose(session.run(None, feed)[1], expected, atol=1e-4)

    report = explain.summary(loaded)
    assert sum(part.weight for part in report.parts) == pytest.approx(1)
    assert (report.n_trees, len(report.parts)) == (4, 3)
    for tree in range(4):
        path = explain.decision_path(loaded, table.iloc[1], tree=tree)
        assert path.leaf == loaded.apply(table)[1, tree]
        assert path.probabilities == pytest.approx(expected[1], abs=1e-6)
        total = path.baseline + sum(part.probability for part in path.contributions)
        assert total == pytest.approx(expected[1].max(), abs=1e-6)
        assert f"tree {tree} of 4" in explain.to_text(loaded, tree=tree)


def test_each_model_answers_for_its_own_population():
    (X, y), (test, truth) = checkerboard(3000), checkerboard(2000, seed=1)
    noise = GaussianNoise(0.03)
    parts = [
        PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X[rows]), y[rows])
        for rows in (X[:, 1] < 0.4, X[:, 1] >= 0.4)
    ]
    assert max(part.score(test, truth) for part in parts) < 0.75
    assert merge(parts).score(test, truth) > 0.92
    assert merge(parts).noise == noise


@pytest.mark.parametrize("seed", range(4))
def test_a_class_that_one_small_model_knows_is_not_outvoted(seed):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=3000)
    X = np.eye(3)[y] * 5 + random.normal(size=(3000, 3))
    large, small = np.flatnonzero(y < 2), np.flatnonzero(y > 0)[:300]
    forest = merge(PPFDTClassifier().fit(X[rows], y[rows]) for rows in (large, small))
    assert forest.score(X[y == 2], y[y == 2]) > 0.8
    assert forest.score(X[y < 2], y[y < 2]) > 0.97


def test_models_that_do_not_belong_together_are_refused(monkeypatch):
    monkeypatch.setattr("ppfdt._merge.MAX_TREES", 5)

    def model(X, y=(0, 1)):
        return PPFDTClassifier().fit(pd.DataFrame(X), list(y))

    first = model({"a": [1, 2]})
    for models, error, message in [
        ([], ValueError, "at least one"),
        (first, TypeError, "list of fitted models"),
        ([first, "model.ppfdt"], TypeError, "not a str"),
        ([first, PPFDTClassifier()], NotFittedError, "not fitted"),
        ([first, model({"b": [1, 2]})], ValueError, "not all of them have 'a'"),
        ([first, model({"a": [1, 2], "b": [1, 2]})], ValueError, "1 features and another has 2"),
        ([first, model({"a": ["x", "y"]})], ValueError, "'a' holds text"),
        ([first, model({"a": [1, 2]}, ("no", "yes"))], ValueError, "none in common"),
        (
            [PPFDTForestClassifier(None, 3).fit([[1], [2]], [0, 1])] * 2,
            ValueError,
            "more than 5 trees",
        ),
    ]:
        with pytest.raises(error, match=message):
            merge(models)


def test_a_tampered_file_is_refused_or_still_gives_probabilities(parts):
    data, table = to_bytes(merge(parts[:2])._learner), people(20, 9)[0]
    random, refused = np.random.default_rng(0), 0
    for _ in range(120):
        forest = PPFDTForestClassifier()
        try:
            forest._learner = from_bytes(mutant(data, random))
        except ValueError:
            refused += 1
        else:
            assert_probabilities(forest.predict_proba(table))
    assert 0 < refused < 120
    header, arrays = parse(data)
    with pytest.raises(ValueError, match="a member has members"):
        from_bytes(assemble(header, arrays | {"member0": np.frombuffer(data, np.uint8)}))
