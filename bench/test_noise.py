"""The whole of `perturb`, on 200,000 rows of 21 float64 values."""

import secrets
from functools import cache, partial

import numpy as np
import pytest
from timing import in_turns, record

from ppfdt.datasets import make_waveform
from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, SampledDPNoise, UniformNoise

BOUNDS, ROWS = (-1.5, 5.5), 200_000
NOISES = {
    "`GaussianNoise`": GaussianNoise(1.0),
    "`UniformNoise`": UniformNoise(1.0),
    "`LaplaceNoise`": LaplaceNoise(1.0),
    "`LocalDPNoise`, epsilon 1": LocalDPNoise(1.0, BOUNDS),
    "`LocalDPNoise`, epsilon 8": LocalDPNoise(8.0, BOUNDS),
    "`SampledDPNoise`, epsilon 1": SampledDPNoise(1.0, BOUNDS),
    "`SampledDPNoise`, epsilon 8": SampledDPNoise(8.0, BOUNDS),
}


@cache
def rows():
    return make_waveform(ROWS, random_state=0)[0]


@pytest.mark.parametrize("name", NOISES)
@in_turns
def test_fresh_noise(benchmark, name):
    W = benchmark.pedantic(NOISES[name].perturb, (rows(),), rounds=2)
    record(benchmark, "noise", name, ROWS)
    if "DP" not in name:
        assert np.var(W - rows()) == pytest.approx(NOISES[name].variance, rel=0.01)


@pytest.mark.parametrize("kind", ["integer", "text"])
@pytest.mark.parametrize("name", [name for name in NOISES if "Gaussian" in name or "8" in name])
def test_with_a_key(benchmark, name, kind):
    ids = np.arange(ROWS) if kind == "integer" else [f"P-{i:08}" for i in range(ROWS)]
    keyed = partial(NOISES[name].perturb, rows(), key=secrets.token_bytes(32), ids=ids)
    benchmark.pedantic(keyed, rounds=3)
    record(benchmark, "noise", f"{name}, a key and {kind} ids", ROWS)


@in_turns
def test_opendp(benchmark):
    import opendp.prelude as dp

    dp.enable_features("contrib")
    # The same law as ours at epsilon 8, whose scale is 65.625 grid steps, on values that are
    # integers already. An array of 64-bit integers is the input that OpenDP is fastest on.
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    measurement = dp.m.make_laplace(*space, scale=65.625)
    benchmark.pedantic(measurement, (np.zeros(2500 * 21, dtype=np.int64),), rounds=2)
    record(benchmark, "noise", "OpenDP", 2500)
