"""Refuse noise that is too faint for float64 to hold."""

import numpy as np

from ._batch import OwnerTable

# Rounding to a type whose spacing is 1/8 of the noise's deviation adds 0.13% to its variance.
_STEPS_PER_DEVIATION = 8


def refuse_lost_noise(
    batch: OwnerTable, *, deviation: np.ndarray, detail: np.ndarray, size: np.ndarray
) -> None:
    """Raise an error if rounding would swallow some column's noise.

    Each array has an entry per number column. `detail` is the distance that rounding must not
    blur, and `size` is the largest absolute value that noise is added to.
    """
    limits = np.finfo(np.float64)
    spacing = np.maximum(size * float(limits.eps), float(limits.tiny))
    overflows = size + 100 * deviation > float(limits.max)
    is_lost = (deviation > 0) & ((spacing > detail / _STEPS_PER_DEVIATION) | overflows)
    for k in np.flatnonzero(is_lost):
        raise ValueError(
            f"Noise with a standard deviation of {deviation[k]:g} would be lost in rounding "
            f"in {batch.label(batch.numeric[k])}, which reaches {size[k]:g}. Use more noise, "
            "set bounds, or subtract an offset from the column."
        )
