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
    single = isinstance(reports, str | bytes) or not isinstance(reports, Iterable)
    listed: list[Any] = [reports] if single else list(reports)  # type: ignore[arg-type]
    for each in listed:
        if not isinstance(each, Report):
            raise TypeError(
                f"reports must be Report objects, not {type(each).__name__}. Read a file's text "
                "with Report.from_json."
            )
    names = [f"reports[{index}]" for index in range(len(listed))]
    return judge_named(listed, names, None if model is None else learner_of(model), confidence)


def judge_named(
    reports: Sequence[Report], names: Sequence[str], learner: Model | None, confidence: float
) -> Judgement:
    valid = is_number(confidence) and 0.5 <= confidence < 1
    require(valid, "confidence", "at least 0.5 and below 1", confidence)
    if not reports:
        raise ValueError("There is no report to judge from.")
    check_together(reports, names)
    if learner is not None and reports[0]._model != (digest := model_digest(learner)):
        raise ValueError(
            f"{names[0]} is about the model {reports[0]._model[:12]}, but this one is "
            f"{digest[:12]}. A model that has learnt more rows is another model."
        )
    return Judgement(reports, pool(reports), float(confidence))


def check_together(reports: Sequence[Report], names: Sequence[str]) -> None:
    first, seen = reports[0], dict[str, str]()
    for each, name in zip(reports, names, strict=True):
        both = f"{names[0]} and {name}"
        if (each._model, each._labels.to_state()) != (first._model, first._labels.to_state()):
            raise ValueError(
                f"{both} are about different models: {first._model[:12]} and {each._model[:12]}."
            )
        if each._questions.positive != first._questions.positive:
            raise ValueError(f"{both} have different positive classes. Judge them apart.")
        if each._questions.thresholds != first._questions.thresholds:
            raise ValueError(f"{both} have different thresholds. Judge them apart.")
        if each._id in seen:
            raise ValueError(
                f"{seen[each._id]} and {name} are the same report, or were made with one seed."
            )
        seen[each._id] = name


def pool(reports: Sequence[Report]) -> dict[str, Shares]:
    """Weigh reports by their rows. By precision, the least private owner would speak for all."""
    alike: dict[Questions | ScoreHistograms, list[Report]] = {}
    for each in reports:
        alike.setdefault(each._mechanism, []).append(each)
    weights, parts = [], []
    for mechanism, group in alike.items():
        n_rows = sum(each.n_rows for each in group)
        counts = {
            topic: np.sum([np.concatenate(each._counts[topic]) for each in group], axis=0)
            for topic in group[0]._counts
        }
        if isinstance(mechanism, ScoreHistograms):
            parts.append(mechanism.shares(counts, n_rows, len(group)))
        else:
            parts.append(mechanism.shares(counts))
        weights.append(n_rows)
    shares = np.divide(weights, sum(weights))
    return {
        topic: Shares(
            np.tensordot(shares, [part[topic].mean for part in parts], 1),
            np.tensordot(shares**2, [part[topic].covariance for part in parts], 1),
        )
        for topic in parts[0]
        if all(topic in part for part in parts)
    }
