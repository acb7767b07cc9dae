"""Reduce learners of different rows to trees and statistics, and make one model of their sum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._input.sightings import Sightings, with_stream
from ppfdt._priors.sampled.reports import Thinned
from ppfdt._priors.sums import PriorSums, pooled_units
from ppfdt._scoring.flips import Flips
from ppfdt._scoring.predictor import TREES_ALONE, Blend, Predictor, Record
from ppfdt._stream.evidence import Evidence
from ppfdt._stream.learner import Learner
from ppfdt._stream.recode import LooseTree, united
from ppfdt._stream.sampled import Counts, SampledEngine
from ppfdt._stream.settings import Settings

SLIGHT = 1 / 8  # of the longest stream. Trees all have one vote, so a shorter one's are left out


class Grove(NamedTuple):
    """One stream's trees."""

    schema: Schema
    record: Record
    trees: list[LooseTree]


@dataclass(frozen=True)
class Summary:
    """The statistics of one or more streams. Their size has a bound that the rows cannot move."""

    schema: Schema
    sightings: Sightings
    class_rows: np.ndarray  # [label]
    priors: PriorSums | None = None  # None without noise to restore, and under sampling
    evidence: Evidence | None = None  # with the priors
    sampled: Thinned | None = None
    room: int = 0  # for distinct sampled reports

    def plus(self, other: Self, key: int) -> Self:
        schema, codes = united(self.schema, other.schema)
        sightings = with_stream(self.sightings, schema, other.sightings, codes)
        class_rows = self.class_rows + other.class_rows
        total = replace(self, schema=schema, sightings=sightings, class_rows=class_rows)
        if self.sampled and other.sampled:
            return replace(total, sampled=self.sampled.plus(other.sampled, self.room, key))
        if not (other.priors and other.evidence):  # its noise was negligible, if there was any
            return total
        if not (self.priors and self.evidence):
            return replace(total, priors=other.priors.recoded(codes), evidence=other.evidence)
        priors = self.priors.plus(other.priors.recoded(codes))
        return replace(total, priors=priors, evidence=self.evidence + other.evidence)


def summarise(learner: Learner, class_rows: np.ndarray, threads: int) -> tuple[Summary, Grove]:
    """End a learner's stream, which had so many rows of each label. It cannot be used again."""
    settings, summary = learner.settings, Summary(learner.schema, learner.sightings, class_rows)
    engine = learner.engine
    if settings.channel.sampling:  # nothing is fitted until the counts have been added up
        if learner.n_held:
            held = learner.held[: learner.n_held]
            engine = SampledEngine.start(settings, learner.budget, held, threads)
        assert isinstance(engine, SampledEngine)
        tally, trees = engine.tally, []
        sampled = Thinned(tally.snapshot()(), tally.halvings)
        summary = replace(summary, sampled=sampled, room=tally.room)
    else:
        trees = learner.read(lambda own: list(map(LooseTree.of, own.trees)), threads)
        engine = learner.inspect(lambda own: own)
        if engine.final_priors() and engine.priors:
            priors = PriorSums.of(engine.priors, settings.categorical)
            summary = replace(summary, priors=priors, evidence=engine.evidence)
    record = engine.record._replace(rows=learner.n_seen, events=[])
    return summary, Grove(learner.schema, record, trees)


def summed_learner(
    given: Mapping[str, Any],
    labels: Labels,
    seed: int,
    total: Summary,
    groves: Sequence[Grove],
    threads: int,
) -> Learner:
    """Give a model for scoring only, from the sum of some streams' statistics and their trees."""
    rows, schema = int(total.class_rows.sum()), total.schema
    if total.sampled:
        learner, reports = Learner.create(given, schema, labels, seed), total.sampled.reports
        engine = SampledEngine.blank(learner.settings, learner.budget, [])
        engine = replace(engine, position=rows, unfitted=Counts(lambda: reports, rows))
        engine.catch_up(threads)
        return replace(learner, predictor=engine.freeze())

    longest = max(grove.record.rows for grove in groves)
    groves = [grove for grove in groves if grove.record.rows >= SLIGHT * longest]
    count = sum(len(grove.trees) for grove in groves)
    # The cap has held for each stream, and nothing will grow now.
    forest = {"max_features": 1.0, **given, "n_estimators": count, "max_memory_mb": None}
    learner, trees = Learner.create(forest, schema, labels, seed), []
    settings = learner.settings
    quadratic = any(tree.quadratic for grove in groves for tree in grove.trees)
    for grove in groves:
        codes = united(schema, grove.schema)[1]
        trees += [tree.built(schema, settings.linear, quadratic, codes) for tree in grove.trees]
    lengths, centres, spreads, *_ = zip(*(grove.record for grove in groves), strict=True)
    units = pooled_units(np.array(centres), np.array(spreads), np.array(lengths)[:, None])
    has_same_codes = not united(schema, groves[0].schema)[1]
    record = Record(rows, *units, [], strata=groves[0].record.strata if has_same_codes else None)
    predictor = Predictor(trees, settings.channel.bounds, record)
    if settings.undoes_flips:
        flips = Flips.estimate(total.class_rows, settings.label_keep, settings.true_weight)
        predictor.flips = flips
    # Where most rows found the noise negligible, priors would speak for the few that did not.
    if total.priors and total.evidence and 2 * total.priors.class_rows.sum() >= rows:
        predictor.priors = total.priors.freeze(total.evidence.best_shares)
        predictor.blend = summed_blend(settings, total.class_rows, total.priors, total.evidence)
    return replace(learner, predictor=predictor, sightings=total.sightings)


def summed_blend(
    settings: Settings, class_rows: np.ndarray, priors: PriorSums, evidence: Evidence
) -> Blend:
    if settings.class_weight == "balanced":
        rows = class_rows.sum()
        factors = rows / settings.classes / np.where(class_rows > 0, class_rows, rows)
    else:
        factors = np.array(settings.class_weight or [1.0] * settings.classes)
    covered = np.isin(np.flatnonzero(class_rows), priors.moments.owner).all()
    weights = evidence.best_weights if covered else TREES_ALONE.weights
    return Blend(weights, evidence.best_sharpness, class_rows + 0.1, factors, evidence.best_doubt)
