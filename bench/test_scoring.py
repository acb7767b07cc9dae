"""Scoring 2 million rows that are in memory."""

from functools import cache, partial

import pytest
import timing
from report import TREE
from timing import LONG, ORDINARY, in_turns, originals, percent, record, stream, trained


@cache
def peer_tree():
    _, W, y = stream()
    return timing.scikit_learn_tree(W[:200_000], y[:200_000])


def time_classes(benchmark, job, predict, X, y, leaves=None):
    found = benchmark.pedantic(predict, (X,), rounds=5, warmup_rounds=1)
    record(benchmark, "scoring", job, len(X), percent(found, y), leaves)


@in_turns
def test_scikit_learn(benchmark):
    time_classes(benchmark, TREE, peer_tree().predict, *originals(), 350)


@in_turns
def test_onnxruntime(benchmark):
    predict = timing.in_onnxruntime(peer_tree(), originals()[0])
    time_classes(benchmark, "that tree in onnxruntime", predict, *originals(), 350)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize(
    ("name", "learnt", "noisy"),
    [
        ("defaults", ORDINARY, False),
        ("defaults", ORDINARY, True),
        ("noise=None", LONG, False),
    ],
)
@in_turns
def test_tree(benchmark, name, learnt, noisy, method):
    model, (X, y) = trained(name, learnt), stream(1)[1:] if noisy else originals()
    job = f"{name}, after {learnt:,} rows" + ", noisy rows" * noisy
    score = partial(getattr(model, method), perturbed=noisy)
    if method == "predict":
        time_classes(benchmark, job, score, X, y, model.n_leaves_)
    else:
        benchmark.pedantic(score, (X,), rounds=5, warmup_rounds=1)
        record(benchmark, "scoring", f"{job}, `predict_proba`", len(X))


@pytest.mark.parametrize(
    ("name", "learnt"), [("threshold, majority leaves", LONG), ("defaults, two threads", ORDINARY)]
)
@in_turns
def test_other_trees(benchmark, name, learnt):
    model, job = trained(name, learnt), f"{name}, after {learnt:,} rows"
    time_classes(benchmark, job, model.predict, *originals(), model.n_leaves_)


@in_turns
def test_read(benchmark):
    benchmark.pedantic(originals()[0].max, rounds=5)
    record(benchmark, "scoring", "the limit: reading the array", LONG)
