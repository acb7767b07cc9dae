"""Read JSON Lines. Each value becomes the text that a CSV file would hold."""

import json
from contextlib import closing
from typing import Any

import pyarrow as pa

from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import Line, Rows
from ppfdt.cli.formats.text import NOT_TEXT, Expected, Feed, TextReader, has_bad_bytes

_TEXT_TYPES = {str, bytes, type(None)}
# Numbers stay as they were typed, and are told from text by being bytes.
_decode = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode, parse_constant=str).decode


class JsonLines(TextReader):
    """A reader of JSON Lines. The columns are the keys, and any others that the command needs."""

    format = "json"
    line_ends = "\n"
    names: list[str]

    def __init__(self, feed: Feed, expected: Expected, skip: int, scans_keys: bool) -> None:
        """With `scans_keys` it takes the keys of all the text, and otherwise the first object's."""
        super().__init__(feed)
        self.lines_above = skip
        self.names = [""]  # a stand-in, since `read` sizes its chunks by the number of columns
        self._allowed_keys: set[str] | None = None
        keys = self._find_keys(scans_keys)
        absent = _terminal.listing(sorted(expected.names - set(keys)))
        if absent:
            subject = "No row has" if scans_keys else "The first row has no"
            _terminal.warn(f"{self.title}: {subject} {absent}. An absent key counts as missing.")
        self.names = keys
        self.add_keys(sorted(expected.names))
        if expected.takes_all:
            self._allowed_keys = set(self.names)

    def _find_keys(self, scans_keys: bool) -> list[str]:
        merged: dict[str, Any] = {}
        bad: list[Line] = []
        with closing(self.read([], 2**16)) as batches:
            for rows in batches:
                bad = bad or rows.bad
                for line in rows.lines() if scans_keys else rows.lines()[:1]:
                    merged |= line.content
                if merged and not scans_keys:
                    break
        if bad and not merged and scans_keys:
            raise ValueError(f"Line {bad[0].number:,} {bad[0].fault}")
        return list(merged)

    def add_keys(self, keys: list[Any]) -> None:
        self.names = list(dict.fromkeys([*self.names, *keys]))

    def parse(
        self, text: str, first_number: int, positions: list[int], is_last: bool
    ) -> tuple[Rows, str]:
        lines = [line for line in self.numbered(text, first_number) if line.text.strip()]
        for line in lines:
            line.fault = self._read_object(line)
        names = [self.names[j] for j in positions]
        good = [line for line in lines if not line.fault]
        try:
            columns = [_column(good, name, self.decimal_mark) for name in names]
        except (TypeError, UnicodeError):  # rare, so only now is each value looked at
            for line in good:
                line.fault = _value_fault(line, names)
            good = [line for line in lines if not line.fault]
            columns = [_column(good, name, self.decimal_mark) for name in names]
        bad = [line for line in lines if line.fault]
        return Rows(dict(zip(positions, columns, strict=True)), lambda: good, bad), ""

    def _read_object(self, line: Line) -> str | None:
        """Parse a line into its `content`. Give its fault, if it has one."""
        if not line.text.isascii() and has_bad_bytes(line.text):
            return NOT_TEXT
        try:
            line.content = _decode(line.text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            return f"is not JSON: {getattr(error, 'msg', 'too deep')}."
        if not isinstance(line.content, dict):
            return "is not a JSON object."
        if self._allowed_keys is not None and not line.content.keys() <= self._allowed_keys:
            return (
                "has a key that the first rows lacked. Name such a key in --drop or, if it is a "
                "feature, in --numeric or --categorical."
            )
        return None


def _column(lines: list[Line], name: str, decimal_mark: str) -> pa.Array:
    """Give the values of one key as text."""
    values = [line.content.get(name) for line in lines]
    if not set(map(type, values)) <= _TEXT_TYPES:
        values = [str(value).lower() if type(value) is bool else value for value in values]
    if decimal_mark == ",":
        values = [value.replace(b".", b",") if type(value) is bytes else value for value in values]
    return pa.array(values, pa.string())


def _value_fault(line: Line, names: list[str]) -> str | None:
    for name in names:
        value = line.content.get(name)
        if isinstance(value, dict | list):
            return f"has an object or a list in {name!r}. Flatten it, or drop it."
        if isinstance(value, str) and has_bad_bytes(value):
            return "holds half a surrogate pair."
    return None
