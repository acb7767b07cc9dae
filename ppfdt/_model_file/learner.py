"""One learner: its columns and classes, its predictor, and its learning state."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.category_rows import all_common
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._input.selection import WEIGHT_RANGE
from ppfdt._learning.budget import Budget
from ppfdt._learning.engine import Engine
from ppfdt._learning.late import Waiting
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import Settings, resolve
from ppfdt._learning.sources import source_for
from ppfdt._learning.stream import no_rows
from ppfdt._learning.trees import Trees, make_growers
from ppfdt._learning.weight_scale import WeightScale
from ppfdt._model_file import columns, fields, grower, growth, predictor, v1, v2
from ppfdt._model_file.fields import FINITE, Range, Section, finished, whole
from ppfdt._model_file.sources import FORMS
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.base import Batch
from ppfdt._scoring.predictor import Predictor

MOST_HELD = 2**20  # rows, in the warm-up or in the window


def write(learner: Learner, current: Predictor, scoring_only: bool) -> tuple[Header, Arrays]:
    """Copy the state of a learner that is being read, so that training can go on afterwards."""
    held = 0 if scoring_only else learner.n_held
    schema = learner.scoring_schema if scoring_only else learner.schema
    header: Header = {
        "seed": 0 if scoring_only else learner.settings.seed,
        "tree_ids": learner.settings.tree_ids,
        "columns": columns.write(schema),
        "classes": learner.labels.to_state(),
        "budget": {name: int(value) for name, value in asdict(learner.budget).items()},
        "held": held,
        "engine": None,
    }
    header["predictor"], arrays = predictor.write(current, learner.settings, schema)
    if scoring_only:
        return header, arrays
    header["growth"], more = growth.write(learner)
    arrays |= more
    if kept := learner.n_kept:
        batch = learner.held[np.arange(kept)]
        weights = np.ones(kept) if batch.weights is None else batch.weights
        arrays |= finished("held", {"rows": batch.rows, "labels": batch.labels, "weights": weights})
    if learner.engine and not held:  # in the warm-up the engine follows from the rows
        header["engine"], more = write_engine(learner.engine)
        header["fitted"] = learner.fitted
        arrays |= more
    return header, arrays


def write_engine(engine: Engine) -> tuple[Header, Arrays]:
    record, arrays = FORMS[type(engine.source)].write(engine.source, engine.position)
    for index, each in enumerate(engine.growers):
        arrays |= grower.write(each, f"grower{index}")
    slots = [each.n_slots for each in engine.growers]
    scale = engine.weight_scale
    if scale.sums is not None and scale.class_sums is not None:
        arrays |= finished("engine", {"weight_sums": scale.sums, "class_sums": scale.class_sums})
    return {
        "slots": slots,
        "prior": record,
        "unit": scale.unit,
        "erased": engine.is_erased,
    }, arrays


def read(version: int, header: Header, stored: Arrays, given: dict[str, Any]) -> Learner:
    schema, labels = columns.read(header["columns"]), Labels.from_state(header["classes"])
    late, category_rows = Waiting(), all_common(schema)
    if version > 1 and not header["scoring_only"]:
        schema, labels, late = growth.read(header["growth"], stored, schema, labels)
        category_rows |= growth.read_sightings(header["growth"], stored, schema)
    else:  # class_weight may name classes that had not yet come
        labels = Labels(labels.classes, version > 1)
    settings = resolve(given, schema, labels, whole(header, "seed", 0, 2**128))
    listed = {j: len(values) for j, (values, _) in settings.channel.responses.items()}
    public = {j: len(schema.categories[j]) for j in schema.public}
    require(listed == public, "its columns and its noise disagree on the public categories")

    if version == 1:
        header, stored = v1.upgrade(header, stored, settings)
    if version <= 2:
        v2.upgrade(stored, settings.classes)
    ids = tuple(header["tree_ids"])
    require(ids and ids == tuple(sorted({*ids} & {*settings.tree_ids})), "a tree has a bad number")
    settings = replace(settings, tree_ids=tuple(map(int, ids)))
    budget = read_budget(header["budget"], settings)

    held = whole(header, "held", 0, budget.warm_up)
    states = header["scoring_only"], held > 0, header["engine"] is not None
    require(sum(states) == 1, "it needs either held rows or an engine, unless it only scores")
    own, frozen, engine = settings, None, None
    if header["predictor"] is not None and header["predictor"]["mixture"] is None:
        own = replace(settings, restored=False)  # any noise was too faint to matter
        require(source_for(own).feeds_trees, "it lacks its mixture")
    if header["predictor"] is not None:
        quadratic = header["predictor"]["quadratic"]
        require(quadratic is False or (quadratic is True and own.linear), "quadratic is invalid")
        own = replace(own, quadratic=quadratic)
    growers = make_growers(own, budget)
    if header["predictor"] is not None or not held:
        trees = [each.tree for each in growers]
        frozen = predictor.read(own, schema, trees, budget.nodes, header["predictor"], stored)
        require(not held or frozen.stream_stats.rows == held, "its predictor is of other rows")
    if frozen and header["engine"] is not None:
        read_growers(growers, budget, schema, header["engine"], stored)
        engine = read_engine(own, budget, growers, frozen, header["engine"], stored)
    fitted = whole(header, "fitted", 0, engine.position) if engine and "fitted" in header else 0
    require(not fitted or settings.replayed, "it has no second start")
    kept = engine.position - fitted if engine and fitted else held
    batch = read_held(kept, settings, schema, stored) if kept else no_rows(settings)
    require(not stored, f"the array {next(iter(stored), '')!r} is unknown")
    require(engine or not late.values, "a column waits in the warm-up")
    state = batch, held, engine, frozen, late, category_rows, fitted
    return Learner(given, schema, labels, settings, budget, *state)


def read_budget(record: Any, settings: Settings) -> Budget:
    warm_up, restored = whole(record, "warm_up", 1, MOST_HELD), settings.restored
    components, histograms = FORMS[source_for(settings)].fewest_components
    return Budget(
        warm_up=warm_up,
        window=whole(record, "window", warm_up * restored, MOST_HELD),
        block=whole(record, "block", 8, 1024),
        components=whole(record, "components", components, 1024),
        histograms=whole(record, "histograms", histograms, 1024),
        nodes=whole(record, "nodes", 3, 2**31 - 2),
        slots=whole(record, "slots", 1, 2**31 - 2),
        pool_bytes=whole(record, "pool_bytes", 0, 2**62),
        places=whole(record, "places", 0, 2**20),
    )


def read_held(held: int, settings: Settings, schema: Schema, stored: Arrays) -> Batch:
    section, coded = Section(stored, "held"), list(schema.categories)
    rows = section.take("rows", "float64", (held, schema.n_features), FINITE._replace(gaps=True))
    known = fields.are_codes(rows[:, coded], fields.category_totals(schema)[coded])
    section.require(known, "a row has an unknown category")
    labels = section.take("labels", "int32", (held,), Range(0, settings.classes - 1))
    weights = section.take("weights", "float64", (held,), Range(*WEIGHT_RANGE))
    return Batch(rows, labels, weights if (weights != 1).any() else None, settings.channel)


def read_weight_scale(record: Any, stored: Arrays, classes: int) -> WeightScale:
    unit, take = fields.weight(record, "unit"), Section(stored, "engine").take
    if "engine.weight_sums" not in stored:
        return WeightScale(unit)
    sums = take("weight_sums", "float64", (4,), Range(1e-204, 1e220))
    for mean in (sums[1] / sums[0], sums[3] / sums[2]):
        require(1e-102 <= mean <= 1e102, "weight_sums is invalid")
    return WeightScale(unit, sums, take("class_sums", "float64", (classes, 2), Range(0, 1e120)))


def read_growers(
    growers: list[Grower], budget: Budget, schema: Schema, record: Any, stored: Arrays
) -> None:
    """Fill growers whose trees have been read."""
    require(len(record["slots"]) == len(growers), "it has the wrong number of growers")
    for index, (each, slots) in enumerate(zip(growers, record["slots"], strict=True)):
        slots = whole({"slots": slots}, "slots", 0, budget.slots)
        grower.read(each, schema, slots, stored, f"grower{index}")


def read_engine(
    settings: Settings,
    budget: Budget,
    growers: list[Grower],
    frozen: Predictor,
    record: Any,
    stored: Arrays,
) -> Engine:
    rows, centre, spread, events, _, strata = frozen.stream_stats
    is_erased = record.get("erased", False)
    require(type(is_erased) is bool, "erased should be true or false")
    source = FORMS[source_for(settings)].read(settings, budget, frozen, record, stored)
    scale = read_weight_scale(record, stored, settings.classes)
    trees = Trees(settings, growers, centre, spread)
    return Engine(trees, source, rows, events, scale, strata, is_erased)
