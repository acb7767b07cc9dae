"""--follow: read rows from standard input as they come, by the rules for files."""

import codecs
import itertools
import math
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typer import Option

from .._output.atomic import naming
from . import _terminal
from ._census import Census
from ._delimited import LONGEST_LINE
from ._kinds import Kind
from ._lines import Lines
from ._options import ReadOptions
from ._reading import Check, Fault, Inputs, batch_rows
from ._records import Delimited, JsonLines, Record
from ._signals import handled_by
from ._sources import Source, blamed
from ._writing import check_destination, check_names, csv_lines, json_lines

_UNSETTLED = (Kind.AUTO, Kind.LENIENT)


@dataclass(frozen=True)
class FollowOptions:
    """The options of every command that can follow a pipe."""

    follow: Annotated[
        bool, Option("--follow", help="Work on standard input, CSV or JSON Lines, as it comes.")
    ] = False
    rejects: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --follow, add bad lines to FILE and go on, not stop."),
    ] = None

    def check(
        self, paths: Sequence[str], output: str | Path, *others: Path | None, **needing: object
    ) -> None:
        """Refuse what does not go together. `needing` are the options that need --follow."""
        for name, value in {"rejects": self.rejects, **needing}.items():
            if value is not None and value is not False and not self.follow:
                raise ValueError(f"--{name.replace('_', '-')} goes with --follow.")
        if self.follow and list(paths) != ["-"]:
            raise ValueError("--follow reads standard input alone. Give - as the only input.")
        if self.follow and isinstance(output, str) and output != "-":
            raise ValueError(
                "--follow writes rows as they come, and a file is only written whole. Give -o -, "
                "and redirect it."
            )
        if self.rejects:
            check_destination(self.rejects)
            for path in filter(None, [output, *others]):
                if os.path.realpath(path) == os.path.realpath(self.rejects):
                    raise ValueError(f"{path} is in use, so --rejects needs another file.")


@contextmanager
def open_pipe(
    following: FollowOptions,
    options: ReadOptions,
    *named: str | None,
    noisy: bool = False,
    strict: bool = False,
) -> Iterator["Pipe"]:
    """Wait for the first line. `strict` makes a JSON key that is no column an error.

    A signal ends the input, and the command exits with its status once the block is left.
    """
    lines = Lines()
    with ExitStack() as resources:
        rejects = following.rejects and resources.enter_context(_open_rejects(following.rejects))
        resources.enter_context(handled_by(lines.stop))
        try:
            yield Pipe(lines, rejects, options, [n for n in named if n is not None], noisy, strict)
        except EOFError:
            if not lines.signal:
                raise ValueError("standard input: It holds no table.") from None
        except KeyboardInterrupt:
            lines.signal = signal.SIGINT
    if lines.signal:
        sys.exit(128 + lines.signal)


def _open_rejects(path: Path) -> IO[bytes]:
    """The lines may be original rows, so a new file is private and no output will do."""
    for stream in (sys.stdin, sys.stdout):
        if path.exists() and not path.is_char_device():
            with suppress(OSError):  # a stream may have no descriptor
                if os.path.samestat(path.stat(), os.fstat(stream.fileno())):
                    raise ValueError(f"--rejects cannot be the input or the output: {path}")
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


class Pipe(Inputs):
    """Rows that can be read once. What they give does not depend on how the lines arrived."""

    def __init__(
        self,
        lines: Lines,
        rejects: IO[bytes] | None,
        options: ReadOptions,
        named: list[str],
        noisy: bool,
        strict: bool,
    ) -> None:
        self.last_line = self.n_rejected = self._last_rejected = 0
        self._rejects, self._header, self._rows = rejects, b"", list[Record]()
        self._settled: dict[str, Kind] = {}
        self._lines, self._arriving = lines, _decoded(lines, options)
        head = self._next_filled(options.skip or 0)
        self.is_json = head[0].content.lstrip().startswith("{")
        self._format: Delimited | JsonLines
        if self.is_json:
            head = self._from_first_object(head)
            if absent := _terminal.listing(
                dict.fromkeys(n for n in named if n not in head[0].content)
            ):
                _terminal.warn(f"The first row has no {absent}. An absent key counts as missing.")
            listed = [options.drop or (), options.categorical or (), options.numeric or ()]
            self._format = JsonLines(head[0], [*named, *itertools.chain(*listed)], strict)
        else:
            with blamed("standard input", options):
                if head[0].fault:
                    raise ValueError(f"Line {head[0].number:,}: {head[0].fault}")
                self._format = Delimited(head[0], options, set(named), noisy)
            self._header, head = self._format.header, head[bool(self._format.header) :]
        self._arriving = itertools.chain([head], self._arriving)
        super().__init__([self._format.source], options, set(named))

    @property
    def signal(self) -> int:
        """The signal that ended the input, or 0."""
        return self._lines.signal

    def _next_filled(self, skip: int = 0) -> list[Record]:
        """Wait for a block, and give it from its first line that is not blank or skipped."""
        for block in self._arriving:
            for at, line in enumerate(block):
                if line.number > skip and (line.fault or line.content.strip()):
                    return block[at:]
        raise EOFError

    def _from_first_object(self, lines: list[Record]) -> list[Record]:
        while True:
            rows = list(JsonLines.rows(lines, False))
            bad = list(itertools.takewhile(lambda row: row.fault, rows))
            self._reject(bad)
            if len(bad) < len(rows):
                return rows[len(bad) :]
            lines = self._next_filled()

    def resolve(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """What the options leave open is settled by each column's first value, when it comes."""
        self.require(kinds)
        return {
            name: (kind in _UNSETTLED and self._declared_kind(name, kind)) or kind
            for name, kind in kinds.items()
        }

    def blocks(self) -> Iterator[list[Record]]:
        """Give the rows that have arrived, for `batches`. An idle pipe gives empty blocks."""
        for lines in self._arriving:
            yield list(self._format.rows(lines, False))
        yield list(self._format.rows([], True))
        if self.n_rejected and self._rejects:
            _terminal.warn(f"Bad lines set aside in {self._rejects.name}: {self.n_rejected:,}.")

    def batches(
        self,
        block: list[Record],
        kinds: Mapping[str, Kind],
        *,
        copies: Sequence[str] = (),
        extra_width: int = 0,
        finite: bool = True,
        checks: Sequence[Check] = (),
    ) -> Iterator[pa.RecordBatch]:
        """Give a block's good rows as `stream` would. Set the bad aside, or stop at the first."""
        wanted = [*kinds.items(), *((name, Kind.VERBATIM) for name in copies)]
        source, at = self._files[0]
        positions = sorted({at[name] for name, _ in wanted})
        size = batch_rows(len(wanted) + extra_width)
        for start in range(0, len(block), size):
            records = block[start : start + size]
            tables = self._split([each for each in records if not each.fault], positions)
            if rows := [each for each in records if not each.fault]:
                columns = (each.combine_chunks() for each in pa.concat_tables(tables).columns)
                stored = dict(zip(positions, columns, strict=True))
                batch, faults = self._converted(stored, wanted, source, finite, checks)
                for fault in faults:
                    rows[fault.row].fault = rows[fault.row].fault or fault.message()
            bad = [each for each in records if each.fault]
            end = bad[0].number if bad and not self._rejects else math.inf
            if self._rejects:
                self._reject(bad)
            good = [not each.fault and each.number < end for each in rows]
            if any(good):
                self._rows = list(itertools.compress(rows, good))
                yield batch if all(good) else batch.filter(np.array(good))
                self.last_line = self._rows[-1].number
            if not self._rejects:
                self._reject(bad)

    def write(
        self, batches: Iterable[pa.RecordBatch], copied: Set[str], noisy: bool = False
    ) -> int:
        """Write rows at once, in the input's format. `copied` columns keep their JSON types."""
        n_rows = 0
        for batch in batches:
            check_names(batch.schema.names)
            if self.is_json:
                typed = {name: [row.content.get(name) for row in self._rows] for name in copied}
                text = json_lines(batch, typed)
            else:
                text = csv_lines(batch, noisy, header=not n_rows)
            with naming("standard output"):
                sys.stdout.buffer.write(text)
                sys.stdout.buffer.flush()
            n_rows += len(batch)
        return n_rows

    def _split(self, rows: list[Record], positions: list[int]) -> list[pa.Table]:
        """Give the rows' cells. A parser fails as a whole, so halving finds the rows to blame."""
        try:
            return [self._format.cells(rows, positions)] if rows else []
        except ValueError as error:
            if not (half := len(rows) // 2):
                is_text = not isinstance(error, UnicodeError)
                rows[0].fault = str(error) if is_text else "It holds half a surrogate pair."
                return []
        return self._split(rows[:half], positions) + self._split(rows[half:], positions)

    def _values(self, cells: pa.Array, name: str, kind: Kind, source: Source) -> pa.Array:
        if kind in _UNSETTLED and name not in self._settled:
            present = self._cells.present(cells)
            if (first := pc.index(present.is_valid(), True).as_py()) < 0:
                return pa.nulls(len(cells))
            census = Census(lenient=kind is Kind.LENIENT, dates=kind is Kind.AUTO)
            census.add(cells.slice(first, 1), self._cells)
            self._settled[name] = census.kind
            if census.kind is not Kind.NUMBER:
                _terminal.say(f"By its first value, column {name!r} holds categories.")
            cells = pa.concat_arrays([pa.nulls(first, cells.type), cells.slice(first)])
        kind = self._settled[name] if kind in _UNSETTLED else kind
        return super()._values(cells, name, kind, source)

    def _faults(
        self, cells: pa.Array, values: pa.Array, name: str, kind: Kind, finite: bool
    ) -> Iterator[Fault]:
        settled = self._settled.get(name, kind) if kind in _UNSETTLED else kind
        yield from super()._faults(cells, values, name, settled, finite)
        if kind is Kind.AUTO and settled is Kind.TEXT:  # as in a file, a typo may be to blame
            numbers = pc.is_finite(self._cells.numbers(values.dictionary)).take(values.indices)
            for row in pc.indices_nonzero(numbers).to_pylist():
                why = ", but began with text. If it holds categories, name it in --categorical."
                yield Fault(row, f"Column {name!r} holds a number", why)

    def _reject(self, bad: list[Record]) -> None:
        for line in bad:
            message = f"Line {line.number:,}: {line.fault}"
            if not self._rejects:
                raise ValueError(f"{message} To set such lines aside and go on, pass --rejects.")
            is_new = line.number != self._last_rejected
            with naming(self._rejects.name):
                if is_new and not os.fstat(self._rejects.fileno()).st_size:
                    self._rejects.write(self._header)  # so that the file can be mended and fed in
                self._rejects.write(line.raw)
                self._rejects.flush()
            if is_new:
                _terminal.warn(message)
                self.n_rejected, self._last_rejected = self.n_rejected + 1, line.number


def _decoded(lines: Lines, options: ReadOptions) -> Iterator[list[Record]]:
    """Decode each line apart, so that bad bytes spoil only their own."""
    with blamed("standard input", options):
        encoding = codecs.lookup(options.encoding or "utf-8").name.removesuffix("-sig")
        if "\n".encode(encoding) != b"\n":
            raise ValueError(
                f"--follow cannot find line ends in {encoding}. Convert it with iconv."
            )
    overlong = 0
    for block in lines:
        records = []
        for number, raw in block:
            text, fault = "", None
            if len(raw) > LONGEST_LINE or number == overlong:
                overlong, fault = number, "It is longer than 8 MB."
            else:
                try:
                    text = raw.decode(encoding)
                except UnicodeError:
                    text = raw.decode(encoding, "replace")
                    fault = f"It is not {options.encoding or 'UTF-8'} text. See --encoding."
            records.append(Record(number, raw, text.removeprefix("\ufeff"), fault))
        yield records
