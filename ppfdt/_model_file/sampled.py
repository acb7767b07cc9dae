"""Store a model of sampled rows: its fitted mixture, and the counts that it learns from."""

from typing import Any

import numpy as np

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.sampled import Counts, Sampled
from ppfdt._model_file.fields import COUNT, FLAG, NOT_NAN, Range, Section, in_section, read_integer
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.histogram.grid import BINS
from ppfdt._priors.sampled.grid import SampledGrid, bins_for
from ppfdt._priors.sampled.mixture import SampledMixture, SampledPriors
from ppfdt._priors.sampled.reports import Joint, Reports
from ppfdt._priors.sampled.tally import MAX_MARKS, ReportCounter
from ppfdt._scoring.predictor import Predictor


def write_mixtures(priors: SampledPriors) -> tuple[Header, Arrays]:
    mixture = priors.histogram
    arrays = {"weights": mixture.weights, "shares": mixture.shares, "cooling": mixture.cooling}
    record = {"per_class": mixture.per_class}
    # These are left out where an older model has none, so that reports still name it rightly.
    if mixture.caution != 1:
        arrays["caution"] = np.array([mixture.caution])
    if mixture.grid.bin_count != BINS:
        record["bins"] = mixture.grid.bin_count
    return record, in_section("sampled", arrays)


def check_histograms_alone(stored: Arrays) -> None:
    """Take the priors' shares of the draws, and require that the histogram mixture has them all."""
    shares = Section(stored, "predictor").take("shares", "float64", (3,), FLAG)
    require(shares.tolist() == [0, 1, 0], "it draws from priors that it lacks")


def read_mixtures(settings: Settings, record: Any, stored: Arrays) -> SampledPriors:
    check_histograms_alone(stored)
    section = Section(stored, "sampled")
    per_class = read_integer(record, "per_class", 1, 1024)
    components = settings.classes * per_class
    bins = BINS
    if "bins" in record:
        expected = bins_for(settings.channel)
        bins = read_integer(record, "bins", expected, expected)
    weights = section.take("weights", "float32", (components,), Range(1e-30, 1.001))
    shape = len(settings.categorical), bins, components
    shares = section.take("shares", "float32", shape, Range(0, 1.001))
    cooling = section.take("cooling", "float64", (2,), Range(0.1, 1e9))
    caution = section.take_number("caution", Range(1, 1e9)) if "sampled.caution" in stored else 1.0
    grid = SampledGrid(settings.channel, settings.categorical, bins)
    mixture = SampledMixture(grid, weights.reshape(-1, per_class), shares, cooling, caution)
    return SampledPriors.of(mixture)


def write_reports(reports: Reports, prefix: str) -> Arrays:
    arrays = reports.joint._asdict()
    arrays["keys"] = reports.joint.keys.view(np.int64)  # the container has no uint64
    arrays["class_rows"] = reports.class_rows
    arrays["marginals"] = reports.marginals
    return in_section(prefix, arrays)


def read_reports(section: Section, size: int, blank: ReportCounter) -> Reports:
    """Read counts in the shapes of `blank`, with `size` reports that are kept whole."""
    n_classes, n_columns, n_cells = blank.marginals.shape
    n_sent = blank.grid.sampling.reported
    joint = Joint(
        section.take("keys", "int64", (size,), NOT_NAN).view(np.uint64),
        section.take("places", "int32", (size, n_sent), Range(-1, n_columns * n_cells - 1)),
        section.take("labels", "int32", (size,), Range(0, n_classes - 1)),
        section.take("counts", "int64", (size,), COUNT),
    )
    class_rows = section.take("class_rows", "float64", (n_classes,), COUNT)
    marginals = section.take("marginals", "int64", blank.marginals.shape, COUNT)
    reports = Reports(class_rows, marginals, joint)
    section.require(reports.singles() >= 0, "it keeps more reports than it has counted")
    return reports


def write(source: Sampled, position: int) -> tuple[Header, Arrays]:
    tally = source.tally
    build_reports = tally.snapshot()
    reports = build_reports()
    marks = {  # positions in the stream, and the marginals as they were there
        "marks": np.array([*tally.marks], np.int64),
        "marked": np.array([*tally.marks.values()]),
    }
    arrays = write_reports(reports, "tally") | in_section("tally", marks)
    record: Header = {
        "oldest": tally.oldest,
        "halvings": tally.halvings,
        "reports": len(reports.joint.keys),
        "marks": len(tally.marks),
    }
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
    record = header["prior"]
    position = predictor.stream_stats.rows
    source = Sampled.blank(settings, budget, predictor.priors.histogram.grid)
    source.mixture = predictor.priors.histogram
    source.class_priors = predictor.blend.class_priors
    source.is_erased = header.get("erased", False)

    tally = source.tally
    section = Section(stored, "tally")
    tally.oldest = read_integer(record, "oldest", 0, position - 1)
    tally.halvings = read_integer(record, "halvings", 0, 64)
    size = read_integer(record, "reports", 0, 2 * budget.window)
    tally.class_rows, tally.marginals, tally.joint = read_reports(section, size, tally)
    n_marks = read_integer(record, "marks", 0, MAX_MARKS)
    marks = section.take("marks", "int64", (n_marks,), Range(tally.oldest + 1, position))
    marked = section.take("marked", "int64", (n_marks, *tally.marginals.shape), COUNT)
    section.require(marked <= tally.marginals, "a mark has more than has been counted")
    tally.marks = dict(zip(marks.tolist(), marked, strict=True))

    if "checkpoint" in record:
        size = read_integer(record["checkpoint"], "reports", 0, 2 * budget.window)
        reports = read_reports(Section(stored, "checkpoint"), size, tally)
        rows = read_integer(record["checkpoint"], "rows", 1, position)
        source.checkpoint = Counts(lambda: reports, rows)
        source.is_ahead = record["is_ahead"]
        require(type(source.is_ahead) is bool, "is_ahead should be true or false")
    return source
