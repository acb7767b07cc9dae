"""The model files that `train` writes on its way, so that a stopped run can go on."""

import glob
import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ppfdt._model_file import Saved, write_state

_SECONDS_BETWEEN = 60.0


class Checkpoint:
    """A private file with all of a model, beside the output, named ``OUTPUT.RUN-START.checkpoint``.

    RUN identifies the rows being learnt, and START counts those that the model had learnt before
    them. With both in the name, one atomic write keeps the model and its place in step.
    """

    def __init__(self, output: Path, run: str, start: int) -> None:
        self.run = run
        self.start = start
        self.path = output.with_name(f"{output.name}.{run}-{start}.checkpoint")
        self._marker = replacement_marker(output)
        self._due = time.monotonic() + _SECONDS_BETWEEN

    def save_if_due(self, saved: Callable[[], Saved]) -> None:
        """Save the model if the last save was long enough ago."""
        if time.monotonic() >= self._due:
            write_state(self.path, saved())
            self._marker.unlink(missing_ok=True)
            self._due = time.monotonic() + _SECONDS_BETWEEN


def replacement_marker(output: Path) -> Path:
    """Name the empty file which says that the output, and any checkpoint, are of an older run."""
    return output.with_name(f"{output.name}.replacing")


@contextmanager
def replacing(output: Path) -> Iterator[None]:
    """Set the marker, which the first save removes. A run that is refused leaves none."""
    marker = replacement_marker(output)
    is_new = not marker.exists()
    marker.touch()
    try:
        yield
    except ValueError:
        if is_new:
            marker.unlink(missing_ok=True)
        raise


def find_checkpoints(output: Path) -> list[Checkpoint]:
    """Give the checkpoints that runs towards this output have left, the newest first."""
    paths = output.parent.glob(f"{glob.escape(output.name)}.*.checkpoint")
    pattern = re.escape(output.name) + r"\.([0-9a-f]{12})-(0|[1-9][0-9]*)\.checkpoint"
    matches = filter(None, (re.fullmatch(pattern, path.name) for path in paths))
    checkpoints = [Checkpoint(output, match[1], int(match[2])) for match in matches]
    return sorted(checkpoints, key=lambda checkpoint: -checkpoint.path.stat().st_mtime)


def run_digest(*parts: object) -> str:
    """Digest what decides which rows a run learns."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
