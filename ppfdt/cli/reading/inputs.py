"""Stream the rows of some input files as Arrow batches, in order and in bounded memory."""

import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import pyarrow as pa

from ppfdt._input.schema import Schema
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.files import explaining_read_errors
from ppfdt.cli.formats.json_lines import JsonLines
from ppfdt.cli.formats.opening import open_reader
from ppfdt.cli.reading.columns import Columns, expected_input
from ppfdt.cli.reading.order import interleaved
from ppfdt.cli.reading.values import Request, convert, empty_batch


@contextmanager
def open_inputs(
    paths: Sequence[str],
    options: ReadOptions,
    *named: str | None,
    noisy: bool = False,
    learnt: Schema | None = None,
) -> Iterator["Inputs"]:
    """Open files that have the same columns, in any order, as one table.

    `named` are the columns that the command or its noise asks for, and `learnt` are its model's.
    `noisy` says that the rows are taken to come from `perturb`.
    """
    expected = expected_input(options, named, noisy, learnt)
    with ExitStack() as resources:
        readers = []
        seen = set()
        for path in paths:
            readers.append(open_reader(path, options, expected, resources))
            identity = path if path == "-" else os.stat(path)[1:3]  # its inode and device
            if identity in seen:
                _terminal.warn(f"{path} is given more than once, so its rows are repeated.")
            seen.add(identity)
        keys = [name for reader in readers for name in reader.names if name is not None]
        for reader in readers:
            if isinstance(reader, JsonLines):  # a key that it lacks is missing
                reader.add_keys(keys)
        yield Inputs(readers, options, expected.names, learnt)


class Inputs(Columns):
    """Open files, which can be read any number of times."""

    @contextmanager
    def stream(
        self, request: Request, description: str, lengths: Sequence[int] | None = None
    ) -> Iterator[Iterator[pa.RecordBatch]]:
        """Give the rows in batches, under a progress bar with this `description`.

        With no rows there is one empty batch. Given the files' `lengths`, they are interleaved.
        `file_index` tells where a batch is from.
        """
        request = request._replace(kinds=self.resolve(request.kinds))
        counts = [reader.n_rows for reader in self.readers if reader.n_rows is not None]
        total = sum(counts) if len(counts) == len(self.readers) else None
        with (
            closing(self._batches(request, lengths)) as batches,
            _terminal.progress(batches, description, total) as counted,
        ):
            yield counted

    def check(self, request: Request) -> None:
        """Read every row only to raise the first fault."""
        with self.stream(request, "Checking") as batches:
            for _ in batches:
                pass

    def _batches(
        self, request: Request, lengths: Sequence[int] | None
    ) -> Generator[pa.RecordBatch, None, None]:
        is_empty = True
        with ExitStack() as open_files:
            files = [
                open_files.enter_context(closing(self._file_batches(index, request)))
                for index in range(len(self.files))
            ]
            for batch in interleaved(files, lengths) if lengths else itertools.chain(*files):
                is_empty = False
                yield batch
        if is_empty:
            yield empty_batch(self, request)

    def _file_batches(self, index: int, request: Request) -> Generator[pa.RecordBatch, None, None]:
        """Convert one file's rows. The first bad one raises ValueError."""
        reader, position_of = self.files[index]
        size = request.batch_rows
        n_done = 0
        with (
            explaining_read_errors(reader.title, self.options),
            closing(reader.read(request.positions(position_of), size)) as batches,
        ):
            for rows in batches:
                if rows.bad:
                    raise ValueError(f"Line {rows.bad[0].number:,} {rows.bad[0].fault}")
                for start in range(0, len(rows), size):
                    is_alone = n_done == 0 and len(rows) == 1
                    batch, faults = convert(self, index, rows.slice(start, size), request, is_alone)
                    fault = next(faults, None)
                    if fault:
                        raise ValueError(fault.message(f" in data row {n_done + fault.row + 1:,}"))
                    n_done += len(batch)
                    yield batch
