"""--follow: its options, and the life of a command that works on a pipe."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from ._lines import Lines
from ._options import ReadOptions
from ._pipe import Pipe
from ._rejects import Rejects
from ._signals import handled_by
from ._writing import check_destination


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
    strict: bool = False,
) -> Iterator[Pipe]:
    """Wait for the first line. `strict` makes a JSON key that is no column an error.

    A signal ends the input, and the command exits with its status once the block is left.
    """
    lines = Lines()
    with ExitStack() as resources:
        path = following.rejects
        rejects = resources.enter_context(closing(Rejects(path))) if path else None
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
