"""``ppfdt perturb``: write a noisy copy of a table."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa
from typer import Option

from ..noise import Noise
from . import _terminal
from ._cells import is_number
from ._classes import label_kind
from ._duckdb import as_text
from ._kinds import Kind, categorical_names
from ._noise_file import NoiseFile, covered_features, noise_names, read_noise, require_originals
from ._options import Force, InputPaths, Keep, OutputPath, ReadOptions
from ._reading import open_inputs
from ._writing import Output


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
    seed: Annotated[
        int | None, Option(min=0, help="Repeatable noise, for simulation and never for a release.")
    ] = None,
    force: Force = False,
    reading: ReadOptions,
) -> None:
    """Add noise to a table before it leaves its owner.

    Every column must be covered by the noise file, or be named in --label, --keep or --drop.
    """
    try:
        destination = Output(output, paths, overwrite=force)
    except FileExistsError as error:
        raise ValueError(f"{error} Each new release of the same rows weakens the last.") from None
    noise = read_noise(noise_file)
    private_label = label if noise.classes else None
    if private_label in (keep or ()):
        raise ValueError(f"The noise file randomises the label, so --keep cannot copy {label!r}.")
    with open_inputs(paths, reading, label, *keep or (), *noise_names(noise)) as inputs:
        require_originals(inputs, "Perturb the original rows.")
        copied = dict.fromkeys(keep or (), Kind.VERBATIM) | ({label: Kind.STORED} if label else {})
        features = covered_features(inputs, noise, *copied, bare=Kind.STORED)
        features = inputs.resolve(features)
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
        with inputs.stream(kinds, "Perturbing", finite=not clips) as batches:
            noisy = _perturbed(batches, noise, features, kinds, private_label, seed)
            n_rows = destination.write(noisy, fingerprint=noise.fingerprint)
    _terminal.say(f"Wrote {n_rows:,} noisy rows to {destination.title}.")
    if clips and label and not keep and seed is None:  # otherwise it is not the whole story
        _terminal.say(noise._guarantee())


def _perturbed(
    batches: Iterator[pa.RecordBatch],
    noise: Noise,
    features: dict[str, Kind],
    kinds: dict[str, Kind],
    private_label: str | None,
    seed: int | None,
) -> Iterator[pa.RecordBatch]:
    generator = None if seed is None else np.random.default_rng(seed)
    categorical = categorical_names(features)
    for batch in batches:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        given = {name: _accepted(columns[name], kind) for name, kind in features.items()}
        noisy = noise.perturb(
            pa.table(given), random_state=generator, categorical_features=categorical
        )
        if private_label:
            labels = noise.perturb_labels(columns[private_label], random_state=generator)
            columns[private_label] = labels
        changed = (name for name in features if kinds[name] is not Kind.STORED)
        yield pa.record_batch(columns | {name: noisy[name].combine_chunks() for name in changed})


def _accepted(column: pa.Array, kind: Kind) -> pa.Array:
    """Give a column in a type that the noise takes. One that gets no noise may have any."""
    if kind is Kind.NUMBER:  # float32 might hold one batch's noise but not the next's
        return column.cast(pa.float64(), safe=False)
    return column if is_number(column.type) or column.type == pa.bool_() else as_text([column])[0]
