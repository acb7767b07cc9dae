"""Credit each feature with the gain of the splits on it."""

import numpy as np

from ppfdt._core import Tree


def importances(trees: list[Tree]) -> np.ndarray:
    """Weigh each split's gain by the share of the stream that reaches its node."""
    total = np.zeros(len(trees[0].settings.categorical))
    for tree in trees:
        arrays = tree.node_arrays()
        nodes, growth = arrays["nodes"][: tree.n_nodes], arrays["growth"][: tree.n_nodes]
        splits = np.flatnonzero(nodes["left"] != np.arange(tree.n_nodes))
        reach = reach_of(nodes["left"], growth, arrays["counts"][: tree.n_nodes], tree.clock)
        np.add.at(total, nodes["feature"][splits], (growth["gain"] * reach)[splits])
    return total / total.sum() if total.any() else total


def reach_of(left: np.ndarray, growth: np.ndarray, counts: np.ndarray, clock: int) -> np.ndarray:
    """Estimate the share of the stream that reaches each node, from the leaves upwards."""
    is_leaf = left == np.arange(len(left))
    reach = is_leaf * counts.sum(axis=1) / np.maximum(clock - growth["since"], 1)
    splits = np.flatnonzero(~is_leaf)
    splits = splits[np.argsort(-growth["depth"][splits], kind="stable")]
    for level in np.split(splits, np.flatnonzero(np.diff(growth["depth"][splits])) + 1):
        reach[level] = reach[left[level]] + reach[left[level] + 1]
    return reach / (reach[0] or 1)
