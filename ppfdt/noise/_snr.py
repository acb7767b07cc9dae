"""The statistics from which `from_snr` makes a noise: standard deviations and category lists.

The noise file is public, so these are measured such that no single row shows in them. Python
measures a table at once, and the command line a batch at a time.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from .._input import tables
from .._input.categories import composed
from .._input.kinds import as_category
from .._input.names import Names, column_label
from .._input.rare import MAX_CATEGORIES
from .._output.display import warn_caller
from ._owner_table import OwnerTable
from ._settings import EPSILON_RANGE, Categories
from ._spec import NoiseSpec

MIN_ROWS = 10  # the noise file shows no value or category that fewer rows have

_MAX_COUNTED_VALUES = 2**18  # values of a column. Beyond that the rarer half is forgotten
# Without outliers a column's deviation is 1.1 times its winsorised one if it is normal, and 1.6
# times if it is log-normal.
_WINSORISED_SHARE = 0.05
_INFLATION_LIMIT = 3.0


def measure_table(batch: OwnerTable, noise: NoiseSpec) -> tuple[np.ndarray, dict[int, tuple]]:
    """Measure a table in memory, after clipping it to the bounds of `noise`.

    Returns
    -------
    deviations : ndarray of shape (n_number_columns,)
    lists : dict
        The frequent categories, by position, of each categorical column that `noise` neither lists
        nor clears.
    """
    if batch.n_rows < 2:
        raise ValueError(f"from_snr needs at least 2 rows, got {batch.n_rows}.")
    batch.refuse_infinity()
    listed_or_cleared = batch.cleared.union(noise._response_columns(batch.names))
    lists = {}
    for j in sorted(set(np.flatnonzero(batch.categorical).tolist()) - listed_or_cleared):
        batch.refuse_numbers_as_text(j)
        counts = CategoryCounts(batch.describe_column(j))
        counts.add(batch.column(j))
        lists[j] = counts.frequent()

    low, high = noise._placement(batch.names, batch.n_columns).bounds(noise.bounds)
    rows = np.clip(batch.values, low[batch.numeric], high[batch.numeric], out=batch.values)
    deviations = robust_deviations(lambda: [rows], rows.shape[1])
    names = batch.names or range(batch.n_columns)
    warn_of_outliers(rows, [names[j] for j in batch.numeric.tolist()], deviations)
    return deviations, lists


def robust_deviations(read: Callable[[], Iterable[np.ndarray]], n_columns: int) -> np.ndarray:
    """Give each column's standard deviation, in two passes over the batches that `read` gives."""
    estimators = [_RobustDeviation() for _ in range(n_columns)]
    for update in (_RobustDeviation.update_extremes, _RobustDeviation.update_moments):
        n_rows = 0
        for rows in read():
            n_rows += len(rows)
            for estimator, column in zip(estimators, rows.T, strict=True):
                present = column[~np.isnan(column)]
                if present.size:
                    update(estimator, present)
    return np.array([estimator.deviation(n_rows) for estimator in estimators])


class _RobustDeviation:
    """The standard deviation of one column, with its few most extreme values clipped.

    The column's *ends*, low and high, are its tenth smallest and its tenth largest value. Values
    are clipped at high - low beyond each end, so an ordinary column keeps its exact deviation.
    """

    def __init__(self) -> None:
        # From the first pass. Both arrays are ascending.
        self._n_present = 0
        self._smallest = np.zeros(0)
        self._largest = np.zeros(0)
        # From the second pass: the moments of the clipped values, and where they lie.
        self._count = 0
        self._mean = 0.0
        self._squared_errors = 0.0
        self._n_at_low = 0
        self._n_at_high = 0
        self._n_between = 0

    def update_extremes(self, values: np.ndarray) -> None:
        """Take a batch of the first pass."""
        self._n_present += len(values)
        if len(values) > 2 * MIN_ROWS:
            values = np.partition(values, [MIN_ROWS, -MIN_ROWS - 1])
        self._smallest = np.sort([*self._smallest, *values[: 2 * MIN_ROWS]])[:MIN_ROWS]
        self._largest = np.sort([*self._largest, *values[-2 * MIN_ROWS :]])[-MIN_ROWS:]

    def update_moments(self, values: np.ndarray) -> None:
        """Take a batch of the second pass, by the formula of Chan, Golub and LeVeque (1979)."""
        _, low, high = self._ends()
        self._n_at_low += int((values == low).sum())
        self._n_at_high += int((values == high).sum())
        self._n_between += int(((values > low) & (values < high)).sum())
        values = values.clip(low - (high - low), high + (high - low))
        mean = values.mean()
        delta = mean - self._mean
        share = len(values) / (self._count + len(values))
        self._squared_errors += ((values - mean) ** 2).sum() + delta * self._count * share * delta
        self._mean += delta * share
        self._count += len(values)

    def deviation(self, n_rows: int) -> float:
        """Give the result, for a table of `n_rows` in all."""
        if not self._n_present:
            return 1.0
        rank, low, high = self._ends()
        if low == high or self._n_present < MIN_ROWS <= n_rows:
            # A few rows would set the deviation, so only their order of magnitude is used.
            magnitude = float(self._largest[-1] - self._smallest[0])
            if low == high:  # a column that never varies may do so later, and needs noise
                magnitude = max(magnitude, abs(low), 1.0)
            return 10.0 ** math.ceil(math.log10(magnitude))
        deviation = math.sqrt(self._squared_errors / self._count)
        is_flag = not self._n_between and min(self._n_at_low, self._n_at_high) >= rank
        # A rare flag gets the deviation of a balanced one, or its few ones would stand out.
        return max(deviation, (high - low) / 2) if is_flag else deviation

    def _ends(self) -> tuple[int, float, float]:
        """Give the ends' rank, and the ends. Those of a short column are about its quartiles."""
        rank = min(MIN_ROWS, (self._n_present + 3) // 4)
        return rank, float(self._smallest[rank - 1]), float(self._largest[-rank])


class CategoryCounts:
    """Counts a column's values in bounded memory. A count is never too high."""

    def __init__(self, description: str) -> None:
        self._description = description  # of the column, for messages
        self._counts = Counter[Any]()
        self._n_rows = 0

    def add(self, column: tables.Column) -> None:
        if len(self._counts) > _MAX_COUNTED_VALUES:
            self._counts = Counter(dict(self._counts.most_common(_MAX_COUNTED_VALUES // 2)))
        codes, values = tables.factorize(column)
        self._n_rows += len(codes)
        for value, count in zip(values, np.bincount(codes[codes >= 0]).tolist(), strict=True):
            self._counts[composed(as_category(value, self._description))] += count

    def frequent(self) -> tuple:
        """List the categories of enough rows, sorted. None stands for rare and missing values."""
        commonest = self._counts.most_common(MAX_CATEGORIES - 1)
        counts = {value: count for value, count in commonest if count >= MIN_ROWS}
        if counts and all(isinstance(value, bool) for value in counts):  # their type lists both
            counts = {value: self._counts[value] for value in (False, True)}
        if any(not isinstance(value, str) and abs(value) > 2**53 for value in counts):
            counts = {str(value): count for value, count in counts.items()}  # as a list needs them
        listed = sorted(counts, key=lambda value: (isinstance(value, str), value))
        n_other_rows = self._n_rows - sum(counts.values())
        if n_other_rows >= MIN_ROWS or len(listed) < 2:
            listed.append(None)
        return tuple(listed)


def category_arguments(noise: NoiseSpec, lists: Mapping[Any, tuple], snr: float) -> dict[str, Any]:
    """Give `categories` and `category_epsilon` that add measured lists to an additive noise's.

    Each list gets the epsilon at which randomised response has the signal-to-noise ratio `snr`.
    """
    if not lists:
        return {}
    categories: Categories = noise.categories | dict(lists)
    budgets = {key: float(noise._column_epsilon(0, key)) for key in noise.categories}
    # A report that is kept with the chance p has p**2 of its variance from the signal.
    keep = math.sqrt(snr / (1 + snr))
    odds = keep * (1 + keep) * (1 + snr)  # keep / (1 - keep), without the cancellation
    for key, values in lists.items():
        budgets[key] = float(np.clip(math.log1p(len(values) * odds), *EPSILON_RANGE))
    return {"categories": categories, "category_epsilon": budgets}


def warn_of_outliers(rows: np.ndarray, names: Names, deviations: np.ndarray) -> None:
    """Warn of each number column whose deviation is set by outliers. `rows` may be a sample."""
    for j, deviation in enumerate(deviations.tolist()):
        values = rows[~np.isnan(rows[:, j]), j]
        if not values.size or np.isin(values, [values.min(), values.max()]).all():
            continue  # the ones of a rare flag are its signal
        ends = np.quantile(values, [_WINSORISED_SHARE, 1 - _WINSORISED_SHARE])
        robust = np.clip(values, *ends).std()
        if deviation > _INFLATION_LIMIT * robust:
            warn_caller(
                f"Outliers inflate the standard deviation of {column_label(names, j)} to "
                f"{deviation:.4g}, against a robust {robust:.4g}, so its noise will drown the "
                "typical values. Clean the column, or pass bounds=."
            )
