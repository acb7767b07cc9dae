"""Stream the rows of some input files as Arrow batches, in order and in bounded memory."""

import itertools
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

import pyarrow as pa

from ppfdt._input.schema import Schema
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.files import blamed
from ppfdt.cli.formats.json_lines import JsonLines
from ppfdt.cli.formats.opening import open_source
from ppfdt.cli.reading.columns import Columns, expecting
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.order import interleaved
from ppfdt.cli.reading.values import Check, Request, convert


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
    expected = expecting(options, named, noisy, learnt)
    with ExitStack() as resources:
        sources, seen = [], set()
        for path in paths:
            sources.append(open_source(path, options, expected, resources))
            if (identity := path if path == "-" else os.stat(path)[1:3]) in seen:
                _terminal.warn(f"{path} is given more than once, so its rows are repeated.")
            seen.add(identity)
        keys = [name for source in sources for name in source.names if name is not None]
        for source in sources:
            if isinstance(source, JsonLines):  # a key that it lacks is a gap
                source.add_keys(keys)
        yield Inputs(sources, options, expected.names, learnt)


class Inputs(Columns):
    """Open files, which can be read any number of times."""

    @contextmanager
    def stream(
        self,
        kinds: Mapping[str, Kind],
        description: str,
        *,
        copies: Sequence[str] = (),
        extra_width: int = 0,
        finite: bool = True,
        checks: Sequence[Check] = (),
        lengths: Sequence[int] | None = None,
    ) -> Iterator[Iterator[pa.RecordBatch]]:
        """Give the columns in `kinds`, then `copies` as typed, in batches under a progress bar.

        With no rows there is one empty batch. Given the files' `lengths`, they are interleaved.
        `file_of` tells where a batch is from. The other arguments are those of a `Request`.
        """
        wanted = [*self.resolve(kinds).items(), *((name, Kind.VERBATIM) for name in copies)]
        counts = [source.n_rows for source in self.sources if source.n_rows is not None]
        total = sum(counts) if len(counts) == len(self.sources) else None
        with (
            closing(
                self._batches(Request(wanted, finite, checks, extra_width), lengths)
            ) as batches,
            _terminal.progress(batches, description, total) as counted,
        ):
            yield counted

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
            yield blank_batch(self, request)

    def _file_batches(self, index: int, request: Request) -> Generator[pa.RecordBatch, None, None]:
        source, at = self.files[index]
        positions = sorted({at[name] for name, _ in request.wanted})
        size, done = request.batch_rows, 0
        with blamed(source.title, self.options), closing(source.read(positions, size)) as batches:
            for rows in batches:
                for line in rows.bad:
                    raise ValueError(f"Line {line.number:,} {line.fault}")
                for start in range(0, len(rows), size):
                    stored = {j: cells.slice(start, size) for j, cells in rows.cells.items()}
                    is_alone = not done and len(rows) == 1
                    batch, faults = convert(self, index, stored, request, is_alone)
                    for fault in faults:
                        raise ValueError(fault.message(f" in data row {done + fault.row + 1:,}"))
                    done += len(batch)
                    yield batch


def blank_batch(columns: Columns, request: Request) -> pa.RecordBatch:
    """Give no rows, so that an empty table still gets its header."""
    stored = {j: pa.nulls(0, kind) for j, kind in enumerate(columns.sources[0].types)}
    return convert(columns, 0, stored, request, False)[0]
