"""Helpers for what users see: escaped text, aligned tables, warnings and an empty figure."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

# With these, matplotlib draws a user's text as it is, and not as mathematics or TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# Why a model's answers stay near the base rate: for one of counts, and for one of noisy rows.
WEAK_COUNTS_NOTE = (
    "The counts say too little: their rows are too few for their epsilon, or the features say "
    "little of the class. So the answers stay near the base rate. More rows or fewer columns would "
    "help."
)
SHORT_STREAM_NOTE = (
    "The stream is too short for its epsilon or noise, or its features say little of the class, so "
    "the answers stay near the base rate. More rows or less noise would help."
)


class Printed:
    """A base for results whose repr is their str, so that a notebook or a prompt shows that."""

    def __repr__(self) -> str:
        return str(self)


def printable(value: object) -> str:
    """Give a user's text with control characters escaped, so that a terminal cannot obey them."""
    return str(value) if str(value).isprintable() else repr(str(value))


def warn_caller(message: str) -> None:
    """Warn, and point at the line that called the library, from whatever depth."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("ppfdt."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, UserWarning, stacklevel=level)


def shortened(text: str, most: int | None) -> str:
    """Cut text to at most so many characters, the last of which is then an ellipsis."""
    return text if most is None or len(text) <= most else text[: most - 1] + "…"


def counted(count: int, one: str, many: str = "") -> str:
    """Give a number with its noun, such as "1 row" or "2,000 rows". `many` is an odd plural."""
    plural = many or f"{one}s"
    return f"{count:,} {one if count == 1 else plural}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Give a line per row, with the first column flush left and the others flush right."""
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = []
    for name, *cells in rows:
        lines.append("  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]))
    return lines


def new_figure(width: float, height: float) -> Any:
    """Make a figure that needs no display, and that pyplot does not keep alive."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError('Plotting needs matplotlib: pip install "ppfdt[plot]".') from error
    return Figure(figsize=(width, height), layout="constrained")


def table_text(rows: Sequence[Sequence[object]]) -> str:
    """Give a `table` as one text, from cells of any type, which are made `printable`."""
    return "\n".join(table([[printable(cell) for cell in row] for row in rows]))
