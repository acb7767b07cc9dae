"""Score with a saved model, and match the input's columns to it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ppfdt._input.categories import named
from ppfdt._input.names import find_columns
from ppfdt._model_file import read_file
from ppfdt._owners.committee import Model, read_as
from ppfdt._scoring.decision import classes_of
from ppfdt._scoring.pool import Scorer
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import Kind, kind_of_values
from ppfdt.noise import Noise

Result = TypeVar("Result")

_MOST_THREADS = 8  # unless asked for: each holds a batch, and one reader cannot feed more


def read_learner(path: Path) -> Model:
    """Load a model without its estimator, whose imports take longer than most scoring does."""
    return read_file(path).learner


def read_with_threshold(path: Path) -> tuple[Model, Any]:
    """Likewise, and give its `decision_threshold`."""
    learner, parameters = read_file(path)
    return learner, parameters["decision_threshold"]


def learnt_names(learner: Model) -> list[str]:
    """Give the names of a model's features as a file would hold them, if it has any."""
    return list(map(str, learner.schema.keys or ()))


def learnt_features(
    learner: Model, inputs: Columns, *kept: str, label: str | None = None
) -> dict[str, Kind]:
    """Give the columns that a model needs, as it learnt them."""
    schema = learner.schema
    inputs.require(kept if label is None else [*kept, label])
    if not schema.keys:
        inputs.require_order("The model")
    if schema.names or find_columns(schema.keys, inputs.names, "the model was trained on"):
        names = learnt_names(learner)
    elif len(names := inputs.features(*kept, label, width=schema.n_features)) != schema.n_features:
        raise ValueError(
            f"The model has {schema.n_features} unnamed features, but the input has {len(names)} "
            "columns to match them with. Leave the others out with --drop."
        )
    known = {names[j]: [*named(values).values()] for j, values in schema.categories.items()}
    kinds = dict.fromkeys(names, Kind.NUMBER) | {n: kind_of_values(known[n]) for n in known}
    # The model ignores a column that has had no value, and as text it may hold anything.
    kinds |= {names[j]: Kind.TEXT for j in schema.empty}
    inputs.categories |= known
    if label in kinds:
        raise ValueError(f"{label!r} is one of the model's features, so it cannot be the label.")
    return inputs.resolve(kinds)


def predict(
    learner: Model, batch: pa.RecordBatch, noisy: bool | Noise, *, proba: bool
) -> np.ndarray:
    """Give probabilities, or else class codes, for a batch that starts with the features.

    Infinity raises OverflowError.
    """
    rows = learner.scoring_schema.encode(batch.select(range(learner.schema.n_features)))

    def run(predictor: Scorer) -> np.ndarray:
        if proba:
            return predictor.probabilities(rows, bool(noisy))
        return classes_of(predictor, rows, bool(noisy), None)

    return read_as(learner, noisy, run)


def in_parallel(
    work: Callable[[pa.RecordBatch], Result], batches: Iterable[pa.RecordBatch], jobs: int | None
) -> Iterator[tuple[pa.RecordBatch, Result]]:
    """Give each batch with its result, in order. One batch per thread is read ahead."""
    threads = jobs or min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[tuple[pa.RecordBatch, Future[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            pending.append((batch, pool.submit(work, batch)))
            if len(pending) > threads:
                oldest, result = pending.popleft()
                yield oldest, result.result()
        for oldest, result in pending:
            yield oldest, result.result()
