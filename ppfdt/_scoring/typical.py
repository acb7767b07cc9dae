"""Synthetic rows like those that a model has learnt, made from its predictor alone.

They are the background against which a prediction is shared among its features.
"""

import numpy as np

from ppfdt._input.categories import named
from ppfdt._input.category_rows import MIN_ROWS
from ppfdt._input.schema import Schema
from ppfdt._priors.histogram.grid import BINS
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._scoring.importance import reach_of
from ppfdt._scoring.predictor import Predictor
from ppfdt._tree.predictor import TreeArrays, TreePredictor

MAX_STRATA = 64
STRATIFIED_ROWS = 2048  # more rows are thinned to about so many, before they are sorted
MAX_FEATURES = 2000  # to share a prediction among. That work grows with their square


def strata_of(rows: np.ndarray, categorical: np.ndarray, may_drift: bool) -> np.ndarray | None:
    """Sort each column into equal strata, and give a typical value of each: [stratum][feature].

    That is a value which several rows share or, for numbers that are mostly different, their mean.
    So it shows nobody's value. NaN stands for missing values, and for numbers that may drift.
    """
    rows = rows[:: len(rows) // STRATIFIED_ROWS + 1]
    # A stratum of MIN_ROWS^2 rows has either a shared value or many different ones.
    n_strata = min(len(rows) // MIN_ROWS**2, MAX_STRATA)
    if not n_strata or rows.shape[1] > MAX_FEATURES:
        return None
    size = len(rows) // n_strata
    ascending = np.sort(rows[: n_strata * size].astype(np.float64), axis=0)
    strata = ascending.reshape(n_strata, size, -1)  # [stratum][row][feature]

    # Of the values that begin a run of MIN_ROWS equal ones, take the nearest to the middle.
    starts = strata[:, : 1 - MIN_ROWS]
    begins_run = starts == strata[:, MIN_ROWS - 1 :]
    nearness = size - np.abs(np.arange(starts.shape[1]) - starts.shape[1] // 2)
    scores = begins_run * nearness[:, None]
    shared = np.take_along_axis(starts, scores.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    shared[~scores.any(axis=1)] = np.nan

    is_varied = (strata[:, 1:] != strata[:, :-1]).sum(axis=1) >= MIN_ROWS
    means = (strata / size).sum(axis=1)  # dividing first cannot overflow
    typical = np.where(is_varied & ~categorical, means, shared)
    typical[np.isinf(typical) | (~categorical & may_drift)] = np.nan
    return typical


def typical_rows(
    predictor: Predictor, schema: Schema, count: int, random: np.random.Generator
) -> np.ndarray:
    """Give `count` encoded rows, from the histogram mixture or else from the first tree."""
    mixture = predictor.priors.histogram if predictor.priors else None
    if mixture:
        with np.errstate(over="ignore"):
            rows = from_histograms(mixture, predictor.blend.class_priors, count, random)
    else:
        rows = from_leaves(predictor.trees[0], schema, predictor.stream_stats.strata, count, random)
    return np.where(np.isinf(rows), np.nan, rows)


def systematic_sample(weights: np.ndarray, count: int) -> np.ndarray:
    """Pick `count` ascending indices, at even steps of the cumulative weight."""
    cumulative = weights.cumsum()
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])


def from_histograms(
    mixture: HistogramMixture, class_priors: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Draw each row's component, then a bin for each column, and then a value within the bin."""
    layout = mixture.grid.layout
    edges = mixture.grid.edges
    components = systematic_sample(mixture.weights * class_priors[mixture.owner], count)
    cumulative = mixture.by_component[components].cumsum(axis=2)  # [row][column][bin]
    bins = (cumulative[..., :-1] < random.random((count, len(layout.centre), 1))).sum(axis=2)
    number_bins, category_bins = np.split(bins, [layout.values], axis=1)
    sample = layout.blank(count)

    # A column's last bin is for missing values.
    numeric = np.arange(layout.values)
    low = edges[numeric, np.minimum(number_bins, BINS - 1)]
    high = edges[numeric, np.minimum(number_bins + 1, BINS - 1)]
    values = low + (high - low) * random.random(low.shape)
    sample.values[:, : layout.values] = np.where(number_bins < BINS - 1, values, np.nan)

    has_category = category_bins < mixture.grid.bin_count - 1
    categories = np.where(has_category, layout.offsets[:-1] + category_bins, layout.offsets[1:])
    sample.categories[:, : len(layout.keep)] = categories
    return layout.unproject(sample)


def from_leaves(
    tree: TreePredictor,
    schema: Schema,
    strata: np.ndarray | None,
    count: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Scatter each row about a leaf's centre, and keep it within the rules that lead there.

    The strata then give each column its true shape, such as a pile of zeros.
    """
    arrays = tree.arrays()
    left = arrays.nodes["left"]
    is_leaf = left == np.arange(len(left))
    splits = np.flatnonzero(~is_leaf)
    parents = np.zeros(len(left), int)
    parents[left[splits]] = splits
    parents[left[splits] + 1] = splits

    leaves = systematic_sample(reach_of(tree) * is_leaf, count)
    centres, scales = arrays.scalings[leaves].transpose(1, 0, 2)
    with np.errstate(over="ignore"):
        rows = centres + random.normal(size=centres.shape) / scales

    all_codes = {j: np.array([*named(values)], int) for j, values in schema.categories.items()}
    distinct_leaves, first_rows = np.unique(leaves, return_index=True)
    rows_by_leaf = np.split(rows, first_rows[1:])  # views
    for leaf, leaf_rows in zip(distinct_leaves.tolist(), rows_by_leaf, strict=True):
        allowed_codes = confine_to_leaf(leaf_rows, leaf, arrays, parents, all_codes)
        for j, codes in allowed_codes.items():
            if strata is not None:
                is_allowed = np.isin(strata[:, j], codes)
                if is_allowed.any():
                    codes = strata[is_allowed, j]  # each code as often as it occurs
            leaf_rows[:, j] = random.permutation(evenly_spaced(codes, len(leaf_rows), random))

    if strata is not None:
        for j, column in enumerate(strata.T):
            values = column[~np.isnan(column)]
            if j not in all_codes and len(values):  # each row keeps its rank
                rows[np.argsort(rows[:, j], kind="stable"), j] = evenly_spaced(
                    values, count, random
                )
    return rows


def confine_to_leaf(
    rows: np.ndarray,
    leaf: int,
    arrays: TreeArrays,
    parents: np.ndarray,
    all_codes: dict[int, np.ndarray],
) -> dict[int, np.ndarray]:
    """Clip the rows' numbers to a leaf's region, and give the codes that reach it, by feature."""
    codes = dict(all_codes)
    node = leaf
    while node:
        parent = parents[node]
        is_left = node == arrays.nodes["left"][parent]
        j = int(arrays.nodes["feature"][parent])
        cut = arrays.nodes["cuts"][parent, 0]
        if j in codes:
            codes[j] = codes[j][np.isin(codes[j], arrays.members[parent]) == is_left]
        elif is_left:
            rows[:, j] = rows[:, j].clip(None, cut)
        else:
            rows[:, j] = rows[:, j].clip(np.nextafter(cut, np.inf), None)
        node = parent
    return codes


def evenly_spaced(values: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Pick so many of the values, in their order and at even steps. With none, give NaN."""
    if not len(values):
        return np.full(count, np.nan)
    positions = (np.arange(count) + random.random()) * len(values) / count
    return values[positions.astype(int)]
