"""A model as it predicts: all that the scoring-only form holds."""

from typing import Any

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._model_file import gaussian, histogram, tree
from ppfdt._model_file.container import Arrays, Header, require
from ppfdt._model_file.fields import FINITE, MOST_ROWS, Range, Section, finished, whole
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._scoring.predictor import Blend, DriftEvent, Predictor, Record
from ppfdt._stream.settings import Settings
from ppfdt._tree.predictor import TreePredictor


def write(predictor: Predictor) -> tuple[Header, Arrays]:
    rows, centre, spread, events = predictor.record
    header: Header = {"rows": int(rows), "events": len(events), "trees": [], "mixture": None}
    own = {"centre": centre, "spread": spread, "events": np.array(events, np.int64)}
    arrays: Arrays = {}
    if priors := predictor.priors:
        own |= predictor.blend._asdict() | {"shares": np.array(priors.shares, float)}
        header["mixture"], arrays = gaussian.write_mixture(priors.gaussian)
        header["mixture"]["histograms"] = len(priors.histogram.owner) if priors.histogram else 0
        arrays |= histogram.write_mixture(priors.histogram) if priors.histogram else {}
    for index, each in enumerate(predictor.trees):
        sizes, more = tree.write(each, f"tree{index}")
        header["trees"].append(sizes)
        arrays |= more
    return header, finished("predictor", own) | arrays


def read(
    settings: Settings,
    schema: Schema,
    trees: list[TreePredictor],
    most_nodes: int,
    header: Any,
    stored: Arrays,
) -> Predictor:
    """Fill trees that have no node yet."""
    require(len(header["trees"]) == len(trees), "it has the wrong number of trees")
    for index, (each, sizes) in enumerate(zip(trees, header["trees"], strict=True)):
        tree.read(each, schema, sizes, stored, f"tree{index}", most_nodes)
    take = Section(stored, "predictor").take
    shape = whole(header, "events", 0, MOST_ROWS), len(DriftEvent._fields)
    events = take("events", "int64", shape, Range(-MOST_ROWS, MOST_ROWS)).tolist()
    record = Record(
        whole(header, "rows", 1, MOST_ROWS),
        take("centre", "float64", (schema.n_features,), FINITE),
        take("spread", "float64", (schema.n_features,), Range(0, np.inf)),
        [DriftEvent(*event) for event in events],
    )
    if not settings.restored:
        return Predictor(trees, settings.channel.bounds, record)
    blend = Blend(
        take("weights", "float64", (2, 2, 3), Range(0, 1)),
        take("sharpness", "float64", (2,), Range(0.1, 10)),
        take("class_priors", "float64", (settings.classes,), Range(1e-9, 1e18)),
        take("class_factors", "float64", (settings.classes,), Range(0, 1e50)),
    )
    require(blend.class_factors.max() > 1e-50, "every class has a factor of 0")
    shares = take("shares", "float64", (3,), Range(0, 1))
    gaussians, histograms = gaussian.read_mixture(settings, header["mixture"], stored), None
    if count := whole(header["mixture"], "histograms", 0, 1024 * settings.classes):
        histograms = histogram.read_mixture(gaussians.layout, settings.classes, count, stored)
    totals = np.append(blend.weights.sum(axis=2), shares.sum())
    require(np.abs(totals - 1).max() < 1e-9, "weights or shares do not add up to 1")
    has_part = shares[1] or blend.weights[..., 2].any()
    require(histograms or not has_part, "it blends in histograms that it lacks")
    require(not blend.weights[0, 1, 1], "its Gaussians vote on rows with gaps")
    priors = FrozenPriors(gaussians, histograms, tuple(shares.tolist()))
    return Predictor(trees, settings.channel.bounds, record, priors, blend)
