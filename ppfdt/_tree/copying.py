"""Copy a grower into an empty one, which may have more classes and columns, and less room."""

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
    """What a copy has that the original lacks. Columns keep their places."""

    codes: np.ndarray  # [old class]: its new code, ascending
    scalings: dict[int, tuple[float, float]]  # centre and scale, of columns with no value so far


def copy_into(new: Grower, old: Grower, change: Widening) -> None:
    """If there is less room, the latest splits are undone."""
    n_nodes = min(old.tree.n_nodes, new.max_nodes - 1 + new.max_nodes % 2)  # always odd
    n_slots, contents = min(old.n_slots, new.max_slots), None
    codes, inputs = change.codes, input_places(new, old)

    def moved(arrays: Arrays, blanks: Arrays, length: int | None = None) -> Arrays:
        wider = {}
        for name, blank in blanks.items():
            own = arrays[name][:length]
            if name in CLASS_AXIS:
                own = spread_out(own, CLASS_AXIS[name], codes, new.tree.classes)
            if name in INPUT_AXIS and new.tree.linear:
                own = spread_out(own, INPUT_AXIS[name], inputs, blank.shape[INPUT_AXIS[name]])
            wider[name] = np.zeros((len(own), *blank.shape[1:]), blank.dtype)
            wider[name][tuple(map(slice, own.shape))] = own
        return wider

    if old.settings.splitter == "bst":
        wanted = old.slot_arrays()["owners"][: old.n_slots] < n_nodes
        wanted[n_slots:] = False
        contents = fitting_search_trees(new, old, wanted, n_nodes, codes)
        n_slots = len(contents[0])
    nodes = moved(old.node_arrays(), new.node_arrays(), n_nodes)
    slots = moved(old.slot_arrays(), new.slot_arrays(), n_slots)
    slots["owners"][slots["owners"] >= n_nodes] = -1
    nodes["growth"]["slot"][nodes["growth"]["slot"] >= n_slots] = -1
    for labels in (nodes["nodes"]["majority"], nodes["growth"]["only_label"]):
        labels[labels >= 0] = codes[labels[labels >= 0]]
    if not contents:
        widen_histograms(slots, codes, old.tree.features)
    for j, scaling in change.scalings.items():
        nodes["scalings"][:, :, j] = scaling
    if new.tree.quadratic:
        for weights in (nodes["weights"], nodes["iterates"]):
            clear_squares(weights, new, [*change.scalings])
    if new.tree.linear:  # a new class starts as unlikely as its absence so far suggests
        intercepts = np.s_[:, np.delete(np.arange(new.tree.classes), codes), new.tree.features]
        nodes["weights"][intercepts] = nodes["iterates"][intercepts] = -np.log1p(old.tree.clock)
    if change.scalings or new.tree.classes > old.tree.classes:
        nodes["descents"]["steps"] = np.minimum(nodes["descents"]["steps"], YOUNG_STEPS)
    new.bind_nodes(nodes)
    new.bind_slots(slots)
    if contents:
        new.splitter.restore(*contents)
    for name, array in moved(old.stream_arrays(), new.stream_arrays()).items():
        new.stream_arrays()[name][: len(array)] = array
    n_places, coded = min(old.tree.n_places, new.tree.most_places), new.settings.categorical
    columns = (coded.cumsum() - 1)[np.flatnonzero(old.settings.categorical)]
    places = {k: spread_out(a, 1, columns, coded.sum()) for k, a in old.place_arrays().items()}
    new.bind_places(moved(places, new.place_arrays(), n_places), n_places)
    kept = [j for j in range(old.tree.features) if j not in change.scalings]
    new.tree.arrays().limits[kept] = old.tree.arrays().limits[kept]
    new.tree.clock, new.tree.n_nodes, new.n_slots = old.tree.clock, n_nodes, n_slots
    new.n_counting = int((slots["owners"] >= 0).sum())
    for node in np.flatnonzero(nodes["nodes"]["left"] >= n_nodes).tolist():
        new.make_leaf(node)
    if change.scalings and not contents:
        recount(new)


def recount(grower: Grower) -> None:
    """Empty the fuller leaves' histograms, whose rows lack the new columns and would drown them."""
    growth, history = (grower.node_arrays()[name] for name in ("growth", "history"))
    is_full = growth["rows"] > RECOUNT_AFTER * grower.settings.grace_period
    for leaf in np.flatnonzero(is_full & (growth["slot"] >= 0)).tolist():
        kept = history["since"][leaf], growth["on_trial"][leaf]
        grower.slot_arrays()["owners"][growth["slot"][leaf]] = -1
        grower.n_counting -= 1
        grower.make_leaf(leaf)
        history["since"][leaf], growth["on_trial"][leaf] = kept


def spread_out(array: np.ndarray, axis: int, places: np.ndarray, size: int) -> np.ndarray:
    """Move the entries along an axis to these places among zeros. Those at -1 are dropped."""
    if np.array_equal(places, np.arange(size)):
        return array
    wider = np.zeros((*array.shape[:axis], size, *array.shape[axis + 1 :]), array.dtype)
    wider.swapaxes(0, axis)[places[places >= 0]] = array.swapaxes(0, axis)[places >= 0]
    return wider


def input_places(new: Grower, old: Grower) -> np.ndarray:
    """Give the new place of each input of a leaf's model, or -1 for padding."""
    before, now = old.settings.categorical, new.settings.categorical
    stride, features = old.tree.arrays().weights.shape[2], len(before)
    if np.array_equal(before, now) or not stride:
        return np.arange(stride)
    width, wider = (len(own.tree.arrays().limits) for own in (old, new))
    places, blocks = np.full(stride, -1), (now.cumsum() - 1)[:features][before]
    places[: features + 1] = *range(features), len(now)  # the intercept follows the features
    indicators = (wider + CATEGORY_INPUTS * blocks[:, None] + np.arange(CATEGORY_INPUTS)).ravel()
    places[width : width + len(indicators)] = indicators
    rest = places[width + len(indicators) :][:features]  # the squares, if any
    rest[:] = wider + CATEGORY_INPUTS * now.sum() + np.arange(len(rest))
    return places


def clear_squares(weights: np.ndarray, grower: Grower, columns: list[int]) -> None:
    """A gap's square is -1/2, so an empty column's has learnt a part of the intercept."""
    squares = square_part(weights, grower.tree.arrays())
    weights[..., grower.tree.features] -= squares[..., columns].sum(axis=-1) / 2
    squares[..., columns] = 0


def widen_histograms(slots: Arrays, codes: np.ndarray, features: int) -> None:
    """Recode the queued labels, and make the added columns missing in every row so far."""
    slots["labels"][:] = codes.take(slots["labels"], mode="clip")
    added = np.s_[features : slots["axes"].shape[1]]
    slots["queue"][:, :, added], slots["edges"][:, features:] = np.nan, np.inf
    slots["axes"]["low"][:, added], slots["axes"]["high"][:, added] = np.inf, -np.inf
    slots["bin_counts"][:, added, -1] = slots["bin_counts"][:, :1].sum(axis=2)


def fitting_search_trees(
    new: Grower, old: Grower, wanted: np.ndarray, n_nodes: int, codes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Export the wanted slots' search trees, as far as they fit."""
    sizes, values, counts = old.splitter.export(len(wanted))
    counts = spread_out(counts, 1, codes, new.tree.classes)
    if added := new.tree.features - old.tree.features:
        sizes, counts = with_missing_columns(sizes, counts, added)
    node, slot, _, _ = new.unit_bytes()
    used = np.cumsum(slot + new.splitter.bytes_for(sizes) * wanted)
    fitting = (n_nodes * node + used <= new.pool_bytes) | (new.unit_bytes() == old.unit_bytes())
    kept_sizes = sizes * (wanted & fitting)[:, None, None]
    kept, sizes = np.repeat(wanted & fitting, 2 * sizes.shape[1]), sizes.ravel()
    # Each part of a search tree has a row of counts for missing values, even when it is empty.
    rows = np.repeat(kept, sizes + 1)
    counts = counts * rows[:, None]
    rows[np.cumsum(sizes + 1) - 1] = True
    n_slots = min(int(fitting.sum()), new.max_slots)
    return kept_sizes[:n_slots], values[np.repeat(kept, sizes)], counts[rows]


def with_missing_columns(
    sizes: np.ndarray, counts: np.ndarray, added: int
) -> tuple[np.ndarray, np.ndarray]:
    """Append empty search trees to each slot, with all its rows counted as missing."""
    lengths = (sizes + 1).sum(axis=2)  # [slot][feature]: rows of counts
    ends = lengths.sum(axis=1).cumsum()
    rows = np.zeros((len(sizes), added, 2, counts.shape[1]))
    for slot, start in enumerate(ends - lengths.sum(axis=1)):
        rows[slot, :, 0] = counts[start : start + lengths[slot, 0]].sum(axis=0)
    counts = np.insert(counts, ends.repeat(2 * added), rows.reshape(-1, counts.shape[1]), axis=0)
    return np.pad(sizes, [(0, 0), (0, added), (0, 0)]), counts
