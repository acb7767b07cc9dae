"""What a stream's first batch decides: its columns, its classes, its seed and the order of `fit`.

`parameters` are all of an estimator's, by name. `from_fit` is true under `fit`, whose batch is the
whole stream, and false under `partial_fit`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppfdt._input.blocks import as_row_indexable, blocks
from ppfdt._input.checks import draw_seed
from ppfdt._input.labels import Labels
from ppfdt._input.order import check_shuffle, is_ordered
from ppfdt._input.schema import Schema
from ppfdt._input.selection import RowSelection
from ppfdt._input.tables import is_sparse
from ppfdt._learning.intake import first_schema
from ppfdt._learning.settings import (
    check_parameters,
    check_row_noise,
    class_weights,
    first_labels,
    refuse_idle_threshold,
)
from ppfdt._scoring.decision import class_thresholds
from ppfdt.noise import Noise

SHUFFLE_SALT = 0x73687566  # sets the order apart from what NumPy makes of the same seed


class FirstBatch(NamedTuple):
    """A stream's first table, with all that a new learner needs to know of it."""

    table: Any
    selection: RowSelection  # the rows to learn, in their order, and their weights
    schema: Schema
    labels: Labels
    seed: int


def check_parameters_for_rows(parameters: Mapping[str, Any], noise: Noise | None) -> None:
    """Refuse parameters under which rows with this noise cannot be learnt."""
    check_parameters(parameters)
    check_shuffle(parameters["shuffle"])
    check_row_noise(parameters["noise"])
    refuse_idle_threshold(parameters, noise)


def read_first_batch(
    parameters: Mapping[str, Any],
    X: Any,
    y: Any,
    classes: Any,
    selection: RowSelection,
    noise: Noise | None,
    from_fit: bool,
) -> FirstBatch:
    """Infer the columns and classes of rows that carry `noise`, and shuffle them if that is due."""
    seed = draw_seed(parameters["random_state"])
    table = as_row_indexable(X)
    n_rows = table.shape[0]
    if n_rows and selection.is_empty:
        raise ValueError("Every weight is zero. A model needs a row with weight.")
    schema = _schema_of(table, selection, noise, parameters["categorical_features"])

    if classes is not None:
        labels = Labels.declare(classes)
    elif from_fit:
        labels = first_labels(y, n_rows, noise, None)
    else:  # only the first row's class, so that the size of the batch cannot matter
        first_row = 0 if selection.order is None or not n_rows else int(selection.order[0])
        labels = first_labels(y, n_rows, noise, first_row)
    may_gain_classes = labels.is_open and not from_fit
    # This call and that of `class_weights` are for their checks alone.
    class_thresholds(parameters["decision_threshold"], labels.classes, may_gain_classes)

    if from_fit:  # every class is at hand, so a weight for another one is a mistake
        class_weights(parameters["class_weight"], Labels(labels.classes))
        if _should_shuffle(parameters, table, y, labels, selection):
            # Without a seed or a request to shuffle, a tree without noise stays repeatable.
            is_repeatable = parameters["shuffle"] == "auto" and parameters["random_state"] is None
            random = np.random.default_rng([0 if is_repeatable else seed, SHUFFLE_SALT])
            selection = selection.shuffled(n_rows, random)
            schema = _schema_of(table, selection, noise, parameters["categorical_features"])
    return FirstBatch(table, selection, schema, labels, seed)


def _schema_of(
    table: Any, selection: RowSelection, noise: Noise | None, categorical_features: Any
) -> Schema:
    """Infer the schema from the rows that will be learnt first."""
    if selection.order is not None or is_sparse(table):
        _, table = next(blocks(table, selection.order))
    return first_schema(table, noise, categorical_features)


def _should_shuffle(
    parameters: Mapping[str, Any], table: Any, y: Any, labels: Labels, selection: RowSelection
) -> bool:
    if parameters["shuffle"] != "auto":
        return bool(parameters["shuffle"])
    if parameters["adapt_to_drift"]:
        return False
    return is_ordered(table, labels.encode(y, table.shape[0]), selection)
