"""Copy a grower into an empty one, which may have more classes and less room."""

import numpy as np

from ppfdt._core import Grower

Arrays = dict[str, np.ndarray]


def padded(arrays: Arrays, blanks: Arrays, length: int) -> Arrays:
    """Copy the first rows of each array into zeros whose rows have the shape of its blank's."""
    wider = {}
    for name, blank in blanks.items():
        kept = arrays[name][:length]
        wider[name] = np.zeros((length, *blank.shape[1:]), blank.dtype)
        wider[name][tuple(map(slice, kept.shape))] = kept
    return wider


def copy_into(new: Grower, old: Grower) -> None:
    """If there is less room, the latest splits are undone."""
    n_nodes = min(old.tree.n_nodes, new.max_nodes - 1 + new.max_nodes % 2)  # always odd
    n_slots, contents = min(old.n_slots, new.max_slots), None
    if old.settings.splitter == "bst":
        wanted = old.slot_arrays()["owners"][: old.n_slots] < n_nodes
        wanted[n_slots:] = False
        contents = fitting_search_trees(new, old, wanted, n_nodes)
        n_slots = len(contents[0])
    nodes = padded(old.node_arrays(), new.node_arrays(), n_nodes)
    slots = padded(old.slot_arrays(), new.slot_arrays(), n_slots)
    slots["owners"][slots["owners"] >= n_nodes] = -1
    nodes["growth"]["slot"][nodes["growth"]["slot"] >= n_slots] = -1
    if new.tree.linear:  # a new class starts as unlikely as its absence so far suggests
        intercepts = np.s_[:, old.tree.classes :, old.tree.features]
        nodes["weights"][intercepts] = nodes["iterates"][intercepts] = -np.log1p(old.tree.clock)
    new.bind_nodes(nodes)
    new.bind_slots(slots)
    if contents:
        new.splitter.restore(*contents)
    for name, array in old.stream_arrays().items():
        new.stream_arrays()[name][: len(array)] = array
    n_places = min(old.tree.n_places, new.tree.most_places)
    new.bind_places(padded(old.place_arrays(), new.place_arrays(), n_places), n_places)
    new.tree.arrays().limits[:] = old.tree.arrays().limits
    new.tree.clock, new.tree.n_nodes, new.n_slots = old.tree.clock, n_nodes, n_slots
    new.n_counting = int((slots["owners"] >= 0).sum())
    for node in np.flatnonzero(nodes["nodes"]["left"] >= n_nodes).tolist():
        new.make_leaf(node)


def fitting_search_trees(
    new: Grower, old: Grower, wanted: np.ndarray, n_nodes: int
) -> tuple[np.ndarray, ...]:
    """Export the wanted slots' search trees, as far as they fit."""
    sizes, values, counts = old.splitter.export(len(wanted))
    node, slot, _, _ = new.unit_bytes()
    used = np.cumsum(slot + new.splitter.bytes_for(sizes) * wanted)
    added = new.tree.classes - old.tree.classes
    fitting = (n_nodes * node + used <= new.pool_bytes) | (added == 0)
    kept_sizes = sizes * (wanted & fitting)[:, None, None]
    kept, sizes = np.repeat(wanted & fitting, 2 * sizes.shape[1]), sizes.ravel()
    # Each part of a search tree has a row of counts for missing values, even when it is empty.
    rows = np.repeat(kept, sizes + 1)
    counts = np.pad(counts, [(0, 0), (0, added)]) * rows[:, None]
    rows[np.cumsum(sizes + 1) - 1] = True
    n_slots = min(int(fitting.sum()), new.max_slots)
    return kept_sizes[:n_slots], values[np.repeat(kept, sizes)], counts[rows]
