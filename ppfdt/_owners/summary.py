"""Reduce learners of different rows to trees and statistics, and make one model of their sum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ppfdt._input.category_rows import CategoryRows, with_stream
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._learning.learner import Learner
from ppfdt._learning.sources.base import Sums
from ppfdt._owners.recode import LooseTree, united
from ppfdt._priors.sums import pooled_units
from ppfdt._scoring.label_correction import LabelCorrection
from ppfdt._scoring.predictor import Predictor, StreamStats

SLIGHT = 1 / 8  # of the longest stream. Trees all have one vote, so a shorter one's are left out


class StreamTrees(NamedTuple):
    """One stream's trees."""

    schema: Schema
    stream_stats: StreamStats
    trees: list[LooseTree]


@dataclass(frozen=True)
class StreamSums:
    """The statistics of one or more streams. Their size has a bound that the rows cannot move."""

    schema: Schema
    category_rows: CategoryRows
    class_rows: np.ndarray  # [label]
    sums: Sums | None  # None if their sources keep none

    def plus(self, other: Self, key: int) -> Self:
        schema, codes = united(self.schema, other.schema)
        category_rows = with_stream(self.category_rows, schema, other.category_rows, codes)
        sums = other.sums.recoded(codes) if other.sums else None
        sums = self.sums.plus(sums, key) if self.sums and sums else self.sums or sums
        return type(self)(schema, category_rows, self.class_rows + other.class_rows, sums)


def summarise(
    learner: Learner, class_rows: np.ndarray, threads: int
) -> tuple[StreamSums, StreamTrees]:
    """End a learner's stream, which had so many rows of each label. It cannot be used again."""
    engine = learner.last_engine(threads)
    growers = engine.growers if engine.source.feeds_trees else []
    trees = [LooseTree.of(grower.freeze()) for grower in growers]
    sums = engine.source.final_sums(engine.position)
    record = engine.stream_stats._replace(rows=learner.n_seen, events=[])
    summary = StreamSums(learner.schema, learner.category_rows, class_rows, sums)
    return summary, StreamTrees(learner.schema, record, trees)


def summed_learner(
    given: Mapping[str, Any],
    labels: Labels,
    seed: int,
    total: StreamSums,
    groves: Sequence[StreamTrees],
    threads: int,
) -> Learner:
    """Give a model for scoring only, from the sum of some streams' statistics and their trees."""
    longest = max(grove.stream_stats.rows for grove in groves)
    groves = [grove for grove in groves if grove.stream_stats.rows >= SLIGHT * longest]
    if count := sum(len(grove.trees) for grove in groves):
        # The cap has held for each stream, and nothing will grow now.
        given = {"max_features": 1.0, **given, "n_estimators": count, "max_memory_mb": None}
    learner = Learner.create(given, total.schema, labels, seed)
    predictor = forest_of(learner, total, groves) if count else None
    if total.sums:
        known = learner.settings, learner.budget, total.class_rows
        predictor = total.sums.predictor(*known, predictor, threads)
    return replace(learner, predictor=predictor, category_rows=total.category_rows)


def forest_of(learner: Learner, total: StreamSums, groves: Sequence[StreamTrees]) -> Predictor:
    """Put the streams' trees together, with the codes of the learner's categories."""
    settings, schema = learner.settings, total.schema
    trees = []
    for grove in groves:
        codes = united(schema, grove.schema)[1]
        trees += [tree.built(schema, settings.linear, codes) for tree in grove.trees]
    lengths, centres, spreads, *_ = zip(*(grove.stream_stats for grove in groves), strict=True)
    units = pooled_units(np.array(centres), np.array(spreads), np.array(lengths)[:, None])
    has_same_codes = not united(schema, groves[0].schema)[1]
    strata = groves[0].stream_stats.strata if has_same_codes else None
    record = StreamStats(int(total.class_rows.sum()), *units, [], strata=strata)
    predictor = Predictor(trees, settings.channel.bounds, record)
    if settings.undoes_flips:
        flips = LabelCorrection.estimate(
            total.class_rows, settings.label_keep, settings.true_weight
        )
        predictor.flips = flips
    return predictor
