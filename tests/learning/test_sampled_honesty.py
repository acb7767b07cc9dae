"""Under sampled noise: honest confidence, every row counted, and long lists and None learnt."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss, roc_auc_score
from support import assert_same, perturb

from ppfdt import (
    GaussianNoise,
    LocalDPNoise,
    PPFDTClassifier,
    Restorer,
    SampledDPNoise,
    audit,
    load,
)
from ppfdt._scoring.caution import weaken


@pytest.mark.parametrize(("columns", "sent", "offset"), [(30, 1, 0), (12, 1, 2.5), (12, 2, 0)])
def test_confidence_holds_if_the_columns_are_copies(columns, sent, offset):
    random = np.random.default_rng(0)
    z = random.normal(size=40_000)
    y = random.random(len(z)) < 1 / (1 + np.exp(offset - 1.5 * z))
    X = np.tile(z[:, None], columns)
    noise = SampledDPNoise(3 * sent, (-3, 3), n_reported=sent)
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    probabilities = model.predict_proba(X)
    predicted = model.predict(X)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), predicted)
    assert probabilities.max(axis=1).mean() < np.mean(predicted == y) + 0.05
    assert log_loss(y, probabilities) < log_loss(y, np.full(len(y), y.mean())) - 0.03


@pytest.mark.parametrize("classes", [2, 5])
def test_weakening_divides_the_evidence_and_keeps_the_leader(classes):
    random = np.random.default_rng(0)
    log_priors = random.normal(0, 2, classes)
    evidence = random.normal(0, 4, (2000, classes))
    before, expected = (softmax(log_priors + evidence / divisor, axis=1) for divisor in (1, 3))
    after = before.copy()
    weaken(after, log_priors, 3)
    np.testing.assert_array_equal(after.argmax(axis=1), before.argmax(axis=1))
    is_clear = (expected.argmax(axis=1) == before.argmax(axis=1)) & (expected.max(axis=1) > 0.51)
    assert 0.3 < is_clear.mean() < 1
    np.testing.assert_allclose(after[is_clear], expected[is_clear])
    if classes == 2:
        np.testing.assert_array_equal(after[:, 1].argsort(), before[:, 1].argsort())


@pytest.mark.parametrize("sent", [1, 2])
def test_fit_and_save_count_every_row_and_a_save_changes_nothing_after_it(tmp_path, sent):
    random = np.random.default_rng(0)
    noise = SampledDPNoise(8, (0, 10), n_reported=sent)
    y = np.r_[random.integers(2, size=4100), np.full(240, 2), 0, 1]
    W = perturb(noise, 1 + 4 * y[:, None] + random.normal(0, 0.4, (len(y), 2)))
    late = np.full((1, 2), 9.0)
    path = tmp_path / "model.ppfdt"

    def made():
        return PPFDTClassifier(noise, shuffle=False, random_state=0, max_memory_mb=1)

    assert made().fit(W, y).predict(late) == 2
    saved = made().partial_fit(W[:-2], y[:-2], [0, 1, 2])
    assert saved.predict_proba(late)[0, 2] < 0.5  # between refits, the last rows wait
    saved.save(path)
    assert saved.predict(late) == load(path).predict(late) == 2
    unsaved = made().partial_fit(W, y, [0, 1, 2])
    for model in (load(path), pickle.loads(pickle.dumps(saved)), saved):
        assert_same(model.partial_fit(W[-2:], y[-2:]), unsaved, random.uniform(0, 10, (50, 2)))


def with_listed_none(n):
    random = np.random.default_rng(0)
    a = random.choice(3, n, p=[0.3, 0.3, 0.4])
    b = random.choice(3, n, p=[0.15, 0.45, 0.4])
    lists = {"a": ["no", "yes", None], "b": [None, "x", "y"]}
    columns = {"a": np.array(lists["a"])[a], "b": np.array(lists["b"])[b]}
    return pd.DataFrame({"x": random.normal(size=n), **columns}), (a == 2) | (b == 0), lists


@pytest.mark.parametrize("sent", [1, 2, 3])
def test_a_listed_none_is_learnt_and_restored(sent):
    X, y, lists = with_listed_none(8000)
    noise = SampledDPNoise(4 * sent, {"x": (-3, 3)}, categories=lists, n_reported=sent)
    W = perturb(noise, X)
    model = PPFDTClassifier(noise, random_state=0, max_memory_mb=1).fit(W, y)
    assert model.score(X, y) > 0.99
    assert log_loss(y, model.predict_proba(W, perturbed=True)) < np.log(2)
    restored = Restorer(noise, random_state=0).fit_resample(W, y)[0]
    np.testing.assert_allclose(restored[["a", "b"]].isna().mean(), [0.4, 0.15], atol=0.05)
    impossible = W.assign(x=np.nan) if sent == 3 else W.assign(a="no", b="x", x=W["x"].max())
    with pytest.raises(ValueError, match="cannot be a report"):
        model.partial_fit(impossible, y)


def test_originals_with_listed_gaps_are_not_taken_for_reports():
    X, y, lists = with_listed_none(3000)
    X = X[["a", "b"]]
    noise = SampledDPNoise(4, {}, categories=lists, n_reported=1)
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    lacks_a = X["a"].isna()
    np.testing.assert_allclose(model.predict_proba(X[lacks_a]), model.predict_proba(X)[lacks_a])


def test_the_audit_takes_none_for_any_other_category():
    X = with_listed_none(1500)[0][["x", "a"]]

    def linked(gap):
        lists = {"a": ["no", "yes", gap]}
        noise = SampledDPNoise(8, {"x": (-3, 3)}, categories=lists, n_reported=1)
        table = X.assign(a=[gap if pd.isna(value) else value for value in X["a"]])
        return [
            category.precision for category in audit(table, noise, random_state=0).columns[1].values
        ]

    np.testing.assert_allclose(linked(None), linked("unknown"), atol=0.03)


LONG = {"c": [f"c{i:03}" for i in range(100)]}


@pytest.mark.parametrize(
    "noise",
    [
        SampledDPNoise(4, {"x": (-3, 3)}, categories=LONG, n_reported=1),
        SampledDPNoise(8, {"x": (-3, 3)}, categories=LONG, n_reported=2),
        GaussianNoise({"x": 1.0}, categories=LONG, category_epsilon=3),
        LocalDPNoise(6, {"x": (-3, 3)}, categories=LONG),
    ],
    ids=["one sent", "two sent", "gaussian", "local"],
)
def test_a_late_category_of_a_long_list_is_learnt_and_restored(noise, tmp_path):
    random = np.random.default_rng(0)
    y = random.integers(2, size=12_000)
    codes = np.where(random.random(len(y)) < 0.6, 98 + y, random.integers(98, size=len(y)))
    X = pd.DataFrame({"x": random.normal(size=len(y)), "c": np.array(LONG["c"])[codes]})
    W = perturb(noise, X)
    PPFDTClassifier(noise, random_state=0).fit(W, y).save(tmp_path / "model.ppfdt")
    scores = load(tmp_path / "model.ppfdt").predict_proba(X)[:, 1]
    assert roc_auc_score(y, scores) > 0.9  # of 0.92
    restored = Restorer(noise, random_state=0).fit_resample(W, y)[0]
    assert (restored["c"][y == 1] == "c099").mean() == pytest.approx(0.6, abs=0.08)
