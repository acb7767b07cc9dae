"""`fit` forgets its rows, and `partial_fit` goes on from what is left."""

import pickle

import numpy as np
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, SampledDPNoise
from ppfdt.datasets import make_waveform

pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")

NOISES = [None, GaussianNoise(1.0), SampledDPNoise(4.0, (-1.5, 5.5))]


def stream(noise, n):
    X, y = make_waveform(n, random_state=0)
    return noise.perturb(X, random_state=0) if noise else X, y


def blobs(n):
    """Many classes, blob a tree tells apart only once it has grown deep."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(200, 8))
    blob = rng.integers(200, size=n)
    return centres[blob] + rng.normal(0, 0.3, (n, 8)), blob % 20


@pytest.mark.parametrize("noise", NOISES, ids=type)
def test_a_short_fit_costs_a_long_stream_little(noise):
    W, y = stream(noise, 100_500)
    test = make_waveform(20_000, random_state=1)
    whole = PPFDTClassifier(noise, random_state=0).fit(W, y)
    parts = PPFDTClassifier(noise, random_state=0).fit(W[:500], y[:500])
    assert parts.partial_fit(W[500:], y[500:]).n_samples_seen_ == 100_500
    assert parts.score(*test) > whole.score(*test) - 0.015


def test_a_plain_tree_catches_up_within_a_few_thousand_rows():
    X, y = blobs(8000)
    whole = PPFDTClassifier(random_state=0).fit(X[:5000], y[:5000])
    parts = PPFDTClassifier(random_state=0).fit(X[:300], y[:300])
    parts.partial_fit(X[300:5000], y[300:5000])
    assert parts.score(X[5000:], y[5000:]) > whole.score(X[5000:], y[5000:]) - 0.03


def test_a_class_that_only_fit_saw_is_not_forgotten():
    rng = np.random.default_rng(0)
    y = np.r_[rng.integers(3, size=600), rng.integers(2, size=20_000)]
    X = rng.normal(size=(len(y), 2)) + 6 * y[:, None]
    model = PPFDTClassifier(random_state=0).fit(X[:600], y[:600]).partial_fit(X[600:], y[600:])
    assert model.score(X[y == 2], y[y == 2]) > 0.9


@pytest.mark.usefixtures("brief_fits")
@pytest.mark.parametrize("noise", NOISES, ids=type)
def test_neither_batches_nor_pickles_matter_afterwards(noise):
    W, y = stream(noise, 2500)
    first = pickle.dumps(PPFDTClassifier(noise, random_state=0).fit(W[:200], y[:200]))
    whole = pickle.loads(first).partial_fit(W[200:], y[200:])
    parts = pickle.loads(first)
    for rows in np.split(np.arange(200, 2500), [1, 511, 512, 513, 1536, 2000]):
        parts.predict(W[:1], perturbed=bool(noise))
        parts = pickle.loads(pickle.dumps(parts.partial_fit(W[rows], y[rows])))
    expected = whole.predict_proba(W, perturbed=bool(noise))
    np.testing.assert_array_equal(parts.predict_proba(W, perturbed=bool(noise)), expected)


@pytest.mark.parametrize("noise", [None, GaussianNoise(0.3)], ids=type)
def test_a_class_and_a_column_may_begin_afterwards(noise):
    rng = np.random.default_rng(0)
    y = np.r_[rng.integers(2, size=400), rng.integers(3, size=6000)]
    X = rng.normal(0, 0.5, (len(y), 2)) + 4 * np.c_[y == 1, y == 2]
    X[:400, 1] = np.nan
    model = PPFDTClassifier(noise, random_state=0).fit(X[:400], y[:400])
    assert model.partial_fit(X[400:], y[400:]).score(X[400:], y[400:]) > 0.97
