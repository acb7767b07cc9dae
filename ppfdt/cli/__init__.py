"""The ``ppfdt`` command."""

import gc
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import filterfalse

from ._signals import stopping_cleanly

__all__ = ["main"]

_EXTRA = ("typer", "rich", "pyarrow", "duckdb", "fsspec", "arff")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, then exit with its status.

    Parameters
    ----------
    arguments : sequence of str, default=None
        The words after ``ppfdt``. None takes them from `sys.argv`.
    """
    with stopping_cleanly():
        if arguments is None:  # the process is ours, and what it imports will never be garbage
            gc.disable()
        for package in filterfalse(find_spec, _EXTRA):
            sys.exit(f"error: The command line needs {package}. Run: pip install 'ppfdt[cli]'")
        from ._app import run

        if arguments is None:
            gc.freeze()
            gc.enable()
        run(arguments)
