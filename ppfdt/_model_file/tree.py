"""Store what one tree predicts with: its nodes, their class counts and their linear models."""

from typing import Any

import numpy as np

from ppfdt._input.schema import MAX_CATEGORIES, Schema
from ppfdt._kernels.arrays import resized
from ppfdt._model_file import fields
from ppfdt._model_file.fields import (
    COUNT,
    FINITE,
    FLAG,
    NOT_NAN,
    Field,
    Range,
    Section,
    read_integer,
)
from ppfdt._output.container import Arrays, Header
from ppfdt._tree.growth import VERDICTS
from ppfdt._tree.predictor import TreePredictor
from ppfdt._tree.weights import indicator_part, numeric_part, square_part, unnamed_effects

WEIGHT = Range(-1e20, 1e20)  # a logit stays finite in float32
GAIN = Range(0, 1e6)


NODE_FIELDS = (
    Field("left", "int32", lambda tree: tree.nodes["left"], "node"),
    Field("feature", "int32", lambda tree: tree.nodes["feature"], "feature"),
    Field("cuts", "float64", lambda tree: tree.nodes["cuts"], NOT_NAN),
    Field("missing_right", "uint8", lambda tree: tree.nodes["missing_right"], FLAG),
    Field("members", "int32", lambda tree: tree.members, Range(-1, MAX_CATEGORIES - 1)),
    Field("class_counts", "float64", lambda tree: tree.counts, COUNT),
    Field("majority", "int32", lambda tree: tree.nodes["majority"], "label"),
    Field("uses_model", "uint8", lambda tree: tree.nodes["uses_model"], "model"),
    Field("centre", "float64", lambda tree: tree.scalings[:, 0], FINITE),
    Field("scale", "float64", lambda tree: tree.scalings[:, 1], Range(1e-308, 1e308)),
    Field("weights", "float32", lambda tree: numeric_part(tree.weights, tree), WEIGHT),
    Field("category_weights", "float32", lambda tree: indicator_part(tree.weights, tree), WEIGHT),
    Field("square_weights", "float32", lambda tree: square_part(tree.weights, tree), WEIGHT),
    Field("depth", "int32", lambda tree: tree.history["depth"], "node"),
    Field("since", "int64", lambda tree: tree.history["since"], "clock"),
    Field("gain", "float64", lambda tree: tree.history["gain"], GAIN),
    Field("verdict", "uint8", lambda tree: tree.history["verdict"], Range(0, len(VERDICTS) - 1)),
)
TREE_FIELDS = (
    Field(
        "input_limits", "float32", lambda tree: tree.limits[: tree.scalings.shape[2]], Range(0, 1e6)
    ),
    Field("class_weights", "float64", lambda tree: tree.class_weights, Range(0, 1e30)),
    Field("bias", "float32", lambda tree: tree.bias, Range(-1e4, 1e4)),
)


def write(tree: TreePredictor, schema: Schema, prefix: str) -> tuple[Header, Arrays]:
    arrays = fields.snapshot(NODE_FIELDS + TREE_FIELDS, tree.arrays())
    arrays["members"][tree.arrays().nodes["categorical"] == 0] = -1
    sizes = {"nodes": tree.n_nodes, "clock": tree.clock, "places": tree.n_effect_rows}
    arrays["effects"] = tree.arrays().effects.copy()
    arrays["effects"][unnamed_effects(schema, tree.n_effect_rows, tree.max_effect_rows)] = 0
    return sizes, fields.in_section(prefix, arrays)


def read(
    tree: TreePredictor, schema: Schema, record: Any, stored: Arrays, prefix: str, most_nodes: int
) -> None:
    """Fill a tree that has no node yet."""
    nodes = read_integer(record, "nodes", 1, most_nodes)
    clock = read_integer(record, "clock", 0, 2**53)
    section = Section(
        stored,
        prefix,
        node=Range(0, nodes - 1),
        feature=Range(0, tree.features - 1),
        label=Range(0, tree.classes - 1),
        clock=Range(0, clock),
        model=Range(0, tree.linear),
    )
    arrays = section.take_all(NODE_FIELDS, tree.arrays(), nodes)
    arrays |= section.take_all(TREE_FIELDS, tree.arrays())
    is_split = check_structure(section, arrays)
    by_category = is_split & np.array(schema.categorical)[arrays["feature"]]
    check_categories(section, arrays, schema, by_category)
    weights = arrays["class_weights"]
    section.require(weights.max() > 0 and weights[weights > 0].min() > 1e-30, "no class has weight")

    tree.bind({name: resized(array, nodes) for name, array in tree.node_arrays().items()})
    tree.n_nodes = nodes
    tree.clock = clock
    n_effects = read_integer(record, "places", 0, tree.max_effect_rows)  # of rare categories
    shape = n_effects, *tree.arrays().effects.shape[1:]
    tree.bind_effects(section.take("effects", "float32", shape, WEIGHT), n_effects)
    fields.fill(NODE_FIELDS + TREE_FIELDS, tree.arrays(), arrays)
    tree.arrays().nodes["categorical"] = by_category


def check_structure(section: Section, arrays: Arrays) -> np.ndarray:
    """Prove that the nodes form one binary tree in which every walk ends. Marks the splits."""
    left = arrays["left"].astype(np.int64)
    depth = arrays["depth"]
    indices = np.arange(len(left))
    is_split = left != indices
    section.require(left >= indices, "a node comes before its parent")
    children = np.concatenate([left[is_split], left[is_split] + 1])
    section.require(np.array_equal(np.sort(children), indices[1:]), "the nodes do not form a tree")
    section.require(depth[0] == 0, "the root has a depth")
    section.require(depth[children] == np.tile(depth[is_split], 2) + 1, "a depth is wrong")
    # Walks take further steps at a leaf, and rely on its sending every value to itself.
    stays = (arrays["cuts"] == np.inf).all(axis=1) & (arrays["missing_right"] == 0)
    section.require(is_split | stays, "a leaf has a cut")
    return is_split


def check_categories(
    section: Section, arrays: Arrays, schema: Schema, by_category: np.ndarray
) -> None:
    """Check that codes, which the core uses as indices, are known and are never rescaled."""
    totals = np.where(by_category, fields.category_totals(schema)[arrays["feature"]], 0)
    section.require(arrays["members"] < totals[:, None], "a split lists an unknown category")
    columns = list(schema.categories)
    is_unscaled = (arrays["centre"][:, columns] == 0) & (arrays["scale"][:, columns] == 1)
    section.require(is_unscaled, "a categorical feature is rescaled")
    section.require(arrays["input_limits"][columns] == 0, "a category is used as a number")
