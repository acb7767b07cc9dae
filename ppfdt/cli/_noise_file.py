"""Noise files, and the mark that a noise leaves on a Parquet file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..noise import Noise
from . import _terminal
from ._kinds import Kind, kinds_of_noise
from ._reading import Inputs

NoiseFile = Annotated[Path, Option(metavar="FILE", help="The description from `ppfdt noise`.")]

_LARGEST_FILE = 2**26


def read_noise(path: Path) -> Noise:
    """Read a noise file."""
    with path.open("rb") as file:
        text = file.read(_LARGEST_FILE)
    try:
        return Noise.from_json(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def covered_features(
    inputs: Inputs, noise: Noise, *others: str | None, bare: Kind
) -> dict[str, Kind]:
    """Give the kind of each column but `others`, with `bare` for those that get no noise."""
    kinds = kinds_of_noise(noise, inputs.features(*others), bare=bare)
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
    unmarked = [each.title for each in inputs.sources if each.parquet and not each.fingerprint]
    if unmarked and expected and expect_mark:
        _terminal.warn(
            f"{unmarked[0]} is taken to hold noisy rows, but lacks the mark that `ppfdt perturb` "
            "leaves. Check that it is not the original."
        )
