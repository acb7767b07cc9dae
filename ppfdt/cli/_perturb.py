"""``ppfdt perturb``: write a noisy copy of a table."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typer import Option

from ..noise import Noise
from . import _terminal
from ._cells import Cells, is_number
from ._classes import label_kind
from ._duckdb import as_text
from ._follow import FollowOptions, open_pipe
from ._key_file import check_key_path, load_key
from ._kinds import Kind, categorical_names
from ._noise_file import NoiseFile, covered_features, noise_names, read_noise, require_originals
from ._options import Force, InputPaths, Keep, OutputPath, ReadOptions
from ._pipe import Pipe
from ._reading import open_inputs
from ._values import Fault
from ._writing import Output

_Job = tuple[pa.RecordBatch, dict[str, Any]]  # rows, and the arguments that choose their randomness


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
            help="The secret that gives an unchanged cell the same noise in every export. It is "
            "made if it does not exist.",
        ),
    ] = None,
    id_column: Annotated[
        str | None,
        Option(
            "--id",
            metavar="COL",
            help="With --key-file, what identifies a row. It is written only if --keep names it.",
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
    """
    following.check(paths, output, key_file, *noise_file)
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
    try:
        destination = Output(output, paths, overwrite=force)
    except FileExistsError as error:
        risk = "" if key_file else " Each new release of the same rows weakens the last."
        raise ValueError(f"{error}{risk}") from None
    noise = read_noise(noise_file)
    private_label = label if noise.classes else None
    if private_label in (keep or ()):
        raise ValueError(f"The noise file randomises the label, so --keep cannot copy {label!r}.")
    if id_column is not None:
        _check_id(id_column, label, noise)
        if id_column not in (keep or ()):  # it is read, and then dropped in any case
            drop = [name for name in reading.drop or () if name != id_column]
            reading = dataclasses.replace(reading, drop=drop)
    opened = (
        partial(open_pipe, following, strict=True)
        if following.follow
        else partial(open_inputs, paths)
    )
    with opened(reading, label, id_column, *keep or (), *noise_names(noise)) as inputs:
        require_originals(inputs, "Perturb the original rows.")
        copied = dict.fromkeys(keep or (), Kind.VERBATIM) | ({label: Kind.STORED} if label else {})
        features = covered_features(inputs, noise, id_column, *copied, bare=Kind.STORED)
        features = inputs.resolve(features)
        if isinstance(inputs, Pipe):  # a column must not escape noise by starting with text
            features |= {name: Kind.NUMBER for name in features if features[name] is Kind.AUTO}
        for name in features.keys() - inputs.categories:
            if features[name] is Kind.TEXT and inputs.is_categorical(name):
                copied[name] = Kind.STORED  # so that the output declares its categories too
        if private_label:
            copied[private_label] = label_kind(inputs, private_label, list(noise.classes or ()))
        elif noise.classes:
            _terminal.warn("The noise file has a label epsilon, but no --label is given to use it.")
        if keep:
            _terminal.warn(f"--keep lets {_terminal.listing(keep)} leave without noise.")
        if seed is not None:
            _terminal.warn("Anyone who guesses --seed can remove the noise. Do not release this.")
        wanted = features | copied
        kinds = {name: wanted[name] for name in inputs.names if name in wanted}
        clips = noise._record_epsilon is not None
        key = None if key_file is None else load_key(key_file)
        ids = [] if id_column is None else [id_column]
        how: dict[str, Any] = {"copies": ids, "finite": not clips}
        how["checks"] = [partial(_absent_ids, Cells(reading))] * len(ids)

        def noisy(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            keyed = _seeded(batches, seed) if key is None else _keyed(batches, key)
            return _perturbed(keyed, noise, features, kinds, private_label)

        if isinstance(inputs, Pipe):
            rows = (
                each for block in inputs.blocks() for each in inputs.batches(block, kinds, **how)
            )
            plain = {name for name in kinds if kinds[name] in (Kind.STORED, Kind.VERBATIM)}
            n_rows = inputs.write(noisy(rows), plain, noisy=True)
        else:
            with inputs.stream(kinds, "Perturbing", **how) as batches:
                n_rows = destination.write(noisy(batches), fingerprint=noise.fingerprint)
        _terminal.say(f"Wrote {n_rows:,} noisy rows to {destination.title}.")
    if clips and label and not keep and seed is None:  # otherwise it is not the whole story
        _terminal.say(noise._guarantee())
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
    if name in noise_names(noise):
        raise ValueError(
            f"The noise file covers {name!r}, but an id is not a feature. Make the noise file "
            "with --drop for that column."
        )


def _seeded(batches: Iterator[pa.RecordBatch], seed: int | None) -> Iterator[_Job]:
    generator = None if seed is None else np.random.default_rng(seed)
    return ((batch, {"random_state": generator}) for batch in batches)


def _keyed(batches: Iterator[pa.RecordBatch], key: bytes) -> Iterator[_Job]:
    for batch in batches:
        yield batch.remove_column(batch.num_columns - 1), {"key": key, "ids": _ids(batch)}


def _ids(batch: pa.RecordBatch) -> pa.Array:
    ids = batch.columns[-1]
    return ids if is_number(ids.type) else as_text([ids])[0]


def _absent_ids(cells: Cells, batch: pa.RecordBatch) -> Iterator[Fault]:
    what = f"Column {batch.schema.names[-1]!r} has no id"
    for row in pc.indices_nonzero(cells.categories(_ids(batch), True, ()).is_null()).to_pylist():
        yield Fault(row, what, ". Repeatable noise needs one for every row.")


def _perturbed(
    jobs: Iterator[_Job],
    noise: Noise,
    features: dict[str, Kind],
    kinds: dict[str, Kind],
    private_label: str | None,
) -> Iterator[pa.RecordBatch]:
    categorical = categorical_names(features)
    for batch, randomness in jobs:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        given = {name: _accepted(columns[name], kind) for name, kind in features.items()}
        noisy = noise.perturb(pa.table(given), categorical_features=categorical, **randomness)
        if private_label:
            columns[private_label] = noise.perturb_labels(columns[private_label], **randomness)
        changed = (name for name in features if kinds[name] is not Kind.STORED)
        yield pa.record_batch(columns | {name: noisy[name].combine_chunks() for name in changed})


def _accepted(column: pa.Array, kind: Kind) -> pa.Array:
    """Give a column in a type that the noise takes. One that gets no noise may have any."""
    if kind is Kind.NUMBER:  # float32 might hold one batch's noise but not the next's
        return column.cast(pa.float64(), safe=False)
    return column if is_number(column.type) or column.type == pa.bool_() else as_text([column])[0]
