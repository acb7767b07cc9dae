"""The parts of the leaves' weights, or of an array like them, without the kernels' padding."""

import numpy as np

from ppfdt._tree.predictor import TreeArrays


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
