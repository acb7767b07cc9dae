"""The leaves' gradient descent, against one row at a time in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from support import with_gaps

from ppfdt import PPFDTClassifier
from ppfdt._core import Grower
from ppfdt._scoring.predictor import tree_probabilities
from ppfdt._tree.learn import learn

BINS = 32


def tree_of_eight_leaves(X, y, classes, quadratic):
    """Give a grower at its greatest depth, so only its models change. X ends with a category."""
    model = PPFDTClassifier(max_depth=3, categorical_features=[X.shape[1] - 1])
    model.partial_fit(X[:500], y[:500], classes=np.arange(classes))
    settings = replace(model._learner.settings, quadratic=quadratic)
    grower = Grower(settings)
    grower.plant(np.zeros(X.shape[1]), np.ones(X.shape[1]))
    for _ in range(3):
        grower.rewind(grower.tree.n_nodes)
        learn(grower, X, y)
        grower.split_level(-np.inf, 1, 0)
    grower.rewind(grower.tree.n_nodes)
    return grower


def slow_descent(grower, X, y, weights):
    """Give the iterates after these rows, by the formulas of the manual."""
    arrays = {name: array.copy() for name, array in grower.node_arrays().items()}
    tree = grower.tree
    features = X.shape[1]
    iterates = arrays["iterates"].astype(float)
    width = len(tree.arrays().limits)
    for row, label, weight in zip(X, y, weights, strict=True):
        leaf = 0
        while arrays["nodes"][leaf]["left"] != leaf:
            node = arrays["nodes"][leaf]
            leaf = node["left"] + (row[0] > node["cuts"][1])
        centre, scale = arrays["scalings"][leaf, :, :-1]
        z = np.nan_to_num((row[:-1] - centre) * scale).clip(-4, 4)
        inputs = np.zeros(iterates.shape[2])
        inputs[: features - 1] = z
        inputs[[features, width + int(row[-1])]] = 1
        if tree.quadratic:
            inputs[width + BINS :][: features - 1] = (z**2 - 1) / 2
        descent = arrays["descents"][leaf]
        errors = softmax(iterates[leaf] @ inputs) - np.eye(tree.classes)[label]
        errors *= min(weight, np.sqrt(4 + descent["squared_gradients"]))
        descent["squared_gradients"] += errors[label] ** 2
        descent["own_gradients"] += errors[label] ** 2
        count = features * (1 + tree.quadratic) + 1
        step = np.sqrt(tree.classes / 2 / (4 + descent["squared_gradients"]) / count)
        iterates[leaf] -= step * np.outer(errors, inputs)
        iterates[leaf, :, features] -= errors / (4 + descent["own_gradients"])
    return iterates


@pytest.mark.parametrize(
    ("features", "classes", "quadratic"),
    [(3, 2, False), (8, 2, True), (16, 3, False), (41, 11, False), (5, 40, True)],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_queued_rows_are_learnt_as_one_at_a_time(kernel, features, classes, quadratic, dtype):
    random = np.random.default_rng(0)
    X = random.standard_t(3, (3000, features)).astype(dtype)
    X[:, 0] = random.uniform(0, classes / 3, len(X))
    X[:, 1:] = with_gaps(X[:, 1:], 0.1)
    X[:, -1] = random.integers(5, size=len(X))
    y = ((3 * X[:, 0] + random.normal(size=len(X))).astype(int) % classes).astype(np.int32)
    weights = random.choice([1, 1, 0.5, 30], 700).astype(np.float32)
    grower = tree_of_eight_leaves(X, y, classes, quadratic)
    assert grower.tree.n_nodes == 15
    expected = slow_descent(grower, X[:700], y[:700], weights)
    before = tree_probabilities([grower.freeze()], X)
    learn(grower, X[:700], y[:700], weights)
    np.testing.assert_allclose(grower.node_arrays()["iterates"], expected, atol=2e-3)
    assert np.abs(tree_probabilities([grower.freeze()], X) - before).max() > 0.01
