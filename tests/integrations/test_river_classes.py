"""Classes that first appear after the warm-up."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ppfdt
from ppfdt import GaussianNoise

pytest.importorskip("river")
from ppfdt.integrations.river import PPFDTClassifier


def blobs(labels, seed=0):
    """One cloud per class, 4 deviations from the next, and a column of text that says nothing."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(labels)
    X = pd.DataFrame(
        rng.normal(size=(len(y), 2)) + 4 * np.c_[y % 3, y // 3], columns=["east", "north"]
    )
    return X.assign(tag=rng.choice(["p", "q"], len(y))), pd.Series(y)


def stream(*phases):
    parts = [blobs(np.resize(classes, rows), rows) for classes, rows in phases]
    return tuple(pd.concat(pieces, ignore_index=True) for pieces in zip(*parts, strict=True))


@pytest.mark.parametrize("splitter", ["histogram", "bst"])
def test_the_tree_is_the_one_that_declared_classes_would_give(splitter):
    # Under Gini the Hoeffding bound does not depend on the number of classes.
    parameters = {"splitter": splitter, "criterion": "gini", "leaf_prediction": "majority"}
    X, y = stream(([0], 1100), ([0, 1], 3000), ([0, 1, 2], 3001), ([0, 1, 2, 3, 4], 9000))
    y = y.map({label: code for code, label in enumerate(y.unique())})
    model = PPFDTClassifier(**parameters)
    model.learn_many(X, y)
    reference = ppfdt.PPFDTClassifier(**parameters, shuffle=False).fit(X, y)
    assert reference.n_leaves_ >= 5
    np.testing.assert_array_equal(model.predict_proba_many(X), reference.predict_proba(X))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"splitter": "bst"},
        {"adapt_to_drift": True},
        {"class_weight": "balanced"},
        {"noise": GaussianNoise(0.5), "max_memory_mb": 2},
        {"noise": GaussianNoise(0.5), "max_memory_mb": 2, "adapt_to_drift": True},
    ],
    ids=str,
)
def test_a_new_class_is_learnt_and_the_old_ones_are_kept(parameters):
    model = PPFDTClassifier(seed=0, **parameters)
    model.learn_many(*blobs(np.resize([1, 2, 3], 20_000)))  # more than the warm-up holds
    old = blobs(np.resize([1, 2, 3], 1000), 1)
    new = blobs(np.zeros(300, int), 2)
    before = model.predict_many(old[0])
    shares = model.predict_proba_many(old[0])

    model.learn_one({"east": 0.0, "north": 0.0}, 0)
    assert list(model.predict_proba_one({})) == [1, 2, 3, 0]
    assert (model.predict_many(old[0]) == before).mean() > 0.9
    if "class_weight" not in parameters:  # which makes much of a class with one row
        assert np.abs(model.predict_proba_many(old[0])[[1, 2, 3]] - shares).mean(axis=None) < 0.005

    X, y = blobs(np.resize([0, 1, 2, 3], 10_000), 3)
    resumed = pickle.loads(pickle.dumps(model))
    for classifier in (model, resumed):
        classifier.learn_many(X, y)
    assert (model.predict_many(old[0]) == old[1]).mean() > 0.9
    assert (model.predict_many(new[0]) == 0).mean() > 0.85
    assert resumed.predict_proba_many(X).equals(model.predict_proba_many(X))


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_memory_mb": 0.15},
        {"max_memory_mb": 0.15, "splitter": "bst"},
        {"max_memory_mb": 0.5, "noise": GaussianNoise(0.5)},
    ],
    ids=str,
)
def test_a_full_model_stays_under_its_cap_until_a_class_cannot_fit(parameters):
    model = PPFDTClassifier(seed=0, tau=1.0, grace_period=20, leaf_prediction="majority")
    model = model.clone(parameters)
    X, y = blobs(np.resize(range(9), 60_000))
    model.learn_many(X, y)
    learner = model._stream.learner
    leaves = learner.engine.freeze().n_leaves()
    cap = parameters["max_memory_mb"] * 2**20

    def add_classes():
        for label in range(9, 1000):
            model.learn_one({"east": -9.0, "north": -9.0}, label)
            assert model._stream.learner.memory_bytes() <= cap
            if label % 16 == 0:
                pickle.loads(pickle.dumps(model))  # which checks every index in the tree
                model.learn_many(X[:300], y[:300])
            if label == 20:
                assert (model.predict_many(X[:2000]) == y[:2000]).mean() > 0.8

    with pytest.raises(ValueError, match="max_memory_mb"):
        add_classes()
    assert model._stream.learner.engine.freeze().n_leaves() < leaves
    model.learn_many(X[:300], y[:300])
    assert len(model.predict_proba_one({})) > 20
