"""The graph's inputs, and how they become the matrix of numbers and codes that a model reads."""

from typing import Any

import numpy as np
from onnx import ValueInfoProto, numpy_helper

from ppfdt._input.categories import Unnamed, is_text, named
from ppfdt._input.schema import MAX_CATEGORIES, Schema
from ppfdt._input.union import Recoding
from ppfdt.integrations.onnx._graph import DOUBLE, INT64, STRING, Graph, tensor

ML_DOMAIN = "ai.onnx.ml"
MISSING = MAX_CATEGORIES  # above every code, so that a Min sends it to the place for rare ones
LARGEST = np.finfo(np.float64).max


def input_columns(schema: Schema) -> dict[str, list[int]]:
    """Give the features that each input holds. An input that would hold none does not exist."""
    text = {j for j, values in schema.categories.items() if not all(map(fits_a_double, values))}
    columns = {"X": [j for j in range(schema.n_features) if j not in text], "text": sorted(text)}
    return {name: own for name, own in columns.items() if own}


def fits_a_double(value: Any) -> bool:
    return value in (None, Unnamed.NUMBER) or not (is_text(value) or abs(value) > 2**53)


def declare(schema: Schema) -> list[ValueInfoProto]:
    return [
        tensor(name, DOUBLE if name == "X" else STRING, ["rows", len(columns)])
        for name, columns in input_columns(schema).items()
    ]


def encode(g: Graph, schema: Schema) -> str:
    """Give the numeric features, and after them the codes of the categorical ones."""
    inputs, numbers = input_columns(schema), "X"
    for code in sorted(schema.notation.codes) if "X" in inputs else ():  # each means a gap
        numbers = g("Where", g("Equal", numbers, code), np.nan, numbers)
    if not schema.categories:
        return numbers
    numeric = [at for at, j in enumerate(inputs.get("X", [])) if j not in schema.categories]
    source = {j: (name, at) for name, own in inputs.items() for at, j in enumerate(own)}
    parts = [g("Gather", numbers, numeric, axis=1)] if numeric else []
    for j in sorted(schema.categories):
        name, at = source[j]
        codes = look_up(g, g("Gather", name, [at], axis=1), schema, j, text=name == "text")
        parts.append(g("Cast", codes, to=DOUBLE))
    return g("Concat", *parts, axis=1)


def places_of(schema: Schema) -> np.ndarray:
    """Give each feature's place in what `encode` gives."""
    return np.argsort(np.argsort(schema.categorical, kind="stable"))


def recode(g: Graph, matrix: str, union: Schema, own: Schema, recoding: Recoding) -> str:
    """Turn what `encode` gives for a union into what it would give for one of its models."""
    if own is union:
        return matrix
    places = places_of(union)[recoding.columns]
    numeric = places[~np.array(own.categorical)]
    parts = [g("Gather", matrix, numeric, axis=1)] if len(numeric) else []
    if unmet := list(recoding.lookups.keys() - own.categories.keys()):  # they stay missing
        is_unmet = np.isin(numeric, places[unmet])
        parts = [g("Where", is_unmet, np.nan, *parts)]
    for j in sorted(own.categories):
        keys, codes = recoding.lookups[j]
        whole = np.nan_to_num(codes, nan=MISSING).astype(np.int64)
        found = translate(g, g("Gather", matrix, [places[j]], axis=1), keys, whole[:-1], whole[-1])
        parts.append(g("Cast", found, to=DOUBLE))
    return g("Concat", *parts, axis=1)


def look_up(g: Graph, column: str, schema: Schema, j: int, text: bool) -> str:
    code_of = {value: code for code, value in named(schema.categories[j]).items()}
    # A public list may give missing values a code, and a union's list may be longer than any one.
    missing = code_of.pop(None, max(MISSING, len(schema.categories[j])))
    keys = np.array([*map(str, code_of)], object) if text else np.array([*code_of], np.float64)
    if len(set(keys)) < len(keys):
        raise ValueError(f"Two categories of {schema.column_label(j)} are the same as text.")
    return translate(g, column, keys, np.array([*code_of.values()]), missing)


def translate(g: Graph, column: str, keys: np.ndarray, codes: np.ndarray, otherwise: int) -> str:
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
    """Some encoded rows inside the graph, in the forms that the trees and the mixture read."""

    def __init__(
        self, g: Graph, matrix: str, categorical: np.ndarray, bounds: tuple[np.ndarray, ...] | None
    ) -> None:
        self.numeric, self.coded = np.flatnonzero(~categorical), np.flatnonzero(categorical)
        self.order = np.concatenate([self.numeric, self.coded])
        self.count = g("Shape", matrix, end=1)
        self.missing = g("IsNaN", matrix)
        low, high = (end[self.order] for end in bounds) if bounds else (-np.inf, np.inf)
        # Where a value is missing this holds anything, so each reader must replace it.
        self.values = g.clip(matrix, np.maximum(low, -LARGEST), np.minimum(high, LARGEST))
        if len(self.coded):
            codes = g("Slice", matrix, [len(self.numeric)], [len(self.order)], [1])
            self.codes = g("Cast", codes, to=INT64)
