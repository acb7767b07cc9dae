"""A model as it predicts: all that the scoring-only form holds."""

from typing import Any

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._model_file import prior, tree
from ppfdt._model_file.container import Arrays, Header, require
from ppfdt._model_file.fields import FINITE, MOST_ROWS, Range, Section, finished, whole
from ppfdt._scoring.predictor import Blend, DriftEvent, Predictor, Record
from ppfdt._stream.settings import Settings
from ppfdt._tree.predictor import TreePredictor


def write(predictor: Predictor) -> tuple[Header, Arrays]:
    rows, centre, spread, events = predictor.record
    header: Header = {"rows": int(rows), "events": len(events), "trees": [], "mixture": None}
    own = {"centre": centre, "spread": spread, "events": np.array(events, np.int64)}
    arrays: Arrays = {}
    if predictor.prior:
        *weights, own["class_priors"], own["class_factors"] = predictor.blend
        own["blend"] = np.array(weights, float)
        header["mixture"], arrays = prior.write_mixture(predictor.prior)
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
    vote, on_noisy, on_gaps = take("blend", "float64", (3,), Range(0, 1)).tolist()
    priors = take("class_priors", "float64", (settings.classes,), Range(1e-9, 1e18))
    factors = take("class_factors", "float64", (settings.classes,), Range(0, 1e50))
    require(factors.max() > 1e-50, "every class has a factor of 0")
    blend = Blend(vote, on_noisy, on_gaps, priors, factors)
    mixture = prior.read_mixture(settings, header["mixture"], stored)
    return Predictor(trees, settings.channel.bounds, record, mixture, blend)
