"""The histogram splitter: its counts, its scan, and bins that fit any column."""

import numpy as np
import pytest
from reference import gain
from support import EAGER, checkerboard, nodes, outline, perturb, with_gaps

from ppfdt import GaussianNoise, PPFDTClassifier

EVERY_SPLITTER = pytest.mark.parametrize("splitter", ["histogram", "bst"])


def stump(X, y, noise=None, **options):
    """A tree that is checked once, on all the rows."""
    options = EAGER | {"method": "threshold", "grace_period": len(y), "max_depth": 1} | options
    return PPFDTClassifier(noise, **options).fit(X, y)


def sides(y, left, weights=(1, 1, 1)):
    """Give the weighted class counts of the rows that go left, and of the others."""
    return [(np.bincount(y[side], minlength=3) * weights).tolist() for side in (left, ~left)]


@EVERY_SPLITTER
@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("weights", [(1, 1, 1), (0.2, 1, 7.5), (1, 0, 1)])
@pytest.mark.parametrize("missing_share", [0, 0.2])
def test_few_distinct_values_give_the_best_split_of_all(
    kernel, splitter, criterion, weights, missing_share
):
    random = np.random.default_rng(0)
    X = random.integers(6, size=(9000, 11)) * 0.3 + np.arange(11)
    y = np.digitize(X[:, 9] - X[:, 2] + random.normal(0, 0.5, len(X)), [6.5, 7.2])
    X = with_gaps(X, missing_share)
    class_weight = None if weights == (1, 1, 1) else dict(enumerate(weights))
    model = stump(X, y, splitter=splitter, criterion=criterion, class_weight=class_weight)

    partitions = [
        (x <= cut) | (np.isnan(x) & missing_left)
        for x in X.T
        for cut in np.unique(x)
        for missing_left in (False, True)
    ]
    gains = [gain(*sides(y, left, weights), criterion) for left in partitions]
    best = partitions[np.argmax(gains)]
    assert nodes(model)["history"]["gain"][0] == pytest.approx(max(gains), abs=1e-9)
    np.testing.assert_array_equal(model.apply(X) == 1, best)
    assert [outline(model)["L"], outline(model)["R"]] == sides(y, best)


COLUMNS = {
    "normal": lambda u: u,
    "tiny": lambda u: u * 1e-200,
    "huge": lambda u: u * 1e200,
    "far from zero": lambda u: 1.7e9 + u,
    "heavy tails": lambda u: np.sinh(4 * u),
    "many orders of magnitude": lambda u: np.exp(6 * u),
    "mostly zero": lambda u: np.maximum(u, 0),
    "first value a spike": lambda u: np.append(1e12, u[1:]),
}


@pytest.mark.parametrize("column", COLUMNS)
def test_bins_come_close_to_the_exact_gain_whatever_the_units(kernel, column):
    random = np.random.default_rng(0)
    u = random.normal(size=6000)
    X = COLUMNS[column](u)[:, None]
    y = (u + random.normal(0, 0.4, len(u)) > 0.6).astype(int)
    binned = stump(X, y, splitter="histogram")
    exact = stump(X, y, splitter="bst")
    recounted = sides(y, binned.apply(X) == 1)
    assert gain(*recounted) > 0.95 * nodes(exact)["history"]["gain"][0]
    counted = [outline(binned)["L"], outline(binned)["R"]]
    assert np.sum(counted, axis=0).tolist() == np.bincount(y).tolist()
    np.testing.assert_allclose(counted, np.array(recounted)[:, :2], atol=0.02 * len(y))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("growth", ["linear", "exponential"])
def test_bins_follow_a_trend(direction, growth):
    t = np.linspace(0, 1, 20_000)
    x = direction * (t if growth == "linear" else np.exp(20 * t))
    y = (t > 0.8).astype(int)
    assert stump(x[:, None], y).score(x[:, None], y) > 0.95


def test_the_offset_separates_the_cuts_for_original_and_noisy_rows():
    noise = GaussianNoise(0.5)
    X = np.random.default_rng(0).normal(size=(4000, 1))
    model = stump(perturb(noise, X), X[:, 0] > 0, noise, threshold=0.3)
    cut, noisy_cut = nodes(model)["nodes"]["cuts"][0]
    assert 1 - noise.cdf(noisy_cut - cut) == pytest.approx(0.3)


@EVERY_SPLITTER
@pytest.mark.parametrize("max_depth", [0, 1, 3])
def test_max_depth(splitter, max_depth):
    model = PPFDTClassifier(splitter=splitter, max_depth=max_depth, **EAGER)
    assert max(map(len, outline(model.fit(*checkerboard(8000))))) == max_depth


def test_labels_that_mean_nothing_grow_almost_no_tree():
    random = np.random.default_rng(0)
    model = PPFDTClassifier().fit(random.normal(size=(100_000, 8)), random.integers(3, size=10**5))
    assert model.n_leaves_ < 10


def test_importances_go_to_the_columns_that_decide():
    importances = PPFDTClassifier().fit(*checkerboard(30_000, features=6)).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[:2].sum() > 0.97
    assert importances[:2].min() > 0.1
