"""The guards against sampling error in a mixture, and the tilt that follows recent labels."""

from dataclasses import replace

import numpy as np
import pytest
from support import engine, perturb

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt._priors.gaussian.shrink import shrunk_covariances, shrunk_means
from ppfdt.evaluation import prequential

NOISE = GaussianNoise(1.0)


def fitted(X, y):
    prior = engine(PPFDTClassifier(NOISE).fit(perturb(NOISE, X), y)).source.priors.gaussian
    return prior.layout, prior.moments


@pytest.mark.parametrize("features", [5, 20])
def test_shrunk_covariances_are_nearer_the_truth(features):
    random = np.random.default_rng(0)
    factor = random.normal(size=(1, features))
    X = random.normal(size=(512, 1)) @ factor + random.normal(size=(512, features))
    layout, moments = fitted(X, np.arange(512) % 4)
    truth = (factor.T @ factor + 2 * np.eye(features)) / np.outer(layout.spread, layout.spread)

    def error(covariances):
        return ((covariances[:, 0, :features, :features] - truth) ** 2).sum()

    assert error(shrunk_covariances(layout, moments)) < 0.4 * error(moments.covariance)


@pytest.mark.parametrize("seed", range(5))
def test_covariances_stay_positive_when_their_sizes_differ_by_far(seed):
    random = np.random.default_rng(seed)
    layout, moments = fitted(random.normal(size=(600, 8)), np.arange(600) % 12)
    factors = random.normal(size=(12, 1, 8, 3)) * 10 ** random.uniform(-2, 2, (12, 1, 8, 1))
    counts = 10 ** random.uniform(0, 4, 12)
    moments = replace(moments, count=counts, covariance=factors @ factors.mT)
    assert np.linalg.eigvalsh(shrunk_covariances(layout, moments)).min() > 0


def test_a_rare_class_keeps_a_plain_difference_and_loses_those_of_chance():
    X = np.random.default_rng(0).normal(size=(8192, 8))
    y = np.arange(8192) % 800 == 0
    X[y, 0] += 8
    layout, moments = fitted(X, y)
    # The difference between the two classes' means, in the one block.
    raw = np.diff(moments.mean[:, 0], axis=0)[0]
    shrunk = np.diff(shrunk_means(layout, moments)[:, 0], axis=0)[0]
    assert shrunk[0] == pytest.approx(raw[0], rel=0.1)
    assert np.abs(shrunk[1:]).sum() < 0.2 * np.abs(raw[1:]).sum()


@pytest.mark.parametrize("noise", [None, NOISE])
def test_an_adapting_model_follows_runs_of_a_class(noise):
    random = np.random.default_rng(0)
    y = random.random(12_000) < np.where(np.arange(12_000) // 300 % 2, 0.9, 0.1)
    X = random.normal(size=(len(y), 2)) + 0.7 * y[:, None]
    W = perturb(noise, X) if noise else X

    def accuracy(adapt_to_drift):
        model = PPFDTClassifier(noise, adapt_to_drift=adapt_to_drift, random_state=0)
        return prequential(model, W, y, original=X, step=20).accuracy

    assert accuracy(adapt_to_drift=True) > accuracy(adapt_to_drift=False) + 0.04
