"""The Gaussian mixture's densities, draws and probabilities, against SciPy and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax
from support import NOISES, checkerboard, engine, member_answers, perturb, predictor, with_gaps

from ppfdt import GaussianNoise, LocalDPNoise, PPFDTClassifier, Restorer
from ppfdt._kernels.cholesky import whiteners
from ppfdt._kernels.random import poisson
from ppfdt._priors.base import Batch
from ppfdt._priors.gaussian.estimate import Estimate
from ppfdt._priors.gaussian.expect import Expectation
from ppfdt._priors.gaussian.maximise import TrialDensity
from ppfdt._priors.gaussian.mixture import TAIL_STEP, tail_table
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.gaussian.tuning import VOTE_RIDGE
from ppfdt._priors.layout import Layout, Sample

MEANS = np.array([[0.0, 0, 0], [1.5, -1, 0.5]])
COVARIANCES = np.array(
    [[[1, 0.8, 0.3], [0.8, 2, -0.4], [0.3, -0.4, 1]], [[2, -0.7, 0.5], [-0.7, 1, 0], [0.5, 0, 0.6]]]
)
NOISE = GaussianNoise([1.0, 0.6, 0])
N = np.diag(NOISE.variance)


def two_gaussians(n, seed=0):
    """Give originals, their reports and labels, with one Gaussian for each class."""
    random = np.random.default_rng(seed)
    y = (random.random(n) < 0.3).astype(int)
    X = MEANS[y] + np.einsum(
        "nij,nj->ni", np.linalg.cholesky(COVARIANCES)[y], random.normal(size=(n, 3))
    )
    return X, perturb(NOISE, X, seed), y


def log_density(row, mean, covariance):
    """Give the marginal log density of the values that are present."""
    kept = ~np.isnan(row)
    if not kept.any():
        return 0.0
    return stats.multivariate_normal.logpdf(row[kept], mean[kept], covariance[np.ix_(kept, kept)])


def random_density(blocks, size):
    """Make three classes of 1, 0 and 3 components, with one categorical column of 5 values.

    The quick M step makes the density, with no pull to a pool, so it has exactly these moments.
    Gives it, the moments, a slow function for [row][component] log densities, and rows and codes.
    """
    random = np.random.default_rng(0)
    owner = np.array([0, 2, 2, 2], np.int32)
    categorical = np.arange(blocks * size + 1) == blocks * size
    channel = PPFDTClassifier().fit([categorical], [0])._learner.settings.channel
    layout = Layout(channel, categorical, 0.0 * categorical, 1.0 + categorical, size)
    factors = np.eye(size) + random.normal(0, 0.04, (4, blocks, size, size))
    shares = np.pad(random.dirichlet(np.ones(5), 4), [(0, 0), (0, layout.n_categories - 5)])
    means = random.normal(0, 0.2, (4, blocks, size))
    moments = Moments(owner, np.array([9, 2e6, 3e6, 5e6]), means, factors @ factors.mT, shares)
    pool = moments.covariance[0], shares[0]
    starts = np.array([0, 1, 1, 4], np.int32)
    no_tails = np.zeros((0, 0), np.float32)
    density = TrialDensity(layout, starts, moments, pool, (0, 0), no_tails, 1, True)
    for label in range(3):
        density.maximise(label)
    floor = np.diag(layout.floor.ravel())
    gaussians = [(means[c].ravel(), block_diag(*moments.covariance[c]) + floor) for c in range(4)]

    def slow_log_joint(rows, codes):
        logs = [[log_density(row, *gaussian) for gaussian in gaussians] for row in rows]
        return logs + np.log([1, 0.2, 0.3, 0.5]) + np.log(shares.T[codes[:, 0]] + 1e-6)

    rows = random.normal(size=(150, blocks * size)).astype(np.float32)
    return density, moments, slow_log_joint, rows, random.integers(5, size=(150, 1), dtype=np.int32)


SHAPES = pytest.mark.parametrize(("blocks", "size"), [(1, 8), (1, 24), (1, 40), (3, 16)])


@SHAPES
@pytest.mark.parametrize("missing_share", [0, 0.3])
def test_class_posteriors_match_scipy(kernel, blocks, size, missing_share):
    density, _, slow_log_joint, rows, codes = random_density(blocks, size)
    rows = with_gaps(rows[:37], missing_share)
    codes = codes[:37]
    priors = np.log([0.5, 0.1, 0.4])
    rows[0] = np.nan if missing_share else 0
    logs = slow_log_joint(rows, codes)
    by_class = np.column_stack([logs[:, 0], np.full(37, -np.inf), logsumexp(logs[:, 1:], axis=1)])
    actual = density.posteriors(Sample(rows, codes), priors)
    np.testing.assert_allclose(actual, softmax(by_class + priors, axis=1), atol=5e-4)


@SHAPES
def test_the_e_step_matches_numpy_on_average_over_its_rounding(kernel, blocks, size):
    density, moments, slow_log_joint, rows, codes = random_density(blocks, size)
    actual = moments.copy()
    chosen = np.arange(3, len(rows))
    repeats = 400
    likelihood = Expectation(density, Sample(rows, codes), actual).run(2, chosen.repeat(repeats), 0)

    logs = slow_log_joint(rows[chosen], codes[chosen])[:, 1:]
    constant = blocks * size * np.log(2 * np.pi) / 2  # which the kernels leave out
    assert likelihood / repeats == pytest.approx((logsumexp(logs, axis=1) + constant).sum())
    shares = softmax(logs, axis=1)
    np.testing.assert_allclose(actual.count[1:] / repeats, shares.sum(axis=0), rtol=0.01)
    shares /= shares.sum(axis=0)
    values = rows[chosen].reshape(len(chosen), blocks, size)
    means = np.einsum("rc,rbi->cbi", shares, values)
    residuals = values[:, None] - means
    covariances = np.einsum("rc,rcbi,rcbj->cbij", shares, residuals, residuals)
    categories = shares.T @ np.eye(5)[codes[chosen, 0]]
    np.testing.assert_allclose(actual.mean[1:], means, atol=0.01)
    np.testing.assert_allclose(actual.covariance[1:], covariances, atol=0.02)
    np.testing.assert_allclose(actual.categories[1:, :5], categories, atol=0.005)
    np.testing.assert_array_equal(actual.mean[0], moments.mean[0])


@SHAPES
def test_the_e_step_is_exact_for_one_component_and_imputes_without_bias(kernel, blocks, size):
    density, moments, _, _, _ = random_density(blocks, size)
    mean = moments.mean[0].ravel()
    covariance = block_diag(*moments.covariance[0])
    rows = np.random.default_rng(1).multivariate_normal(mean, covariance, 20_000).astype("f4")
    codes = np.zeros((len(rows), 1), np.int32)
    actual = moments.copy()
    for missing_share, tolerance in ((0, 1e-4), (0.3, 0.05)):
        sample = Sample(with_gaps(rows, missing_share), codes)
        Expectation(density, sample, actual).run(0, np.arange(len(rows)), 0)
        assert actual.count[0] == pytest.approx(len(rows))
        np.testing.assert_allclose(actual.mean[0].ravel(), rows.mean(axis=0), atol=tolerance)
        expected = np.cov(rows.T, bias=True) * (covariance != 0)
        np.testing.assert_allclose(block_diag(*actual.covariance[0]), expected, atol=tolerance)


@pytest.mark.parametrize("size", [1, 2, 7, 40])
def test_whiteners_are_inverse_cholesky_factors(size):
    factors = np.random.default_rng(0).normal(size=(3, 2, size, size + 2))
    covariances = factors @ factors.mT
    expected = np.linalg.inv(np.linalg.cholesky(covariances))
    np.testing.assert_allclose(whiteners(covariances), expected, atol=1e-9)


@pytest.mark.parametrize("missing_share", [0, 0.25])
def test_draws_have_the_mean_and_covariance_of_the_posterior(kernel, missing_share, monkeypatch):
    monkeypatch.setattr("ppfdt._priors.tuning.GAUSSIAN_SHARE", 1)
    _, W, y = two_gaussians(80_000)
    W = with_gaps(W, missing_share)
    draws, _ = Restorer(NOISE, random_state=0).fit_resample(W, y)
    patterns = [[0, 1, 2], [0, 2]] if missing_share else [[0, 1, 2]]
    for label in range(2):
        for present in patterns:
            has_pattern = (np.isnan(W) != np.isin(range(3), present)).all(axis=1)
            rows = (y == label) & has_pattern
            mean = MEANS[label, present]
            covariance = COVARIANCES[label][np.ix_(present, present)]
            gain = covariance @ np.linalg.inv(covariance + N[np.ix_(present, present)])
            centred = W[rows][:, present] - mean
            residuals = draws[rows][:, present] - (mean + centred @ gain.T)
            np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=0.05)
            expected = covariance - gain @ covariance
            np.testing.assert_allclose(np.cov(residuals.T), expected, atol=0.05)
            np.testing.assert_allclose(residuals.T @ centred / len(centred), 0, atol=0.08)
            assert stats.kstest(stats.zscore(residuals[:, 0]), "norm").statistic < 0.025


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
    actual = model.predict_proba(rows, perturbed=perturbed)
    assert np.abs(actual - softmax(logs, axis=0).T).mean() < 0.025


@pytest.mark.parametrize("features", [2, 11, 130])
def test_the_vote_is_the_class_posterior_of_the_mixture(kernel, features):
    noise = GaussianNoise(0.2)
    X, y = checkerboard(1500, features)
    model = PPFDTClassifier(noise, random_state=0).fit(perturb(noise, X), y)
    frozen = predictor(model)
    prior = engine(model).source.priors.gaussian
    rows = X[:43]
    fit = Estimate(prior.layout, prior.moments, 3)
    values = prior.layout.project(rows).values
    signal = fit._signal(VOTE_RIDGE)[..., None]
    logs = [
        stats.multivariate_normal.logpdf(
            values[:, :features], mean[:features], block_diag(*blocks)[:features, :features]
        )
        for mean, blocks in zip(fit.means, fit._colourer.mT @ (signal * fit._colourer), strict=True)
    ]
    owner = prior.moments.owner
    shares = softmax(np.transpose(logs) + fit.log_weights + frozen.blend.log_priors[owner], axis=1)
    actual = member_answers(frozen, rows, False)[1]
    np.testing.assert_allclose(actual, shares @ np.eye(3)[owner], atol=1e-4)


@pytest.mark.parametrize(
    ("law", "unit"),
    [("laplace", stats.laplace(scale=0.5**0.5)), ("uniform", stats.uniform(-(3**0.5), 12**0.5))],
)
def test_the_tables_of_tails_match_a_numerical_convolution(law, unit):
    table = tail_table(NOISES[law]._law)
    distance = (np.arange(table.shape[1]) + 0.5) * TAIL_STEP
    near = distance < 2
    noise = unit.ppf((np.arange(4000) + 0.5) / 4000)
    for level in (len(table) // 8, len(table) // 2, len(table) * 3 // 4):
        share = level / (len(table) - 1)
        originals = distance[near, None] - np.sqrt(share) * noise
        density = stats.norm.pdf(originals, scale=np.sqrt(1 - share)).mean(axis=1)
        expected = np.log(density / stats.norm.pdf(distance[near]))
        np.testing.assert_allclose(table[level, near], expected, atol=0.01)


def test_randomised_response_is_undone_in_distribution():
    random = np.random.default_rng(0)
    shares = np.array([[0.7, 0.25, 0.05], [0.1, 0.2, 0.7]])
    y = random.integers(2, size=40_000)
    codes = (random.random((len(y), 1)) > shares.cumsum(axis=1)[y]).sum(axis=1)
    noise = LocalDPNoise(3.0, (0, 1), categories={1: [0, 1, 2]})
    W = perturb(noise, np.column_stack([random.random(len(y)), codes]))
    draws, _ = Restorer(noise, random_state=0).fit_resample(W, y)

    def error(rows):
        one_hot = np.eye(3)[rows[:, 1].astype(int)]
        observed = [one_hot[y == label].mean(axis=0) for label in (0, 1)]
        return np.abs(observed - shares).max()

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
    all_drawn, thinned = (priors.draw(Batch(W, y, w, None), 3, 0) for w in (None, wanted))
    assert (all_drawn != W).any(axis=1).mean() > 0.95
    np.testing.assert_array_equal(thinned, np.where(wanted[:, None], all_drawn, W))
