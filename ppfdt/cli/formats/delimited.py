"""Read delimited text. Arrow splits the cells, and Python's csv module looks into odd lines."""

import csv
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.csv

from ppfdt._input.categories import FORMULA
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.layout import (
    SEPARATORS,
    by_names,
    by_sniffing,
    is_default_name,
    split,
)
from ppfdt.cli.formats.reader import Line, Rows
from ppfdt.cli.formats.text import (
    HEAD_LINES,
    LONGEST_LINE,
    NOT_TEXT,
    Expected,
    Feed,
    TextReader,
    has_bad_bytes,
)

_PATIENCE = 1.0  # seconds, for a pipe's header to follow its title
_MOST_LINES_LIKE_ROWS = 3  # in a quoted cell
_OPEN_QUOTE = "has an open quote, text after a closing one, or a cell over 8 MB."


class Delimited(TextReader):
    format = "text"
    separator: str
    most_lines = LONGEST_LINE  # of one row

    def __init__(self, feed: Feed, options: ReadOptions, expected: Expected) -> None:
        super().__init__(feed)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        skip = options.skip or 0
        separators = options.separator_mark or SEPARATORS + (expected.separator or "")
        waits = options.header is not False and not all(map(is_default_name, expected.names))
        for patience in (0, _PATIENCE)[: 1 + waits]:
            lines = feed.head(skip + HEAD_LINES, patience)[skip:]
            layout = options.header is not False and by_names(lines, separators, expected.names)
            if layout:
                break
        layout = layout or by_sniffing(lines, separators, expected.names, options)
        self.separator, start = layout.separator, layout.start
        if any(map(str.strip, lines[:start])):
            _terminal.say(f"{self.title}: taking line {skip + start + 1} as the table's first.")
        if not layout.has_header and options.header is None:
            _terminal.say(
                f"{self.title} seems to have no header, so its columns are column1, column2 and so "
                "on. If it has one, pass --header."
            )
        first, n_lines = split(lines[start:], self.separator)
        n_lines *= layout.has_header
        self.header = "".join(lines[start : start + n_lines])
        self.lines_above = skip + start + n_lines
        self._name_columns(first, lines[start + n_lines :], expected.names)
        # `perturb` never quotes a plain name, as the writers that quote all text do.
        is_guarded = expected.is_noisy and not re.match(r'"[\w .]*"(?!")', lines[start])
        guard = rf"""(?<![^{re.escape(self.separator)}\r\n])"'(?='*{FORMULA})"""
        self._guard = re.compile(guard) if is_guarded else None

    def _name_columns(self, first: list[str], below: list[str], wanted: Set[str]) -> None:
        below = below[:2] if all(first) and not self.header.startswith('"') else below
        rows = [split([line], self.separator)[0] for line in below if line.strip()]
        is_quoted = self.header.startswith('"') and all(line[0] in '"\r\n' for line in below)
        is_longer = bool(rows) and all(len(row) == len(first) + 1 and row[-1] for row in rows[:2])
        if is_quoted and is_longer and len({row[0] for row in rows}) == len(rows):
            first = ["", *first]  # R's write.table gives the row names no cell in the header
        names: list[str | None] = []
        for j, cell in enumerate(first):
            # A separator at the end of each line leaves a column with neither a name nor values.
            has_values = any(any(row[j : j + 1]) for row in rows)
            is_wanted = not self.header and f"column{j + 1}" in wanted
            is_column = (
                has_values or is_wanted or (j < len(first) - 1 and not (self.header and rows))
            )
            names.append(cell if self.header and cell else f"column{j + 1}" if is_column else None)
        while len(names) > 1 and names[-1] is None:
            names.pop()
        self.names = names
        self.index = set(
            range(next((j for j, cell in enumerate(first) if cell), 0) * bool(self.header))
        )

    def parse(
        self, text: str, number: int, positions: list[int], is_last: bool
    ) -> tuple[Rows, str]:
        if self._is_plain(text):
            # One more row shows a quote that is left open, as it swallows that row.
            for width in (len(self.names), len(self.names) + 1):
                with suppress(pa.ArrowInvalid, UnicodeError):
                    table = self._table(
                        text + self.separator * (width - 1) + "\n", width, positions
                    )
                    n_rows = self.count_lines(text)
                    is_padded = width == len(self.names) or table.columns[-1].null_count > n_rows
                    if len(table) == n_rows + 1 and is_padded:
                        cells = _cells(table[:-1], positions)
                        return Rows(cells, partial(self.numbered, text, number)), ""
        rows, unended = self._rows(self.numbered(text, number), is_last)
        good = [row for row in rows if not row.fault]
        table = self._table("".join(row.content for row in good), len(self.names), positions)
        bad = [row for row in rows if row.fault]
        return Rows(_cells(table, positions), lambda: good, bad), unended

    def _is_plain(self, text: str) -> bool:
        """Tell whether Arrow reads text as `_rows` would, if it finds a row in each line."""
        if self.separator == " " or not text.endswith(("\n", "\r")):
            return False
        has_spaced_quote = ' "' in text and re.search(self._spaced_quote, text)
        return not has_spaced_quote and not (self.header and self._repeats_header(text))

    @property
    def _spaced_quote(self) -> str:
        return rf'(?<![^{re.escape(self.separator)}\r\n]) +"'

    def _repeats_header(self, text: str) -> bool:
        return len(self.names) > 1 and self.header.strip() in text

    def _table(self, text: str, width: int, positions: list[int]) -> pa.Table:
        names = list(map(str, range(width)))
        wanted = [names[j] for j in (*positions, *range(len(self.names), width))]
        if not text:
            return pa.schema(dict.fromkeys(wanted, pa.string())).empty_table()
        if self._guard and "\"'" in text:
            text = self._guard.sub('"', text)
        data = text.encode()
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=width > 1
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )

    def _rows(self, lines: list[Line], is_last: bool) -> tuple[list[Line], str]:
        """Join the lines of each row, skip blank ones, and mark those that do not fit."""
        rows, at, blank = [], 0, " \t\r\n".replace(self.separator, "") + " "
        while at < len(lines):
            row, count = lines[at], 1
            if self._is_ordinary(row.text):
                row.content = row.text
                rows.append(row)
            elif len(self.names) == 1 or row.text.strip(blank):
                if not (count := self._read_row(lines, at, is_last)):
                    break
                rows.append(row)
            at += count
        return rows, "".join(line.text for line in lines[at:])

    def _is_ordinary(self, line: str) -> bool:
        """Tell quickly that a line is a row as it stands."""
        n_cells = line.count(self.separator) + 1
        is_plain = line.isascii() and line.endswith("\n") and '"' not in line
        return (
            is_plain
            and n_cells == len(self.names) > 1
            and self.separator != " "
            and line.rstrip() != self.header.rstrip()
        )

    def _read_row(self, lines: list[Line], at: int, is_last: bool) -> int:
        """Make a line a whole row, with its text for Arrow. Count its lines, or give 0 to wait."""
        row, separator, width = lines[at], self.separator, len(self.names)
        is_spaced = separator == " " or bool(re.search(self._spaced_quote, row.text))
        is_starved = False

        def texts(stop: int) -> Iterator[str]:
            nonlocal is_starved
            size = 0
            for line in map(lines.__getitem__, range(at, min(stop, len(lines)))):
                if (size := size + len(line.text)) > LONGEST_LINE:
                    return
                yield line.text.strip() if separator == " " else line.text
            is_starved = not is_last and stop > len(lines)

        reader = partial(csv.reader, delimiter=separator, skipinitialspace=is_spaced)
        strict = reader(texts(at + self.most_lines), strict=True)
        try:
            cells, count = next(strict), strict.line_num
        except (csv.Error, StopIteration):
            if is_starved:
                return 0
            # Text after a closing quote joins the cell, as Arrow has it. An open quote takes the
            # empty line too. Only this line is then bad, and those after it get their own chance.
            lenient = list(reader([*texts(at + 1), ""]))
            cells, count = lenient[0], 1
            row.fault = None if len(lenient) == 2 else _OPEN_QUOTE
        # Between two stray quotes, rows would be lost as the text of one cell.
        inside = lines[at : at + count]
        if count > _MOST_LINES_LIKE_ROWS and all(
            own.text.count(separator) == width - 1 > 0 for own in inside
        ):
            row.fault, count = _OPEN_QUOTE, 1
        row.text = "".join(line.text for line in inside[:count])
        row.fault = row.fault or self._fault(row.text, cells)
        row.content = row.text if row.is_ended else row.text + "\n"
        if is_spaced or len(cells) != width:
            quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells[:width])
            row.content = separator.join(quoted) + "\n"
        return count

    def _fault(self, text: str, cells: list[str]) -> str | None:
        width = len(self.names)
        if has_bad_bytes(text):
            return NOT_TEXT
        if width > 1 and text.strip().removeprefix("\ufeff") == self.header.strip():
            return "repeats the header."
        if any(map(str.strip, cells[width:])):
            return (
                f"has more than {width} values. A value that holds the separator, as a decimal "
                "comma may, needs double quotes around it. A title needs --skip."
            )
        if len(cells) < width > 1:
            return f"has only {len(cells)} of {width} values. Complete or remove it."
        return None


def _cells(table: pa.Table, positions: list[int]) -> dict[int, pa.Array]:
    return {j: column.combine_chunks() for j, column in zip(positions, table.columns, strict=False)}
