"""Find features that tell the class only together, as in parity, where none shows a gain alone."""

from typing import NamedTuple

import numpy as np

from ppfdt._learning import tuning
from ppfdt._priors.base import Batch


class TrialSplit(NamedTuple):
    """A split that needs no evidence."""

    feature: int = -1  # or whichever gains most
    cut: float = np.nan


def upper_halves(rows: np.ndarray) -> np.ndarray:
    """Mark the values above their column's median, and those at it if that is more even."""
    middle = np.sort(rows, axis=0)[(~np.isnan(rows)).sum(axis=0) // 2, np.arange(rows.shape[1])]
    above, from_middle = rows > middle, rows >= middle
    return np.where(above.var(axis=0) > from_middle.var(axis=0), above, from_middle)


def halving(rows: np.ndarray, is_upper: np.ndarray, feature: int) -> TrialSplit:
    values, upper = rows[:, feature], is_upper[:, feature]
    above = values[upper].min()
    return TrialSplit(feature, above / 2 + np.fmax.reduce(values[~upper]) / 2)


def interacting_features(batch: Batch) -> list[TrialSplit]:
    """Halve the features whose product of signs correlates best with the commonest class.

    Products of up to four are tried, or of fewer in a wide table. There are none if chance
    explains the best.
    """
    batch = batch[: tuning.INTERACTION_ROWS]
    is_upper = upper_halves(batch.rows)
    signs = (is_upper - is_upper.mean(axis=0)) / (is_upper.std(axis=0) + 1e-9)
    signs = np.column_stack([signs, np.ones(len(batch))]).astype(np.float32)
    n, ones = signs.shape[1], signs.shape[1] - 1
    pairs = np.column_stack(np.triu_indices(n, 1)) if n**3 <= 2 * tuning.INTERACTIONS else None
    singles = np.column_stack([np.arange(ones), np.full(ones, ones)])
    left = singles if pairs is None else pairs
    right = left if len(left) ** 2 <= tuning.INTERACTIONS else singles
    if len(left) * len(right) > tuning.INTERACTIONS:
        return []
    is_common = batch.labels == np.bincount(batch.labels).argmax()
    residuals = (is_common - is_common.mean()).astype(np.float32)[:, None]
    first, second = (signs[:, own[:, 0]] * signs[:, own[:, 1]] for own in (left, right))
    first *= residuals
    scores = (first.T @ second) ** 2 / ((first**2).T @ second**2 + 1e-9)  # squared standard errors
    a, b = np.unravel_index(scores.argmax(), scores.shape)
    if scores[a, b] < 2 * np.log(scores.size / tuning.LEVEL_DELTA):
        return []
    features, times = np.unique([*left[a], *right[b]], return_counts=True)
    found = features[(times == 1) & (features != ones)].tolist()
    return [halving(batch.rows, is_upper, feature) for feature in found]
