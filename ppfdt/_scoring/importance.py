"""Feature importances: the mean decrease in impurity."""

import numpy as np

from ppfdt._tree.predictor import TreePredictor


def importances(trees: list[TreePredictor]) -> np.ndarray:
    """Give [feature]: the gains of its splits, each weighed by `reach_of`, scaled to sum to 1."""
    total = np.zeros(trees[0].features)
    for tree in trees:
        arrays = tree.arrays()
        is_split = arrays.nodes["left"] != np.arange(tree.n_nodes)
        weighted_gains = arrays.history["gain"] * reach_of(tree)
        np.add.at(total, arrays.nodes["feature"][is_split], weighted_gains[is_split])
    return total / total.sum() if total.any() else total


def reach_of(tree: TreePredictor) -> np.ndarray:
    """Estimate the share of the stream that reaches each node, from the leaves upwards."""
    arrays = tree.arrays()
    left = arrays.nodes["left"]
    depth = arrays.history["depth"]
    since = arrays.history["since"]
    is_leaf = left == np.arange(len(left))
    reach = is_leaf * arrays.counts.sum(axis=1) / np.maximum(tree.clock - since, 1)
    splits = np.flatnonzero(~is_leaf)
    splits = splits[np.argsort(-depth[splits], kind="stable")]  # the deepest first
    level_starts = np.flatnonzero(np.diff(depth[splits])) + 1
    for level in np.split(splits, level_starts):
        reach[level] = reach[left[level]] + reach[left[level] + 1]
    return reach / (reach[0] or 1)
