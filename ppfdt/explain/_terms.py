"""Split the log odds of a leaf's linear model among the features."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ppfdt._input.categories import named
from ppfdt._tree.weights import indicator_part, square_part
from ppfdt.explain._rules import feature_key
from ppfdt.explain._view import TreeView


@dataclass(frozen=True)
class Term:
    """What one feature adds to the log odds."""

    feature: str | int | None  # None is the intercept
    log_odds: float


def largest_first(values: Any) -> list[int]:
    """Give the positions of the values, from the largest down. Ties keep their order."""
    return np.argsort(np.negative(values), kind="stable").tolist()


def linear_terms(
    view: TreeView, path: list[int], values: np.ndarray, target: int, rival: int
) -> list[Term]:
    """Split log(P(target) / P(rival)) at the leaf that ends a path. The intercept comes last.

    With w the difference of the two classes' weights, and z a standardised and clipped value, a
    number adds w z, and v z^2 / 2 more if the model has square weights v. A category adds its
    indicator's weight, less the mean of those that can reach the leaf.
    """
    tree = view.tree.arrays()
    n_features = len(values)
    limits = tree.limits[:n_features]  # 0 for a categorical feature
    leaf = path[-1]
    weights = tree.weights[leaf, target].astype(np.float64) - tree.weights[leaf, rival]
    intercept = weights[n_features] + tree.bias[target] - tree.bias[rival]
    centre, scale = tree.scalings[leaf]
    with np.errstate(over="ignore"):
        z = np.nan_to_num(np.clip((values - centre) * scale, -limits, limits))
    terms = weights[:n_features] * z

    square_weights = square_part(weights, tree)
    if square_weights.size:  # their inputs are (z^2 - 1) / 2
        halves = square_weights * (limits > 0) / 2
        terms = terms + halves * z**2
        intercept = intercept - halves.sum()

    categorical = sorted(view.schema.categories)
    for position, column in enumerate(categorical):
        indicators = indicator_part(weights, tree).reshape(len(categorical), -1)[position]
        shared = len(indicators) - 1  # the indicator of rare categories and missing values
        weight = indicators[int(np.fmin(values[column], shared))]
        # What every category that reaches the leaf would add says nothing about this row.
        reaching = np.unique(np.minimum(codes_that_pass(view, path, column), shared))
        common = indicators[reaching].mean() if len(reaching) else weight
        terms[column] = weight - common
        intercept = intercept + common
        if len(tree.effects) and values[column] >= shared:
            slot = (int(values[column]) - shared) % view.tree.max_effect_rows
            if slot < len(tree.effects):
                effect = tree.effects[slot, position]
                terms[column] += effect[target] - effect[rival]
    ranked = [
        Term(feature_key(view.schema, column), float(terms[column]))
        for column in largest_first(np.abs(terms))
    ]
    return [*ranked, Term(None, float(intercept))]


def codes_that_pass(view: TreeView, path: list[int], column: int) -> np.ndarray:
    """List the categories of a column that the splits on a path let through."""
    table = view.table
    codes = np.array([*named(view.schema.categories[column])], int)
    for node, child in pairwise(path):
        if table.nodes["feature"][node] == column:
            goes_left = np.isin(codes, table.members[node])
            codes = codes[goes_left if child == table.left[node] else ~goes_left]
    return codes
