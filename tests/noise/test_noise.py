"""Additive noise on arrays. Statistical tests are seeded, at a significance level of ALPHA."""

import copy
import os
import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

from ppfdt.datasets import make_waveform
from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, UniformNoise

ALPHA = 1e-3
LAWS = {
    GaussianNoise: stats.norm(0, 2),
    UniformNoise: stats.uniform(-2, 4),
    LaplaceNoise: stats.laplace(0, 2),
}
every_law = pytest.mark.parametrize("kind", LAWS)
every_noise = pytest.mark.parametrize(
    "noise", [*(kind(1.0) for kind in LAWS), LocalDPNoise(1.0, ([-9] * 2, [9] * 2))], ids=type
)
pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")


@every_law
def test_the_law_matches_scipy(kind):
    noise = kind(2.0)
    law = LAWS[kind]
    r = np.linspace(-9, 9, 37)
    p = np.linspace(0, 1, 21)
    assert noise.variance == pytest.approx(law.var())
    np.testing.assert_allclose(noise.cdf(r), law.cdf(r), atol=1e-14)
    np.testing.assert_allclose(noise.quantile(p), law.ppf(p), atol=1e-14)
    added = noise.perturb(np.full((20_000, 3), 5.0), random_state=0) - 5
    assert stats.kstest(added.ravel(), law.cdf).pvalue > ALPHA
    assert stats.pearsonr(added[:, 0], added[:, 1]).pvalue > ALPHA


@every_law
def test_widths_per_column_and_by_name(kind):
    law = LAWS[kind]
    np.testing.assert_allclose(kind([2, 0]).cdf([[-1], [0]]), [[law.cdf(-1), 0], [0.5, 1]])
    assert kind({"a": 2, "b": 0}).quantile(0.9) == pytest.approx({"a": law.ppf(0.9), "b": 0})
    channel = kind([2, 0, 2])._channel(None, [False, False, True])
    assert channel.quantile(0.5).tolist() == [0, 0, 0]
    np.testing.assert_allclose(channel.quantile(1.0), [law.ppf(1), 0, 0])
    with pytest.raises(ValueError, match="between 0 and 1"):
        channel.quantile(1.5)


@every_law
def test_from_snr_sets_each_variance(kind):
    X = make_waveform(2000, random_state=0)[0]
    X[::7, 3] = np.nan
    np.testing.assert_allclose(kind.from_snr(X, snr=4).variance, np.nanvar(X, axis=0) / 4)


def test_from_snr_warns_of_outliers_and_bounds_cure_them():
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=5000), rng.normal(128, 18, 5000), rng.random(5000) < 0.01]
    X[:90, 1] *= 10
    with pytest.warns(UserWarning, match="Outliers inflate .* column 1 ") as caught:
        GaussianNoise.from_snr(X)
    assert len(caught) == 1
    assert GaussianNoise.from_snr(X, bounds=(0, 200)).sigma[1] == pytest.approx(20, abs=1)


def test_from_snr_gives_noise_to_columns_that_do_not_vary():
    noise = GaussianNoise.from_snr([[0.1, 1, np.nan], [0.1, 3, np.nan], [0.1, 2, np.nan]])
    assert noise.sigma[::2].tolist() == [1, 1]


def test_bounds_clip_before_the_noise():
    noise = UniformNoise(0.1, bounds=([0, None], 1))
    noisy = noise.perturb([[-5, -5], [5, 5], [np.nan, 0.5]])
    np.testing.assert_allclose(noisy, [[0, -5], [1, 1], [np.nan, 0.5]], atol=0.1)


def test_infinity_is_refused_by_row_and_column():
    X = np.zeros((40_000, 3))
    X[39_000, 2] = -np.inf
    for call in (GaussianNoise(1, bounds=(0, 1)).perturb, GaussianNoise.from_snr):
        with pytest.raises(ValueError, match="row 39000, column 2"):
            call(X)


@every_noise
def test_layouts_give_one_result_and_the_input_is_unchanged(noise, tmp_path):
    X = np.arange(40_000.0).reshape(-1, 2) % 7
    expected = noise.perturb(X, random_state=0)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for form in (np.asfortranarray(X), X.repeat(2, 1)[:, ::2], X.astype("i1"), mapped, X.tolist()):
        np.testing.assert_array_equal(noise.perturb(form, random_state=0), expected)
    np.testing.assert_array_equal(X, mapped)
    single = noise.perturb(X.astype("f4"), random_state=0)
    np.testing.assert_array_equal(single, expected, strict=True)
    assert noise.perturb(X[:0]).shape == (0, 2)


def test_rounding_never_swallows_the_noise():
    stamps = np.full((5000, 1), 1.7e9, dtype=np.float32)
    assert (GaussianNoise(1.0).perturb(stamps) - stamps).std() == pytest.approx(1, rel=0.1)
    assert GaussianNoise(1e5).perturb(stamps).dtype == np.float64
    with pytest.raises(ValueError, match="lost in rounding in column 0"):
        GaussianNoise(1.0).perturb([[1.7e18]])


def added(noise, **options):
    """The bytes of the noise that one call adds to a table of zeros."""
    return noise.perturb(np.zeros((50, 2)), **options).tobytes()


@every_noise
def test_no_copy_repeats_the_noise(noise):
    copies = [noise, noise, clone(noise), copy.deepcopy(noise), pickle.loads(pickle.dumps(noise))]
    assert all(duplicate == noise for duplicate in copies)
    assert len({added(duplicate) for duplicate in copies}) == len(copies)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@every_noise
def test_a_fork_does_not_repeat_the_noise(noise):
    added(noise)
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.write(writer, added(noise))
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader, "rb") as pipe:
        theirs = pipe.read()
        ours = added(noise)
    assert len(theirs) == len(ours)
    assert theirs != ours


@every_noise
def test_one_seed_or_key_gives_other_rows_other_noise(noise):
    X = np.zeros((20_000, 2))
    other = X.copy()
    other[-1, -1] = 1
    for release in (
        lambda rows: noise.perturb(rows, random_state=0),
        lambda rows: noise._simulate(rows, bytes(32)),
    ):
        np.testing.assert_array_equal(release(X), release(X))
        assert abs(np.corrcoef(release(X)[:, 0], release(other)[:, 0])[0, 1]) < 0.03
    assert (noise._simulate(X, bytes(32)) != noise._simulate(X, b"1" * 32)).any()


def test_seeded_noise_is_independent_of_the_data_and_of_other_levels():
    X = make_waveform(2000, random_state=0)[0]
    weak, strong = (GaussianNoise(s).perturb(X, random_state=0) - X for s in (1, 2))
    assert stats.pearsonr(X.ravel(), weak.ravel()).pvalue > ALPHA
    assert stats.pearsonr(weak.ravel(), strong.ravel()).pvalue > ALPHA


def test_a_generator_moves_on():
    rng = np.random.default_rng(0)
    noise = GaussianNoise(1)
    first = added(noise, random_state=rng)
    assert first != added(noise, random_state=rng)
    assert first == added(noise, random_state=np.random.default_rng(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianNoise(-1), "sigma must lie between"),
        (lambda: GaussianNoise([1, np.nan]), "sigma of column 1"),
        (lambda: UniformNoise("1"), "half_width must be a number"),
        (lambda: LaplaceNoise({0: 1}), "must be column names"),
        (lambda: GaussianNoise(1, bounds=(2, 2)), "below the high end"),
        (lambda: GaussianNoise(1, bounds=3), "must be a pair"),
        (lambda: GaussianNoise(1, categories={0: [1, 2]}), "together"),
        (lambda: GaussianNoise([1, 1]).perturb([[1, 2, 3]]), "2 columns, but X has 3"),
        (lambda: GaussianNoise({"a": 1}).perturb([[1]]), "no column names"),
        (lambda: GaussianNoise(1).perturb([1, 2]), "2D array"),
        (lambda: GaussianNoise(1).perturb([[1]], random_state="a"), "random_state"),
        (lambda: GaussianNoise.from_snr([[1], [2]], snr=0), "snr"),
        (lambda: GaussianNoise.from_snr([[1]]), "at least 2 rows"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("kind", [GaussianNoise, LaplaceNoise, UniformNoise])
def test_chances_of_cells_are_those_of_the_exact_law(kind):
    law = kind(1.0)._law
    random = np.random.default_rng(0)
    cuts = np.sort(random.normal(0, 9, 40))
    points = random.normal(0, 9, (30, 4))
    below = law.unit_cdf((cuts[:, None, None] - points) / 0.7).mean(axis=2)
    expected = np.diff(below, axis=0, prepend=0, append=1)
    np.testing.assert_allclose(
        law.cell_probabilities(cuts, points, 0.7), expected, rtol=0, atol=1e-6
    )
