"""Notice rows that cannot have come through the declared channel."""

import inspect
import warnings

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt.noise._channel import Channel

FEWEST_VALUES = 32
STANDARD_ERRORS = 6


def caller_level() -> int:
    """The stack level, from the function that asks, of the first code outside this package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("ppfdt."):
        frame, level = frame.f_back, level + 1
    return level


def warn_of_narrow_columns(rows: np.ndarray, channel: Channel, schema: Schema) -> bool:
    """Warn, and return True, if columns vary less than their noise alone would make them."""
    present = (~np.isnan(rows)).sum(axis=0)
    columns = np.flatnonzero((channel.variance > 0) & (present >= FEWEST_VALUES))
    with np.errstate(over="ignore", invalid="ignore"):
        variance = np.nanvar(rows[:, columns], axis=0, ddof=1)
    kurtosis = 3 + max(channel.law.excess_kurtosis, 0)  # at most, whatever the originals add
    chance = STANDARD_ERRORS * np.sqrt((kurtosis - 1) / present[columns])
    narrow = np.flatnonzero(variance < channel.variance[columns] * np.exp(-chance))
    if len(narrow):
        column = int(columns[narrow[0]])
        others = f" (as in {len(narrow) - 1} more)" if len(narrow) > 1 else ""
        warnings.warn(
            f"The variance of {schema.column_label(column)} is {variance[narrow[0]]:.3g}, less "
            f"than the {channel.variance[column]:.3g} that its declared noise alone would give"
            f"{others}. Either this is not the noise that was added, or the rows were scaled "
            "after it.",
            UserWarning,
            stacklevel=caller_level(),
        )
    return bool(len(narrow))
