"""Read rows from standard input as they come, by the rules for files, and answer in kind."""

import codecs
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

import numpy as np
import pyarrow as pa

from .._output.atomic import naming
from . import _terminal
from ._columns import Columns
from ._delimited import LONGEST_LINE
from ._kinds import UNSETTLED, Kind
from ._lines import Lines
from ._options import ReadOptions
from ._reading import batch_rows
from ._records import Delimited, JsonLines, Record
from ._rejects import Rejects
from ._sources import blamed
from ._values import Check, FirstValueConverter
from ._writing import check_names, csv_lines, json_lines


class Pipe(Columns):
    """Rows that can be read once. What they give does not depend on how the lines arrived."""

    def __init__(
        self,
        lines: Lines,
        rejects: Rejects | None,
        options: ReadOptions,
        named: list[str],
        noisy: bool,
        strict: bool,
    ) -> None:
        self.last_line = 0  # of the rows that the caller has finished with
        self._rejects, self._header, self._rows = rejects, b"", list[Record]()
        self._is_blank = False
        self._is_first = True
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
        self._converter = FirstValueConverter(self)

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
            name: (kind in UNSETTLED and self._declared_kind(name, kind)) or kind
            for name, kind in kinds.items()
        }

    def blocks(self) -> Iterator[list[Record]]:
        """Give the rows that have arrived, for `batches`. An idle pipe gives empty blocks."""
        for lines in self._arriving:
            yield list(self._format.rows(lines, False))
        yield list(self._format.rows([], True))
        if not self._rows:  # one more block, so that a table of no rows still gets its header
            self._is_blank = True
            yield []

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
        source, at = self.files[0]
        positions = sorted({at[name] for name, _ in wanted})
        size = batch_rows(len(wanted) + extra_width)
        if self._is_blank:
            nothing = dict.fromkeys(positions, pa.array([], pa.string()))
            yield self._converter.convert(nothing, wanted, source, finite, ())[0]
        for start in range(0, len(block), size):
            records = block[start : start + size]
            tables = self._split([each for each in records if not each.fault], positions)
            if rows := [each for each in records if not each.fault]:
                columns = (each.combine_chunks() for each in pa.concat_tables(tables).columns)
                stored = dict(zip(positions, columns, strict=True))
                batch, faults = self._converter.convert(
                    stored, wanted, source, finite, checks, may_be_alone=self._is_first
                )
                self._is_first = False
                for fault in faults:
                    rows[fault.row].fault = rows[fault.row].fault or fault.discreet()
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

    def _reject(self, bad: list[Record]) -> None:
        for line in bad:
            if not self._rejects:
                raise ValueError(
                    f"Line {line.number:,}: {line.fault} To set such lines aside and go on, pass "
                    "--rejects FILE."
                )
            self._rejects.add(line, self._header)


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
            records.append(record := Record(number, raw, text.removeprefix("\ufeff"), fault))
            if not record.is_ended and not fault and text.strip():
                if lines.signal:
                    record.fault = "It was cut short when the command was stopped."
                elif not text.rstrip().endswith("}"):  # JSON shows its own end
                    _terminal.warn(f"Line {number:,} has no line end. Check that it is whole.")
        yield records
