"""The Gaussian prior: its finished mixture, and the moments and window that it learns from."""

from typing import Any

import numpy as np

from ppfdt._model_file import fields
from ppfdt._model_file.container import Arrays, Header
from ppfdt._model_file.fields import COUNT, FINITE, FLAG, Field, Range, Section, whole
from ppfdt._priors.gaussian.layout import Layout
from ppfdt._priors.gaussian.mixture import TAIL_SHAPES, Denoiser, Mixture, Originals, Reports
from ppfdt._priors.gaussian.moments import Moments, diagonal
from ppfdt._priors.gaussian.prior import GaussianPrior
from ppfdt._stream.budget import Budget
from ppfdt._stream.engine import make_prior
from ppfdt._stream.settings import Settings

VALUE = Range(-1e4, 1e4, gaps=True)  # a standardised value, as the projection clips it
FACTOR, LOG = Range(-1e8, 1e8), Range(-1e6, 1e6)  # so that no density overflows float32
LONGEST_BACKLOG = 16  # windows of rows that the moments have not been offered

# For each array of a mixture: its type, what it has for each component, and its range.
PARTS: dict[Any, dict[str, tuple[str, str, Range]]] = {
    Reports: {
        "means": ("float32", "values", FACTOR),
        "whiteners": ("float32", "matrices", FACTOR),
        "log_scales": ("float32", "number", LOG),
        "log_categories": ("float32", "categories", LOG),
        "tail_shapes": ("int32", "values", Range(0, TAIL_SHAPES - 1)),
        "tail_steps": ("float32", "values", Range(0, 1e12)),
    },
    Denoiser: {
        "colourers": ("float32", "matrices", FACTOR),
        "pull": ("float32", "values", FACTOR),
        "jitter": ("float32", "values", FACTOR),
        "categories": ("float32", "categories", Range(0, 1)),
    },
    Originals: {
        "triangles": ("float64", "matrices", Range(-1e30, 1e30)),
        "shifts": ("float64", "blocks", Range(-1e30, 1e30)),
        "log_scales": ("float64", "number", LOG),
        "log_categories": ("float64", "categories", LOG),
    },
}
MOMENT_FIELDS = (
    Field("count", "float64", lambda m: m.count, COUNT),
    Field("mean", "float64", lambda m: m.mean, FACTOR),
    Field("covariance", "float64", lambda m: m.covariance, Range(-1e16, 1e16)),
    Field("categories", "float64", lambda m: m.categories, Range(-1e-9, 1.001)),
)
PRIOR_FIELDS = (
    Field("class_rows", "float64", lambda p: p.class_rows, COUNT),
    Field("fitted_rows", "float64", lambda p: p.fitted_rows, COUNT),
)
WINDOW_FIELDS = (
    Field("window_values", "float32", lambda p: p.window.values[:, : p.layout.values], VALUE),
    Field("window_labels", "int32", lambda p: p.labels, "label"),
)


def write_mixture(mixture: Any) -> tuple[Header, Arrays]:
    layout, used = mixture.layout, mixture.used[: mixture.layout.values].astype(np.uint8)
    own = {"centre": layout.centre, "spread": layout.spread, "owner": mixture.owner, "used": used}
    arrays = fields.finished("mixture", own)
    for part in mixture.parts:
        arrays |= fields.finished(type(part).__name__.lower(), part._asdict())
    return {"components": len(mixture.owner), "block": layout.size}, arrays


def read_mixture(settings: Settings, record: Any, stored: Arrays) -> Mixture:
    section, block = Section(stored, "mixture"), whole(record, "block", 8, 1024)
    centre = section.take("centre", "float64", settings.categorical.shape, FINITE)
    spread = section.take("spread", "float64", centre.shape, Range(1e-300, 1e300))
    section.require(2 * spread >= settings.channel.deviation, "a spread is below the noise")
    section.require(block % 8 == 0, "a block is not padded")
    layout = Layout(settings.channel, settings.categorical, centre, spread, block)
    components = whole(record, "components", 1, 1024 * settings.classes)
    owner = section.take("owner", "int32", (components,), Range(0, settings.classes - 1))
    section.require(owner[1:] >= owner[:-1], "components are not in order of class")
    used = section.take("used", "uint8", (layout.values,), FLAG) > 0
    shapes = {
        "number": (),
        "values": (layout.width,),
        "blocks": (layout.blocks, block),
        "matrices": (layout.blocks, block, block),
        "categories": (max(1, int(layout.offsets[-1])),),
    }
    parts: Any = []
    for part, arrays in PARTS.items():
        take = Section(stored, part.__name__.lower()).take
        found = {
            name: take(name, dtype, (components, *shapes[each]), within)
            for name, (dtype, each, within) in arrays.items()
        }
        parts.append(part(**found))
    used = np.pad(used, (0, layout.width - layout.values))
    return Mixture(layout, settings.classes, owner, used, tuple(parts))


def write_prior(prior: Any) -> tuple[Header, Arrays]:
    arrays, layout = fields.snapshot(PRIOR_FIELDS + WINDOW_FIELDS, prior), prior.layout
    places = prior.window.categories[:, : len(layout.keep)]
    arrays["window_categories"] = np.maximum(places - layout.offsets[:-1], 0)  # 0 while unfilled
    arrays |= fields.snapshot(MOMENT_FIELDS, prior.moments)
    return {"oldest": int(prior.oldest), "summed": int(prior.summed)}, fields.finished(
        "prior", arrays
    )


def read_prior(
    settings: Settings, budget: Budget, mixture: Any, position: int, record: Any, stored: Arrays
) -> GaussianPrior:
    section, layout = Section(stored, "prior", label=Range(0, settings.classes - 1)), mixture.layout
    blank, rows = GaussianPrior(layout, settings.classes, 0, 0, False), budget.window
    arrays = section.take_all(PRIOR_FIELDS, blank) | section.take_all(WINDOW_FIELDS, blank, rows)
    codes = section.take("window_categories", "int32", (rows, len(layout.keep)), COUNT)
    section.require(codes < np.diff(layout.offsets), "a row has an unknown category")
    moments = section.take_all(MOMENT_FIELDS, blank.moments, len(mixture.owner))
    covariance = moments["covariance"]
    section.require(np.isclose(covariance, covariance.mT), "a covariance is not symmetric")
    lowest = np.linalg.eigvalsh(covariance + diagonal(layout.floor))
    section.require(lowest > 0, "a covariance is not positive")

    prior = make_prior(settings, budget, layout)
    fields.fill(PRIOR_FIELDS + WINDOW_FIELDS, prior, arrays)
    prior.window.categories[:, : len(layout.keep)] = codes + layout.offsets[:-1]
    prior.frozen, prior.moments = mixture, Moments(mixture.owner, **moments)
    prior.oldest = whole(record, "oldest", 0, position)
    prior.summed = whole(record, "summed", max(position - LONGEST_BACKLOG * rows, 0), position)
    return prior
