"""Store one learner: its columns and classes, its predictor, and its learning state.

A stored learner is in one of three states. It only scores; or it is in its warm-up, and holds the
rows that its engine is rebuilt from; or it is past that, and holds its engine.
"""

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
from ppfdt._model_file.fields import FINITE_OR_NAN, Range, Section, in_section, read_integer
from ppfdt._model_file.sources import SOURCE_FORMATS
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.base import Batch
from ppfdt._scoring.predictor import Predictor

MAX_HELD = 2**20  # rows, in the warm-up or in the window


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
    header["growth"], growth_arrays = growth.write(learner)
    arrays |= growth_arrays
    if learner.n_kept:
        batch = learner.held[np.arange(learner.n_kept)]
        weights = np.ones(learner.n_kept) if batch.weights is None else batch.weights
        arrays |= in_section(
            "held", {"rows": batch.rows, "labels": batch.labels, "weights": weights}
        )
    if learner.engine and not held:  # in the warm-up the engine follows from the rows
        header["engine"], engine_arrays = write_engine(learner.engine)
        header["fitted"] = learner.fitted
        arrays |= engine_arrays
    return header, arrays


def write_engine(engine: Engine) -> tuple[Header, Arrays]:
    source_record, arrays = SOURCE_FORMATS[type(engine.source)].write(
        engine.source, engine.position
    )
    for index, tree_grower in enumerate(engine.growers):
        arrays |= grower.write(tree_grower, f"grower{index}")
    scale = engine.weight_scale
    if scale.sums is not None and scale.class_sums is not None:
        arrays |= in_section("engine", {"weight_sums": scale.sums, "class_sums": scale.class_sums})
    record = {
        "slots": [tree_grower.n_slots for tree_grower in engine.growers],
        "prior": source_record,
        "unit": scale.unit,
        "erased": engine.is_erased,
    }
    return record, arrays


def read(version: int, header: Header, stored: Arrays, given: dict[str, Any]) -> Learner:
    """Rebuild a learner from a file of any version. `given` are the parameters of its training."""
    schema = columns.read(header["columns"])
    labels = Labels.from_state(header["classes"])
    late = Waiting()
    category_rows = all_common(schema)
    if version > 1 and not header["scoring_only"]:
        schema, labels, late = growth.read(header["growth"], stored, schema, labels)
        category_rows |= growth.read_sightings(header["growth"], stored, schema)
    else:  # class_weight may name classes that had not yet come
        labels = Labels(labels.classes, version > 1)
    settings = resolve(given, schema, labels, read_integer(header, "seed", 0, 2**128))
    listed = {column: len(values) for column, (values, _) in settings.channel.responses.items()}
    public = {column: len(schema.categories[column]) for column in schema.public}
    require(listed == public, "its columns and its noise disagree on the public categories")

    if version == 1:
        header, stored = v1.upgrade(header, stored, settings)
    if version <= 2:
        v2.upgrade(stored, settings.classes)
    ids = tuple(header["tree_ids"])
    require(ids and ids == tuple(sorted({*ids} & {*settings.tree_ids})), "a tree has a bad number")
    settings = replace(settings, tree_ids=tuple(map(int, ids)))
    budget = read_budget(header["budget"], settings)

    held = read_integer(header, "held", 0, budget.warm_up)
    states = header["scoring_only"], held > 0, header["engine"] is not None
    require(sum(states) == 1, "it needs either held rows or an engine, unless it only scores")
    engine_settings = read_engine_settings(header["predictor"], settings)
    growers = make_growers(engine_settings, budget)
    frozen = None
    if header["predictor"] is not None or not held:  # format 1 stored none in the warm-up
        trees = [tree_grower.tree for tree_grower in growers]
        record = header["predictor"]
        frozen = predictor.read(engine_settings, schema, trees, budget.nodes, record, stored)
        require(not held or frozen.stream_stats.rows == held, "its predictor is of other rows")
    engine = None
    if frozen and header["engine"] is not None:
        read_growers(growers, budget, schema, header["engine"], stored)
        engine = read_engine(engine_settings, budget, growers, frozen, header["engine"], stored)

    # After a short `fit`, the rows that follow are kept too, until the engine starts again.
    fitted = (
        read_integer(header, "fitted", 0, engine.position) if engine and "fitted" in header else 0
    )
    require(not fitted or settings.replayed, "it has no second start")
    n_kept = engine.position - fitted if engine and fitted else held
    batch = read_held(n_kept, settings, schema, stored) if n_kept else no_rows(settings)
    require(not stored, f"the array {next(iter(stored), '')!r} is unknown")
    require(engine or not late.values, "a column waits in the warm-up")
    state = batch, held, engine, frozen, late, category_rows, fitted
    return Learner(given, schema, labels, settings, budget, *state)


def read_engine_settings(predictor_record: Any, settings: Settings) -> Settings:
    """Add to the settings what the engine chose when it saw its first rows."""
    if predictor_record is None:
        return settings
    if predictor_record["mixture"] is None:
        settings = replace(settings, restored=False)  # any noise was too faint to matter
        require(source_for(settings).feeds_trees, "it lacks its mixture")
    quadratic = predictor_record["quadratic"]
    require(quadratic is False or (quadratic is True and settings.linear), "quadratic is invalid")
    return replace(settings, quadratic=quadratic)


def read_budget(record: Any, settings: Settings) -> Budget:
    warm_up = read_integer(record, "warm_up", 1, MAX_HELD)
    shortest_window = warm_up if settings.restored else 0
    components, histograms = SOURCE_FORMATS[source_for(settings)].fewest_components
    return Budget(
        warm_up=warm_up,
        window=read_integer(record, "window", shortest_window, MAX_HELD),
        block=read_integer(record, "block", 8, 1024),
        components=read_integer(record, "components", components, 1024),
        histograms=read_integer(record, "histograms", histograms, 1024),
        nodes=read_integer(record, "nodes", 3, 2**31 - 2),
        slots=read_integer(record, "slots", 1, 2**31 - 2),
        pool_bytes=read_integer(record, "pool_bytes", 0, 2**62),
        places=read_integer(record, "places", 0, 2**20),
    )


def read_held(held: int, settings: Settings, schema: Schema, stored: Arrays) -> Batch:
    """Give the rows that the learner holds back, of which there are `held`."""
    section = Section(stored, "held")
    coded = list(schema.categories)
    rows = section.take("rows", "float64", (held, schema.n_features), FINITE_OR_NAN)
    known = fields.are_codes(rows[:, coded], fields.category_totals(schema)[coded])
    section.require(known, "a row has an unknown category")
    labels = section.take("labels", "int32", (held,), Range(0, settings.classes - 1))
    weights = section.take("weights", "float64", (held,), Range(*WEIGHT_RANGE))
    return Batch(rows, labels, weights if (weights != 1).any() else None, settings.channel)


def read_weight_scale(record: Any, stored: Arrays, classes: int) -> WeightScale:
    unit = fields.read_weight(record, "unit")
    if "engine.weight_sums" not in stored:
        return WeightScale(unit)
    section = Section(stored, "engine")
    sums = section.take("weight_sums", "float64", (4,), Range(1e-204, 1e220))
    for mean in (sums[1] / sums[0], sums[3] / sums[2]):
        require(1e-102 <= mean <= 1e102, "weight_sums is invalid")
    class_sums = section.take("class_sums", "float64", (classes, 2), Range(0, 1e120))
    return WeightScale(unit, sums, class_sums)


def read_growers(
    growers: list[Grower], budget: Budget, schema: Schema, record: Any, stored: Arrays
) -> None:
    """Fill growers whose trees have been read."""
    require(len(record["slots"]) == len(growers), "it has the wrong number of growers")
    for index, (tree_grower, slots) in enumerate(zip(growers, record["slots"], strict=True)):
        slots = read_integer({"slots": slots}, "slots", 0, budget.slots)
        grower.read(tree_grower, schema, slots, stored, f"grower{index}")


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
    source = SOURCE_FORMATS[source_for(settings)].read(settings, budget, frozen, record, stored)
    scale = read_weight_scale(record, stored, settings.classes)
    trees = Trees(settings, growers, centre, spread)
    return Engine(trees, source, rows, events, scale, strata, is_erased)
