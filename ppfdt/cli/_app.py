"""The list of commands, and what happens when one fails or is stopped.

The help loads every command's module. So none imports scikit-learn or an extra until it runs.
"""

import errno
import io
import os
import stat
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from glob import glob
from importlib import import_module
from typing import Annotated, Any

import typer

from ppfdt import __version__
from ppfdt._output.atomic import naming
from ppfdt.cli import _terminal
from ppfdt.cli._options import with_option_groups

COMMANDS = (
    "noise", "audit", "tradeoff", "key", "perturb", "train", "merge", "prequential", "evaluate",
    "report", "judge", "score", "show", "export", "demo",
)  # fmt: skip

_BROKEN_PIPE = 141  # what a shell reports for a program that SIGPIPE ends


class _Command(typer.core.TyperCommand):
    """A command that warns when an option of one value is given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given_options = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given_options).items():
            if count > 1 and not option.multiple:
                _terminal.warn(f"{option.opts[0]} takes one value, so only the last one counts.")
        rest = super().parse_args(ctx, args)
        if sys.platform == "win32":
            for parameter in self.params:
                if parameter.nargs == -1:  # a list of files
                    ctx.params[parameter.name] = _with_wildcards(ctx.params[parameter.name])
        return rest


def _with_wildcards(paths: Sequence[Any]) -> list[Any]:
    """Expand * and ?, which no name on Windows can hold, and which its shells leave to us."""
    expanded: list[Any] = []
    for path in paths:
        matches = sorted(glob(str(path).replace("[", "[[]")))
        expanded += map(type(path), matches or [path])  # as a str or a Path, like the pattern
    return expanded


def _print_version(wanted: bool) -> None:
    if wanted:
        print("ppfdt", __version__, flush=True)
        raise typer.Exit


def _root(
    context: typer.Context,
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Add noise to rows, and learn a decision tree from them in one pass."""
    context.call_on_close(naming("standard output")(sys.stdout.flush))


@cache
def program(names: tuple[str, ...] = COMMANDS) -> Any:
    """Build the parser of some commands. Each has a module and a function of its name."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in names:
        command = getattr(import_module(f"ppfdt.cli.commands.{name}"), name)
        app.command(cls=_Command)(with_option_groups(command))
    return typer.main.get_command(app)


def parser_for(arguments: Sequence[str]) -> Any:
    """Give the parser for these words. Loading only the command that they name starts sooner."""
    return program((arguments[0],) if arguments and arguments[0] in COMMANDS else COMMANDS)


def run(arguments: Sequence[str]) -> None:
    """Run one command. A user's mistake ends in one message and status 1."""
    _buffer_standard_output()
    if sys.platform == "win32":  # where a redirected stream would get a code page of 256 letters
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
    output = sys.stdout  # Typer replaces it when a pipe breaks
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _terminal.warn(str(message))
            parser_for(arguments)(args=arguments, prog_name="ppfdt")
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        if os.environ.get("PPFDT_TRACEBACK"):
            raise
        if _is_closed_pipe_on_windows(error):
            _drop_unwritable_output()
            sys.exit(_BROKEN_PIPE)
        _terminal.error(_describe(error))
        _drop_unwritable_output()
        sys.exit(1)
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # Typer has silenced it, with status 1
            with suppress(OSError):  # or Python would complain of what is left in it
                output.close()
            sys.exit(_BROKEN_PIPE)
        raise


def _buffer_standard_output() -> None:
    """Undo PYTHONUNBUFFERED, under which a write that is cut short is no error."""
    raw = getattr(sys.stdout, "buffer", None)
    if isinstance(raw, io.FileIO):
        buffered = io.BufferedWriter(io.FileIO(raw.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffered, sys.stdout.encoding, sys.stdout.errors)


def _drop_unwritable_output() -> None:
    """Close an output that fails. Python would try it again at exit, and give another status."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _is_closed_pipe_on_windows(error: Exception) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    if sys.platform != "win32" or not isinstance(error, OSError):
        return False
    is_of_output = error.filename in (None, "standard output")
    if error.errno != errno.EINVAL or not is_of_output:
        return False
    return stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
