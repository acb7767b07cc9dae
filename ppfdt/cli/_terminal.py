"""Results on standard output; messages and progress bars on standard error. No text is markup."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

_Rows = TypeVar("_Rows", bound=Sized)

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

# The library's messages name its parameters, which are options here.
_OPTIONS = {
    "categorical_features": "--categorical",
    "bounds=": "--bounds",
    "categories=": "--categories",
    "clear=": "--clear",
    "category_epsilon": "--category-epsilon",
    "label_epsilon": "--label-epsilon",
    "max_memory_mb": "--max-memory-mb",
}
_PARAMETER = re.compile(rf"(?<!\S)({'|'.join(_OPTIONS)})(?=[., ]|(?<!=)=)")


def _escaped(text: object) -> str:
    """Spell out control characters, so that a terminal cannot obey them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def show(result: object) -> None:
    """Print a command's result."""
    print(_escaped(result))


def show_json(result: dict[str, Any]) -> None:
    """Print a command's result for a program."""
    print(json.dumps(result, indent=2, allow_nan=False))


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Quote some names, and count those past the limit."""
    quoted = list(map(repr, names))
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def quoted(word: str) -> str:
    """Spell one word of a suggested command. Windows' cmd knows only double quotes."""
    spelling = shlex.quote(word)
    return f'"{word}"' if sys.platform == "win32" and spelling != word else spelling


def say(message: str) -> None:
    """Report what was done or assumed."""
    print(_escaped(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Report a risk."""
    _report("warning: ", "yellow", message)


def error(message: str) -> None:
    """Report why the command failed."""
    _report("error: ", "bold red", message)


def _report(prefix: str, style: str, message: str) -> None:
    message = _PARAMETER.sub(lambda match: _OPTIONS[match[0]], message)
    if sys.stderr.isatty():
        _console().print(prefix, style=style, end="")
        prefix = ""
    say(prefix + message)


@cache
def _console() -> Any:
    from rich.console import Console  # slow to import, and of use only on a terminal

    return Console(stderr=True)


@contextmanager
def progress(
    batches: Iterable[_Rows], description: str, total: int | None
) -> Iterator[Iterator[_Rows]]:
    """Pass batches through, counting their rows in a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield iter(batches)
        return

    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.completed:,} rows"),
        TimeElapsedColumn(),
        console=_console(),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(description, total=total)

    def counted() -> Iterator[_Rows]:
        for batch in batches:
            yield batch
            bar.advance(task, len(batch))

    with bar:
        yield counted()


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """Show a spinner during work that has no rows to count, if standard error is a terminal."""
    with _console().status(description) if sys.stderr.isatty() else nullcontext():
        yield
