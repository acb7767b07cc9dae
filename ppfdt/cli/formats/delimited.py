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
    TextLayout,
    is_default_name,
    layout_from_names,
    sniff_layout,
    split_row,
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
_MAX_QUOTED_ROWS = 3  # lines in one quoted cell that each look like a row
_OPEN_QUOTE = "has an open quote, text after a closing one, or a cell over 8 MB."


class Delimited(TextReader):
    """A reader of CSV and its kin.

    A block of lines is first given to Arrow whole. If that may have misread any, the block is gone
    through line by line, and Arrow gets only the good rows.
    """

    format = "text"
    separator: str
    most_lines = LONGEST_LINE  # of one row

    def __init__(self, feed: Feed, options: ReadOptions, expected: Expected) -> None:
        super().__init__(feed)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        layout, lines = _find_layout(feed, options, expected)
        self.separator = layout.separator
        n_skipped = (options.skip or 0) + layout.start
        if any(map(str.strip, lines[: layout.start])):
            _terminal.say(f"{self.title}: taking line {n_skipped + 1} as the table's first.")
        if not layout.has_header and options.header is None:
            _terminal.say(
                f"{self.title} seems to have no header, so its columns are column1, column2 and so "
                "on. If it has one, pass --header."
            )
        lines = lines[layout.start :]
        first_row, n_lines = split_row(lines, self.separator)
        n_header_lines = n_lines if layout.has_header else 0
        self.header = "".join(lines[:n_header_lines])
        self.lines_above = n_skipped + n_header_lines
        self._name_columns(first_row, lines[n_header_lines:], expected.names)

        at_cell_start = rf"(?<![^{re.escape(self.separator)}\r\n])"
        self._spaced_quote = re.compile(at_cell_start + ' +"')
        # `perturb` puts an apostrophe before what a spreadsheet would run, and reading removes it.
        # It never quotes a plain name, so a file that does is from another writer.
        self._formula_guard = None
        if expected.is_noisy and not re.match(r'"[\w .]*"(?!")', lines[0]):
            self._formula_guard = re.compile(at_cell_start + f"\"'(?='*{FORMULA})")

    def _name_columns(self, first_row: list[str], below: list[str], wanted: Set[str]) -> None:
        """Set `names` and `index`, from the table's first row and the lines `below` the header."""
        if all(first_row) and not self.header.startswith('"'):
            below = below[:2]  # no column is in doubt
        rows = [split_row([line], self.separator)[0] for line in below if line.strip()]

        # R's write.table quotes the row names, and gives them no cell in the header.
        is_quoted = self.header.startswith('"') and all(line[0] in '"\r\n' for line in below)
        is_longer = bool(rows) and all(
            len(row) == len(first_row) + 1 and row[-1] for row in rows[:2]
        )
        if is_quoted and is_longer and len({row[0] for row in rows}) == len(rows):
            first_row = ["", *first_row]

        names: list[str | None] = []
        for j, cell in enumerate(first_row):
            default_name = f"column{j + 1}"
            has_values = any(j < len(row) and row[j] for row in rows)
            is_wanted = not self.header and default_name in wanted
            may_get_values = j < len(first_row) - 1 and not (self.header and rows)
            if self.header and cell:
                names.append(cell)
            elif has_values or is_wanted or may_get_values:
                names.append(default_name)
            else:  # such as what follows a separator at the end of each line
                names.append(None)
        while len(names) > 1 and names[-1] is None:
            names.pop()
        self.names = names
        if self.header:  # nameless columns at the left hold row names
            first_named = next((j for j, cell in enumerate(first_row) if cell), 0)
            self.index = set(range(first_named))

    def parse(
        self, text: str, first_number: int, positions: list[int], is_last: bool
    ) -> tuple[Rows, str]:
        table = self._parse_at_once(text, positions)
        if table is not None:
            return Rows(_cells(table, positions), partial(self.numbered, text, first_number)), ""
        rows, unended_row = self._join_rows(self.numbered(text, first_number), is_last)
        good = [row for row in rows if not row.fault]
        bad = [row for row in rows if row.fault]
        table = self._arrow_table("".join(row.content for row in good), len(self.names), positions)
        return Rows(_cells(table, positions), lambda: good, bad), unended_row

    def _parse_at_once(self, text: str, positions: list[int]) -> pa.Table | None:
        """Let Arrow read a block, if it finds in each line the row that `_join_rows` would."""
        if self.separator == " " or not text.endswith(("\n", "\r")):
            return None
        if ' "' in text and self._spaced_quote.search(text):
            return None
        n_columns = len(self.names)
        if self.header and n_columns > 1 and self.header.strip() in text:
            return None
        n_lines = self.count_lines(text)
        for width in (n_columns, n_columns + 1):  # every line may end in a separator
            # This last row shows a quote that is left open, which swallows it.
            sentinel = self.separator * (width - 1) + "\n"
            with suppress(pa.ArrowInvalid, UnicodeError):
                table = self._arrow_table(text + sentinel, width, positions)
                has_extra_values = width > n_columns and table.columns[-1].null_count <= n_lines
                if len(table) == n_lines + 1 and not has_extra_values:
                    return table[:-1]
        return None

    def _arrow_table(self, text: str, width: int, positions: list[int]) -> pa.Table:
        """Split rows of `width` cells. Give those at `positions`, and any surplus ones, as text."""
        names = list(map(str, range(width)))
        wanted = [names[j] for j in (*positions, *range(len(self.names), width))]
        if not text:
            return pa.schema(dict.fromkeys(wanted, pa.string())).empty_table()
        if self._formula_guard and "\"'" in text:
            text = self._formula_guard.sub('"', text)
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

    def _join_rows(self, lines: list[Line], is_last: bool) -> tuple[list[Line], str]:
        """Give a `Line` for each row, good or bad, and the text of a row that has not ended."""
        rows = []
        blanks = " \t\r\n".replace(self.separator, "") + " "
        start = 0
        while start < len(lines):
            row = lines[start]
            n_lines = 1
            if self._is_ordinary(row.text):
                row.content = row.text
                rows.append(row)
            elif len(self.names) == 1 or row.text.strip(blanks):  # one cell may be blank
                n_lines = self._read_row(lines, start, is_last)
                if not n_lines:
                    break
                rows.append(row)
            start += n_lines
        return rows, "".join(line.text for line in lines[start:])

    def _is_ordinary(self, line: str) -> bool:
        """Tell quickly that a line is a row as it stands."""
        n_cells = line.count(self.separator) + 1
        is_plain = line.isascii() and line.endswith("\n") and '"' not in line
        return (
            is_plain
            and n_cells == len(self.names) > 1
            and self.separator != " "
            and line.strip() != self.header.strip()
        )

    def _read_row(self, lines: list[Line], start: int, is_last: bool) -> int:
        """Extend `lines[start]` to a whole row, and set its fault and its `content` for Arrow.

        Give the number of lines that the row takes, or 0 if it must wait for more.
        """
        row = lines[start]
        separator = self.separator
        width = len(self.names)
        skips_spaces = separator == " " or bool(self._spaced_quote.search(row.text))
        needs_more = False

        def texts(stop: int) -> Iterator[str]:
            nonlocal needs_more
            size = 0
            for k in range(start, min(stop, len(lines))):
                text = lines[k].text
                size += len(text)
                if size > LONGEST_LINE:
                    return
                yield text.strip() if separator == " " else text
            needs_more = not is_last and stop > len(lines)

        csv_reader = partial(csv.reader, delimiter=separator, skipinitialspace=skips_spaces)
        strict = csv_reader(texts(start + self.most_lines), strict=True)
        try:
            cells = next(strict)
            n_lines = strict.line_num
        except (csv.Error, StopIteration):
            if needs_more:
                return 0
            # Text after a closing quote joins the cell, as Arrow has it. An open quote takes the
            # empty line too. Only this line is then bad, and those after it get their own chance.
            lenient = list(csv_reader([*texts(start + 1), ""]))
            cells = lenient[0]
            n_lines = 1
            row.fault = None if len(lenient) == 2 else _OPEN_QUOTE

        # Between two stray quotes, rows would be lost as the text of one cell.
        spanned = lines[start : start + n_lines]
        look_like_rows = (line.text.count(separator) == width - 1 for line in spanned)
        if n_lines > _MAX_QUOTED_ROWS and width > 1 and all(look_like_rows):
            row.fault = _OPEN_QUOTE
            n_lines = 1
        row.text = "".join(line.text for line in spanned[:n_lines])
        row.fault = row.fault or self._fault(row.text, cells)
        row.content = row.text if row.is_ended else row.text + "\n"
        if skips_spaces or len(cells) != width:  # Arrow would split it otherwise
            quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells[:width])
            row.content = separator.join(quoted) + "\n"
        return n_lines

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
        if width > 1 and len(cells) < width:
            return f"has only {len(cells)} of {width} values. Complete or remove it."
        return None


def _find_layout(
    feed: Feed, options: ReadOptions, expected: Expected
) -> tuple[TextLayout, list[str]]:
    """Give the layout, and the first lines after --skip, to which it refers."""
    skip = options.skip or 0
    separators = options.separator_mark or SEPARATORS + (expected.separator or "")
    may_have_header = options.header is not False
    awaits_header = may_have_header and not all(map(is_default_name, expected.names))
    for patience in (0, _PATIENCE) if awaits_header else (0,):
        lines = feed.head(skip + HEAD_LINES, patience)[skip:]
        layout = layout_from_names(lines, separators, expected.names) if may_have_header else None
        if layout:
            return layout, lines
    return sniff_layout(lines, separators, expected.names, options), lines


def _cells(table: pa.Table, positions: list[int]) -> dict[int, pa.Array]:
    return {j: column.combine_chunks() for j, column in zip(positions, table.columns, strict=False)}
