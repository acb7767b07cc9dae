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

_CHUNK, _WIDE_CHUNK = 2**22, 2**25  # characters at a time
_FEWEST_ROWS = 256  # in a chunk, since each column of it has a fixed cost

has_bad_bytes = re.compile("[\ud800-\udfff]").search  # as a pipe's decoder leaves them


class Feed(Protocol):
    """The text of a file, or that of a pipe so far."""

    title: str

    def head(self, n_lines: int, patience: float) -> list[str]:
        """Give the first lines. A pipe waits for them for at most so many seconds."""

    def chunks(self, size: int) -> Generator[tuple[str, bool], None, None]:
        """Give the text from its start, and with each piece whether it is the last."""


class Expected(NamedTuple):
    """What a command knows of its input before it opens it."""

    names: Set[str]  # of columns that the command, its noise or its model asks for
    is_noisy: bool = False  # the rows are taken to come from `perturb`
    takes_all: bool = True  # every column is used, and not only those named
    separator: str | None = None  # of the files that the model has learnt


class TextReader(Reader):
    """A format that needs no more than its first lines to read any later ones."""

    line_ends = "\r\n"  # the characters that may end a line
    header = ""  # the text that must stand above some rows, for them to be read again
    lines_above = 0  # the first row

    def __init__(self, feed: Feed) -> None:
        self.feed, self.title = feed, feed.title

    @property
    def types(self) -> list[pa.DataType]:  # type: ignore[override]
        return [pa.string()] * len(self.names)

    @abstractmethod
    def parse(
        self, text: str, number: int, positions: list[int], is_last: bool
    ) -> tuple[Rows, str]:
        """Read whole lines from line `number` on. Give back those of a row that has not ended."""

    def read(self, positions: list[int], n_rows: int) -> Generator[Rows, None, None]:
        splitter = Splitter(self)
        size = min(max(_CHUNK, 16 * len(self.names) * _FEWEST_ROWS), _WIDE_CHUNK)
        with closing(self.feed.chunks(min(size, 32 * len(self.names) * n_rows))) as chunks:
            for chunk, is_last in chunks:
                yield splitter.rows(chunk, is_last, positions)

    def numbered(self, text: str, number: int) -> list[Line]:
        lines = io.StringIO(text, newline="" if "\r" in self.line_ends else "\n")
        return [Line(at, line) for at, line in enumerate(lines, number)]

    def first_lines(self, text: str, count: int) -> str:
        line = rf"[^{self.line_ends}]*(?:\r\n|[{self.line_ends}]|\Z)"
        found = re.match(rf"(?:{line}){{0,{count}}}", text)
        return found[0] if found else ""

    def count_lines(self, text: str) -> int:
        has_returns = "\r" in self.line_ends and "\r" in text
        return text.count("\n") + (text.count("\r") - text.count("\r\n") if has_returns else 0)


class Splitter:
    """One pass over a source's text, which may come in pieces of any size."""

    def __init__(self, source: TextReader) -> None:
        self._source = source
        self._rest = ""  # that is not yet a whole row
        self._number = 1  # of its first line
        self._is_overlong = False  # that line's start has been refused already

    def rows(self, chunk: str, is_last: bool, positions: list[int]) -> Rows:
        source, text = self._source, self._rest + chunk
        end = len(text) if is_last else self._end_of_lines(text)
        whole, tail = text[:end], text[end:]
        bad = []
        if self._is_overlong and whole:
            bad.append(Line(self._number, source.first_lines(whole, 1), TOO_LONG))
            whole = whole[len(bad[0].text) :]
            self._number += 1
            self._is_overlong = False
        if self._number <= source.lines_above:
            above = source.first_lines(whole, source.lines_above + 1 - self._number)
            whole = whole[len(above) :]
            self._number += source.count_lines(above)

        is_overlong = len(tail) > LONGEST_LINE
        rows, unended = source.parse(whole, self._number, positions, is_last or is_overlong)
        self._number += source.count_lines(whole) - source.count_lines(unended)
        self._rest = "" if is_overlong else unended + tail
        rows.bad[:0] = bad
        if is_overlong:
            rows.bad.append(Line(self._number, tail, TOO_LONG))
            self._is_overlong = True
        return rows

    def _end_of_lines(self, text: str) -> int:
        """A CR at the very end may be half of a CRLF."""
        stop = len(text) - text.endswith("\r")
        return 1 + max(text.rfind(end, 0, stop) for end in self._source.line_ends)
