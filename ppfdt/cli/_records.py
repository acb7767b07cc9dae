"""Find the rows in a pipe's lines, as delimited text or JSON Lines, and give their cells."""

import csv
import dataclasses
import io
import json
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from . import _terminal
from ._delimited import LONGEST_LINE, is_guarded, row_fault, split_rows, table_layout
from ._options import ReadOptions
from ._sources import Source

_MOST_LINES = 100  # of one row, or a stray quote would hold back all that follows it
_OPEN_QUOTE = "It has a quote that is not closed, or text after a closing one."
_AMBIGUOUS = "Its quotes can be read in two ways. Remove the spaces before them."
_PLAIN = {str, bytes, type(None)}
# Numbers stay as they were typed, and are told from text by being bytes.
_JSON = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode, parse_constant=str)


@dataclass(slots=True)
class Record:
    """A row, or a bad line. `content` is its text, and in JSON Lines then its object."""

    number: int
    raw: bytes
    content: Any
    fault: str | None = None  # it goes to a log, so it never quotes the line

    @property
    def is_ended(self) -> bool:
        """Whether it has a line end."""
        return self.raw.endswith((b"\n", b"\r"))


def _unread(*_: object) -> Any:
    raise NotImplementedError  # a pipe has no second pass


class Delimited:
    """The first line alone gives the layout, since the rows under it may be long in coming."""

    def __init__(self, first: Record, options: ReadOptions, named: Set[str], noisy: bool) -> None:
        skipped = dataclasses.replace(options, skip=0)
        layout = table_layout("standard input", [first.content], skipped, named)
        has_header = bool(layout.lines_above)
        folded = {name.casefold() for name in layout.names if name}
        if has_header and len(named) > 1 and folded.isdisjoint(map(str.casefold, named)):
            raise ValueError(  # listing its cells as columns might give a row away
                f"Line {first.number:,} is neither a JSON object nor a header with "
                f"{_terminal.listing(sorted(named))}. Pass over a title with --skip."
            )
        names = [name or f"column{j + 1}" for j, name in enumerate(layout.names)]
        ignored = has_header and not layout.names[-1]  # a separator ends each line
        self.header = first.raw if has_header else b""
        self.source = Source(
            "standard input",
            [*names[:-1], None if ignored else names[-1]],
            [pa.string()] * len(names),
            _unread,
            index=layout.index,
        )
        self._layout = dataclasses.replace(layout, lines_above=0)
        self._guarded = noisy and is_guarded(first.content)
        self._heading = first.content.strip() if has_header else None
        self._waiting: list[Record] = []  # the lines of a quoted cell that has not ended

    def rows(self, lines: list[Record], ended: bool) -> Iterator[Record]:
        """Join the lines of each row, skip blank ones, and mark those that do not fit."""
        lines, self._waiting, after = self._waiting + lines, [], 0
        separator, width = self._layout.separator, len(self._layout.names)
        for at, line in enumerate(lines):
            text = line.content
            if at < after:
                continue
            if line.fault:
                pass
            elif text.strip() == self._heading:
                line.fault = "It repeats the header."
            elif '"' in text or separator == " " or text.count(separator) != width - 1:
                if not text.strip("\r\n \t".replace(separator, "") + " ") and width > 1:
                    continue
                if not (count := self._join(lines[at : at + _MOST_LINES], ended)):
                    self._waiting = lines[at:]
                    return
                after = at + count
            yield line

    def _join(self, lines: list[Record], ended: bool) -> int:
        """Make the first line a whole row, and count its lines. 0 says to wait for more."""
        first, separator, starved = lines[0], self._layout.separator, False

        def texts() -> Iterator[str]:
            nonlocal starved
            size = 0
            for line in lines:
                size += len(line.raw)
                if line.fault or size > LONGEST_LINE:
                    return
                yield line.content.strip() if separator == " " else line.content
            starved = not ended and len(lines) < _MOST_LINES

        reader = csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            fault = row_fault(next(reader), self._layout)
        except csv.Error:  # only this line is bad, and those after it get their own chance
            first.fault = None if starved else _OPEN_QUOTE
            return int(not starved)
        for line in lines[1 : reader.line_num]:
            first.raw, first.content = first.raw + line.raw, first.content + line.content
        first.fault = fault and f"It {fault}"
        return reader.line_num

    def cells(self, rows: list[Record], positions: list[int]) -> pa.Table:
        """Give some columns as a file of these rows would."""
        text = "".join([row.content for row in rows])
        opened = partial(io.StringIO, text, newline="")
        try:
            batches = list(split_rows(opened, self._layout, self._guarded, positions, len(rows)))
        except ValueError:  # its line numbers would count from these rows
            batches = []
        if sum(map(len, batches)) != len(rows):
            raise ValueError(_AMBIGUOUS)
        return pa.Table.from_batches(batches)


class JsonLines:
    """The columns are the first object's keys, and any others that the command asks for."""

    header = b""

    def __init__(self, first: Record, named: list[str], strict: bool) -> None:
        self._names = list(dict.fromkeys([*first.content, *named]))
        self._known = set(self._names) if strict else None
        types = [pa.string()] * len(self._names)
        self.source = Source("standard input", self._names, types, _unread, format="json")

    @staticmethod
    def rows(lines: list[Record], ended: bool) -> Iterator[Record]:
        """Parse each line that is not blank."""
        for line in lines:
            if not line.fault and isinstance(line.content, str):
                if not line.content.strip():
                    continue
                try:
                    line.content = _JSON.decode(line.content)
                except (ValueError, RecursionError) as error:
                    line.fault = f"It is not JSON: {getattr(error, 'msg', 'too deep')}."
                if not line.fault and not isinstance(line.content, dict):
                    line.fault = "It is not a JSON object."
            yield line

    def cells(self, rows: list[Record], positions: list[int]) -> pa.Table:
        """Give some keys' values as text, with null where one is absent."""
        objects, columns = [row.content for row in rows], {}
        if self._known and not self._known.issuperset(set().union(*objects)):
            raise ValueError(
                "It has a key that the first row lacked. Name such a key in --drop or, if it is a "
                "feature, in --numeric or --categorical."
            )
        for name in (self._names[j] for j in positions):
            values = [each.get(name) for each in objects]
            if not (types := set(map(type, values))) <= _PLAIN:
                if types & {dict, list}:
                    raise ValueError(f"{name!r} holds an object or a list. Flatten it, or drop it.")
                values = [str(each).lower() if type(each) is bool else each for each in values]
            columns[name] = pa.array(values, pa.string())
        return pa.table(columns)
