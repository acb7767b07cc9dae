"""Store the Gaussian prior: its fitted mixture, and the moments that it learns from."""

from typing import Any

import numpy as np

from ppfdt._learning.settings import Settings
from ppfdt._model_file import fields
from ppfdt._model_file.fields import COUNT, FINITE, FLAG, Field, Range, Section, read_integer
from ppfdt._output.container import Arrays, Header
from ppfdt._priors.gaussian.mixture import (
    TAIL_SHAPES,
    Denoiser,
    GaussianMixture,
    OriginalGaussians,
    ReportGaussians,
)
from ppfdt._priors.gaussian.moments import Moments, diagonal
from ppfdt._priors.gaussian.prior import GaussianPrior
from ppfdt._priors.layout import Layout

# Within these, no density overflows float32.
FACTOR = Range(-1e8, 1e8)
LOG = Range(-1e6, 1e6)

SECTIONS = {ReportGaussians: "reports", Denoiser: "denoiser", OriginalGaussians: "originals"}
# For each array of a mixture's parts: its type, the kind of shape per component, and its range.
PARTS: dict[Any, dict[str, tuple[str, str, Range]]] = {
    ReportGaussians: {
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
    OriginalGaussians: {
        "triangles": ("float64", "matrices", Range(-1e30, 1e30)),
        "shifts": ("float64", "blocks", Range(-1e30, 1e30)),
        "log_scales": ("float64", "number", LOG),
        "log_categories": ("float64", "categories", LOG),
    },
}
MOMENT_FIELDS = (
    Field("count", "float64", lambda moments: moments.count, COUNT),
    Field("mean", "float64", lambda moments: moments.mean, FACTOR),
    Field("covariance", "float64", lambda moments: moments.covariance, Range(-1e16, 1e16)),
    Field("categories", "float64", lambda moments: moments.categories, Range(-1e-9, 1.001)),
)


def write_mixture(mixture: GaussianMixture) -> tuple[Header, Arrays]:
    layout = mixture.layout
    used = mixture.used[: layout.values].astype(np.uint8)
    arrays = fields.in_section(
        "mixture",
        {"centre": layout.centre, "spread": layout.spread, "owner": mixture.owner, "used": used},
    )
    for part in mixture.parts:
        arrays |= fields.in_section(SECTIONS[type(part)], part._asdict())
    return {"components": len(mixture.owner), "block": layout.size}, arrays


def read_mixture(settings: Settings, record: Any, stored: Arrays) -> GaussianMixture:
    section = Section(stored, "mixture")
    block = read_integer(record, "block", 8, 1024)  # the side of a block of the covariance
    centre = section.take("centre", "float64", settings.categorical.shape, FINITE)
    spread = section.take("spread", "float64", centre.shape, Range(1e-300, 1e300))
    section.require(2 * spread >= settings.channel.deviation, "a spread is below the noise")
    section.require(block % 8 == 0, "a block is not padded")
    layout = Layout(settings.channel, settings.categorical, centre, spread, block)
    components = read_integer(record, "components", 1, 1024 * settings.classes)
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
    for part_type, specifications in PARTS.items():
        part_section = Section(stored, SECTIONS[part_type])
        arrays = {
            name: part_section.take(name, dtype, (components, *shapes[kind]), within)
            for name, (dtype, kind, within) in specifications.items()
        }
        parts.append(part_type(**arrays))
    used = np.pad(used, (0, layout.width - layout.values))
    return GaussianMixture(layout, settings.classes, owner, used, tuple(parts))


def write_moments(prior: GaussianPrior) -> Arrays:
    return fields.snapshot(MOMENT_FIELDS, prior.moments)


def read_moments(prior: GaussianPrior, mixture: GaussianMixture, section: Section) -> None:
    moments = section.take_all(MOMENT_FIELDS, prior.moments, len(mixture.owner))
    covariance = moments["covariance"]
    section.require(np.isclose(covariance, covariance.mT), "a covariance is not symmetric")
    eigenvalues = np.linalg.eigvalsh(covariance + diagonal(prior.layout.floor))
    section.require(eigenvalues > 0, "a covariance is not positive")
    prior.frozen = mixture
    prior.used = mixture.used
    prior.moments = Moments(mixture.owner, **moments)
