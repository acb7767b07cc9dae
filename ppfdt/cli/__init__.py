"""The ``ppfdt`` command.

Each module of `commands` checks its options and calls on `training`, `scoring` or `releasing`.
These get rows from `reading`, which gets cells from `formats`.
"""

import gc
import sys
from collections.abc import Sequence
from importlib.util import find_spec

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
        absent = [package for package in _EXTRA if not find_spec(package)]
        if absent:
            sys.exit(f'error: The command line needs {absent[0]}. Run: pip install "ppfdt[cli]"')
        if arguments is None:
            arguments = sys.argv[1:]
            _start_quickly(arguments)
        from ._app import run

        run(arguments)


class _WithoutPandas:
    """An import hook under which pandas seems not to be installed."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _start_quickly(arguments: Sequence[str]) -> None:
    """Import a command with tricks that are only safe in a process of our own."""
    gc.disable()  # what is imported will never be garbage
    import pyarrow

    from ._app import parser_for

    # On first use Arrow imports pandas, which is slow, only to ask if a list is a series.
    sys.meta_path.insert(0, _WithoutPandas)
    pyarrow.array([])
    sys.meta_path.remove(_WithoutPandas)
    parser_for(arguments)
    gc.freeze()
    gc.enable()
