"""Stream the rows of some input files as Arrow batches, in order and in bounded memory."""

import itertools
import os
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import pyarrow as pa

from . import _terminal
from ._arff import open_arff
from ._cells import Cells
from ._census import Census
from ._columns import Columns
from ._delimited import open_delimited
from ._interleave import interleaved
from ._kinds import UNSETTLED, Kind
from ._options import ReadOptions
from ._parquet import open_parquet
from ._sidecar import noise_beside
from ._sources import File, Source, blamed, from_file
from ._values import Check, Converter

COUNTS_ENDING = ".counts"

_BATCH_VALUES = 2**22
_BATCH_ROWS = 122_880
_CENSUS_ROWS = 8192  # at a time, since most columns are settled by their first


@contextmanager
def open_inputs(
    paths: Sequence[str], options: ReadOptions, *named: str | None, noisy: bool = False
) -> Iterator["Inputs"]:
    """Open files that have the same columns, in any order, as one table.

    `named` are the columns that the command, its noise or its model asks for. `noisy` says that
    the rows are taken to come from `perturb`.
    """
    expected = {name for name in named if name is not None}
    with ExitStack() as resources:
        sources, seen = [], set()
        for path in paths:
            with blamed("standard input" if path == "-" else path, options):
                file = File(path, options, resources)
                if path.lower().endswith(COUNTS_ENDING):
                    raise ValueError("It holds counts and no rows, so only `ppfdt train` takes it.")
                if path.lower().endswith(".parquet"):
                    sources.append(open_parquet(file))
                elif path.lower().endswith((".arff", ".arff.gz")):
                    sources.append(open_arff(file))
                else:
                    sources.append(open_delimited(file, expected, noisy))
            if noise := noise_beside(path):
                sources[-1] = replace(sources[-1], fingerprint=noise.fingerprint)
            if (identity := path if path == "-" else os.stat(path)[1:3]) in seen:
                _terminal.warn(f"{path} is given more than once, so its rows are repeated.")
            seen.add(identity)
        yield Inputs(sources, options, expected)


class Inputs(Columns):
    """Open files, which can be read any number of times."""

    def __init__(self, sources: list[Source], options: ReadOptions, named: Set[str]) -> None:
        super().__init__(sources, options, named)
        self._cells, self._converter = Cells(options), Converter(self)

    def resolve(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """Replace AUTO and LENIENT by what the options, the types or the cells call for."""
        self.require(kinds)
        resolved, counts = dict(kinds), {}
        is_typed = all(source.format != "text" for source in self.sources)
        for name, kind in kinds.items():
            if kind in UNSETTLED:
                if declared := self._declared_kind(name, kind):
                    resolved[name] = declared
                else:
                    counts[name] = Census(kind is Kind.LENIENT, kind is Kind.AUTO and not is_typed)
        for source, at in self.files:
            names = [name for name, census in counts.items() if not census.is_settled]
            width = max(len(names), _BATCH_VALUES // _CENSUS_ROWS)
            with closing(self._stored(source, [at[name] for name in names], width)) as batches:
                while names and (columns := next(batches, None)):
                    for name in names:
                        counts[name].add(columns[at[name]], self._cells)
                    names = [name for name in names if not counts[name].is_settled]
        for name, census in counts.items():
            resolved[name] = Kind.TEXT if is_typed and not census.present else census.kind
            if is_typed and resolved[name] is Kind.NUMBER and kinds[name] is Kind.AUTO:
                raise ValueError(
                    f"Column {name!r} is stored as text but holds numbers. Name it in --numeric "
                    "if they are amounts, or in --categorical if they are codes, with no noise."
                )
            if census.dates == census.present > 0:
                _terminal.say(f"Column {name!r} holds dates, which count as seconds since 1970.")
            elif resolved[name] is Kind.TEXT and 2 * census.dates > census.present:
                _terminal.warn(
                    f"Column {name!r} is read as categories, since not all of it is dates. Name it "
                    "in --numeric to find the first cell that is not."
                )
        return resolved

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

        With no rows there is one empty batch. `extra_width` counts the values that the caller
        will make for each row, so that those fit in memory too. `checks` find more bad rows. Given
        the files' `lengths`, they are interleaved. `file_of` tells where a batch is from.
        """
        wanted = [*self.resolve(kinds).items(), *((name, Kind.VERBATIM) for name in copies)]
        counts = [source.n_rows for source in self.sources if source.n_rows is not None]
        total = sum(counts) if len(counts) == len(self.sources) else None
        width = len(wanted) + extra_width
        with (
            closing(self._batches(wanted, width, finite, checks, lengths)) as batches,
            _terminal.progress(batches, description, total) as counted,
        ):
            yield counted

    def _batches(
        self,
        wanted: list[tuple[str, Kind]],
        width: int,
        finite: bool,
        checks: Sequence[Check],
        lengths: Sequence[int] | None,
    ) -> Generator[pa.RecordBatch, None, None]:
        width, total = width * (len(self.files) if lengths else 1), 0
        with ExitStack() as open_files:
            files = [
                open_files.enter_context(
                    closing(self._file_batches(j, wanted, width, finite, checks))
                )
                for j in range(len(self.files))
            ]
            for batch in interleaved(files, lengths) if lengths else itertools.chain(*files):
                total += len(batch)
                yield batch
        if not total:
            source, at = self.files[-1]
            blank = [
                self._converter.values(pa.nulls(0, source.types[at[n]]), n, k, source)
                for n, k in wanted
            ]
            yield from_file(pa.record_batch(blank, [name for name, _ in wanted]), 0)

    def _file_batches(
        self,
        index: int,
        wanted: list[tuple[str, Kind]],
        width: int,
        finite: bool,
        checks: Sequence[Check],
    ) -> Generator[pa.RecordBatch, None, None]:
        (source, at), names, done = self.files[index], [name for name, _ in wanted], 0
        for name, kind in wanted:
            is_grouped = at[name] in source.maybe_grouped and kind is Kind.NUMBER
            if is_grouped and not (self.options.decimal or self.options.thousands):
                raise ValueError(
                    f"{source.title}: In column {name!r}, a point always has three digits "
                    "after it. Pass --thousands . if 1.234 means 1234, or else --decimal ."
                )
        with closing(self._stored(source, [at[name] for name in names], width)) as batches:
            for stored in batches:
                with blamed(source.title, self.options):
                    is_alone = not done and all(len(cells) == 1 for cells in stored.values())
                    batch, faults = self._converter.convert(
                        stored, wanted, source, finite, checks, is_alone
                    )
                    for fault in faults:
                        raise ValueError(fault.message(f" in data row {done + fault.row + 1:,}"))
                done += len(batch)
                yield batch

    def _stored(
        self, source: Source, positions: list[int], width: int
    ) -> Generator[dict[int, pa.Array], None, None]:
        positions, rows = sorted(set(positions)), batch_rows(width)
        with blamed(source.title, self.options), closing(source.read(positions, rows)) as batches:
            for batch in batches:
                yield dict(zip(positions, batch.columns, strict=True))


def batch_rows(width: int) -> int:
    """Give the number of rows of so many values that make a batch."""
    return min(_BATCH_ROWS, max(256, _BATCH_VALUES // width))
