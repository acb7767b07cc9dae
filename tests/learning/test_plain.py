"""The tree without noise: its start level by level, rare categories and chance."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from support import assert_same, assert_whole, checkerboard, feed, grower, with_gaps

from ppfdt import PPFDTClassifier
from ppfdt._learning.sources.interaction import interacting_features
from ppfdt._priors.base import Batch
from ppfdt.explain import summary


@pytest.mark.parametrize("share", [0.5, 0.05, 0.001, 0.0002])
def test_labels_that_are_chance_leave_at_most_a_stump(share):
    random = np.random.default_rng(0)
    X = random.normal(size=(200_000, 5))
    y = random.random(200_000) < share
    model = PPFDTClassifier().fit(X, y)
    assert model.n_leaves_ <= 2
    assert model.predict_proba(X[:5000])[:, 1].mean() == pytest.approx(share, rel=0.5)


@pytest.mark.parametrize(
    ("bits", "idle", "flags"),
    [(2, 0, False), (2, 40, False), (3, 12, False), (3, 3, True), (4, 4, True), (5, 0, True)],
)
def test_parity_is_learnt_among_idle_columns(bits, idle, flags):
    X = np.random.default_rng(bits).normal(size=(12_000, idle + bits))
    y = (X[:, idle:] > 0).sum(axis=1) % 2
    if flags:
        X = (X > 0) * 1.0
    assert PPFDTClassifier().fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > 0.93


def test_the_screen_finds_the_features_of_a_product_and_none_by_chance():
    random = np.random.default_rng(0)
    X = random.exponential(size=(3000, 8))
    X[:, 0] = 1
    X[:, 7] = np.nan
    y = ((X[:, [2, 3, 6]] > np.log(2)).sum(axis=1) % 2).astype(np.int32)
    trials = interacting_features(Batch(with_gaps(X, 0.02), y, None, None))
    assert [trial.feature for trial in trials] == [2, 3, 6]
    np.testing.assert_allclose([trial.cut for trial in trials], np.log(2), atol=0.06)
    assert not interacting_features(Batch(X, random.permutation(y), None, None))


def test_a_short_table_gets_a_deep_tree_that_counts_each_row_once():
    X, y = checkerboard(4000)
    model = PPFDTClassifier().fit(X[:2000], y[:2000])
    assert_whole(model)
    assert model.score(X[2000:], y[2000:]) > 0.97
    assert grower(model).stream_arrays()["class_totals"].tolist() == np.bincount(y[:2000]).tolist()


def test_the_summary_says_where_rows_held_out_stopped_the_tree():
    X = np.random.default_rng(0).normal(size=(8192, 10))
    model = PPFDTClassifier().fit(X, X.sum(axis=1) > 0)
    assert "held_out" in {stall.reason for stall in summary(model).stalls}


@pytest.mark.parametrize("weight", ["balanced", {0: 0, 1: 1, 2: 9}])
def test_class_weights_do_not_mislead_the_rows_held_out(weight):
    X, y = checkerboard(6000)
    y[(y == 2) & (X[:, 2] > -0.8)] = -1
    X = X[y >= 0]
    y = y[y >= 0]
    model = PPFDTClassifier(class_weight=weight).fit(X[:3000], y[:3000])
    assert model.predict_proba(X[3000:])[y[3000:] == 1, 1].mean() > 0.85


def test_a_wide_short_table_does_not_make_the_model_too_sure():
    random = np.random.default_rng(0)
    losses = []
    for X in random.normal(size=(4, 3000, 200)):
        y = X[:, 0] > random.logistic(size=len(X))
        model = PPFDTClassifier().fit(X[:1000], y[:1000])
        losses.append(log_loss(y[1000:], model.predict_proba(X[1000:])))
    assert np.mean(losses) < np.log(2)


def merchants(n, kinds=1500):
    """Each of many codes has its own risk, and no column of numbers helps."""
    random = np.random.default_rng(0)
    codes = random.integers(kinds, size=n)
    risks = random.normal(0, 2, kinds)
    table = pd.DataFrame({"merchant": codes.astype(str), "x": random.normal(size=n)})
    return table, risks[codes] > random.logistic(size=n), risks[codes]


def test_thousands_of_categories_each_get_an_effect():
    table, y, risks = merchants(33_000)
    model = PPFDTClassifier().fit(table[:30_000], y[:30_000])
    auc = roc_auc_score(y[30_000:], model.predict_proba(table[30_000:])[:, 1])
    assert auc > roc_auc_score(y[30_000:], risks[30_000:]) - 0.04


def test_effects_do_not_depend_on_batches_or_saves_and_keep_to_the_cap():
    table, y, _ = merchants(9000)
    whole = PPFDTClassifier(max_memory_mb=0.1).partial_fit(table, y, [False, True])
    pieces = feed(
        PPFDTClassifier(max_memory_mb=0.1),
        table,
        y,
        [700, 3],
        lambda m: pickle.loads(pickle.dumps(m)),
    )
    assert_same(whole, pieces, table[:500])
    assert grower(whole).tree.n_effect_rows
    assert whole.memory_bytes_ <= 0.1 * 2**20
