"""``ppfdt score``: write a prediction for each row."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from typer import Option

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
from ppfdt.cli.reading.follow import FollowOptions, open_pipe
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.noise_file import RowsNoise, noise_of_rows, require_mark
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.reading.report_check import scoring_check
from ppfdt.cli.scoring.models import (
    in_parallel,
    learnt_features,
    predict,
    read_with_threshold,
)
from ppfdt.cli.scoring.reload import Reloader
from ppfdt.cli.scoring.shift import ShiftCheck
from ppfdt.cli.scoring.threshold import Positive, Threshold, read_rule

_WATCHED_ROWS = 2048  # of a pipe, whose end may never come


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
    if positive is not None and threshold is None:
        raise ValueError("--positive changes no prediction without --threshold.")
    following.check(paths, output, model_path, *noise_file or (), reload=reload)
    destination, kept = Output(output, paths, overwrite=force), list(dict.fromkeys(keep or ()))
    load = partial(_Scorer, model_path, noise_file, perturbed, proba, positive, threshold)
    reloader = Reloader(model_path, load) if reload else None
    scorer = reloader.first() if reloader else load()
    opened = partial(open_pipe, following) if following.follow else partial(open_inputs, paths)
    with opened(reading, *kept, noisy=bool(scorer.noise), learnt=scorer.learner.schema) as inputs:
        require_mark(inputs, scorer.noise)
        features, watch = learnt_features(scorer.learner, inputs, *kept), scorer.watch()

        def scored(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch, answers in in_parallel(scorer.answer, batches, jobs):
                watch.add(batch.select(range(len(features))))
                yield answers

        if isinstance(inputs, Pipe):
            n_rows = inputs.write(_followed(inputs, scorer, reloader, kept), set(kept))
        else:
            width = len(scorer.classes)
            checks = [scoring_check(scorer.learner, scorer.noise, features, len(paths))]
            stream = partial(inputs.stream, features, "Scoring", extra_width=width, checks=checks)
            try:
                with stream(copies=kept, finite=False) as batches:
                    n_rows = destination.write(scored(batches))
            except OverflowError:  # the model finds infinity at no cost, and the reader its row
                with stream() as batches:
                    sum(map(len, batches))
                raise
            watch.warn()
        _terminal.say(f"Wrote {counted(n_rows, 'prediction')} to {destination.title}.")


class _Scorer:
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
        self.learner, stored = read_with_threshold(path)
        self.noise = noise_of_rows(self.learner, noise_file, perturbed)
        self.classes = self.learner.labels.classes.tolist()
        self.shown = self.classes if proba else []  # the classes that have a column
        self._rule = read_rule(self.classes, positive, threshold, stored)

    def watch(self) -> ShiftCheck:
        return ShiftCheck(self.learner, self.noise or False)

    def answer(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Replace the features, which come first, by the answers, which come last."""
        width, noisy = self.learner.schema.n_features, self.noise or False
        shares = []
        if self.shown or self._rule.thresholds is not None:
            found = predict(self.learner, batch, noisy, proba=True)
            codes = decide(found, self._rule.thresholds)
            by_class = dict(zip(self.classes, found.T, strict=True))
            zeros = np.zeros(len(batch))
            shares = [pa.array(by_class.get(label, zeros)) for label in self.shown]
        else:  # classes alone are faster
            codes = predict(self.learner, batch, noisy, proba=False)
        return pa.record_batch(
            [*batch.columns[width:], pa.array(self.classes).take(codes), *shares],
            [*batch.schema.names[width:], "prediction", *(f"proba_{each}" for each in self.shown)],
        )


def _followed(
    pipe: Pipe, scorer: _Scorer, reloader: Reloader[_Scorer] | None, kept: list[str]
) -> Iterator[pa.RecordBatch]:
    """Answer each block before the next is read, with the newest model that fits the pipe."""
    features, n_rows = learnt_features(scorer.learner, pipe, *kept), 0
    watch: ShiftCheck | None = scorer.watch()
    check = scoring_check(scorer.learner, scorer.noise, features, 1)

    def adopt(newer: _Scorer) -> None:
        nonlocal scorer, features, watch, check
        features = learnt_features(newer.learner, pipe, *kept)
        pipe.read_as(newer.learner.schema)
        check = scoring_check(newer.learner, newer.noise, features, 1)
        if n_rows and not pipe.is_json:  # the header has left
            if unshown := _terminal.listing(c for c in newer.shown if c not in scorer.shown):
                _terminal.warn(f"The header has no column for the probability of {unshown}.")
            newer.shown = scorer.shown
        scorer, watch = newer, watch and newer.watch()

    for block in pipe.blocks():
        if reloader:
            reloader.offer(adopt)
        width = len(scorer.classes)
        for batch in pipe.batches(block, features, copies=kept, extra_width=width, checks=[check]):
            yield scorer.answer(batch)
            n_rows += len(batch)
            if watch:
                watch.add(batch.select(range(len(features))))
                if n_rows >= _WATCHED_ROWS:
                    watch.warn()
                    watch = None
    if watch:
        watch.warn()
