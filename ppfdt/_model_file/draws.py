"""Store the source of posterior draws: its mixtures, window, statistics and held-out scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.draws import Draws, make_priors
from ppfdt._learning.sources.evidence import Evidence
from ppfdt._model_file import fields, gaussian, histogram
from ppfdt._model_file.fields import COUNT, FLAG, Field, Range, Section, in_section, read_integer
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.histogram.grid import CELLS
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import Predictor

VALUE = Range(-1e4, 1e4, allows_nan=True)  # a standardised value, as the projection clips it
SCORE = Range(-1e12, 1e12)
LONGEST_BACKLOG = 16  # windows of rows that the priors have not been offered

CLASS_FIELDS = (
    Field("class_rows", "float64", lambda priors: priors.class_rows, COUNT),
    Field("fitted_rows", "float64", lambda priors: priors.fitted_rows, COUNT),
)
WINDOW_FIELDS = (
    Field(
        "window_values",
        "float32",
        lambda priors: priors.window.values[:, : priors.layout.values],
        VALUE,
    ),
    Field("window_labels", "int32", lambda priors: priors.labels, "label"),
    Field("window_repeats", "uint8", lambda priors: priors.repeats, COUNT),
)
EVIDENCE_FIELDS = (
    Field("weights", "float64", lambda evidence: evidence.weights, SCORE),
    Field("pulls", "float64", lambda evidence: evidence.pulls, SCORE),
)


def write_mixtures(priors: FrozenPriors) -> tuple[Header, Arrays]:
    assert priors.gaussian
    record, arrays = gaussian.write_mixture(priors.gaussian)
    record["histograms"] = 0
    if priors.histogram:
        record["histograms"] = len(priors.histogram.owner)
        arrays |= histogram.write_mixture(priors.histogram)
    return record, arrays


def read_mixtures(settings: Settings, record: Any, stored: Arrays) -> FrozenPriors:
    shares = tuple(Section(stored, "predictor").take("shares", "float64", (3,), FLAG).tolist())
    gaussians = gaussian.read_mixture(settings, record, stored)
    n_components = read_integer(record, "histograms", 0, 1024 * settings.classes)
    histograms = None
    if n_components:
        histograms = histogram.read_mixture(
            gaussians.layout, settings.classes, n_components, stored
        )
    return FrozenPriors(gaussians, histograms, shares)


def write(source: Draws, position: int) -> tuple[Header, Arrays]:
    priors = source.priors
    layout = priors.layout
    arrays = fields.snapshot(CLASS_FIELDS, priors)
    if priors.erased < position:  # otherwise the window is empty
        arrays |= fields.snapshot(WINDOW_FIELDS, priors)
        codes = priors.window.categories[:, : len(layout.keep)] - layout.offsets[:-1]
        arrays["window_categories"] = np.maximum(codes, 0)  # 0 while unfilled
    arrays |= gaussian.write_moments(priors.gaussian)
    if priors.histogram:
        arrays["cell_counts"] = priors.histogram.counts.astype(np.float64)
    record = {
        "oldest": int(priors.oldest),
        "summed": int(priors.summed),
        "erased": int(priors.erased),
    }
    scores = in_section("evidence", fields.snapshot(EVIDENCE_FIELDS, source.evidence))
    return record, in_section("prior", arrays) | scores


def read(
    settings: Settings, budget: Budget, predictor: Predictor, header: Any, stored: Arrays
) -> Draws:
    record = header["prior"]
    position = predictor.stream_stats.rows
    frozen = predictor.priors
    assert frozen
    assert frozen.gaussian
    require(bool(frozen.histogram) == bool(budget.histograms), "its budget is for other priors")
    section = Section(stored, "prior", label=Range(0, settings.classes - 1))
    layout = frozen.layout
    rows = budget.window
    # Shapes come from priors with no window, so nothing is allocated before its bytes are seen.
    blank = Priors(layout, settings.classes, 0, (0, 0), False)
    arrays = section.take_all(CLASS_FIELDS, blank)
    erased = read_integer(record, "erased", 0, position) if "erased" in record else 0
    if erased < position:
        arrays |= section.take_all(WINDOW_FIELDS, blank, rows)
        codes = section.take("window_categories", "int32", (rows, len(layout.keep)), COUNT)
        section.require(codes < np.diff(layout.offsets), "a row has an unknown category")
    else:  # no bytes back the size of an empty window
        section.require(rows <= WINDOW_ROWS, "the window is too long")

    priors = make_priors(settings, budget, layout)
    fields.fill(CLASS_FIELDS, priors, arrays)
    priors.erase_rows(erased)
    if erased < position:
        fields.fill(WINDOW_FIELDS, priors, arrays)
        priors.window.categories[:, : len(layout.keep)] = codes + layout.offsets[:-1]
    gaussian.read_moments(priors.gaussian, frozen.gaussian, section)
    if priors.histogram and frozen.histogram:
        shape = len(layout.centre), CELLS, len(frozen.histogram.owner)
        priors.histogram.counts = section.take("cell_counts", "float64", shape, COUNT)
        priors.histogram.frozen = frozen.histogram
    priors.oldest = read_integer(record, "oldest", 0, position)
    priors.summed = read_integer(
        record, "summed", max(position - LONGEST_BACKLOG * rows, 0), position
    )

    evidence = Evidence.around(predictor.blend.weights, bool(priors.histogram), settings.linear)
    if "evidence.weights" in stored:  # format 1 held no rows out
        scores: Any = Section(stored, "evidence").take_all(EVIDENCE_FIELDS, evidence)
        evidence = replace(evidence, **scores)
    return Draws(settings, priors, evidence)
