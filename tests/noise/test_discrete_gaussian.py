"""The sampler and the accounting behind noisy counts, beside their definitions and OpenDP's.

Seeded tests are at a significance level of 0.001. OpenDP cannot be seeded, so those are at 1e-6.
"""

import numpy as np
import opendp.prelude as dp
import pytest
from scipy import signal, stats

from ppfdt.noise import _discrete_gaussian as exact
from ppfdt.noise._count_plan import CountPlan
from ppfdt.noise._keystream import Keystream, key_from_seed

dp.enable_features("contrib")
UNIT = exact.SCALE_UNIT


def stream():
    return Keystream(key_from_seed(0))


def opendp_gaussian(sigma):
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="f64")
    return dp.m.make_gaussian(*space, scale=sigma)


def p_value(draws, log_law, sigma):
    """The p-value of the draws under a law on the integers, in up to 40 likely stretches."""
    values = np.arange(-int(30 * sigma) - 3, int(30 * sigma) + 4)
    chances = np.exp(log_law(values / sigma))
    chances /= chances.sum()
    stretch = np.unique((40 * (chances.cumsum() - chances / 2)).astype(int), return_inverse=True)[1]
    observed = np.bincount(stretch[draws - values[0]], minlength=stretch[-1] + 1)
    return stats.chisquare(observed, np.bincount(stretch, chances) * len(draws)).pvalue


@pytest.mark.parametrize("scale", [90, 256, 333, 20_633])
def test_draws_follow_their_laws(scale):
    gaussian = exact.discrete_gaussian(stream(), 100_000, scale)
    assert p_value(gaussian, lambda z: -z * z / 2, scale / UNIT) > 1e-3
    assert p_value(gaussian, lambda z: -z * z / 2.1, scale / UNIT) < 1e-3
    laplace = exact.discrete_laplace(stream(), 100_000, scale)
    assert p_value(laplace, lambda z: -np.abs(z), scale / UNIT) > 1e-3
    assert p_value(laplace, lambda z: -np.abs(z) / 1.03, scale / UNIT) < 1e-3


def test_the_tails_and_the_extreme_scales():
    draws = exact.discrete_gaussian(stream(), 400_000, exact.LARGEST_SCALE)
    draws = draws / (exact.LARGEST_SCALE / UNIT)
    assert stats.kstest(draws, "norm").pvalue > 1e-3
    assert stats.binomtest(int((abs(draws) > 3.5).sum()), 400_000, 4.653e-4).pvalue > 1e-3
    assert not exact.discrete_gaussian(stream(), 1000, 1).any()


@pytest.mark.parametrize(("numerator", "denominator"), [(0, 7), (3, 7), (7, 7), (5 << 59, 2**61)])
def test_coins(numerator, denominator):
    heads = exact._bernoulli_exp(stream(), np.full(100_000, numerator), denominator)
    assert (
        stats.binomtest(int(heads.sum()), 100_000, np.exp(-numerator / denominator)).pvalue > 1e-3
    )


@pytest.mark.parametrize("scale", [200, 5000])
def test_draws_are_like_those_of_opendp(scale):
    theirs = opendp_gaussian(scale / UNIT)(np.zeros(15_000, np.int64))
    ours = exact.discrete_gaussian(stream(), 100_000, scale)
    edges = np.unique(np.quantile(ours, np.linspace(0.01, 0.99, 20)))
    table = [np.bincount(np.searchsorted(edges, draws)) for draws in (ours, theirs)]
    assert stats.chi2_contingency(table).pvalue > 1e-6


@pytest.mark.parametrize("epsilon", [0.001, 0.25, 1, 8, 300])
@pytest.mark.parametrize("delta", [1e-30, 1e-8, 1e-3])
def test_the_accounting_is_that_of_opendp(epsilon, delta):
    rho = exact.largest_rho(epsilon, delta)
    measurement = opendp_gaussian((2 * rho) ** -0.5)
    spent = dp.c.make_zCDP_to_approxDP(measurement).map(1.0).epsilon(delta)
    assert 0.999 * epsilon < spent <= epsilon


@pytest.mark.parametrize(("epsilon", "delta"), [(0.5, 1e-6), (1, 1e-8), (10, 1e-3)])
def test_the_exact_privacy_curve_is_within_the_promise(epsilon, delta):
    """Add up each table's privacy loss, (1 - 2 z) / (2 sigma^2), over the noise's own law."""
    plan = CountPlan(2, np.array([17, 17, 3]), np.array([[0, 1], [0, 2], [1, 2]]))
    scales = plan.scales(epsilon, delta)
    assert exact.rho_of(scales) <= exact.largest_rho(epsilon, delta)
    losses = []
    chances = []
    for sigma in np.unique(scales) / UNIT:  # three tables have each
        reach = int(10 * sigma) + 3
        law = np.exp(-((np.arange(-reach, reach + 1) / sigma) ** 2) / 2)
        law /= law.sum()
        chances.append(
            signal.convolve(signal.convolve(law, law, method="direct"), law, "full", "direct")
        )
        losses.append((3 - 2 * np.arange(-3 * reach, 3 * reach + 1)) / (2 * sigma**2))
    loss = np.add.outer(*losses)
    chance = np.outer(*chances)
    true_delta = np.sum(chance * -np.expm1(np.minimum(epsilon - loss, 0)))
    assert delta / 30 < true_delta <= delta
