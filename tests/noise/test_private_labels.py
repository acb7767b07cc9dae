"""Randomised response for the label. test_sampled_dp.py has its exact law."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, SampledDPNoise, UniformNoise

pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")

SERIES = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "objects": lambda y: np.array(y, object),
    "pandas": lambda y: pd.Series(y, range(7, 7 + len(y)), name="y"),
    "category": lambda y: pd.Series(y, dtype="category"),
    "polars": lambda y: pl.Series("y", y),
    "arrow": pa.array,
    "chunked": lambda y: pa.chunked_array([pa.array(y).dictionary_encode()]),
}


def private(classes, epsilon=1.0):
    return GaussianNoise(1.0, label_epsilon=epsilon, classes=classes)


def values(y):
    return y.to_pylist() if hasattr(y, "to_pylist") else pd.Series(list(y), dtype=object).tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda **labels: UniformNoise(1, **labels),
        lambda **labels: LaplaceNoise.from_snr([[0.5], [2.25]], **labels),
        lambda **labels: LocalDPNoise(9, (0, 1), **labels),
        lambda **labels: SampledDPNoise(9, (0, 1), **labels),
    ],
)
def test_every_noise_spends_the_labels_own_epsilon(make):
    noise = make(label_epsilon=1, classes={"c", "a", "b"})
    n = 30_000
    assert (noise.label_epsilon, noise.classes) == (1, ("a", "b", "c"))
    counts = np.unique_counts(noise.perturb_labels(np.full(n, "b"), random_state=0)).counts
    assert stats.chisquare(counts, n * np.array([1, math.e, 1]) / (math.e + 2)).pvalue > 1e-3


@pytest.mark.parametrize("kind", SERIES)
@pytest.mark.parametrize("classes", [["no", "certainly"], [-1, 7], [False, True], [0.0, 2.0]])
def test_labels_come_back_as_their_kind_in_a_type_that_tells_nothing(kind, classes):
    noise = private(classes, 1e6)
    types = set()
    for labels in (classes * 3, classes[:1], classes[1:]):
        y = SERIES[kind](labels)
        noisy = noise.perturb_labels(y)
        assert isinstance(noisy, pa.Array if kind == "arrow" else type(y))
        assert values(noisy) == labels
        assert getattr(noisy, "name", None) == getattr(y, "name", None)
        assert kind != "pandas" or noisy.index.equals(y.index)
        types.add(str(getattr(noisy, "dtype", getattr(noisy, "type", type(values(noisy)[0])))))
    assert len(types) == 1
    assert len(noise.perturb_labels(y[:0])) == 0


@pytest.mark.parametrize(
    "y",
    [
        ["secret", None, np.nan, 2.5] * 5 + [None] * 180,
        np.ma.array([1] * 200, mask=True, hard_mask=True),
        pd.Series([pd.NA, 9] * 100, dtype="Int64"),
        pd.Series(["secret"] * 200, dtype="category"),
        pl.Series([None] * 200),
        pa.array([None, "secret"] * 100).dictionary_encode(),
    ],
)
def test_missing_and_unlisted_labels_leave_as_uniform_classes(y):
    with pytest.warns(UserWarning, match="drawn uniformly"):
        noisy = private([0, 1], 1e6).perturb_labels(y, random_state=0)
    assert values(noisy) == private([0, 1], 1e6).perturb_labels([None] * 200, random_state=0)
    assert stats.binomtest(sum(values(noisy)), 200).pvalue > 1e-3
    assert "secret" not in repr(noisy)
    assert not np.ma.isMaskedArray(noisy)


def test_noise_is_fresh_unless_seeded_and_a_seed_warns():
    noise = private([0, 1])
    y = [0] * 500
    assert noise.perturb_labels(y) != noise.perturb_labels(y)
    with pytest.warns(UserWarning, match="no privacy guarantee"):
        seeded = noise.perturb_labels(y, random_state=0)
    assert seeded == noise.perturb_labels(y, random_state=0)
    assert seeded[:-1] != noise.perturb_labels([*y[1:], 1], random_state=0)[:-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianNoise(1).perturb_labels([0]), "Give it label_epsilon"),
        (lambda: private(None), "must be public"),
        (lambda: private([0, 1], None), "together"),
        (lambda: private([0, 1], 0), "label_epsilon must lie"),
        (lambda: private([0]), "two or more"),
        (lambda: private([0, "a"]), "all text"),
        (lambda: private([0, 0.5]), "whole numbers"),
        (lambda: private([0, 1, None]), "none missing"),
        (lambda: private("ab"), "must be a list"),
        (lambda: private([0, 1]).perturb_labels([[0], [1]]), "one label per row"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
