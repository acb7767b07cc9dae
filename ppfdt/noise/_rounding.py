"""Find the discrete columns in which additive noise is undone by rounding.

If a column holds few values, or whole numbers, and the noise seldom reaches halfway to the next
one, then the value nearest to a noisy value is nearly always the original.
"""

from collections.abc import Sequence

import numpy as np

from .._input.names import Names
from ._laws import Law
from ._placement import list_columns

EXPOSED_RECALL = 0.9  # a column is exposed if the nearest value is the true one so often
MAX_DISCRETE_VALUES = 20  # a column with more is discrete only if they are whole numbers

_SCREENED_ROWS = 64


def exposed_by_rounding(rows: np.ndarray, law: Law, variance: np.ndarray) -> list[int]:
    """Give the positions of the columns whose original values rounding gives back.

    `rows` are original numbers, as [row][column]. A column whose `variance` is 0 is skipped.
    """
    # A small sample rules out most columns, which hold measurements.
    sample = np.sort(rows[:: len(rows) // _SCREENED_ROWS + 1], axis=0)
    n_steps = (np.diff(sample, axis=0) > 0).sum(axis=0)
    may_have_few_values = n_steps < min(MAX_DISCRETE_VALUES, len(sample) // 2)
    has_fractions = (sample != np.rint(sample)).any(axis=0, where=~np.isnan(sample))
    stays_within_half = 2 * law.cdf(0.5, variance) - 1 >= EXPOSED_RECALL
    may_be_exposed_integers = stays_within_half & ~has_fractions
    is_candidate = (variance > 0) & (may_have_few_values | may_be_exposed_integers)

    exposed = []
    for j in np.flatnonzero(is_candidate).tolist():
        present = rows[np.isfinite(rows[:, j]), j]
        values = np.unique(present)
        if len(values) < 2:
            continue
        has_few_values = len(values) <= min(MAX_DISCRETE_VALUES, len(present) // 2)
        is_discrete = has_few_values or (may_be_exposed_integers[j] and (values % 1 == 0).all())
        # The probability of crossing each midpoint between neighbours, from either side.
        crossing = 1 - law.cdf(np.diff(values) / 2, variance[j])
        mean_recall = 1 - 2 * crossing.sum() / len(values)
        if is_discrete and mean_recall >= EXPOSED_RECALL:
            exposed.append(j)
    return exposed


def rounding_warning(names: Names, columns: Sequence[int]) -> str:
    """Say what is exposed, and what would protect it."""
    return (
        f"Rounding gives back the values of {list_columns(names, columns)} at least 9 times in 10. "
        "Use more noise or, for a flag, randomised response: list its values in categories= and "
        "set category_epsilon."
    )
