"""Make up rows like those that a model has learnt, from its predictor alone."""

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._priors.histogram.grid import BINS
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._scoring.predictor import Predictor
from ppfdt.explain._view import Shape


def typical_rows(
    predictor: Predictor, schema: Schema, count: int, random: np.random.Generator
) -> np.ndarray:
    if predictor.priors and (mixture := predictor.priors.histogram):
        return from_histograms(mixture, predictor.blend.class_priors, count, random)
    tree = predictor.trees[0]
    return from_leaves(Shape(tree), tree.arrays().scalings[:, 0], schema, count, random)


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
    places = np.where(codes < BINS - 1, layout.offsets[:-1] + codes, layout.offsets[1:])
    sample.categories[:, : len(layout.keep)] = places
    return layout.unproject(sample)


def from_leaves(
    shape: Shape, centres: np.ndarray, schema: Schema, count: int, random: np.random.Generator
) -> np.ndarray:
    """Scatter each row about a leaf's centre, and keep it within the rules that lead there."""
    splits = np.flatnonzero(~shape.is_leaf)
    parents = np.zeros(len(shape.left), int)
    parents[shape.left[splits]] = parents[shape.left[splits] + 1] = splits
    leaves = in_proportion(shape.reach * shape.is_leaf, count)
    with np.errstate(over="ignore"):
        rows = centres[leaves] + random.normal(size=centres[leaves].shape) / shape.scales[leaves]
    for row, node in zip(rows, leaves.tolist(), strict=True):
        codes = {j: np.arange(len(values)) for j, values in schema.categories.items()}
        while node:
            is_left, node = node == shape.left[parents[node]], parents[node]
            j, cut = int(shape.nodes["feature"][node]), shape.nodes["cuts"][node, 0]
            if j in codes:
                codes[j] = codes[j][np.isin(codes[j], shape.members[node]) == is_left]
            else:
                row[j] = min(row[j], cut) if is_left else max(row[j], np.nextafter(cut, np.inf))
        for j, own in codes.items():
            row[j] = random.choice(own) if len(own) else np.nan
    return np.where(np.isinf(rows), np.nan, rows)
