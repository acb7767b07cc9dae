"""Messages and progress bars. All go to standard error, and none reads its text as markup."""

import re
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

_Rows = TypeVar("_Rows", bound=Sized)

_console = Console(stderr=True, soft_wrap=True)
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

# The library's messages name its parameters, which are options here.
_OPTIONS = {
    "categorical_features": "--categorical",
    "bounds=": "--bounds",
    "categories=": "--categories",
}
_PARAMETER = re.compile(rf"(?<= )({'|'.join(_OPTIONS)})(?=[.,])")


def plain(text: object) -> Text:
    """Make text safe to hand to Rich: no markup, and control characters spelt out."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text)))


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Quote some names, and count those past the limit."""
    quoted = list(map(repr, names))
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def say(message: str) -> None:
    """Report what was done or assumed."""
    _console.print(plain(message))


def warn(message: str) -> None:
    """Report a risk."""
    _report("warning: ", "yellow", message)


def error(message: str) -> None:
    """Report why the command failed."""
    _report("error: ", "bold red", message)


def _report(prefix: str, style: str, message: str) -> None:
    message = _PARAMETER.sub(lambda match: _OPTIONS[match[0]], message)
    _console.print(Text.assemble((prefix, style), plain(message)))


@contextmanager
def progress(
    batches: Iterable[_Rows], description: str, total: int | None
) -> Iterator[Iterator[_Rows]]:
    """Pass batches through, counting their rows in a bar if standard error is a terminal."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.completed:,} rows"),
        TimeElapsedColumn(),
        console=_console,
        transient=True,
        redirect_stdout=False,
        disable=not _console.is_terminal,
    )
    task = bar.add_task(description, total=total)

    def counted() -> Iterator[_Rows]:
        for batch in batches:
            yield batch
            bar.advance(task, len(batch))

    with bar:
        yield counted()
