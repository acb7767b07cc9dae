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
        for package in filterfalse(find_spec, _EXTRA):
            sys.exit(f"error: The command line needs {package}. Run: pip install 'ppfdt[cli]'")
        if arguments is None:
            arguments = sys.argv[1:]
            _start_quickly(arguments)
        from ._app import run

        run(arguments)


class _WithoutPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _start_quickly(arguments: Sequence[str]) -> None:
    """Load a command into a process that is ours alone."""
    gc.disable()  # what is imported will never be garbage
    import pyarrow

    from ._app import prepared

    # On first use Arrow imports pandas, which is slow, only to ask if a list is a series.
    sys.meta_path.insert(0, _WithoutPandas)
    pyarrow.array([])
    sys.meta_path.remove(_WithoutPandas)
    prepared(arguments)
    gc.freeze()
    gc.enable()
