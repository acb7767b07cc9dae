"""A whole model: its parameters, columns and classes, then its held rows or its engine."""

import io
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import IO, Any, NamedTuple

import numpy as np

from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._model_file import container, parameters, restoration, tree
from ppfdt._model_file.container import Arrays, Unreadable, require
from ppfdt._model_file.fields import (
    COUNT,
    FINITE,
    MOST_ROWS,
    Range,
    Section,
    are_codes,
    category_totals,
    finished,
    whole,
)
from ppfdt._output.atomic import atomic_write
from ppfdt._stream.budget import Budget
from ppfdt._stream.engine import DriftEvent, Engine, Member
from ppfdt._stream.learner import Learner
from ppfdt._stream.settings import Settings, check_parameters, resolve

MOST_HELD = 2**20  # rows, in the warm-up or in the window

Header = dict[str, Any]


class Saved(NamedTuple):
    learner: Learner
    parameters: dict[str, Any]  # the estimator's, which may have changed since it was trained


def write_file(path: str | os.PathLike[str], saved: Saved, scoring_only: bool) -> None:
    contents = describe(*saved, scoring_only)
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        container.write(file, *contents)


def read_file(path: str | os.PathLike[str]) -> Saved:
    with open(os.fspath(path), "rb") as file:
        return read(file, repr(os.fsdecode(path)))


def to_bytes(learner: Learner) -> bytes:
    """Give a learner as a file would hold it, for a pickle that has the parameters beside it."""
    file, current = io.BytesIO(), learner.given | {"perturbed": False, "n_jobs": None}
    container.write(file, *describe(learner, current, False))
    return file.getvalue()


def from_bytes(data: bytes) -> Learner:
    return read(io.BytesIO(data), "The pickled model").learner


def describe(
    learner: Learner, current: Mapping[str, Any], scoring_only: bool
) -> tuple[Header, Arrays]:
    """Copy the state between two batches, so that training can go on while it is written."""
    scoring_only = scoring_only or learner.scoring_only
    kind = "forest" if learner.settings.bagged else "tree"
    fixed, seeded = parameters.FIXED[kind], not scoring_only
    header = {
        "estimator": kind,
        "scoring_only": scoring_only,
        "parameters": parameters.write(current, fixed + parameters.FREE, seeded),
        "trained_with": parameters.write(learner.given, fixed, seeded),
        "seed": learner.settings.seed if seeded else 0,
        "classes": learner.labels.to_state(),
        "budget": {name: int(value) for name, value in asdict(learner.budget).items()},
    }

    def copy_state(_: object = None) -> Arrays:
        held = 0 if scoring_only else learner.n_held
        header.update(columns=learner.schema.to_state(), held=held, engine=None)
        if held:  # the engine is provisional, and follows from these
            rows, labels = learner.held[:held].copy(), learner.held_labels[:held].copy()
            return finished("held", {"rows": rows, "labels": labels})
        assert learner.engine
        header["engine"], arrays = write_engine(learner.engine, scoring_only)
        return arrays

    if scoring_only:
        return header, learner.read(copy_state)
    return header, learner.lock.read(lambda: False, lambda: None, copy_state)


def write_engine(engine: Engine, scoring_only: bool) -> tuple[Header, Arrays]:
    record: Header = {"position": int(engine.position), "events": len(engine.events)}
    record |= {"trees": [], "restoration": None}
    own = {
        "centre": engine.centre.copy(),
        "spread": engine.spread.copy(),
        "evidence": engine.scorer.evidence.copy(),
        "events": np.array(engine.events, np.int64),
    }
    arrays = finished("engine", own)
    if engine.restoration:
        record["restoration"], more = restoration.write(engine.restoration, scoring_only)
        arrays |= more
    for index, member in enumerate(engine.members):
        sizes, more = tree.write(member.tree, f"tree{index}", scoring_only)
        record["trees"].append(sizes)
        arrays |= more
    return record, arrays


def read(file: IO[bytes], name: str) -> Saved:
    try:
        return rebuild(*container.read(file))
    except Unreadable as error:
        raise ValueError(f"{name} {error}") from None
    except KeyError as error:
        raise ValueError(f"{name} is not a valid model: its header lacks {error}.") from None
    except (ValueError, TypeError, IndexError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{name} is not a valid model: {error}") from None


def rebuild(header: Header, stored: Arrays) -> Saved:
    require(header["estimator"] in parameters.FIXED, "its estimator is unknown")
    fixed = parameters.FIXED[header["estimator"]]
    current = parameters.read(header["parameters"], fixed + parameters.FREE)
    given = parameters.read(header["trained_with"], fixed)
    check_parameters(given)
    schema, labels = Schema.from_state(header["columns"]), Labels.from_state(header["classes"])
    settings = resolve(given, schema, labels, whole(header, "seed", 0, 2**128))
    listed = {j: len(values) for j, (values, _) in settings.noise.responses.items()}
    public = {j: len(schema.categories[j]) for j in schema.public}
    require(listed == public, "its columns and its noise disagree on the public categories")

    learner = Learner(given, schema, labels, settings, read_budget(header["budget"], settings))
    require(type(header["scoring_only"]) is bool, "scoring_only should be true or false")
    learner.scoring_only = header["scoring_only"]
    held = whole(header, "held", 0, 0 if learner.scoring_only else learner.budget.warm_up)
    require((header["engine"] is None) == (held > 0), "it needs either held rows or an engine")
    if held:
        read_held(learner, held, stored)
    else:
        learner.engine = read_engine(learner, header["engine"], stored)
    require(not stored, f"the array {next(iter(stored), '')!r} is unknown")
    return Saved(learner, current)


def read_budget(record: Any, settings: Settings) -> Budget:
    warm_up, restored = whole(record, "warm_up", 1, MOST_HELD), settings.restored
    return Budget(
        warm_up=warm_up,
        window=whole(record, "window", warm_up * restored, MOST_HELD),
        block=whole(record, "block", 8, 1024),
        components=whole(record, "components", int(restored), 1024),
        nodes=whole(record, "nodes", 3, 2**31 - 2),
        slots=whole(record, "slots", 1, 2**31 - 2),
        pool_bytes=whole(record, "pool_bytes", 0, 2**62),
    )


def read_held(learner: Learner, held: int, stored: Arrays) -> None:
    section, schema = Section(stored, "held", {}), learner.schema
    rows = section.take("rows", "float64", (held, schema.n_features), FINITE._replace(gaps=True))
    columns = list(schema.categories)
    known = are_codes(rows[:, columns], category_totals(schema)[columns])
    section.require(known, "a row has an unknown category")
    labels = section.take("labels", "int32", (held,), Range(0, learner.settings.classes - 1))
    learner.held, learner.held_labels, learner.n_held = rows, labels, held


def read_engine(learner: Learner, record: Any, stored: Arrays) -> Engine:
    settings, budget, scoring_only = learner.settings, learner.budget, learner.scoring_only
    section, position = Section(stored, "engine", {}), whole(record, "position", 1, MOST_ROWS)
    centre = section.take("centre", "float64", settings.categorical.shape, FINITE)
    spread = section.take("spread", "float64", centre.shape, Range(0, np.inf))
    shape = whole(record, "events", 0, MOST_ROWS), len(DriftEvent._fields)
    events = section.take("events", "int64", shape, Range(-MOST_ROWS, MOST_ROWS))

    require(len(record["trees"]) == settings.trees, "it has the wrong number of trees")
    members = []
    for index, sizes in enumerate(record["trees"]):
        members.append(Member.create(settings, budget, index))
        tree.read(members[-1].tree, learner.schema, sizes, stored, f"tree{index}", scoring_only)
    shared = None
    if settings.restored:
        shared = restoration.read(
            settings, budget, position, record["restoration"], stored, scoring_only
        )
    engine = Engine(settings, members, shared, centre, spread, position)
    engine.events = [DriftEvent(*event) for event in events.tolist()]
    engine.scorer.evidence = section.take("evidence", "float64", (3,), COUNT)
    return engine
