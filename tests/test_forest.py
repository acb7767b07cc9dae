"""What a forest adds to the tree. The other files hold it to the tree's promises too."""

import inspect

import numpy as np
from support import EAGER, assert_same, checkerboard, nodes, perturb, slow_leaves, unseen, waveform

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier


def test_it_has_the_parameters_and_defaults_of_the_tree():
    tree, forest = (
        inspect.signature(c).parameters for c in (PPFDTClassifier, PPFDTForestClassifier)
    )
    assert forest.keys() - tree.keys() == {"n_estimators", "max_features"}
    assert {name: forest[name].default for name in tree} == {
        name: parameter.default for name, parameter in tree.items()
    }


def test_its_probabilities_are_the_mean_of_its_trees():
    _, X, _, y = waveform(3000)
    rows = unseen().X[:200]
    forest = PPFDTForestClassifier(None, 4, random_state=0, **EAGER).fit(X, y)
    leaves = np.column_stack([slow_leaves(forest, rows, member=k) for k in range(4)])
    np.testing.assert_array_equal(forest.apply(rows), leaves)
    counts = np.array([nodes(forest, k)["counts"][leaves[:, k]] for k in range(4)])
    expected = ((counts + 1 / 3) / (counts.sum(axis=2, keepdims=True) + 1)).mean(axis=0)
    np.testing.assert_allclose(forest.predict_proba(rows), expected, rtol=1e-6)
    np.testing.assert_array_equal(forest.predict(rows), forest.predict_proba(rows).argmax(axis=1))
    assert forest.n_leaves_ == sum((len(nodes(forest, k)["nodes"]) + 1) // 2 for k in range(4))


def test_its_trees_differ_and_together_beat_one():
    noise, _, W, y = waveform(20_000)
    test = unseen()
    options = {"leaf_prediction": "majority", "random_state": 0}
    forest = PPFDTForestClassifier(noise, 6, **options).fit(W, y)
    assert len({tuple(leaves) for leaves in forest.apply(test.X).T}) == 6
    single = PPFDTClassifier(noise, **options).fit(W, y)
    assert forest.score(test.X, test.y) > single.score(test.X, test.y) + 0.01


def test_max_features_varies_the_first_split():
    X, _ = checkerboard(1500, features=2)

    def first_splits(share):
        forest = PPFDTForestClassifier(None, 20, max_features=share, random_state=0)
        forest.set_params(leaf_prediction="majority").fit(X, X[:, 0] + 0.6 * X[:, 1] > 0)
        return {int(nodes(forest, k)["nodes"]["feature"][0]) for k in range(20)}

    assert first_splits(1.0) == {0}
    assert first_splits(0.5) == {0, 1}


def test_a_tiny_share_of_few_features_still_grows_trees():
    X, y = checkerboard(40_000, features=2)
    forest = PPFDTForestClassifier(None, 3, max_features=0.01, random_state=0).fit(X, y)
    assert forest.score(X, y) > 0.9


def test_any_number_of_threads_gives_the_same_forest():
    noise = GaussianNoise(0.1)
    X, y = checkerboard(9000)
    first, *others = (
        PPFDTForestClassifier(noise, 5, max_memory_mb=1, n_jobs=n_jobs, random_state=0).fit(
            perturb(noise, X), y
        )
        for n_jobs in (None, 2, 7, -1)
    )
    for other in others:
        assert_same(first, other, X)
