"""The graph's inputs, and how they become the matrix of numbers and codes that a model reads."""

from typing import Any

import numpy as np
from onnx import ValueInfoProto, numpy_helper

from ppfdt._input.categories import Unnamed, is_text, named
from ppfdt._input.schema import MAX_CATEGORIES, Schema
from ppfdt._input.union import Recoding
from ppfdt.integrations.onnx._graph import DOUBLE, INT64, STRING, Graph, tensor

ML_DOMAIN = "ai.onnx.ml"
MISSING = MAX_CATEGORIES  # above every code, so that a Min gives it the index of the rare ones
LARGEST = np.finfo(np.float64).max


def input_columns(schema: Schema) -> dict[str, list[int]]:
    """Give the features that each input holds. An input that would hold none does not exist."""
    text = {j for j, values in schema.categories.items() if not all(map(fits_a_double, values))}
    columns = {"X": [j for j in range(schema.n_features) if j not in text], "text": sorted(text)}
    return {name: features for name, features in columns.items() if features}


def fits_a_double(value: Any) -> bool:
    """Tell whether a category can be passed exactly in the input of numbers."""
    return value in (None, Unnamed.NUMBER) or not (is_text(value) or abs(value) > 2**53)


def declare(schema: Schema) -> list[ValueInfoProto]:
    return [
        tensor(name, DOUBLE if name == "X" else STRING, ["rows", len(columns)])
        for name, columns in input_columns(schema).items()
    ]


def encode(g: Graph, schema: Schema) -> str:
    """Give the numeric features, and after them the codes of the categorical ones."""
    inputs = input_columns(schema)
    numbers = "X"
    if "X" in inputs:
        for missing_code in sorted(schema.notation.codes):  # such as -999
            numbers = g("Where", g("Equal", numbers, missing_code), np.nan, numbers)
    if not schema.categories:
        return numbers
    sources = {}  # for each feature: its input, and its position there
    for name, features in inputs.items():
        for position, j in enumerate(features):
            sources[j] = name, position
    numeric = [position for j, (_, position) in sources.items() if j not in schema.categories]
    parts = [g("Gather", numbers, numeric, axis=1)] if numeric else []
    for j in sorted(schema.categories):
        name, position = sources[j]
        column = g("Gather", name, [position], axis=1)
        codes = category_codes(g, column, schema, j, text=name == "text")
        parts.append(g("Cast", codes, to=DOUBLE))
    return g("Concat", *parts, axis=1)


def encoded_positions(schema: Schema) -> np.ndarray:
    """Give each feature's position in what `encode` gives."""
    return np.argsort(np.argsort(schema.categorical, kind="stable"))


def recode(g: Graph, matrix: str, union: Schema, member: Schema, recoding: Recoding) -> str:
    """Turn what `encode` gives for a merged model into what it would give for one member."""
    if member is union:
        return matrix
    positions = encoded_positions(union)[recoding.columns]
    numeric = positions[~np.array(member.categorical)]
    parts = [g("Gather", matrix, numeric, axis=1)] if len(numeric) else []
    # A categorical column in which this member has met no value is missing to it.
    unmet = list(recoding.lookups.keys() - member.categories.keys())
    if unmet:
        is_unmet = np.isin(numeric, positions[unmet])
        parts = [g("Where", is_unmet, np.nan, *parts)]
    for j in sorted(member.categories):
        union_codes, member_codes = recoding.lookups[j]
        member_codes = np.nan_to_num(member_codes, nan=MISSING).astype(np.int64)
        column = g("Gather", matrix, [positions[j]], axis=1)
        codes = translate(g, column, union_codes, member_codes[:-1], otherwise=member_codes[-1])
        parts.append(g("Cast", codes, to=DOUBLE))
    return g("Concat", *parts, axis=1)


def category_codes(g: Graph, column: str, schema: Schema, j: int, text: bool) -> str:
    """Turn the values of feature j into codes. An unknown category counts as missing."""
    code_of = {value: code for code, value in named(schema.categories[j]).items()}
    # A public list may give missing values a code, and a union's list may be longer than any one.
    missing = code_of.pop(None, max(MISSING, len(schema.categories[j])))
    keys = np.array([*map(str, code_of)], object) if text else np.array([*code_of], np.float64)
    if len(set(keys)) < len(keys):
        raise ValueError(f"Two categories of {schema.column_label(j)} are the same as text.")
    return translate(g, column, keys, np.array([*code_of.values()]), missing)


def translate(g: Graph, column: str, keys: np.ndarray, codes: np.ndarray, otherwise: int) -> str:
    """Replace each of the `keys` by its code, and any other value by `otherwise`."""
    default = numpy_helper.from_array(np.array([otherwise]))
    if not len(keys):
        return g("ConstantOfShape", g("Shape", column), value=default)
    return g(
        "LabelEncoder",
        column,
        domain=ML_DOMAIN,
        keys_tensor=numpy_helper.from_array(keys),
        values_tensor=numpy_helper.from_array(codes),
        default_tensor=default,
    )


class Chunk:
    """Some encoded rows inside the graph, in the forms that the trees and the mixtures read.

    `values` and `missing` are [row][column], and `order` gives each column's feature: the `numeric`
    ones, then the `coded`. `codes` has the latter as integers, and `count` is the shape [rows].
    """

    def __init__(
        self, g: Graph, matrix: str, categorical: np.ndarray, bounds: tuple[np.ndarray, ...] | None
    ) -> None:
        self.numeric = np.flatnonzero(~categorical)
        self.coded = np.flatnonzero(categorical)
        self.order = np.concatenate([self.numeric, self.coded])
        self.count = g("Shape", matrix, end=1)
        self.missing = g("IsNaN", matrix)
        low, high = (end[self.order] for end in bounds) if bounds else (-np.inf, np.inf)
        # Where a value is missing this holds anything, so each reader must replace it.
        self.values = g.clip(matrix, np.maximum(low, -LARGEST), np.minimum(high, LARGEST))
        if len(self.coded):
            codes = g("Slice", matrix, [len(self.numeric)], [len(self.order)], [1])
            self.codes = g("Cast", codes, to=INT64)
