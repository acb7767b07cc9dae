"""What the timed jobs share: their rows, their peers, and the record of their results.

Every job goes through its library's public API. A peer gets its input ready-made, in the type that
it computes in. A shared machine has slow spells that outlast a job, so jobs take turns, and the
best time counts.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt.datasets import make_waveform

LONG, ORDINARY, SHORT, TESTED = 2_000_000, 100_000, 20_000, 100_000  # rows
MODELS = {
    "defaults": {},
    "noise=None": {"noise": None},
    "threshold": {"method": "threshold"},
    "threshold, majority leaves": {"method": "threshold", "leaf_prediction": "majority"},
    "defaults, two threads": {"n_jobs": 2},
    "defaults, adapting to drift": {"adapt_to_drift": True},
}

in_turns = pytest.mark.usefixtures("turn")


@dataclass
class Result:
    rate: float  # rows per second
    accuracy: float | None
    leaves: int | None


RESULTS: dict[str, dict[str, Result]] = {}  # by table, and then by job


def record(benchmark, table, job, rows, accuracy=None, leaves=None, seconds="min"):
    result = Result(rows / benchmark.stats[seconds], accuracy, leaves)
    benchmark.extra_info.update(vars(result))
    known = RESULTS.setdefault(table, {})
    if job not in known or result.rate > known[job].rate:
        known[job] = result
    assert accuracy is None or accuracy > 33, "a model that has learnt nothing proves no speed"


def percent(predicted, labels):
    return 100 * float(np.mean(np.ravel(predicted) == labels))


@cache
def originals(seed=1):
    X, y = make_waveform(LONG, random_state=seed)
    return X.astype(np.float32), y


@cache
def stream(seed=0):
    """Waveform at SNR 1."""
    X, y = originals(seed)
    noise = GaussianNoise.from_snr(originals(0)[0], snr=1.0)
    return noise, noise.perturb(X, random_state=seed).astype(np.float32), y


def on_originals(predict):
    X, y = originals()
    return percent(predict(X[:TESTED]), y[:TESTED])


def ready(model, X):
    """Training is not over until the model has answered."""
    model.predict(X[:1])
    return model


def train(name, rows):
    noise, W, y = stream()
    model = PPFDTClassifier(**{"noise": noise, "random_state": 0} | MODELS[name])
    return ready(model.fit(W[:rows], y[:rows]), W)


trained = cache(train)


def as_dicts(X):
    return [dict(enumerate(row)) for row in X.tolist()]


def mlpack_tree(W, y, strategy="domingos"):
    """Give a function that trains one, and one that gives its classes."""
    from mlpack import hoeffding_tree

    given = {"training": W.astype(np.float64), "labels": y.astype(np.uint64)}
    options = {"info_gain": True, "confidence": 1 - 1e-7, "min_samples": 200}

    def fit():
        return hoeffding_tree(**given, numeric_split_strategy=strategy, **options)["output_model"]

    def predict(model, X):
        return hoeffding_tree(input_model=model, test=X.astype(np.float64))["predictions"]

    return fit, predict


def scikit_learn_tree(X, y):
    return DecisionTreeClassifier(max_leaf_nodes=350, random_state=0).fit(X, y)


def lightgbm(X, y, categories="auto"):
    model = LGBMClassifier(n_estimators=60, reg_lambda=5, min_child_weight=1, n_jobs=1, verbose=-1)
    return model.fit(X, y, categorical_feature=categories)


def in_onnxruntime(tree, X):
    """Give a function that runs a scikit-learn tree there, on one thread."""
    import onnxruntime
    from skl2onnx import to_onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    graph = to_onnx(tree, X[:1], options={"zipmap": False}).SerializeToString()
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda rows: session.run(["label"], {"X": rows})[0]
