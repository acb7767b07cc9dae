"""Read noise files, match them to the columns, and check the inputs' marks against them.

A file's mark is the fingerprint of the noise that `perturb` added to it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from ppfdt._owners.committee import Model
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.sidecar import read_noise_file, sidecar_path
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import Kind, kind_of_values
from ppfdt.noise import Noise

NoiseFile = Annotated[
    list[Path], Option(metavar="FILE", help="The description from `ppfdt noise`.")
]

RowsNoise = Annotated[
    list[Path] | None, Option(metavar="FILE", help="The rows' noise, if it is not the model's.")
]


def read_noises(paths: Sequence[Path], takes_counts: bool = False) -> list[Noise]:
    """Read noise files. Most commands need the noise of rows."""
    noises = list(map(read_noise_file, paths))
    for path, noise in zip(paths, noises, strict=True):
        if noise._is_for_counts and not takes_counts:
            raise ValueError(
                f"{path} is a noise for counts, which no row carries. An owner runs `ppfdt perturb "
                "-o NAME.counts`, and the analyst `ppfdt train NAME.counts`."
            )
    return noises


def read_noise(paths: list[Path], takes_counts: bool = False) -> Noise:
    """Read the noise file. It is a list so that a second one cannot be overlooked."""
    noises = read_noises(paths, takes_counts)
    for path, noise in zip(paths, noises, strict=True):
        if noise != noises[0]:
            raise ValueError(
                f"{paths[0]} and {path} differ, and this command works with one noise. Run it "
                "once for each."
            )
    return noises[0]


def columns_of_noise(noise: Noise | None) -> list[str]:
    """Give the columns that a noise knows by name."""
    if noise is None:
        return []
    names = [*noise.categories, *(noise.variance if isinstance(noise.variance, dict) else ())]
    names += noise.clear
    return [*(name for name in names if isinstance(name, str)), *map(str, noise._order or ())]


def feature_kinds(
    inputs: Columns, noise: Noise, *others: str | None, bare: Kind
) -> dict[str, Kind]:
    """Give the kind of each column but `others`, with `bare` for those that get no noise.

    A noise that names its columns must name exactly these. Its public categories are added to
    those that the inputs know.
    """
    variance = noise.variance
    is_vector = np.ndim(variance) > 0
    if is_vector or not all(isinstance(name, str) for name in (*noise.categories, *noise.clear)):
        inputs.require_order("The noise file")
    width = getattr(noise, "n_features", len(variance) if is_vector else None)
    names = inputs.features(*others, width=width)
    inputs.require(name for name in noise.categories if isinstance(name, str))
    responses = noise._response_columns(names)
    public = {names[j]: categories for j, categories in responses.items() if j < len(names)}
    cleared = [names[j] for j in noise._cleared_columns(names, len(names))]

    kinds = dict.fromkeys(names, Kind.AUTO)
    if isinstance(variance, dict):
        absent = _terminal.listing(name for name in variance if name not in kinds)
        if absent:
            raise ValueError(f"The noise file covers {absent}, which the input's features lack.")
        covered = {*variance, *public, *cleared}
        uncovered = _terminal.listing(name for name in names if name not in covered)
        if uncovered:
            raise ValueError(
                f"The noise file does not cover {uncovered}. Name the label with --label, and "
                "leave out with --drop what is not a feature."
            )
        clipped = noise.bounds if isinstance(noise.bounds, dict) else {}
        for name in variance:
            kinds[name] = Kind.NUMBER if variance[name] or name in clipped else bare
    kinds |= dict.fromkeys(cleared, bare)
    for name, categories in public.items():
        kinds[name] = kind_of_values(categories)
        known = inputs.categories.get(name, ())
        inputs.categories[name] = list(dict.fromkeys([*known, *categories]))
    for name in inputs.options.categorical or ():
        if kinds.get(name) is Kind.NUMBER:
            raise ValueError(f"--categorical names {name!r}, to which the noise file adds noise.")
    return kinds


def require_originals(inputs: Columns, advice: str) -> None:
    """Refuse a file that `perturb` has marked."""
    for reader in inputs.readers:
        if reader.fingerprint:
            mark = "" if reader.format == "parquet" else f", says {sidecar_path(reader.title)}"
            raise ValueError(f"{reader.title} holds rows that already have noise{mark}. {advice}")


def require_scorable(inputs: Columns, noise: Noise | None) -> None:
    """As `require_noise`, with advice for the commands that score."""
    if noise is None:
        require_originals(inputs, "To score them as noisy rows, pass --perturbed or --noise-file.")
    require_noise(inputs, noise)


def require_noise(inputs: Columns, noise: Noise | None) -> None:
    """Refuse a file that is marked with any noise but this one. None stands for original rows."""
    expected = None if noise is None else noise.fingerprint
    for reader in inputs.readers:
        if reader.fingerprint and reader.fingerprint != expected:
            wanted = f"the noise {expected[:12]}" if expected else "no noise"
            raise ValueError(
                f"{reader.title} was perturbed with the noise {reader.fingerprint[:12]}, but "
                f"{wanted} is expected. Pass the --noise-file that the rows were made with."
            )
    if expected:
        warn_if_unmarked(inputs.readers)


def warn_if_unmarked(noisy: list[Reader]) -> None:
    """Name a Parquet file that is said to hold noisy rows, and does not look it."""
    unmarked = [reader for reader in noisy if reader.format == "parquet" and not reader.fingerprint]
    if unmarked:
        _terminal.warn(
            f"{unmarked[0].title} is taken to hold noisy rows, but lacks the mark that `ppfdt "
            "perturb` leaves. Check that it is not the original."
        )


def noise_of_rows(model: Model, files: list[Path] | None, perturbed: bool) -> Noise | None:
    """Give the noise that --noise-file names, or else the model's if --perturbed is given."""
    if files:
        return read_noise(files)
    if not perturbed:
        return None
    noise = model.given["noise"]
    if noise is None:
        reason = "was trained without noise, or with several"
    elif noise._is_for_counts:
        reason = "has learnt counts, whose noise no row carries"
    else:
        return noise
    raise ValueError(
        f"The model {reason}, so --perturbed has no meaning. "
        "Name the rows' noise with --noise-file."
    )
