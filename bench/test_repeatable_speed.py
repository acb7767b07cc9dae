"""How fast repeatable noise is added: ``pytest -s bench/test_repeatable_speed.py``."""

import secrets
import time
import timeit

import numpy as np
import pytest

from ppfdt.datasets import make_waveform
from ppfdt.noise import GaussianNoise, LocalDPNoise, SampledDPNoise

NOISES = [GaussianNoise(1.0), LocalDPNoise(8.0, (-1.5, 5.5)), SampledDPNoise(8.0, (-1.5, 5.5))]


@pytest.mark.parametrize("noise", NOISES, ids=lambda noise: type(noise).__name__)
def test_a_key_costs_a_small_factor(noise):
    X, key = make_waveform(200_000, random_state=0)[0], secrets.token_bytes(32)

    def rate(**keyed):
        timer = timeit.Timer(lambda: noise.perturb(X, **keyed), timer=time.process_time)
        return X.size / min(timer.repeat(repeat=5, number=1)) / 1e6

    fresh, whole = rate(), rate(key=key, ids=np.arange(len(X)))
    text = rate(key=key, ids=[f"P-{i:08}" for i in range(len(X))])
    print(f"\n{noise}: million values/s: {fresh:.0f} fresh, {whole:.0f} keyed, {text:.0f} by text")
    assert whole > fresh / 8
