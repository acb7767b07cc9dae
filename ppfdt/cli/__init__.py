"""The ``ppfdt`` command."""

import atexit
import gc
import sys
from collections.abc import Sequence

__all__ = ["main"]

_EXTRA = {"duckdb", "pyarrow", "rich", "typer"}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, then exit with its status.

    Parameters
    ----------
    arguments : sequence of str, default=None
        The words after ``ppfdt``. None takes them from `sys.argv`.
    """
    if arguments is None and sys.argv[1:2] == ["score"]:
        _hurry()
    try:
        from ._app import run
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _EXTRA:
            raise
        sys.exit(f"error: The command line needs {package}. Run: pip install 'ppfdt[cli]'")
    run(arguments)


def _hurry() -> None:
    """Cut fixed costs that rival scoring 10 million rows. The process must be ours alone."""
    sys.meta_path.insert(0, _NoPandas)
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # spares the last collection of every module


class _NoPandas:
    """Hides pandas, which Arrow would import only to ask whether its input is a frame."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("Scoring runs without pandas.", name=name)
