"""Copy a trained engine, with room for more classes if need be."""

import copy
from dataclasses import replace

import numpy as np

from ppfdt._core import Tree
from ppfdt._priors.gaussian.layout import Sample, block_shape
from ppfdt._priors.gaussian.model import Mixture
from ppfdt._priors.gaussian.stream import Restoration
from ppfdt._stream.budget import Budget
from ppfdt._stream.engine import Engine, Member
from ppfdt._stream.settings import Settings

Arrays = dict[str, np.ndarray]


def copy_engine(engine: Engine, settings: Settings, budget: Budget) -> Engine:
    """Copy an engine, for settings that may add classes after its own. Keys are derived anew."""
    members = [Member.create(settings, budget, index) for index in range(settings.trees)]
    for member, old in zip(members, engine.members, strict=True):
        fill_tree(member.tree, old.tree)
    restoration = engine.restoration and copy_restoration(engine.restoration, settings, budget)
    twin = replace(engine, settings=settings, members=members, restoration=restoration)
    twin.scorer.evidence = engine.scorer.evidence.copy()
    return twin


def padded(arrays: Arrays, blanks: Arrays, length: int) -> Arrays:
    """Copy the first rows of each array into zeros whose rows have the shape of its blank's."""
    wider = {}
    for name, blank in blanks.items():
        kept = arrays[name][:length]
        wider[name] = np.zeros((length, *blank.shape[1:]), blank.dtype)
        wider[name][tuple(map(slice, kept.shape))] = kept
    return wider


def fill_tree(tree: Tree, old: Tree) -> None:
    """Copy a tree into an empty one. If that has less room, the latest splits are undone."""
    n_nodes = min(old.n_nodes, tree.max_nodes - 1 + tree.max_nodes % 2)  # always odd
    n_slots = min(old.n_slots, tree.max_slots)
    if old.search_trees is not None:
        wanted = old.slot_arrays()["owners"][: old.n_slots] < n_nodes
        wanted[n_slots:] = False
        n_slots = fill_search_trees(tree, old, wanted, n_nodes)
    nodes = padded(old.node_arrays(), tree.node_arrays(), n_nodes)
    slots = padded(old.slot_arrays(), tree.slot_arrays(), n_slots)
    slots["owners"][slots["owners"] >= n_nodes] = -1
    nodes["growth"]["slot"][nodes["growth"]["slot"] >= n_slots] = -1
    if tree.models.linear:
        # A new class starts as unlikely as its absence so far suggests.
        added, bias = slice(old.settings.classes, None), len(tree.settings.categorical)
        nodes["weights"][:, added, bias] = nodes["working"][:, added, bias] = -np.log1p(old.clock)
    tree.bind_nodes(nodes)
    tree.bind_slots(slots)
    for name, array in old.stream_arrays().items():
        tree.stream_arrays()[name][: len(array)] = array
    tree.clock, tree.n_nodes, tree.n_slots = old.clock, n_nodes, n_slots
    tree.n_counting = int((slots["owners"] >= 0).sum())
    for node in np.flatnonzero(nodes["nodes"]["left"] >= n_nodes).tolist():
        tree.make_leaf(node)


def fill_search_trees(tree: Tree, old: Tree, wanted: np.ndarray, n_nodes: int) -> int:
    """Copy the wanted slots' search trees as far as they fit, and return how many slots that is."""
    sizes, values, counts = old.search_trees.export(len(wanted))
    node, slot, _, _ = tree.unit_bytes()
    used = np.cumsum(slot + tree.search_trees.bytes_for(sizes) * wanted)
    fitting = n_nodes * node + used <= tree.pool_bytes  # all three share one pool
    if tree.settings.classes == old.settings.classes:
        fitting[:] = True
    kept_sizes = sizes * (wanted & fitting)[:, None, None]
    kept, sizes = np.repeat(wanted & fitting, 2 * sizes.shape[1]), sizes.ravel()
    # Each part of a search tree has a row of counts for missing values, even when it is empty.
    counts = np.pad(counts, [(0, 0), (0, tree.settings.classes - counts.shape[1])])
    counts *= np.repeat(kept, sizes + 1)[:, None]
    rows = np.repeat(kept, sizes + 1)
    rows[np.cumsum(sizes + 1) - 1] = True
    n_slots = min(int(fitting.sum()), tree.max_slots)
    tree.search_trees.restore(kept_sizes[:n_slots], values[np.repeat(kept, sizes)], counts[rows])
    return n_slots


def copy_restoration(old: Restoration, settings: Settings, budget: Budget) -> Restoration:
    restoration, layout = copy.copy(old), old.layout
    for name, value in vars(old).items():
        if isinstance(value, np.ndarray | Sample):  # the rest is never changed in place
            setattr(restoration, name, copy.deepcopy(value))
    if settings.classes == old.classes:
        return restoration
    if block_shape(layout.values, budget.block) != (layout.blocks, layout.size):
        raise ValueError(
            f"max_memory_mb={settings.max_memory_mb} leaves the mixture no room for "
            f"{settings.classes:,} classes. Start again with a higher cap."
        )
    added = 0, settings.classes - old.classes
    restoration.classes, restoration.components = settings.classes, budget.components
    restoration.seen, restoration.modelled = np.pad(old.seen, added), np.pad(old.modelled, added)
    # Where each class may now have fewer components, it keeps its heaviest.
    owner = old.moments.owner
    order = np.lexsort((-old.moments.count, owner))
    kept = np.sort(order[np.arange(len(owner)) - old.mixture.starts[owner] < budget.components])
    restoration.moments = old.moments[kept]
    restoration.mixture = Mixture(layout, old.mixture.moments[kept], settings.classes)
    return restoration
