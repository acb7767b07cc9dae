"""The answer to drift: a subtree whose errors have risen is replaced by a leaf."""

import numpy as np

from ppfdt._core import Grower


def descendants(left: np.ndarray, node: int) -> np.ndarray:
    """List the nodes below one, level by level. `left` is [node]: its left child, or itself."""
    levels = []
    level = np.array([node])
    while len(level):
        splits = level[left[level] != level]
        level = np.concatenate([left[splits], left[splits] + 1])
        levels.append(level)
    return np.concatenate(levels)


def path_to(detector: int) -> str:
    """Give the turns from the root to a drift detector's node: 0 for left, and 1 for right."""
    return f"{detector:b}"[1:]  # detectors are numbered as in a binary heap


def replace_subtree(grower: Grower) -> tuple[int, int]:
    """Make a leaf of the node whose alarm has sounded. Returns its depth and the leaves lost."""
    n_nodes = grower.tree.n_nodes
    arrays = {name: array[:n_nodes] for name, array in grower.node_arrays().items()}
    left = arrays["nodes"]["left"]
    path = path_to(grower.alarm_detector)
    node = 0
    for turn in path:
        if left[node] != node:
            node = left[node] + int(turn)
    below = descendants(left, node)
    leaves = below[left[below] == below] if len(below) else np.array([node])
    counts = arrays["counts"][leaves].sum(axis=0)

    kept = np.ones(n_nodes, bool)
    kept[below] = False
    renumbered = np.cumsum(kept, dtype=np.int32) - 1
    arrays = {name: array[kept] for name, array in arrays.items()}
    arrays["nodes"]["left"] = renumbered[left[kept]]

    # The new leaf answers as the old ones did on the whole, until its own rows outweigh that.
    # Its index is unchanged, since its descendants all came after it.
    arrays["counts"][node] = counts / max(counts.sum(), 1)
    arrays["descents"][node] = 0
    arrays["iterates"][node] = arrays["weights"][node]
    grower.prune(node, leaves, arrays, renumbered)

    # Detectors below the node, and above it, have been judging a tree that is gone.
    windows = grower.stream_arrays()["windows"]
    for detector in range(1, len(windows)):
        other_path = path_to(detector)
        if other_path.startswith(path) or path.startswith(other_path):
            windows[detector] = 0
    return len(path), len(leaves)
