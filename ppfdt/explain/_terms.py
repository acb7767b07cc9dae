"""Split the log odds of a leaf's linear model among the features."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ppfdt._input.categories import named
from ppfdt._tree.predictor import TreeArrays
from ppfdt._tree.weights import indicator_part, square_part
from ppfdt.explain._rules import feature_key
from ppfdt.explain._view import View


@dataclass(frozen=True)
class Term:
    """What one feature adds to the log odds."""

    feature: str | int | None  # None is the intercept
    log_odds: float


def ranking(values: Any) -> list[int]:
    return np.argsort(np.negative(values), kind="stable").tolist()


def linear_terms(
    tree: TreeArrays, view: View, path: list[int], values: np.ndarray, first: int, second: int
) -> list[Term]:
    """Compare two classes at the end of a path. The intercept comes last."""
    limits, width = tree.limits, len(values)
    leaf = path[-1]
    weights = tree.weights[leaf, first].astype(np.float64) - tree.weights[leaf, second]
    intercept = weights[width] + tree.bias[first] - tree.bias[second]
    centre, scale = tree.scalings[leaf]
    with np.errstate(over="ignore"):
        inputs = np.clip((values - centre) * scale, -limits[:width], limits[:width])
    inputs = np.nan_to_num(inputs)
    terms = weights[:width] * inputs
    if (curves := square_part(weights, tree)).size:
        curves = curves * (limits[:width] > 0) / 2
        terms, intercept = terms + curves * inputs**2, intercept - curves.sum()

    categorical = sorted(view.schema.categories)
    for k, j in enumerate(categorical):
        own = indicator_part(weights, tree).reshape(len(categorical), -1)[k]
        last = len(own) - 1  # the weight that rare categories and gaps share
        weight = own[int(np.fmin(values[j], last))]
        # What every category that reaches the leaf would add says nothing about this row.
        rivals = own[np.unique(np.minimum(codes_that_pass(view, path, j), last))]
        common = rivals.mean() if len(rivals) else weight
        terms[j], intercept = weight - common, intercept + common
        if len(tree.effects) and values[j] >= last:
            place = (int(values[j]) - last) % view.tree.most_places
            for effect in tree.effects[place : place + 1, k]:
                terms[j] += effect[first] - effect[second]
    ranked = [Term(feature_key(view.schema, j), float(terms[j])) for j in ranking(np.abs(terms))]
    return [*ranked, Term(None, float(intercept))]


def codes_that_pass(view: View, path: list[int], j: int) -> np.ndarray:
    """List the categories of a feature that the splits on a path let through."""
    shape, codes = view.shape, np.array([*named(view.schema.categories[j])], int)
    for node, child in pairwise(path):
        if shape.nodes["feature"][node] == j:
            codes = codes[np.isin(codes, shape.members[node]) == (child == shape.left[node])]
    return codes
