"""Open one input file of any format as something that SQL can select from."""

import csv
import gzip
import io
import re
import shutil
import sys
import tempfile
import uuid
import zlib
from collections import Counter
from collections.abc import Set
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import _sql, _terminal
from ._layout import chosen_separator, find_layout
from ._options import ReadOptions

FINGERPRINT_KEY = "ppfdt.noise_fingerprint"

_HEAD_LINES = 200
_LONGEST_LINE = 2_000_000  # DuckDB's own limit
_ENDINGS = "If it mixes line endings, --encoding utf-8 evens them out."
_SPACED_CELL = re.compile(r'"(?:[^"]|"")*"|\S+')


@dataclass(frozen=True)
class Source:
    """One file. SQL knows its columns as c0, c1, ..., so no name ever enters a query."""

    title: str
    relation: str
    columns: dict[str, str]
    types: dict[str, pa.DataType]
    delimited: bool = False
    declares_categories: bool = False
    maybe_grouped: Set[str] = frozenset()
    parquet: Path | None = None
    n_rows: int | None = None
    fingerprint: str | None = None


def open_source(
    name: str, options: ReadOptions, connection: duckdb.DuckDBPyConnection, scratch: Path
) -> Source:
    """Open a path, whose ending gives its format, or "-". `scratch` takes any copy needed."""
    title = "standard input" if name == "-" else name
    path = Path(name)
    if name == "-" or not path.is_file():  # a pipe can be read only once
        if name == "-" and sys.stdin.isatty():
            raise ValueError("Standard input is a terminal. Pipe a table in, or name a file.")
        with nullcontext(sys.stdin.buffer) if name == "-" else path.open("rb") as stream:
            path = _new_file(scratch)
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
    ending = name.lower()
    zipped = ending.endswith(".gz")
    try:
        if ending.endswith(".parquet"):
            return _open_parquet(title, path)
        if ending.endswith((".arff", ".arff.gz")):
            return _open_arff(title, path, zipped, options, connection)
        return _open_delimited(title, path, zipped, options, scratch)
    except UnicodeError:
        raise ValueError(f"{title}: {_wrong_encoding(options)}") from None
    except (ValueError, LookupError, csv.Error) as error:
        raise ValueError(f"{title}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{title}: The gzip data is damaged or cut short ({error}).") from None


def explain(error: Exception, options: ReadOptions) -> str:
    """Reword a failure of DuckDB's reader, whose advice names settings that we do not have."""
    message = str(error)
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f"Line {line[1]}" if line else "A line"
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        if int(counts[2]) < int(counts[1]):
            return f"{where} has only {counts[2]} of {counts[1]} values. Complete it, or remove it."
        return (
            f"{where} has more than {counts[1]} values. A value that holds the separator, as a "
            "decimal comma may, needs double quotes around it."
        )
    if "Invalid unicode" in message:
        return _wrong_encoding(options)
    if "unterminated quote" in message:
        return f"{where} has a quote that is not closed, or text after a closing one. {_ENDINGS}"
    if "state machine" in message:
        return f"It has a stray quote or line ending. {_ENDINGS}"
    return f"It cannot be read: {message.splitlines()[0]}"


def _wrong_encoding(options: ReadOptions) -> str:
    return (
        f"It is not {options.encoding or 'UTF-8'} text. Name its encoding with --encoding, such "
        "as cp1252 or utf-16 for a file from Windows. A gzip or Parquet file's name must end in "
        ".gz or .parquet, and a workbook must be saved as CSV."
    )


def _new_file(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch), "input")


def _open_text(path: Path, zipped: bool, encoding: str | None) -> IO[str]:
    return (gzip.open if zipped else open)(path, "rt", encoding=encoding or "utf-8-sig")


def _aliases(names: list[str | None]) -> dict[str, str]:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(
                f"{count} columns are named {name!r}. Rename one, or pass --no-header if the "
                "first row is data."
            )
    return {name: f"c{j}" for j, name in enumerate(names) if name is not None}


def _open_parquet(title: str, path: Path) -> Source:
    with path.open("rb") as file:
        try:
            parquet = pq.ParquetFile(file)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"It is not a whole Parquet file: {error}") from None
        schema, metadata = parquet.schema_arrow, parquet.metadata
    # pandas stores a frame's unnamed index as a column, which is no feature.
    columns = _aliases(
        [None if name.startswith("__index_level_") else name for name in schema.names]
    )
    fingerprint = (metadata.metadata or {}).get(FINGERPRINT_KEY.encode())
    return Source(
        title,
        f"read_parquet({_sql.file_literal(path)}, hive_partitioning = false) "
        f"AS file({', '.join(f'c{j}' for j in range(len(schema)))})",
        columns,
        {name: _plain_type(schema.field(name).type) for name in columns},
        parquet=path,
        n_rows=metadata.num_rows,
        fingerprint=fingerprint and fingerprint.decode(errors="replace"),
    )


def _plain_type(stored: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    return pa.string() if stored in (pa.large_string(), pa.string_view(), pa.null()) else stored


def _open_arff(
    title: str,
    path: Path,
    zipped: bool,
    options: ReadOptions,
    connection: duckdb.DuckDBPyConnection,
) -> Source:
    from scipy.io import arff  # slow to import

    with _open_text(path, zipped, options.encoding) as file:
        text = file.read()
    try:
        records, description = arff.loadarff(io.StringIO(text))
    except Exception as error:  # SciPy lets many types through, StopIteration among them
        raise ValueError(
            f"SciPy cannot read it as ARFF ({str(error) or 'no @data line'}). It takes dense files "
            "with numeric and ASCII nominal attributes."
        ) from None
    names = description.names()
    table = pa.table({f"c{j}": _arff_column(records[name]) for j, name in enumerate(names)})
    view = f"arff_{uuid.uuid4().hex}"
    connection.from_arrow(table).create(view)
    types = dict(zip(names, table.schema.types, strict=True))
    return Source(title, view, _aliases(names), types, declares_categories=True, n_rows=len(table))


def _arff_column(values: np.ndarray) -> pa.Array:
    if values.dtype.kind == "S":
        return pa.array(values.astype(str), pa.string())
    if values.dtype.kind == "M":
        return pa.array(values.astype("datetime64[s]"))
    numbers = pa.array(values, from_pandas=True)
    whole = np.isnan(values) | ((values == np.floor(values)) & (np.abs(values) < 2**53))
    return numbers.cast(pa.int64()) if whole.all() else numbers  # so a label 1 is not written 1.0


def _open_delimited(
    title: str, path: Path, zipped: bool, options: ReadOptions, scratch: Path
) -> Source:
    spaced = chosen_separator(options) == " "
    if spaced or options.encoding:  # DuckDB reads neither runs of spaces nor most encodings
        with _open_text(path, zipped, options.encoding) as text:
            path, zipped = _new_file(scratch), False
            with path.open("w", encoding="utf-8", newline="") as copy:
                copy.writelines(map(_single_spaced, text) if spaced else text)
    with _open_text(path, zipped, None) as text:
        lines = [text.readline(_LONGEST_LINE) for _ in range(_HEAD_LINES + (options.skip or 0))]
    layout = find_layout(list(filter(None, lines)), options)
    columns = _aliases(layout.names)
    if options.skip is None and any(line.strip(' ,;|"\t\n') for line in lines[: layout.title_rows]):
        _terminal.say(f"{title}: taking line {layout.title_rows + 1} as the table's first.")
    if not layout.has_header and options.header is None:
        _terminal.say(
            f"{title} seems to have no header, so its columns are column1 to {list(columns)[-1]}. "
            "If it has one, pass --header."
        )

    cells = [f"c{j}" for j in range(len(layout.names))]
    reader = (
        f"read_csv({_sql.file_literal(path)}, auto_detect = false, hive_partitioning = false, "
        f"header = false, skip = {layout.title_rows + layout.has_header}, "
        f"""delim = {_sql.literal(layout.separator)}, quote = '"', escape = '"', """
        f"compression = '{'gzip' if zipped else 'none'}', buffer_size = {2**23}, "
        f"""columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}})"""
    )
    # Spreadsheets save an empty row as a line of separators.
    relation = f"(FROM {reader} WHERE coalesce({', '.join(cells)}) IS NOT NULL)"
    types = dict.fromkeys(columns, pa.string())
    return Source(
        title, relation, columns, types, delimited=True, maybe_grouped=layout.maybe_grouped
    )


def _single_spaced(line: str) -> str:
    return " ".join(_SPACED_CELL.findall(line) if '"' in line else line.split()) + "\n"
