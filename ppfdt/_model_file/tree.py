"""One tree, as it predicts."""

from typing import Any

import numpy as np

from ppfdt._input.schema import MAX_CATEGORIES, Schema
from ppfdt._kernels.arrays import resized
from ppfdt._model_file import fields
from ppfdt._model_file.fields import COUNT, FINITE, FLAG, NOT_NAN, Field, Range, Section, whole
from ppfdt._output.container import Arrays, Header
from ppfdt._tree.growth import VERDICTS
from ppfdt._tree.predictor import TreePredictor
from ppfdt._tree.weights import indicator_part, numeric_part, square_part, unnamed_places

WEIGHT = Range(-1e20, 1e20)  # a logit stays finite in float32
GAIN = Range(0, 1e6)


NODE_FIELDS = (
    Field("left", "int32", lambda t: t.nodes["left"], "node"),
    Field("feature", "int32", lambda t: t.nodes["feature"], "feature"),
    Field("cuts", "float64", lambda t: t.nodes["cuts"], NOT_NAN),
    Field("missing_right", "uint8", lambda t: t.nodes["missing_right"], FLAG),
    Field("members", "int32", lambda t: t.members, Range(-1, MAX_CATEGORIES - 1)),
    Field("class_counts", "float64", lambda t: t.counts, COUNT),
    Field("majority", "int32", lambda t: t.nodes["majority"], "label"),
    Field("uses_model", "uint8", lambda t: t.nodes["uses_model"], "model"),
    Field("centre", "float64", lambda t: t.scalings[:, 0], FINITE),
    Field("scale", "float64", lambda t: t.scalings[:, 1], Range(1e-308, 1e308)),
    Field("weights", "float32", lambda t: numeric_part(t.weights, t), WEIGHT),
    Field("category_weights", "float32", lambda t: indicator_part(t.weights, t), WEIGHT),
    Field("square_weights", "float32", lambda t: square_part(t.weights, t), WEIGHT),
    Field("depth", "int32", lambda t: t.history["depth"], "node"),
    Field("since", "int64", lambda t: t.history["since"], "clock"),
    Field("gain", "float64", lambda t: t.history["gain"], GAIN),
    Field("verdict", "uint8", lambda t: t.history["verdict"], Range(0, len(VERDICTS) - 1)),
)
TREE_FIELDS = (
    Field("input_limits", "float32", lambda t: t.limits[: t.scalings.shape[2]], Range(0, 1e6)),
    Field("class_weights", "float64", lambda t: t.class_weights, Range(0, 1e30)),
    Field("bias", "float32", lambda t: t.bias, Range(-1e4, 1e4)),
)


def write(tree: TreePredictor, schema: Schema, prefix: str) -> tuple[Header, Arrays]:
    arrays = fields.snapshot(NODE_FIELDS + TREE_FIELDS, tree.arrays())
    arrays["members"][tree.arrays().nodes["categorical"] == 0] = -1
    sizes = {"nodes": tree.n_nodes, "clock": tree.clock, "places": tree.n_places}
    arrays["effects"] = tree.arrays().effects.copy()
    arrays["effects"][unnamed_places(schema, tree.n_places, tree.most_places)] = 0
    return sizes, fields.finished(prefix, arrays)


def read(
    tree: TreePredictor, schema: Schema, record: Any, stored: Arrays, prefix: str, most_nodes: int
) -> None:
    """Fill a tree that has no node yet."""
    nodes, clock = whole(record, "nodes", 1, most_nodes), whole(record, "clock", 0, 2**53)
    section = Section(
        stored, prefix, node=Range(0, nodes - 1), feature=Range(0, tree.features - 1),
        label=Range(0, tree.classes - 1), clock=Range(0, clock), model=Range(0, tree.linear),
    )  # fmt: skip
    arrays = section.take_all(NODE_FIELDS, tree.arrays(), nodes)
    arrays |= section.take_all(TREE_FIELDS, tree.arrays())
    by_category = check_shape(section, arrays) & np.array(schema.categorical)[arrays["feature"]]
    check_categories(section, arrays, schema, by_category)
    weights = arrays["class_weights"]
    section.require(weights.max() > 0 and weights[weights > 0].min() > 1e-30, "no class has weight")

    tree.bind({name: resized(array, nodes) for name, array in tree.node_arrays().items()})
    tree.n_nodes, tree.clock, places = nodes, clock, whole(record, "places", 0, tree.most_places)
    shape = places, *tree.arrays().effects.shape[1:]
    tree.bind_effects(section.take("effects", "float32", shape, WEIGHT), places)
    fields.fill(NODE_FIELDS + TREE_FIELDS, tree.arrays(), arrays)
    tree.arrays().nodes["categorical"] = by_category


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
    totals = np.where(by_category, fields.category_totals(schema)[arrays["feature"]], 0)
    section.require(arrays["members"] < totals[:, None], "a split lists an unknown category")
    columns = list(schema.categories)
    as_they_are = (arrays["centre"][:, columns] == 0) & (arrays["scale"][:, columns] == 1)
    section.require(as_they_are, "a categorical feature is rescaled")
    section.require(arrays["input_limits"][columns] == 0, "a category is used as a number")
