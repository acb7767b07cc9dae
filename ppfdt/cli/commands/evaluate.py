"""``ppfdt evaluate``: measure a model on labelled rows."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from typer import Option

from ppfdt._owners.committee import Model
from ppfdt.cli import _terminal
from ppfdt.cli._options import InputPaths, Jobs, Label, ModelPath, Perturbed, ReadOptions
from ppfdt.cli.commands._reports import ReportOptions
from ppfdt.cli.reading.classes import LabelCodes, label_kind, warn_of_unlabelled
from ppfdt.cli.reading.inputs import Inputs, open_inputs
from ppfdt.cli.reading.noise_file import RowsNoise, noise_of_rows, require_mark
from ppfdt.cli.reading.report_check import scoring_check
from ppfdt.cli.scoring.models import (
    in_parallel,
    learnt_features,
    predict,
    read_with_threshold,
)
from ppfdt.cli.scoring.shift import ShiftCheck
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
    learner, stored = read_with_threshold(model_path)
    noise = noise_of_rows(learner, noise_file, perturbed)
    classes = learner.labels.classes.tolist()
    goal = _goal(threshold, recall, precision, noise)
    rule = read_rule(classes, positive, threshold, None if goal and len(classes) == 2 else stored)
    if goal and rule.positive is None:
        raise ValueError(f"--{goal[0]} needs --positive, unless the model has two classes.")
    tally, n_rows = Metrics(len(classes), noise, rule), 0

    def add(codes: np.ndarray, probabilities: np.ndarray) -> None:
        nonlocal n_rows
        n_rows += len(codes)
        tally.add(codes[codes >= 0], probabilities[codes >= 0])

    with open_inputs(paths, reading, label, noisy=bool(noise), learnt=learner.schema) as inputs:
        require_mark(inputs, noise)
        labels, watch = score_labelled(learner, inputs, label, add, noise=noise, jobs=jobs)
        if goal and tally.n_rows:  # a second pass gives the figures at the threshold found
            thresholds = np.full(len(classes), np.nan)
            thresholds[rule.positive] = tally.threshold_for(*goal)
            tally, n_rows = Metrics(len(classes), noise, rule._replace(thresholds=thresholds)), 0
            score_labelled(learner, inputs, label, add, noise=noise, jobs=jobs)
    if not tally.n_rows:
        raise ValueError(f"The input has no row with a value in {label!r}.")

    result = tally.result(labels, bool(noise))
    if others := labels[len(classes) :]:
        mismatch = (
            f"Column {label!r} holds {_terminal.listing(others)}, but the model's classes are "
            f"{_terminal.listing(classes)}."
        )
        if all(recall is None for recall in result["recall"][: len(classes)]):
            raise ValueError(mismatch)
        _terminal.warn(f"{mismatch} Those rows count as errors.")
    warn_of_unlabelled(n_rows - tally.n_rows, label)
    watch.warn()
    report.give_parts(result, describe(result), partial(tally.plot, result))


def _goal(
    threshold: float | None, recall: float | None, precision: float | None, noise: Noise | None
) -> tuple[str, float] | None:
    """Give the figure that a threshold is to reach, and its least value."""
    if [threshold, recall, precision].count(None) < 2:
        raise ValueError("Give only one of --threshold, --recall and --precision.")
    figure, least = ("precision", precision) if recall is None else ("recall", recall)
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


def score_labelled(
    learner: Model,
    inputs: Inputs,
    label: str,
    add: Callable[[np.ndarray, np.ndarray], None],
    *,
    noise: Noise | None = None,
    jobs: int | None,
) -> tuple[list[Any], ShiftCheck]:
    """Pass each batch's class codes and probabilities to `add`. Give each code's label."""
    classes = learner.labels.classes.tolist()
    coder, watch = LabelCodes(label, classes), ShiftCheck(learner, noise or False)
    features = learnt_features(learner, inputs, label=label)
    kinds = features | {label: label_kind(inputs, label, classes)}
    shares = partial(predict, learner, noisy=noise or False, proba=True)
    checks = [scoring_check(learner, noise, features, len(inputs.sources))]
    with inputs.stream(kinds, "Evaluating", extra_width=len(classes), checks=checks) as batches:
        for batch, probabilities in in_parallel(shares, batches, jobs):
            add(coder.encode(batch), probabilities)
            watch.add(batch.select(list(features)))
    return coder.labels, watch
