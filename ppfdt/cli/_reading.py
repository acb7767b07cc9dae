"""Stream the rows of some input files as Arrow batches, in order and in bounded memory."""

import difflib
import itertools
import os
import re
from collections import Counter
from collections.abc import (
    Callable,
    Collection,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
)
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .._input.categories import spelling
from . import _terminal
from ._arff import open_arff
from ._cells import Cells, is_number
from ._census import Census
from ._delimited import open_delimited
from ._duckdb import as_text
from ._interleave import interleaved
from ._kinds import Kind
from ._options import ReadOptions
from ._parquet import open_parquet
from ._sources import File, Source, blamed
from ._times import is_time

_BATCH_VALUES = 2**22
_BATCH_ROWS = 122_880
_CENSUS_ROWS = 8192  # at a time, since most columns are settled by their first
_FILE = b"file"
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")


class Fault(NamedTuple):
    """What is wrong with a row of a batch, in two parts that its place can go between."""

    row: int
    what: str
    why: str

    def message(self, place: str = "") -> str:
        """Join the parts."""
        return f"{self.what}{place}{self.why}"


Check = Callable[[pa.RecordBatch], Iterable[Fault]]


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
                if path.lower().endswith(".parquet"):
                    sources.append(open_parquet(file))
                elif path.lower().endswith((".arff", ".arff.gz")):
                    sources.append(open_arff(file))
                else:
                    sources.append(open_delimited(file, expected, noisy))
            if (identity := path if path == "-" else os.stat(path)[1:3]) in seen:
                _terminal.warn(f"{path} is given more than once, so its rows are repeated.")
            seen.add(identity)
        yield Inputs(sources, options, expected)


class Inputs:
    """Open files, which can be read any number of times."""

    def __init__(self, sources: list[Source], options: ReadOptions, named: Set[str]) -> None:
        self.sources, self.options, self._cells = sources, options, Cells(options)
        self.categories: dict[str, Collection[Any]] = {}  # those of the model or the noise
        self._dated: dict[tuple[str, str], bool] = {}  # by file and column
        listed = {key: getattr(options, key) or () for key in ("drop", "categorical", "numeric")}
        named = {*named, *(name for names in listed.values() for name in names)}
        self._files = [(source, _positions(source, named)) for source in sources]
        every = list(dict.fromkeys(name for _, at in self._files for name in at))
        for option, names in listed.items():
            _require(names, every, f"--{option}: The input")
        self.names = [name for name in every if name not in listed["drop"]]
        self._index = {
            name
            for source, at in self._files
            for name, j in at.items()
            if (j in source.index or _INDEX_NAME.fullmatch(name)) and name not in named
        }

    def require(self, names: Iterable[str]) -> None:
        """Raise an error that names a column which some file lacks."""
        names = list(names)
        for source, at in self._files:
            _require(names, list(at), source.title)
        for name in set(names) - set(self.names):
            raise ValueError(f"Column {name!r} is needed, but --drop leaves it out.")

    def require_order(self, owner: str) -> None:
        """Refuse to match columns by position where they have none."""
        if any(source.format == "json" for source in self.sources):
            raise ValueError(
                f"{owner} knows columns by position, and JSON keys have none. Use CSV."
            )

    def features(self, *others: str | None, width: int | None = None) -> list[str]:
        """Give the columns that are not dropped, row names or among `others`, which must exist.

        Row names are kept if they make up the `width` of a model or noise that has no names.
        """
        self.require(name for name in others if name is not None)
        features = [name for name in self.names if name not in others]
        if self._index and len(features) != width:
            features = [name for name in features if name not in self._index]
            _terminal.say(
                f"Left out, as row names: {_terminal.listing(sorted(self._index))}. To use such a "
                "column, name it in --numeric or --categorical."
            )
        if not features:
            raise ValueError("The input has no column that could be a feature.")
        return features

    def types(self, name: str) -> set[pa.DataType]:
        """Give the types in which the files store a column. One of gaps alone has no say."""
        return {source.types[at[name]] for source, at in self._files} - {pa.null()} or {pa.null()}

    def resolve(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """Replace AUTO and LENIENT by what the options, the types or the cells call for."""
        self.require(kinds)
        resolved, counts = dict(kinds), {}
        is_typed = all(source.format != "text" for source in self.sources)
        for name, kind in kinds.items():
            if kind in (Kind.AUTO, Kind.LENIENT):
                if declared := self._declared_kind(name, kind):
                    resolved[name] = declared
                else:
                    counts[name] = Census(kind is Kind.LENIENT, kind is Kind.AUTO and not is_typed)
        for source, at in self._files:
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

    def _declared_kind(self, name: str, asked: Kind) -> Kind | None:
        types = self.types(name)
        if name in (self.options.categorical or ()):
            return Kind.TEXT
        if name in (self.options.numeric or ()) or any(map(is_number, types)) or pa.null() in types:
            return Kind.NUMBER
        if any(map(is_time, types)) and asked is Kind.AUTO:
            return Kind.NUMBER
        if pa.bool_() in types:
            return Kind.BOOLEAN
        if (others := types - {pa.string()}) and asked is Kind.AUTO:
            raise ValueError(
                f"Column {name!r} has the type {others.pop()}, which cannot be a feature. Leave it "
                "out with --drop, or read it as categories with --categorical."
            )
        return Kind.TEXT if others or self.is_categorical(name) else None

    def is_categorical(self, name: str) -> bool:
        """Say whether a file declares a column to hold categories."""
        return any(at[name] in source.categorical for source, at in self._files)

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
        width, total = width * (len(self._files) if lengths else 1), 0
        with ExitStack() as open_files:
            files = [
                open_files.enter_context(
                    closing(self._file_batches(j, wanted, width, finite, checks))
                )
                for j in range(len(self._files))
            ]
            for batch in interleaved(files, lengths) if lengths else itertools.chain(*files):
                total += len(batch)
                yield batch
        if not total:
            source, at = self._files[-1]
            blank = [
                self._values(pa.nulls(0, source.types[at[n]]), n, k, source) for n, k in wanted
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
        (source, at), names, done = self._files[index], [name for name, _ in wanted], 0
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
                    batch, faults = self._converted(stored, wanted, source, finite, checks)
                    for fault in faults:
                        raise ValueError(fault.message(f" in data row {done + fault.row + 1:,}"))
                done += len(batch)
                yield from_file(batch, index)

    def _converted(
        self,
        stored: dict[int, pa.Array],
        wanted: list[tuple[str, Kind]],
        source: Source,
        finite: bool,
        checks: Sequence[Check],
    ) -> tuple[pa.RecordBatch, Iterator[Fault]]:
        """Turn cells into values, and find the rows that are to be refused."""
        at = next(at for each, at in self._files if each is source)
        values = [self._values(stored[at[name]], name, kind, source) for name, kind in wanted]
        batch = pa.record_batch(values, [name for name, _ in wanted])
        found = [
            self._faults(stored[at[name]], column, name, kind, finite)
            for (name, kind), column in zip(wanted, values, strict=True)
        ]
        return batch, itertools.chain(*found, *(check(batch) for check in checks))

    def _stored(
        self, source: Source, positions: list[int], width: int
    ) -> Generator[dict[int, pa.Array], None, None]:
        positions, rows = sorted(set(positions)), batch_rows(width)
        with blamed(source.title, self.options), closing(source.read(positions, rows)) as batches:
            for batch in batches:
                yield dict(zip(positions, batch.columns, strict=True))

    def _values(self, cells: pa.Array, name: str, kind: Kind, source: Source) -> pa.Array:
        """Give a column's values, of one type in every file."""
        types, known = self.types(name), self.categories.get(name, ())
        cells = cells.cast(min(types, key=str)) if cells.type == pa.null() else cells
        if kind is Kind.NUMBER:
            exact = any(isinstance(code, int) and abs(code) > 2**53 for code in known)
            if self._holds_dates(cells, name, source):
                return self._cells.dates(cells)
            numbers = self._cells.numbers(cells, exact=exact)
            common = pa.decimal128(38) if exact else pa.float64()
            return numbers if len(types) == 1 else numbers.cast(common, safe=False)
        if kind is Kind.BOOLEAN:
            return self._cells.booleans(cells)
        if kind is not Kind.TEXT and len(types) == 1 and types != {pa.string()}:
            is_coded = kind is Kind.STORED and is_number(cells.type)
            return self._cells.without_codes(cells) if is_coded else cells
        if kind is not Kind.VERBATIM:
            cells = self._cells.categories(cells, source.format in ("text", "json"), known)
        if kind is Kind.TEXT:
            return cells
        text = as_text([cells])[0]  # a stored dictionary may list values that no row has
        return text.dictionary_encode() if self.is_categorical(name) else text

    def _holds_dates(self, cells: pa.Array, name: str, source: Source) -> bool:
        """Go by a file's first value, so that a stray date among amounts is still refused."""
        key = source.title, name
        is_text = cells.type == pa.string() or pa.types.is_dictionary(cells.type)
        if is_text and key not in self._dated:
            present = (
                self._cells.present(cells[:1]).drop_null() or self._cells.present(cells).drop_null()
            )
            if present:
                self._dated[key] = self._cells.dates(present[:1])[0].is_valid
        return self._dated.get(key, False)

    def _faults(
        self, cells: pa.Array, values: pa.Array, name: str, kind: Kind, finite: bool
    ) -> Iterator[Fault]:
        """Find the cells that are not of their column's kind, and say what would settle it."""
        if kind in (Kind.NUMBER, Kind.BOOLEAN) and values.null_count > cells.null_count:
            text = self._cells.present(cells) if cells.type != values.type else values
            is_dated = any(self._dated.get((each.title, name)) for each in self.sources)
            for row in pc.indices_nonzero(pc.and_(text.is_valid(), values.is_null())).to_pylist():
                value = text[row].as_py()
                what = "a date such as 2024-01-31" if is_dated else kind.value
                yield Fault(
                    row,
                    f"Column {name!r} holds {value[:60]!r}",
                    f", which is not {what}. {self._cells.advice(value)}. If the column holds "
                    "categories, name it in --categorical, from the first command on.",
                )
        if finite and kind is Kind.NUMBER and (infinite := pc.is_inf(values)).true_count:
            for row in pc.indices_nonzero(infinite).to_pylist():
                yield Fault(row, f"Column {name!r} holds infinity", ". Correct or empty the cell.")


def batch_rows(width: int) -> int:
    """Give the number of rows of so many values that make a batch."""
    return min(_BATCH_ROWS, max(256, _BATCH_VALUES // width))


def from_file(batch: pa.RecordBatch, index: int) -> pa.RecordBatch:
    """Mark rows for `file_of`."""
    return batch.replace_schema_metadata({_FILE: str(index)})


def file_of(batch: pa.RecordBatch) -> int:
    """Give the place, among the inputs, of the file that some rows of a stream are from."""
    return int(batch.schema.metadata[_FILE])


def _positions(source: Source, named: Set[str]) -> dict[str, int]:
    """Give each column's position, under the spelling of its name that is asked for."""
    for name, count in Counter(source.names).items():
        if name is not None and count > 1:
            raise ValueError(
                f"{source.title}: {count} columns are named {name!r}. Rename one, or pass "
                "--no-header if the first row is data."
            )
    asked = {_bare_name(name): name for name in sorted(named - set(source.names))}
    return {
        name if name in named or not asked else asked.pop(_bare_name(name), name): j
        for j, name in enumerate(source.names)
        if name is not None
    }


def _bare_name(name: str) -> str:
    blank = re.fullmatch(r"Unnamed: (\d+)|", name)  # as pandas and Polars name a blank
    return f"column{int(blank[1] or 0) + 1}" if blank else spelling(name.strip('"'))


def _require(names: Iterable[str], available: list[str], owner: str) -> None:
    known = set(available)
    if absent := [name for name in names if name not in known]:
        folded = {name.casefold(): name for name in available}
        close = difflib.get_close_matches(absent[0].casefold(), folded, n=1, cutoff=0.8)
        raise ValueError(
            f"{owner} has no column {_terminal.listing(absent)}. "
            + (f"Did you mean {folded[close[0]]!r}? " if close else "")
            + f"Its columns are {_terminal.listing(available)}."
        )
