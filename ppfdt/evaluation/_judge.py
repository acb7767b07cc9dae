"""The analyst's side of judging: check that reports belong together, and pool them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ppfdt._input.checks import is_number, require
from ppfdt._owners.committee import Model
from ppfdt.evaluation._histograms import ScoreHistograms
from ppfdt.evaluation._judgement import Judgement
from ppfdt.evaluation._questions import Questions
from ppfdt.evaluation._report import Report, learner_of, model_digest
from ppfdt.evaluation._shares import Shares


def judge(
    reports: Report | Iterable[Report], *, model: Any = None, confidence: float = 0.95
) -> Judgement:
    """Estimate how a model does on the owners' original rows, from their private reports.

    Every row counts the same, so the figures are for all the owners' rows taken together.

    Parameters
    ----------
    reports : Report, or an iterable of them
        About one model, each on other rows. Their epsilons may differ.
    model : PPFDTClassifier or PPFDTForestClassifier, default=None
        If it is given, reports about any other model are refused.
    confidence : float, default=0.95
        The chance that each interval holds its true figure.

    Returns
    -------
    Judgement

    Raises
    ------
    ValueError
        If a report is given twice, or they differ in model, positive class or thresholds.
    """
    is_single = isinstance(reports, str | bytes) or not isinstance(reports, Iterable)
    listed: list[Any] = [reports] if is_single else list(reports)  # type: ignore[arg-type]
    for report in listed:
        if not isinstance(report, Report):
            raise TypeError(
                f"reports must be Report objects, not {type(report).__name__}. Read a file's text "
                "with Report.from_json."
            )
    names = [f"reports[{index}]" for index in range(len(listed))]
    return judge_named(listed, names, None if model is None else learner_of(model), confidence)


def judge_named(
    reports: Sequence[Report], names: Sequence[str], learner: Model | None, confidence: float
) -> Judgement:
    """Do as `judge`, with a name for each report that the messages use."""
    valid = is_number(confidence) and 0.5 <= confidence < 1
    require(valid, "confidence", "at least 0.5 and below 1", confidence)
    if not reports:
        raise ValueError("There is no report to judge from.")
    check_together(reports, names)
    if learner is not None:
        digest = model_digest(learner)
        if reports[0]._model != digest:
            raise ValueError(
                f"{names[0]} is about the model {reports[0]._model[:12]}, but this one is "
                f"{digest[:12]}. A model that has learnt more rows is another model."
            )
    return Judgement(reports, pool(reports), float(confidence))


def check_together(reports: Sequence[Report], names: Sequence[str]) -> None:
    """Refuse reports that differ in model, positive class or thresholds, or that repeat."""
    first = reports[0]
    name_by_id: dict[str, str] = {}
    for report, name in zip(reports, names, strict=True):
        both = f"{names[0]} and {name}"
        if report._model != first._model or report._labels.to_state() != first._labels.to_state():
            raise ValueError(
                f"{both} are about different models: {first._model[:12]} and {report._model[:12]}."
            )
        if report._questions.positive != first._questions.positive:
            raise ValueError(f"{both} have different positive classes. Judge them apart.")
        if report._questions.thresholds != first._questions.thresholds:
            raise ValueError(f"{both} have different thresholds. Judge them apart.")
        if report._id in name_by_id:
            raise ValueError(
                f"{name_by_id[report._id]} and {name} are the same report, or were made with one "
                "seed."
            )
        name_by_id[report._id] = name


def pool(reports: Sequence[Report]) -> dict[str, Shares]:
    """Estimate, for each topic that all the reports have, its shares among all their rows.

    Reports are weighted by their rows. By precision, the least private owner would speak for all.
    """
    groups: dict[Questions | ScoreHistograms, list[Report]] = {}
    for report in reports:
        groups.setdefault(report._mechanism, []).append(report)
    estimates = [shares_of_alike(group) for group in groups.values()]
    sizes = [sum(report.n_rows for report in group) for group in groups.values()]
    weights = np.divide(sizes, sum(sizes))
    pooled = {}
    for topic in estimates[0]:
        if all(topic in estimate for estimate in estimates):
            means = [estimate[topic].mean for estimate in estimates]
            covariances = [estimate[topic].covariance for estimate in estimates]
            mean = np.tensordot(weights, means, 1)
            pooled[topic] = Shares(mean, np.tensordot(weights**2, covariances, 1))
    return pooled


def shares_of_alike(reports: list[Report]) -> dict[str, Shares]:
    """Estimate each topic's shares from reports of one mechanism, whose counts add up."""
    counts = {}
    for topic in reports[0]._counts:
        by_report = [np.concatenate(report._counts[topic]) for report in reports]
        counts[topic] = np.sum(by_report, axis=0)
    mechanism = reports[0]._mechanism
    if isinstance(mechanism, ScoreHistograms):
        return mechanism.shares(counts, sum(report.n_rows for report in reports), len(reports))
    return mechanism.shares(counts)
