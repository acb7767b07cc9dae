"""The histogram mixture's kernels and tables, against slow and obvious versions."""

from functools import cache

import numpy as np
import pytest
from scipy.special import softmax
from support import NOISES, checkerboard, perturb, predictor, with_gaps

from ppfdt import PPFDTClassifier
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.histogram.fit import rebinned
from ppfdt._priors.histogram.grid import BINS, CELLS
from ppfdt._priors.histogram.kernels import deconvolve
from ppfdt._priors.histogram.mixture import UNEXPLAINED


@cache
def fitted(law):
    """Fit to two noisy numbers, a clean one and a randomised category, with missing values.

    Gives the mixture, the originals, the encoded reports and the labels.
    """
    X, y = checkerboard(5000)
    category = (y + (X[:, 2] > 0)) % 4
    X = with_gaps(np.column_stack([X, category]), 0.05)
    noise = NOISES[law]([0.2, 0.4, 0, 0], categories={3: [0, 1, 2, 3]}, category_epsilon=2)
    W = perturb(noise, X)
    model = PPFDTClassifier(noise, random_state=0).fit(W, y)
    mixture = predictor(model).priors.histogram
    return mixture, X, model._learner.schema.encode(W), y.astype(np.int32)


def log_joint(mixture, table, indices):
    """Give log weight + log p(row | component), from table[column][cell or bin][component]."""
    chances = table[np.arange(indices.shape[1]), indices].astype(float) + UNEXPLAINED
    return np.log(chances).sum(axis=1) + np.log(mixture.weights)


def test_values_fall_in_the_cells_that_a_search_finds(kernel):
    mixture, _, W, _ = fitted("gaussian")
    grid = mixture.grid
    sample = grid.layout.project(W)
    for actual, edges, missing in (
        (grid.cells(sample), grid.cuts, CELLS - 1),
        (grid.bins(sample), grid.edges[:, 1:-1], BINS - 1),
    ):
        for j, values in enumerate(sample.values.T[:3]):
            expected = np.where(np.isnan(values), missing, np.searchsorted(edges[j], values))
            np.testing.assert_array_equal(actual[:, j], expected)
        np.testing.assert_array_equal(actual[:, 3], W[:, 3])


@pytest.mark.parametrize("law", NOISES)
def test_the_channel_turns_the_originals_bins_into_the_reports_cells(law):
    mixture, X, W, _ = fitted(law)
    grid = mixture.grid
    complete = ~np.isnan(X[:, 3])
    bins = grid.bins(grid.layout.project(X[complete]))
    cells = grid.cells(grid.layout.project(W[complete]))
    for j in range(4):
        expected = grid.channel[j] @ np.bincount(bins[:, j], minlength=BINS)
        actual = np.bincount(cells[:, j], minlength=CELLS)
        assert np.abs(np.cumsum(actual - expected)).max() < 0.02 * len(bins)


def test_posteriors_and_the_e_step_follow_bayes_rule(kernel):
    mixture, _, W, y = fitted("gaussian")
    grid = mixture.grid
    sample = grid.layout.project(W)
    priors = np.log([0.5, 0.2, 0.3])
    reports = grid.channel @ mixture.shares
    cells = grid.cells(sample)
    for actual, table, indices in (
        (mixture.on_reports.posteriors(sample, priors), reports, cells),
        (mixture.on_originals.posteriors(sample, priors), mixture.shares, grid.bins(sample)),
    ):
        shares = softmax(log_joint(mixture, table, indices) + priors[mixture.owner], axis=1)
        np.testing.assert_allclose(actual, shares @ np.eye(3)[mixture.owner], atol=1e-4)
    logs = np.where(mixture.owner == y[:, None], log_joint(mixture, reports, cells), -np.inf)
    expected = np.einsum("rjc,rk->jck", np.eye(CELLS)[cells], softmax(logs, axis=1))
    np.testing.assert_allclose(mixture.count(cells, y), expected, rtol=1e-3, atol=1e-3)


def test_draws_follow_the_posterior_and_average_to_the_expected_original(kernel):
    mixture, _, W, y = fitted("gaussian")
    grid = mixture.grid
    chosen = np.flatnonzero(~np.isnan(W).any(axis=1))[:100]
    W = W[chosen]
    y = y[chosen]
    repeats = 2000
    sample = grid.layout.project(W)
    histograms_only = FrozenPriors(None, mixture, (0, 1, 0))
    draws = histograms_only.draw(Batch(W.repeat(repeats, 0), y.repeat(repeats), None, None), 1, 0)
    cells = grid.cells(sample)
    bins = grid.bins(grid.layout.project(draws))
    logs = log_joint(mixture, grid.channel @ mixture.shares, cells)
    responsibilities = softmax(np.where(mixture.owner == y[:, None], logs, -np.inf), axis=1)
    for j in (0, 1, 3):
        joint = mixture.shares[j] * grid.channel[j, cells[:, j], :, None]
        posteriors = joint / (joint.sum(axis=1, keepdims=True) + UNEXPLAINED)
        expected = np.einsum("rbc,rc->rb", posteriors, responsibilities)
        actual = [np.bincount(drawn, minlength=BINS) for drawn in bins[:, j].reshape(-1, repeats)]
        errors = np.cumsum(np.divide(actual, repeats) - expected, axis=1)
        assert np.abs(errors).max() < 1 / 16 + 0.02  # a row has one of 16 quantiles
        assert np.abs(errors.mean(axis=0)).max() < 0.015  # whose offsets leave no bias
    draws = draws.reshape(len(W), repeats, -1)
    assert (draws[..., 2] == W[:, [2]]).all()
    means = histograms_only.expected(W, sample, {1: np.eye(3)[y]})
    assert np.abs(means - draws.mean(axis=1))[:, :3].mean() < 0.015


def smoothed(shares, pool, strength):
    """Smooth the ratio of shares[bin][component] to the pool. The last bin, missing, stays."""
    flows = np.diff(shares[:-1] / pool[:-1, None], axis=0) * strength / 2
    flows *= np.minimum(pool[:-2], pool[1:-1])[:, None]
    return shares + np.pad(flows, [(0, 2), (0, 0)]) - np.pad(flows, [(1, 1), (0, 0)])


def test_a_deconvolution_is_a_smoothed_step_of_richardson_and_lucy(kernel):
    mixture, _, W, y = fitted("gaussian")
    grid = mixture.grid
    starts = mixture.starts
    counts = mixture.count(grid.cells(grid.layout.project(W)), y)
    strengths = mixture.weights / 2
    tables = grid.channel, counts, mixture.shares
    actual = deconvolve(*tables, starts, 3, 1, strengths, 0.15, 2, 1e-4, UNEXPLAINED)
    for j, (channel, cell_counts, shares) in enumerate(zip(*tables, strict=True)):
        rows = shares * (channel.T @ (cell_counts / (channel @ shares.astype(float) + UNEXPLAINED)))
        pool = rows.sum(axis=1) + 1e-4
        rows += 2 * pool[:, None] / pool.sum()
        if j < 3:
            classes = np.split(smoothed(rows, pool, strengths), starts[1:-1], axis=1)
            rows = np.hstack(
                [smoothed(of_class, of_class.sum(axis=1), 0.15) for of_class in classes]
            )
        np.testing.assert_allclose(actual[j], rows / rows.sum(axis=0), rtol=1e-3, atol=1e-7)


def test_rebinning_keeps_the_mass_and_the_missing_values():
    table = np.array([[2.0], [4.0], [7.0]])  # two bins, and the missing values
    actual = rebinned(table, np.array([0, 1, 2]), np.array([0.5, 1.5, 3]))
    np.testing.assert_allclose(actual[:, 0], [4, 2, 7])
