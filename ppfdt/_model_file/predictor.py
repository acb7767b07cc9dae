"""Store a predictor: its trees, mixtures and blend. The scoring-only form holds no other arrays."""

from typing import Any

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources import source_for
from ppfdt._model_file import tree
from ppfdt._model_file.fields import (
    FINITE,
    FINITE_OR_NAN,
    FLAG,
    MAX_ROWS,
    Range,
    Section,
    in_section,
    read_integer,
    read_weight,
)
from ppfdt._model_file.sources import SOURCE_FORMATS
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._scoring.label_correction import LabelCorrection
from ppfdt._scoring.predictor import Blend, DriftEvent, Predictor, StreamStats
from ppfdt._scoring.typical import MAX_STRATA
from ppfdt._tree.predictor import TreePredictor


def write(predictor: Predictor, settings: Settings, schema: Schema) -> tuple[Header, Arrays]:
    rows, centre, spread, events, mean_weight, strata = predictor.stream_stats
    header: Header = {"rows": int(rows), "events": len(events), "trees": [], "mixture": None}
    if mean_weight != 1:  # so that an older model keeps the digest that reports name it by
        header["mean_weight"] = mean_weight
    header["quadratic"] = predictor.trees[0].quadratic
    section = {"centre": centre, "spread": spread, "events": np.array(events, np.int64)}
    if strata is not None:
        header["strata"] = len(strata)
        section["strata"] = strata.copy()
    other_sections: Arrays = {}
    write_mixtures = SOURCE_FORMATS[source_for(settings)].write_mixtures
    if write_mixtures and predictor.priors:
        section |= predictor.blend._asdict()
        section["shares"] = np.array(predictor.priors.shares, float)
        header["mixture"], other_sections = write_mixtures(predictor.priors)
    if predictor.label_correction:
        other_sections |= write_label_correction(predictor.label_correction)
    for index, one_tree in enumerate(predictor.trees):
        sizes, tree_arrays = tree.write(one_tree, schema, f"tree{index}")
        header["trees"].append(sizes)
        other_sections |= tree_arrays
    return header, in_section("predictor", section) | other_sections


def write_label_correction(correction: LabelCorrection) -> Arrays:
    arrays = {name: np.array(value, float, ndmin=1) for name, value in correction._asdict().items()}
    return in_section("flips", arrays)


def read_label_correction(classes: int, stored: Arrays) -> LabelCorrection:
    section = Section(stored, "flips")
    correction = LabelCorrection(
        section.take_number("gain", Range(0, 1e9)),
        section.take_number("trust", FLAG),
        section.take_number("softness", Range(1e-6, 1e3)),
        section.take("offsets", "float64", (classes,), Range(-1e3, 1e3)),
        section.take("factors", "float64", (classes,), Range(0, 1e50)),
    )
    require(correction.factors.max() > 1e-50, "every class has a factor of 0")
    return correction


def read_stream_stats(header: Any, section: Section, n_features: int) -> StreamStats:
    shape = read_integer(header, "events", 0, MAX_ROWS), len(DriftEvent._fields)
    events = section.take("events", "int64", shape, Range(-MAX_ROWS, MAX_ROWS)).tolist()
    strata = None
    if "strata" in header:
        shape = read_integer(header, "strata", 1, MAX_STRATA), n_features
        strata = section.take("strata", "float64", shape, FINITE_OR_NAN)
    return StreamStats(
        read_integer(header, "rows", 1, MAX_ROWS),
        section.take("centre", "float64", (n_features,), FINITE),
        section.take("spread", "float64", (n_features,), Range(0, np.inf)),
        [DriftEvent(*event) for event in events],
        read_weight(header, "mean_weight") if "mean_weight" in header else 1.0,
        strata,
    )


def read_blend(section: Section, classes: int) -> Blend:
    blend = Blend(
        section.take("weights", "float64", (2, 2, 3), Range(0, 1)),
        section.take("class_priors", "float64", (classes,), Range(1e-9, 1e18)),
        section.take("class_factors", "float64", (classes,), Range(0, 1e50)),
        section.take("doubt", "float64", (1,), FLAG),
        section.take("sharpness", "float64", (2,), Range(0.1, 10)),
    )
    require(blend.class_factors.max() > 1e-50, "every class has a factor of 0")
    return blend


def check_blend(blend: Blend, priors: FrozenPriors) -> None:
    """Check that weights add up to 1, and go only to members that exist and can answer."""
    totals = np.append(blend.weights.sum(axis=2), [sum(priors.shares)])
    require(np.abs(totals - 1).max() < 1e-9, "weights or shares do not add up to 1")
    for absent in {0, 1} - set(priors.mixtures):  # among the voters, the trees come before them
        has_part = priors.shares[absent] or blend.weights[..., absent + 1].any()
        require(not has_part, "it blends in a mixture that it lacks")
    require(not blend.weights[0, 1, 1], "its Gaussians vote on rows with missing values")


def read(
    settings: Settings,
    schema: Schema,
    trees: list[TreePredictor],
    most_nodes: int,
    header: Any,
    stored: Arrays,
) -> Predictor:
    """Fill trees that have no node yet, and give the predictor that they are part of."""
    require(len(header["trees"]) == len(trees), "it has the wrong number of trees")
    for index, (one_tree, sizes) in enumerate(zip(trees, header["trees"], strict=True)):
        tree.read(one_tree, schema, sizes, stored, f"tree{index}", most_nodes)
    section = Section(stored, "predictor")
    stats = read_stream_stats(header, section, schema.n_features)
    flips = read_label_correction(settings.classes, stored) if settings.undoes_flips else None
    read_mixtures = SOURCE_FORMATS[source_for(settings)].read_mixtures
    if not read_mixtures:
        return Predictor(trees, settings.channel.bounds, stats, label_correction=flips)
    blend = read_blend(section, settings.classes)
    priors = read_mixtures(settings, header["mixture"], stored)
    check_blend(blend, priors)
    return Predictor(trees, settings.channel.bounds, stats, priors, blend, flips)
