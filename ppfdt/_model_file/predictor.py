"""A model as it predicts: all that the scoring-only form holds."""

from typing import Any

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources import source_for
from ppfdt._model_file import tree
from ppfdt._model_file.fields import (
    FINITE,
    FLAG,
    MOST_ROWS,
    Range,
    Section,
    finished,
    weight,
    whole,
)
from ppfdt._model_file.sources import FORMS
from ppfdt._output.container import Arrays, Header, require
from ppfdt._scoring.label_correction import LabelCorrection
from ppfdt._scoring.predictor import Blend, DriftEvent, Predictor, StreamStats
from ppfdt._scoring.typical import MOST_STRATA
from ppfdt._tree.predictor import TreePredictor


def write(predictor: Predictor, settings: Settings, schema: Schema) -> tuple[Header, Arrays]:
    rows, centre, spread, events, mean_weight, strata = predictor.stream_stats
    header: Header = {"rows": int(rows), "events": len(events), "trees": [], "mixture": None}
    if mean_weight != 1:  # so that an older model keeps the digest that reports name it by
        header["mean_weight"] = mean_weight
    header["quadratic"] = predictor.trees[0].quadratic
    own = {"centre": centre, "spread": spread, "events": np.array(events, np.int64)}
    if strata is not None:
        header["strata"], own["strata"] = len(strata), strata.copy()
    arrays: Arrays = {}
    write_mixtures = FORMS[source_for(settings)].write_mixtures
    if write_mixtures and (priors := predictor.priors):
        own |= predictor.blend._asdict() | {"shares": np.array(priors.shares, float)}
        header["mixture"], arrays = write_mixtures(priors)
    if flips := predictor.flips:
        arrays |= finished(
            "flips", {k: np.array(v, float, ndmin=1) for k, v in flips._asdict().items()}
        )
    for index, each in enumerate(predictor.trees):
        sizes, more = tree.write(each, schema, f"tree{index}")
        header["trees"].append(sizes)
        arrays |= more
    return header, finished("predictor", own) | arrays


def read_strata(header: Any, stored: Arrays, schema: Schema) -> np.ndarray:
    shape = whole(header, "strata", 1, MOST_STRATA), schema.n_features
    return Section(stored, "predictor").take("strata", "float64", shape, FINITE._replace(gaps=True))


def read_flips(classes: int, stored: Arrays) -> LabelCorrection:
    take = Section(stored, "flips").take
    flips = LabelCorrection(
        take("gain", "float64", (1,), Range(0, 1e9)).item(),
        take("trust", "float64", (1,), FLAG).item(),
        take("softness", "float64", (1,), Range(1e-6, 1e3)).item(),
        take("offsets", "float64", (classes,), Range(-1e3, 1e3)),
        take("factors", "float64", (classes,), Range(0, 1e50)),
    )
    require(flips.factors.max() > 1e-50, "every class has a factor of 0")
    return flips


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
    record = StreamStats(
        whole(header, "rows", 1, MOST_ROWS),
        take("centre", "float64", (schema.n_features,), FINITE),
        take("spread", "float64", (schema.n_features,), Range(0, np.inf)),
        [DriftEvent(*event) for event in events],
        weight(header, "mean_weight") if "mean_weight" in header else 1.0,
        read_strata(header, stored, schema) if "strata" in header else None,
    )
    flips = read_flips(settings.classes, stored) if settings.undoes_flips else None
    if not (read_mixtures := FORMS[source_for(settings)].read_mixtures):
        return Predictor(trees, settings.channel.bounds, record, flips=flips)
    blend = Blend(
        take("weights", "float64", (2, 2, 3), Range(0, 1)),
        take("class_priors", "float64", (settings.classes,), Range(1e-9, 1e18)),
        take("class_factors", "float64", (settings.classes,), Range(0, 1e50)),
        take("doubt", "float64", (1,), FLAG),
        take("sharpness", "float64", (2,), Range(0.1, 10)),
    )
    require(blend.class_factors.max() > 1e-50, "every class has a factor of 0")
    priors = read_mixtures(settings, header["mixture"], stored)
    totals = np.append(blend.weights.sum(axis=2), sum(priors.shares))
    require(np.abs(totals - 1).max() < 1e-9, "weights or shares do not add up to 1")
    for index in {0, 1} - set(priors.mixtures):
        has_part = priors.shares[index] or blend.weights[..., index + 1].any()
        require(not has_part, "it blends in a mixture that it lacks")
    require(not blend.weights[0, 1, 1], "its Gaussians vote on rows with gaps")
    return Predictor(trees, settings.channel.bounds, record, priors, blend, flips)
