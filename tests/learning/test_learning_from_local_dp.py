"""The classifier needs nothing but the description of a private mechanism."""

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, LocalDPNoise, Noise, PPFDTClassifier, PPFDTForestClassifier

pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")

ROWS = 100_000
KINDS = pytest.mark.parametrize(
    "make", [PPFDTClassifier, lambda noise: PPFDTForestClassifier(noise, 2)], ids=["tree", "forest"]
)


def learn(noise, X, y, make=PPFDTClassifier):
    """Give a model that was told of the noise through its file, and one that was not."""
    noisy = noise.perturb(X, random_state=0)
    told = make(Noise.from_json(noise.to_json())).set_params(random_state=0)
    return told.fit(noisy, y), PPFDTClassifier().fit(noisy, y)


@KINDS
def test_numbers(make):
    X = np.random.default_rng(0).normal(0.5, 0.2, (ROWS, 2))
    y = X[:, 0] > 0.65
    told, blind = learn(LocalDPNoise(6, (0, 1)), X, y, make)
    assert told.score(X, y) > 0.92
    assert blind.score(X, y) < 0.82


@KINDS
@pytest.mark.parametrize("rare", ["b", None])
@pytest.mark.parametrize("additive", [False, True])
def test_randomised_response_is_corrected_for(rare, additive, make):
    rng = np.random.default_rng(0)
    is_rare = rng.random(ROWS) < 0.15
    y = rng.random(ROWS) < np.where(is_rare, 0.9, 0.1)
    X = pd.DataFrame({"kind": np.where(is_rare, rare, "a"), "x": rng.random(ROWS)})
    lists = {"kind": ["a", rare]}
    noise = LocalDPNoise(2, {"x": (0, 1)}, categories=lists)
    if additive:
        noise = GaussianNoise(1, categories=lists, category_epsilon=1)
    told, blind = learn(noise, X, y, make)

    common = X[~is_rare][:500]
    unusual = X[is_rare][:500]
    assert told.predict_proba(common)[:, 1].mean() == pytest.approx(0.1, abs=0.06)
    assert told.predict_proba(unusual)[:, 1].mean() == pytest.approx(0.9, abs=0.1)
    # A report is true with odds of e to 1, so most reports of the rare value are false.
    reported = (0.15 * np.e * 0.9 + 0.85 * 0.1) / (0.15 * np.e + 0.85)
    assert blind.predict_proba(unusual)[:, 1].mean() == pytest.approx(reported, abs=0.05)
    as_reports = told.predict_proba(unusual, perturbed=True)[:, 1].mean()
    assert as_reports == pytest.approx(reported, abs=0.08)


def test_a_table_of_categories_alone():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(list("pqrs"), ROWS), "b": rng.integers(3, size=ROWS)})
    y = X.a == "p"
    told, _ = learn(LocalDPNoise(2, {}, categories={"a": list("pqrs"), "b": [0, 1, 2]}), X, y)
    assert told.score(X, y) == 1


def test_missing_numbers_leave_no_gaps_and_rows_with_gaps_are_scored():
    rng = np.random.default_rng(0)
    y = rng.random(ROWS) < 0.5
    X = rng.normal(np.where(y, 0.75, 0.25)[:, None], 0.1, (ROWS, 2))
    X[rng.random(X.shape) < 0.2] = np.nan
    noise = LocalDPNoise(6, (0, 1))
    gaps = np.isnan(X).sum(axis=1)
    assert not np.isnan(noise.perturb(X)).any()
    told, _ = learn(noise, X, y)
    assert told.score(X[gaps == 0], y[gaps == 0]) > 0.98
    assert told.score(X[gaps == 1], y[gaps == 1]) > 0.9
    np.testing.assert_allclose(told.predict_proba(X[gaps == 2]).sum(axis=1), 1)


@pytest.mark.parametrize("method", ["restore", "threshold"])
def test_original_rows_are_clipped_as_the_owner_clipped_them(method):
    X = np.random.default_rng(0).normal(0.5, 1, (20_000, 2))
    noise = LocalDPNoise(10, (0, 1))
    told, _ = learn(noise, X, X.sum(axis=1) > 1, lambda n: PPFDTClassifier(n, method=method))
    far = X[:500] * 1e3
    clipped = np.clip(X[:500] * 1e3, 0, 1)
    np.testing.assert_array_equal(told.predict_proba(far), told.predict_proba(clipped))
    np.testing.assert_array_equal(told.apply(far), told.apply(clipped))
