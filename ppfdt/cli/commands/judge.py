"""``ppfdt judge``: measure a model by its owners' reports."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ppfdt.cli.commands._reports import ReportOptions
from ppfdt.cli.scoring.models import read_learner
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
    forms: ReportOptions,
) -> None:
    """Measure a model on original rows, from their owners' reports."""
    learner = None if model is None else read_learner(model)
    found = judge_named(list(map(_read, paths)), list(map(str, paths)), learner, confidence)
    result, text = found.to_dict(), str(found)
    if recall is not None:
        threshold = found.threshold_for(recall=recall)
        result["threshold_for"] = {"recall": recall} | plain(threshold)
        text += "\n\n" + _advice(recall, result["threshold_for"]["estimate"], threshold.low)
    forms.give_parts(result, text, found.plot)


def _advice(recall: float, estimate: float | None, safe: float) -> str:
    wanted = f"a recall of {100 * recall:g}%"
    if estimate is None:
        return f"These reports cannot tell which threshold gives {wanted}."
    shown = f"The highest that is shown to reach it is {safe:g}."
    return f"The threshold for {wanted} is about {estimate:.3g}. " + (
        shown if safe else "None is shown to reach it: that takes more rows or fewer thresholds."
    )


def _read(path: Path) -> Report:
    with path.open("rb") as file:
        try:
            return Report.from_json(file.read(_LARGEST_REPORT))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
