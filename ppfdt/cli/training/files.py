"""`train` on files: find the classes, learn with checkpoints, and evaluate the rows held out."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ppfdt._input.blocks import by_rows
from ppfdt._input.order import OrderTest
from ppfdt._input.selection import RowSelection
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import file_of
from ppfdt.cli.reading.classes import LabelCodes, LabelSurvey, survey
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.kinds import Kind, kind_of_values
from ppfdt.cli.reading.order import shuffled
from ppfdt.cli.reading.report_check import ReportCheck
from ppfdt.cli.reading.values import Check
from ppfdt.cli.scoring.threshold import read_rule
from ppfdt.cli.training.checkpoint import Checkpoint, name_run
from ppfdt.cli.training.options import Model, labelled
from ppfdt.cli.training.pairing import distinct
from ppfdt.cli.training.run import Run
from ppfdt.cli.training.weights import Rows
from ppfdt.evaluation._metrics import Metrics, describe
from ppfdt.noise import Noise


def train_on_files(
    run: Run, inputs: Inputs, *, holdout: float, interleave: bool, shuffle: bool | None
) -> None:
    """Learn every row once, skipping those that a checkpoint has."""
    features = run.features(inputs)
    label, weights = run.label, run.weights
    if shuffle is None and not run.keeps_order:
        found, shuffle = _survey_order(run, inputs, features, by_file=interleave)
        if shuffle:
            interleave = False
            _terminal.say("The rows are sorted or grouped, so they are shuffled first.")
    else:
        found = survey(inputs, label, run.known, fixed=run.declared is not None)
    classes, seen = found.classes, run.n_seen
    model, noises = run.start(classes)
    owners = [noise and noise.fingerprint for noise in noises]
    others: list[Any] = [owners, interleave] * (interleave or distinct(noises) != [model.noise])
    others += [bool(shuffle), weights.name] * bool(shuffle or weights.kinds)
    checkpoint = Checkpoint(run.output, name_run(found.digest, classes, holdout, *others), seen)
    if run.resumed and run.stopped:
        checkpoint = _same_run(run.stopped[0], checkpoint, run.output, seen)

    kinds = features | weights.kinds | {label: kind_of_values(classes)}
    checks: list[Check] = [weights.faults, ReportCheck(noises, features)]
    lengths = found.lengths if interleave else None
    stream = partial(inputs.stream, kinds, checks=checks, lengths=lengths)
    with stream("Shuffling" if shuffle else "Training") as batches:
        batches = _part(batches, label, classes, holdout, held=False)
        if shuffle:
            seed = model.random_state if isinstance(model.random_state, int) else 0
            batches = shuffled(batches, seed, [*map(owners.index, owners)], found.n_labelled)
        rows = _after(seen - checkpoint.start, weights.counting(labelled(batches, label, classes)))
        _learn(run, model, rows, noises, checkpoint)
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{'--holdout' if holdout else '--weight'} leaves no row to learn from.")
    run.stopped.append(checkpoint)
    run.save(model)
    run.report(model, model.n_samples_seen_ - checkpoint.start)

    if holdout:
        with stream("Evaluating", extra_width=len(classes)) as batches:
            held = labelled(_part(batches, label, classes, holdout, held=True), label, classes)
            _evaluate(model, ((weights.features(X), y) for X, y in held), classes, noises)


def _survey_order(
    run: Run, inputs: Inputs, features: dict[str, Kind], *, by_file: bool
) -> tuple[LabelSurvey, bool]:
    """Survey the labels, and tell whether the order of all the rows, or of any file, misleads."""
    tests: defaultdict[int, OrderTest] = defaultdict(OrderTest)

    def observe(batch: pa.RecordBatch, codes: np.ndarray) -> None:
        weights = run.weights.of(batch)
        is_learnt = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
        table = by_rows(batch.select(list(features)))
        tests[file_of(batch) * by_file].add(
            table, codes, RowSelection(np.flatnonzero(is_learnt), weights)
        )

    fixed, others = run.declared is not None, features | run.weights.kinds
    found = survey(inputs, run.label, run.known, fixed=fixed, others=others, observe=observe)
    return found, any(test.finds_order() for test in tests.values())


def _same_run(stopped: Checkpoint, current: Checkpoint, output: Path, seen: int) -> Checkpoint:
    if stopped.run != current.run or stopped.start > seen:
        raise ValueError(
            f"{stopped.path} is from a run with other rows, noises, --shuffle or --weight, or "
            "another --holdout. Repeat that "
            f"command with --resume. Or, to add these rows to it, rename it to {output}."
        )
    _terminal.say(f"Going on after the {seen - stopped.start:,} rows in {stopped.path}.")
    return Checkpoint(output, stopped.run, stopped.start)


def _part(
    batches: Iterator[pa.RecordBatch], label: str, classes: list[Any], share: float, *, held: bool
) -> Iterator[pa.RecordBatch]:
    """Give the rows held out, or the others. A row's place among the labelled decides which."""
    generator, coder = np.random.default_rng(0x686F6C64), LabelCodes(label, classes)
    for batch in batches:
        if share:
            chosen = coder.encode(batch) >= 0
            chosen[chosen.copy()] = (generator.random(chosen.sum()) < share) == held
            batch = batch.filter(chosen)
        yield batch


def _after(count: int, rows: Rows) -> Rows:
    for X, y in rows:
        if count < len(y):
            yield X.slice(count), y[count:]
        count = max(0, count - len(y))


def _learn(
    run: Run, model: Model, rows: Rows, noises: list[Noise | None], checkpoint: Checkpoint
) -> None:
    try:
        for X, y in rows:
            run.weights.learn(model, X, y, run.declared, noises[file_of(X)])
            checkpoint.save_if_due(partial(run.saved, model))
    except BaseException:
        if checkpoint.path.exists():
            _terminal.say(
                f"{checkpoint.path} is kept. To go on, repeat the command with --resume, "
                "and without --force."
            )
        raise


def _evaluate(model: Model, rows: Rows, classes: list[Any], noises: list[Noise | None]) -> None:
    """Labels that were randomised at different rates are judged apart."""
    tallies: dict[float | None, Metrics] = {}
    # A class may have been held out altogether. It comes last, and is always missed.
    names = list(dict.fromkeys([*model.classes_.tolist(), *classes]))
    order = np.argsort(names)
    rule = read_rule(model.classes_.tolist(), None, None, model.decision_threshold)
    for X, y in rows:
        noise = noises[file_of(X)]
        if (epsilon := noise.label_epsilon if noise else None) not in tallies:
            tallies[epsilon] = Metrics(len(model.classes_), noise, rule)
        shares = model.predict_proba(X, perturbed=noise or False)
        tallies[epsilon].add(order[np.searchsorted(names, y, sorter=order)], shares)
    counting = [tally for tally in tallies.values() if tally.n_rows]
    for tally in counting:
        _terminal.show(describe(tally.result(names, any(noises)), "held-out "))
    if not counting:
        _terminal.warn("--holdout is too small to hold out any of these rows.")
