"""--rejects: the file in which a pipe's bad lines are set aside."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from ppfdt._output.access import open_private
from ppfdt._output.atomic import naming, sync, sync_folder
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import Line


class Rejects:
    """The file of bad lines. They may be original rows, so only its owner can read it."""

    def __init__(self, path: Path, encoding: str) -> None:
        if path.exists() and not path.is_char_device():
            for stream in (sys.stdin, sys.stdout):
                with suppress(OSError):  # a stream may have no descriptor
                    if os.path.samestat(path.stat(), os.fstat(stream.fileno())):
                        raise ValueError(f"--rejects cannot be the input or the output: {path}")
        self._path = path
        self._count = 0
        self._last_number = 0
        self._is_mid_line = False
        encoding = encoding.removesuffix("-sig")
        with naming(path):
            self._file = open(  # noqa: SIM115
                path,
                "a",
                encoding=encoding,
                errors="surrogateescape",
                newline="",
                opener=open_private,
            )
        self._is_empty = not os.fstat(self._file.fileno()).st_size

    def add(self, line: Line, header: str, message: str) -> None:
        """Append a line as it came. The header goes first, so that the file can be fed in again."""
        with naming(self._path):
            self._file.write(header + line.text if self._is_empty else line.text)
            self._file.flush()
        self._is_empty = False
        self._is_mid_line = not line.is_ended
        if line.number != self._last_number:  # an overlong line comes in pieces
            _terminal.warn(message)
            self._count += 1
            self._last_number = line.number

    def close(self) -> None:
        """End the last line, or the next run's first would join it. Say how many there were."""
        with naming(self._path), self._file:
            if self._is_mid_line:
                self._file.write("\n")
            self._file.flush()
            if stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
                sync(self._file.fileno())
                sync_folder(self._path.resolve().parent)
        if self._count:
            _terminal.warn(f"Bad lines set aside in {self._path}: {self._count:,}.")
