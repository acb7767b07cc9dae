"""Tables unlike Waveform: a wide one with gaps, and two real ones from the folder PPFDT_DATA."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timing
from report import TREE
from sklearn.datasets import make_classification
from timing import in_turns, percent, ready, record

from ppfdt import GaussianNoise, PPFDTClassifier

SCORED_ROWS = 200_000


@cache
def wide(missing):
    X, y = make_classification(20_000, 100, n_informative=20, n_classes=3, random_state=0)
    noise, gaps = GaussianNoise.from_snr(X, snr=1.0), np.random.default_rng(0).random(X.shape) < 0.1
    W = noise.perturb(X, random_state=0).astype(np.float32)
    W[gaps & (missing == "10%")] = np.nan
    return PPFDTClassifier(noise, random_state=0), W, y


@pytest.mark.parametrize("step", ["fit", "score noisy rows"])
@pytest.mark.parametrize("missing", ["none", "10%"])
@in_turns
def test_gaps(benchmark, missing, step):
    model, W, y = wide(missing)
    if step == "fit":
        benchmark.pedantic(lambda: ready(model.fit(W, y), W))
    else:
        model = model if hasattr(model, "classes_") else model.fit(W, y)
        benchmark.pedantic(partial(model.predict, W, perturbed=True), rounds=5)
    record(benchmark, "gaps", f"{step}, {missing} missing", len(y))


@cache
def real(name):
    """Categories are given to every library as codes. Only numbers get noise, at SNR 4."""
    if not (folder := os.environ.get("PPFDT_DATA")):
        pytest.skip("PPFDT_DATA does not name the folder of the suite")
    table = pd.read_csv(Path(folder, f"{name}.csv.gz")).sample(frac=1, random_state=0)
    y, numbers = table.pop("label").factorize()[0], table.select_dtypes("number").columns
    coded = np.flatnonzero(~table.columns.isin(numbers)).tolist()
    for column in table.columns[coded]:
        table[column] = np.where(table[column].isna(), np.nan, table[column].factorize()[0])
    X, cut = table.to_numpy(np.float32).copy(order="C"), len(y) * 2 // 3
    noise = GaussianNoise(np.where(table.columns.isin(numbers), np.nanstd(X[:cut], axis=0) / 2, 0))
    W = noise.perturb(X[:cut], random_state=0).astype(np.float32)
    tested = cut + np.arange(SCORED_ROWS) % (len(y) - cut)

    def ours(told):
        model = PPFDTClassifier(told, categorical_features=coded, random_state=0)
        return ready(model.fit(W, y[:cut]), W)

    learners = {
        "defaults": partial(ours, noise),
        "noise=None": partial(ours, None),
        TREE: partial(timing.scikit_learn_tree, W, y[:cut]),
        "LightGBM": partial(timing.lightgbm, W, y[:cut], coded or "auto"),
    }
    return learners, cut, X[tested], y[tested]


NAMES = ["defaults", "noise=None", TREE, "LightGBM"]
TABLES = pytest.mark.parametrize("table", ["adult", "letter"])


@pytest.mark.parametrize("name", NAMES)
@TABLES
def test_training(benchmark, table, name):
    learners, rows, _, _ = real(table)
    benchmark.pedantic(learners[name], rounds=3)
    record(benchmark, table, f"train: {name}", rows)


@pytest.mark.parametrize("name", [*NAMES, "that tree in onnxruntime"])
@TABLES
def test_scoring(benchmark, table, name):
    learners, _, X, y = real(table)
    model = learners.get(name, learners[TREE])()
    predict = model.predict if name in learners else timing.in_onnxruntime(model, X)
    if name == "LightGBM":  # which is slow enough
        X, y = X[:20_000], y[:20_000]
    found = benchmark.pedantic(predict, (X,), rounds=7)
    record(benchmark, table, f"score: {name}", len(y), percent(found, y))
