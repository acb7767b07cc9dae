"""Read rows from standard input as they come, by the rules for files, and answer in kind."""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Set

import numpy as np
import pyarrow as pa

from ppfdt._input.schema import Schema
from ppfdt._output.atomic import naming
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.delimited import Delimited
from ppfdt.cli.formats.files import explaining_read_errors
from ppfdt.cli.formats.opening import open_text
from ppfdt.cli.formats.reader import Line, Rows
from ppfdt.cli.formats.standard_input import StandardInput
from ppfdt.cli.formats.text import Expected, LineBuffer, TextReader
from ppfdt.cli.formats.writing import check_names, csv_lines, json_lines
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import UNSETTLED, Kind
from ppfdt.cli.reading.rejects import Rejects
from ppfdt.cli.reading.values import Request, convert, empty_batch

_MAX_LINES = 100  # of one row, or a stray quote would hold back all that follows it


class Pipe(Columns):
    """Standard input under --follow: rows that come over time, and can be read only once."""

    is_live = True

    def __init__(
        self,
        stdin: StandardInput,
        rejects: Rejects | None,
        options: ReadOptions,
        expected: Expected,
        learnt: Schema | None,
        scans_keys: bool,
    ) -> None:
        with explaining_read_errors(stdin.title, options):
            reader = open_text(stdin, options, expected, scans_keys)
            if isinstance(reader, Delimited):
                reader.most_lines = _MAX_LINES
                _refuse_other_header(reader, expected.names)
        super().__init__([reader], options, expected.names, learnt)
        self.is_json = reader.format == "json"
        self.last_line = 0  # of the rows that the caller has finished with
        self._reader: TextReader = reader
        self._stdin = stdin
        self._rejects = rejects
        self._buffer = LineBuffer(reader)
        self._batch_lines: list[Line] = []  # of the batch that was given last
        self._settled: dict[str, Kind] = {}  # columns whose first values came late
        self._is_first = True  # no row has been converted yet
        self._is_past_head = False  # the first block has gone by, which `resolve` has surveyed

    @property
    def signal(self) -> int:
        """The signal that ended the input, or 0."""
        return self._stdin.signal

    def blocks(self) -> Iterator[str]:
        """Give the text that has arrived, for `batches`. An idle pipe gives empty blocks."""
        with explaining_read_errors(self._reader.title, self.options):
            yield from self._stdin.blocks()

    def batches(self, block: str, request: Request) -> Iterator[pa.RecordBatch]:
        """Give a block's good rows. Set the bad ones aside, or stop at the first."""
        is_last = self._stdin.has_ended
        if not block and not is_last:
            return
        position_of = self.files[0][1]
        rows = self._buffer.rows(block, is_last, request.positions(position_of))
        request = request._replace(kinds=self._settle(request.kinds, rows))
        lines = rows.lines()
        if is_last:
            for line in lines[-1:] + rows.bad[-1:]:
                self._check_end(line)
        size = request.batch_rows
        for start in range(0, len(lines), size):
            cells = rows.slice(start, size)
            yield from self._good_rows(cells, lines[start : start + size], rows.bad, request)
        self._reject(rows.bad)
        if is_last and not self._batch_lines:
            yield empty_batch(self, request)

    def _settle(self, kinds: Mapping[str, Kind], rows: Rows) -> dict[str, Kind]:
        """Go on with the surveys of the columns that the first rows have left in doubt."""
        reader, position_of = self.files[0]
        if len(rows):
            for name in self.surveys.keys() & kinds.keys():
                survey = self.surveys[name]
                if self._is_past_head and survey.may_change(reader):
                    survey.add(reader, rows.cells[position_of[name]], self.notation(reader))
                if kinds[name] in UNSETTLED and name not in self._settled and survey.has_values:
                    self._settled[name] = survey.kind()
                    self.announce_dates(survey)
        self._is_past_head = True
        return {name: self._settled.get(name, kind) for name, kind in kinds.items()}

    def _check_end(self, line: Line) -> None:
        """Refuse, or warn of, a last line that has no line end."""
        if line.is_ended:
            return
        if self.signal:
            line.fault = "was cut short when the command was stopped."
        elif not line.fault and not self.is_json:  # JSON shows its own end
            _terminal.warn(f"Line {line.number:,} has no line end. Check that it is whole.")

    def _good_rows(
        self, stored: dict[int, pa.Array], lines: list[Line], bad: list[Line], request: Request
    ) -> Iterator[pa.RecordBatch]:
        """Give the rows that may be used, and add the others to `bad`."""
        batch, faults = convert(self, 0, stored, request, may_be_alone=self._is_first)
        self._is_first = False
        for fault in faults:
            lines[fault.row].fault = lines[fault.row].fault or fault.for_log()
        bad += [line for line in lines if line.fault]
        stop_line = min(line.number for line in bad) if bad and not self._rejects else math.inf
        is_good = [not line.fault and line.number < stop_line for line in lines]
        if any(is_good):
            self._batch_lines = list(itertools.compress(lines, is_good))
            yield batch if all(is_good) else batch.filter(np.array(is_good))
            self.last_line = self._batch_lines[-1].number

    def _reject(self, bad: list[Line]) -> None:
        for line in sorted(bad, key=lambda line: line.number):
            fault = str(line.fault)
            subject = "It " if fault[0].islower() else ""
            message = f"Line {line.number:,}: {subject}{fault}"
            if self._rejects:
                self._rejects.add(line, self._reader.header, message)
            elif self.signal and not line.is_ended:  # the signal is the cause, and gives the status
                _terminal.warn(message)
            else:
                raise ValueError(
                    f"{message} To set such lines aside and go on, pass --rejects FILE."
                )

    def write(
        self, batches: Iterable[pa.RecordBatch], copied: Set[str], noisy: bool = False
    ) -> int:
        """Write rows at once, as JSON Lines or else CSV. `copied` columns keep their JSON types."""
        n_rows = 0
        for batch in batches:
            check_names(batch.schema.names)
            if self.is_json:
                typed = {
                    name: [line.content.get(name) for line in self._batch_lines] for name in copied
                }
                text = json_lines(batch, typed)
            else:
                text = csv_lines(batch, noisy, header=not n_rows)
            with naming("standard output"):
                sys.stdout.buffer.write(text)
                sys.stdout.buffer.flush()
            n_rows += len(batch)
        return n_rows


def _refuse_other_header(reader: Delimited, named: Set[str]) -> None:
    """Refuse a header with none of the names, without listing its cells: it may be a row."""
    folded = {name.casefold() for name in reader.names if name}
    if reader.header and named and folded.isdisjoint(map(str.casefold, named)):
        raise ValueError(
            f"Line {reader.lines_above:,} is neither a JSON object nor a header with "
            f"{_terminal.listing(sorted(named))}."
        )
