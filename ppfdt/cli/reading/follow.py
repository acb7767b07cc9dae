"""--follow: its options, and the life of a command that works on a pipe."""

import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from ppfdt._input.schema import Schema
from ppfdt.cli._options import ReadOptions
from ppfdt.cli._outputs import check_destination
from ppfdt.cli._signals import handled_by
from ppfdt.cli.formats.files import encoding_of, explaining_read_errors
from ppfdt.cli.formats.standard_input import StandardInput
from ppfdt.cli.formats.text import Expected
from ppfdt.cli.reading.columns import expected_input
from ppfdt.cli.reading.inputs import Inputs, open_inputs
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.reading.rejects import Rejects

_FEW_LINES = 8  # enough to outvote a typo
_MANY_LINES = 1000  # worth one more second's wait


@dataclass(frozen=True)
class FollowOptions:
    """The options of every command that can follow a pipe."""

    follow: Annotated[bool, Option("--follow", help="Work on standard input as it comes.")] = False
    rejects: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --follow, add bad lines to FILE and go on, not stop."),
    ] = None

    def check(
        self, paths: Sequence[str], output: str | Path, *others: Path | None, **needing: object
    ) -> None:
        """Refuse options that do not go together.

        `others` are more files that the command uses, and `needing` are options that need --follow.
        """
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
            check_destination(self.rejects, overwrite=True)  # it is only added to
            for path in filter(None, [output, *others]):
                if os.path.realpath(path) == os.path.realpath(self.rejects):
                    raise ValueError(f"{path} is in use, so --rejects needs another file.")

    def open(
        self,
        paths: Sequence[str],
        options: ReadOptions,
        *named: str | None,
        noisy: bool = False,
        learnt: Schema | None = None,
        patience: float = 0,
    ) -> AbstractContextManager[Inputs | Pipe]:
        """Open the files as `open_inputs` does or, with --follow, standard input as a pipe.

        After its first line, a pipe waits up to `patience` seconds for rows to judge columns by.
        """
        if not self.follow:
            return open_inputs(paths, options, *named, noisy=noisy, learnt=learnt)
        expected = expected_input(options, named, noisy, learnt)
        return _open_pipe(self.rejects, options, expected, learnt, patience)


@contextmanager
def _open_pipe(
    rejects_path: Path | None,
    options: ReadOptions,
    expected: Expected,
    learnt: Schema | None,
    patience: float,
) -> Iterator[Pipe]:
    """A signal ends the input, and the command exits with its status once the block is left."""
    with explaining_read_errors(StandardInput.title, options):
        encoding = encoding_of(options)
        if sys.platform == "win32" and sys.stdin.isatty():  # a console cannot be polled
            raise ValueError("It is a terminal. Pipe the rows in.")
    stdin = StandardInput(encoding)
    with (
        closing(Rejects(rejects_path, encoding)) if rejects_path else nullcontext() as rejects,
        handled_by(stdin.stop),
    ):
        try:
            with explaining_read_errors(stdin.title, options):
                has_text = bool(stdin.head(1, math.inf))
                if patience and len(stdin.head(_FEW_LINES, patience)) == _FEW_LINES:
                    stdin.head(_MANY_LINES, min(patience, 1))
            if has_text or not stdin.signal:
                scans_keys = patience > 0 and not expected.is_noisy
                yield Pipe(stdin, rejects, options, expected, learnt, scans_keys)
        except KeyboardInterrupt:
            stdin.signal = signal.SIGINT
        if stdin.signal:
            sys.exit(128 + stdin.signal)
