"""A model of sampled rows: its finished mixture, and the counts that it learns from."""

from typing import Any

import numpy as np

from ppfdt._core import Grower
from ppfdt._model_file.container import Arrays, Header
from ppfdt._model_file.fields import COUNT, NOT_NAN, Range, Section, finished, whole
from ppfdt._priors.histogram.grid import BINS
from ppfdt._priors.sampled.mixture import SampledGrid, SampledMixture
from ppfdt._priors.sampled.reports import Joint
from ppfdt._priors.sampled.tally import MOST_MARKS, Tally
from ppfdt._scoring.predictor import Predictor
from ppfdt._stream.budget import Budget
from ppfdt._stream.sampled import SampledEngine
from ppfdt._stream.settings import Settings


def write_mixture(mixture: SampledMixture) -> tuple[Header, Arrays]:
    own = {"weights": mixture.weights, "shares": mixture.shares, "cooling": mixture.cooling}
    return {"per_class": mixture.per_class}, finished("sampled", own)


def read_mixture(settings: Settings, record: Any, stored: Arrays) -> SampledMixture:
    take, per_class = Section(stored, "sampled").take, whole(record, "per_class", 1, 1024)
    components = settings.classes * per_class
    weights = take("weights", "float32", (components,), Range(1e-30, 1.001))
    shape = len(settings.categorical), BINS, components
    shares = take("shares", "float32", shape, Range(0, 1.001))
    cooling = take("cooling", "float64", (2,), Range(0.1, 1e9))
    grid = SampledGrid(settings.channel, settings.categorical)
    return SampledMixture(grid, weights.reshape(-1, per_class), shares, cooling)


def write_tally(tally: Tally) -> tuple[Header, Arrays]:
    class_rows, marginals, joint = tally.snapshot()()
    own = joint._asdict() | {"keys": joint.keys.view(np.int64)}
    own |= {"class_rows": class_rows, "marginals": marginals}
    own |= {
        "marks": np.array([*tally.marks], np.int64),
        "marked": np.array([*tally.marks.values()]),
    }
    sizes = {"reports": len(joint.keys), "marks": len(tally.marks)}
    return {"oldest": tally.oldest, "halvings": tally.halvings} | sizes, finished("tally", own)


def read_engine(
    settings: Settings,
    budget: Budget,
    growers: list[Grower],
    predictor: Predictor,
    record: Any,
    stored: Arrays,
) -> SampledEngine:
    assert predictor.priors
    assert isinstance(predictor.priors.histogram, SampledMixture)
    engine, section = SampledEngine.blank(settings, budget, growers), Section(stored, "tally")
    engine.position, engine.events = predictor.record.rows, predictor.record.events
    engine.mixture, engine.class_priors = predictor.priors.histogram, predictor.blend.class_priors
    tally, take, shape = engine.tally, section.take, engine.tally.marginals.shape
    tally.oldest = whole(record, "oldest", 0, engine.position - 1)
    tally.halvings = whole(record, "halvings", 0, 64)
    tally.class_rows = take("class_rows", "float64", shape[:1], COUNT)
    tally.marginals = take("marginals", "int64", shape, COUNT)
    size, sent = whole(record, "reports", 0, 2 * budget.window), tally.grid.sampling.reported
    tally.joint = Joint(
        take("keys", "int64", (size,), NOT_NAN).view(np.uint64),
        take("places", "int32", (size, sent), Range(-1, shape[1] * shape[2] - 1)),
        take("labels", "int32", (size,), Range(0, settings.classes - 1)),
        take("counts", "int64", (size,), COUNT),
    )
    section.require(tally.snapshot()().singles() >= 0, "it keeps more reports than it has counted")
    count = whole(record, "marks", 0, MOST_MARKS)
    marks = take("marks", "int64", (count,), Range(tally.oldest + 1, engine.position)).tolist()
    marked = take("marked", "int64", (count, *shape), COUNT)
    section.require(marked <= tally.marginals, "a mark has more than has been counted")
    tally.marks = dict(zip(marks, marked, strict=True))
    return engine
