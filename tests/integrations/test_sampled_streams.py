"""Sampled noise and private labels in Dask and river."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ppfdt
from ppfdt import GaussianNoise, SampledDPNoise

pytest.importorskip("distributed")
pytest.importorskip("river")
import dask
import dask.array as da
import dask.dataframe as dd

from ppfdt.integrations import river
from ppfdt.integrations.dask import fit, perturb, perturb_labels

pytestmark = pytest.mark.filterwarnings("ignore:A seed is for simulation")

LABELS = {"label_epsilon": 2, "classes": ["no", "yes"]}
LISTS = {"c": ["u", "v"], "d": [False, True], "e": [1, 2]}
NOISE = SampledDPNoise(6, {"a": (0, 1), "b": (0, 1)}, categories=LISTS, n_reported=2, **LABELS)
SMALL = {"max_memory_mb": 1}  # a short warm-up

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((3000, 2)), columns=["a", "b"])
X = X.assign(**{name: rng.choice(values, len(X)) for name, values in LISTS.items()})
y = pd.Series(np.where(X["a"] > 0.4, "yes", "no"), name="y")


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def release():
    return NOISE.perturb(X, random_state=0), NOISE.perturb_labels(y, random_state=0)


def test_dask_releases_a_frame_and_its_labels_once():
    lazy = perturb(NOISE, dd.from_pandas(X.join(y), npartitions=2), label="y")
    noisy = lazy.compute()
    pd.testing.assert_frame_equal(lazy.compute(), noisy)
    assert lazy["y"].compute().equals(noisy["y"])
    eager = NOISE.perturb(X).join(NOISE.perturb_labels(y))
    assert dict(noisy.dtypes) == dict(lazy.dtypes) == dict(eager.dtypes)
    assert (noisy.notna().sum(axis=1) == 3).all()
    assert (noisy["y"] == y).mean() == pytest.approx(1 / (1 + np.exp(-2)), abs=0.04)  # 6 errors


def test_dask_gives_a_row_its_label_again_after_a_shuffle():
    rows, turn = X.join(y)[:300], iter([1, 1, -1])
    source = dask.delayed(lambda: rows[:: next(turn)])()
    lazy = perturb(NOISE, dd.from_delayed([source], rows[:0], verify_meta=False), label="y")
    pd.testing.assert_frame_equal(lazy.compute(), lazy.compute()[::-1])


def test_dask_labels_repeat_but_differ_between_blocks_and_calls():
    labels = da.from_array(np.full(1000, "no"), chunks=500)
    lazy = perturb_labels(NOISE, labels)
    noisy = lazy.compute()
    assert (set(noisy), noisy.dtype) == ({"no", "yes"}, lazy.dtype)
    assert (lazy[500:].compute() == noisy[500:]).all()
    assert (noisy[:500] != noisy[500:]).any()
    assert (perturb_labels(NOISE, labels).compute() != noisy).any()


def test_dask_lets_no_private_label_out_unnoticed():
    frame = dd.from_pandas(X.join(y)[:9], npartitions=1)
    with pytest.raises(ValueError, match="'y' holds the noise's private classes"):
        perturb(NOISE, frame, keep=["y"]).compute()
    clear = perturb(GaussianNoise(1.0), frame[["a", "y"]], label="y")
    assert clear["y"].compute().tolist() == y[:9].tolist()
    for call, message in [
        (lambda: perturb(NOISE, frame, label="y", keep=["y"]), "keep does not list"),
        (lambda: perturb(NOISE, frame, label="z"), "no such column"),
        (lambda: perturb(NOISE, da.zeros((2, 2)), label=0), "perturb_labels"),
        (lambda: perturb_labels(NOISE, frame["y"]), "label=name"),
        (lambda: perturb_labels(GaussianNoise(1.0), da.zeros(2)), "label_epsilon"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_dask_fits_the_eager_model(release):
    W, reported = release
    eager, lazy = (ppfdt.PPFDTForestClassifier(NOISE, 2, random_state=0, **SMALL) for _ in range(2))
    fit(lazy, dd.from_pandas(W.join(reported), npartitions=3), "y", n_lanes=2)
    np.testing.assert_allclose(lazy.predict_proba(X), eager.fit(W, reported).predict_proba(X))
    assert lazy.score(X, y) > 0.85


def sparse(rows):
    return [{key: v for key, v in row.items() if not pd.isna(v)} for row in rows.to_dict("records")]


def test_river_learns_the_batch_model_from_rows_that_lack_keys(release):
    W, reported = release
    model = river.PPFDTClassifier(NOISE, seed=0, **SMALL)
    for at, (row, label) in enumerate(zip(sparse(W), reported, strict=True)):
        model.learn_one(row, label)
        if at == 0:
            assert list(model.predict_proba_one(row)) == ["no", "yes"]
            model = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="'maybe' is not among the noise's classes"):
        model.learn_one(row, "maybe")
    batch = ppfdt.PPFDTClassifier(NOISE, random_state=0, **SMALL).partial_fit(W, reported)
    np.testing.assert_allclose(model.predict_proba_many(X), batch.predict_proba(X))
    found = list(model.predict_proba_one(row, perturbed=True).values())
    np.testing.assert_allclose(found, batch.predict_proba(W[-1:], perturbed=True)[0])


def test_river_finds_the_keys_of_a_noise_with_plain_bounds():
    noise = SampledDPNoise(1, (0, 1), n_reported=1)
    rows = noise.perturb(X[["a", "b"]][:9], random_state=0)
    for given in (rows.to_dict("records"), sparse(rows.set_axis([0, 1], axis=1))):
        model = river.PPFDTClassifier(noise)
        for row, label in zip(given, y, strict=False):
            model.learn_one(row, label)
        assert model._stream.learner.schema.n_features == 2
    with pytest.raises(ValueError, match="bounds by name"):
        river.PPFDTClassifier(noise).learn_one({"a": 0.5}, "no")
