"""Read delimited text: Python decodes it, and DuckDB splits it at the far end of a pipe."""

import csv
import itertools
import os
import re
import threading
from collections.abc import Callable, Generator, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import IO

import duckdb
import pyarrow as pa

from .._input.categories import FORMULA
from .._input.checks import thread_count
from ._duckdb import connect
from ._layout import Layout, find_layout
from ._options import ReadOptions
from ._sources import File, Source

_HEAD_LINES = 200
LONGEST_LINE = 2**23  # bytes
_BLOCK = 2**20  # characters
_MOST_THREADS = 4  # each holds a block of text
_GUARD = re.compile(f"""^"'(?='*{FORMULA})""")  # as `perturb` writes it
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_HOLE = "\ud800"  # no decoded text holds half a surrogate pair

Opener = Callable[[], AbstractContextManager[IO[str]]]


def open_delimited(file: File, named: Set[str], noisy: bool) -> Source:
    """Describe a file from its first lines. `named` are columns that it is expected to have."""
    with file.text() as text:
        count = _HEAD_LINES + (file.options.skip or 0)
        head = list(itertools.islice(iter(partial(text.readline, LONGEST_LINE), ""), count))
    if head and _JSON_OBJECT.match(head[0]):
        raise ValueError("It is JSON. JSON Lines are read from standard input, with --follow.")
    layout = table_layout(file.title, head, file.options, named)
    return Source(
        file.title,
        layout.names,
        [pa.string()] * len(layout.names),
        partial(split_rows, file.text, layout, noisy and is_guarded(head[0])),
        index=layout.index,
        maybe_grouped=layout.maybe_grouped,
    )


def table_layout(title: str, head: list[str], options: ReadOptions, named: Set[str]) -> Layout:
    """Work out the layout of a table that starts with these lines."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    if options.separator_mark == " ":
        head = [_evened(_quoted_apart(line.strip() + "\n", " "), " ") for line in head]
    return find_layout(title, head, options, named)


def is_guarded(header: str) -> bool:
    """`perturb` never quotes a plain name, as the writers that quote all text do."""
    return not re.match(r'"[\w .]*"', header)


def split_rows(
    opened: Opener, layout: Layout, guarded: bool, positions: list[int], rows: int
) -> Generator[pa.RecordBatch, None, None]:
    """Give some columns of the text, in batches of so many rows."""
    outlet, inlet = os.pipe()
    stop, failure = threading.Event(), None

    def feed() -> None:
        with open(inlet, "wb") as pipe, opened() as text:
            for block in _blocks(text, layout, guarded):
                if stop.is_set():
                    return
                pipe.write(block.encode())

    columns = ", ".join(f"c{j}: 'VARCHAR'" for j in range(len(layout.names)))
    query = (
        f"SELECT {', '.join(f'c{j}' for j in positions)} FROM read_csv('/dev/fd/{outlet}', "
        f"""delim = '{layout.separator.replace("'", "''")}', quote = '"', escape = '"', """
        "new_line = '\\n', header = false, auto_detect = false, allow_quoted_nulls = false, "
        f"max_line_size = {LONGEST_LINE}, buffer_size = {LONGEST_LINE}, "
        f"columns = {{{columns}}})"
    )
    with (
        connect(min(thread_count(-1), _MOST_THREADS)) as connection,
        ThreadPoolExecutor(1) as pool,
        open(outlet, "rb") as pipe,
    ):
        fed = pool.submit(feed)
        try:
            yield from connection.sql(query).to_arrow_reader(rows)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            failure = str(error).splitlines()[0]
        finally:
            stop.set()
            pipe.read()  # or the feeder would wait for ever
    fed.result()
    if failure:
        raise ValueError(_fault(opened, layout) or f"It cannot be read: {failure}")


def _blocks(text: IO[str], layout: Layout, guarded: bool) -> Iterator[str]:
    """Give the rows as whole lines, with one kind of line end."""
    rest, separator = "", layout.separator  # `rest` is a quoted cell that has not ended
    for _ in range(layout.lines_above):
        text.readline()
    while block := text.read(_BLOCK) + text.readline():
        block = rest + block + "\n" * (block[-1] not in "\r\n")
        untidy = separator == " " or "\r" in block or re.search(r"\n[ \t]", "\n" + block)
        if rest or untidy or "\"'" in block or block.count('"') % 2:
            parts, rest = _quoted_apart(block, separator), ""
            if not parts[-1] and len(parts[-2]) < LONGEST_LINE:
                parts, rest = parts[:-2], parts[-2]
            if guarded:
                parts[1::2] = [_GUARD.sub('"', cell) for cell in parts[1::2]]
            block = _evened(parts, separator)
        yield block
    yield rest


def _quoted_apart(text: str, separator: str) -> list[str]:
    """Split text so that the quoted cells, which must not be touched, have the odd positions."""
    ends = r"\s" if separator == " " else re.escape(separator) + r"\r\n"
    opening = f'"(?:(?<![^{ends}]")|(?<=[{ends}] "))'
    return re.split(f'({opening}[^"]*(?:""[^"]*)*"?)', text)


def _evened(parts: list[str], separator: str) -> str:
    """Join the parts, with LF for each line end and nothing on a line of spaces."""
    text = "\n" + _HOLE.join(parts[::2]).replace("\r\n", "\n").replace("\r", "\n")
    if separator == " ":
        text = re.sub(r"[^\S\n]+", " ", text).replace(" \n", "\n").replace("\n ", "\n")
    text = re.sub(r"\n +(?=\n)" if separator == "\t" else r"\n[ \t]+(?=\n)", "\n", text)
    parts[::2] = text[1:].split(_HOLE)
    return "".join(parts)


def _fault(opened: Opener, layout: Layout) -> str | None:
    """Find the first line that does not fit the table."""
    separator, line = layout.separator, layout.lines_above + 1
    with opened() as text:
        lines = itertools.islice(text, layout.lines_above, None)
        evened = map(str.strip, lines) if separator == " " else lines
        rows = csv.reader(evened, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in rows:
                if fault := row_fault(row, layout):
                    return f"Line {line} {fault}"
                line = layout.lines_above + rows.line_num + 1
        except csv.Error:
            return f"Line {line} has an open quote, text after a closing one, or a cell over 8 MB."
    return None


def row_fault(row: list[str], layout: Layout) -> str | None:
    """Say what is wrong with a row's length, if anything is."""
    width = len(layout.names)
    if any(row[width:]):
        return (
            f"has more than {width} values. A value that holds the separator, as a decimal comma "
            "may, needs double quotes around it."
        )
    if len(row) < width and layout.separator.join(row).strip(" "):
        return f"has only {len(row)} of {width} values. Complete or remove it."
    return None
