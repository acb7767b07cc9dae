"""Notice rows that cannot have come through the declared channel."""

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._output.display import warn_caller
from ppfdt.noise._channel import Channel

FEWEST_VALUES = 32
STANDARD_ERRORS = 6


def refuse_unsampled(rows: np.ndarray, channel: Channel) -> None:
    if not channel.sampling:
        return
    sent, most = (rows == rows).sum(axis=1), channel.sampling.reported
    if sent.max() > most:
        row = int((sent > most).argmax())
        raise ValueError(
            f"Row {row:,} has {sent[row]:,} values, but the noise sends {most:,} in each row. Give "
            "the rows as perturb left them, with their gaps unfilled."
        )


def warn_of_narrow_columns(rows: np.ndarray, channel: Channel, schema: Schema) -> bool:
    """Warn, and return True, if columns vary less than their noise alone would make them."""
    if channel.sampling:  # its variance is no lower limit
        return False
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
        warn_caller(
            f"The variance of {schema.column_label(column)} is {variance[narrow[0]]:.3g}, less "
            f"than the {channel.variance[column]:.3g} that its declared noise alone would give"
            f"{others}. Either this is not the noise that was added, or the rows were scaled "
            "after it."
        )
    return bool(len(narrow))
