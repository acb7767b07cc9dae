"""A screen for features that tell the class only together, as in parity or XOR."""

from typing import NamedTuple

import numpy as np

from ppfdt._learning import tuning
from ppfdt._priors.base import Batch

ANY_FEATURE = -1  # whichever gains most


class TrialSplit(NamedTuple):
    """A split that is made without evidence. The tree must then prove itself on rows held out."""

    feature: int = ANY_FEATURE
    cut: float = np.nan  # NaN is wherever gains most


def upper_halves(rows: np.ndarray) -> np.ndarray:
    """Mark the values above their column's median, and those at it if that is more even."""
    n_present = (~np.isnan(rows)).sum(axis=0)
    median = np.sort(rows, axis=0)[n_present // 2, np.arange(rows.shape[1])]  # NaN sorts last
    above = rows > median
    at_or_above = rows >= median
    return np.where(above.var(axis=0) > at_or_above.var(axis=0), above, at_or_above)


def halving(rows: np.ndarray, is_upper: np.ndarray, feature: int) -> TrialSplit:
    """Give the split of a feature midway between its two halves."""
    values = rows[:, feature]
    upper = is_upper[:, feature]
    lowest_above = values[upper].min()
    highest_below = np.fmax.reduce(values[~upper])
    return TrialSplit(feature, lowest_above / 2 + highest_below / 2)


def interacting_features(batch: Batch) -> list[TrialSplit]:
    """Halve the features whose product of signs correlates best with the commonest class.

    A feature's sign says which half a value is in. Products of up to four are tried, or of fewer
    in a wide table. The list is empty if chance explains the best.
    """
    batch = batch[: tuning.INTERACTION_ROWS]
    is_upper = upper_halves(batch.rows)
    signs = (is_upper - is_upper.mean(axis=0)) / (is_upper.std(axis=0) + 1e-9)
    # A last column of ones lets a pair of columns stand for a single feature.
    n_features = signs.shape[1]
    signs = np.column_stack([signs, np.ones(len(batch))]).astype(np.float32)
    n_columns = n_features + 1

    # Each product is a left pair of columns times a right pair, so one matrix product scores all.
    singles = np.column_stack([np.arange(n_features), np.full(n_features, n_features)])
    left = singles
    if n_columns**3 <= 2 * tuning.INTERACTIONS:
        left = np.column_stack(np.triu_indices(n_columns, 1))
    right = left if len(left) ** 2 <= tuning.INTERACTIONS else singles
    if len(left) * len(right) > tuning.INTERACTIONS:
        return []
    is_common = batch.labels == np.bincount(batch.labels).argmax()
    residuals = (is_common - is_common.mean()).astype(np.float32)[:, None]
    left_terms = signs[:, left[:, 0]] * signs[:, left[:, 1]]  # [row][pair]
    left_terms *= residuals
    right_terms = signs[:, right[:, 0]] * signs[:, right[:, 1]]
    z_squared = (left_terms.T @ right_terms) ** 2 / ((left_terms**2).T @ right_terms**2 + 1e-9)

    best_left, best_right = np.unravel_index(z_squared.argmax(), z_squared.shape)
    # By a union bound, chance passes this with a probability of about LEVEL_DELTA.
    if z_squared[best_left, best_right] < 2 * np.log(z_squared.size / tuning.LEVEL_DELTA):
        return []
    columns, times = np.unique([*left[best_left], *right[best_right]], return_counts=True)
    features = columns[(times == 1) & (columns != n_features)].tolist()  # a repeated sign cancels
    return [halving(batch.rows, is_upper, feature) for feature in features]
