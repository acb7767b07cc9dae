"""A row at a time: beside river, and from each kind of container."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river.tree import HoeffdingAdaptiveTreeClassifier, HoeffdingTreeClassifier
from timing import MODELS, SHORT, as_dicts, in_turns, ready, record, stream

from ppfdt import PPFDTClassifier
from ppfdt.integrations import river

ROWS, PART = 1_000_000, 50_000  # all of the dicts would not fit at once


def predict_then_learn(model, right, rows, labels):
    for x, label in zip(rows, labels, strict=True):
        right.append(model.predict_one(x) == label)
        model.learn_one(x, label)


@pytest.mark.parametrize("name", ["river", "defaults", "noise=None", "threshold"])
def test_predict_then_learn(benchmark, name):
    (noise, W, y), starts, right = stream(), iter(range(0, ROWS, PART)), []
    if name == "river":
        model, job = HoeffdingTreeClassifier(), "river's tree"
    else:
        model = river.PPFDTClassifier(**{"noise": noise} | MODELS[name], perturbed=True, seed=0)
        job = f"adapter, {name}"

    def prepare():
        part = np.s_[(start := next(starts)) : start + PART]
        return (model, right, as_dicts(W[part]), y[part].tolist()), {}

    benchmark.pedantic(predict_then_learn, setup=prepare, rounds=ROWS // PART)
    record(benchmark, "rows", f"{job}, {ROWS:,} rows", ROWS, 100 * np.mean(right), seconds="total")
    if name == "defaults":  # as if the stream were so long that its start did not count
        total, later = benchmark.stats["total"], sum(benchmark.stats["data"][1:])
        rows = (ROWS - PART) * total / later
        record(benchmark, "rows", f"{job}, the last {ROWS - PART:,}", rows, seconds="total")


@pytest.mark.parametrize("name", ["river's adaptive tree", "adapter, adapting to drift"])
def test_adapting(benchmark, name):
    noise, W, y = stream()
    ours = river.PPFDTClassifier(noise, adapt_to_drift=True, perturbed=True, seed=0)
    model, right = ours if "adapter" in name else HoeffdingAdaptiveTreeClassifier(seed=0), []
    benchmark.pedantic(predict_then_learn, (model, right, as_dicts(W[:PART]), y[:PART].tolist()))
    record(benchmark, "rows", f"{name}, {PART:,} rows", PART, 100 * np.mean(right))


@pytest.mark.parametrize("kind", ["an array", "a dict", "a pandas frame", "a Polars frame"])
@in_turns
def test_one_row(benchmark, kind):
    noise, W, y = stream()
    frame = pd.DataFrame(W[:SHORT]).add_prefix("x")
    table = W[:SHORT] if kind == "an array" else frame
    model = ready(PPFDTClassifier(noise, random_state=0).fit(table, y[:SHORT]), table)
    others = {"a dict": frame.iloc[0].to_dict(), "a Polars frame": pl.from_pandas(frame[:1])}
    benchmark.pedantic(model.predict, (others.get(kind, table[:1]),), rounds=5, iterations=1000)
    record(benchmark, "rows", f"one row, {kind}", 1)
