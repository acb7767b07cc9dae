"""`audit` and `tradeoff` under sampled noise and private labels."""

import json
import math

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from ppfdt import GaussianNoise, LocalDPNoise, SampledDPNoise, audit
from ppfdt._audit._linkage import Linker
from ppfdt._audit._trial import Trial
from ppfdt.evaluation import tradeoff
from ppfdt.noise._owner_table import OwnerTable


def test_a_columns_figures_are_those_of_the_values_that_are_sent():
    X = np.random.default_rng(0).beta(0.5, 1, (3000, 2))
    noise = SampledDPNoise(3, (0, 1), n_reported=1)
    report = audit(X, noise, random_state=0)
    x = np.tile(X[:, 0], 30)
    w = SampledDPNoise(3, (0, 1))._simulate(x[:, None], bytes(32))[:, 0]
    _, cells = np.unique(w, return_inverse=True)
    bits = mutual_info_score((x * 256).astype(int), cells) / math.log(2)
    column = report.columns[0]
    assert column.privacy_loss == pytest.approx(1 - 2**-bits, abs=0.03)
    assert report.row.information_bits == pytest.approx(bits, abs=0.08)
    assert column.linear.variance_explained == pytest.approx(np.corrcoef(x, w)[0, 1] ** 2, abs=0.06)
    assert column.restoration.variance_explained > column.linear.variance_explained - 0.03
    assert column.snr == pytest.approx(x.var() / np.mean((w - x) ** 2), rel=0.15)
    assert (column.interval_width, report.n_reported, noise.n_features) == (None, 1, None)
    assert "sends 1 of its 2 columns" in str(report)
    assert "The label is in the clear" in str(report)


def test_linkage_is_by_likelihood_and_missing_values_do_not_help():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((60, 2)), rng.integers(0, 3, 60)])
    X[rng.random(X.shape) < 0.2] = np.nan
    noise = SampledDPNoise(6, (0, 1), categories={2: [0, 1, 2]}, n_reported=2)
    trial = Trial(OwnerTable(X, None, noise), np.arange(60), noise)
    released = trial.release(rng)
    sampling = trial.channel.sampling
    table = sampling.table()
    keep = trial.channel.responses[2][1]

    def likelihood(numbers, category, row):
        chance = 1.0
        for w, x in zip(numbers, row[:2], strict=True):
            if not np.isnan(w):
                cell = round(w * sampling.bins - 0.5) + sampling.reach
                chance *= 1 / sampling.cells if np.isnan(x) else table[cell, int(x * sampling.bins)]
        if category >= 0 and not np.isnan(row[2]):
            chance *= 3 * keep * (category == row[2]) + 1 - keep
        return chance

    pairs = zip(released.numbers, released.responses[:, 0], strict=True)
    chances = np.array([[likelihood(*pair, row) for row in X] for pair in pairs])
    best = np.isclose(chances, chances.max(axis=1, keepdims=True))
    matched = Linker(trial).link(released, np.arange(60))[0]
    assert matched.tolist() == (best.diagonal() / best.sum(axis=1)).tolist()
    assert 0 < matched.mean() < 0.5


@pytest.mark.parametrize(("n_reported", "exposed"), [(1, []), (2, [0, 1])])
def test_a_value_that_is_not_sent_is_not_given_back(n_reported, exposed):
    X = np.random.default_rng(0).integers(0, 2, (100, 2))
    noise = SampledDPNoise(99, (0, 1), categories={1: [0, 1]}, n_reported=n_reported)
    report = audit(X, noise, random_state=0)
    assert report.unprotected == exposed
    assert {value.recall for column in report.columns for value in column.values} == {1}


def test_a_column_in_wide_bounds_does_not_hide_an_exposed_one():
    X = np.random.default_rng(0).random((400, 2))
    report = audit(X, SampledDPNoise(5, (0, [1, 1000]), n_reported=1), random_state=0)
    exposed, hidden = (column.linear.variance_explained for column in report.columns)
    assert hidden < -10
    assert report.row.linear.variance_explained == exposed / 2 > 0.3


def test_columns_that_no_row_sent_have_no_figures():
    X = np.random.default_rng(0).random((20, 60))
    report = audit(X, SampledDPNoise(1, (0, 1), n_reported=1), random_state=0)
    assert sum(column.linear is None for column in report.columns) >= 40
    json.dumps(report.to_dict(), allow_nan=False)


def test_the_attacker_has_only_the_randomised_labels():
    y = np.arange(400) % 2
    X = y[:, None] + np.random.default_rng(0).normal(0, 0.1, (400, 1))
    clear, private = (
        audit(X, GaussianNoise(2.0, **labels), y=y.astype(str), random_state=0)
        for labels in ({}, {"label_epsilon": 0.01, "classes": [0, 1]})
    )
    assert (
        private.row.restoration.variance_explained < 0.2 < clear.row.restoration.variance_explained
    )
    assert (private.epsilon, private.label_epsilon) == (None, 0.01)
    assert "The label's report alone has epsilon 0.01" in str(private)


def test_tradeoff_learns_from_randomised_labels_and_tests_on_true_ones():
    X = np.random.default_rng(0).random((600, 1))
    y = (X[:, 0] > 0.5).astype(int).astype(str)
    noises = [
        SampledDPNoise(8, (0, 1), label_epsilon=1, classes=[0, 1]),
        LocalDPNoise(9, (0, 1)),
        GaussianNoise(0.01, label_epsilon=0.001, classes=[0, 1]),
    ]
    result = tradeoff(X, y, noises, repeats=1, audit_rows=20, random_state=0)
    sampled, local, blind = result.levels
    assert (sampled.label, local.label) == ("epsilon 9, sampled", "epsilon 9")
    assert min(sampled.accuracy.mean, sampled.noisy_accuracy.mean) > 0.8 > blind.accuracy.mean
    assert "in the clear at: epsilon 9." in str(result)
    with pytest.raises(ValueError, match="'2', which is not among the noise's classes"):
        tradeoff(X, ["2", *y[1:]], noises, audit_rows=20)
