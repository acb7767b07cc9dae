"""The scoring of a table of any length: in chunks, on threads, in constant extra memory."""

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

    X: Any  # as the user gave it
    noisy: bool  # whether its rows are noisy, and not original
    threads: int
    schema: Schema
    classes: np.ndarray  # [class code]: its label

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
        values_per_row = self.schema.n_features + len(self.classes) + len(predictor.trees)
        chunk_rows = max(16, CHUNK_VALUES // values_per_row)
        n_rows, encoded_rows = self.schema.chunks(self.X, chunk_rows)
        out = np.empty((n_rows, *shape), dtype)

        def score(start: int) -> None:
            rows = encoded_rows(start, start + chunk_rows)
            try:
                fill(rows, out[start : start + chunk_rows])
            except OverflowError:  # the kernels' sign of infinity, which does not say where
                refuse_infinity(rows, self.schema, start)
                raise

        starts = range(0, n_rows, chunk_rows)
        with mapper(min(self.threads, len(starts))) as parallel_map:
            list(parallel_map(score, starts))
        return out
