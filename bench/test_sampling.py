"""How fast noise is added: ``pytest -s bench/test_sampling.py``."""

import time
import timeit

import numpy as np
import pytest

from ppfdt.datasets import make_waveform
from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, SampledDPNoise, UniformNoise


@pytest.fixture(scope="module")
def rows():
    return make_waveform(200_000, random_state=0)[0]


def rate_of(benchmark, noise, rows):
    """Time the whole of `perturb`, and give values per second."""
    benchmark.pedantic(noise.perturb, (rows,), rounds=5, warmup_rounds=1)
    if benchmark.disabled:
        pytest.skip("timing is off")
    rate = benchmark.extra_info["values_per_second"] = rows.size / benchmark.stats["min"]
    print(f"\n{type(noise).__name__}: {rate:,.0f} values/s")
    return rate


@pytest.mark.parametrize("kind", [GaussianNoise, UniformNoise, LaplaceNoise])
def test_additive(benchmark, rows, kind):
    noise = kind(1.0)
    rate_of(benchmark, noise, rows)
    assert np.var(noise.perturb(rows) - rows) == pytest.approx(noise.variance, rel=0.01)


@pytest.mark.parametrize("epsilon", [1.0, 4.0, 8.0])
def test_sampled_dp_is_as_fast_as_local_dp(benchmark, rows, epsilon):
    sampled, local = (kind(epsilon, (-1.5, 5.5)) for kind in (SampledDPNoise, LocalDPNoise))
    rate_of(benchmark, sampled, rows)

    def seconds(noise):  # of this process alone, so that a busy machine cannot tilt the ratio
        timer = timeit.Timer(lambda: noise.perturb(rows), timer=time.process_time)
        return min(timer.repeat(repeat=5, number=1))

    ratio = benchmark.extra_info["times_local_dp"] = seconds(local) / seconds(sampled)
    print(f"Epsilon {epsilon:g}: {ratio:.1f} times the rows per second of LocalDPNoise")
    assert ratio >= 1


def test_local_dp_is_50_times_as_fast_as_opendp(benchmark, rows):
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    noise = LocalDPNoise(8.0, (-1.5, 5.5))
    ours = rate_of(benchmark, noise, rows)

    # The same law as ours, whose scale is 65.625 grid steps, on values that are integers already.
    # A NumPy array of 64-bit integers is the input that OpenDP is fastest on.
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    measurement = dp.m.make_laplace(*space, scale=65.625)
    integers = np.zeros(50_000, dtype=np.int64)
    theirs = integers.size / min(timeit.repeat(lambda: measurement(integers), number=1, repeat=5))
    benchmark.extra_info["opendp_values_per_second"] = theirs
    print(f"OpenDP: {theirs:,.0f} values/s, ratio {ours / theirs:.0f}")
    assert ours >= 50 * theirs
