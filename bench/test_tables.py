"""The main benchmark: training and scoring on each of `tables`, beside the peers."""

from functools import cache, partial

import numpy as np
import pytest
import timing
from report import TREE
from tables import NUMERIC, SHAPES, task
from timing import in_turns, percent, ready, record

from ppfdt import PPFDTClassifier

FIRST_ROWS, BATCH_ROWS = 20_000, 100
OURS = {"defaults": {}, "no noise": {"noise": None}, "two threads": {"n_jobs": 2}}


def untrained(name, own):
    given = {"noise": own.noise, "categorical_features": own.coded, "random_state": 0}
    return PPFDTClassifier(**given | OURS[name])


def train(name, own):
    if name == "LightGBM":
        return timing.lightgbm(own.train, own.train_labels, own.coded or "auto")
    if name == TREE:
        return timing.scikit_learn_tree(own.train, own.train_labels)
    return ready(untrained(name, own).fit(own.train, own.train_labels), own.train)


@cache
def trained(name, table):
    return train(name, task(table))


@pytest.mark.parametrize("name", ["LightGBM", "defaults", "no noise"])
@pytest.mark.parametrize("table", SHAPES)
@in_turns
def test_own_size(benchmark, table, name):
    own = task(table)
    model = benchmark.pedantic(train, (name, own), rounds=1 if name == "LightGBM" else 3)
    accuracy = percent(model.predict(own.test[:20_000]), own.test_labels[:20_000])
    record(benchmark, table, f"own size, {name}", len(own.train), accuracy)


@pytest.mark.parametrize("name", ["mlpack", *OURS])
@pytest.mark.parametrize("table", NUMERIC)
@in_turns
def test_long(benchmark, table, name):
    own = task(table, is_long=True)
    if name == "mlpack":
        benchmark.pedantic(timing.mlpack_tree(own.train, own.train_labels)[0])
    else:
        benchmark.pedantic(train, (name, own))
    record(benchmark, table, f"long, {name}", len(own.train))


@pytest.mark.parametrize("job", ["learnt", "predicted and learnt"])
@pytest.mark.parametrize("table", NUMERIC)
@in_turns
def test_first_rows(benchmark, table, job):
    own = task(table, is_long=True)
    classes = np.unique(own.train_labels)

    def run():
        model = untrained("defaults", own)
        for start in range(0, FIRST_ROWS, BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            if start and job != "learnt":
                model.predict(own.train[rows], perturbed=True)
            model.partial_fit(own.train[rows], own.train_labels[rows], classes)
        ready(model, own.train)

    benchmark.pedantic(run)
    record(benchmark, table, f"first rows, {job}", FIRST_ROWS)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        (TREE, "predict"),
        ("defaults", "predict"),
        ("defaults", "predict_proba"),
        ("no noise", "predict"),
    ],
)
@pytest.mark.parametrize("table", SHAPES)
@in_turns
def test_scoring(benchmark, table, name, method):
    own = task(table)
    found = benchmark.pedantic(partial(getattr(trained(name, table), method), own.test), rounds=9)
    accuracy = percent(found, own.test_labels) if method == "predict" else None
    record(benchmark, table, f"{method}, {name}", len(own.test), accuracy)
