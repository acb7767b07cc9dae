"""Standard input as it comes: numbered lines in bounded blocks, until its end or a signal."""

import itertools
import math
import os
import select
import signal
import sys
import time
from collections.abc import Iterator

from .._output.atomic import naming
from ._delimited import LONGEST_LINE

_BLOCK_BYTES, _BLOCK_LINES = 2**22, 2**16
_READ_BYTES = 2**16
_GATHER_SECONDS = 0.1  # a block waits this long for more lines, since each has a fixed cost
_DRAIN_SECONDS = 1.0  # after a signal, for the rows that are still on their way down a pipeline

Line = tuple[int, bytes]  # with its end. An overlong one comes in pieces that share its number


class Lines:
    """Reads only when asked, so a slow command holds its writer back."""

    def __init__(self) -> None:
        self.signal = 0  # the one that ended the input
        self._input, self._deadline = sys.stdin.fileno(), math.inf
        self._rest, self._number, self._ended = b"", 1, False

    def stop(self, number: int, _frame: object) -> None:
        """Handle a signal by ending the input soon. A second Ctrl-C does not wait."""
        if self.signal and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = self.signal or number
        self._deadline = min(self._deadline, time.monotonic() + _DRAIN_SECONDS)

    def __iter__(self) -> Iterator[list[Line]]:
        """Give the lines that have arrived. While none do, give empty blocks."""
        while not self._ended:
            with naming("standard input"):
                is_last = time.monotonic() > self._deadline
                data = self._end_of_line() if is_last else self._gather()
            self._ended |= is_last
            yield self._split(data) if data or self._ended else []

    def _gather(self) -> bytes:
        data, count, due = bytearray(), 0, time.monotonic() + _GATHER_SECONDS
        while len(data) < _BLOCK_BYTES and count < _BLOCK_LINES:
            if not (more := self._read(_READ_BYTES, due)):
                break
            data += more
            count += more.count(b"\n")
        return bytes(data)

    def _end_of_line(self) -> bytes:
        """Read no further than the line's end, so that the pipe's next reader starts at a row."""
        data, due = bytearray(), time.monotonic() + _DRAIN_SECONDS
        while self._rest and not data.endswith(b"\n") and (byte := self._read(1, due)):
            data += byte
        return bytes(data)

    def _read(self, size: int, due: float) -> bytes:
        wait = due - time.monotonic()
        if wait < 0 or not select.select([self._input], [], [], wait)[0]:
            return b""
        data = os.read(self._input, size)
        self._ended = not data
        return data

    def _split(self, data: bytes) -> list[Line]:
        lines, self._rest = (self._rest + data).splitlines(keepends=True), b""
        is_open = bool(lines) and not lines[-1].endswith(b"\n")  # a CR may be half of a CRLF
        if is_open and not self._ended and len(lines[-1]) <= LONGEST_LINE:
            self._rest, is_open = lines.pop(), False
        numbered = list(zip(itertools.count(self._number), lines))
        self._number += len(lines) - is_open
        return numbered
