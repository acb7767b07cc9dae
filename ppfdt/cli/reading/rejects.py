"""--rejects: the file in which a pipe's bad lines are set aside."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from ppfdt._output.atomic import naming, sync_folder
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import Line


class Rejects:
    """The lines may be original rows, so the file is private and no output will do."""

    def __init__(self, path: Path, encoding: str) -> None:
        for stream in (sys.stdin, sys.stdout):
            if path.exists() and not path.is_char_device():
                with suppress(OSError):  # a stream may have no descriptor
                    if os.path.samestat(path.stat(), os.fstat(stream.fileno())):
                        raise ValueError(f"--rejects cannot be the input or the output: {path}")
        self._path, self._count, self._last, self._is_mid_line = path, 0, 0, False
        self._file = open(  # noqa: SIM115
            path, "a", -1, encoding.removesuffix("-sig"), "surrogateescape", "", opener=_private
        )
        self._is_empty = not os.fstat(self._file.fileno()).st_size

    def add(self, line: Line, header: str, message: str) -> None:
        """Append a line as it came. The header goes first, so that the file can be fed in again."""
        with naming(self._path):
            self._file.write(header * self._is_empty + line.text)
            self._file.flush()
        self._is_empty, self._is_mid_line = False, not line.is_ended
        if line.number != self._last:  # an overlong line comes in pieces
            _terminal.warn(message)
            self._count, self._last = self._count + 1, line.number

    def close(self) -> None:
        """End the last line, or the next run's first would join it. Say how many there were."""
        with naming(self._path), self._file:
            self._file.write("\n" * self._is_mid_line)
            self._file.flush()
            if stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
                os.fsync(self._file.fileno())
                sync_folder(self._path.resolve().parent)
        if self._count:
            _terminal.warn(f"Bad lines set aside in {self._path}: {self._count:,}.")


def _private(path: str, flags: int) -> int:
    descriptor = os.open(path, flags, 0o600)
    if stat.S_ISREG(os.fstat(descriptor).st_mode):  # it may have been there, for all to read
        with naming(path):
            os.fchmod(descriptor, 0o600)
    return descriptor
