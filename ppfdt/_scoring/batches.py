"""Score a table of any length in chunks, on threads, with constant memory beyond the output."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppfdt._input.checks import refuse_infinity
from ppfdt._kernels.threads import mapper
from ppfdt._scoring.predictor import Scorer
from ppfdt._stream.engine import Engine
from ppfdt._stream.learner import Learner

CHUNK_VALUES = 2**21  # features and classes of the rows of one chunk

Fill = Callable[[Scorer, np.ndarray, np.ndarray], None]


def in_chunks(
    learner: Learner, X: Any, threads: int, shape: tuple[int, ...], dtype: Any, fill: Fill
) -> np.ndarray:
    """Allocate a `shape` per row, and let `fill` write each chunk's part. One model scores all."""

    def run(engine: Engine) -> np.ndarray:
        schema, settings = learner.schema, learner.settings
        size = max(16, CHUNK_VALUES // (schema.n_features + settings.classes + settings.trees))
        n, get = schema.chunks(X, size)
        out = np.empty((n, *shape), dtype)

        def score(start: int) -> None:
            rows = get(start, start + size)
            try:
                fill(engine.scorer, rows, out[start : start + size])
            except OverflowError:
                refuse_infinity(rows, schema, start)
                raise

        starts = range(0, n, size)
        with mapper(min(threads, len(starts))) as each:
            list(each(score, starts))
        return out

    return learner.read(run, threads)


def predict(learner: Learner, X: Any, noisy: bool, threads: int) -> np.ndarray:
    classes = learner.labels.classes

    def fill(scorer: Scorer, rows: np.ndarray, out: np.ndarray) -> None:
        codes = np.empty(len(rows), np.int32)
        scorer.classes(rows, noisy, codes)
        classes.take(codes, out=out, mode="clip")

    return in_chunks(learner, X, threads, (), classes.dtype, fill)


def predict_proba(learner: Learner, X: Any, noisy: bool, threads: int) -> np.ndarray:
    def fill(scorer: Scorer, rows: np.ndarray, out: np.ndarray) -> None:
        out[:] = scorer.probabilities(rows, noisy)

    return in_chunks(learner, X, threads, (learner.settings.classes,), np.float64, fill)


def apply(learner: Learner, X: Any, noisy: bool, threads: int) -> np.ndarray:
    def fill(scorer: Scorer, rows: np.ndarray, out: np.ndarray) -> None:
        out[:] = scorer.leaves(rows, noisy)

    return in_chunks(learner, X, threads, (learner.settings.trees,), np.intp, fill)
