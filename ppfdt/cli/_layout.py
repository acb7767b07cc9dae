"""Find the separator, the header and the title lines of delimited text from its first lines."""

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

from . import _sql
from ._options import ReadOptions

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas may be decimal marks
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_NUMBER = re.compile(_sql.NUMBER_LIKE)
_POINT_GROUPED = re.compile(r"0|-?[1-9][0-9]{0,2}(\.[0-9]{3})?")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """Where the table is in a text file."""

    separator: str
    names: list[str | None]  # None for a column with neither a name nor values
    title_rows: int  # above the header, or above the data if there is no header
    has_header: bool
    maybe_grouped: set[str]  # columns in which 1.234 may well mean 1234


def chosen_separator(options: ReadOptions) -> str | None:
    """Give the character that --separator stands for."""
    if options.separator is None:
        return None
    separator = _NAMED_SEPARATORS.get(options.separator, options.separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"--separator must be one character, tab or space, got {separator!r}.")
    return separator


def find_layout(lines: list[str], options: ReadOptions) -> Layout:
    """Work out a layout, or raise ValueError with the option that would settle it."""
    skip = options.skip or 0
    separator = chosen_separator(options) or _find_separator(lines, skip)
    rows = _split(lines, separator)
    filled = [i for i in range(skip, len(rows)) if any(rows[i])]
    if not filled:
        raise ValueError("It holds no table.")
    width = _usual_width([rows[i] for i in filled])[0]
    body = [rows[i] for i in filled if len(rows[i]) == width]

    start = filled[0]
    if options.skip is None and options.header is not False:
        below = next((i for i in filled if not _is_title(rows[i], width)), start)
        # With no header under them, sparse rows are data unless they start with a word.
        worded = all(_is_wording(rows[i], width, body) for i in filled if i < below)
        if len(rows[below]) == width and (worded or _is_header(rows[below], body)):
            start = below
    first = rows[start]
    if len(first) > width and _is_header(first, []):
        width = len(first)  # the rows are short, which reading them will report
    if len(first) != width:
        raise ValueError(
            f"Line {start + 1} has {len(first)} values, but most lines have {width}. If there is "
            "a title above the table, give its number of lines with --skip. If numbers have "
            "decimal commas, they need quotes or another separator."
        )
    has_header = _is_header(first, body) if options.header is None else options.header
    if options.header is None and has_header and _is_mostly_numbers(first):
        raise ValueError(
            f"Line {start + 1} is mostly numbers, with a word where other lines have a number. "
            "Pass --header if it holds names, or --no-header if it is data."
        )
    names = _names(first, body, has_header)
    grouped = {name for j, name in enumerate(names) if name and _may_be_grouped(body, j)}
    return Layout(separator, names, start, has_header, grouped)


def _split(lines: list[str], separator: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in reader]


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """Give the commonest number of cells, preferably above 1, and how many rows have it."""
    counts = Counter(map(len, rows))
    return max(counts.items(), key=lambda item: (item[0] > 1, item[1], item[0]), default=(1, 0))


def _find_separator(lines: list[str], skip: int) -> str:
    def share(separator: str) -> float:
        try:
            rows = [row for row in _split(lines, separator)[skip:] if any(row)]
        except csv.Error:  # under the wrong separator, one quote can swallow the file
            return 0.0
        width, count = _usual_width(rows)
        return count / len(rows) if width > 1 else 0.0

    best = max(_SEPARATORS, key=share)
    if share(best) == 0 and share(" ") > 0.5:
        raise ValueError(
            "Its values seem to be separated by spaces. If so, pass --separator space; if it has "
            "one column, pass --separator ,"
        )
    return best


def _is_title(row: Row, width: int) -> bool:
    """Say whether a row fills too little of the table's width to be its header."""
    used = max(j for j, cell in enumerate(row) if cell) + 1
    return 2 * used <= width or (len(row) < width and used < max(width - 1, 2))


def _is_header(row: Row, body: list[Row]) -> bool:
    others = [other for other in body if other is not row]
    columns = [[other[j] for other in others if other[j]] for j in range(len(row))]
    for cell, column in zip(row, columns, strict=True):
        numbers = sum(map(_is_number, column))
        is_gap = cell.lower() in _sql.GAPS + _sql.NUMBER_GAPS
        if 2 * numbers > len(column) and not is_gap and not _is_number(cell):
            return True  # a word above numbers
    if row[:2] == ["0", "1"] and row[:-1] == [str(j) for j in range(len(row) - 1)]:
        return row[-1] not in columns[-1] and not _is_number(row[-1])  # as pandas names columns
    return not any(
        _is_number(cell) or cell in column for cell, column in zip(row, columns, strict=True)
    )


def _is_wording(row: Row, width: int, body: list[Row]) -> bool:
    return bool(row[0]) and not _is_number(row[0]) and (len(row) != width or _is_header(row, body))


def _is_mostly_numbers(row: Row) -> bool:
    """Say whether a row is, leaving aside numbers that count up as years and positions do."""
    numbers = list(filter(_is_number, row))
    if all(cell.isdecimal() for cell in numbers):
        steps = {int(after) - int(before) for before, after in itertools.pairwise(numbers)}
        if steps == {1}:
            return False
    return 2 * len(numbers) > len(row)


def _may_be_grouped(body: list[Row], j: int) -> bool:
    """Spot 950 beside 1.200 and 12.345, with no value that only a decimal point would give."""
    numbers = [row[j] for row in body if _is_number(row[j])]
    pointed = sum("." in cell for cell in numbers)
    return 2 <= pointed < len(numbers) and all(map(_POINT_GROUPED.fullmatch, numbers))


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _names(first: Row, body: list[Row], has_header: bool) -> list[str | None]:
    names: list[str | None] = []
    for j, cell in enumerate(first):
        if has_header and cell:
            names.append(_sql.restore_name(cell))
        elif any(row[j] for row in body) or (not has_header and j < len(first) - 1):
            names.append(f"column{j + 1}")
        else:  # what a separator at the end of each line leaves
            names.append(None)
    return names
