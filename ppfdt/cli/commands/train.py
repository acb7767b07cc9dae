"""``ppfdt train``: learn a model from noisy rows."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from ppfdt._model_file import state_path
from ppfdt.cli._options import Force, InputPaths, ReadOptions, refuse_beside_counts
from ppfdt.cli._outputs import check_destination, check_state
from ppfdt.cli.reading.follow import FollowOptions
from ppfdt.cli.reading.noise_file import read_noises
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.training.counts import are_counts, train_on_counts
from ppfdt.cli.training.files import train_on_files
from ppfdt.cli.training.options import ModelOptions
from ppfdt.cli.training.pairing import Pairing
from ppfdt.cli.training.pipe import train_on_pipe
from ppfdt.cli.training.run import Run
from ppfdt.cli.training.weights import Weights


def train(
    paths: InputPaths,
    *,
    label: Annotated[
        str | None, Option(metavar="COL", help="The class column. Counts need none.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file.")],
    resume: Annotated[
        bool, Option("--resume", help="Finish a stopped run, or add these rows to MODEL.")
    ] = False,
    holdout: Annotated[
        float, Option(metavar="SHARE", help="Keep this share of the rows back, and evaluate on it.")
    ] = 0.0,
    scoring_only: Annotated[
        bool, Option("--scoring-only", help="Save no MODEL.state, so that it cannot resume.")
    ] = False,
    noise_for: Annotated[
        list[str] | None,
        Option(metavar="IN=FILE", help="One input's noise file, or 'none' for originals."),
    ] = None,
    interleave: Annotated[
        bool, Option("--interleave", help="Take the inputs in turns, and not one after another.")
    ] = False,
    shuffle: Annotated[
        bool | None,
        Option(
            "--shuffle/--no-shuffle",
            help="Learn the rows in a random order.  [default: if their order would mislead]",
        ),
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="COL", help="The column that says how much each row counts.")
    ] = None,
    force: Force = False,
    options: ModelOptions,
    following: FollowOptions,
    save_every: Annotated[
        float | None,
        Option(min=0, metavar="SECONDS", help="With --follow, how often to save.  [default: 60]"),
    ] = None,
    reading: ReadOptions,
) -> None:
    """Learn a tree or a forest from noisy rows, or from files of counts.

    Rows that are sorted or grouped are shuffled first, except with --paper, --adapt-to-drift or
    --follow.

    Owners may each have their own noise. Repeat --noise-file, and a file from `perturb` finds its
    own. Pair any other input with --noise-for.

    MODEL holds no rows. What --resume needs is saved beside it in MODEL.state, which is private.

    A checkpoint is saved every minute. If the run stops, repeat the command with --resume,
    and without --force. With --follow, the model itself is saved as it goes, and on SIGTERM.
    """
    if not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, got {holdout:g}.")
    if resume and force:
        raise ValueError("Give --resume to go on with a model or --force to start again, not both.")
    if shuffle and interleave:
        raise ValueError("--shuffle mixes the inputs already. Leave out --interleave.")
    if weight is not None and weight == label:
        raise ValueError(f"Column {label!r} cannot be both --weight and --label.")
    following.check(
        paths, output, state_path(output), *options.noise_file or (), save_every=save_every
    )
    for name, given in {"holdout": holdout, "interleave": interleave, "shuffle": shuffle}.items():
        if given and following.follow:
            raise ValueError(f"--{name} needs all the rows, so it does not go with --follow.")
    check_destination(output, paths, overwrite=True)  # `Run` says what to do if it exists
    check_state(output, paths, overwrite=force)
    new_run = partial(Run, output, options, resume=resume, force=force, scoring_only=scoring_only)
    if are_counts(paths):
        refuse_beside_counts(
            "they hold no rows", holdout=holdout, weight=weight, paper=options.paper
        )
        refuse_beside_counts(
            "they hold their noise and classes", noise_for=noise_for, classes=options.classes
        )
        refuse_beside_counts(
            "they have no order",
            shuffle=shuffle,
            interleave=interleave,
            follow=following.follow,
            adapt_to_drift=options.adapt_to_drift,
        )
        refuse_beside_counts(
            "their columns are fixed", drop=reading.drop, categorical=reading.categorical
        )
        expected = read_noises(options.noise_file or [], takes_counts=True)
        run = new_run("", Weights(None), Pairing([], [], []))
        with run.guard():
            train_on_counts(run, paths, expected)
        return
    if label is None:
        raise BadParameter("Only counts can do without the class column.", param_hint="'--label'")
    pairing = Pairing(paths, options.noise_file or [], noise_for or [])
    run = new_run(label, Weights(weight), pairing)
    if following.follow and resume and run.checkpoints:
        raise ValueError(
            f"{run.checkpoints[0].path} is from a run on files. Finish that with --resume first, "
            f"or rename it to {output}."
        )
    if (
        following.follow
        and options.class_weight not in (None, ["balanced"])
        and not run.known_classes
    ):
        raise ValueError("With --follow, --class-weight CLASS=W needs --classes.")
    seconds = 60 if save_every is None else save_every
    first_save = time.monotonic() + seconds
    patience = 0 if resume else max(seconds, 0.1)  # a new model judges its columns by these rows
    with run.guard(), run.open(paths, following, reading, patience) as inputs:
        if isinstance(inputs, Pipe):
            train_on_pipe(run, inputs, seconds, first_save)
        else:
            train_on_files(run, inputs, holdout=holdout, interleave=interleave, shuffle=shuffle)
