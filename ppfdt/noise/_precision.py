"""Refuse noise that is too faint for float64 to hold."""

import numpy as np

from ._owner_table import OwnerTable

# Rounding to a type whose spacing is 1/8 of the noise's deviation adds 0.13% to its variance.
_MIN_STEPS_PER_RESOLUTION = 8


def refuse_lost_noise(
    batch: OwnerTable, *, deviation: np.ndarray, resolution: np.ndarray, magnitude: np.ndarray
) -> None:
    """Raise an error if rounding would swallow some column's noise.

    Each array has an entry per number column. `resolution` is the distance that rounding must not
    blur, and `magnitude` is the largest absolute value that noise is added to.
    """
    limits = np.finfo(np.float64)
    spacing = np.maximum(magnitude * float(limits.eps), float(limits.tiny))
    overflows = magnitude + 100 * deviation > float(limits.max)
    is_too_coarse = spacing > resolution / _MIN_STEPS_PER_RESOLUTION
    is_lost = (deviation > 0) & (is_too_coarse | overflows)
    if is_lost.any():
        k = int(is_lost.argmax())
        raise ValueError(
            f"Noise with a standard deviation of {deviation[k]:g} would be lost in rounding "
            f"in {batch.describe_column(batch.numeric[k])}, which reaches {magnitude[k]:g}. Use "
            "more noise, set bounds, or subtract an offset from the column."
        )
