"""Read rows from standard input as they come, by the rules for files, and answer in kind."""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

import numpy as np
import pyarrow as pa

from ppfdt._input.schema import Schema
from ppfdt._output.atomic import naming
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.delimited import Delimited
from ppfdt.cli.formats.files import blamed
from ppfdt.cli.formats.opening import open_text
from ppfdt.cli.formats.reader import Line, Rows
from ppfdt.cli.formats.standard_input import StandardInput
from ppfdt.cli.formats.text import Expected, Splitter, TextReader
from ppfdt.cli.formats.writing import check_names, csv_lines, json_lines
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.inputs import blank_batch
from ppfdt.cli.reading.kinds import UNSETTLED, Kind
from ppfdt.cli.reading.rejects import Rejects
from ppfdt.cli.reading.values import Check, Request, convert

_MOST_LINES = 100  # of one row, or a stray quote would hold back all that follows it


class Pipe(Columns):
    """Rows that can be read once."""

    may_grow = True

    def __init__(
        self,
        arrivals: StandardInput,
        rejects: Rejects | None,
        options: ReadOptions,
        expected: Expected,
        learnt: Schema | None,
        surveys_keys: bool,
    ) -> None:
        with blamed(arrivals.title, options):
            source = open_text(arrivals, options, expected, surveys_keys)
            if isinstance(source, Delimited):
                source.most_lines = _MOST_LINES
                _refuse_other_header(source, expected.names)
        super().__init__([source], options, expected.names, learnt)
        self.is_json = source.format == "json"
        self.last_line = 0  # of the rows that the caller has finished with
        self._source: TextReader = source
        self._arrivals, self._rejects, self._splitter = arrivals, rejects, Splitter(source)
        self._lines: list[Line] = []  # of the batch that was given last
        self._settled: dict[str, Kind] = {}  # columns whose first values came late
        self._is_first = True
        self._has_head = False

    @property
    def signal(self) -> int:
        """The signal that ended the input, or 0."""
        return self._arrivals.signal

    def blocks(self) -> Iterator[str]:
        """Give the text that has arrived, for `batches`. An idle pipe gives empty blocks."""
        with blamed(self._source.title, self.options):
            yield from self._arrivals.blocks()

    def batches(
        self,
        block: str,
        kinds: Mapping[str, Kind],
        *,
        copies: Sequence[str] = (),
        extra_width: int = 0,
        finite: bool = True,
        checks: Sequence[Check] = (),
    ) -> Iterator[pa.RecordBatch]:
        """Give a block's good rows as `stream` would. Set the bad aside, or stop at the first."""
        is_last, at = self._arrivals.has_ended, self.files[0][1]
        if not block and not is_last:
            return
        rows = self._splitter.rows(block, is_last, sorted({at[name] for name in (*kinds, *copies)}))
        wanted = [*self._settle(kinds, rows).items(), *((name, Kind.VERBATIM) for name in copies)]
        request = Request(wanted, finite, checks, extra_width)
        lines, size = rows.lines(), request.batch_rows
        for line in lines[-1:] + rows.bad[-1:] if is_last else ():
            self._check_end(line)
        for start in range(0, len(lines), size):
            stored = {j: cells.slice(start, size) for j, cells in rows.cells.items()}
            yield from self._good_rows(stored, lines[start : start + size], rows.bad, request)
        self._reject(rows.bad)
        if is_last and not self._lines:
            yield blank_batch(self, request)

    def _settle(self, kinds: Mapping[str, Kind], rows: Rows) -> dict[str, Kind]:
        """Go on with the surveys of the columns that the first rows have left in doubt."""
        source, at = self.files[0]
        is_new, self._has_head = self._has_head, True  # the surveys have seen the head already
        for name in self.surveys.keys() & kinds.keys() if len(rows) else ():
            survey = self.surveys[name]
            if is_new and survey.may_change(source):
                survey.add(source, rows.cells[at[name]], self.notation(source))
            if kinds[name] in UNSETTLED and name not in self._settled and survey.has_values:
                self._settled[name] = survey.kind()
                self.announce(survey)
        return {name: self._settled.get(name, kind) for name, kind in kinds.items()}

    def _check_end(self, line: Line) -> None:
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
            lines[fault.row].fault = lines[fault.row].fault or fault.discreet()
        bad += [line for line in lines if line.fault]
        end = math.inf if self._rejects else min((line.number for line in bad), default=math.inf)
        is_good = [not line.fault and line.number < end for line in lines]
        if any(is_good):
            self._lines = list(itertools.compress(lines, is_good))
            yield batch if all(is_good) else batch.filter(np.array(is_good))
            self.last_line = self._lines[-1].number

    def _reject(self, bad: list[Line]) -> None:
        for line in sorted(bad, key=lambda line: line.number):
            fault = str(line.fault)
            message = f"Line {line.number:,}: {'It ' * fault[0].islower()}{fault}"
            if self._rejects:
                self._rejects.add(line, self._source.header, message)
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
                typed = {name: [line.content.get(name) for line in self._lines] for name in copied}
                text = json_lines(batch, typed)
            else:
                text = csv_lines(batch, noisy, header=not n_rows)
            with naming("standard output"):
                sys.stdout.buffer.write(text)
                sys.stdout.buffer.flush()
            n_rows += len(batch)
        return n_rows


def _refuse_other_header(source: Delimited, named: Set[str]) -> None:
    """A message that listed such a line's cells as columns might give a row away."""
    folded = {name.casefold() for name in source.names if name}
    if source.header and named and folded.isdisjoint(map(str.casefold, named)):
        raise ValueError(
            f"Line {source.lines_above:,} is neither a JSON object nor a header with "
            f"{_terminal.listing(sorted(named))}."
        )
