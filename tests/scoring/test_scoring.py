"""The scorer and the leaves against slow ones, on every kernel and array layout."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from support import (
    EAGER,
    assert_probabilities,
    assert_same,
    checkerboard,
    grower,
    nodes,
    perturb,
    slow_leaves,
    unseen,
    waveform,
    with_gaps,
)

from ppfdt import GaussianNoise, PPFDTClassifier, active_kernel
from ppfdt._kernels import simd

pytestmark = pytest.mark.usefixtures("brief_fits")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("missing_share", [0, 0.001, 0.3])
def test_rows_reach_the_leaves_of_a_slow_walk(dtype, missing_share):
    noise, _, W, y = waveform(20_000)
    model = PPFDTClassifier(noise, method="threshold", **EAGER).fit(W, y)
    assert model.n_leaves_ > 20
    X = with_gaps(unseen().X[:521], missing_share).astype(dtype)
    counts = nodes(model)["counts"]
    for noisy in (False, True):
        expected = slow_leaves(model, X, noisy)
        for n in (1, 7, 8, 129, len(X)):
            np.testing.assert_array_equal(model.apply(X[:n], perturbed=noisy), expected[:n])
        leaf_counts = counts[expected]
        np.testing.assert_array_equal(model.predict(X, perturbed=noisy), leaf_counts.argmax(axis=1))
        smoothed = (leaf_counts + 1 / 3) / (leaf_counts.sum(axis=1, keepdims=True) + 1)
        np.testing.assert_allclose(model.predict_proba(X, perturbed=noisy), smoothed)


@pytest.mark.parametrize(("features", "classes"), [(1, 2), (7, 3), (8, 9), (17, 4), (40, 17)])
def test_linear_leaves_give_the_softmax_of_their_weights(kernel, features, classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, features))
    logits = X @ random.normal(size=(features, classes)) * np.sign(X[:, :1] - 0.5)
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    X = X * np.logspace(-3, 3, features) + 100
    model = PPFDTClassifier(delta=0.5, tau=1.0).fit(X, y)
    assert model.n_leaves_ > 1
    rows = with_gaps(np.vstack([X[:300], X[:20] * 3]), 0.05)
    arrays = nodes(model)
    leaves = slow_leaves(model, rows)
    centre, scale = arrays["scalings"][leaves].swapaxes(0, 1)
    limits = grower(model).tree.arrays().limits
    z = np.nan_to_num(np.clip((rows - centre) * scale, -limits[:features], limits[:features]))
    weights = arrays["weights"][leaves].astype(float)
    logits = np.einsum("rkj,rj->rk", weights[:, :, :features], z) + weights[:, :, features]
    modelled = arrays["nodes"]["uses_model"][leaves] > 0
    assert modelled.sum() > 50
    probabilities = model.predict_proba(rows)
    np.testing.assert_allclose(probabilities[modelled], softmax(logits[modelled], 1), atol=2e-4)
    np.testing.assert_array_equal(model.predict(rows), probabilities.argmax(axis=1))


def test_one_linear_leaf_comes_close_to_logistic_regression(kernel):
    train = waveform(20_000)
    test = unseen()
    ours = PPFDTClassifier(max_depth=0).fit(train.X, train.y).predict_proba(test.X)
    best = LogisticRegression().fit(train.X, train.y).predict_proba(test.X)
    assert np.abs(ours - best).mean() < 0.025


def test_a_leaf_answers_with_its_majority_where_that_is_better():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 300))
    y = random.random(3000) < 0.3
    model = PPFDTClassifier(max_depth=0).fit(X[:2000], y[:2000])
    assert model.predict(X[2000:]).mean() < 0.02


@pytest.mark.parametrize("law", ["gaussian", "laplace"])
def test_every_kernel_scores_one_model_alike(kernel, law):
    noise, _, W, y = waveform(3000, law)
    model = PPFDTClassifier(noise, random_state=0).fit(W, y)
    X = with_gaps(unseen(law).W, 0.01)
    assert active_kernel() == kernel
    assert model.score(unseen().X, unseen().y) > 0.78
    on_this_kernel = [model.predict_proba(X, perturbed=noisy) for noisy in (False, True)]
    simd.use("baseline")
    for noisy, probabilities in enumerate(on_this_kernel):
        differences = np.abs(probabilities - model.predict_proba(X, perturbed=bool(noisy)))
        assert np.quantile(differences, 0.999) < 1e-3  # rounding may move a row across a cut


def test_the_environment_forces_the_baseline_kernel():
    command = [sys.executable, "-c", "import ppfdt; print(ppfdt.active_kernel())"]
    environment = os.environ | {"PPFDT_KERNEL": "baseline"}
    assert subprocess.check_output(command, env=environment, text=True).strip() == "baseline"
    with pytest.raises(ValueError, match=r"PPFDT_KERNEL must be .*'sse9'"):
        simd.use("sse9")


def mapped(X, folder):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


def unaligned(X, _):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


LAYOUTS = {
    "read-only": lambda X, _: np.frombuffer(X.tobytes()).reshape(X.shape),
    "Fortran": lambda X, _: np.asfortranarray(X),
    "Fortran float32": lambda X, _: np.asfortranarray(X, np.float32),
    "every other row": lambda X, _: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "float32": lambda X, _: X.astype(np.float32),
    "float16": lambda X, _: X.astype(np.float16),
    "int16": lambda X, _: X.astype(np.int16),
    "big-endian": lambda X, _: X.astype(">f8"),
    "objects": lambda X, _: X.astype(object),
    "lists": lambda X, _: X.tolist(),
    "memory-mapped": mapped,
    "unaligned": unaligned,
}


@pytest.mark.parametrize(
    "options",
    [{"max_memory_mb": 1}, {"method": "threshold"}, {"method": "threshold", "splitter": "bst"}],
    ids=["restore", "threshold", "bst"],
)
def test_every_layout_gives_the_result_of_a_plain_array(options, tmp_path):
    noise, (X, y) = GaussianNoise(20.0), checkerboard(7000)
    W = np.round(perturb(noise, 100 * X))
    plain = PPFDTClassifier(noise, random_state=0, **options).fit(W, y)
    for name, arrange in LAYOUTS.items():
        rows = arrange(W, tmp_path)
        model = PPFDTClassifier(noise, random_state=0, **options).fit(rows, y)
        for noisy in (False, True):
            expected = plain.predict_proba(W, perturbed=noisy)
            np.testing.assert_array_equal(
                model.predict_proba(rows, perturbed=noisy), expected, err_msg=name
            )


def test_neither_fitting_nor_scoring_writes_to_the_rows_or_keeps_them():
    noise, _, W, y = waveform(3000)
    rows = W.copy()
    labels = y.copy()
    model = PPFDTClassifier(noise, random_state=0).partial_fit(rows, labels, classes=[0, 1, 2])
    np.testing.assert_array_equal(rows, W)
    rows[:] = 0
    labels[:] = 0
    assert_same(model, PPFDTClassifier(noise, random_state=0).partial_fit(W, y, [0, 1, 2]), W)


@pytest.mark.parametrize("method", ["restore", "threshold"])
def test_original_rows_are_clipped_to_the_bounds_of_the_noise(method):
    noise, (X, y) = GaussianNoise(0.2, bounds=(-0.6, 0.6)), checkerboard(5000)
    model = PPFDTClassifier(noise, method=method).fit(perturb(noise, X), y)
    clipped = model.predict_proba(np.clip(3 * X, -0.6, 0.6))
    np.testing.assert_array_equal(model.predict_proba(3 * X), clipped)
    assert (model.predict_proba(3 * X, perturbed=True) != clipped).any()


def test_the_perturbed_parameter_is_the_default_of_each_call():
    noise, _, W, y = waveform(3000)
    model = PPFDTClassifier(noise).fit(W, y)
    noisy = model.predict_proba(W, perturbed=True)
    original = model.predict_proba(W)
    assert_probabilities(noisy)
    assert np.abs(noisy - original).mean() > 0.01
    model.set_params(perturbed=True)
    np.testing.assert_array_equal(model.predict_proba(W), noisy)
    np.testing.assert_array_equal(model.predict_proba(W, perturbed=False), original)
    assert model.score(W, y) == np.mean(noisy.argmax(axis=1) == y)
    assert model.score(W, y, sample_weight=y == 1) == np.mean(noisy[y == 1].argmax(axis=1) == 1)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_scoring_needs_its_output_and_a_constant(dtype):
    noise, _, W, y = waveform(3000)
    model = PPFDTClassifier(noise, method="threshold").fit(W, y)
    extra = []
    for n in (300_000, 1_500_000):
        rows = np.broadcast_to(W[0].astype(dtype), (n, 21))
        tracemalloc.start()
        output = model.predict(rows).nbytes
        extra.append(tracemalloc.get_traced_memory()[1] - output)
        tracemalloc.stop()
    assert extra[1] < extra[0] + 500_000


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_of_one_row_is_scored_as_in_a_longer_one(library):
    random = np.random.default_rng(0)
    n = 600
    table = pd.DataFrame(
        {
            "amount": random.normal(size=n).astype(np.float32),
            "count": pd.array(random.integers(9, size=n), "Int64"),
            "town": random.choice(["Oslo", "Lima", "Pune"], n),
            "code": pd.Categorical(random.choice(["1", "2"], n)),
            "flag": random.random(n) < 0.5,
            "day": pd.to_datetime(random.integers(999, size=n), unit="D", utc=True),
        }
    )
    y = table["amount"] + table["flag"] + (table["town"] == "Oslo") > 1
    model = PPFDTClassifier().fit(table, y)
    rows = table[:30].mask((random.random((30, 6)) < 0.2) & (table.columns != "flag"))
    rows.loc[3, "town"] = "Kyiv"
    rows = rows if library == "pandas" else pl.from_pandas(rows)
    alone = [model.predict_proba(rows[i : i + 1])[0] for i in range(len(rows))]
    np.testing.assert_array_equal(alone, model.predict_proba(rows))
