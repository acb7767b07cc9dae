"""--follow: its options, and the life of a command that works on a pipe."""

import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from ppfdt._input.schema import Schema
from ppfdt.cli._options import ReadOptions
from ppfdt.cli._outputs import check_destination
from ppfdt.cli._signals import handled_by
from ppfdt.cli.formats.files import blamed, encoding_of
from ppfdt.cli.formats.standard_input import StandardInput
from ppfdt.cli.reading.columns import expecting
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.reading.rejects import Rejects

_FEW_LINES, _MANY_LINES = 8, 1000  # that outvote a typo, and that are worth a second's wait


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
            check_destination(self.rejects, overwrite=True)  # it is only added to
            for path in filter(None, [output, *others]):
                if os.path.realpath(path) == os.path.realpath(self.rejects):
                    raise ValueError(f"{path} is in use, so --rejects needs another file.")


@contextmanager
def open_pipe(
    following: FollowOptions,
    options: ReadOptions,
    *named: str | None,
    noisy: bool = False,
    learnt: Schema | None = None,
    patience: float = 0,
) -> Iterator[Pipe]:
    """Wait for the first line, and for up to `patience` seconds more for rows to judge columns by.

    A signal ends the input, and the command exits with its status once the block is left.
    """
    with blamed(StandardInput.title, options):
        encoding = encoding_of(options)
    arrivals, expected = StandardInput(encoding), expecting(options, named, noisy, learnt)
    with ExitStack() as resources:
        path = following.rejects
        rejects = resources.enter_context(closing(Rejects(path, encoding))) if path else None
        resources.enter_context(handled_by(arrivals.stop))
        try:
            with blamed(arrivals.title, options):
                has_text = bool(arrivals.head(1, math.inf))
                if patience and len(arrivals.head(_FEW_LINES, patience)) == _FEW_LINES:
                    arrivals.head(_MANY_LINES, min(patience, 1))
            if has_text or not arrivals.signal:
                yield Pipe(
                    arrivals, rejects, options, expected, learnt, bool(patience) and not noisy
                )
        except KeyboardInterrupt:
            arrivals.signal = signal.SIGINT
        if arrivals.signal:
            sys.exit(128 + arrivals.signal)
