"""One tree: its nodes, leaf models and drift detectors."""

from typing import Any

import numpy as np

from ppfdt._core import Tree
from ppfdt._input.schema import MAX_CATEGORIES, Schema
from ppfdt._model_file import counters
from ppfdt._model_file.container import Arrays
from ppfdt._model_file.fields import (
    COUNT,
    FINITE,
    FLAG,
    MOST_ROWS,
    NOT_NAN,
    Field,
    Range,
    Section,
    category_totals,
    fill,
    finished,
    kept,
    snapshot,
    whole,
)

WEIGHT = Range(-1e20, 1e20)  # a logit stays finite in float32
GAIN = Range(0, 1e6)
BUCKETS = 64  # in a drift detector


class Parts(dict[str, np.ndarray]):
    """A tree's arrays, with the weights cut free of the padding that the kernels need."""

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree.node_arrays() | tree.stream_arrays())
        limits, features = tree.models.limits, len(tree.settings.categorical)
        self["limits"] = limits[:features]
        for name in ("weights", "working"):
            self[f"category_{name}"] = self[name][:, :, len(limits) :]
            self[name] = self[name][:, :, : features + 1]


NODE_FIELDS = (
    Field("left", "int32", lambda p: p["nodes"]["left"], "node"),
    Field("feature", "int32", lambda p: p["nodes"]["feature"], "feature"),
    Field("cuts", "float64", lambda p: p["nodes"]["cuts"], NOT_NAN),
    Field("missing_right", "uint8", lambda p: p["nodes"]["missing_right"], FLAG),
    Field("members", "int32", lambda p: p["members"], Range(-1, MAX_CATEGORIES - 1)),
    Field("depth", "int32", lambda p: p["growth"]["depth"], "node"),
    Field("class_counts", "float64", lambda p: p["counts"], COUNT),
    Field("majority", "int32", lambda p: p["growth"]["majority"], "class"),
    Field("since", "int64", lambda p: p["growth"]["since"], "clock"),
    Field("started", "int64", lambda p: p["growth"]["started"], "clock"),
    Field("seen", "int64", lambda p: p["growth"]["seen"], COUNT),
    Field("due", "int64", lambda p: p["growth"]["due"], Range(0, 2**63 - 1)),
    Field("checked", "int64", lambda p: p["growth"]["checked"], COUNT),
    Field("gain", "float64", lambda p: p["growth"]["gain"], GAIN),
    Field("runner_up", "float64", lambda p: p["growth"]["runner_up"], GAIN),
    Field("slot", "int32", lambda p: p["growth"]["slot"], "slot"),
    Field("first_label", "int32", lambda p: p["growth"]["first_label"], "first_label"),
    Field("centre", "float64", lambda p: p["frames"][:, 0], FINITE),
    Field("scale", "float64", lambda p: p["frames"][:, 1], Range(1e-308, 1e308)),
    Field("weights", "float32", lambda p: p["weights"], WEIGHT),
    Field("category_weights", "float32", lambda p: p["category_weights"], WEIGHT),
    Field("lead", "float32", lambda p: p["descents"]["lead"], Range(-1e6, 1e6)),
    Field("working", "float32", lambda p: p["working"], WEIGHT, scoring=False),
    Field("category_working", "float32", lambda p: p["category_working"], WEIGHT, scoring=False),
    Field("energy", "float32", lambda p: p["descents"]["energy"], COUNT, scoring=False),
    Field("steps", "float32", lambda p: p["descents"]["steps"], COUNT, scoring=False),
    Field("pending", "int32", lambda p: p["descents"]["pending"], Range(0, 2**30), scoring=False),
)
STREAM_FIELDS = (
    Field("class_totals", "float64", lambda p: p["class_totals"], COUNT),
    Field("tilt", "float32", lambda p: p["tilt"], Range(-1e3, 1e3)),
    Field("input_limits", "float32", lambda p: p["limits"], Range(0, 1e6)),
    Field("drift_rows", "float64", lambda p: p["windows"]["rows"], COUNT, scoring=False),
    Field("drift_errors", "float64", lambda p: p["windows"]["errors"], COUNT, scoring=False),
    Field("drift_starts", "int64", lambda p: p["windows"]["starts"], "clock", scoring=False),
    Field("drift_full", "int32", lambda p: p["windows"]["full"], "bucket", scoring=False),
)


def write(tree: Tree, prefix: str, scoring_only: bool) -> tuple[dict[str, int], Arrays]:
    parts = Parts(tree)
    arrays = snapshot(kept(NODE_FIELDS, scoring_only), parts, tree.n_nodes)
    arrays["members"][parts["nodes"]["categorical"][: tree.n_nodes] == 0] = -1
    arrays |= snapshot(kept(STREAM_FIELDS, scoring_only), parts)
    if not scoring_only:
        unused = np.arange(BUCKETS) > arrays["drift_full"][:, None]
        arrays["drift_rows"][unused] = arrays["drift_errors"][unused] = 0
        arrays["drift_starts"][arrays["drift_rows"] == 0] = 0
        arrays |= counters.write(tree)
    slots = 0 if scoring_only else tree.n_slots
    return {"nodes": tree.n_nodes, "slots": slots, "clock": tree.clock}, finished(prefix, arrays)


def read(
    tree: Tree, schema: Schema, record: Any, stored: Arrays, prefix: str, scoring_only: bool
) -> None:
    """Fill a tree that has no node yet."""
    nodes = whole(record, "nodes", 1, tree.max_nodes)
    slots = whole(record, "slots", 0, 0 if scoring_only else tree.max_slots)
    clock, classes = whole(record, "clock", 0, MOST_ROWS), tree.settings.classes
    ranges = {
        "node": Range(0, nodes - 1),
        "feature": Range(0, schema.n_features - 1),
        "class": Range(0, classes - 1),
        "first_label": Range(-2, classes - 1),
        "clock": Range(0, clock),
        "slot": Range(-1, (tree.max_slots if scoring_only else slots) - 1),
        "bucket": Range(0, BUCKETS - 1),
    }
    section, blank = Section(stored, prefix, ranges), Parts(tree)
    per_node, per_stream = kept(NODE_FIELDS, scoring_only), kept(STREAM_FIELDS, scoring_only)
    arrays = section.take_all(per_node, blank, nodes) | section.take_all(per_stream, blank)
    is_split = check_shape(section, arrays)
    by_category = is_split & tree.settings.categorical[arrays["feature"]]
    check_categories(section, arrays, schema, by_category)
    totals = arrays["class_totals"]  # balanced weights divide by these
    section.require((totals == 0) | (totals > 1e-9), "a class has a sliver of a row")
    counting = np.flatnonzero(arrays["slot"] >= 0)
    section.require(~is_split[counting], "a split has counters")
    section.require(len(np.unique(arrays["slot"][counting])) == len(counting), "a slot is shared")
    if not scoring_only:
        section.require(arrays["drift_errors"] <= arrays["drift_rows"], "errors outnumber rows")
        counters.read(tree, schema, section, slots, counting, arrays["slot"][counting])

    tree.reserve(nodes, 0)
    parts = Parts(tree)
    fill([*per_node, *per_stream], parts, arrays)
    parts["nodes"]["categorical"][:nodes] = by_category
    tree.n_nodes, tree.n_counting, tree.clock = nodes, len(counting), clock


def check_shape(section: Section, arrays: Arrays) -> np.ndarray:
    """Prove that the nodes form one binary tree in which every walk ends. Marks the splits."""
    left, depth = arrays["left"].astype(np.int64), arrays["depth"]
    own = np.arange(len(left))
    is_split = left != own
    section.require(left >= own, "a node comes before its parent")
    children = np.concatenate([left[is_split], left[is_split] + 1])
    section.require(np.array_equal(np.sort(children), own[1:]), "the nodes do not form a tree")
    section.require(depth[0] == 0, "the root has a depth")
    section.require(depth[children] == np.tile(depth[is_split], 2) + 1, "a depth is wrong")
    # Walks take further steps at a leaf, and rely on its sending every value to itself.
    stays = (arrays["cuts"] == np.inf).all(axis=1) & (arrays["missing_right"] == 0)
    section.require(is_split | stays, "a leaf has a cut")
    return is_split


def check_categories(
    section: Section, arrays: Arrays, schema: Schema, by_category: np.ndarray
) -> None:
    totals = np.where(by_category, category_totals(schema)[arrays["feature"]], 0)
    section.require(arrays["members"] < totals[:, None], "a split lists an unknown category")
    columns = list(schema.categories)
    as_they_are = (arrays["centre"][:, columns] == 0) & (arrays["scale"][:, columns] == 1)
    section.require(as_they_are, "a categorical feature is rescaled")
    section.require(arrays["input_limits"][columns] == 0, "a category is used as a number")
