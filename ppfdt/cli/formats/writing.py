"""Write a stream of Arrow batches to a file or to standard output, whole or not at all."""

import gzip
import itertools
import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ppfdt._input.categories import FORMULA
from ppfdt._output.atomic import atomic_write, naming
from ppfdt.cli._outputs import check_destination, ending_among
from ppfdt.cli.formats.parquet import FINGERPRINT_KEY
from ppfdt.cli.formats.sidecar import put_beside
from ppfdt.cli.formats.spelling import as_text, is_number
from ppfdt.noise import Noise

_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)?$"
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class Output:
    """The destination of a table. Making it checks the path, before any work is done."""

    def __init__(
        self, path: str, inputs: Iterable[str], *, overwrite: bool, risk: str = ""
    ) -> None:
        self.title = "standard output" if path == "-" else path
        self._path = path
        self._overwrite = overwrite
        self._ending = ".csv" if path == "-" else ending_among(path, _ENDINGS)
        if path != "-":
            check_destination(Path(path), inputs, overwrite=overwrite, risk=risk)

    def write(self, batches: Iterable[pa.RecordBatch], *, noise: Noise | None = None) -> int:
        """Write one or more batches of one schema, and give the number of rows.

        `noise` is that of the rows. A Parquet file is marked with it, and text gets it beside it.
        """
        n_rows = 0
        rest = iter(batches)
        first = next(rest)
        check_names(first.schema.names)
        fingerprint = noise.fingerprint if noise else None
        with (
            self._destination(noise) as file,
            self._writer(file, first.schema, fingerprint) as write,
        ):
            for batch in itertools.chain([first], rest):
                write(batch)
                n_rows += len(batch)
        return n_rows

    @contextmanager
    def _writer(
        self, file: IO[bytes], schema: pa.Schema, fingerprint: str | None
    ) -> Iterator[Callable[[pa.RecordBatch], object]]:
        if self._ending == ".parquet":
            marked = schema.with_metadata({FINGERPRINT_KEY: fingerprint} if fingerprint else {})
            coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
            with pq.ParquetWriter(file, marked, use_dictionary=coded) as writer:
                yield writer.write_batch
            return
        separator = "\t" if "tsv" in self._ending else ","
        noisy = fingerprint is not None
        zipped = self._ending.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if zipped else nullcontext(file) as text:
            text.write(_header(schema.names, separator, noisy))
            yield lambda batch: text.write(_lines(batch.columns, separator, noisy))

    @contextmanager
    def _destination(self, noise: Noise | None) -> Iterator[IO[bytes]]:
        if self._path != "-":
            with atomic_write(self._path, overwrite=self._overwrite) as file:
                yield file
                if self._ending != ".parquet":  # first, so that noisy rows never lie there without
                    file.flush()
                    put_beside(self._path, noise, self._overwrite)
            return
        with naming(tempfile.gettempdir()), tempfile.TemporaryFile() as spool:
            yield spool
            spool.seek(0)
            with naming(self.title):
                shutil.copyfileobj(spool, sys.stdout.buffer)
                sys.stdout.buffer.flush()


def check_names(names: list[str]) -> None:
    """Refuse an output whose columns could not be told apart."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"The output cannot have {count} columns named {name!r}.")


def csv_lines(batch: pa.RecordBatch, noisy: bool, *, header: bool) -> bytes:
    """Give rows as a CSV file holds them."""
    first_line = _header(batch.schema.names, ",", noisy) if header else b""
    return first_line + _lines(batch.columns, ",", noisy)


def json_lines(batch: pa.RecordBatch, typed: Mapping[str, list[Any]]) -> pa.Buffer:
    """Give an object for each row. `typed` has the parsed values of the columns that are copied."""
    parts: list[Any] = []
    for name, column, text in zip(
        batch.schema.names, batch.columns, as_text(batch.columns), strict=True
    ):
        if name in typed:  # a number was parsed as the bytes that spell it
            spelt = [v if isinstance(v, bytes) else _to_json(v) for v in typed[name]]
            text = pc.if_else(text.is_valid(), pa.array(spelt, pa.string()), None)
        elif pa.types.is_floating(column.type):
            text = pc.if_else(pc.is_finite(column), text, None)
        elif not is_number(column.type) and column.type != pa.bool_():
            coded = text.dictionary_encode()
            quoted = pa.array(map(_to_json, coded.dictionary.to_pylist()), pa.string())
            text = quoted.take(coded.indices)
        opening = "," if parts else "{"
        parts += [f"{opening}{_to_json(name)}:", text.fill_null("null")]
    return _joined(pc.binary_join_element_wise(*parts, "}", ""))


def _header(names: list[str], separator: str, noisy: bool) -> bytes:
    return f"{separator.join(_quoted(pa.array(names), separator, noisy).to_pylist())}\n".encode()


def _lines(columns: list[pa.Array], separator: str, noisy: bool) -> pa.Buffer:
    """Give rows as delimited text. Arrow's own writer would quote all text or none."""
    cells = [
        text
        if pa.types.is_primitive(column.type) or is_number(column.type)
        else _quoted(text, separator, noisy)
        for column, text in zip(columns, as_text(columns), strict=True)
    ]
    missing = '""' if len(cells) == 1 else ""  # many readers skip an empty line
    rows = pc.binary_join_element_wise(
        *cells, separator, null_handling="replace", null_replacement=missing
    )
    return _joined(rows)


def _joined(rows: pa.Array) -> pa.Buffer:
    """Give the bytes of some rows of text, each with a line end."""
    lines = pa.ListArray.from_arrays([0, len(rows) + 1], pa.concat_arrays([rows, pa.array([""])]))
    return pc.binary_join(lines, "\n")[0].as_buffer()


def _quoted(text: pa.Array, separator: str, noisy: bool) -> pa.Array:
    """Quote the cells that need it, and put an apostrophe before what a spreadsheet would run.

    In noisy rows, which are read again, quotes tell that apostrophe from one that was typed.
    """
    coded = text.dictionary_encode()
    text = coded.dictionary
    matches = partial(pc.match_substring_regex, text)
    needs_quotes = matches(f'["\r\n{separator}]|^$')
    needs_apostrophe = pc.and_not(matches(f"^{FORMULA}"), matches(_SIGNED_NUMBER))
    if noisy:
        needs_apostrophe = pc.or_(needs_apostrophe, pc.and_(needs_quotes, matches(f"^'+{FORMULA}")))
        needs_quotes = pc.or_(needs_quotes, needs_apostrophe)
    text = pc.if_else(needs_apostrophe, pc.binary_join_element_wise("'", text, ""), text)
    wrapped = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, wrapped, text).take(coded.indices)
