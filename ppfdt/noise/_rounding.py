"""Find the flags and whole numbers that rounding gives back from additive noise."""

from collections.abc import Sequence

import numpy as np

from .._input.names import Names
from ._laws import Law
from ._settings import list_columns

GIVEN_BACK = 0.9  # the chance that the nearest value is the true one
FEW_VALUES = 20

_SCREENED_ROWS = 64


def given_back(rows: np.ndarray, law: Law, variance: np.ndarray) -> list[int]:
    """Give the columns whose noise seldom reaches halfway to another of their values."""
    # A few rows rule out most columns, which hold measurements.
    some = np.sort(rows[:: len(rows) // _SCREENED_ROWS + 1], axis=0)
    repeats = (np.diff(some, axis=0) > 0).sum(axis=0) < min(FEW_VALUES, len(some) // 2)
    sharp = 2 * law.cdf(0.5, variance) - 1 >= GIVEN_BACK
    whole = sharp & ~(some != np.rint(some)).any(axis=0, where=~np.isnan(some))
    found = []
    for j in np.flatnonzero((variance > 0) & (repeats | whole)).tolist():
        present = rows[np.isfinite(rows[:, j]), j]
        values = np.unique(present)
        if len(values) < 2:
            continue
        crossing = 1 - law.cdf(np.diff(values) / 2, variance[j])  # each border, from either side
        is_few = len(values) <= min(FEW_VALUES, len(present) // 2)
        is_discrete = is_few or (whole[j] and (values % 1 == 0).all())
        if is_discrete and 1 - 2 * crossing.sum() / len(values) >= GIVEN_BACK:
            found.append(j)
    return found


def rounding_warning(names: Names, columns: Sequence[int]) -> str:
    """Say what is exposed, and what would protect it."""
    return (
        f"Rounding gives back the values of {list_columns(names, columns)} at least 9 times in 10. "
        "Use more noise or, for a flag, randomised response: list its values in categories= and "
        "set category_epsilon."
    )
