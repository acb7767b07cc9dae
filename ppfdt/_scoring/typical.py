"""Make up rows like those that a model has learnt, from its predictor alone."""

import numpy as np

from ppfdt._input.categories import named
from ppfdt._input.category_rows import FEWEST_ROWS
from ppfdt._input.schema import Schema
from ppfdt._priors.histogram.grid import BINS
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._scoring.importance import reach_of
from ppfdt._scoring.predictor import Predictor
from ppfdt._tree.predictor import TreePredictor

MOST_STRATA = 64
STRATIFIED_ROWS = 2048  # at most about
MOST_FEATURES = 2000  # to share a prediction among. That work grows with their square


def strata_of(rows: np.ndarray, categorical: np.ndarray, may_drift: bool) -> np.ndarray | None:
    """Sort each column into equal strata, and give a typical value of each: [stratum][feature].

    That is a value which several rows share or, for numbers that are mostly different, their mean.
    So it shows nobody's value. NaN stands for gaps. Numbers that may drift are left out.
    """
    rows = rows[:: len(rows) // STRATIFIED_ROWS + 1]
    count = min(len(rows) // FEWEST_ROWS**2, MOST_STRATA)  # so that one of the two exists
    if not count or rows.shape[1] > MOST_FEATURES:
        return None
    size = len(rows) // count
    strata = np.sort(rows[: count * size].astype(np.float64), axis=0).reshape(count, size, -1)
    # Each value that begins a run of equal ones scores more, the nearer it is to the middle.
    starts = strata[:, : 1 - FEWEST_ROWS]
    nearness = size - np.abs(np.arange(starts.shape[1]) - starts.shape[1] // 2)
    scores = (starts == strata[:, FEWEST_ROWS - 1 :]) * nearness[:, None]
    shared = np.take_along_axis(starts, scores.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    shared[~scores.any(axis=1)] = np.nan
    is_varied = (strata[:, 1:] != strata[:, :-1]).sum(axis=1) >= FEWEST_ROWS
    typical = np.where(is_varied & ~categorical, (strata / size).sum(axis=1), shared)
    typical[np.isinf(typical) | (~categorical & may_drift)] = np.nan
    return typical


def typical_rows(
    predictor: Predictor, schema: Schema, count: int, random: np.random.Generator
) -> np.ndarray:
    if predictor.priors and (mixture := predictor.priors.histogram):
        with np.errstate(over="ignore"):
            rows = from_histograms(mixture, predictor.blend.class_priors, count, random)
    else:
        rows = from_leaves(predictor.trees[0], schema, predictor.stream_stats.strata, count, random)
    return np.where(np.isinf(rows), np.nan, rows)


def in_proportion(weights: np.ndarray, count: int) -> np.ndarray:
    """Pick places at even steps of their summed weight."""
    below = weights.cumsum()
    return np.searchsorted(below, (np.arange(count) + 0.5) / count * below[-1])


def from_histograms(
    mixture: HistogramMixture, class_priors: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    layout, edges = mixture.grid.layout, mixture.grid.edges
    below = mixture.by_component[
        in_proportion(mixture.weights * class_priors[mixture.owner], count)
    ].cumsum(axis=2)
    bins = (below[..., :-1] < random.random((count, len(layout.centre), 1))).sum(axis=2)
    numbers, codes = np.split(bins, [layout.values], axis=1)
    low, high = (edges[np.arange(layout.values), np.minimum(numbers + k, BINS - 1)] for k in (0, 1))
    sample = layout.blank(count)
    values = low + (high - low) * random.random(low.shape)
    sample.values[:, : layout.values] = np.where(numbers < BINS - 1, values, np.nan)
    places = np.where(
        codes < mixture.grid.bin_count - 1, layout.offsets[:-1] + codes, layout.offsets[1:]
    )
    sample.categories[:, : len(layout.keep)] = places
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
    arrays, left = tree.arrays(), tree.arrays().nodes["left"]
    is_leaf, parents = left == np.arange(len(left)), np.zeros(len(left), int)
    splits = np.flatnonzero(~is_leaf)
    parents[left[splits]] = parents[left[splits] + 1] = splits
    leaves = in_proportion(reach_of(tree) * is_leaf, count)
    centres, scales = arrays.scalings[leaves].transpose(1, 0, 2)
    with np.errstate(over="ignore"):
        rows = centres + random.normal(size=centres.shape) / scales
    all_codes = {j: np.array([*named(values)], int) for j, values in schema.categories.items()}
    distinct, firsts = np.unique(leaves, return_index=True)
    for node, own in zip(distinct.tolist(), np.split(rows, firsts[1:]), strict=True):
        codes = dict(all_codes)
        while node:
            is_left, node = node == left[parents[node]], parents[node]
            j, cut = int(arrays.nodes["feature"][node]), arrays.nodes["cuts"][node, 0]
            if j in codes:
                codes[j] = codes[j][np.isin(codes[j], arrays.members[node]) == is_left]
            else:
                ends = (None, cut) if is_left else (np.nextafter(cut, np.inf), None)
                own[:, j] = own[:, j].clip(*ends)
        for j, passing in codes.items():
            if strata is not None and (is_passing := np.isin(strata[:, j], passing)).any():
                passing = strata[is_passing, j]  # each code as often as it occurs
            own[:, j] = random.permutation(spread_over(passing, len(own), random))
    for j, column in enumerate(() if strata is None else strata.T):
        if j not in all_codes and len(values := column[~np.isnan(column)]):
            rows[np.argsort(rows[:, j], kind="stable"), j] = spread_over(values, count, random)
    return rows


def spread_over(values: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Pick so many of the values, in their order and at even steps. With none, give gaps."""
    if not len(values):
        return np.full(count, np.nan)
    return values[((np.arange(count) + random.random()) * len(values) / count).astype(int)]
