"""Noise files, and the mark that a noise leaves on a Parquet file."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from ..noise import Noise
from . import _terminal
from ._kinds import Kind, kind_of_values
from ._options import ReadOptions
from ._reading import Inputs
from ._sources import blamed

NoiseFile = Annotated[
    list[Path], Option(metavar="FILE", help="The description from `ppfdt noise`.")
]

_LARGEST_FILE = 2**26


def read_noise(paths: list[Path]) -> Noise:
    """Read the noise file. It is a list so that a second one cannot be overlooked."""
    noises = []
    for path in paths:
        with path.open("rb") as file, blamed(str(path), ReadOptions()):
            noises.append(Noise.from_json(file.read(_LARGEST_FILE)))
        if noises[-1] != noises[0]:
            raise ValueError(
                f"{paths[0]} and {path} differ, and a command works with one noise. Perturb all "
                "the rows with one file, or train a model for each."
            )
    return noises[0]


def noise_names(noise: Noise | None) -> list[str]:
    """Give the columns that a noise knows by name."""
    if noise is None:
        return []
    names = [*noise.categories, *(noise.variance if isinstance(noise.variance, dict) else ())]
    return [*(name for name in names if isinstance(name, str)), *map(str, noise._order or ())]


def covered_features(
    inputs: Inputs, noise: Noise, *others: str | None, bare: Kind
) -> dict[str, Kind]:
    """Give the kind of each column but `others`, with `bare` for those that get no noise.

    A noise that names its columns must name exactly these.
    """
    variance = noise.variance
    width = getattr(noise, "n_features", len(variance) if np.ndim(variance) else None)
    names = inputs.features(*others, width=width)
    lists = {names[j]: each for j, each in noise._response_columns(names).items() if j < len(names)}
    kinds = dict.fromkeys(names, Kind.AUTO)
    if isinstance(variance, dict):
        if absent := _terminal.listing(name for name in variance if name not in kinds):
            raise ValueError(f"The noise file covers {absent}, which the input's features lack.")
        if extra := _terminal.listing(n for n in names if n not in variance and n not in lists):
            raise ValueError(
                f"The noise file does not cover {extra}. Name the label with --label, and leave "
                "out with --drop what is not a feature."
            )
        clipped = noise.bounds if isinstance(noise.bounds, dict) else {}
        kinds |= {n: Kind.NUMBER if variance[n] or n in clipped else bare for n in variance}
    kinds |= {name: kind_of_values(values) for name, values in lists.items()}
    inputs.categories |= lists
    for name in inputs.options.categorical or ():
        if kinds.get(name) is Kind.NUMBER:
            raise ValueError(f"--categorical names {name!r}, to which the noise file adds noise.")
    return kinds


def require_originals(inputs: Inputs, advice: str) -> None:
    """Refuse a file that `perturb` has marked. Text files carry no mark, and always pass."""
    for source in inputs.sources:
        if source.fingerprint:
            raise ValueError(f"{source.title} holds rows that already have noise. {advice}")


def require_mark(inputs: Inputs, noise: Noise | None, perturbed: bool) -> None:
    """Refuse to score a file as what its mark says it is not."""
    if perturbed and noise is None:
        raise ValueError("The model was trained without noise, so --perturbed has no meaning.")
    require_noise(inputs, noise, expect_mark=perturbed)
    if not perturbed:
        require_originals(inputs, "Pass --perturbed to score them as noisy rows.")


def require_noise(inputs: Inputs, noise: Noise | None, *, expect_mark: bool = True) -> None:
    """Refuse a file that is marked with any noise but this one."""
    expected = None if noise is None else noise.fingerprint
    for source in inputs.sources:
        if source.fingerprint and source.fingerprint != expected:
            wanted = f"the noise {expected[:12]}" if expected else "no noise"
            raise ValueError(
                f"{source.title} was perturbed with the noise {source.fingerprint[:12]}, but the "
                f"model is for {wanted}. Train with the --noise-file that the rows were made with."
            )
    parquet = [source for source in inputs.sources if source.format == "parquet"]
    unmarked = [source.title for source in parquet if not source.fingerprint]
    if unmarked and expected and expect_mark:
        _terminal.warn(
            f"{unmarked[0]} is taken to hold noisy rows, but lacks the mark that `ppfdt perturb` "
            "leaves. Check that it is not the original."
        )
