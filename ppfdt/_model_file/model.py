"""A whole model: its parameters, and then one learner or a committee of them."""

import io
import os
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from ppfdt._model_file import container, learner, mixing, parameters
from ppfdt._model_file.container import Arrays, Header, Unreadable, require
from ppfdt._model_file.fields import MOST_ROWS, whole
from ppfdt._output.atomic import atomic_write
from ppfdt._scoring.pool import Pool
from ppfdt._stream.committee import Committee, Model
from ppfdt._stream.learner import Learner
from ppfdt._stream.settings import MAX_TREES, check_parameters


class Saved(NamedTuple):
    learner: Model
    parameters: dict[str, Any]  # the estimator's, which may have changed since it was trained


def write_file(path: str | os.PathLike[str], saved: Saved, scoring_only: bool) -> None:
    contents = describe(*saved, scoring_only)
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        container.write(file, *contents)


def read_file(path: str | os.PathLike[str]) -> Saved:
    with open(os.fspath(path), "rb") as file:
        return read(file, repr(os.fsdecode(path)))


def to_bytes(model: Model, scoring_only: bool = False) -> bytes:
    """Give a model as a file would hold it, for a pickle that has the parameters beside it."""
    file, current = io.BytesIO(), {**model.given} | {"perturbed": False, "n_jobs": None}
    container.write(file, *describe(model, current, scoring_only))
    return file.getvalue()


def from_bytes(data: bytes) -> Model:
    return read(io.BytesIO(data), "The pickled model").learner


def describe(model: Model, current: Mapping[str, Any], scoring_only: bool) -> tuple[Header, Arrays]:
    scoring_only = scoring_only or model.scoring_only
    kind = "forest" if "n_estimators" in model.given else "tree"
    fixed, seeded = parameters.FIXED[kind], not scoring_only
    header = {
        "estimator": kind,
        "scoring_only": scoring_only,
        "parameters": parameters.write(current, fixed + parameters.FREE, seeded),
        "trained_with": parameters.write(model.given, fixed, seeded),
    }
    if isinstance(model, Learner):
        own, arrays = learner.write(model, scoring_only)
    else:
        own, arrays = model.read(lambda pool: write_committee(model, pool, scoring_only))
    return header | own, arrays


def write_committee(committee: Committee, pool: Pool, scoring_only: bool) -> tuple[Header, Arrays]:
    """Each member is a model file of its own, held as an array of bytes."""
    files = [np.frombuffer(to_bytes(each, scoring_only), np.uint8) for each in committee.members]
    members = [{"latest": int(rows)} for rows in committee.latest]
    header: Header = {"members": members, "is_full": committee.is_full and not scoring_only}
    header["mixing"], arrays = mixing.write(pool.mixing)
    return header, arrays | {f"member{index}": file for index, file in enumerate(files)}


def read(file: IO[bytes], name: str) -> Saved:
    try:
        return rebuild(*container.read(file))
    except Unreadable as error:
        raise ValueError(f"{name} {error}") from None
    except KeyError as error:
        raise ValueError(f"{name} is not a valid model: its header lacks {error}.") from None
    except (ValueError, TypeError, IndexError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{name} is not a valid model: {error}") from None


def rebuild(version: int, header: Header, stored: Arrays) -> Saved:
    require(header["estimator"] in parameters.FIXED, "its estimator is unknown")
    require(type(header["scoring_only"]) is bool, "scoring_only should be true or false")
    fixed = parameters.FIXED[header["estimator"]]
    current = parameters.read(header["parameters"], fixed + parameters.FREE)
    given = parameters.read(header["trained_with"], fixed)
    check_parameters(given)
    if version > 1 and "members" in header:
        return Saved(read_committee(header, stored, given), current)
    return Saved(learner.read(version, header, stored, given), current)


def read_committee(header: Header, stored: Arrays, given: dict[str, Any]) -> Committee:
    latest = [whole(record, "latest", 1, MOST_ROWS) for record in header["members"]]
    names, members = [f"member{index}" for index in range(len(latest))], []
    require(0 < len(names) <= MAX_TREES and set(names) <= set(stored), "its members are miscounted")
    require(type(header["is_full"]) is bool, "is_full should be true or false")
    for name in names:
        contents = container.read(io.BytesIO(stored.pop(name).tobytes()))
        require("members" not in contents[1], "a member has members")
        member = rebuild(*contents).learner
        assert isinstance(member, Learner)
        require(member.predictor, "a member has no predictor")
        members.append(member)
    committee = Committee(given, members, latest, header["scoring_only"], header["is_full"])
    committee.check()
    sizes = len(members), len(committee.labels.classes), committee.schema.n_features
    committee.convene(mixing.read(header["mixing"], stored, *sizes))
    require(not stored, f"the array {next(iter(stored), '')!r} is unknown")
    return committee
