"""The restoration: its mixture, its running moments and its window of recent rows."""

from typing import Any

import numpy as np

from ppfdt._model_file.container import Arrays
from ppfdt._model_file.fields import (
    COUNT,
    FINITE,
    FLAG,
    Field,
    Range,
    Section,
    fill,
    finished,
    kept,
    snapshot,
    whole,
)
from ppfdt._priors.gaussian.layout import Layout
from ppfdt._priors.gaussian.model import Mixture
from ppfdt._priors.gaussian.moments import Moments, diagonal
from ppfdt._priors.gaussian.stream import Restoration
from ppfdt._stream.budget import Budget
from ppfdt._stream.settings import Settings

PREFIX = "restoration"
VALUE = Range(-1e4, 1e4, gaps=True)  # a standardised value, as the projection clips it
LONGEST_BACKLOG = 16  # windows. It is at most one, unless interrupts came at just the wrong time

MOMENT_FIELDS = (
    Field("count", "float64", lambda m: m.count, COUNT),
    Field("mean", "float64", lambda m: m.mean, Range(-1e8, 1e8)),
    Field("covariance", "float64", lambda m: m.covariance, Range(-1e16, 1e16)),
    Field("categories", "float64", lambda m: m.categories, Range(-1e-9, 1.001)),
)
FIELDS = (
    Field("seen", "float64", lambda r: r.seen, COUNT),
    Field("present", "uint8", lambda r: r.present[: r.layout.values], FLAG),
    Field("modelled", "float64", lambda r: r.modelled, COUNT, scoring=False),
)
WINDOW_FIELDS = (
    Field("window_values", "float32", lambda r: r.window.values[:, : r.layout.values], VALUE),
    Field("window_labels", "int32", lambda r: r.labels, "class"),
)


def write(restoration: Restoration, scoring_only: bool) -> tuple[dict[str, int], Arrays]:
    layout, moments = restoration.layout, restoration.mixture.moments
    record = {"components": len(moments.owner)}
    own = {
        "centre": layout.centre.copy(),
        "spread": layout.spread.copy(),
        "owner": moments.owner.astype(np.int32),
        **snapshot(kept(FIELDS, scoring_only), restoration),
    }
    arrays = finished("mixture", snapshot(MOMENT_FIELDS, moments))
    if not scoring_only:
        record |= {"epoch": restoration.epoch, "absorbed": restoration.absorbed}
        arrays |= finished("running", snapshot(MOMENT_FIELDS, restoration.moments))
        own |= snapshot(WINDOW_FIELDS, restoration)
        places = restoration.window.categories[:, : len(layout.keep)]
        own["window_categories"] = np.maximum(places - layout.offsets[:-1], 0)  # 0 while unfilled
    return {name: int(value) for name, value in record.items()}, finished(PREFIX, own) | arrays


def read(
    settings: Settings,
    budget: Budget,
    position: int,
    record: Any,
    stored: Arrays,
    scoring_only: bool,
) -> Restoration:
    section = Section(stored, PREFIX, {"class": Range(0, settings.classes - 1)})
    centre = section.take("centre", "float64", settings.categorical.shape, FINITE)
    spread = section.take("spread", "float64", centre.shape, Range(1e-300, 1e300))
    section.require(2 * spread >= np.sqrt(settings.noise.variance), "a spread is below the noise")
    layout = Layout(settings.noise, settings.categorical, centre, spread, budget.block)

    components = whole(record, "components", 1, settings.classes * budget.components)
    owner = section.take("owner", "int32", (components,), "class")
    section.require(owner[1:] >= owner[:-1], "components are not in order of class")
    moments = take_moments(Section(stored, "mixture", {}), layout, owner)

    rows, blank = budget.window * (not scoring_only), Restoration(layout, settings.classes, 0, 0)
    arrays = section.take_all(kept(FIELDS, scoring_only), blank)
    arrays |= section.take_all(WINDOW_FIELDS, blank, rows)
    codes = section.take("window_categories", "int32", (rows, len(layout.keep)), COUNT)
    section.require(codes < np.diff(layout.offsets), "a row has an unknown category")

    restoration = Restoration(layout, settings.classes, rows, budget.components)
    restoration.present[:] = True  # the padding is never missing
    fill([*kept(FIELDS, scoring_only), *WINDOW_FIELDS], restoration, arrays)
    restoration.window.categories[:, : len(layout.keep)] = codes + layout.offsets[:-1]
    restoration.moments = moments
    if not scoring_only:
        restoration.moments = take_moments(Section(stored, "running", {}), layout, owner)
        restoration.epoch = whole(record, "epoch", 0, position)
        oldest = max(position - LONGEST_BACKLOG * rows, 0)
        restoration.absorbed = whole(record, "absorbed", oldest, position)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        restoration.mixture = Mixture(layout, moments, settings.classes)
    return restoration


def take_moments(section: Section, layout: Layout, owner: np.ndarray) -> Moments:
    arrays = section.take_all(MOMENT_FIELDS, Moments.vague(layout, owner[:0]), len(owner))
    covariance = arrays["covariance"]
    section.require(np.isclose(covariance, covariance.mT), "a covariance is not symmetric")
    try:
        np.linalg.cholesky(covariance + diagonal(layout.floor))
    except np.linalg.LinAlgError:
        section.require(False, "a covariance is not positive")
    return Moments(owner, **arrays)
