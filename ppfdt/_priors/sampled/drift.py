"""A change-point test on the counts of sampled rows.

A mark is an earlier position at which the marginals were saved. For each one, a chi-squared test
of homogeneity compares the reports before it with those after it, in every label and column.
"""

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.sampled import tuning
from ppfdt._priors.sampled.grid import SampledGrid


def find_onset(
    grid: SampledGrid, marks: dict[int, np.ndarray], marginals: np.ndarray
) -> int | None:
    """Give the mark with the strongest evidence of a change, if that is significant.

    `marginals`, like each mark's, is [label][column][cell].
    """
    if not marks:
        return None
    # Few groups make a strong test. A number's cells fall in quarters, and categories in 8 by turn.
    cells = np.arange(marginals.shape[2])
    is_number = (np.arange(grid.columns) < grid.layout.values)[:, None]
    groups = np.where(is_number, cells * 4 // grid.sampling.cells, cells) % 8  # [column][cell]
    tables = np.array([*marks.values(), marginals], float).transpose(2, 0, 1, 3)
    tables = tables @ np.eye(8)[groups][:, None]  # [column][mark][label][group]
    before = tables[:, :-1]
    overall = tables[:, -1:]

    # Without a change, a group's count before a mark is binomial, with this share of its total.
    share = before.sum(axis=3, keepdims=True) / np.maximum(overall.sum(axis=3, keepdims=True), 1)
    variance = overall * share * (1 - share)
    is_tested = variance > 2  # the statistic of a thinner group has a long tail
    squares = np.where(is_tested, (before - overall * share) ** 2 / np.maximum(variance, 1), 0)
    # Where all of a table's groups are tested, their fixed total takes a degree of freedom.
    has_fixed_total = (is_tested == (overall > 0)).all(axis=3) & is_tested.any(axis=3)
    freedom = np.maximum((is_tested.sum(axis=3) - has_fixed_total).sum(axis=(0, 2)), 1)  # [mark]
    chi_squared = squares.sum(axis=(0, 2, 3))

    best = int(((chi_squared - freedom) / np.sqrt(freedom)).argmax())
    p_value = scipy.special.chdtrc(freedom[best], chi_squared[best])
    return list(marks)[best] if p_value < tuning.FALSE_ALARM else None


def keeps_mark(mark: int, position: int) -> bool:
    """Tell whether a mark is still kept at a position. Two stay for each doubling of their age."""
    age = (position - mark) // tuning.MARK_EVERY
    spacing = 1 << max(age.bit_length() - 2, 0)
    return mark // tuning.MARK_EVERY % spacing == 0
