"""The private mechanisms. Statistical tests are seeded, at a significance level of ALPHA."""

import hashlib
import math
from decimal import Context
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppfdt.noise import GaussianNoise, LocalDPNoise, Noise, _local_dp
from ppfdt.noise._discrete import Geometric, GridLaplace, keep_probability
from ppfdt.noise._keystream import Keystream

ALPHA = 1e-3
pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")


def stream():
    return Keystream(bytes(32))


class Scripted(Keystream):
    """Gives the listed words in order, then all ones."""

    def __init__(self, *words):
        self._script = list(words)

    def words(self, count, bits):
        drawn = [self._script.pop(0) if self._script else 2**bits - 1 for _ in range(count)]
        return np.array(drawn, dtype=f"u{bits // 8}")


def exact_log(ratio):
    context = Context(prec=90)
    return Fraction(context.ln(context.divide(ratio.numerator, ratio.denominator)))


def test_the_keystream_is_aes_256_in_counter_mode():
    # The encryption of a zero block under a zero key.
    assert stream().words(2, 64).tobytes().hex() == "dc95c078a2408989ad48a21492842087"


def test_uniform_integers_reject_the_remainder():
    assert Scripted(2**32 - 1, 4, 2**32 - 1, 5).below(2, 3).tolist() == [2, 1]


@pytest.mark.parametrize("epsilon", [1e-5, 0.01, 8 / 21, 1, 43.7, 1e6])
def test_the_exact_parameters_spend_no_more_than_epsilon(epsilon):
    budget = Fraction(epsilon)
    mechanism = GridLaplace(budget)
    assert (
        budget * Fraction(999_999, 10**6) < -mechanism.steps * exact_log(mechanism.ratio) < budget
    )
    for k in (2, 7, 10_000):
        keep = Fraction(keep_probability(budget, k))
        assert min(epsilon, 30) * 0.99 < exact_log(1 + k * keep / (1 - keep)) < budget


def test_geometric_inverts_the_exact_cdf_at_every_threshold():
    ratio = GridLaplace(Fraction(8, 21)).ratio
    sampler = Geometric(ratio, thresholds=40)
    powers = [ratio**k for k in range(1, 41)]
    for power in powers:
        for bits in (10, 40, 100, 190):  # settled by 16 bits, by 64, and by further words
            for side in (-1, 1):
                u = math.floor(power * 2**192) + side * 2 ** (192 - bits)
                words = [u >> 176, (u >> 128) % 2**48 << 16, (u >> 64) % 2**64, u % 2**64]
                expected = sum(Fraction(u, 2**192) < threshold for threshold in powers)
                assert sampler._capped(Scripted(*words), 1).tolist() == [expected]


def test_the_tail_has_no_end():
    sampler = Geometric(GridLaplace(Fraction(1)).ratio)
    assert sampler.sample(Scripted(*[0] * 100), 1).tolist() == [100 * 512]


def binned(draws, edges):
    return np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)


@pytest.mark.parametrize("epsilon", [Fraction(8, 21), Fraction(1, 1000), Fraction(50)])
def test_the_noise_is_discrete_laplace(epsilon):
    mechanism = GridLaplace(epsilon)
    n = 2_000_000
    law = stats.dlaplace(epsilon / mechanism.steps * 1.0)
    edges = np.unique(np.r_[-20:20, np.rint(np.linspace(-7, 7, 141) * law.std())])
    expected = n * np.diff(np.r_[0, law.cdf(edges), 1])
    observed = binned(mechanism.noise(stream(), n), edges)
    assert stats.chisquare(observed, expected).pvalue > ALPHA


def test_the_noise_agrees_with_opendp():
    """OpenDP cannot be seeded, so this test alone is at a level of 1e-6."""
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    mechanism = GridLaplace(Fraction(1))
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.l1_distance(T=int)
    measurement = dp.m.make_laplace(*space, scale=float(mechanism.steps))
    assert measurement.map(mechanism.steps) == pytest.approx(1)
    edges = np.arange(-256, 257, 16)
    theirs = binned(measurement([0] * 25_000), edges)
    ours = mechanism.noise(stream(), 400_000)
    assert stats.chi2_contingency([theirs, binned(ours, edges)]).pvalue > 1e-6
    assert stats.chi2_contingency([theirs, binned(ours * 1.1, edges)]).pvalue < 1e-6


def epsilon_at_least(noise, n=200_000):
    """A lower confidence bound, from the event that best tells the two most distant rows apart."""
    counts = []
    for row in ([5.0, 5.0, 1], [-1.0, -1.0, 0]):
        noisy = noise.perturb(np.tile(row, (n, 1)), random_state=0)
        counts.append(int((noisy >= [5 - 1e-9, 5 - 1e-9, 1]).all(axis=1).sum()))
    likely, rare = (stats.binomtest(k, n).proportion_ci(1 - ALPHA) for k in counts)
    return math.log(likely.low / rare.high)


def test_the_empirical_epsilon_is_the_stated_one_and_catches_a_halved_scale(monkeypatch):
    noise = LocalDPNoise(2.0, (-1, 5), categories={2: [0, 1]})
    assert 1.9 < epsilon_at_least(noise) <= 2.0
    monkeypatch.setattr(_local_dp, "grid_laplace", lambda epsilon: GridLaplace(2 * epsilon))
    assert epsilon_at_least(noise) > 2.0


@pytest.mark.parametrize("epsilon", [0.05, 8.0, 400.0])
def test_the_noise_has_zero_mean_and_the_stated_variance(epsilon):
    noise = LocalDPNoise(epsilon, (-1.5, 5.5))
    row = np.array([-7, -1.5, 0.123, 5.5])
    added = noise.perturb(np.tile(row, (300_000, 1)), random_state=0) - row.clip(-1.5, 5.5)
    assert stats.ttest_1samp(added, 0).pvalue.min() > ALPHA / 4
    assert stats.ttest_1samp(added**2, noise.variance).pvalue.min() > ALPHA / 4
    assert noise.variance == pytest.approx(2 * noise.scale**2, rel=1e-4)
    assert noise._channel(None, [False] * 4).variance == pytest.approx([noise.variance] * 4)


def test_rounding_to_the_grid_is_unbiased(monkeypatch):
    mechanism = GridLaplace(Fraction(1, 16))
    monkeypatch.setattr(mechanism, "noise", lambda _, count: np.zeros(count, dtype=int))
    points = mechanism.report(stream(), np.full(100_000, 0.3))
    assert (mechanism.steps, set(points)) == (4, {1, 2})
    assert stats.binomtest(int((points == 2).sum()), 100_000, 0.2).pvalue > ALPHA


def test_odd_values_are_indistinguishable_from_their_stand_ins(monkeypatch):
    monkeypatch.setattr("os.urandom", bytes)
    noise = LocalDPNoise(1, (2, 4))
    odd = noise.perturb([[np.nan, np.inf, -np.inf, 1.7e308, -5]])
    np.testing.assert_array_equal(odd, noise.perturb([[3, 4, 2, 4, 2]]))


def test_outputs_lie_on_one_grid_whatever_the_low_bits_of_the_input():
    noisy = LocalDPNoise(1, (0, 1)).perturb(np.random.default_rng(0).random((5000, 1)))
    assert (noisy * 64 == np.rint(noisy * 64)).all()


@pytest.mark.parametrize(
    ("listed", "value", "truth"),
    [(["a", "b", "c"], "b", 1), (["a", "b", None], None, 2), (["a", "b", "c"], None, None)],
)
def test_randomised_response_has_the_stated_distribution(listed, value, truth):
    n = 60_000
    lists = {"c": listed, "d": [0, 1]}
    table = pd.DataFrame({"c": pd.Series([value] * n, dtype="string"), "d": 0, "x": 0.0})
    for noise in (
        LocalDPNoise(3, {"x": (0, 1)}, categories=lists),
        GaussianNoise(1, categories=lists, category_epsilon=2),
    ):
        channel = noise._channel(["c", "d", "x"], [True, True, False])
        assert channel.responses[0] == (tuple(listed), pytest.approx((math.e - 1) / (math.e + 2)))
        assert channel.variance[:2].tolist() == [0, 0]
        reports = noise.perturb(table, random_state=0)["c"].fillna("missing")
        weights = np.array([math.e if k == truth else 1 for k in range(3)])
        observed = [(reports == (category or "missing")).sum() for category in listed]
        assert stats.chisquare(observed, n * weights / weights.sum()).pvalue > ALPHA


def test_the_width_is_bound_at_the_first_perturb():
    noise = LocalDPNoise(8, (-1.5, 5.5))
    with pytest.raises(ValueError, match="not known yet"):
        _ = noise.variance
    noise._channel(None, [False] * 3)
    with pytest.raises(ValueError, match="no public categories"):
        noise.perturb([[1, 2]], categorical_features=[0])
    assert noise.n_features is None
    noise.perturb(np.zeros((1, 21)))
    shared = Noise.from_json(noise.to_json())
    assert (shared.n_features, shared.scale) == (21, 7 * 21 / 8)
    with pytest.raises(ValueError, match="over 21 columns, but X has 22"):
        shared.perturb(np.zeros((1, 22)))


def test_a_seed_gives_the_reports_that_it_gave_in_the_first_release():
    X = np.arange(3000.0).reshape(-1, 3) % 7
    X[::5, 0] = np.nan
    noise = LocalDPNoise(3, (0, 5), categories={2: [0, 1, 2, None]})
    noisy = np.nan_to_num(noise.perturb(X, random_state=0), nan=-1)
    assert noise.fingerprint.startswith("c1222725fc1a27f5")
    assert hashlib.sha256(noisy.tobytes()).hexdigest().startswith("63a25384a6e944a0")


def test_a_seed_warns():
    with pytest.warns(UserWarning, match="no privacy guarantee"):
        LocalDPNoise(1, (0, 1)).perturb([[0]], random_state=0)


TABLE = pd.DataFrame({"x": [1.0], "y": [2.0]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LocalDPNoise(1), "bounds"),
        (lambda: LocalDPNoise(1, None), "bounds are required"),
        (lambda: LocalDPNoise(1, (3, 3)), "below the high end"),
        (lambda: LocalDPNoise(1, {"x": (0, None)}), "finite"),
        (lambda: LocalDPNoise(1, {}), "at least one column"),
        (lambda: LocalDPNoise(0, (0, 1)), "epsilon"),
        (lambda: LocalDPNoise(np.inf, (0, 1)), "epsilon"),
        (lambda: LocalDPNoise(0.001, ([0] * 200, 1)), "larger epsilon"),
        (lambda: LocalDPNoise(1, {"x": (0, 1)}, categories={"x": [0, 1]}), "both"),
        (lambda: LocalDPNoise(1, (0, 1), categories={"c": ["a", "a"]}), "listed once"),
        (lambda: LocalDPNoise(1, (0, 1), categories={"c": ["a", 1]}), "all text"),
        (lambda: LocalDPNoise(1, (0, 1), categories={"c": "ab"}), "must be a list"),
        (lambda: LocalDPNoise(1, (0, 1), categories={4: [0, 1]}).perturb([[0]]), "column 4"),
        (
            lambda: LocalDPNoise(1, (0, 1), categories={0: ["a", "b"]}).perturb([[0], [1]] * 30),
            "not on the noise's public list",
        ),
        (lambda: LocalDPNoise(1, {"x": (0, 1)}).perturb(TABLE), "no bounds for column 'y'"),
        (lambda: LocalDPNoise(1, (0, 1)).perturb(TABLE.assign(y="2")), "categories for column 'y'"),
    ],
)
def test_what_would_weaken_the_guarantee_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
