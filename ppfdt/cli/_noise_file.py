"""Noise files, and the mark that a noise leaves on a Parquet file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..noise import Noise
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


def require_originals(inputs: Inputs, advice: str) -> None:
    """Refuse a file that `perturb` has marked. Text files carry no mark, and always pass."""
    for source in inputs.sources:
        if source.fingerprint:
            raise ValueError(f"{source.title} holds rows that already have noise. {advice}")


def require_noise(inputs: Inputs, noise: Noise | None) -> None:
    """Refuse a file that is marked with any noise but this one."""
    expected = None if noise is None else noise.fingerprint
    for source in inputs.sources:
        if source.fingerprint and source.fingerprint != expected:
            wanted = f"the noise in use is {expected[:12]}" if expected else "no noise is in use"
            raise ValueError(
                f"{source.title} was perturbed with the noise {source.fingerprint[:12]}, but "
                f"{wanted}. Use the noise file that it was made with."
            )
