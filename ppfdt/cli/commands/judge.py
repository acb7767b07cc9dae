"""``ppfdt judge``: measure a model by its owners' reports."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ppfdt._model_file import read_file
from ppfdt.cli.commands._reports import ReportOptions
from ppfdt.evaluation._decisions import plain
from ppfdt.evaluation._judge import judge_named
from ppfdt.evaluation._report import Report

_LARGEST_REPORT = 2**26


def judge(
    paths: Annotated[list[Path], Argument(metavar="REPORT", help="Files from `ppfdt report`.")],
    *,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Refuse reports about another model.")
    ] = None,
    recall: Annotated[
        float | None, Option(metavar="SHARE", help="Find the threshold for this recall.")
    ] = None,
    confidence: Annotated[float, Option(metavar="SHARE", help="That of each interval.")] = 0.95,
    report: ReportOptions,
) -> None:
    """Measure a model on original rows, from their owners' reports."""
    learner = None if model is None else read_file(model).learner
    judgement = judge_named(
        list(map(_read_report, paths)), list(map(str, paths)), learner, confidence
    )
    result = judgement.to_dict()
    text = str(judgement)
    if recall is not None:
        threshold = judgement.threshold_for(recall=recall)
        result["threshold_for"] = {"recall": recall} | plain(threshold)
        text += "\n\n" + _advice(recall, result["threshold_for"]["estimate"], threshold.low)
    report.show_parts(result, text, judgement.plot)


def _advice(recall: float, estimate: float | None, safe: float) -> str:
    wanted = f"a recall of {100 * recall:g}%"
    if estimate is None:
        return f"These reports cannot tell which threshold gives {wanted}."
    if safe:
        assurance = f"The highest that is shown to reach it is {safe:g}."
    else:
        assurance = "None is shown to reach it: that takes more rows or fewer thresholds."
    return f"The threshold for {wanted} is about {estimate:.3g}. {assurance}"


def _read_report(path: Path) -> Report:
    with path.open("rb") as file:
        try:
            return Report.from_json(file.read(_LARGEST_REPORT))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
