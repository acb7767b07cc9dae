"""``ppfdt evaluate``: measure a model on labelled rows."""

from functools import partial
from typing import Annotated

import numpy as np
from typer import Option

from ppfdt._model_file import read_file
from ppfdt.cli import _terminal
from ppfdt.cli._options import InputPaths, Jobs, Label, ModelPath, Perturbed, ReadOptions
from ppfdt.cli.commands._reports import ReportOptions
from ppfdt.cli.reading.classes import require_labelled, warn_of_unlabelled
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.noise_file import RowsNoise, noise_of_rows, require_scorable
from ppfdt.cli.scoring.labelled import score_labelled
from ppfdt.cli.scoring.threshold import Positive, Threshold, read_rule
from ppfdt.evaluation._metrics import Metrics, describe
from ppfdt.noise import Noise


def evaluate(
    model_path: ModelPath,
    paths: InputPaths,
    *,
    label: Label,
    perturbed: Perturbed = False,
    noise_file: RowsNoise = None,
    threshold: Threshold = None,
    positive: Positive = None,
    recall: Annotated[
        float | None, Option(metavar="R", help="Find the highest threshold with this recall.")
    ] = None,
    precision: Annotated[
        float | None, Option(metavar="P", help="Find the lowest threshold with this precision.")
    ] = None,
    report: ReportOptions,
    jobs: Jobs = None,
    reading: ReadOptions,
) -> None:
    """Measure a model on labelled rows that it has not learnt.

    --recall and --precision find a threshold on these rows, for `ppfdt export --threshold`.
    """
    learner, parameters = read_file(model_path)
    noise = noise_of_rows(learner, noise_file, perturbed)
    classes = learner.labels.classes.tolist()
    goal = _goal(threshold, recall, precision, noise)
    stored = None if goal and len(classes) == 2 else parameters["decision_threshold"]
    rule = read_rule(classes, positive, threshold, stored)
    if goal and rule.positive is None:
        raise ValueError(f"--{goal[0]} needs --positive, unless the model has two classes.")
    metrics = Metrics(len(classes), noise, rule)

    def add(codes: np.ndarray, probabilities: np.ndarray) -> None:
        is_labelled = codes >= 0
        metrics.add(codes[is_labelled], probabilities[is_labelled])

    with open_inputs(paths, reading, label, noisy=bool(noise), learnt=learner.schema) as inputs:
        require_scorable(inputs, noise)
        labels, shift_check = score_labelled(learner, inputs, label, add, noise, jobs)
        require_labelled(metrics.n_rows, label)
        if goal:  # a second pass gives the figures at the threshold found
            thresholds = np.full(len(classes), np.nan)
            thresholds[rule.positive] = metrics.threshold_for(*goal)
            metrics = Metrics(len(classes), noise, rule._replace(thresholds=thresholds))
            score_labelled(learner, inputs, label, add, noise, jobs)

    result = metrics.result(labels, bool(noise))
    others = labels[len(classes) :]
    if others:
        mismatch = (
            f"Column {label!r} holds {_terminal.listing(others)}, but the model's classes are "
            f"{_terminal.listing(classes)}."
        )
        if all(recall is None for recall in result["recall"][: len(classes)]):
            raise ValueError(mismatch)
        _terminal.warn(f"{mismatch} Those rows count as errors.")
    warn_of_unlabelled(shift_check.n_rows - metrics.n_rows, label)
    shift_check.warn()
    report.show_parts(result, describe(result), partial(metrics.plot, result))


def _goal(
    threshold: float | None, recall: float | None, precision: float | None, noise: Noise | None
) -> tuple[str, float] | None:
    """Give the figure that a threshold is to reach, and its least value."""
    if [threshold, recall, precision].count(None) < 2:
        raise ValueError("Give only one of --threshold, --recall and --precision.")
    figure = "precision" if recall is None else "recall"
    least = precision if recall is None else recall
    if least is None:
        return None
    if not 0 < least <= 1:
        raise ValueError(f"--{figure} must be above 0 and at most 1, got {least:g}.")
    if noise and noise.classes:
        raise ValueError(
            f"--{figure} needs true labels, and these are randomised. Their owners can measure "
            "each threshold: see `ppfdt report`."
        )
    return figure, least
