"""The mixture's densities, draws and vote, against SciPy and against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax

from ppfdt import GaussianNoise, LocalDPNoise, PPFDTClassifier, Restorer
from ppfdt._kernels.random import poisson
from ppfdt._learning.sources.evidence import Evidence
from ppfdt._priors.base import Batch
from ppfdt._priors.gaussian.density import Density
from ppfdt._priors.gaussian.estimate import Estimate
from ppfdt._priors.gaussian.expect import Sums
from ppfdt._priors.gaussian.mixture import TAIL_STEP, tail_table
from ppfdt._priors.gaussian.tuning import VOTE_RIDGE
from ppfdt._priors.layout import Layout, Sample

from .support import NOISES, checkerboard, engine, perturb, predictor, with_gaps

MEANS = np.array([[0.0, 0, 0], [1.5, -1, 0.5]])
COVARIANCES = np.array(
    [[[1, 0.8, 0.3], [0.8, 2, -0.4], [0.3, -0.4, 1]], [[2, -0.7, 0.5], [-0.7, 1, 0], [0.5, 0, 0.6]]]
)
NOISE = GaussianNoise([1.0, 0.6, 0])
N = np.diag(NOISE.variance)


def two_gaussians(n, seed=0):
    random = np.random.default_rng(seed)
    y = (random.random(n) < 0.3).astype(int)
    X = MEANS[y] + np.einsum(
        "nij,nj->ni", np.linalg.cholesky(COVARIANCES)[y], random.normal(size=(n, 3))
    )
    return X, perturb(NOISE, X, seed), y


def log_density(row, mean, covariance):
    """Of the values that are present."""
    kept = ~np.isnan(row)
    if not kept.any():
        return 0.0
    return stats.multivariate_normal.logpdf(row[kept], mean[kept], covariance[np.ix_(kept, kept)])


def random_density(blocks, size):
    """Three classes of 1, 0 and 3 components, with one categorical column of 5 values."""
    random, starts = np.random.default_rng(0), np.array([0, 1, 1, 4], np.int32)
    means = random.normal(0, 0.2, (4, blocks * size)).astype(np.float32)
    whiteners = (np.eye(size) + random.normal(0, 0.04, (4, blocks, size, size))).astype(np.float32)
    covariances = [block_diag(*np.linalg.inv(w @ w.mT)) for w in whiteners.astype(float)]
    log_weights, shares = np.log([1, 0.2, 0.3, 0.5]), np.log(random.dirichlet(np.ones(5), 4))
    log_scales = log_weights + np.linalg.slogdet(whiteners)[1].sum(axis=1)
    arrays = means, whiteners, log_scales.astype("f4"), shares.astype("f4")
    kinds = np.arange(blocks * size + 1) == blocks * size
    channel = PPFDTClassifier().fit([kinds], [0])._learner.settings.channel
    projection = Layout(channel, kinds, 0.0 * kinds, 1.0 + kinds, size).projection
    density = Density(projection, starts, means[:0], (*arrays, means.astype("i4"), means))

    def joint(rows, codes):
        pairs = list(zip(means, covariances, strict=True))
        logs = [[log_density(row, *pair) for pair in pairs] for row in rows]
        return logs + log_weights + shares.T[codes[:, 0]]

    rows = random.normal(size=(150, blocks * size)).astype(np.float32)
    return density, means, joint, rows, random.integers(5, size=(150, 1), dtype=np.int32)


SHAPES = pytest.mark.parametrize(("blocks", "size"), [(1, 8), (1, 24), (1, 40), (3, 16)])


@SHAPES
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_class_posteriors_match_scipy(kernel, blocks, size, gaps):
    density, _, joint, rows, codes = random_density(blocks, size)
    rows, codes, priors = with_gaps(rows[:37], gaps), codes[:37], np.log([0.5, 0.1, 0.4])
    rows[0] = np.nan if gaps else 0
    logs = joint(rows, codes)
    by_class = np.column_stack([logs[:, 0], np.full(37, -np.inf), logsumexp(logs[:, 1:], axis=1)])
    found = density.posteriors(Sample(rows, codes), priors)
    np.testing.assert_allclose(found, softmax(by_class + priors, axis=1), atol=5e-4)


@SHAPES
def test_the_e_step_matches_numpy(kernel, blocks, size):
    density, means, joint, rows, codes = random_density(blocks, size)
    counts, sums, categories = np.zeros(4), np.zeros(means.shape), np.zeros((4, 5))
    squares, chosen = np.zeros((4, blocks, size, size)), np.arange(3, len(rows))
    Sums(density, counts, sums, squares, categories).expect(2, rows, codes, chosen, 0)

    shares = softmax(joint(rows[chosen], codes[chosen])[:, 1:], axis=1)
    residuals = (rows[chosen, None] - means[1:]).reshape(len(chosen), 3, blocks, size)
    expected = np.einsum("rc,rcbi,rcbj->cbij", shares, residuals, residuals)
    close = {"atol": 0.1, "rtol": 1e-3}  # shares below a thousandth are skipped
    np.testing.assert_allclose(counts, [0, *shares.sum(axis=0)], **close)
    np.testing.assert_allclose(categories[1:], shares.T @ np.eye(5)[codes[chosen, 0]], **close)
    np.testing.assert_allclose(
        sums[1:], np.einsum("rc,rcbi->cbi", shares, residuals).reshape(3, -1), **close
    )
    np.testing.assert_allclose(np.tril(squares[1:]), np.tril(expected), **close)


@pytest.mark.parametrize("gaps", [0, 0.25])
def test_draws_have_the_mean_and_covariance_of_the_posterior(kernel, gaps, monkeypatch):
    monkeypatch.setattr(Evidence, "best_shares", (1, 0, 0))
    _, W, y = two_gaussians(80_000)
    draws, _ = Restorer(NOISE, random_state=0).fit_resample(W := with_gaps(W, gaps), y)
    for label, (mean, C) in enumerate(zip(MEANS, COVARIANCES, strict=True)):
        for kept in ([0, 1, 2], [0, 2])[: 1 + bool(gaps)]:
            rows = (y == label) & (np.isnan(W) != np.isin(range(3), kept)).all(axis=1)
            own, w, m = C[np.ix_(kept, kept)], W[rows][:, kept], mean[kept]
            G = own @ np.linalg.inv(own + N[np.ix_(kept, kept)])
            chance = draws[rows][:, kept] - (m + (w - m) @ G.T)
            np.testing.assert_allclose(chance.mean(axis=0), 0, atol=0.05)
            np.testing.assert_allclose(np.cov(chance.T), own - G @ own, atol=0.05)
            np.testing.assert_allclose(chance.T @ (w - m) / len(w), 0, atol=0.08)


@pytest.mark.parametrize("law", NOISES)
def test_draws_have_the_distribution_of_originals_that_are_far_from_gaussian(law):
    random = np.random.default_rng(0)
    X = random.choice([-2.0, 3.0], (40_000, 1), p=[0.7, 0.3]) + random.normal(0, 0.5, (40_000, 2))
    noise = NOISES[law].from_snr(X, snr=3.0)
    W = perturb(noise, X)
    draws, _ = Restorer(noise, random_state=0).fit_resample(W, np.zeros(len(X), int))
    for direction in ([1, 0], [1, -1]):
        before, after = (
            stats.wasserstein_distance(X @ direction, Z @ direction) for Z in (W, draws)
        )
        assert after < before / 2


def test_draws_tend_to_the_rows_as_the_noise_vanishes():
    X, _, y = two_gaussians(2000)
    for sigma in (1e-2, 1e-5, 1e-12):
        draws, _ = Restorer(GaussianNoise(sigma)).fit_resample(X, y)
        assert np.abs(draws - X).max() < 8 * sigma


@pytest.mark.parametrize("perturbed", [False, True])
def test_probabilities_come_close_to_the_true_posterior(perturbed):
    _, W, y = two_gaussians(60_000)
    model = PPFDTClassifier(NOISE, random_state=0).fit(W, y)
    rows = two_gaussians(2000, seed=1)[perturbed]
    logs = [
        np.log(prior) + stats.multivariate_normal.logpdf(rows, mean, C + N * perturbed)
        for prior, mean, C in zip([0.7, 0.3], MEANS, COVARIANCES, strict=True)
    ]
    found = model.predict_proba(rows, perturbed=perturbed)
    assert np.abs(found - softmax(logs, axis=0).T).mean() < 0.025


@pytest.mark.parametrize("features", [2, 11, 130])
def test_the_vote_is_the_class_posterior_of_the_mixture(kernel, features):
    noise, (X, y) = GaussianNoise(0.2), checkerboard(1500, features)
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    frozen, prior, rows = predictor(model), engine(model).priors.gaussian, X[:43]
    fit, values = Estimate(prior.layout, prior.moments, 3), prior.layout.project(rows).values
    signal = fit._signal(VOTE_RIDGE)[..., None]
    logs = [
        stats.multivariate_normal.logpdf(
            values[:, :features], mean[:features], block_diag(*blocks)[:features, :features]
        )
        for mean, blocks in zip(fit.means, fit._colourer.mT @ (signal * fit._colourer), strict=True)
    ]
    owner = prior.moments.owner
    shares = softmax(np.transpose(logs) + fit.log_weights + frozen.blend.log_priors[owner], axis=1)
    found = frozen.answers(rows, False)[1]
    np.testing.assert_allclose(found, shares @ np.eye(3)[owner], atol=1e-4)


@pytest.mark.parametrize(
    ("law", "unit"),
    [("laplace", stats.laplace(scale=0.5**0.5)), ("uniform", stats.uniform(-(3**0.5), 12**0.5))],
)
def test_the_tables_of_tails_match_a_numerical_convolution(law, unit):
    table = tail_table(NOISES[law]._law)
    distance = (np.arange(table.shape[1]) + 0.5) * TAIL_STEP
    near, noise = distance < 2, unit.ppf((np.arange(4000) + 0.5) / 4000)
    for level in (len(table) // 8, len(table) // 2, len(table) * 3 // 4):
        share = level / (len(table) - 1)
        gaps = distance[near, None] - np.sqrt(share) * noise
        density = stats.norm.pdf(gaps, scale=np.sqrt(1 - share)).mean(axis=1)
        expected = np.log(density / stats.norm.pdf(distance[near]))
        np.testing.assert_allclose(table[level, near], expected, atol=0.01)


def test_randomised_response_is_undone_in_distribution():
    random, shares = np.random.default_rng(0), np.array([[0.7, 0.25, 0.05], [0.1, 0.2, 0.7]])
    y = random.integers(2, size=40_000)
    codes = (random.random((len(y), 1)) > shares.cumsum(axis=1)[y]).sum(axis=1)
    noise = LocalDPNoise(3.0, (0, 1), categories={1: [0, 1, 2]})
    W = perturb(noise, np.column_stack([random.random(len(y)), codes]))
    draws, _ = Restorer(noise, random_state=0).fit_resample(W, y)

    def error(rows):
        return np.abs(
            [np.eye(3)[rows[y == k, 1].astype(int)].mean(0) for k in (0, 1)] - shares
        ).max()

    assert error(draws) < 0.025 < 0.1 < error(W)
    assert 0 <= draws[:, 0].min() <= draws[:, 0].max() <= 1


@pytest.mark.parametrize("mean", [0.5, 1.0])
def test_bagging_counts_are_poisson_and_tied_to_positions(mean):
    counts = poisson(7, 2**40, 100_000, mean)
    expected = stats.poisson.pmf(range(5), mean)
    np.testing.assert_allclose(
        np.bincount(counts.astype(int))[:5] / len(counts), expected, atol=0.006
    )
    np.testing.assert_array_equal(poisson(7, 2**40 + 99, 50, mean), counts[99:149])


def test_skipping_unwanted_rows_changes_no_other_draw():
    _, W, y = two_gaussians(3000)
    y = y.astype(np.int32)
    priors = predictor(PPFDTClassifier(NOISE, random_state=0).fit(W, y)).priors
    priors = replace(priors, shares=(0.5, 0.5, 0))
    wanted = poisson(7, 0, len(y), 0.5)
    every, some = (priors.draw(Batch(W, y, w, None), 3, 0) for w in (None, wanted))
    assert (every != W).any(axis=1).mean() > 0.95
    np.testing.assert_array_equal(some, np.where(wanted[:, None], every, W))
