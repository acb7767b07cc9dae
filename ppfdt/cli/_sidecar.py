"""The noise file that lies beside noisy text, which has no room for a mark of its own."""

from pathlib import Path

from .._output.atomic import atomic_write
from ..noise import Noise
from ._options import ReadOptions
from ._sources import blamed

_LARGEST_FILE = 2**26


def sidecar_path(table: str) -> Path:
    return Path(f"{table}.noise.json")


def read_noise_file(path: Path) -> Noise:
    with path.open("rb") as file, blamed(str(path), ReadOptions()):
        return Noise.from_json(file.read(_LARGEST_FILE))


def noise_beside(table: str) -> Noise | None:
    """Give the noise that `perturb` has left beside a text file, if it has."""
    is_text = table != "-" and not table.lower().endswith(".parquet")
    if is_text and sidecar_path(table).is_file():
        return read_noise_file(sidecar_path(table))
    return None


def check_sidecar(table: str) -> None:
    """Refuse a file that stands where the noise goes, unless it is left over from an old table."""
    try:
        noise_beside(table)
    except ValueError:
        raise ValueError(f"{sidecar_path(table)} exists. Pass --force to replace it.") from None


def put_beside(table: str, noise: Noise | None, overwrite: bool) -> None:
    """Describe a table that is about to be written. No table is ever left beside another noise."""
    path = sidecar_path(table)
    try:
        if noise_beside(table) == noise:
            return
    except ValueError:  # the file is not a noise
        if noise is None:
            return
    if path.exists() and Path(table).exists():
        if not overwrite:
            raise FileExistsError(f"{table} exists. Pass --force to replace it.")
        Path(table).resolve().unlink()
    if noise is None:
        path.unlink()
        return
    with atomic_write(path) as file:
        file.write(noise.to_json().encode())
