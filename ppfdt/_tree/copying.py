"""Copying a grower into an empty one, which may have more classes and columns, and less room."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ppfdt._core import Grower
from ppfdt._tree.weights import CATEGORY_INPUTS, square_part

Arrays = dict[str, np.ndarray]

# The axes whose entries move. Along any other, an array only grows at the end.
CLASS_AXIS = {
    "counts": 1, "weights": 1, "iterates": 1, "bin_counts": 3, "class_totals": 0, "prior_shift": 0,
    "recent_errors": 0, "effects": 2,
}  # fmt: skip
INPUT_AXIS = {"weights": 2, "iterates": 2}
YOUNG_STEPS = 256  # that a leaf's average of weights keeps, so that something new soon shows
RECOUNT_AFTER = 4  # grace periods. Younger leaves go on, so that frequent widening stalls none


class Widening(NamedTuple):
    """What a copy has that the original lacks. Columns keep their indices."""

    codes: np.ndarray  # [old class]: its new code, ascending
    scalings: dict[int, tuple[float, float]]  # centre and scale, of columns with no value so far


def copy_into(new: Grower, old: Grower, change: Widening) -> None:
    """Fill `new` from `old`. If it has less room, the latest splits are undone."""
    n_nodes = min(old.tree.n_nodes, new.max_nodes - 1 + new.max_nodes % 2)  # always odd
    n_slots = min(old.n_slots, new.max_slots)
    codes = change.codes
    widen = partial(widened, new=new, codes=codes, inputs=input_positions(new, old))

    search_trees = None
    if old.settings.splitter == "bst":
        wanted = old.slot_arrays()["owners"][: old.n_slots] < n_nodes
        wanted[n_slots:] = False
        search_trees = search_trees_that_fit(new, old, wanted, n_nodes, codes)
        n_slots = len(search_trees[0])

    nodes = widen(old.node_arrays(), new.node_arrays(), n_nodes)
    nodes["growth"]["slot"][nodes["growth"]["slot"] >= n_slots] = -1
    for labels in (nodes["nodes"]["majority"], nodes["growth"]["only_label"]):
        labels[labels >= 0] = codes[labels[labels >= 0]]
    widen_models(nodes, new, old, change)
    new.bind_nodes(nodes)

    slots = widen(old.slot_arrays(), new.slot_arrays(), n_slots)
    slots["owners"][slots["owners"] >= n_nodes] = -1
    new.bind_slots(slots)
    if search_trees:
        new.splitter.restore(*search_trees)
    else:
        widen_histograms(slots, codes, old.tree.features)

    for name, array in widen(old.stream_arrays(), new.stream_arrays(), None).items():
        new.stream_arrays()[name][: len(array)] = array

    n_effect_rows = min(old.tree.n_effect_rows, new.tree.max_effect_rows)
    columns = categorical_positions(new, old)
    n_categorical = new.settings.categorical.sum()
    effects = {
        name: scatter(array, 1, columns, n_categorical)
        for name, array in old.effect_arrays().items()
    }
    new.bind_effect_arrays(widen(effects, new.effect_arrays(), n_effect_rows), n_effect_rows)

    unchanged = [j for j in range(old.tree.features) if j not in change.scalings]
    new.tree.arrays().limits[unchanged] = old.tree.arrays().limits[unchanged]
    new.tree.clock = old.tree.clock
    new.tree.n_nodes = n_nodes
    new.n_slots = n_slots
    new.n_counting = int((slots["owners"] >= 0).sum())
    for node in np.flatnonzero(nodes["nodes"]["left"] >= n_nodes).tolist():
        new.make_leaf(node)  # its children did not fit
    if change.scalings and not search_trees:
        restart_histograms(new)


def widened(
    arrays: Arrays,
    templates: Arrays,
    length: int | None,
    *,
    new: Grower,
    codes: np.ndarray,
    inputs: np.ndarray,
) -> Arrays:
    """Copy the first `length` rows of each array into rows of its template's shape.

    Classes move to their new `codes`, and a model's inputs to their new positions, `inputs`.
    """
    copies = {}
    for name, template in templates.items():
        array = arrays[name][:length]
        if name in CLASS_AXIS:
            array = scatter(array, CLASS_AXIS[name], codes, new.tree.classes)
        if name in INPUT_AXIS and new.tree.linear:
            array = scatter(array, INPUT_AXIS[name], inputs, template.shape[INPUT_AXIS[name]])
        copies[name] = np.zeros((len(array), *template.shape[1:]), template.dtype)
        corner = tuple(slice(size) for size in array.shape)
        copies[name][corner] = array
    return copies


def widen_models(nodes: Arrays, new: Grower, old: Grower, change: Widening) -> None:
    """Start the new columns and classes in every node's scaling and model."""
    for j, scaling in change.scalings.items():
        nodes["scalings"][:, :, j] = scaling
    new_classes = np.delete(np.arange(new.tree.classes), change.codes)
    for weights in (nodes["weights"], nodes["iterates"]):
        if new.tree.quadratic:
            clear_squares(weights, new, list(change.scalings))
        if new.tree.linear:  # a new class's intercept is as low as its absence so far suggests
            weights[:, new_classes, new.tree.features] = -np.log1p(old.tree.clock)
    if change.scalings or new.tree.classes > old.tree.classes:
        nodes["descents"]["steps"] = np.minimum(nodes["descents"]["steps"], YOUNG_STEPS)


def restart_histograms(grower: Grower) -> None:
    """Empty the fuller leaves' histograms, whose rows lack the new columns and would drown them."""
    growth = grower.node_arrays()["growth"]
    history = grower.node_arrays()["history"]
    is_full = growth["rows"] > RECOUNT_AFTER * grower.settings.grace_period
    for leaf in np.flatnonzero(is_full & (growth["slot"] >= 0)).tolist():
        since = history["since"][leaf]
        on_trial = growth["on_trial"][leaf]
        grower.slot_arrays()["owners"][growth["slot"][leaf]] = -1
        grower.n_counting -= 1
        grower.make_leaf(leaf)
        history["since"][leaf] = since
        growth["on_trial"][leaf] = on_trial


def scatter(array: np.ndarray, axis: int, positions: np.ndarray, size: int) -> np.ndarray:
    """Move the entries along an axis to these positions among zeros. Those at -1 are dropped."""
    if np.array_equal(positions, np.arange(size)):
        return array
    wider = np.zeros((*array.shape[:axis], size, *array.shape[axis + 1 :]), array.dtype)
    is_kept = positions >= 0
    wider.swapaxes(0, axis)[positions[is_kept]] = array.swapaxes(0, axis)[is_kept]
    return wider


def categorical_positions(new: Grower, old: Grower) -> np.ndarray:
    """Give each of the old categorical features' index among the new categorical features."""
    positions = new.settings.categorical.cumsum() - 1
    return positions[np.flatnonzero(old.settings.categorical)]


def input_positions(new: Grower, old: Grower) -> np.ndarray:
    """Give the new position of each old input of a leaf's model, or -1 for padding."""
    n_inputs = old.tree.arrays().weights.shape[2]
    if np.array_equal(old.settings.categorical, new.settings.categorical) or not n_inputs:
        return np.arange(n_inputs)
    features = old.tree.features
    old_width = len(old.tree.arrays().limits)
    new_width = len(new.tree.arrays().limits)
    positions = np.full(n_inputs, -1)
    positions[:features] = np.arange(features)
    positions[features] = new.tree.features  # the intercept follows the features

    first_indicators = new_width + CATEGORY_INPUTS * categorical_positions(new, old)
    indicators = (first_indicators[:, None] + np.arange(CATEGORY_INPUTS)).ravel()
    positions[old_width : old_width + len(indicators)] = indicators

    squares = positions[old_width + len(indicators) :][:features]  # empty unless it is quadratic
    first_square = new_width + CATEGORY_INPUTS * new.settings.categorical.sum()
    squares[:] = first_square + np.arange(len(squares))
    return positions


def clear_squares(weights: np.ndarray, grower: Grower, columns: list[int]) -> None:
    """Move the weights of empty columns' squares into the intercept.

    A missing value's square is -1/2, so those weights have only learnt a part of the intercept.
    """
    squares = square_part(weights, grower.tree.arrays())
    weights[..., grower.tree.features] -= squares[..., columns].sum(axis=-1) / 2
    squares[..., columns] = 0


def widen_histograms(slots: Arrays, codes: np.ndarray, old_features: int) -> None:
    """Recode the queued labels, and make the added columns missing in every row so far."""
    slots["labels"][:] = codes.take(slots["labels"], mode="clip")
    added = np.s_[old_features : slots["axes"].shape[1]]
    slots["queue"][:, :, added] = np.nan
    slots["edges"][:, old_features:] = np.inf
    slots["axes"]["low"][:, added] = np.inf
    slots["axes"]["high"][:, added] = -np.inf
    # Every feature has counted every row, so the first gives the class counts.
    slots["bin_counts"][:, added, -1] = slots["bin_counts"][:, :1].sum(axis=2)


def search_trees_that_fit(
    new: Grower, old: Grower, wanted: np.ndarray, n_nodes: int, codes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Give `SearchTrees.export` for the slots that fit. Those not `wanted` are left empty."""
    sizes, values, counts = old.splitter.export(len(wanted))
    counts = scatter(counts, 1, codes, new.tree.classes)
    n_added = new.tree.features - old.tree.features
    if n_added:
        sizes, counts = with_missing_columns(sizes, counts, n_added)

    node_bytes, slot_bytes, _, _ = new.unit_bytes()
    bytes_so_far = np.cumsum(slot_bytes + new.splitter.bytes_for(sizes) * wanted)
    fits = n_nodes * node_bytes + bytes_so_far <= new.pool_bytes
    fits |= new.unit_bytes() == old.unit_bytes()
    n_slots = min(int(fits.sum()), new.max_slots)
    is_slot_kept = wanted & fits
    kept_sizes = sizes * is_slot_kept[:, None, None]

    part_sizes = sizes.ravel()
    is_part_kept = np.repeat(is_slot_kept, 2 * sizes.shape[1])
    kept_values = values[np.repeat(is_part_kept, part_sizes)]
    # Each part of a search tree has a row of counts for missing values, even when it is empty.
    is_row_kept = np.repeat(is_part_kept, part_sizes + 1)
    counts = counts * is_row_kept[:, None]
    is_row_kept[np.cumsum(part_sizes + 1) - 1] = True
    return kept_sizes[:n_slots], kept_values, counts[is_row_kept]


def with_missing_columns(
    sizes: np.ndarray, counts: np.ndarray, n_added: int
) -> tuple[np.ndarray, np.ndarray]:
    """Append empty search trees to each slot, with all its rows counted as missing."""
    classes = counts.shape[1]
    lengths = (sizes + 1).sum(axis=2)  # [slot][feature]: rows of counts
    ends = lengths.sum(axis=1).cumsum()
    starts = ends - lengths.sum(axis=1)
    missing = np.zeros((len(sizes), n_added, 2, classes))  # [slot][feature][part][class]
    for slot, start in enumerate(starts):
        missing[slot, :, 0] = counts[start : start + lengths[slot, 0]].sum(axis=0)
    counts = np.insert(counts, ends.repeat(2 * n_added), missing.reshape(-1, classes), axis=0)
    return np.pad(sizes, [(0, 0), (0, n_added), (0, 0)]), counts
