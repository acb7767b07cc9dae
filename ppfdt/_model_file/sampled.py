"""A model of sampled rows: its finished mixture, and the counts that it learns from."""

from typing import Any

import numpy as np

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.sampled import Counts, Sampled
from ppfdt._model_file.fields import COUNT, FLAG, NOT_NAN, Range, Section, finished, whole
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.histogram.grid import BINS
from ppfdt._priors.sampled.grid import SampledGrid, bins_for
from ppfdt._priors.sampled.mixture import SampledMixture, SampledPriors
from ppfdt._priors.sampled.reports import Joint, Reports
from ppfdt._priors.sampled.tally import MOST_MARKS, ReportCounter
from ppfdt._scoring.predictor import Predictor


def write_mixtures(priors: SampledPriors) -> tuple[Header, Arrays]:
    mixture = priors.histogram
    own = {"weights": mixture.weights, "shares": mixture.shares, "cooling": mixture.cooling}
    record = {"per_class": mixture.per_class}
    # These are left out where an older model has none, so that reports still name it rightly.
    if mixture.caution != 1:
        own["caution"] = np.array([mixture.caution])
    if mixture.grid.bin_count != BINS:
        record["bins"] = mixture.grid.bin_count
    return record, finished("sampled", own)


def read_mixtures(settings: Settings, record: Any, stored: Arrays) -> SampledPriors:
    of_draws = Section(stored, "predictor").take("shares", "float64", (3,), FLAG)
    require(of_draws.tolist() == [0, 1, 0], "it draws from priors that it lacks")
    take, per_class = Section(stored, "sampled").take, whole(record, "per_class", 1, 1024)
    components = settings.classes * per_class
    bins = bins_for(settings.channel)
    bins = whole(record, "bins", bins, bins) if "bins" in record else BINS
    weights = take("weights", "float32", (components,), Range(1e-30, 1.001))
    shape = len(settings.categorical), bins, components
    shares = take("shares", "float32", shape, Range(0, 1.001))
    cooling = take("cooling", "float64", (2,), Range(0.1, 1e9))
    caution = 1.0
    if "sampled.caution" in stored:
        caution = take("caution", "float64", (1,), Range(1, 1e9)).item()
    grid = SampledGrid(settings.channel, settings.categorical, bins)
    mixture = SampledMixture(grid, weights.reshape(-1, per_class), shares, cooling, caution)
    return SampledPriors.of(mixture)


def write_reports(reports: Reports, prefix: str) -> Arrays:
    own = reports.joint._asdict() | {"keys": reports.joint.keys.view(np.int64)}
    own |= {"class_rows": reports.class_rows, "marginals": reports.marginals}
    return finished(prefix, own)


def read_reports(section: Section, size: int, blank: ReportCounter) -> Reports:
    take, shape, sent = section.take, blank.marginals.shape, blank.grid.sampling.reported
    joint = Joint(
        take("keys", "int64", (size,), NOT_NAN).view(np.uint64),
        take("places", "int32", (size, sent), Range(-1, shape[1] * shape[2] - 1)),
        take("labels", "int32", (size,), Range(0, shape[0] - 1)),
        take("counts", "int64", (size,), COUNT),
    )
    class_rows = take("class_rows", "float64", shape[:1], COUNT)
    reports = Reports(class_rows, take("marginals", "int64", shape, COUNT), joint)
    section.require(reports.singles() >= 0, "it keeps more reports than it has counted")
    return reports


def write(source: Sampled, position: int) -> tuple[Header, Arrays]:
    tally = source.tally
    reports = tally.snapshot()()
    marks = {
        "marks": np.array([*tally.marks], np.int64),
        "marked": np.array([*tally.marks.values()]),
    }
    arrays = write_reports(reports, "tally") | finished("tally", marks)
    record: Header = {"oldest": tally.oldest, "halvings": tally.halvings}
    record |= {"reports": len(reports.joint.keys), "marks": len(tally.marks)}
    if source.checkpoint:
        reports = source.checkpoint.reports()
        arrays |= write_reports(reports, "checkpoint")
        record["checkpoint"] = {"reports": len(reports.joint.keys), "rows": source.checkpoint.rows}
        record["is_ahead"] = source.is_ahead
    return record, arrays


def read(
    settings: Settings, budget: Budget, predictor: Predictor, header: Any, stored: Arrays
) -> Sampled:
    assert isinstance(predictor.priors, SampledPriors)
    record, position = header["prior"], predictor.stream_stats.rows
    source = Sampled.blank(settings, budget, predictor.priors.histogram.grid)
    source.mixture = predictor.priors.histogram
    source.class_priors = predictor.blend.class_priors
    source.is_erased = header.get("erased", False)
    tally, section = source.tally, Section(stored, "tally")
    tally.oldest = whole(record, "oldest", 0, position - 1)
    tally.halvings = whole(record, "halvings", 0, 64)
    size = whole(record, "reports", 0, 2 * budget.window)
    tally.class_rows, tally.marginals, tally.joint = read_reports(section, size, tally)
    count = whole(record, "marks", 0, MOST_MARKS)
    marks = section.take("marks", "int64", (count,), Range(tally.oldest + 1, position))
    marked = section.take("marked", "int64", (count, *tally.marginals.shape), COUNT)
    section.require(marked <= tally.marginals, "a mark has more than has been counted")
    tally.marks = dict(zip(marks.tolist(), marked, strict=True))
    if "checkpoint" in record:
        size = whole(record["checkpoint"], "reports", 0, 2 * budget.window)
        reports = read_reports(Section(stored, "checkpoint"), size, tally)
        rows = whole(record["checkpoint"], "rows", 1, position)
        source.checkpoint, source.is_ahead = Counts(lambda: reports, rows), record["is_ahead"]
        require(type(source.is_ahead) is bool, "is_ahead should be true or false")
    return source
