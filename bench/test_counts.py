"""Noisy counts of 20 Waveform columns: the owner's pass, the analyst's fit, and scoring."""

from functools import cache

import numpy as np
import pytest
from timing import ORDINARY, in_turns, originals, percent, ready, record

from ppfdt import CountDPNoise, PPFDTClassifier, SampledDPNoise
from ppfdt.noise._discrete_gaussian import SCALE_UNIT, discrete_gaussian
from ppfdt.noise._keystream import Keystream

BOUNDS, ROWS = (-1.5, 5.5), 1_000_000
CELLS = 3 * (20 * 17 + 190 * 17**2)
SIGMA = 80


@cache
def rows(seed=0):
    X, y = originals(seed)
    return np.ascontiguousarray(X[:ROWS, :20]), y[:ROWS]


def counts_of(n_rows, epsilon=1):
    X, y = rows()
    return CountDPNoise(epsilon, BOUNDS, classes=[0, 1, 2]).perturb_counts(X[:n_rows], y[:n_rows])


@cache
def model_of(name):
    X, y = (own[:ORDINARY] for own in rows())
    if name.startswith("sampled"):
        noise = SampledDPNoise(int(name[-1]), BOUNDS)
        return PPFDTClassifier(noise).fit(noise.perturb(X), y)
    model = PPFDTClassifier().fit(counts_of(ORDINARY))
    # Whether the mixture votes is learnt. Both cases are timed, whatever these rows decide.
    mixture = model._fitted().read(lambda predictor: predictor.priors.histogram)
    mixture.model = mixture.model._replace(mixture_weight=0.1 * ("mixture" in name))
    del mixture.vote, mixture.on_originals
    return model


@in_turns
def test_counting(benchmark):
    benchmark.pedantic(counts_of, (ROWS,), rounds=2)
    record(benchmark, "counts", "`perturb_counts`, 1,000,000 rows", ROWS)


@in_turns
def test_plain_tree(benchmark):
    X, y = rows()
    benchmark.pedantic(lambda: ready(PPFDTClassifier().fit(X, y), X), rounds=2)
    record(benchmark, "counts", "`fit` on those rows, no noise", ROWS)


@in_turns
def test_fit(benchmark):
    benchmark.pedantic(PPFDTClassifier().fit, (counts_of(ORDINARY),), rounds=1)
    record(benchmark, "counts", "`fit` on counts, in fits", 1)


@in_turns
def test_our_sampler(benchmark):
    arguments = Keystream(bytes(32)), CELLS, SIGMA * SCALE_UNIT
    benchmark.pedantic(discrete_gaussian, arguments, rounds=3)
    record(benchmark, "counts", "discrete Gaussian noise, in cells", CELLS)


@in_turns
def test_opendp(benchmark):
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="f64")
    measurement = dp.m.make_gaussian(*space, scale=float(SIGMA))
    benchmark.pedantic(measurement, (np.zeros(CELLS // 8, np.int64),), rounds=1)
    record(benchmark, "counts", "OpenDP's, in cells", CELLS // 8)


@pytest.mark.parametrize(
    "name",
    ["counts, additive", "counts, with the mixture", "sampled, epsilon 1", "sampled, epsilon 8"],
)
@in_turns
def test_scoring(benchmark, name):
    X, y = rows(1)
    found = benchmark.pedantic(model_of(name).predict_proba, (X,), rounds=3, warmup_rounds=1)
    record(benchmark, "counts", f"`predict_proba`: {name}", ROWS, percent(found.argmax(axis=1), y))
