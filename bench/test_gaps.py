"""A wide table, with and without gaps."""

from functools import cache, partial

import numpy as np
import pytest
from sklearn.datasets import make_classification
from timing import in_turns, ready, record

from ppfdt import GaussianNoise, PPFDTClassifier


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
