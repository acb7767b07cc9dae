"""Replace a stale subtree by a leaf."""

import numpy as np

from ppfdt._core import Grower


def descendants(left: np.ndarray, node: int) -> np.ndarray:
    """List the nodes below one, level by level."""
    found, level = [], np.array([node])
    while len(level):
        first = left[level][left[level] != level]
        level = np.concatenate([first, first + 1])
        found.append(level)
    return np.concatenate(found)


def replace_subtree(grower: Grower) -> tuple[int, int]:
    """Regrow from the node whose alarm has sounded. Returns its depth and the leaves lost."""
    place, n_nodes = grower.alarm_place, grower.tree.n_nodes  # its place is in a binary heap
    arrays = {name: array[:n_nodes] for name, array in grower.node_arrays().items()}
    left, node = arrays["nodes"]["left"], 0
    for turn in f"{place:b}"[1:]:
        node = left[node] + int(turn) if left[node] != node else node
    below = descendants(left, node)
    leaves = below[left[below] == below] if len(below) else np.array([node])
    counts = arrays["counts"][leaves].sum(axis=0)

    kept = np.ones(n_nodes, bool)
    kept[below] = False
    renumbered = np.cumsum(kept, dtype=np.int32) - 1
    arrays = {name: array[kept] for name, array in arrays.items()}
    arrays["nodes"]["left"] = renumbered[left[kept]]

    # The new leaf answers as the old ones did on the whole, until its own rows outweigh that.
    arrays["counts"][node] = counts / max(counts.sum(), 1)
    arrays["descents"][node] = 0
    arrays["iterates"][node] = arrays["weights"][node]
    grower.prune(node, leaves, arrays, renumbered)

    # Detectors below the node, and above it, have been judging a tree that is gone.
    windows = grower.stream_arrays()["windows"]
    for other in range(1, len(windows)):
        shorter, longer = sorted((f"{place:b}", f"{other:b}"), key=len)
        if longer.startswith(shorter):
            windows[other] = 0
    return place.bit_length() - 1, len(leaves)
