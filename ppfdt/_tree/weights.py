"""The parts of the leaves' weights, or of an array like them, without the kernels' padding."""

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


def unnamed_places(schema: Schema, places: int, most_places: int) -> np.ndarray:
    """Mark [place][categorical feature], where an effect serves only categories with no name.

    No row that is scored reaches such an effect, and its sign tells the label of a rare row.
    """
    is_unnamed = np.zeros((places, len(schema.categories)), bool)
    for k, (_, values) in enumerate(sorted(schema.categories.items()) if places else ()):
        later = values[CATEGORY_INPUTS - 1 :]  # the first codes have weights in each leaf instead
        has_name = np.isin(np.arange(len(later)), list(named(later)))
        own_places = np.arange(len(later)) % most_places
        only_unnamed = np.setdiff1d(own_places[~has_name], own_places[has_name])
        is_unnamed[only_unnamed[only_unnamed < places], k] = True
    return is_unnamed
