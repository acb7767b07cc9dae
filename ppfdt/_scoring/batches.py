"""Score a table of any length in chunks, on threads, with constant memory beyond the output."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppfdt._input.checks import refuse_infinity
from ppfdt._input.schema import Schema
from ppfdt._kernels.threads import mapper
from ppfdt._scoring.decision import class_thresholds, classes_of
from ppfdt._scoring.pool import Scorer

CHUNK_VALUES = 2**21  # features and classes of the rows of one chunk


@dataclass(slots=True)
class ScoringJob:
    """One table to score, with the columns and the classes of the model."""

    X: Any
    noisy: bool
    threads: int
    schema: Schema
    classes: np.ndarray

    def predict(self, predictor: Scorer, decision_threshold: Any = None) -> np.ndarray:
        thresholds = class_thresholds(decision_threshold, self.classes)

        def fill(rows: np.ndarray, out: np.ndarray) -> None:
            codes = classes_of(predictor, rows, self.noisy, thresholds)
            self.classes.take(codes, out=out, mode="clip")

        return self._in_chunks(predictor, (), self.classes.dtype, fill)

    def predict_proba(self, predictor: Scorer) -> np.ndarray:
        def fill(rows: np.ndarray, out: np.ndarray) -> None:
            predictor.probabilities(rows, self.noisy, out)

        return self._in_chunks(predictor, self.classes.shape, np.float64, fill)

    def apply(self, predictor: Scorer) -> np.ndarray:
        def fill(rows: np.ndarray, out: np.ndarray) -> None:
            out[:] = predictor.leaves(rows, self.noisy)

        return self._in_chunks(predictor, (len(predictor.trees),), np.intp, fill)

    def _in_chunks(
        self, predictor: Scorer, shape: tuple[int, ...], dtype: Any, fill: Callable[..., None]
    ) -> np.ndarray:
        """Allocate a `shape` per row, and let `fill` write each chunk's part."""
        per_row = self.schema.n_features + len(self.classes) + len(predictor.trees)
        size = max(16, CHUNK_VALUES // per_row)
        n, get = self.schema.chunks(self.X, size)
        out = np.empty((n, *shape), dtype)

        def score(start: int) -> None:
            rows = get(start, start + size)
            try:
                fill(rows, out[start : start + size])
            except OverflowError:
                refuse_infinity(rows, self.schema, start)
                raise

        starts = range(0, n, size)
        with mapper(min(self.threads, len(starts))) as each:
            list(each(score, starts))
        return out
