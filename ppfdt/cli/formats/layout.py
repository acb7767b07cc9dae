"""Find where a table starts in delimited text, and what separates its cells.

The line that has the expected names is the header. Without one, DuckDB's sniffer decides.
"""

import csv
import re
from collections.abc import Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from ppfdt._input.categories import spelling
from ppfdt._input.cell_counts import is_number_like
from ppfdt._input.dates import FORMATS, date_candidates
from ppfdt._input.notation import MISSING_NUMBER_TEXTS
from ppfdt.cli._options import ReadOptions

SEPARATORS = ",;\t|"

is_default_name = re.compile(r"column\d+").fullmatch

_is_libsvm = re.compile(r"[-+.,\d]+(\s+(qid|0|[1-9]\d*):[-+.\deE]+)*\s*(#.*)?\s*").fullmatch
# Words followed only by separators, as a spreadsheet exports a title.
_is_padded_title = re.compile(r"([^\d,;\t|?][^,;\t|]*|[^,;\t|]* [^,;\t|]*)[,;\t|]{2,}\s*").fullmatch


class TextLayout(NamedTuple):
    """Where a table starts in some lines, and how it is cut."""

    separator: str
    start: int  # the number of lines above the header, or above the first row if there is none
    has_header: bool


def split_row(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """Give the first row's cells, trimmed, and count its lines."""
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines,
        delimiter=separator,
        skipinitialspace=True,
    )
    try:
        return list(map(str.strip, next(reader, []))), reader.line_num
    except csv.Error:  # under the wrong separator, one quote can swallow the file
        return [], 1


def bare_name(name: str) -> str:
    """Give the one spelling of a column's name. pandas and Polars have their own for a blank."""
    blank = re.fullmatch(r"Unnamed: (\d+)|", name)
    return f"column{int(blank[1] or 0) + 1}" if blank else spelling(name.strip('"'))


def layout_from_names(lines: list[str], separators: str, names: Set[str]) -> TextLayout | None:
    """Find the first line that has most of the names, unless it cannot be the header."""
    wanted = {bare_name(name).casefold() for name in names}
    wanted = {name for name in wanted if not is_default_name(name)} or wanted
    are_numbers = all(map(is_number_like, wanted))  # any row might hold them, so only one is tried
    for start in range(min(len(lines), 1) if are_numbers else len(lines)):
        candidates = {mark: split_row(lines[start:], mark)[0] for mark in separators}
        for mark in sorted(separators, key=lambda mark: -len(candidates[mark])):
            header = candidates[mark]
            matches = wanted & {bare_name(cell).casefold() for cell in header if cell}
            if 2 * len(matches) <= len(wanted):
                continue
            other_lines = lines[1:] if are_numbers else lines[:start]
            rows = [split_row([line], mark)[0] for line in other_lines]
            rows = [row for row in rows if len(row) == len(header)]
            if are_numbers:  # the line is data if each column repeats its value
                is_data = all(any(row[j] == cell for row in rows) for j, cell in enumerate(header))
            else:  # or if a row of data lies above it
                is_data = any(all(row) and any(map(is_number_like, row)) for row in rows)
            return None if is_data else TextLayout(mark, start, True)
    return None


def sniff_layout(
    lines: list[str], separators: str, names: Set[str], options: ReadOptions
) -> TextLayout:
    """Guess the layout from the shape of the lines."""
    _refuse_libsvm(lines, options)
    may_skip = options.skip is None and options.header is not False
    filled = [k for k, line in enumerate(lines) if line.strip(SEPARATORS + " \r\n")]
    if not filled:
        raise ValueError("It holds no table.")
    n_titles = 0
    while may_skip and n_titles < len(filled) - 1 and _is_padded_title(lines[filled[n_titles]]):
        n_titles += 1
    sample = [lines[k].rstrip("\r\n") for k in filled[n_titles:]]

    separator, n_skipped, has_header = _layout_of_sample(sample, separators, may_skip, options)
    start = filled[n_titles + n_skipped]
    if options.header is None:
        rows = [split_row([line], separator)[0] for line in sample[n_skipped:]]
        has_header = _is_header(rows, has_header, names, (options.skip or 0) + start + 1)
    else:
        has_header = options.header
    if not has_header and start == filled[0]:  # rows of missing values at the top are data
        start = next(k for k, line in enumerate(lines) if line.strip("\r\n "))
    return TextLayout(separator, start, has_header)


def _layout_of_sample(
    sample: list[str], separators: str, may_skip: bool, options: ReadOptions
) -> TextLayout:
    """Ask DuckDB about each separator. Of the lines that it would skip, only titles may go."""
    layouts = []
    for mark in sorted(separators, key=",".__eq__):  # a comma comes last, as it may be a decimal
        n_skipped, has_header, width = _sniff(sample, mark, may_skip, options.missing or [])
        skipped = (split_row([line], mark)[0] for line in sample[:n_skipped])
        are_titles = all(_is_title(row, width) for row in skipped)
        if width > 1 and are_titles and n_skipped < max(len(sample) - 1, 1):
            layouts.append(TextLayout(mark, n_skipped, has_header))
    if layouts:
        return min(layouts, key=lambda layout: layout.start)

    # The table has one column, or lines that reading will refuse.
    separator = max(separators, key=sample[0].count)
    n_words = len(sample[0].split())
    n_alike = sum(len(line.split()) == n_words for line in sample)
    is_spaced = n_words > 1 and 2 * n_alike > len(sample)
    if is_spaced and not options.separator and separator not in sample[0]:
        raise ValueError(
            "Its values seem to be separated by spaces. If so, pass --separator space; if it "
            "has one column, pass --separator ,"
        )
    first_row = split_row(sample, separator)[0]
    return TextLayout(separator, 0, has_header=not any(map(is_number_like, first_row)))


def _sniff(
    sample: list[str], separator: str, may_skip: bool, missing: list[str]
) -> tuple[int, bool, int]:
    """Give DuckDB's verdict: the lines to skip, whether there is a header, and the width."""
    import duckdb
    from fsspec.implementations.memory import MemoryFileSystem

    from ppfdt.cli.formats.spelling import connect

    if separator == " ":
        sample = [" ".join(line.split()) for line in sample]
    memory = MemoryFileSystem()  # the lines may be original rows, so they never go to a file
    memory.pipe("ppfdt-head", "\n".join([*sample, ""]).encode(errors="replace"))
    query = f"""
        SELECT SkipRows, HasHeader, len(Columns) FROM sniff_csv('memory://ppfdt-head', delim = ?,
        quote = '"', escape = '"', comment = '', nullstr = ? {"" if may_skip else ", skip = 0"})"""
    missing_texts = sorted(
        {*MISSING_NUMBER_TEXTS, *map(str.upper, MISSING_NUMBER_TEXTS), "None", "NaN", *missing}
    )
    try:
        with connect() as connection:
            connection.register_filesystem(memory)
            return connection.execute(query, [separator, missing_texts]).fetchall()[0]
    except duckdb.Error:
        return 0, False, 1
    finally:
        memory.rm("ppfdt-head")


def _is_header(
    rows: list[list[str]], sniffed_header: bool, names: Set[str], line_number: int
) -> bool:
    """Check DuckDB's verdict. A row taken for a header would be lost, or leave without noise."""
    first = rows[0]
    expects_none = bool(names) and all(map(is_default_name, map(bare_name, names)))
    if first[:3] == ["", "0", "1"] and not expects_none:  # as pandas writes an array
        return True
    values = [cell for cell in first if is_number_like(cell) or date_candidates(cell, FORMATS)]
    is_repeated = any(a == b != "" for row in rows[1:] for a, b in zip(first, row, strict=False))
    if not sniffed_header or len(values) == len(first) or (expects_none and all(first)):
        return False
    if not values:
        return not is_repeated
    are_whole = len(values) > 1 and all(map(str.isdecimal, values))
    if are_whole and all(int(after) == int(before) + 1 for before, after in pairwise(values)):
        return True  # they count up, as years and positions do
    raise ValueError(
        f"Line {line_number} has a number or a date, and a word where other lines have a number. "
        "Pass --header if it holds names, or --no-header if it is data."
    )


def _is_title(row: list[str], width: int) -> bool:
    """Tell whether a line above a table of `width` columns is a title or a comment."""
    is_short = 2 * len(list(filter(None, row))) <= width
    return not is_number_like(row[0]) and (is_short or row[0].startswith("#"))


def _refuse_libsvm(lines: list[str], options: ReadOptions) -> None:
    data = [line for line in lines if line.strip() and line[0] != "#"]
    pair = r"\s[01]:" if options.separator else r"\s\d+:"  # so that times of day can be read
    if all(map(_is_libsvm, data)) and re.search(pair, "".join(data)):
        raise ValueError(
            "It is a LIBSVM file. Convert it to CSV or Parquet: scikit-learn's load_svmlight_file "
            "reads it."
        )
