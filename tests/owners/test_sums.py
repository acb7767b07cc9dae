"""Statistics and trees of different rows, added up."""

import pickle

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt._owners.recode import PicklableTree, united
from ppfdt._priors.nearest import join_nearest
from ppfdt._priors.sampled.reports import Joint, Reports, Thinned
from ppfdt._priors.sums import PriorSums
from ppfdt._scoring.predictor import tree_probabilities


def sums_of(noise, X, y):
    learner = PPFDTClassifier(noise, random_state=0).fit(X, y)._learner
    return PriorSums.of(learner.engine.source.priors, learner.settings.categorical)


def test_the_nearest_are_joined():
    points = [np.array([1, x, x * x]) for x in (0.0, 10, 1, 30, 12)]  # rows, sum, sum of squares
    joined = join_nearest(points, 3, lambda sums: sums[2] - sums[1] ** 2 / sums[0])
    assert sorted(sums[1] / sums[0] for sums in joined) == [0.5, 11, 30]


@pytest.mark.parametrize("components", ["one", "several"])
@pytest.mark.parametrize("seed", range(3))  # whether float32 rounds a pile up is a matter of chance
def test_sums_in_different_units_are_those_of_all_the_rows(seed, components, monkeypatch):
    if components == "one":
        monkeypatch.setattr("ppfdt._priors.gaussian.tuning.ROWS_TO_SPLIT", 1000)
        tolerance = 1e-6
    else:
        # The E step rounds a row's small shares at random, so the components' counts add up to the
        # number of rows only on average. Here they are off by up to 0.4%.
        tolerance = 5e-3
    rng = np.random.default_rng(seed)
    noise = GaussianNoise([0.5, 0])
    y = np.arange(768) % 2
    X = np.column_stack([rng.normal(size=768) + 2 * y, 7.3 * (y + 2 * rng.integers(3, size=768))])
    X[512:, 0] = 1000 + 5 * X[512:, 0]
    W = noise.perturb(X, random_state=0)
    total = sums_of(noise, W[:512], y[:512]).plus(sums_of(noise, W[512:], y[512:]))
    layout = total.layout
    moments = total.moments
    priors = total.freeze()
    values = layout.project(W).values[:, 0]
    for label in (0, 1):
        of_class = moments[moments.owner == label]
        rows = values[y == label]
        mean = of_class.mean[:, 0, 0]
        share = of_class.count / len(rows)
        assert (len(share) == 1) == (components == "one")
        assert share.sum() == pytest.approx(1, abs=tolerance)
        assert share @ mean == pytest.approx(rows.mean(), abs=1e-4)
        squares = share @ (of_class.covariance[:, 0, 0, 0] + mean**2)
        assert squares == pytest.approx((rows**2).mean(), rel=tolerance)
    counted = np.bincount(priors.histogram.grid.cells(layout.project(W))[:, 0], minlength=64)
    summed = total.histograms.counts[0].sum(axis=1)
    assert np.abs(summed.cumsum() - counted.cumsum()).max() < 0.03 * len(y)
    # The clean column's piles tell the class, and must not slip into empty bins.
    X[:, 0] = np.nan
    chances = priors.histogram.on_originals.posteriors(layout.project(X), np.zeros(2))
    assert chances[np.arange(len(y)), y].min() > 0.9


def test_a_recoded_tree_gives_the_same_answers():
    rng = np.random.default_rng(0)
    codes = rng.integers(12, size=3000)
    rows = pd.DataFrame({"kind": "k", "x": rng.normal(size=3000), "town": codes.astype(str)})
    y = (rows["x"] + codes % 3 > 1) ^ (codes % 4 == 0)
    learner = PPFDTClassifier(grace_period=50, tau=0.3).fit(rows, y)._learner
    other = PPFDTClassifier().fit(rows[:-6:-1].replace({"town": {str(codes[-1]): "new"}}), y[:5])
    schema, recoding = united(other._learner.schema, learner.schema)
    tree = learner.read(lambda predictor: predictor.trees[0])
    assert tree.arrays().nodes["categorical"].any()
    assert (recoding[2] != np.arange(12)).any()

    rows.loc[:50, "town"] = "new"
    rows.loc[50:100, "town"] = None
    moved = pickle.loads(pickle.dumps(PicklableTree.of(tree))).built(schema, True, recoding)
    expected = tree_probabilities([tree], learner.schema.encode(rows))
    np.testing.assert_array_equal(tree_probabilities([moved], schema.encode(rows)), expected)


def test_sampled_reports_are_thinned_alike_until_they_fit():
    def thinned(label, count, halvings):
        keys = np.arange(count, dtype=np.uint64) * 2 + np.uint64(label)
        labels = np.full(count, label, np.int32)
        ones = np.ones(count, np.int64)
        rows = np.eye(2)[label] * (count << halvings)
        joint = Joint(keys, np.zeros((count, 2), np.int32), labels, ones)
        return Thinned(Reports(rows, rows[:, None, None], joint), halvings)

    total = thinned(0, 8000, 0).plus(thinned(1, 2000, 2), 3000, 0)
    assert (total.halvings, total.reports.class_rows.tolist()) == (3, [8000, 8000])
    kept = np.bincount(total.reports.joint.labels)
    assert np.abs(kept - 1000).max() < 150  # 5 standard errors
