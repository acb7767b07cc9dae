"""Rows and labels that the noise cannot have produced are refused, and its reports never are."""

import pickle

import numpy as np
import pandas as pd
import pytest

from ppfdt import (
    GaussianNoise,
    LaplaceNoise,
    LocalDPNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    SampledDPNoise,
    UniformNoise,
)
from ppfdt._learning import gate
from ppfdt.integrations import river

pytestmark = [
    pytest.mark.filterwarnings("ignore:A seed is for simulation"),
    pytest.mark.usefixtures("brief_fits"),
]

BOUNDS = {"hours": (0, 80), "age": (0, 100)}
JOBS = {"job": ["vet", "cook"]}
NOISES = {
    "sampled": SampledDPNoise(2.0, BOUNDS, categories=JOBS),
    "local": LocalDPNoise(30.0, BOUNDS, categories=JOBS),
    "gaussian": GaussianNoise(3.0, bounds=BOUNDS, categories=JOBS, category_epsilon=2),
    "laplace": LaplaceNoise(3.0, bounds=BOUNDS, categories=JOBS, category_epsilon=2),
    "uniform": UniformNoise(3.0, bounds=BOUNDS, categories=JOBS, category_epsilon=2),
}


def people(n=600):
    rng = np.random.default_rng(0)
    columns = {"hours": rng.uniform(0, 80, n), "age": rng.uniform(0, 100, n)}
    X = pd.DataFrame(columns | {"job": rng.choice(JOBS["job"], n)})
    return X, (X["hours"] > 40).to_numpy().astype(int)


def reports(name):
    X, y = people()
    return NOISES[name].perturb(X, random_state=0), y


@pytest.mark.parametrize("name", NOISES)
def test_reports_pass_as_they_are_and_as_files_round_them(name):
    W, y = reports(name)
    for rows in (W, W.round(4), W.astype({"hours": "f4", "age": "f4"})):
        assert PPFDTClassifier(NOISES[name]).partial_fit(rows, y).n_samples_seen_ == 600


FORGERIES = [
    *((name, {"hours": 1e6, "age": np.nan, "job": None}, "never reports") for name in NOISES),
    *((name, {"job": "spy"}, "cannot be a report") for name in NOISES),
    ("sampled", {"hours": 37.5, "age": 3.125, "job": None}, "2 values, and the noise sends 1"),
    ("sampled", {"hours": np.nan, "age": np.nan, "job": None}, "0 values"),
    ("sampled", {"hours": 36.0, "age": np.nan, "job": None}, "'hours' holds a number"),
    ("local", {"age": np.nan}, "'age' is empty"),
    ("local", {"hours": 40.06}, "'hours' holds a number"),
    ("uniform", {"hours": 84.0}, "'hours' holds a number"),
]


@pytest.mark.parametrize(("name", "cells", "message"), FORGERIES)
def test_an_impossible_row_is_refused_and_nothing_is_learnt(name, cells, message):
    W, y = reports(name)
    model = PPFDTClassifier(NOISES[name]).partial_fit(W[:100], y[:100])
    before = pickle.dumps(model)
    W.loc[150, list(cells)] = list(cells.values())
    with pytest.raises(ValueError, match=f"Row 50 .*{message}" if "job" not in cells else message):
        model.partial_fit(W[100:], y[100:])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["sampled", "local"])
def test_originals_are_not_learnt_as_reports(name):
    X, y = people()
    for model in (PPFDTClassifier(NOISES[name]), PPFDTForestClassifier(NOISES[name])):
        with pytest.raises(ValueError, match="cannot be a report"):
            model.fit(X, y)


@pytest.mark.parametrize("name", ["sampled", "local", "gaussian"])
def test_river_refuses_a_row_and_goes_on(name):
    W, y = reports(name)
    model = river.PPFDTClassifier(NOISES[name])
    forged = {"hours": 1e6, "age": 50.0, "job": "vet"}
    for k, (row, label) in enumerate(zip(W.to_dict("records"), y.tolist(), strict=True)):
        if k % 100 == 0:  # the first row, and later ones by the fast path
            with pytest.raises(ValueError, match="cannot be a report"):
                model.learn_one(forged, label)
        model.learn_one(row, label)
    assert model._stream.learner is not None
    assert sum(model.predict_proba_one({"hours": 70.0}).values()) == pytest.approx(1)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("order", "CF")
def test_the_kernel_agrees_with_a_list_of_every_report(dtype, order):
    noise = SampledDPNoise(4.0, (-2, 6), categories={2: [0, 1, 2]}, n_reported=2)
    rng = np.random.default_rng(0)
    sent = noise.perturb(np.c_[rng.uniform(-2, 6, (20_000, 2)), np.zeros(20_000)], random_state=0)
    possible = [set(column[~np.isnan(column)]) for column in sent.T]
    rows = rng.integers(-40, 56, (3000, 3)) / 4
    rows[:, 2] = rng.integers(-1, 5, 3000)
    rows[rng.random(rows.shape) < 0.4] = np.nan

    def slow(row):
        present = [j for j in range(3) if not np.isnan(row[j])]
        wrong = [j for j in present if row[j] not in possible[j]]
        if wrong:
            return wrong[0]
        return gate.POSSIBLE if len(present) == 2 else gate.WRONG_COUNT

    support = gate.support_of(noise._channel(None, [False, False, True]))
    verdicts = support.verdicts(np.array(rows, dtype, order=order))
    assert verdicts.tolist() == list(map(slow, rows))
    assert set(verdicts) == {-2, -1, 0, 1, 2}


def test_true_labels_are_not_learnt_as_private_ones():
    noise = GaussianNoise(1.0, label_epsilon=1.0, classes=[0, 1])
    rng = np.random.default_rng(0)
    W = rng.normal(0, 2, (3000, 2))
    y = (rng.random(3000) < 0.05).astype(int)
    with pytest.raises(ValueError, match="Class 1 has"):
        PPFDTClassifier(noise).fit(W, y)
    with pytest.raises(ValueError, match="2"):
        PPFDTClassifier(noise).fit(W, y + 1)
    assert PPFDTClassifier(noise).fit(W, noise.perturb_labels(y)).n_samples_seen_ == 3000


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_scaled_rows_are_refused_in_small_batches_too(start):
    rng = np.random.default_rng(0)
    W = rng.normal(0, 2, (600, 2))
    y = rng.integers(0, 2, 600)
    model = getattr(PPFDTClassifier(GaussianNoise(1.0)), start)(W[:20], y[:20])
    with pytest.raises(ValueError, match="less than the 1 that its noise alone"):
        model.partial_fit(W[20:] / 100, y[20:])


@pytest.fixture(scope="module")
def sampled(brief_fits):
    W, y = reports("sampled")
    return PPFDTClassifier(NOISES["sampled"], random_state=0).fit(W, y), W


def test_sampled_reports_are_scored_as_reports(sampled):
    model, W = sampled
    for rows in (W, W[:20], W.dropna(subset="age")[:1]):
        expected = model.predict_proba(rows, perturbed=True)
        np.testing.assert_array_equal(model.predict_proba(rows), expected)
        with pytest.raises(ValueError, match="not originals"):
            model.predict(rows, perturbed=False)


@pytest.mark.parametrize(
    "row",
    [
        {"hours": 37.5, "age": np.nan, "job": None},  # the centre of a cell, by accident
        {"hours": np.nan, "age": np.nan, "job": "vet"},
        {"hours": 37.5, "age": 3.125, "job": "vet"},
    ],
)
def test_an_original_that_could_be_a_report_is_scored_as_an_original(sampled, row):
    rows = pd.concat([pd.DataFrame([row]), people(1)[0]], ignore_index=True)
    together = sampled[0].predict_proba(rows)[:1]
    np.testing.assert_array_equal(sampled[0].predict_proba(rows[:1], perturbed=False), together)


def test_the_midpoints_of_bands_are_originals():
    X = np.random.default_rng(0).integers(0, 16, (500, 2)) + 0.5
    noise = SampledDPNoise(12.0, (0, 16), n_reported=2)
    y = X[:, 0] > 8
    model = PPFDTClassifier(noise).fit(noise.perturb(X, random_state=0), y)
    assert model.score(X, y, perturbed=False) > 0.9
