"""Replace a stale subtree by a leaf."""

import numpy as np

from ppfdt._core import Tree


def descendants(left: np.ndarray, node: int) -> np.ndarray:
    """List the nodes below one, level by level."""
    found, level = [], np.array([node])
    while len(level):
        first = left[level][left[level] != level]
        level = np.concatenate([first, first + 1])
        found.append(level)
    return np.concatenate(found)


def replace_subtree(tree: Tree, place: int) -> tuple[int, int]:
    """Regrow from the node at a place in a binary heap. Returns its depth and the leaves lost."""
    arrays = {name: array[: tree.n_nodes] for name, array in tree.node_arrays().items()}
    left, node = arrays["nodes"]["left"], 0
    for turn in f"{place:b}"[1:]:
        node = left[node] + int(turn) if left[node] != node else node
    below = descendants(left, node)
    leaves = below[left[below] == below] if len(below) else np.array([node])
    counts = arrays["counts"][leaves].sum(axis=0)

    # The work is done on copies, so that an interrupt leaves the old tree whole.
    kept = np.ones(tree.n_nodes, bool)
    kept[below] = False
    renumbered = np.cumsum(kept, dtype=np.int32) - 1
    arrays = {name: array[kept] for name, array in arrays.items()}
    arrays["nodes"]["left"] = renumbered[left[kept]]

    # The new leaf answers as the old ones did on the whole, until its own rows outweigh that.
    arrays["counts"][node] = counts / max(counts.sum(), 1)
    arrays["growth"]["majority"][node] = counts.argmax()
    arrays["descents"][node] = 0
    arrays["working"][node] = arrays["weights"][node]
    tree.prune(node, leaves, arrays, renumbered)

    # Detectors below the node, and above it, have been judging a tree that is gone.
    windows = tree.stream_arrays()["windows"]
    for other in range(1, len(windows)):
        shorter, longer = sorted((f"{place:b}", f"{other:b}"), key=len)
        if longer.startswith(shorter):
            windows[other] = 0
    return place.bit_length() - 1, len(leaves)
