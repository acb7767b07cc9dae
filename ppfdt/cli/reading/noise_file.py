"""Noise files, and the mark that a noise leaves on a table."""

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


def noise_names(noise: Noise | None) -> list[str]:
    """Give the columns that a noise knows by name."""
    if noise is None:
        return []
    names = [*noise.categories, *(noise.variance if isinstance(noise.variance, dict) else ())]
    names += noise.clear
    return [*(name for name in names if isinstance(name, str)), *map(str, noise._order or ())]


def covered_features(
    inputs: Columns, noise: Noise, *others: str | None, bare: Kind
) -> dict[str, Kind]:
    """Give the kind of each column but `others`, with `bare` for those that get no noise.

    A noise that names its columns must name exactly these.
    """
    variance = noise.variance
    width = getattr(noise, "n_features", len(variance) if np.ndim(variance) else None)
    if np.ndim(variance) or not all(
        isinstance(name, str) for name in (*noise.categories, *noise.clear)
    ):
        inputs.require_order("The noise file")
    names = inputs.features(*others, width=width)
    inputs.require(name for name in noise.categories if isinstance(name, str))
    lists = {names[j]: each for j, each in noise._response_columns(names).items() if j < len(names)}
    cleared = [names[j] for j in noise._cleared_columns(names, len(names))]
    kinds = dict.fromkeys(names, Kind.AUTO)
    if isinstance(variance, dict):
        if absent := _terminal.listing(name for name in variance if name not in kinds):
            raise ValueError(f"The noise file covers {absent}, which the input's features lack.")
        covered = {*variance, *lists, *cleared}
        if extra := _terminal.listing(name for name in names if name not in covered):
            raise ValueError(
                f"The noise file does not cover {extra}. Name the label with --label, and leave "
                "out with --drop what is not a feature."
            )
        clipped = noise.bounds if isinstance(noise.bounds, dict) else {}
        kinds |= {n: Kind.NUMBER if variance[n] or n in clipped else bare for n in variance}
    kinds |= dict.fromkeys(cleared, bare)
    kinds |= {name: kind_of_values(values) for name, values in lists.items()}
    for name, values in lists.items():
        inputs.categories[name] = [*dict.fromkeys([*inputs.categories.get(name, ()), *values])]
    for name in inputs.options.categorical or ():
        if kinds.get(name) is Kind.NUMBER:
            raise ValueError(f"--categorical names {name!r}, to which the noise file adds noise.")
    return kinds


def require_originals(inputs: Columns, advice: str) -> None:
    """Refuse a file that `perturb` has marked."""
    for source in inputs.sources:
        if source.fingerprint:
            mark = "" if source.format == "parquet" else f", says {sidecar_path(source.title)}"
            raise ValueError(f"{source.title} holds rows that already have noise{mark}. {advice}")


def require_mark(inputs: Columns, noise: Noise | None) -> None:
    """Refuse to score a file as what its mark says it is not."""
    if noise is None:
        require_originals(inputs, "To score them as noisy rows, pass --perturbed or --noise-file.")
    require_noise(inputs, noise)


def require_noise(inputs: Columns, noise: Noise | None) -> None:
    """Refuse a file that is marked with any noise but this one."""
    expected = None if noise is None else noise.fingerprint
    for source in inputs.sources:
        if source.fingerprint and source.fingerprint != expected:
            wanted = f"the noise {expected[:12]}" if expected else "no noise"
            raise ValueError(
                f"{source.title} was perturbed with the noise {source.fingerprint[:12]}, but "
                f"{wanted} is expected. Pass the --noise-file that the rows were made with."
            )
    if expected:
        warn_if_unmarked(inputs.sources)


def warn_if_unmarked(noisy: list[Reader]) -> None:
    """Name a Parquet file that is said to hold noisy rows, and does not look it."""
    if unmarked := [each for each in noisy if each.format == "parquet" and not each.fingerprint]:
        _terminal.warn(
            f"{unmarked[0].title} is taken to hold noisy rows, but lacks the mark that `ppfdt "
            "perturb` leaves. Check that it is not the original."
        )


def noise_of_rows(model: Model, files: list[Path] | None, perturbed: bool) -> Noise | None:
    """Give the noise that --noise-file names, or else the model's if --perturbed is given."""
    if files:
        return read_noise(files)
    if perturbed and model.given["noise"] and model.given["noise"]._is_for_counts:
        raise ValueError(
            "The model has learnt counts, whose noise no row carries, so --perturbed has no "
            "meaning. Name the rows' noise with --noise-file."
        )
    if perturbed and model.given["noise"] is None:
        raise ValueError(
            "The model was trained without noise, or with several, so --perturbed has no meaning. "
            "Name the rows' noise with --noise-file."
        )
    return model.given["noise"] if perturbed else None
