"""`train` on files: find the classes, learn with checkpoints, and evaluate the rows held out."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ppfdt._input.blocks import as_row_indexable
from ppfdt._input.order import OrderTest
from ppfdt._input.selection import RowSelection
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import file_index
from ppfdt.cli.reading.classes import LabelCodes, LabelSurvey, survey_labels
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.kinds import Kind, kind_of_values
from ppfdt.cli.reading.order import shuffled
from ppfdt.cli.scoring.threshold import read_rule
from ppfdt.cli.training.checkpoint import Checkpoint, run_digest
from ppfdt.cli.training.options import Estimator, LabelledBatches, split_batches
from ppfdt.cli.training.pairing import distinct
from ppfdt.cli.training.run import Run
from ppfdt.evaluation._metrics import Metrics, describe


def train_on_files(
    run: Run, inputs: Inputs, *, holdout: float, interleave: bool, shuffle: bool | None
) -> None:
    """Learn every row once, skipping those that a checkpoint has."""
    features = run.features(inputs)
    if shuffle is None and not run.keeps_order:
        labels, shuffle = _survey_order(run, inputs, features, by_file=interleave)
        if shuffle:
            interleave = False
            _terminal.say("The rows are sorted or grouped, so they are shuffled first.")
    else:
        fixed = run.declared_classes is not None
        labels = survey_labels(inputs, run.label, run.known_classes, fixed=fixed)
    classes = labels.classes
    model = run.start(classes)

    # All that decides the sequence of rows. Defaults are left out, so that old checkpoints match.
    fingerprints = [noise and noise.fingerprint for noise in run.noises]
    settings: list[Any] = [labels.digest, classes, holdout]
    if interleave or distinct(run.noises) != [model.noise]:
        settings += [fingerprints, interleave]
    if shuffle or run.weights.kinds:
        settings += [bool(shuffle), run.weights.name]
    checkpoint = _checkpoint_for(run, run_digest(*settings))

    request = run.request(features, kind_of_values(classes))
    lengths = labels.lengths if interleave else None
    with inputs.stream(request, "Shuffling" if shuffle else "Training", lengths) as batches:
        batches = _holdout_side(batches, run.label, classes, holdout, held=False)
        if shuffle:
            seed = model.random_state if isinstance(model.random_state, int) else 0
            first_alike = list(map(fingerprints.index, fingerprints))
            batches = shuffled(batches, seed, first_alike, labels.n_labelled)
        rows = run.weights.without_zeros(split_batches(batches, run.label, classes))
        _learn(run, model, _skip_rows(run.n_resumed_rows - checkpoint.start, rows), checkpoint)
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{'--holdout' if holdout else '--weight'} leaves no row to learn from.")
    run.checkpoints.append(checkpoint)
    run.save(model)
    run.report(model, model.n_samples_seen_ - checkpoint.start)

    if holdout:
        request = request._replace(extra_width=len(classes))
        with inputs.stream(request, "Evaluating", lengths) as batches:
            batches = _holdout_side(batches, run.label, classes, holdout, held=True)
            _evaluate(run, model, split_batches(batches, run.label, classes), classes)


def _survey_order(
    run: Run, inputs: Inputs, features: dict[str, Kind], *, by_file: bool
) -> tuple[LabelSurvey, bool]:
    """Survey the labels, and tell whether the order of all the rows, or of any file, misleads."""
    tests: defaultdict[int, OrderTest] = defaultdict(OrderTest)

    def observe(batch: pa.RecordBatch, codes: np.ndarray) -> None:
        weights = run.weights.of(batch)
        is_learnt = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
        table = as_row_indexable(batch.select(list(features)))
        test = tests[file_index(batch) if by_file else 0]
        test.add(table, codes, RowSelection(np.flatnonzero(is_learnt), weights))

    fixed = run.declared_classes is not None
    others = features | run.weights.kinds
    labels = survey_labels(
        inputs, run.label, run.known_classes, fixed=fixed, others=others, observe=observe
    )
    return labels, any(test.finds_order() for test in tests.values())


def _checkpoint_for(run: Run, digest: str) -> Checkpoint:
    """Give a new checkpoint, or that of the stopped run which this one must then repeat."""
    if not (run.resumed and run.checkpoints):
        return Checkpoint(run.output, digest, run.n_resumed_rows)
    stopped = run.checkpoints[0]
    n_done = run.n_resumed_rows - stopped.start
    if stopped.run != digest or n_done < 0:
        raise ValueError(
            f"{stopped.path} is from a run with other rows, noises, --shuffle or --weight, or "
            "another --holdout. Repeat that command with --resume. Or, to add these rows to it, "
            f"rename it to {run.output}."
        )
    _terminal.say(f"Going on after the {n_done:,} rows in {stopped.path}.")
    return Checkpoint(run.output, digest, stopped.start)


def _holdout_side(
    batches: Iterator[pa.RecordBatch], label: str, classes: list[Any], share: float, *, held: bool
) -> Iterator[pa.RecordBatch]:
    """Give the rows held out, or the others. A row's place among the labelled decides which."""
    generator = np.random.default_rng(0x686F6C64)
    coder = LabelCodes(label, classes)
    for batch in batches:
        if share:
            is_labelled = coder.encode(batch) >= 0
            chosen = np.zeros(len(batch), bool)
            chosen[is_labelled] = (generator.random(is_labelled.sum()) < share) == held
            batch = batch.filter(chosen)
        yield batch


def _skip_rows(count: int, rows: LabelledBatches) -> LabelledBatches:
    for X, y in rows:
        if count < len(y):
            yield X.slice(count), y[count:]
        count = max(0, count - len(y))


def _learn(run: Run, model: Estimator, rows: LabelledBatches, checkpoint: Checkpoint) -> None:
    try:
        for X, y in rows:
            run.learn(model, X, y)
            checkpoint.save_if_due(partial(run.saved, model))
    except BaseException:
        if checkpoint.path.exists():
            _terminal.say(
                f"{checkpoint.path} is kept. To go on, repeat the command with --resume, "
                "and without --force."
            )
        raise


def _evaluate(run: Run, model: Estimator, rows: LabelledBatches, classes: list[Any]) -> None:
    """Print the metrics of the held-out rows, apart for each rate of label noise."""
    learnt = model.classes_.tolist()
    # A class may have been held out altogether. It comes last, and is always missed.
    names = list(dict.fromkeys([*learnt, *classes]))
    order = np.argsort(names)
    rule = read_rule(learnt, None, None, model.decision_threshold)
    by_epsilon: dict[float | None, Metrics] = {}
    for X, y in rows:
        noise = run.noises[file_index(X)]
        epsilon = noise.label_epsilon if noise else None
        if epsilon not in by_epsilon:
            by_epsilon[epsilon] = Metrics(len(learnt), noise, rule)
        probabilities = model.predict_proba(run.features_for(model, X), perturbed=noise or False)
        codes = order[np.searchsorted(names, y, sorter=order)]
        by_epsilon[epsilon].add(codes, probabilities)
    filled = [metrics for metrics in by_epsilon.values() if metrics.n_rows]
    for metrics in filled:
        _terminal.show(describe(metrics.result(names, any(run.noises)), "held-out "))
    if not filled:
        _terminal.warn("--holdout is too small to hold out any of these rows.")
