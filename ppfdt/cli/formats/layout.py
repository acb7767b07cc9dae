"""Find where a table starts in delimited text, and what separates its cells.

The line that has the expected names is the header. Without one, DuckDB's sniffer decides.
"""

import csv
import re
from collections.abc import Sequence, Set
from itertools import pairwise, takewhile
from typing import NamedTuple

from ppfdt._input.categories import spelling
from ppfdt._input.cell_counts import is_number_like
from ppfdt._input.dates import FORMATS, readings
from ppfdt._input.notation import NUMBER_GAPS
from ppfdt.cli._options import ReadOptions

SEPARATORS = ",;\t|"

is_default_name = re.compile(r"column\d+").fullmatch

_is_libsvm = re.compile(r"[-+.,\d]+(\s+(qid|0|[1-9]\d*):[-+.\deE]+)*\s*(#.*)?\s*").fullmatch
_is_padded_title = re.compile(r"([^\d,;\t|?][^,;\t|]*|[^,;\t|]* [^,;\t|]*)[,;\t|]{2,}\s*").fullmatch


class TextLayout(NamedTuple):
    separator: str
    start: int  # the lines above the header, or above the first row if there is none
    has_header: bool


def split(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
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


def by_names(lines: list[str], separators: str, names: Set[str]) -> TextLayout | None:
    """Find the first line that has most of the names, unless a row of data lies above it."""
    wanted = {bare_name(name).casefold() for name in names}
    wanted = {name for name in wanted if not is_default_name(name)} or wanted
    are_numbers = all(map(is_number_like, wanted))
    for start in range(min(len(lines), 1) if are_numbers else len(lines)):
        rows = {mark: split(lines[start:], mark)[0] for mark in separators}
        for mark in sorted(separators, key=lambda mark: -len(rows[mark])):
            header = rows[mark]
            if 2 * len(wanted & {bare_name(cell).casefold() for cell in header if cell}) <= len(
                wanted
            ):
                continue
            others = [
                split([line], mark)[0] for line in (lines[1:] if are_numbers else lines[:start])
            ]
            others = [row for row in others if len(row) == len(header)]
            if are_numbers:  # they are data if their columns repeat them
                is_data = all(
                    any(row[j] == cell for row in others) for j, cell in enumerate(header)
                )
            else:
                is_data = any(all(row) and sum(map(_is_number, row)) for row in others)
            return None if is_data else TextLayout(mark, start, True)
    return None


def by_sniffing(
    lines: list[str], separators: str, names: Set[str], options: ReadOptions
) -> TextLayout:
    """Ask DuckDB about each separator. It would skip any lines that do not fit, even rows."""
    _refuse_libsvm(lines, options)
    may_skip = options.skip is None and options.header is not False
    filled = [at for at, line in enumerate(lines) if line.strip(SEPARATORS + " \r\n")]
    if not filled:
        raise ValueError("It holds no table.")
    padded = takewhile(lambda at: may_skip and _is_padded_title(lines[at]), filled[:-1])
    n_titles = len(list(padded))
    sample = [lines[at].rstrip("\r\n") for at in filled[n_titles:]]

    found = []
    for mark in sorted(separators, key=",".__eq__):  # a comma comes last, as it may be a decimal
        skipped, has_header, width = _sniff(sample, mark, may_skip, options.missing or [])
        are_titles = all(_is_title(split([line], mark)[0], width) for line in sample[:skipped])
        if width > 1 and are_titles and skipped < max(len(sample) - 1, 1):
            found.append(TextLayout(mark, skipped, has_header))
    if found:
        separator, skipped, has_header = min(found, key=lambda layout: layout.start)
    else:  # it has one column, or lines that reading will refuse
        separator, skipped = max(separators, key=sample[0].count), 0
        has_header = not any(map(_is_number, split(sample, separator)[0]))
        is_spaced = [len(line.split()) == len(sample[0].split()) > 1 for line in sample]
        if (
            not options.separator
            and separator not in sample[0]
            and 2 * sum(is_spaced) > len(sample)
        ):
            raise ValueError(
                "Its values seem to be separated by spaces. If so, pass --separator space; if it "
                "has one column, pass --separator ,"
            )
    start = filled[n_titles + skipped]
    if options.header is None:
        rows = [split([line], separator)[0] for line in sample[skipped:]]
        has_header = _is_header(rows, has_header, names, f"Line {(options.skip or 0) + start + 1}")
    else:
        has_header = options.header
    if not has_header and start == filled[0]:  # rows of gaps at the top are data
        start = next(at for at, line in enumerate(lines) if line.strip("\r\n "))
    return TextLayout(separator, start, has_header)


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
    gaps = sorted({*NUMBER_GAPS, *map(str.upper, NUMBER_GAPS), "None", "NaN", *missing})
    try:
        with connect() as connection:
            connection.register_filesystem(memory)
            return connection.execute(query, [separator, gaps]).fetchall()[0]
    except duckdb.Error:
        return 0, False, 1
    finally:
        memory.rm("ppfdt-head")


def _is_header(rows: list[list[str]], is_sniffed: bool, names: Set[str], where: str) -> bool:
    """Check DuckDB's verdict. A row that passed for a header would be lost, or leave unblurred."""
    first = rows[0]
    expects_none = bool(names) and all(map(is_default_name, map(bare_name, names)))
    if first[:3] == ["", "0", "1"] and not expects_none:  # as pandas writes an array
        return True
    values = [cell for cell in first if _is_number(cell) or readings(cell, FORMATS)]
    is_repeated = any(a == b != "" for row in rows[1:] for a, b in zip(first, row, strict=False))
    if not is_sniffed or len(values) == len(first) or (expects_none and all(first)):
        return False
    if not values:
        return not is_repeated
    are_whole = len(values) > 1 and all(map(str.isdecimal, values))
    if are_whole and all(int(after) == int(before) + 1 for before, after in pairwise(values)):
        return True  # they count up, as years and positions do
    raise ValueError(
        f"{where} has a number or a date, and a word where other lines have a number. Pass "
        "--header if it holds names, or --no-header if it is data."
    )


def _is_title(row: list[str], width: int) -> bool:
    is_short = 2 * len(list(filter(None, row))) <= width
    return not _is_number(row[0]) and (is_short or row[0].startswith("#"))


def _is_number(cell: str) -> bool:
    return bool(is_number_like(cell))


def _refuse_libsvm(lines: list[str], options: ReadOptions) -> None:
    data = [line for line in lines if line.strip() and line[0] != "#"]
    pair = r"\s[01]:" if options.separator else r"\s\d+:"  # so that times of day can be read
    if all(map(_is_libsvm, data)) and re.search(pair, "".join(data)):
        raise ValueError(
            "It is a LIBSVM file. Convert it to CSV or Parquet: scikit-learn's load_svmlight_file "
            "reads it."
        )
