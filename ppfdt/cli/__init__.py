"""The ``ppfdt`` command."""

import atexit
import gc
import sys
from collections.abc import Sequence

__all__ = ["main"]

_EXTRA = {"duckdb", "pyarrow", "rich", "typer"}


class _NoPandas:
    """Hides pandas. No command uses it, but Arrow and DuckDB spend 0.3 s on it if it is there."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The ppfdt command runs without pandas.", name=name)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, then exit with its status.

    Parameters
    ----------
    arguments : sequence of str, default=None
        The words after ``ppfdt``. None takes them from `sys.argv`.
    """
    if arguments is None:  # the process is ours
        sys.meta_path.insert(0, _NoPandas)
        atexit.register(gc.freeze)  # no last collection of every module
    try:
        from ._app import run
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _EXTRA:
            raise
        sys.exit(f"error: The command line needs {package}. Run: pip install 'ppfdt[cli]'")
    run(arguments)
