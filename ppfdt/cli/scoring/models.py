"""Score with a saved model, and match the input's columns to it.

The model is loaded without its estimator, whose imports take longer than most scoring does.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ppfdt._input.categories import named
from ppfdt._input.names import find_columns
from ppfdt._owners.committee import Model, read_as
from ppfdt._scoring.decision import classes_of
from ppfdt._scoring.pool import Scorer
from ppfdt.cli.reading.cells import model_input
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import Kind, kind_of_values
from ppfdt.noise import Noise

Result = TypeVar("Result")

_MAX_THREADS = 8  # unless asked for: each holds a batch, and one reader cannot feed more


def learnt_features(
    learner: Model, inputs: Columns, *kept: str, label: str | None = None
) -> dict[str, Kind]:
    """Give the columns that a model needs, in its order and of the kinds that it learnt."""
    schema = learner.schema
    inputs.require(kept if label is None else [*kept, label])
    if not schema.keys:
        inputs.require_order("The model")
    if schema.names or find_columns(schema.keys, inputs.names, "the model was trained on"):
        names = list(map(str, schema.keys or ()))
    else:
        names = inputs.features(*kept, label, width=schema.n_features)
    if len(names) != schema.n_features:
        raise ValueError(
            f"The model has {schema.n_features} unnamed features, but the input has {len(names)} "
            "columns to match them with. Leave the others out with --drop."
        )
    kinds = dict.fromkeys(names, Kind.NUMBER)
    for j, categories in schema.categories.items():
        known = list(named(categories).values())
        inputs.categories[names[j]] = known
        kinds[names[j]] = kind_of_values(known)
    for j in schema.empty:  # the model ignores it, and as text it may hold anything
        kinds[names[j]] = Kind.TEXT
    if label in kinds:
        raise ValueError(f"{label!r} is one of the model's features, so it cannot be the label.")
    return inputs.resolve(kinds)


def predict(
    learner: Model, batch: pa.RecordBatch, noise: Noise | None, *, proba: bool
) -> np.ndarray:
    """Give probabilities, or else class codes, for a batch that starts with the features.

    `noise` is that of the rows. Infinity raises OverflowError.
    """
    schema = learner.scoring_schema
    rows = schema.encode(model_input(batch.select(range(schema.n_features)), schema))
    noisy = noise is not None

    def run(predictor: Scorer) -> np.ndarray:
        if proba:
            return predictor.probabilities(rows, noisy)
        return classes_of(predictor, rows, noisy, None)

    return read_as(learner, noise or False, run)


def in_parallel(
    work: Callable[[pa.RecordBatch], Result], batches: Iterable[pa.RecordBatch], jobs: int | None
) -> Iterator[tuple[pa.RecordBatch, Result]]:
    """Give each batch with its result, in order. One batch per thread is read ahead."""
    threads = jobs or min(pa.cpu_count(), _MAX_THREADS)
    pending: deque[tuple[pa.RecordBatch, Future[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            pending.append((batch, pool.submit(work, batch)))
            if len(pending) > threads:
                oldest, result = pending.popleft()
                yield oldest, result.result()
        for oldest, result in pending:
            yield oldest, result.result()
