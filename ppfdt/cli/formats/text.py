"""What the text formats share: they take whole lines, whether from a file or from a live pipe."""

import io
import re
from abc import abstractmethod
from collections.abc import Generator, Set
from contextlib import closing
from typing import NamedTuple, Protocol

import pyarrow as pa

from ppfdt.cli.formats.reader import Line, Reader, Rows

LONGEST_LINE = 2**23  # characters
HEAD_LINES = 200  # that show a file's layout
TOO_LONG = "is longer than 8 MB."
NOT_TEXT = "is not text in the expected encoding. See --encoding."

_CHUNK = 2**22  # characters at a time
_WIDE_CHUNK = 2**25  # likewise, at most, for a table of very many columns
_MIN_ROWS = 256  # in a chunk, since each column of it has a fixed cost

has_bad_bytes = re.compile("[\ud800-\udfff]").search  # as a pipe's decoder leaves them


class Feed(Protocol):
    """A supply of characters: the text of a file, or that of a pipe so far."""

    title: str

    def head(self, n_lines: int, patience: float) -> list[str]:
        """Give the first lines. A pipe waits for them for at most `patience` seconds."""

    def chunks(self, size: int) -> Generator[tuple[str, bool], None, None]:
        """Give the text from its start, and with each piece whether it is the last."""


class Expected(NamedTuple):
    """What a command knows of its input before it opens it."""

    names: Set[str]  # of columns that the command, its noise or its model asks for
    is_noisy: bool = False  # the rows are taken to come from `perturb`
    takes_all: bool = True  # every column is used, and not only those named
    separator: str | None = None  # of the files that the model has learnt


class TextReader(Reader):
    """A reader of a format that needs only its first lines to parse any later ones."""

    line_ends = "\r\n"  # the characters that may end a line
    header = ""  # the text that must stand above some rows, for them to be read again
    lines_above = 0  # the number of lines above the first row

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.title = feed.title

    @property
    def types(self) -> list[pa.DataType]:  # type: ignore[override]
        return [pa.string()] * len(self.names)

    @abstractmethod
    def parse(
        self, text: str, first_number: int, positions: list[int], is_last: bool
    ) -> tuple[Rows, str]:
        """Parse whole lines, the first of which is line `first_number` of the input.

        Give their rows, and the text of a last row that needs more lines, unless `is_last`.
        """

    def read(self, positions: list[int], n_rows: int) -> Generator[Rows, None, None]:
        buffer = LineBuffer(self)
        width = len(self.names)
        # A cell is taken to have 16 to 32 characters.
        largest = min(max(_CHUNK, 16 * width * _MIN_ROWS), _WIDE_CHUNK)
        size = min(largest, 32 * width * n_rows)
        with closing(self.feed.chunks(size)) as chunks:
            for chunk, is_last in chunks:
                yield buffer.rows(chunk, is_last, positions)

    def numbered(self, text: str, first_number: int) -> list[Line]:
        """Cut text into lines, which keep their ends."""
        lines = io.StringIO(text, newline="" if "\r" in self.line_ends else "\n")
        return [Line(number, line) for number, line in enumerate(lines, first_number)]

    def first_lines(self, text: str, count: int) -> str:
        line = rf"[^{self.line_ends}]*(?:\r\n|[{self.line_ends}]|\Z)"
        match = re.match(rf"(?:{line}){{0,{count}}}", text)
        return match[0] if match else ""

    def count_lines(self, text: str) -> int:
        """Count the line ends. A CRLF is one."""
        has_returns = "\r" in self.line_ends and "\r" in text
        return text.count("\n") + (text.count("\r") - text.count("\r\n") if has_returns else 0)


class LineBuffer:
    """A buffer that takes text in chunks of any size, and passes whole lines to a reader.

    It serves one pass over an input. A line that outgrows `LONGEST_LINE` is given as bad, piece by
    piece, so that memory stays bounded.
    """

    def __init__(self, reader: TextReader) -> None:
        self._reader = reader
        self._pending = ""  # text that is not yet a whole row
        self._line_number = 1  # of the first pending line
        self._is_overlong = False  # that line's start has been refused already

    def rows(self, chunk: str, is_last: bool, positions: list[int]) -> Rows:
        """Give the rows that this chunk completes."""
        reader = self._reader
        text = self._pending + chunk
        end = len(text) if is_last else self._end_of_lines(text)
        whole_lines = text[:end]
        partial_line = text[end:]

        refused = []
        if self._is_overlong and whole_lines:
            last_piece = reader.first_lines(whole_lines, 1)
            refused.append(Line(self._line_number, last_piece, TOO_LONG))
            whole_lines = whole_lines[len(last_piece) :]
            self._line_number += 1
            self._is_overlong = False
        if self._line_number <= reader.lines_above:
            header = reader.first_lines(whole_lines, reader.lines_above + 1 - self._line_number)
            whole_lines = whole_lines[len(header) :]
            self._line_number += reader.count_lines(header)

        is_overlong = len(partial_line) > LONGEST_LINE
        cannot_wait = is_last or is_overlong
        rows, unended_row = reader.parse(whole_lines, self._line_number, positions, cannot_wait)
        self._line_number += reader.count_lines(whole_lines) - reader.count_lines(unended_row)
        self._pending = "" if is_overlong else unended_row + partial_line
        rows.bad[:0] = refused
        if is_overlong:
            rows.bad.append(Line(self._line_number, partial_line, TOO_LONG))
            self._is_overlong = True
        return rows

    def _end_of_lines(self, text: str) -> int:
        """Find the end of the last whole line. A CR at the very end may be half of a CRLF."""
        stop = len(text) - 1 if text.endswith("\r") else len(text)
        return 1 + max(text.rfind(end, 0, stop) for end in self._reader.line_ends)
