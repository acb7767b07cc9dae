"""``ppfdt train``: learn a model from noisy rows."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from typer import Option

import ppfdt

from .._input.categories import spelling
from .._output.display import TOO_SHORT
from ..noise import GaussianNoise, Noise
from . import _terminal
from ._checkpoint import Checkpoint, find_checkpoints, name_run, replacement_marker, replacing
from ._classes import survey
from ._kinds import Kind, kind_of_values
from ._learning import Model, ModelOptions, labelled, new_features, rows_where
from ._metrics import Tally, describe
from ._models import learnt_features, learnt_names
from ._noise_file import noise_names
from ._options import Force, InputPaths, Label, ReadOptions
from ._pairing import Pairing, class_noise, distinct
from ._reading import file_of, open_inputs
from ._writing import check_destination

Rows = Iterator[tuple[pa.RecordBatch, np.ndarray]]


def train(
    paths: InputPaths,
    *,
    label: Label,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file.")],
    resume: Annotated[
        bool, Option("--resume", help="Finish a stopped run, or add these rows to MODEL.")
    ] = False,
    holdout: Annotated[
        float, Option(metavar="SHARE", help="Keep this share of the rows back, and evaluate on it.")
    ] = 0.0,
    scoring_only: Annotated[
        bool, Option("--scoring-only", help="Save a model that holds no rows and cannot resume.")
    ] = False,
    noise_for: Annotated[
        list[str] | None,
        Option(metavar="IN=FILE", help="One input's noise file, or 'none' for originals."),
    ] = None,
    interleave: Annotated[
        bool, Option("--interleave", help="Take the inputs in turns, and not one after another.")
    ] = False,
    force: Force = False,
    options: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Learn a tree or a forest from noisy rows, in their order.

    Owners may each have their own noise. Repeat --noise-file, and a Parquet file from `perturb`
    finds its own. Pair any other input with --noise-for.

    A checkpoint is saved every minute. If the run stops, repeat the command with --resume,
    and without --force.
    """
    if not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, got {holdout:g}.")
    if resume and force:
        raise ValueError("Give --resume to go on with a model or --force to start again, not both.")
    stopped = find_checkpoints(output)
    check_destination(output, paths)
    _check_output(output, stopped, resume=resume, force=force, scoring_only=scoring_only)
    pairing = Pairing(paths, options.noise_file or [], noise_for or [])
    known = options.declared_classes(class_noise(pairing.noises))
    model: Model | None = None
    if resume:
        model = ppfdt.load(stopped[0].path if stopped else output)
        _require_unchanged(model, options, known)
        pairing.fall_back_on(model._fitted())
        known = model.classes_.tolist()

    named = [name for noise in pairing.noises for name in noise_names(noise)]
    named = named if model is None else learnt_names(model._fitted())
    with (
        replacing(output) if force and (stopped or output.exists()) else nullcontext(),
        open_inputs(paths, reading, label, *named, noisy=bool(pairing.noises)) as inputs,
    ):
        noises = pairing.of(inputs.sources)
        if model is None:
            features = new_features(inputs, label, [*filter(None, distinct(noises))])
        else:
            features = learnt_features(model._fitted(), inputs, label=label)
        found = survey(inputs, label, known, interleave)
        classes, seen = found.classes, 0 if model is None else model.n_samples_seen_
        if model is None:
            model = options.create(noises[0] if len(distinct(noises)) == 1 else None, classes)
        model.set_params(n_jobs=options.jobs or -1)
        # For a model with a noise, None would mean that noise.
        noises = [noise or (model.noise and GaussianNoise(0)) for noise in noises]
        owners = [noise and noise.fingerprint for noise in noises]
        others = [owners, interleave] * (interleave or distinct(noises) != [model.noise])
        checkpoint = Checkpoint(output, name_run(found.digest, classes, holdout, *others), seen)
        if resume and stopped:
            checkpoint = _same_run(stopped[0], checkpoint, output, seen)

        kinds: dict[str, Kind] = features | {label: kind_of_values(classes)}
        stream = partial(inputs.stream, kinds, lengths=found.lengths if interleave else None)
        with stream("Training") as batches:
            rows = _part(labelled(batches, label, classes), holdout, held=False)
            _learn(model, _after(seen - checkpoint.start, rows), classes, noises, checkpoint)
        if not model.__sklearn_is_fitted__():
            raise ValueError("--holdout leaves no row to learn from.")
        model.set_params(n_jobs=None).save(output, scoring_only=scoring_only)
        for path in (checkpoint.path, *(each.path for each in stopped), replacement_marker(output)):
            path.unlink(missing_ok=True)
        _report(model, model.n_samples_seen_ - checkpoint.start, output)

        if holdout:
            model.set_params(n_jobs=options.jobs or -1)
            with stream("Evaluating", extra_width=len(classes)) as batches:
                rows = _part(labelled(batches, label, classes), holdout, held=True)
                _evaluate(model, rows, noises)


def _check_output(
    output: Path, stopped: list[Checkpoint], *, resume: bool, force: bool, scoring_only: bool
) -> None:
    if resume and not stopped and not output.exists():
        raise ValueError(f"There is no {output}, and no checkpoint of it, to resume.")
    if resume and (marker := replacement_marker(output)).exists():
        raise ValueError(
            f"The run that was to replace {output} stopped before it saved anything. Repeat it "
            f"with --force. To go on with the old model instead, remove {marker}."
        )
    if resume and scoring_only and not stopped:
        raise ValueError(
            f"--scoring-only would replace {output} with a model that cannot learn. Resume without "
            "it, then make a copy with `ppfdt export`."
        )
    if not resume and not force and (stopped or output.exists()):
        raise ValueError(
            f"{stopped[0].path if stopped else output} exists. Pass --resume to go on with it, or "
            "--force to start again."
        )


def _require_unchanged(model: Model, options: ModelOptions, declared: list[Any] | None) -> None:
    """Refuse an option that contradicts the model being resumed."""
    if model._fitted().scoring_only:
        raise ValueError(
            "The model was merged, or saved with --scoring-only, so it cannot learn more."
        )
    classes, parameters = model.classes_.tolist(), model.get_params(deep=False)
    asked = options.parameters(classes).items()
    changed = [option for option, (name, value) in asked if parameters.get(name) != value]
    if declared and set(map(spelling, declared)) != set(map(spelling, classes)):
        changed.append("--classes")
    if changed:
        raise ValueError(
            f"{', '.join(changed)} cannot change with --resume: the model keeps the settings that "
            "it started with."
        )


def _same_run(stopped: Checkpoint, current: Checkpoint, output: Path, seen: int) -> Checkpoint:
    if stopped.run != current.run or stopped.start > seen:
        raise ValueError(
            f"{stopped.path} is from a run with other rows, noises or --holdout. Repeat that "
            f"command with --resume. Or, to add these rows to it, rename it to {output}."
        )
    _terminal.say(f"Going on after the {seen - stopped.start:,} rows in {stopped.path}.")
    return Checkpoint(output, stopped.run, stopped.start)


def _part(rows: Rows, share: float, *, held: bool) -> Rows:
    """Give the rows held out, or the others. A row's position alone decides which it is."""
    generator = np.random.default_rng(0x686F6C64)
    for X, y in rows:
        yield rows_where((generator.random(len(y)) < share) == held, X, y) if share else (X, y)


def _after(count: int, rows: Rows) -> Rows:
    for X, y in rows:
        if count < len(y):
            yield X.slice(count), y[count:]
        count = max(0, count - len(y))


def _learn(
    model: Model, rows: Rows, classes: list[Any], noises: list[Noise | None], checkpoint: Checkpoint
) -> None:
    try:
        for X, y in rows:
            model.partial_fit(X, y, classes, noise=noises[file_of(X)])
            checkpoint.save_if_due(model)
    except BaseException:
        if checkpoint.path.exists():
            _terminal.say(
                f"{checkpoint.path} is kept. To go on, repeat the command with --resume, "
                "and without --force."
            )
        raise


def _report(model: Model, n_new: int, output: Path) -> None:
    total = "" if n_new == model.n_samples_seen_ else f" ({model.n_samples_seen_:,} in all)"
    _terminal.say(
        f"Learnt {n_new:,} rows{total}. Wrote {output}. Features: {model.n_features_in_:,}, "
        f"classes: {len(model.classes_):,}, leaves: {model.n_leaves_:,}."
    )
    if model._fitted().read(lambda predictor: predictor.is_doubtful):
        _terminal.warn(TOO_SHORT)
    if events := model.drift_events_:
        latest = ", ".join(f"row {event.position:,}" for event in events[-5:])
        _terminal.say(f"Changes found in the stream: {len(events):,}, the latest at {latest}.")


def _evaluate(model: Model, rows: Rows, noises: list[Noise | None]) -> None:
    """Labels that were randomised at different rates are judged apart."""
    tallies: dict[float | None, Tally] = {}
    for X, y in rows:
        noise = noises[file_of(X)]
        if (epsilon := noise.label_epsilon if noise else None) not in tallies:
            tallies[epsilon] = Tally(len(model.classes_), noise)
        shares = model.predict_proba(X, perturbed=noise or False)
        tallies[epsilon].add(np.searchsorted(model.classes_, y), shares)
    counting = [tally for tally in tallies.values() if tally.n_rows]
    for tally in counting:
        _terminal.show(describe(tally.result(model.classes_.tolist(), any(noises)), "held-out "))
    if not counting:
        _terminal.warn("--holdout is too small to hold out any of these rows.")
