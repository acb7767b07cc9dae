"""Find the separator, the header and the title lines of delimited text from its first lines."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass

from . import _terminal
from ._cells import GAPS, NUMBER_GAPS, NUMBER_LIKE
from ._options import ReadOptions

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas may be decimal marks
_POINT_GROUPED = re.compile(r"0|-?[1-9][0-9]{0,2}(\.[0-9]{3})?")
_LIBSVM = re.compile(r"[-+.,\d]+(\s+(qid|0|[1-9]\d*):[-+.\deE]+)*\s*(#.*)?\s*")
_is_number = re.compile(NUMBER_LIKE).fullmatch

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """Where the table is in a text file. The other fields are as in `Source`."""

    separator: str
    lines_above: int  # the data, with the header
    names: list[str | None]
    index: set[int]
    maybe_grouped: set[int]


def find_layout(title: str, lines: list[str], options: ReadOptions, named: Set[str]) -> Layout:
    """Work out a layout and say what was assumed, or name the option that would settle it."""
    skip = options.skip or 0
    lines = lines[skip:]
    data = [line for line in lines if line.strip() and line[0] != "#"]
    pair = r"\s[01]:" if options.separator else r"\s\d+:"  # so that times of day can be read
    if all(map(_LIBSVM.fullmatch, data)) and re.search(pair, "".join(data)):
        raise ValueError(
            "It is a LIBSVM file. Convert it to CSV or Parquet: scikit-learn's load_svmlight_file "
            "reads it."
        )
    fits = {mark: _fit(lines, mark) for mark in options.separator_mark or _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    if not options.separator and not fits[separator] and _fit(lines, " ") > 0.5:
        raise ValueError(
            "Its values seem to be separated by spaces. If so, pass --separator space; if it has "
            "one column, pass --separator ,"
        )
    rows, starts = _split(lines, separator)
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise ValueError("It holds no table.")
    width = _usual_width([rows[i] for i in filled])[0]
    body = [rows[i] for i in filled if len(rows[i]) == width]

    start = filled[0]
    if options.skip is None and options.header is not False:
        below = next((i for i in filled if not _is_title(rows[i], width)), start)
        # With no header under them, sparse rows are data unless they start with a word.
        worded = all(_is_wording(rows[i], width, body) for i in filled if i < below)
        if len(rows[below]) == width and (worded or _is_header(rows[below], body, named)):
            start = below
    first, where = rows[start], f"Line {skip + starts[start] + 1}"
    if start > filled[0]:
        _terminal.say(f"{title}: taking {where.lower()} as the table's first.")
    is_quoted = lines[starts[start]][0] == lines[starts[filled[-1]]][0] == '"'
    if len(first) == width - 1 and is_quoted and len({row[0] for row in body}) == len(body):
        first = ["", *first]  # R's write.table gives the row names no cell in the header
    if len(first) > width and _is_header(first, [], named):
        width = len(first)  # the rows are short, which reading them will report
    if len(first) != width:
        raise ValueError(
            f"{where} has {len(first)} values, but most lines have {width}. If there is a title "
            "above the table, give its number of lines with --skip. If a column has no name, add "
            "one. If numbers have decimal commas, they need quotes or another separator."
        )
    has_header = options.header
    if has_header is None:
        has_header = _is_header(first, body, named)
        if has_header and _is_mostly_numbers(first) and not named & set(first):
            raise ValueError(
                f"{where} is mostly numbers, with a word where other lines have a number. "
                "Pass --header if it holds names, or --no-header if it is data."
            )
        if not has_header:
            _terminal.say(
                f"{title} seems to have no header, so its columns are column1, column2 and so on. "
                "If it has one, pass --header."
            )
    if not has_header and start == filled[0]:  # rows of gaps at the top are data
        start = next(i for i, row in enumerate(rows) if len(row) == width)

    names: list[str | None] = []
    for j, cell in enumerate(first):
        # A separator at the end of each line leaves a column with neither a name nor values.
        is_column = any(row[j] for row in body) or (not has_header and j < width - 1)
        names.append(cell if has_header and cell else f"column{j + 1}" if is_column else None)
    index = range(next((j for j, cell in enumerate(first) if cell and has_header), 0))
    grouped = {j for j, column in enumerate(zip(*body, strict=True)) if _may_be_grouped(column)}
    return Layout(separator, skip + starts[start + has_header], names, set(index), grouped)


def _split(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """Give the rows, and the number of lines above each and above what follows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(list(map(str.strip, row)), reader.line_num) for row in reader]
    return [row for row, _ in rows], [0, *(end for _, end in rows)]


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """Give the commonest number of cells, preferably above 1, and how many rows have it."""
    counts = Counter(map(len, rows))
    return max(counts.items(), key=lambda item: (item[0] > 1, item[1], item[0]), default=(1, 0))


def _fit(lines: list[str], separator: str) -> float:
    """Give the share of the rows that a separator cuts into the usual number of cells."""
    if not any(separator in line for line in lines):
        return 0.0
    try:
        rows = list(filter(any, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    except csv.Error:  # under the wrong separator, one quote can swallow the file
        return 0.0
    width, count = _usual_width(rows)
    return count / len(rows) if width > 1 else 0.0


def _is_title(row: Row, width: int) -> bool:
    """Say whether a row fills too little of the table's width to be its header."""
    used = max(j for j, cell in enumerate(row) if cell) + 1
    return 2 * used <= width or (len(row) < width and used < max(width - 1, 2))


def _is_header(row: Row, body: list[Row], named: Set[str] = frozenset()) -> bool:
    if named and named <= set(row) and not all(map(_is_number, named)):
        return True
    if row[:3] == ["", "0", "1"] and not any(re.fullmatch(r"column\d+", name) for name in named):
        return True  # as pandas writes an array
    others = [other for other in body if other is not row]
    columns = [[other[j] for other in others if other[j]] for j in range(len(row))]
    if named and named <= set(row):  # numbers, which are data if their columns repeat them
        return not all(map(list.__contains__, columns, row))
    for cell, column in zip(row, columns, strict=True):
        is_word = cell.lower() not in GAPS + NUMBER_GAPS and not _is_number(cell)
        if is_word and 2 * len(list(filter(_is_number, column))) > len(column):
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
    counts = all(map(str.isdecimal, numbers)) and {1} == {
        int(after) - int(before) for before, after in itertools.pairwise(numbers)
    }
    return not counts and 2 * len(numbers) > len(row)


def _may_be_grouped(column: tuple[str, ...]) -> bool:
    """Spot 950 beside 1.200 and 12.345, with no value that only a decimal point would give."""
    if not all(map(_POINT_GROUPED.fullmatch, filter(_is_number, column))):
        return False
    pointed = ["." in cell for cell in filter(_is_number, column)]
    return 2 <= sum(pointed) < len(pointed)
