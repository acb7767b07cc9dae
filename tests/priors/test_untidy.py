"""Columns that no Gaussian fits: declaring the noise must not be worse than ignoring it."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from support import assert_probabilities, checkerboard, perturb, predictor

from ppfdt import GaussianNoise, LaplaceNoise, PPFDTClassifier, Restorer
from ppfdt.explain import summary

TRAIN = 12_000
ROWS = 20_000


def logistic_labels(Z, random):
    return random.random(len(Z)) < expit(Z @ np.array([2, -1.5, 1, 0]))


# Each of these turns standard normals into X, y and the noise's standard deviation.


def heavy_tails(Z, random):
    return np.exp(2 * Z), logistic_labels(Z, random), 0.1


def sentinel_codes(Z, random):
    return np.where(random.random(Z.shape) < 0.02, -999, Z), logistic_labels(Z, random), 1.0


def pile_of_zeros(Z, random):
    is_zero = random.random(len(Z)) < 0.5
    return np.column_stack([np.exp(Z[:, 0]) * ~is_zero, Z[:, 1:]]), is_zero, 0.3


def informative_missing_values(Z, random):
    y = random.random(len(Z)) < 0.3
    X = Z + 0.5 * y[:, None]
    X[random.random(len(y)) < np.where(y, 0.9, 0.03), 0] = np.nan
    return X, y, 1.0


@pytest.mark.parametrize(
    "make", [heavy_tails, sentinel_codes, pile_of_zeros, informative_missing_values]
)
def test_restoration_keeps_up_with_the_threshold_rule(make):
    random = np.random.default_rng(0)
    X, y, sigma = make(random.normal(size=(ROWS, 4)), random)
    noise = GaussianNoise(sigma)
    W = perturb(noise, X)
    restoring, thresholding = (
        PPFDTClassifier(noise, method=method, random_state=0).fit(W[:TRAIN], y[:TRAIN])
        for method in ("restore", "threshold")
    )
    for rows, noisy in ((X[TRAIN:], False), (W[TRAIN:], True)):
        accuracy = restoring.score(rows, y[TRAIN:], perturbed=noisy)
        assert accuracy > thresholding.score(rows, y[TRAIN:], perturbed=noisy) - 0.01
        loss = log_loss(y[TRAIN:], restoring.predict_proba(rows, perturbed=noisy))
        assert loss < log_loss(y[TRAIN:], thresholding.predict_proba(rows, perturbed=noisy)) + 0.01


def test_draws_keep_a_pile_of_equal_values():
    random = np.random.default_rng(0)
    X, y, _ = pile_of_zeros(random.normal(size=(ROWS, 2)), random)
    noise = LaplaceNoise(0.3)
    W = perturb(noise, X)
    draws, _ = Restorer(noise, random_state=0).fit_resample(W, y)
    assert np.mean(np.abs(W[y, 0]) < 0.15) < 0.45
    assert np.mean(np.abs(draws[y, 0]) < 0.15) > 0.65


def test_the_grid_follows_a_column_whose_range_moves():
    X, y = checkerboard(70_000)
    X[:, 2] = np.arange(len(y)) / 1000  # like a timestamp
    noise = GaussianNoise(0.1)
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    grid = predictor(model).priors.histogram.grid
    ends = grid.edges[2, [0, -1]] * grid.layout.spread[2] + grid.layout.centre[2]
    assert ends[0] < 3
    assert ends[1] > 60
    assert model.score(X[-4000:], y[-4000:]) > 0.93


def test_histograms_forget_under_drift():
    X, y = checkerboard(12_000)
    noise = GaussianNoise(0.1)
    y[6000:] = (y[6000:] + 1) % 3
    for adapts in (False, True):
        model = PPFDTClassifier(noise, adapt_to_drift=adapts, random_state=0)
        priors = predictor(model.fit(perturb(noise, X), y)).priors
        shares = priors.histogram.on_originals.posteriors(
            priors.layout.project(X[-2000:]), np.zeros(3)
        )
        assert (np.mean(shares.argmax(axis=1) == y[-2000:]) > 0.9) == adapts


def test_priors_gain_components_as_rows_follow_a_short_fit():
    X, y = checkerboard(12_000)
    noise = GaussianNoise(0.1)
    W = perturb(noise, X)
    model = PPFDTClassifier(noise, random_state=0).fit(W[:200], y[:200])
    assert len(predictor(model).priors.histogram.owner) == 3
    assert len(predictor(model.partial_fit(W[200:], y[200:])).priors.histogram.owner) > 24


def test_as_the_noise_vanishes_the_model_becomes_the_plain_one():
    X, y = checkerboard(ROWS)
    plain = PPFDTClassifier(random_state=0).fit(X[:TRAIN], y[:TRAIN])
    faint, vanishing = (
        PPFDTClassifier(GaussianNoise(sigma), random_state=0).fit(X[:TRAIN], y[:TRAIN])
        for sigma in (1e-3, 1e-9)
    )
    assert faint.score(X[TRAIN:], y[TRAIN:]) > plain.score(X[TRAIN:], y[TRAIN:]) - 0.005
    assert not summary(vanishing).priors
    for noisy in (False, True):
        actual = vanishing.predict_proba(X, perturbed=noisy)
        assert_probabilities(actual)
        np.testing.assert_array_equal(actual, plain.predict_proba(X))
