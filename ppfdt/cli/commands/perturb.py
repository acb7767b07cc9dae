"""``ppfdt perturb``: write a noisy copy of a table."""

import dataclasses
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from ppfdt.cli import _terminal
from ppfdt.cli._options import (
    Force,
    InputPaths,
    Keep,
    OutputPath,
    ReadOptions,
    refuse_beside_counts,
)
from ppfdt.cli.commands.key import check_key_path, load_key
from ppfdt.cli.formats.writing import Output
from ppfdt.cli.reading.classes import label_kind
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.follow import FollowOptions
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.noise_file import (
    NoiseFile,
    columns_of_noise,
    feature_kinds,
    read_noise,
    require_originals,
)
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.reading.values import Request
from ppfdt.cli.releasing.counts import perturb_counts
from ppfdt.cli.releasing.ledger import IdLedger, refuse_repeated_files
from ppfdt.cli.releasing.release import Release, warn_of_seed
from ppfdt.noise import CountDPNoise, Noise
from ppfdt.noise._form import key_order, refuse_unnamed
from ppfdt.noise._gate import Gate


def perturb(
    paths: InputPaths,
    *,
    noise_file: NoiseFile,
    output: OutputPath,
    label: Annotated[
        str | None,
        Option(metavar="COL", help="The class column. It is randomised if the noise file says so."),
    ] = None,
    keep: Keep = None,
    key_file: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="From `ppfdt key`. It gives an unchanged cell the same noise in every export.",
        ),
    ] = None,
    id_column: Annotated[
        str | None,
        Option(
            "--id",
            metavar="COL",
            help="With --key-file or counts, what identifies a row. Only --keep writes it.",
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="Seeded noise, for simulation and never for a release.")
    ] = None,
    force: Force = False,
    following: FollowOptions,
    reading: ReadOptions,
) -> None:
    """Add noise to a table before it leaves its owner.

    Every column must be covered by the noise file, or be named in --label, --id, --keep or --drop.
    With a private label, a file's rows leave in a secret random order.

    With a noise for counts, the output is NAME.counts: noisy counts of all the rows, and no row.
    """
    following.check(paths, output, key_file, *noise_file)
    noise = read_noise(noise_file, takes_counts=True)
    if id_column is not None:
        _check_id(id_column, label, noise)
        if id_column not in (keep or ()):  # it is read, and then dropped in any case
            drop = [name for name in reading.drop or () if name != id_column]
            reading = dataclasses.replace(reading, drop=drop)
    if isinstance(noise, CountDPNoise):
        refuse_beside_counts("no row leaves", keep=keep, key_file=key_file, follow=following.follow)
        perturb_counts(
            paths, noise, Path(output), reading, label, id_column, seed=seed, force=force
        )
        return
    if following.follow and seed is not None:
        raise ValueError(
            "--seed cannot repeat its noise under --follow, where batches vary. Use --key-file."
        )
    if (key_file is None) != (id_column is None):
        raise ValueError("--key-file and --id must be given together.")
    if key_file is not None:
        if seed is not None:
            raise ValueError("Give --key-file or --seed, not both. The key settles all the noise.")
        check_key_path(key_file, output, [*paths, *noise_file])
    risk = "" if key_file else "Each new release of the same rows weakens the last."
    destination = Output(output, paths, overwrite=force, risk=risk)
    keep = keep or []
    private_label = label if noise.classes else None
    if private_label in keep:
        raise ValueError(f"The noise file randomises the label, so --keep cannot copy {label!r}.")
    with (
        following.open(paths, reading, label, id_column, *keep, *columns_of_noise(noise)) as inputs,
        closing(IdLedger(allows_copies=following.follow)) as ledger,
    ):
        require_originals(inputs, "Perturb the original rows.")
        features, kinds = _columns(inputs, noise, label, id_column, keep)
        if seed is not None:
            warn_of_seed()
        release = Release(
            Gate(noise, defers_checks=not following.follow, checks_order=following.follow),
            features=features,
            private_label=private_label,
            suspects=[] if label else [name for name in keep if name != id_column],
            key=None if key_file is None else load_key(key_file),
            seed=seed,
        )
        is_private = noise._row_epsilon is not None  # then infinity is clipped to the bounds
        request = Request(kinds, finite=not is_private, spares_lone_row=is_private)
        request = ledger.checking(request, id_column, reading.notation())
        if isinstance(inputs, Pipe):
            rows = chain.from_iterable(inputs.batches(block, request) for block in inputs.blocks())
            copied = {name for name in kinds if kinds[name] in (Kind.STORED, Kind.VERBATIM)}
            n_rows = inputs.write(release.in_order(rows), copied, noisy=True)
        else:
            refuse_repeated_files(inputs)
            with inputs.stream(request, "Perturbing") as batches:
                noisy = release.shuffled(batches) if private_label else release.in_order(batches)
                n_rows = destination.write(noisy, noise=noise)
        _terminal.say(f"Wrote {n_rows:,} noisy rows to {destination.title}.")
    if seed is None:
        _terminal.say(_guarantee(noise, features, label, keep))
    if key_file is not None:
        _terminal.say(
            f"Under {key_file}, an unchanged cell repeats its report. Comparing exports shows "
            "which cells changed, and each new value is a further release."
        )
        if id_column not in kinds:
            _terminal.say(f"The id {id_column!r} is left out. To write it, name it in --keep.")


def _check_id(name: str, label: str | None, noise: Noise) -> None:
    if name == label:
        raise ValueError(f"Column {name!r} cannot be both --id and --label.")
    if name in columns_of_noise(noise):
        raise ValueError(
            f"The noise file covers {name!r}, but an id is not a feature. Make the noise file "
            "with --drop for that column."
        )


def _columns(
    inputs: Columns, noise: Noise, label: str | None, id_column: str | None, keep: Sequence[str]
) -> tuple[dict[str, Kind], dict[str, Kind]]:
    """Give how to read the features, and how to read every column that leaves, in its order."""
    copied = dict.fromkeys(keep, Kind.VERBATIM)
    if label:
        copied[label] = Kind.STORED
    features = inputs.declared(feature_kinds(inputs, noise, id_column, *copied, bare=Kind.STORED))
    if isinstance(inputs, Pipe):  # a column must not escape noise by starting with text
        features |= {name: Kind.NUMBER for name in features if features[name] is Kind.AUTO}
    features = inputs.resolve(features)
    if label and noise.classes:
        copied[label] = label_kind(inputs, label, list(noise.classes))
    wanted = features | copied
    order: Sequence[str | int] = inputs.names
    if inputs.has_json_keys:  # their order would show which values the first row lacks
        refuse_unnamed(noise, features)
        order = key_order(noise, wanted)
    return features, {name: wanted[name] for name in map(str, order) if name in wanted}


def _guarantee(
    noise: Noise, features: dict[str, Kind], label: str | None, keep: Sequence[str]
) -> str:
    """State what protects the rows that have left, and name what does not."""
    names = list(features)
    bare = noise._allowed_unprotected(names, len(names)) - set(noise._response_columns(names))
    cleared = [*(names[j] for j in sorted(bare)), *(name for name in keep if name != label)]
    return noise._guarantee(cleared, has_label=label is not None)
