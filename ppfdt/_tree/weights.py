"""Views of the parts of the leaves' weights, without the kernels' padding.

Each takes any array whose last axis is a leaf model's inputs, in the order of `predictor.pxd`.
"""

import numpy as np

from ppfdt._input.categories import named
from ppfdt._input.schema import Schema
from ppfdt._tree.predictor import TreeArrays

CATEGORY_INPUTS = 32  # of a leaf's model, for each categorical column


def numeric_part(weights: np.ndarray, tree: TreeArrays) -> np.ndarray:
    """The weights of the features, and then the intercept."""
    return weights[..., : tree.scalings.shape[2] + 1]


def indicator_part(weights: np.ndarray, tree: TreeArrays) -> np.ndarray:
    """For each categorical feature in turn, the weights of its first codes and of the rest."""
    return weights[..., len(tree.limits) : end_of_indicators(tree)]


def square_part(weights: np.ndarray, tree: TreeArrays) -> np.ndarray:
    """The weights of (z^2 - 1) / 2 for each feature. It is empty unless the tree is quadratic."""
    return weights[..., end_of_indicators(tree) :][..., : tree.scalings.shape[2]]


def end_of_indicators(tree: TreeArrays) -> int:
    return len(tree.limits) + tree.effects.shape[1] * tree.members.shape[1]


def unnamed_effects(schema: Schema, n_rows: int, most_rows: int) -> np.ndarray:
    """Mark the effects that serve only categories with no name: [effect row][categorical feature].

    No row that is scored reaches such an effect, and its sign tells the label of a rare row.
    `n_rows` and `most_rows` are the tree's `n_effect_rows` and `max_effect_rows`.
    """
    is_unnamed = np.zeros((n_rows, len(schema.categories)), bool)
    if not n_rows:
        return is_unnamed
    for column, (_, categories) in enumerate(sorted(schema.categories.items())):
        rare = categories[CATEGORY_INPUTS - 1 :]  # the first codes have weights in each leaf
        has_name = np.isin(np.arange(len(rare)), list(named(rare)))
        effect_rows = np.arange(len(rare)) % most_rows
        only_unnamed = np.setdiff1d(effect_rows[~has_name], effect_rows[has_name])
        is_unnamed[only_unnamed[only_unnamed < n_rows], column] = True
    return is_unnamed
