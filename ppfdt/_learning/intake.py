"""Turn a caller's table into a stream's batches, and widen the stream for what is new in them.

The caller holds the learner's lock.
"""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ppfdt._input.blocks import blocks, by_rows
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
from ppfdt._learning.settings import column_noise, infer_schema
from ppfdt._learning.stream import Stream
from ppfdt._priors.base import Batch
from ppfdt.noise import Noise, SampledDPNoise
from ppfdt.noise._channel import Channel

AnyStream = TypeVar("AnyStream", bound=Stream)

TELLING_ROWS = 1000  # from which a batch is judged as a table even when no others are at hand


def first_schema(X: Any, noise: Noise | None, categorical_features: Any) -> Schema:
    """Describe the table that starts a stream, whose gaps may yet turn out to be text."""
    schema = infer_schema(X, noise, categorical_features)
    if noise is None or isinstance(noise, SampledDPNoise) or not len(X):
        return schema
    gaps = np.flatnonzero(np.isnan(schema.encode(X[:1])[0])).tolist()
    return schema.with_empty(_inferred(schema, categorical_features).intersection(gaps))


def _inferred(schema: Schema, categorical_features: Any) -> frozenset[int]:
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
    """Learn a table, or none of it."""
    retyped = with_amounts(stream, X)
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
    inferred = old.undecided & _inferred(old, stream.given["categorical_features"])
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
        j: own for j, own in stream.category_rows.items() if j in schema.categories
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
    """Sparse and reordered rows go in blocks, all of which are checked before any is learnt."""
    known = stream.labels if classes is None else stream.labels.declaring(classes)
    order, weights = selection
    if order is None and (type(X) is np.ndarray or not is_sparse(X)):
        schema, rows = stream.schema.extend(X)
        labels, codes = known.extend(y, len(rows))
        batch = stream.batch_of(rows, codes, weights)
        check(stream, schema, labels, batch, channel)
        _learn_table(stream, X, schema, labels, batch, threads)
        return
    table = by_rows(X)
    labels, codes = known.extend(y, table.shape[0])
    stream.blank(stream.schema, labels)
    _check_blocks(stream, table, labels, codes, order, channel or stream.settings.channel)
    for places, block in blocks(table, order):
        schema, rows = stream.schema.extend(block)
        own = None if weights is None else weights[places]
        batch = stream.batch_of(rows, codes[places], own)
        _learn_table(stream, block, schema, labels, batch, threads)


def check(
    stream: Stream, schema: Schema, labels: Labels, batch: Batch, channel: Channel | None = None
) -> None:
    """Pass a batch through the gate. `channel` is the batch's own, where owners share a learner."""
    earlier = stream.n_held if channel is None else 0
    channel = channel or batch.channel
    if not len(batch):
        return
    refuse_infinity(batch.rows, schema)
    gate.refuse_impossible(batch.rows, channel, schema)
    if not stream.n_seen:
        gate.refuse_other_classes(labels, channel)
    # Small batches are judged whenever the stream has doubled, with the rows that are held back.
    has_doubled = (stream.n_seen + len(batch)).bit_length() > stream.n_seen.bit_length()
    if len(batch) >= TELLING_ROWS or has_doubled:
        held = stream.held[np.arange(earlier)]
        codes = np.concatenate([held.labels, batch.labels])
        gate.refuse_unlike_table([held.rows, batch.rows], codes, channel, schema, labels)


def _check_blocks(
    stream: Stream,
    table: Any,
    labels: Labels,
    codes: np.ndarray,
    order: np.ndarray | None,
    channel: Channel,
) -> None:
    """Go through the table in its own order, so that a message can name the row."""
    schema, some = stream.schema, []
    step = table.shape[0] // gate.INSPECTED_ROWS + 1
    for places, block in blocks(table):
        schema, rows = schema.extend(block)
        if len(rows):
            refuse_infinity(rows, schema, places.start)
            gate.refuse_impossible(rows, channel, schema, places.start)
            some.append(rows[::step].copy() if channel.variance.any() else rows[:0].copy())
    gate.refuse_other_classes(labels, channel)
    gate.refuse_true_labels(codes if order is None else codes[order], channel, labels)
    if some:
        gate.refuse_narrow_columns(np.concatenate(some), channel, schema)


def _learn_table(
    stream: Stream, X: Any, schema: Schema, labels: Labels, batch: Batch, threads: int
) -> None:
    before, start, empty = stream.schema, stream.n_seen, stream.schema.empty
    if not start and not stream.settings.channel.sampling:
        # A column's kind is settled by its first value, whatever else the first batch shows.
        empty = _inferred(schema, stream.given["categorical_features"])
    try:
        learn_encoded(stream, schema, labels, empty, batch, threads)
    except KeyboardInterrupt:
        if schema.rare and stream.n_seen > start:  # those not learnt will be counted again
            learnt = before.extend(by_rows(X)[: stream.n_seen - start])[0]
            stream.schema = learnt.with_empty(stream.schema.empty)
        raise


def learn_encoded(
    stream: Stream, schema: Schema, labels: Labels, empty: Set[int], batch: Batch, threads: int
) -> None:
    """Learn a checked batch, or none of it. The `empty` columns have had no value before it."""
    if not len(batch):
        return
    start = stream.n_seen
    try:
        if labels is not stream.labels or empty or schema.empty:
            firsts = first_values(batch.rows, empty)
            arrivals = Arrivals.find(schema, labels, firsts, stream.labels, batch.labels)
            _learn_arrivals(stream, arrivals, batch, threads)
        else:
            stream.learn_rows(schema, batch, threads)
    finally:  # an interrupt may have left some of the rows unlearnt
        if schema.private:
            learnt = batch.rows[: stream.n_seen - start]
            stream.category_rows = with_rows(stream.category_rows, stream.schema, learnt)


def _learn_arrivals(stream: Stream, arrivals: Arrivals, batch: Batch, threads: int) -> None:
    """Widen the model at each row that brings something new, so that batches cannot matter."""
    starts, last = sorted({0, *arrivals.rows(len(batch))}), len(batch) - 1
    final = _fitting(stream, *arrivals.after(last))
    while starts:
        start = starts.pop(0)
        _widen_to(stream, *arrivals.after(start))
        # Rows that are held back can be widened all at once, if as many will be.
        if stream.is_warming_up and final.budget.warm_up == stream.budget.warm_up:
            held = [at for at in starts if at - start < stream.budget.warm_up - stream.n_held]
            starts = starts[len(held) :]
        stop = starts[0] if starts else len(batch)
        schema, labels = arrivals.after(stop - 1)
        _widen_to(stream, schema, labels)
        own = arrivals.codes(stop - 1)[batch.labels[start:stop]]
        stream.learn_rows(schema, replace(batch[start:stop], labels=own), threads)


def _fitting(stream: Stream, schema: Schema, labels: Labels) -> Stream:
    """Give this stream if its settings hold for these columns and classes, or a blank one."""
    old, noise = stream.schema, stream.given["noise"]
    if len(labels.classes) != stream.settings.classes or schema.categorical != old.categorical:
        return stream.blank(schema, labels)
    if (
        not noise
        or schema.empty == old.empty
        or np.array_equal(column_noise(noise, schema).variance, stream.settings.channel.variance)
    ):
        return stream
    return stream.blank(schema, labels)


def _widen_to(stream: Stream, schema: Schema, labels: Labels) -> None:
    begun = [] if stream.is_warming_up else sorted(stream.schema.empty - schema.empty)
    if (twin := _fitting(stream, schema, labels)) is not stream:
        units = {j: (0.0, 1.0) for j in begun if j in schema.categories}
        twin = stream.widen(twin, range(schema.n_features), labels.codes_of(stream.labels), units)
    with HeldSignals():
        stream.become(twin)
        stream.schema, stream.labels = schema, labels
        for j in begun:
            if j not in schema.categories and stream.settings.needs_units:
                stream.late.enter(j, stream.n_seen)
