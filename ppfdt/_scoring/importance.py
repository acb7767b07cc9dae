"""Credit each feature with the gain of the splits on it."""

import numpy as np

from ppfdt._tree.predictor import TreePredictor


def importances(trees: list[TreePredictor]) -> np.ndarray:
    """Weigh each split's gain by the share of the stream that reaches its node."""
    total = np.zeros(trees[0].features)
    for tree in trees:
        nodes, history, *_ = tree.arrays()
        splits = nodes["left"] != np.arange(tree.n_nodes)
        np.add.at(total, nodes["feature"][splits], (history["gain"] * reach_of(tree))[splits])
    return total / total.sum() if total.any() else total


def reach_of(tree: TreePredictor) -> np.ndarray:
    """Estimate the share of the stream that reaches each node, from the leaves upwards."""
    arrays = tree.arrays()
    left, depth, since = arrays.nodes["left"], arrays.history["depth"], arrays.history["since"]
    is_leaf = left == np.arange(len(left))
    reach = is_leaf * arrays.counts.sum(axis=1) / np.maximum(tree.clock - since, 1)
    splits = np.flatnonzero(~is_leaf)
    splits = splits[np.argsort(-depth[splits], kind="stable")]
    for level in np.split(splits, np.flatnonzero(np.diff(depth[splits])) + 1):
        reach[level] = reach[left[level]] + reach[left[level] + 1]
    return reach / (reach[0] or 1)
