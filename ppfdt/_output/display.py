"""What every report needs to show itself: harmless text, aligned tables and an empty figure."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

# With these, matplotlib draws a user's text as it is, and not as mathematics or TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
TOO_FEW = (
    "The counts say too little: their rows are too few for their epsilon, or the features say "
    "little of the class. So the answers stay near the base rate. More rows or fewer columns would "
    "help."
)
TOO_SHORT = (
    "The stream is too short for its epsilon or noise, or its features say little of the class, so "
    "the answers stay near the base rate. More rows or less noise would help."
)


class Printed:
    """A result that shows its table as a notebook cell's last line, and at Python's prompt."""

    def __repr__(self) -> str:
        return str(self)


def printable(value: object) -> str:
    """Give a user's text with control characters escaped, so that a terminal cannot obey them."""
    return str(value) if str(value).isprintable() else repr(str(value))


def warn_caller(message: str) -> None:
    """Warn, and point at the line that called the library, from whatever depth."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ppfdt."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def shortened(text: str, most: int | None) -> str:
    return text if most is None or len(text) <= most else text[: most - 1] + "…"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Give a line per row, with the first column flush left and the others flush right."""
    first, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]


def new_figure(width: float, height: float) -> Any:
    """Make a figure that needs no display, and that pyplot does not keep alive."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError('Plotting needs matplotlib: pip install "ppfdt[plot]".') from error
    return Figure(figsize=(width, height), layout="constrained")


def table_text(rows: Sequence[Sequence[object]]) -> str:
    """Align a column of names to the left, and the others to the right."""
    return "\n".join(table([[printable(cell) for cell in row] for row in rows]))
