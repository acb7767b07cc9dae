"""Choose a floating-point type for the reports that is fine enough to hold their noise."""

from collections.abc import Callable

import numpy as np

from ._batch import Batch
from ._settings import list_columns

# Rounding to a type whose spacing is 1/8 of the noise's deviation adds 0.13% to its variance.
_STEPS_PER_DEVIATION = 8


def stays_single(
    batch: Batch,
    single: np.ndarray,
    *,
    deviation: np.ndarray,
    detail: np.ndarray,
    size: np.ndarray,
    warn: Callable[[str], None],
) -> np.ndarray:
    """Mark the `single` columns that can stay float32. Refuse noise that float64 would swallow.

    Each array has an entry per number column. `detail` is the distance that rounding must not
    blur, and `size` is the largest absolute value that noise is added to.
    """

    def too_coarse(dtype: type[np.floating]) -> np.ndarray:
        limits = np.finfo(dtype)
        spacing = np.maximum(size * float(limits.eps), float(limits.tiny))
        overflows = size + 100 * deviation > float(limits.max)
        return (deviation > 0) & ((spacing > detail / _STEPS_PER_DEVIATION) | overflows)

    for k in np.flatnonzero(too_coarse(np.float64))[:1]:
        raise ValueError(
            f"Noise with a standard deviation of {deviation[k]:g} would be lost in rounding "
            f"in {batch.label(batch.numeric[k])}, which reaches {size[k]:g}. Use more noise, "
            "set bounds, or subtract an offset from the column."
        )
    widened = single & too_coarse(np.float32)
    if widened.any():
        warn(
            "float32 is too coarse to hold the noise in "
            f"{list_columns(batch.names, batch.numeric[widened])}, so the result is "
            "float64. Rounding it back to float32 can give the original values."
        )
    return single & ~widened
