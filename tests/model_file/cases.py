"""Small streams and models that between them reach every part of the format."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ppfdt import (
    GaussianNoise,
    LaplaceNoise,
    LocalDPNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    SampledDPNoise,
    UniformNoise,
)
from ppfdt.noise._keystream import key_from_seed

ROWS = 9000
EAGER = {"delta": 0.2, "tau": 0.3, "grace_period": 50}
DRIFT = {"adapt_to_drift": True, **EAGER}
CODED = {"categorical_features": [3]}
COLOURS = {3: [0, 1, 2, 3, 4]}
LABELS = {"label_epsilon": 3, "classes": [0, 1, 2]}


class Case(NamedTuple):
    noise: Any
    parameters: dict
    forest: bool = False
    gaps: bool = False

    def model(self, **overrides):
        kind = PPFDTForestClassifier if self.forest else PPFDTClassifier
        defaults = {"random_state": 7, "max_memory_mb": 0.25}
        return kind(self.noise, **defaults | self.parameters | overrides)


CASES = {
    "plain": Case(None, EAGER),
    "paper": Case(
        GaussianNoise(0.1),
        {"method": "threshold", "splitter": "bst", "leaf_prediction": "majority", **EAGER},
    ),
    "restored": Case(GaussianNoise(0.1), EAGER),
    "restored_bst": Case(UniformNoise(0.2), {"splitter": "bst", "criterion": "gini", **EAGER}),
    "categories": Case(
        LaplaceNoise(0.05, bounds=(-0.9, 0.9)),
        {"class_weight": "balanced", **CODED, **EAGER},
        gaps=True,
    ),
    "histograms": Case(GaussianNoise(0.1), {"max_memory_mb": 2, **CODED, **DRIFT}, gaps=True),
    "categories_bst": Case(None, {"splitter": "bst", **CODED, **DRIFT}, gaps=True),
    "local_dp": Case(LocalDPNoise(60, (-1, 1), categories=COLOURS), {**CODED, **EAGER}),
    "drift": Case(None, {"class_weight": {0: 2.0}, **CODED, **DRIFT}),
    "restored_drift": Case(GaussianNoise(0.1), DRIFT, gaps=True),
    "capped": Case(None, {"max_memory_mb": 0.03, **EAGER}),
    "stump": Case(None, {"max_depth": 0}),
    "forest": Case(GaussianNoise(0.1), {"n_estimators": 2, **EAGER}, forest=True),
    "forest_drift": Case(None, {"n_estimators": 2, **DRIFT}, forest=True),
    "sampled": Case(
        SampledDPNoise(8, (-1, 1), categories=COLOURS, **LABELS),
        {"max_memory_mb": 1, **CODED, **DRIFT},
        gaps=True,
    ),
    "private_labels": Case(GaussianNoise(0.1, **LABELS), {"class_weight": "balanced", **EAGER}),
}


def original_rows(n, seed, gaps=False):
    """Three classes from three numbers and a code."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.uniform(-1, 1, (n, 3)), random.integers(0, 5, n)])
    y = (np.digitize(X[:, 0], [-0.5, 0.2]) + (X[:, 1] > 0.4) + (X[:, 3] == 2)) % 3
    if gaps:
        X[random.random(X.shape) < 0.03] = np.nan
    return X, y


@cache
def stream(name, n=ROWS):
    case = CASES[name]
    X, y = original_rows(n, 0, case.gaps)
    if case.parameters.get("adapt_to_drift"):
        y[n // 2 :] = 2 - y[n // 2 :]
    if case.noise is not None:
        coded = case.parameters.get("categorical_features")
        X = case.noise._simulate(X, key_from_seed(1), categorical_features=coded)
        if case.noise.classes:
            y = case.noise._simulate_labels(y, key_from_seed(1))
    return X, y


def trained(name, rows=ROWS, **overrides):
    X, y = stream(name)
    return CASES[name].model(**overrides).partial_fit(X[:rows], y[:rows], [0, 1, 2])


def probe():
    return original_rows(200, 1, gaps=True)[0]


def behaviour(model, X, has_noisy_rows=True):
    """All that the two forms of a file must keep."""
    return {
        "labels": model.predict(X),
        "probabilities": model.predict_proba(X),
        "noisy_probabilities": model.predict_proba(X, perturbed=has_noisy_rows),
        "leaves": model.apply(X),
        "importances": model.feature_importances_,
        "sizes": np.array([model.n_samples_seen_, model.n_leaves_]),
        "drift": np.array(model.drift_events_, int),
    }


def file_bytes(model, folder, **options):
    """Save a model, and give all of it: the state or, if there is none, the shipped file."""
    model.save(folder / "model.ppfdt", **options)
    state = folder / "model.ppfdt.state"
    return (state if state.exists() else folder / "model.ppfdt").read_bytes()
