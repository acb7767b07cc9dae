"""Training, up to and with the first prediction."""

from functools import partial

import pytest
import timing
from timing import LONG, ORDINARY, as_dicts, in_turns, on_originals, ready, stream

from ppfdt import PPFDTClassifier, PPFDTForestClassifier

FOREST_ROWS = 200_000


def record(benchmark, name, rows, predict, leaves, seconds="min"):
    job = f"{name}, {rows:,} rows"
    timing.record(benchmark, "training", job, rows, on_originals(predict), leaves, seconds)


@pytest.mark.parametrize(
    ("name", "strategy", "rows", "rounds"),
    [
        ("mlpack", "domingos", LONG, 1),
        ("mlpack's exact splitter", "binary", ORDINARY, 1),
    ],
)
@in_turns
def test_mlpack(benchmark, name, strategy, rows, rounds):
    _, W, y = stream()
    fit, predict = timing.mlpack_tree(W[:rows], y[:rows], strategy)
    model = benchmark.pedantic(fit, rounds=rounds)
    # In its saved form, a leaf has the largest size_t for a split dimension.
    leaves = model._get_cpp_params().count(f'"splitDimension": {2**64 - 1}'.encode())
    record(benchmark, name, rows, partial(predict, model), leaves)


@pytest.mark.parametrize(
    "name", ["defaults", "threshold", "threshold, majority leaves", "defaults, adapting to drift"]
)
@in_turns
def test_tree(benchmark, name):
    model = benchmark.pedantic(timing.train, (name, LONG))
    record(benchmark, name, LONG, model.predict, model.n_leaves_)


@in_turns
def test_batches(benchmark):
    noise, W, y = stream()

    def fit():
        model = PPFDTClassifier(noise, random_state=0)
        for at in range(0, LONG, 1000):
            model.partial_fit(W[at : at + 1000], y[at : at + 1000], classes=[0, 1, 2])
        return ready(model, W)

    model = benchmark.pedantic(fit)
    record(benchmark, "defaults, batches of 1,000", LONG, model.predict, model.n_leaves_)


@in_turns
def test_paper(benchmark):
    noise, W, y = stream()
    model = PPFDTClassifier.paper(noise)
    benchmark.pedantic(lambda: ready(model.fit(W[:ORDINARY], y[:ORDINARY]), W), rounds=3)
    record(benchmark, "`.paper`", ORDINARY, model.predict, model.n_leaves_)


def test_forest(benchmark):
    noise, W, y = stream()
    model = PPFDTForestClassifier(noise, 10, random_state=0)
    benchmark.pedantic(lambda: ready(model.fit(W[:FOREST_ROWS], y[:FOREST_ROWS]), W), rounds=3)
    record(benchmark, "forest of 10", FOREST_ROWS, model.predict, model.n_leaves_)


def test_river_forest(benchmark):
    from river.forest import ARFClassifier

    model, (_, W, y) = ARFClassifier(n_models=10, seed=0), stream()
    rows = list(zip(as_dicts(W[:FOREST_ROWS]), y[:FOREST_ROWS].tolist(), strict=True))
    benchmark.pedantic(lambda: [model.learn_one(x, label) for x, label in rows])

    def predict(X):
        return [model.predict_one(x) for x in as_dicts(X)]

    leaves = sum(tree.n_leaves for tree in model)
    record(benchmark, "river's forest of 10", FOREST_ROWS, predict, leaves)
