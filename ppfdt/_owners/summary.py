"""One model from several streams with one noise: their statistics added, and their trees a forest.

`summarise` reduces each stream's learner to what can be sent between processes. `summed_learner`
makes the model from the sum of those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ppfdt._input.category_rows import CategoryRows, with_stream
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._learning.learner import Learner
from ppfdt._learning.sources.base import Sums
from ppfdt._owners.recode import PicklableTree, united
from ppfdt._priors.sums import pooled_units
from ppfdt._scoring.label_correction import LabelCorrection
from ppfdt._scoring.predictor import Predictor, StreamStats

# Trees all have one vote, so those of a stream below this share of the longest are left out.
SHORTEST_SHARE = 1 / 8


class StreamTrees(NamedTuple):
    """One stream's finished trees, with the schema whose codes they use."""

    schema: Schema
    stream_stats: StreamStats
    trees: list[PicklableTree]


@dataclass(frozen=True)
class StreamSums:
    """The statistics of one or more streams. Their size has a bound that the rows cannot move."""

    schema: Schema
    category_rows: CategoryRows
    class_rows: np.ndarray  # [label]
    sums: Sums | None  # None if their sources keep none

    def plus(self, other: Self, key: int) -> Self:
        """Add another stream's statistics, in this one's codes. `key` seeds any thinning."""
        schema, codes = united(self.schema, other.schema)
        category_rows = with_stream(self.category_rows, schema, other.category_rows, codes)
        sums = self.sums
        if other.sums:
            recoded = other.sums.recoded(codes)
            sums = sums.plus(recoded, key) if sums else recoded
        return type(self)(schema, category_rows, self.class_rows + other.class_rows, sums)


def summarise(
    learner: Learner, class_rows: np.ndarray, threads: int
) -> tuple[StreamSums, StreamTrees]:
    """End a learner's stream, which had so many rows of each label. It cannot be used again."""
    engine = learner.last_engine(threads)
    growers = engine.growers if engine.source.feeds_trees else []
    trees = [PicklableTree.of(grower.freeze()) for grower in growers]
    sums = engine.source.final_sums(engine.position)
    stream_stats = engine.stream_stats._replace(rows=learner.n_seen, events=[])
    stream_sums = StreamSums(learner.schema, learner.category_rows, class_rows, sums)
    return stream_sums, StreamTrees(learner.schema, stream_stats, trees)


def summed_learner(
    given: Mapping[str, Any],
    labels: Labels,
    seed: int,
    total: StreamSums,
    streams: Sequence[StreamTrees],
    threads: int,
) -> Learner:
    """Give a model for scoring only, from the sum of some streams' statistics and their trees."""
    longest = max(stream.stream_stats.rows for stream in streams)
    streams = [stream for stream in streams if stream.stream_stats.rows >= SHORTEST_SHARE * longest]
    n_trees = sum(len(stream.trees) for stream in streams)
    if n_trees:
        # The cap has held for each stream, and nothing will grow now.
        given = {"max_features": 1.0, **given, "n_estimators": n_trees, "max_memory_mb": None}
    learner = Learner.create(given, total.schema, labels, seed)
    predictor = forest_of(learner, total, streams) if n_trees else None
    if total.sums:
        predictor = total.sums.predictor(
            learner.settings, learner.budget, total.class_rows, predictor, threads
        )
    return replace(learner, predictor=predictor, category_rows=total.category_rows)


def forest_of(learner: Learner, total: StreamSums, streams: Sequence[StreamTrees]) -> Predictor:
    """Put the streams' trees together, with the codes of the learner's categories."""
    settings = learner.settings
    schema = total.schema
    trees = []
    for stream in streams:
        _, codes = united(schema, stream.schema)
        trees += [tree.built(schema, settings.linear, codes) for tree in stream.trees]
    by_stream = [stream.stream_stats for stream in streams]
    centre, spread = pooled_units(
        np.array([stats.centre for stats in by_stream]),
        np.array([stats.spread for stats in by_stream]),
        np.array([stats.rows for stats in by_stream])[:, None],
    )
    # The first stream's typical values stand for all, unless its categories have been renumbered.
    _, first_codes = united(schema, streams[0].schema)
    strata = None if first_codes else by_stream[0].strata
    stream_stats = StreamStats(int(total.class_rows.sum()), centre, spread, [], strata=strata)
    predictor = Predictor(trees, settings.channel.bounds, stream_stats)
    if settings.undoes_flips:
        predictor.label_correction = LabelCorrection.estimate(
            total.class_rows, settings.label_keep, settings.true_weight
        )
    return predictor
