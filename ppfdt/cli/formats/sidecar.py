"""The noise file that lies beside noisy text, which has no room for a mark of its own."""

from pathlib import Path

from ppfdt._output.atomic import atomic_write
from ppfdt.cli._options import ReadOptions
from ppfdt.cli._outputs import set_aside
from ppfdt.cli.formats.files import explaining_read_errors
from ppfdt.noise import Noise

_LARGEST_FILE = 2**26


def sidecar_path(table: str) -> Path:
    return Path(f"{table}.noise.json")


def read_noise_file(path: Path) -> Noise:
    with path.open("rb") as file, explaining_read_errors(str(path), ReadOptions()):
        return Noise.from_json(file.read(_LARGEST_FILE))


def noise_beside(table: str) -> Noise | None:
    """Give the noise that `perturb` has left beside a text file, if it has."""
    is_text = table != "-" and not table.lower().endswith(".parquet")
    if is_text and sidecar_path(table).is_file():
        return read_noise_file(sidecar_path(table))
    return None


def _is_in_the_way(table: str, noise: Noise | None) -> bool:
    """Tell whether something other than this noise lies beside a table."""
    try:
        return noise_beside(table) not in (None, noise)
    except ValueError:  # the file is not a noise
        return noise is not None


def put_beside(table: str, noise: Noise | None, overwrite: bool) -> None:
    """Write the noise file of a table that is about to be written, and clear away any other."""
    path = sidecar_path(table)
    if _is_in_the_way(table, noise):
        if not Path(table).exists():
            set_aside(path)
        elif not overwrite:
            raise FileExistsError(f"{table} exists. Pass --force to replace it.")
        else:
            Path(table).resolve().unlink()
            path.unlink()
    if noise is not None and not path.exists():
        with atomic_write(path) as file:
            file.write(noise.to_json().encode())
