"""Store a whole model: its parameters, and then one learner or a committee of them."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import MAX_TREES, check_parameters
from ppfdt._model_file import learner, mixing, parameters, v2
from ppfdt._model_file.fields import MAX_ROWS, read_integer
from ppfdt._output.container import MODEL_FILE, Arrays, Header, require
from ppfdt._owners.committee import Committee, Model
from ppfdt._scoring.decision import check_threshold
from ppfdt._scoring.pool import Pool, Scorer

Contents = tuple[Header, Arrays]  # of a file


class Saved(NamedTuple):
    """What a model file holds."""

    learner: Model
    parameters: dict[str, Any]  # the estimator's, which may have changed since it was trained


def to_bytes(model: Model, scoring_only: bool = False, version: int = MODEL_FILE.version) -> bytes:
    """Give a model as a file would hold it, for a pickle that has the parameters beside it."""
    contents = model.read(lambda scorer: contents_of(model, scorer, None, scoring_only, version))
    return MODEL_FILE.to_bytes(*contents, version)


def from_bytes(data: bytes) -> Model:
    """Read what `to_bytes` gave, in this release or an earlier one."""
    with MODEL_FILE.blamed("The pickled model"):
        return rebuild(*MODEL_FILE.read(io.BytesIO(data))).learner


def scoring_copy(model: Model) -> Model:
    """Give what loading a file for scoring only would."""
    return from_bytes(to_bytes(model, scoring_only=True))


def contents_of(
    model: Model,
    scorer: Scorer,
    current: Mapping[str, Any] | None,
    scoring_only: bool,
    version: int = MODEL_FILE.version,
) -> Contents:
    """Copy a model, within its `read`. `current` are its estimator's parameters, if it has one."""
    current = current or {**model.given, "perturbed": False, "n_jobs": None}
    scoring_only = scoring_only or model.scoring_only
    kind = "forest" if "n_estimators" in model.given else "tree"
    fixed = parameters.FIXED[kind]
    seeded = not scoring_only
    header = {
        "estimator": kind,
        "scoring_only": scoring_only,
        "parameters": parameters.write(current, fixed + parameters.FREE, seeded),
        "trained_with": parameters.write(model.given, fixed, seeded),
    }
    if isinstance(scorer, Pool):
        assert isinstance(model, Committee)
        record, arrays = write_committee(model, scorer, scoring_only, version)
    else:
        assert isinstance(model, Learner)
        record, arrays = learner.write(model, scorer, scoring_only)
    return header | record, arrays


def write_committee(
    committee: Committee, pool: Pool, scoring_only: bool, version: int
) -> tuple[Header, Arrays]:
    """Each member is a model file of its own, held as an array of bytes."""
    members = [{"latest": int(rows)} for rows in committee.latest]
    header: Header = {"members": members, "is_full": committee.is_full and not scoring_only}
    header["mixing"], arrays = mixing.write(pool.mixing)
    for index, (member, expert) in enumerate(zip(committee.members, pool.experts, strict=True)):
        contents = contents_of(member, expert.predictor, None, scoring_only)
        arrays[f"member{index}"] = np.frombuffer(MODEL_FILE.to_bytes(*contents, version), np.uint8)
    return header, arrays


def rebuild(version: int, header: Header, stored: Arrays) -> Saved:
    """Check a file's contents, and make the model that they describe."""
    require(header["estimator"] in parameters.FIXED, "its estimator is unknown")
    require(type(header["scoring_only"]) is bool, "scoring_only should be true or false")
    fixed = parameters.FIXED[header["estimator"]]
    current = parameters.read(header["parameters"], fixed + parameters.FREE)
    given = parameters.read(header["trained_with"], fixed)
    if version <= 2:
        v2.upgrade_parameters(current)
        v2.upgrade_parameters(given)
    check_parameters(given)
    check_threshold(current["decision_threshold"])
    if version > 1 and "members" in header:
        return Saved(read_committee(header, stored, given), current)
    return Saved(learner.read(version, header, stored, given), current)


def read_committee(header: Header, stored: Arrays, given: dict[str, Any]) -> Committee:
    latest = [read_integer(record, "latest", 1, MAX_ROWS) for record in header["members"]]
    names = [f"member{index}" for index in range(len(latest))]
    require(0 < len(names) <= MAX_TREES and set(names) <= set(stored), "its members are miscounted")
    require(type(header["is_full"]) is bool, "is_full should be true or false")
    members = []
    for name in names:
        file = io.BytesIO(stored.pop(name).tobytes())
        version, member_header, member_arrays = MODEL_FILE.read(file)
        require("members" not in member_header, "a member has members")
        member = rebuild(version, member_header, member_arrays).learner
        assert isinstance(member, Learner)
        require(member.predictor, "a member has no predictor")
        members.append(member)
    committee = Committee(given, members, latest, header["scoring_only"], header["is_full"])
    committee.check()
    sizes = len(members), len(committee.labels.classes), committee.schema.n_features
    committee.build_pool(mixing.read(header["mixing"], stored, *sizes))
    require(not stored, f"the array {next(iter(stored), '')!r} is unknown")
    return committee
