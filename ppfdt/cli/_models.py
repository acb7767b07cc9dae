"""Score with a saved model, and match the input's columns to it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from .._input.checks import refuse_infinity, thread_count
from .._input.schema import Schema
from .._model_file import read_file
from .._scoring.predictor import Predictor
from .._stream.learner import Learner
from ._kinds import Kind, kinds_of_schema
from ._reading import Inputs

Result = TypeVar("Result")

_MOST_THREADS = 8  # unless asked for: each holds a batch, and one reader cannot feed more


def read_learner(path: Path) -> Learner:
    """Load a model without its estimator, whose imports take longer than most scoring does."""
    return read_file(path).learner


def learnt_features(
    learner: Learner, inputs: Inputs, *kept: str, label: str | None = None
) -> dict[str, Kind]:
    """Give the columns that a model needs, as it learnt them."""
    others = [*kept] if label is None else [*kept, label]
    inputs.require(others)
    names = [name for name in inputs.names if name not in others]
    kinds = kinds_of_schema(learner.schema, names)
    if label in kinds:
        raise ValueError(f"{label!r} is one of the model's features, so it cannot be the label.")
    return inputs.resolve(kinds)


def predict(learner: Learner, batch: pa.RecordBatch, noisy: bool, *, proba: bool) -> np.ndarray:
    """Give probabilities, or else class codes, for a batch that starts with the features."""
    rows = encode(learner.schema, batch)

    def run(predictor: Predictor) -> np.ndarray:
        if proba:
            return predictor.probabilities(rows, noisy)
        codes = np.empty(len(rows), np.int32)
        predictor.classes(rows, noisy, codes)
        return codes

    try:
        return learner.read(run)
    except OverflowError:
        refuse_infinity(rows, learner.schema)
        raise


def encode(schema: Schema, batch: pa.RecordBatch) -> np.ndarray:
    """Do as `Schema.encode` for columns that were read as the schema's kinds, but faster."""
    matrix = np.empty((len(batch), schema.n_features), order="F")
    for j, out in enumerate(matrix.T):
        if j not in schema.categories:
            out[:] = batch.column(j).to_numpy(zero_copy_only=False)
            continue
        column, code_of = batch.column(j).dictionary_encode(), schema._codes[j]
        missing = code_of.get(None, np.nan)
        codes = [code_of.get(value, missing) for value in (*column.dictionary.to_pylist(), None)]
        indices = column.indices.fill_null(-1) if column.indices.null_count else column.indices
        np.array(codes, float).take(indices.to_numpy(), out=out, mode="wrap")
    return matrix


def in_parallel(
    work: Callable[[pa.RecordBatch], Result], batches: Iterable[pa.RecordBatch], jobs: int | None
) -> Iterator[tuple[pa.RecordBatch, Result]]:
    """Give each batch with its result, in order. One batch per thread is read ahead."""
    threads = jobs or min(thread_count(-1), _MOST_THREADS)
    pending: deque[tuple[pa.RecordBatch, Future[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            pending.append((batch, pool.submit(work, batch)))
            if len(pending) > threads:
                oldest, result = pending.popleft()
                yield oldest, result.result()
        for oldest, result in pending:
            yield oldest, result.result()
