"""The source of draws: its mixtures, its window, its statistics and its evidence."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.draws import Draws, make_priors
from ppfdt._learning.sources.evidence import Evidence
from ppfdt._model_file import fields, gaussian, histogram
from ppfdt._model_file.fields import COUNT, FLAG, Field, Range, Section, finished, whole
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.histogram.grid import CELLS
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import Predictor

VALUE = Range(-1e4, 1e4, gaps=True)  # a standardised value, as the projection clips it
SCORE = Range(-1e12, 1e12)
LONGEST_BACKLOG = 16  # windows of rows that the priors have not been offered

CLASS_FIELDS = (
    Field("class_rows", "float64", lambda p: p.class_rows, COUNT),
    Field("fitted_rows", "float64", lambda p: p.fitted_rows, COUNT),
)
WINDOW_FIELDS = (
    Field("window_values", "float32", lambda p: p.window.values[:, : p.layout.values], VALUE),
    Field("window_labels", "int32", lambda p: p.labels, "label"),
    Field("window_repeats", "uint8", lambda p: p.repeats, COUNT),
)
EVIDENCE_FIELDS = (
    Field("weights", "float64", lambda e: e.weights, SCORE),
    Field("pulls", "float64", lambda e: e.pulls, SCORE),
)


def write_mixtures(priors: FrozenPriors) -> tuple[Header, Arrays]:
    assert priors.gaussian
    record, arrays = gaussian.write_mixture(priors.gaussian)
    record["histograms"] = len(priors.histogram.owner) if priors.histogram else 0
    return record, arrays | (histogram.write_mixture(priors.histogram) if priors.histogram else {})


def read_mixtures(settings: Settings, record: Any, stored: Arrays) -> FrozenPriors:
    shares = tuple(Section(stored, "predictor").take("shares", "float64", (3,), FLAG).tolist())
    gaussians, histograms = gaussian.read_mixture(settings, record, stored), None
    if count := whole(record, "histograms", 0, 1024 * settings.classes):
        histograms = histogram.read_mixture(gaussians.layout, settings.classes, count, stored)
    return FrozenPriors(gaussians, histograms, shares)


def write(source: Draws, position: int) -> tuple[Header, Arrays]:
    priors = source.priors
    arrays, layout = fields.snapshot(CLASS_FIELDS, priors), priors.layout
    if priors.erased < position:  # otherwise the window is empty
        arrays |= fields.snapshot(WINDOW_FIELDS, priors)
        codes = priors.window.categories[:, : len(layout.keep)] - layout.offsets[:-1]
        arrays["window_categories"] = np.maximum(codes, 0)  # 0 while unfilled
    arrays |= gaussian.write_moments(priors.gaussian)
    if priors.histogram:
        arrays["cell_counts"] = priors.histogram.counts.astype(np.float64)
    record = {"oldest": priors.oldest, "summed": priors.summed, "erased": priors.erased}
    scores = finished("evidence", fields.snapshot(EVIDENCE_FIELDS, source.evidence))
    return {name: int(rows) for name, rows in record.items()}, finished("prior", arrays) | scores


def read(
    settings: Settings, budget: Budget, predictor: Predictor, header: Any, stored: Arrays
) -> Draws:
    record = header["prior"]
    frozen, position = predictor.priors, predictor.stream_stats.rows
    assert frozen
    assert frozen.gaussian
    require(bool(frozen.histogram) == bool(budget.histograms), "its budget is for other priors")
    section, layout = Section(stored, "prior", label=Range(0, settings.classes - 1)), frozen.layout
    blank, rows = Priors(layout, settings.classes, 0, (0, 0), False), budget.window
    arrays = section.take_all(CLASS_FIELDS, blank)
    erased = whole(record, "erased", 0, position) if "erased" in record else 0
    if erased < position:
        arrays |= section.take_all(WINDOW_FIELDS, blank, rows)
        codes = section.take("window_categories", "int32", (rows, len(layout.keep)), COUNT)
        section.require(codes < np.diff(layout.offsets), "a row has an unknown category")
    else:  # no bytes back the size of an empty window
        section.require(rows <= WINDOW_ROWS, "the window is too long")

    priors = make_priors(settings, budget, layout)
    fields.fill(CLASS_FIELDS, priors, arrays)
    priors.forget_rows(erased)
    if erased < position:
        fields.fill(WINDOW_FIELDS, priors, arrays)
        priors.window.categories[:, : len(layout.keep)] = codes + layout.offsets[:-1]
    gaussian.read_moments(priors.gaussian, frozen.gaussian, section)
    if priors.histogram and frozen.histogram:
        shape = len(layout.centre), CELLS, len(frozen.histogram.owner)
        priors.histogram.counts = section.take("cell_counts", "float64", shape, COUNT)
        priors.histogram.frozen = frozen.histogram
    priors.oldest = whole(record, "oldest", 0, position)
    priors.summed = whole(record, "summed", max(position - LONGEST_BACKLOG * rows, 0), position)

    evidence = Evidence.around(predictor.blend.weights, bool(priors.histogram), settings.linear)
    if "evidence.weights" in stored:  # format 1 held no rows out
        scores: Any = Section(stored, "evidence").take_all(EVIDENCE_FIELDS, evidence)
        evidence = replace(evidence, **scores)
    return Draws(settings, priors, evidence)
