"""``ppfdt score``: write a prediction for each row."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from typer import Option

from ppfdt._model_file import read_file
from ppfdt._output.display import counted
from ppfdt._scoring.decision import decide
from ppfdt.cli import _terminal
from ppfdt.cli._options import (
    Force,
    InputPaths,
    Jobs,
    Keep,
    ModelPath,
    OutputPath,
    Perturbed,
    ReadOptions,
)
from ppfdt.cli.formats.writing import Output
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.follow import FollowOptions
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.noise_file import RowsNoise, noise_of_rows, require_scorable
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.reading.report_check import scoring_check
from ppfdt.cli.reading.values import Request
from ppfdt.cli.scoring.models import (
    in_parallel,
    learnt_features,
    predict,
)
from ppfdt.cli.scoring.reload import Reloader
from ppfdt.cli.scoring.shift import ShiftCheck
from ppfdt.cli.scoring.threshold import Positive, Threshold, read_rule, refuse_lone_positive

_SHIFT_ROWS = 2048  # after which a pipe is checked for a shift, since its end may never come


def score(
    model_path: ModelPath,
    paths: InputPaths,
    *,
    output: OutputPath,
    perturbed: Perturbed = False,
    noise_file: RowsNoise = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    threshold: Threshold = None,
    positive: Positive = None,
    keep: Keep = None,
    force: Force = False,
    jobs: Jobs = None,
    reload: Annotated[
        bool, Option("--reload", help="With --follow, wait for MODEL, and take up each newer one.")
    ] = False,
    following: FollowOptions,
    reading: ReadOptions,
) -> None:
    """Write each row's predicted class, in the order of the input.

    A threshold that the model stores is used, unless --threshold gives another.
    """
    refuse_lone_positive(positive, threshold)
    following.check(paths, output, model_path, *noise_file or (), reload=reload)
    destination = Output(output, paths, overwrite=force)
    kept = list(dict.fromkeys(keep or ()))
    load = partial(_ScoringModel, model_path, noise_file, perturbed, proba, positive, threshold)
    reloader = Reloader(model_path, load) if reload else None
    model = reloader.first() if reloader else load()
    noisy = model.noise is not None
    with following.open(paths, reading, *kept, noisy=noisy, learnt=model.learner.schema) as inputs:
        require_scorable(inputs, model.noise)
        if isinstance(inputs, Pipe):
            n_rows = inputs.write(_score_pipe(inputs, model, kept, reloader), set(kept))
        else:
            n_rows = _score_files(inputs, model, kept, destination, jobs)
        _terminal.say(f"Wrote {counted(n_rows, 'prediction')} to {destination.title}.")


class _ScoringModel:
    """A model file, and the options that say how it answers."""

    def __init__(
        self,
        path: Path,
        noise_file: list[Path] | None,
        perturbed: bool,
        proba: bool,
        positive: str | None,
        threshold: float | None,
    ) -> None:
        self.learner, parameters = read_file(path)
        self.noise = noise_of_rows(self.learner, noise_file, perturbed)
        self.classes = self.learner.labels.classes.tolist()
        self.shown = self.classes if proba else []  # the classes that have a column
        self._rule = read_rule(self.classes, positive, threshold, parameters["decision_threshold"])

    def request(self, inputs: Columns, kept: list[str]) -> Request:
        """Ask for the model's features, and then the kept columns."""
        features = learnt_features(self.learner, inputs, *kept)
        check = scoring_check(self.learner, self.noise, features, len(inputs.readers))
        return Request(features, copies=kept, checks=[check], extra_width=len(self.classes))

    def answer(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Replace the features, which come first, by the answers, which come last."""
        proba_columns = []
        if self.shown or self._rule.thresholds is not None:
            probabilities = predict(self.learner, batch, self.noise, proba=True)
            codes = decide(probabilities, self._rule.thresholds)
            by_class = dict(zip(self.classes, probabilities.T, strict=True))
            zeros = np.zeros(len(batch))  # for a class that only an earlier model had
            proba_columns = [pa.array(by_class.get(label, zeros)) for label in self.shown]
        else:  # classes alone are faster
            codes = predict(self.learner, batch, self.noise, proba=False)
        width = self.learner.schema.n_features
        return pa.record_batch(
            [*batch.columns[width:], pa.array(self.classes).take(codes), *proba_columns],
            [*batch.schema.names[width:], "prediction", *(f"proba_{name}" for name in self.shown)],
        )


def _score_files(
    inputs: Inputs, model: _ScoringModel, kept: list[str], destination: Output, jobs: int | None
) -> int:
    """Write the answers, and give their number."""
    request = model.request(inputs, kept)
    shift_check = ShiftCheck(model.learner, model.noise)

    def scored(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch, answers in in_parallel(model.answer, batches, jobs):
            shift_check.add(batch)
            yield answers

    try:
        with inputs.stream(request._replace(finite=False), "Scoring") as batches:
            n_rows = destination.write(scored(batches))
    except OverflowError:  # the model finds infinity at no cost, and the reader its row
        inputs.check(request)
        raise
    shift_check.warn()
    return n_rows


def _score_pipe(
    pipe: Pipe, model: _ScoringModel, kept: list[str], reloader: Reloader[_ScoringModel] | None
) -> Iterator[pa.RecordBatch]:
    """Answer each block before the next is read, with the newest model that fits the pipe."""
    request = model.request(pipe, kept)
    shift_check: ShiftCheck | None = ShiftCheck(model.learner, model.noise)
    n_rows = 0

    def adopt(newer: _ScoringModel) -> None:
        nonlocal model, request, shift_check
        request = newer.request(pipe, kept)
        pipe.read_as(newer.learner.schema)
        if n_rows and not pipe.is_json:  # the header has left
            unshown = _terminal.listing(label for label in newer.shown if label not in model.shown)
            if unshown:
                _terminal.warn(f"The header has no column for the probability of {unshown}.")
            newer.shown = model.shown
        if shift_check:
            shift_check = ShiftCheck(newer.learner, newer.noise)
        model = newer

    for block in pipe.blocks():
        if reloader:
            reloader.offer(adopt)
        for batch in pipe.batches(block, request):
            yield model.answer(batch)
            n_rows += len(batch)
            if shift_check:
                shift_check.add(batch)
                if n_rows >= _SHIFT_ROWS:
                    shift_check.warn()
                    shift_check = None
    if shift_check:
        shift_check.warn()
