"""Training and scoring against the length of the stream."""

from functools import cache

import numpy as np
import pytest
import timing
from report import TREE
from timing import LONG, MODELS, originals, ready, record, stream

from ppfdt import PPFDTClassifier

LENGTHS = pytest.mark.parametrize("rows", [1000, 3000, 10_000, 30_000, 10**5, 10**6, 10**7])
OURS = pytest.mark.parametrize("name", ["defaults", "noise=None"])


@cache
def longest():
    parts = [stream.__wrapped__(seed) for seed in (0, 2, 3, 4, 5)]
    return [np.concatenate([part[k] for part in parts]) for k in (1, 2)]


@cache
def model_of(name, _rows):
    return PPFDTClassifier(**{"noise": stream()[0], "random_state": 0} | MODELS[name])


def rounds(rows):
    return 1 if rows > LONG else 3


@LENGTHS
@OURS
def test_training(benchmark, name, rows):
    model, (W, y) = model_of(name, rows), longest()
    benchmark.pedantic(lambda: ready(model.fit(W[:rows], y[:rows]), W), rounds=rounds(rows))
    record(benchmark, "lengths", f"training; {name}; {rows}", rows)


@LENGTHS
def test_mlpack(benchmark, rows):
    fit, _ = timing.mlpack_tree(*(own[:rows] for own in longest()))
    benchmark.pedantic(fit, rounds=rounds(rows))
    record(benchmark, "lengths", f"training; mlpack; {rows}", rows)


@LENGTHS
@OURS
def test_scoring(benchmark, name, rows):
    if not hasattr(model := model_of(name, rows), "classes_"):
        model.fit(*(own[:rows] for own in longest()))
    benchmark.pedantic(model.predict, (originals()[0],), rounds=5)
    record(benchmark, "lengths", f"scoring; {name}; {rows}", LONG)


@pytest.mark.parametrize("rows", [1000, 3000, 10_000, 30_000, 10**5, 10**6])
def test_scikit_learn(benchmark, rows):
    model = timing.scikit_learn_tree(*(own[:rows] for own in longest()))
    benchmark.pedantic(model.predict, (originals()[0],), rounds=5)
    record(benchmark, "lengths", f"scoring; {TREE}; {rows}", LONG)
