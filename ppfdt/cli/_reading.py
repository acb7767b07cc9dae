"""Stream the rows of some input files as Arrow batches, in order and in bounded memory."""

import difflib
import re
import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from .._input.checks import thread_count
from .._input.tables import as_table, numeric_matrix
from . import _sql, _terminal
from ._kinds import Kind
from ._options import ReadOptions
from ._parquet import read_as_stored
from ._sources import Source, explain, open_source

_BATCH_VALUES = 2**22
_BATCH_ROWS = 122_880  # one Parquet row group, as DuckDB writes them
_MOST_THREADS = 4  # each holds a row group or a block of text
_SAMPLE_ROWS = 10_000
_STORED_KINDS = {pa.string(): Kind.TEXT, pa.bool_(): Kind.BOOLEAN} | {
    pa.from_numpy_dtype(np.dtype(code)): Kind.NUMBER for code in "bhiqBHIQfd"
}
_READ_ERRORS = (duckdb.Error, pa.ArrowException, OSError)


@contextmanager
def open_inputs(paths: Sequence[str], options: ReadOptions) -> Iterator["Inputs"]:
    """Open files that have the same columns, in any order, as one table."""
    with (
        tempfile.TemporaryDirectory(prefix="ppfdt-") as scratch,
        _sql.connect(threads=min(thread_count(-1), _MOST_THREADS)) as connection,
    ):
        sources = [open_source(path, options, connection, Path(scratch)) for path in paths]
        yield Inputs(sources, options, connection)


class Inputs:
    """Open files, which can be read any number of times."""

    def __init__(
        self, sources: list[Source], options: ReadOptions, connection: duckdb.DuckDBPyConnection
    ) -> None:
        self.sources, self.options, self._connection = sources, options, connection
        every = list(dict.fromkeys(name for source in sources for name in source.columns))
        for option in ("drop", "categorical", "numeric"):
            _require(getattr(options, option) or (), every, f"--{option}: The input")
        self.names = [name for name in every if name not in (options.drop or ())]
        counts = [source.n_rows for source in sources if source.n_rows is not None]
        self.n_rows = sum(counts) if len(counts) == len(sources) else None

    def require(self, names: Iterable[str]) -> None:
        """Raise an error that names a column which some file lacks."""
        names = list(names)
        for source in self.sources:
            _require(names, list(source.columns), source.title)
        for name in set(names) - set(self.names):
            raise ValueError(f"Column {name!r} is needed, but --drop leaves it out.")

    def features(self, *others: str | None) -> list[str]:
        """Give the columns that are neither dropped nor among `others`, which must exist."""
        self.require(name for name in others if name is not None)
        features = [name for name in self.names if name not in others]
        if not features:
            raise ValueError("The input has no column that could be a feature.")
        return features

    def resolve(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """Replace AUTO and LENIENT by what the options, the types or the cells call for."""
        self.require(kinds)
        resolved, undecided = dict(kinds), {}
        for name, kind in kinds.items():
            if kind in (Kind.AUTO, Kind.LENIENT):
                if declared := self._declared_kind(name):
                    resolved[name] = declared
                else:
                    undecided[name] = kind
        # A sample can only prove numbers, where a later stray value stops the reading. A column
        # passes for text only after all of it is seen, since text gets no noise.
        for limit in (_SAMPLE_ROWS, None):
            for name, counts in self._census(list(undecided), limit).items():
                present, numbers, finite, alike, booleans = counts
                lenient = undecided[name] is Kind.LENIENT
                if present > numbers and not lenient and (finite or 2 * alike > present):
                    raise self._unreadable({name: Kind.NUMBER}, forced=False)
                other = Kind.BOOLEAN if booleans == present else Kind.TEXT
                resolved[name] = Kind.NUMBER if numbers == present else other
                if present and numbers == present and not lenient:
                    self._refuse_stored_digits(name)
                    del undecided[name]
        return resolved

    def _declared_kind(self, name: str) -> Kind | None:
        types = [source.types[name] for source in self.sources]
        if name in (self.options.categorical or ()):
            return Kind.TEXT
        if name in (self.options.numeric or ()) or any(map(_is_number, types)):
            return Kind.NUMBER
        if pa.bool_() in types:
            return Kind.BOOLEAN
        for stored in set(types) - {pa.string()}:
            raise ValueError(
                f"Column {name!r} has the type {stored}, which cannot be a feature. Leave it out "
                "with --drop, or read it as categories with --categorical."
            )
        return Kind.TEXT if any(source.declares_categories for source in self.sources) else None

    def _refuse_stored_digits(self, name: str) -> None:
        if not any(source.delimited for source in self.sources):
            raise ValueError(
                f"Column {name!r} is stored as text but holds numbers. Name it in --numeric if "
                "they are amounts, or in --categorical if they are codes, which get no noise."
            )

    def _census(self, names: list[str], limit: int | None) -> dict[str, np.ndarray]:
        """Count, per text column, its values, numbers, finite ones, look-alikes and booleans."""
        if not names:
            return {}
        totals = np.zeros((len(names), 5), np.int64)
        for source in self.sources:
            counts = []
            for cell in (source.columns[name] for name in names):
                present = _sql.is_present(cell, self.options)
                number = _sql.try_number(cell, self.options)
                alike = f"regexp_full_match(trim({cell}), {_sql.literal(_sql.NUMBER_LIKE)})"
                boolean = f"lower(trim({cell})) IN ('true', 'false')"
                tests = (present, f"NOT isnan({number})", f"isfinite({number})", alike, boolean)
                counts += [f"count(nullif({test}, false))" for test in tests]
            rows = source.relation if limit is None else f"(FROM {source.relation} LIMIT {limit})"
            found = self._fetch(source, f"SELECT {', '.join(counts)} FROM {rows}")
            totals += np.reshape(found, totals.shape)
        return dict(zip(names, totals, strict=True))

    @contextmanager
    def stream(
        self,
        kinds: Mapping[str, Kind],
        description: str,
        *,
        copies: Sequence[str] = (),
        extra_width: int = 0,
        coded: bool = False,
    ) -> Iterator[Iterator[pa.RecordBatch]]:
        """Give the columns in `kinds`, then `copies` as typed, in batches under a progress bar.

        With no rows there is one empty batch. `extra_width` counts the values that the caller
        will make for each row, so that those fit in memory too. With `coded`, text may come as
        dictionaries, whose values may repeat or be null.
        """
        kinds = self.resolve(kinds)
        width = len(kinds) + len(copies) + extra_width
        rows = min(_BATCH_ROWS, max(256, _BATCH_VALUES // width))
        if coded and self._needs_no_sql(kinds, copies):
            reader = self._stored_batches(kinds, copies, rows)
        else:
            reader = self._batches(self.sources, kinds, copies, rows)
        with (
            closing(reader) as batches,
            _terminal.progress(batches, description, self.n_rows) as counted,
        ):
            try:
                yield counted
            except ValueError as error:
                if "holds infinity" in str(error):  # the library counts rows within a batch
                    self._locate_infinity(kinds, rows)
                raise

    def _batches(
        self, sources: list[Source], kinds: Mapping[str, Kind], copies: Sequence[str], rows: int
    ) -> Generator[pa.RecordBatch, None, None]:
        columns = [*kinds.items(), *((name, Kind.VERBATIM) for name in copies)]
        names, empty = [name for name, _ in columns], True
        for source in sources:
            values = [self._value(source, name, kind) for name, kind in columns]
            with self._reading(source, kinds) as cursor:
                query = cursor.sql(f"SELECT {_select(values)} FROM {source.relation}")
                with query.to_arrow_reader(rows) as reader:
                    for batch in reader:
                        empty = False
                        yield batch.rename_columns(names)
                    schema = reader.schema
        if empty:
            yield pa.RecordBatch.from_pylist([], schema).rename_columns(names)

    def _needs_no_sql(self, kinds: Mapping[str, Kind], copies: Sequence[str]) -> bool:
        """Say whether all the input is Parquet whose columns are stored as they are wanted."""
        first = self.sources[0]
        if not all(
            each.parquet and each.n_rows and each.types == first.types for each in self.sources
        ):
            return False
        if _numbers_among(self.options.missing or ()) or set(kinds) & set(copies):
            return False
        stored = {name: _STORED_KINDS.get(first.types[name]) for name in (*kinds, *copies)}
        return all(stored.values()) and all(stored[name] is kind for name, kind in kinds.items())

    def _stored_batches(
        self, kinds: Mapping[str, Kind], copies: Sequence[str], rows: int
    ) -> Generator[pa.RecordBatch, None, None]:
        coded = [name for name, kind in kinds.items() if kind is Kind.TEXT]
        for source in self.sources:
            assert source.parquet
            with self._reading(source, kinds):
                yield from read_as_stored(
                    source.parquet, [*kinds, *copies], coded, rows, self.options
                )

    def _locate_infinity(self, kinds: Mapping[str, Kind], rows: int) -> None:
        numbers = {name: kind for name, kind in kinds.items() if kind is Kind.NUMBER}
        for source in self.sources:
            done = 0
            for batch in self._batches([source], numbers, (), rows):
                for row, j in np.argwhere(np.isinf(numeric_matrix(as_table(batch))))[:1]:
                    raise ValueError(
                        f"{source.title}: Column {list(numbers)[j]!r} holds infinity in data row "
                        f"{done + row + 1:,}. Correct it, or leave the cell empty."
                    ) from None
                done += len(batch)

    def _value(self, source: Source, name: str, kind: Kind) -> str:
        """Give the SQL for a column's values, of one type in every file."""
        cell, stored = source.columns[name], source.types[name]
        uniform = all(other.types[name] == stored for other in self.sources)
        if kind is Kind.NUMBER and _is_number(stored):
            if gaps := _numbers_among(self.options.missing or ()):
                cell = f"CASE WHEN {cell} NOT IN ({', '.join(gaps)}) THEN {cell} END"
            return cell if uniform and not pa.types.is_decimal(stored) else f"({cell})::DOUBLE"
        if kind in (Kind.STORED, Kind.VERBATIM) and uniform and stored != pa.string():
            return cell
        text, settled = _text(source, name), self.options.decimal or self.options.thousands
        if kind is Kind.NUMBER and name in source.maybe_grouped and not settled:
            raise ValueError(
                f"{source.title}: In column {name!r}, a point always has three digits after it. "
                "Pass --thousands . if 1.234 means 1234, or else --decimal ."
            )
        if kind in (Kind.NUMBER, Kind.BOOLEAN):
            return _sql.strict(self._attempt(text, kind), text, self.options)
        if source.delimited:
            text = _sql.restored(text)
        return text if kind is Kind.VERBATIM else _sql.category(text, self.options)

    def _attempt(self, text: str, kind: Kind) -> str:
        if kind is Kind.NUMBER:
            return _sql.try_number(text, self.options)
        return f"TRY_CAST(trim({text}) AS BOOLEAN)"

    def _fetch(self, source: Source, query: str) -> Any:
        with self._reading(source, {}) as cursor:
            return next(iter(cursor.execute(query).fetchall()), None)

    @contextmanager
    def _reading(
        self, source: Source, kinds: Mapping[str, Kind]
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        """Give a pass its own cursor, so that passes can overlap, and explain its errors."""
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(_sql.SESSION_SETTINGS)
                yield cursor
        except _READ_ERRORS as error:
            if _sql.BAD_VALUE in str(error):
                raise self._unreadable(kinds, forced=True) from None
            raise ValueError(f"{source.title}: {explain(error, self.options)}") from None

    def _unreadable(self, kinds: Mapping[str, Kind], *, forced: bool) -> ValueError:
        """Find the first value that is not of its column's kind, and say what would settle it."""
        for source in self.sources:
            names, bad = [], []
            for name, kind in kinds.items():
                if kind is Kind.BOOLEAN or (
                    kind is Kind.NUMBER and not _is_number(source.types[name])
                ):
                    text = _text(source, name)
                    failed = f"{self._attempt(text, kind)} IS NULL"
                    names.append(name)
                    bad.append(
                        f"CASE WHEN {failed} AND {_sql.is_present(text, self.options)} "
                        f"THEN {text} END"
                    )
            numbered = f"(SELECT row_number() OVER () AS n, * FROM {source.relation})"
            found = bad and self._fetch(
                source,
                f"SELECT n, {_select(bad)} FROM {numbered} "
                f"WHERE coalesce({', '.join(bad)}) IS NOT NULL LIMIT 1",
            )
            if found:
                name, value = next(
                    p for p in zip(names, found[1:], strict=True) if p[1] is not None
                )
                return ValueError(
                    f"{source.title}: Column {name!r} holds {value[:60]!r} in data row "
                    f"{found[0]:,}, which is not {kinds[name].value}. {_advice(value, forced)}"
                )
        return ValueError("The input changed while it was being read.")


def _advice(value: str, forced: bool) -> str:
    if re.fullmatch(r"[-+]?[0-9][0-9.,'\s]*", value.strip()):
        advice = (
            "For decimal commas pass --decimal , and for grouped digits pass the mark between "
            "the groups, as in --thousands ,"
        )
    elif re.fullmatch(_sql.NUMBER_LIKE, value.strip()):
        advice = "Write numbers with no unit, currency or special sign"
    else:
        advice = "Correct it, or pass it to --missing if it marks a gap"
    if forced:
        return advice + " (a column of categories must be named in --categorical from the start)."
    return advice + " (or, if the column holds categories, name it in --categorical)."


def _text(source: Source, name: str) -> str:
    cell, stored = source.columns[name], source.types[name]
    if pa.types.is_floating(stored):  # whole numbers with gaps are often stored so
        return rf"regexp_replace(nullif({cell}, 'NaN')::VARCHAR, '\.0$', '')"
    return f"{cell}::VARCHAR"


def _select(values: list[str]) -> str:
    return ", ".join(f"{value} AS v{j}" for j, value in enumerate(values))


def _is_number(stored: pa.DataType) -> bool:
    types = pa.types
    return types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored)


def _numbers_among(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text)]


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
