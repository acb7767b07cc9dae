"""Checks on the values of encoded rows."""

import inspect
import warnings

import numpy as np

from ppfdt._rows import has_infinity
from ppfdt._schema import Schema
from ppfdt.noise._columns import ColumnNoise

KURTOSIS = {"gaussian": 3.0, "uniform": 3.0, "laplace": 6.0}  # at most, whatever the originals add
FEWEST_VALUES = 32
STANDARD_ERRORS = 6


def refuse_infinity(rows: np.ndarray, schema: Schema, first_row: int = 0) -> None:
    if not has_infinity(rows):
        return
    start = next(at for at in range(0, len(rows), 4096) if has_infinity(rows[at : at + 4096]))
    row, column = np.argwhere(np.isinf(rows[start : start + 4096]))[0].tolist()
    raise ValueError(
        f"X holds infinity in row {first_row + start + row}, {schema.column_label(column)}. "
        "Use NaN for a missing value."
    ) from None


def caller_level() -> int:
    """The stack level, from the function that asks, of the first code outside this package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("ppfdt."):
        frame, level = frame.f_back, level + 1
    return level


def warn_of_narrow_columns(rows: np.ndarray, noise: ColumnNoise, schema: Schema) -> bool:
    """Warn, and return True, if columns vary less than their noise alone would make them."""
    present = (~np.isnan(rows)).sum(axis=0)
    columns = np.flatnonzero((noise.variance > 0) & (present >= FEWEST_VALUES))
    with np.errstate(over="ignore", invalid="ignore"):
        variance = np.nanvar(rows[:, columns], axis=0, ddof=1)
    chance = STANDARD_ERRORS * np.sqrt((KURTOSIS[noise.law] - 1) / present[columns])
    narrow = np.flatnonzero(variance < noise.variance[columns] * np.exp(-chance))
    if len(narrow):
        column = int(columns[narrow[0]])
        others = f" (as in {len(narrow) - 1} more)" if len(narrow) > 1 else ""
        warnings.warn(
            f"The variance of {schema.column_label(column)} is {variance[narrow[0]]:.3g}, less "
            f"than the {noise.variance[column]:.3g} that its declared noise alone would give"
            f"{others}. Either this is not the noise that was added, or the rows were scaled "
            "after it.",
            UserWarning,
            stacklevel=caller_level(),
        )
    return bool(len(narrow))
