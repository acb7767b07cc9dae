"""Probabilities that rank a rare class, and that follow labels which come in runs."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support import grower, nodes

from ppfdt import PPFDTClassifier
from ppfdt.evaluation import prequential


def rare(n, seed, offset=3):
    """Give n rows whose rare class depends on the first column alone."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 8))
    return X, random.random(n) < 1 / (1 + np.exp(offset - X[:, 0]))


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_class_is_ranked_nearly_as_well_as_it_can_be_at_every_length(seed):
    X, y = rare(200_000, seed)
    unseen, truth = rare(30_000, 99)
    model = PPFDTClassifier()
    best = roc_auc_score(truth, unseen[:, 0])
    for rows in np.split(np.arange(len(y)), [10_000, 25_000, 70_000]):
        model.partial_fit(X[rows], y[rows])
        assert roc_auc_score(truth, model.predict_proba(unseen)[:, 1]) > best - 0.015


def test_a_leaf_that_answered_by_its_counts_takes_up_its_model_when_it_learns():
    X, y = rare(3000, 0)
    model = PPFDTClassifier(max_depth=0, adapt_to_drift=True).partial_fit(X, y)
    nodes(model)["nodes"]["uses_model"] = 0  # as in a file of format 2
    assert model.predict_proba(X)[:, 1].std() < 1e-9
    assert model.partial_fit(X[:1], y[:1]).predict_proba(X)[:, 1].std() > 0.01


def test_labels_in_runs_are_followed_and_steady_ones_are_not_chased():
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 3))
    hidden = 2.5 * random.normal(size=300).repeat(40)
    y = X[:, 0] + hidden > 0
    in_runs = PPFDTClassifier(adapt_to_drift=True)
    steady = PPFDTClassifier(adapt_to_drift=True)
    run = prequential(in_runs, X, y, step=1)
    assert run.accuracy > max(run.last_label_accuracy, 0.85)
    mixed = random.permutation(len(y))
    steady.partial_fit(X[mixed], y[mixed])
    rates = [grower(model).stream_arrays()["shift_rate"][0] for model in (in_runs, steady)]
    assert rates[0] > 10 * rates[1]
