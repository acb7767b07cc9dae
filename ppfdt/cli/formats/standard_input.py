"""Standard input as it comes, until its end or a signal."""

import codecs
import io
import math
import os
import signal
import sys
import time
from collections.abc import Generator, Iterator
from itertools import islice

from ppfdt._output.atomic import naming
from ppfdt.cli.formats.waiting import wait_for_input

_BLOCK_BYTES = 2**22
_READ_BYTES = 2**16
_HEAD_CHARACTERS = 2**26  # the most that are held to learn the layout
_IDLE_SECONDS = 0.1  # between the empty blocks of a pipe that sends nothing
_BUSY_BYTES = 4096  # a writer that sends so much at once soon sends more
_BUSY_SECONDS = 0.002  # to wait for that
_DRAIN_SECONDS = 1.0  # after a signal, for the rows that are still on their way down a pipeline


class StandardInput:
    """A `Feed` that reads only when asked, so a slow command holds its writer back."""

    title = "standard input"

    def __init__(self, encoding: str) -> None:
        self.signal = 0  # the one that ended the input
        self.has_ended = False
        self._descriptor = sys.stdin.fileno()
        self._deadline = math.inf  # after a signal, the time at which reading stops
        # Bad bytes are kept, so that they spoil only their own line.
        self._decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        self._head_text = ""  # the head, until `blocks` hands it out
        self._is_mid_line = False

    def stop(self, number: int, _frame: object) -> None:
        """Handle a signal by ending the input soon. A second Ctrl-C does not wait."""
        if self.signal and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = self.signal or number
        self._deadline = min(self._deadline, time.monotonic() + _DRAIN_SECONDS)

    def head(self, n_lines: int, patience: float) -> list[str]:
        due = time.monotonic() + patience
        is_idle = False
        while True:
            lines = list(islice(io.StringIO(self._head_text, newline=""), n_lines + 1))
            is_full = self.has_ended or len(self._head_text) > _HEAD_CHARACTERS
            if lines and not lines[-1].endswith("\n") and not is_full:
                lines.pop()
            if len(lines) >= n_lines or is_full or (is_idle and time.monotonic() >= due):
                return lines[:n_lines]
            more = self._next_text(min(max(due - time.monotonic(), 0), _IDLE_SECONDS))
            self._head_text += more
            is_idle = not more

    def chunks(self, size: int) -> Generator[tuple[str, bool], None, None]:
        yield self._head_text, self.has_ended

    def blocks(self) -> Iterator[str]:
        """Give the head, and then the text that has arrived. While none does, give empty blocks."""
        head = self._head_text
        self._head_text = ""
        yield head
        while not self.has_ended:
            yield self._next_text(_IDLE_SECONDS)

    def _next_text(self, seconds: float) -> str:
        with naming(self.title):
            if time.monotonic() < self._deadline:
                text = self._gather(seconds)
            else:
                text = self._rest_of_line()
                self.has_ended = True
        return text + self._decoder.decode(b"", self.has_ended)

    def _gather(self, seconds: float) -> str:
        """Wait for some text, and take what follows at once, since each block has a fixed cost."""
        data = bytearray()
        while len(data) < _BLOCK_BYTES and (more := self._read(_READ_BYTES, seconds)):
            data += more
            seconds = _BUSY_SECONDS if len(more) >= _BUSY_BYTES else 0
        return self._decoded(data)

    def _rest_of_line(self) -> str:
        """Read no further than the line's end, so that the pipe's next reader starts at a row."""
        text = ""
        due = time.monotonic() + _DRAIN_SECONDS
        while self._is_mid_line and (byte := self._read(1, due - time.monotonic())):
            text += self._decoded(byte)
        return text

    def _decoded(self, data: bytes | bytearray) -> str:
        text = self._decoder.decode(data)
        if text:
            self._is_mid_line = not text.endswith("\n")
        return text

    def _read(self, size: int, seconds: float) -> bytes:
        """Wait so many seconds for up to `size` bytes, and note the end of the input."""
        if seconds < 0 or not wait_for_input(self._descriptor, seconds):
            return b""
        data = os.read(self._descriptor, size)
        self.has_ended = not data
        return data
