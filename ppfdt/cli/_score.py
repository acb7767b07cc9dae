"""``ppfdt score``: write a prediction for each row."""

from collections.abc import Iterator
from typing import Annotated

import pyarrow as pa
from typer import Option

from . import _terminal
from ._models import in_parallel, learnt_features, learnt_names, predict, read_learner
from ._noise_file import RowsNoise, noise_of_rows, require_mark
from ._options import Force, InputPaths, Jobs, Keep, ModelPath, OutputPath, Perturbed, ReadOptions
from ._reading import open_inputs
from ._strangeness import Watch
from ._threshold import Positive, Threshold, read_rule
from ._writing import Output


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
    reading: ReadOptions,
) -> None:
    """Write each row's predicted class, in the order of the input."""
    if positive is not None and threshold is None:
        raise ValueError("--positive changes no prediction without --threshold.")
    destination = Output(output, paths, overwrite=force)
    learner = read_learner(model_path)
    noise = noise_of_rows(learner, noise_file, perturbed)
    classes, kept = learner.labels.classes.tolist(), list(dict.fromkeys(keep or ()))
    rule = read_rule(classes, positive, threshold)
    names = [*kept, "prediction", *(f"proba_{label}" for label in classes if proba)]
    labels, watch = pa.array(classes), Watch(learner, noise or False)
    with open_inputs(paths, reading, *learnt_names(learner), *kept, noisy=bool(noise)) as inputs:
        require_mark(inputs, noise)
        features = learnt_features(learner, inputs, *kept)
        own = range(len(features))

        def answer(batch: pa.RecordBatch) -> list[pa.Array]:
            if not proba and threshold is None:  # classes alone are faster
                return [labels.take(predict(learner, batch, noise or False, proba=False))]
            found = predict(learner, batch, noise or False, proba=True)
            return [labels.take(rule.decide(found)), *map(pa.array, found.T if proba else ())]

        def scored(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch, answers in in_parallel(answer, batches, jobs):
                watch.add(batch.select(own))
                yield pa.record_batch([*batch.columns[len(own) :], *answers], names)

        with inputs.stream(features, "Scoring", copies=kept, extra_width=len(classes)) as batches:
            n_rows = destination.write(scored(batches))
    watch.warn()
    _terminal.say(f"Wrote {n_rows:,} predictions to {destination.title}.")
