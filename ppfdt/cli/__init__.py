"""The ``ppfdt`` command."""

import gc
import sys
from collections.abc import Sequence

from ._signals import stopping_cleanly

__all__ = ["main"]

_EXTRA = {"arff", "duckdb", "pyarrow", "rich", "typer"}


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
        try:
            from ._app import run
        except ModuleNotFoundError as error:
            package = str(error.name).partition(".")[0]
            if package not in _EXTRA:
                raise
            sys.exit(f"error: The command line needs {package}. Run: pip install 'ppfdt[cli]'")
        if arguments is None:
            gc.freeze()
            gc.enable()
        run(arguments)
