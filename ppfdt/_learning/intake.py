"""From a caller's table to a stream's batches: encode it, check it, and add what is new in it.

A table is encoded by the `Schema` and `Labels`, and checked at the `gate`. The stream is then
widened at each row that brings a new class, or the first value of a column.

The caller holds the learner's lock.
"""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ppfdt._input.blocks import as_row_indexable, blocks
from ppfdt._input.category_rows import with_rows
from ppfdt._input.checks import refuse_infinity
from ppfdt._input.labels import Labels
from ppfdt._input.names import listed_columns
from ppfdt._input.schema import Schema
from ppfdt._input.selection import RowSelection
from ppfdt._input.tables import is_sparse
from ppfdt._kernels.signals import HeldSignals
from ppfdt._learning import gate
from ppfdt._learning.late import Arrivals, first_values
from ppfdt._learning.settings import channel_for, infer_schema
from ppfdt._learning.stream import Stream
from ppfdt._priors.base import Batch
from ppfdt.noise import Noise, SampledDPNoise
from ppfdt.noise._channel import Channel

AnyStream = TypeVar("AnyStream", bound=Stream)

LARGE_BATCH_ROWS = 1000  # from which a batch always gets the gate's statistical tests


def first_schema(X: Any, noise: Noise | None, categorical_features: Any) -> Schema:
    """Infer the schema of the table that starts a stream.

    Under noise, a column that is missing from the first row is marked as empty, since it may yet
    turn out to hold text.
    """
    schema = infer_schema(X, noise, categorical_features)
    if noise is None or isinstance(noise, SampledDPNoise) or not len(X):
        return schema
    first_row = schema.encode(X[:1])[0]
    missing = np.flatnonzero(np.isnan(first_row)).tolist()
    undeclared = _undeclared_columns(schema, categorical_features)
    return schema.with_empty(undeclared.intersection(missing))


def _undeclared_columns(schema: Schema, categorical_features: Any) -> frozenset[int]:
    """Give the columns whose kind nobody has declared."""
    listed = listed_columns(categorical_features, schema.keys, schema.n_features)
    return frozenset(range(schema.n_features)) - listed - schema.public


def learn(
    stream: Stream,
    X: Any,
    y: Any,
    threads: int,
    classes: Any,
    selection: RowSelection,
    channel: Channel | None,
) -> None:
    """Learn the selected rows of a table. If any is refused, the stream stays as it was."""
    retyped = with_amounts(stream, X)  # the same stream, unless a column has changed its kind
    try:
        _learn(retyped, X, y, threads, classes, selection, channel)
    finally:
        if retyped is not stream and retyped.n_seen > stream.n_seen:
            stream.become(retyped)


def with_amounts(stream: AnyStream, X: Any) -> AnyStream:
    """Give this stream, or a copy in which X has shown some columns to hold dates or numbers.

    Only rows that are held back can be read again, so after the warm-up text stays categories.
    """
    old = stream.schema
    if not stream.n_held or type(X) is np.ndarray or not old.undecided or is_sparse(X):
        return stream
    inferred = old.undecided & _undeclared_columns(old, stream.given["categorical_features"])
    if (schema := old.with_amounts(X, inferred)) is old:
        return stream
    held = stream.held[np.arange(stream.n_held)]
    for j in old.categories.keys() - schema.categories.keys():
        numbers = np.full(len(old.categories[j]) + 1, np.nan)  # the last is for a missing value
        for code, text in enumerate(old.categories[j]):
            with suppress(ValueError):  # it is too late to refuse a typo, so it counts as missing
                numbers[code] = schema.number(j, text)
        held.rows[:, j] = numbers[np.nan_to_num(held.rows[:, j], nan=-1).astype(int)]
    twin = stream.blank(schema, stream.labels)
    twin.category_rows = {
        j: counts for j, counts in stream.category_rows.items() if j in schema.categories
    }
    twin.learn_rows(schema, held, 1)
    return twin


def _learn(
    stream: Stream,
    X: Any,
    y: Any,
    threads: int,
    classes: Any,
    selection: RowSelection,
    channel: Channel | None,
) -> None:
    """Encode, check and learn a table: as one batch, or in blocks if it is sparse or reordered."""
    known_labels = stream.labels if classes is None else stream.labels.declaring(classes)
    order, weights = selection
    if order is None and (type(X) is np.ndarray or not is_sparse(X)):
        schema, rows = stream.schema.extend(X)
        labels, codes = known_labels.extend(y, len(rows))
        batch = stream.batch_of(rows, codes, weights)
        check(stream, schema, labels, batch, channel)
        _learn_table(stream, X, schema, labels, batch, threads)
        return

    table = as_row_indexable(X)
    labels, codes = known_labels.extend(y, table.shape[0])
    # Everything is checked before the first block is learnt.
    stream.blank(stream.schema, labels)  # raises if the model has no room for these classes
    _check_blocks(stream, table, labels, codes, order, channel or stream.settings.channel)
    for positions, block in blocks(table, order):
        schema, rows = stream.schema.extend(block)
        block_weights = None if weights is None else weights[positions]
        batch = stream.batch_of(rows, codes[positions], block_weights)
        _learn_table(stream, block, schema, labels, batch, threads)


def check(
    stream: Stream, schema: Schema, labels: Labels, batch: Batch, channel: Channel | None = None
) -> None:
    """Pass a batch through the gate. `channel` is the batch's own, where owners share a learner."""
    n_earlier = stream.n_held if channel is None else 0  # held rows known to have the same noise
    channel = channel or batch.channel
    if not len(batch):
        return
    refuse_infinity(batch.rows, schema)
    gate.refuse_impossible(batch.rows, channel, schema)
    if not stream.n_seen:
        gate.refuse_other_classes(labels, channel)
    # The statistical tests take a small batch together with the rows held, and only when the
    # stream passes a power of two, so that they cost little per row.
    has_doubled = (stream.n_seen + len(batch)).bit_length() > stream.n_seen.bit_length()
    if len(batch) >= LARGE_BATCH_ROWS or has_doubled:
        held = stream.held[np.arange(n_earlier)]
        codes = np.concatenate([held.labels, batch.labels])
        gate.run_statistical_tests([held.rows, batch.rows], codes, channel, schema, labels)


def _check_blocks(
    stream: Stream,
    table: Any,
    labels: Labels,
    codes: np.ndarray,
    order: np.ndarray | None,
    channel: Channel,
) -> None:
    """As `check`, a block at a time and in the table's own order, so that errors name the row."""
    schema = stream.schema
    samples = []  # for the test of the columns' variances
    step = table.shape[0] // gate.INSPECTED_ROWS + 1
    for positions, block in blocks(table):
        schema, rows = schema.extend(block)
        if len(rows):
            refuse_infinity(rows, schema, positions.start)
            gate.refuse_impossible(rows, channel, schema, positions.start)
            if channel.variance.any():
                samples.append(rows[::step].copy())
    gate.refuse_other_classes(labels, channel)
    gate.refuse_true_labels(codes if order is None else codes[order], channel, labels)
    if samples:
        gate.refuse_narrow_columns(np.concatenate(samples), channel, schema)


def _learn_table(
    stream: Stream, X: Any, schema: Schema, labels: Labels, batch: Batch, threads: int
) -> None:
    """Learn the checked batch that encodes X. After Ctrl-C the schema has only the rows learnt."""
    old_schema = stream.schema
    start = stream.n_seen
    empty = old_schema.empty
    if not start and not stream.settings.channel.sampling:
        # A column's kind is settled by its first value, whatever else the first batch shows.
        empty = _undeclared_columns(schema, stream.given["categorical_features"])
    try:
        learn_encoded(stream, schema, labels, empty, batch, threads)
    except KeyboardInterrupt:
        # Rare categories in the other rows will be counted again, when the caller sends those.
        if schema.rare and stream.n_seen > start:
            learnt_schema, _ = old_schema.extend(as_row_indexable(X)[: stream.n_seen - start])
            stream.schema = learnt_schema.with_empty(stream.schema.empty)
        raise


def learn_encoded(
    stream: Stream, schema: Schema, labels: Labels, empty: Set[int], batch: Batch, threads: int
) -> None:
    """Learn a checked batch. The `empty` columns have had no value before it."""
    if not len(batch):
        return
    start = stream.n_seen
    try:
        if labels is not stream.labels or empty or schema.empty:
            first_rows = first_values(batch.rows, empty)
            arrivals = Arrivals.find(schema, labels, first_rows, stream.labels, batch.labels)
            _learn_arrivals(stream, arrivals, batch, threads)
        else:
            stream.learn_rows(schema, batch, threads)
    finally:  # an interrupt may have left some of the rows unlearnt
        if schema.private:
            learnt = batch.rows[: stream.n_seen - start]
            stream.category_rows = with_rows(stream.category_rows, stream.schema, learnt)


def _learn_arrivals(stream: Stream, arrivals: Arrivals, batch: Batch, threads: int) -> None:
    """Learn a batch in runs, and widen the model at each row that brings something new.

    So the model is the same however the stream was cut into batches.
    """
    starts = sorted({0, *arrivals.rows(len(batch))})
    # This raises before any row is learnt, if the widest model does not fit.
    widest = _same_or_blank(stream, *arrivals.after(len(batch) - 1))
    while starts:
        start = starts.pop(0)
        _widen_to(stream, *arrivals.after(start))
        # Rows that are only held can be widened all at once, if the warm-up keeps its length.
        if stream.is_warming_up and widest.budget.warm_up == stream.budget.warm_up:
            warm_up_end = start + stream.budget.warm_up - stream.n_held
            starts = [row for row in starts if row >= warm_up_end]
        stop = starts[0] if starts else len(batch)
        schema, labels = arrivals.after(stop - 1)
        _widen_to(stream, schema, labels)
        codes = arrivals.codes(stop - 1)[batch.labels[start:stop]]
        stream.learn_rows(schema, replace(batch[start:stop], labels=codes), threads)


def _same_or_blank(stream: Stream, schema: Schema, labels: Labels) -> Stream:
    """Give this stream if its settings hold for these columns and classes, or else a blank one."""
    old_schema = stream.schema
    has_same_classes = len(labels.classes) == stream.settings.classes
    if not has_same_classes or schema.categorical != old_schema.categorical:
        return stream.blank(schema, labels)
    noise = stream.given["noise"]
    if noise and schema.empty != old_schema.empty:  # a column that has begun may have noise
        variance = channel_for(noise, schema).variance
        if not np.array_equal(variance, stream.settings.channel.variance):
            return stream.blank(schema, labels)
    return stream


def _widen_to(stream: Stream, schema: Schema, labels: Labels) -> None:
    """Give the stream these columns and classes, in place.

    A categorical column counts from its first value. A number column waits for its scale.
    """
    new_columns = [] if stream.is_warming_up else sorted(stream.schema.empty - schema.empty)
    widened = _same_or_blank(stream, schema, labels)
    if widened is not stream:
        units = {j: (0.0, 1.0) for j in new_columns if j in schema.categories}
        codes = labels.codes_of(stream.labels)
        widened = stream.widen(widened, range(schema.n_features), codes, units)
    with HeldSignals():
        stream.become(widened)
        stream.schema = schema
        stream.labels = labels
        for j in new_columns:
            if j not in schema.categories and stream.settings.needs_units:
                stream.late.enter(j, stream.n_seen)
