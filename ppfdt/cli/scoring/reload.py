"""--reload: take up a model file each time that it is replaced."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from ppfdt.cli import _terminal

Loaded = TypeVar("Loaded")

_WAIT_SECONDS = 0.1


class Reloader(Generic[Loaded]):
    """A poller of one file, which tries to load each version once, and warns of a bad one."""

    def __init__(self, path: Path, load: Callable[[], Loaded]) -> None:
        self._path = path
        self._load = load
        self._tried: tuple[int, ...] | None = None
        self._is_locked = False  # whether that version could not be opened, which may pass
        self._meanwhile = "Waiting for one."

    def first(self) -> Loaded:
        """Wait until the file can be used."""
        loaded: list[Loaded] = []
        while not self.offer(loaded.append):
            time.sleep(_WAIT_SECONDS)
        self._meanwhile = "The last one stays in use."
        return loaded[0]

    def offer(self, adopt: Callable[[Loaded], None]) -> bool:
        """Pass on what a changed file holds. `adopt` may refuse it with a ValueError."""
        try:
            status = self._path.stat()
            times = status.st_ctime_ns, status.st_mtime_ns  # on Windows, the first is its birth
            version: tuple[int, ...] = status.st_ino, status.st_size, *times
        except OSError:
            version = ()
        is_new = version != self._tried
        if not is_new and not self._is_locked:
            return False
        self._tried = version
        self._is_locked = False
        try:
            adopt(self._load())
        except (OSError, ValueError) as error:
            self._is_locked = isinstance(error, PermissionError)
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            if is_new or not self._is_locked:
                _terminal.warn(f"{self._path} gives no model to use: {cause} {self._meanwhile}")
            return False
        _terminal.say(f"Loaded {self._path}.")
        return True
