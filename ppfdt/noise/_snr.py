"""Measure what `from_snr` scales the noise by, so that no single row shows in the result.

Python measures a table at once, and the command line a batch at a time.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .._input import tables
from .._input.categories import composed
from .._input.kinds import as_category
from .._input.names import Names, column_label
from .._input.rare import MAX_CATEGORIES
from .._output.display import warn_caller
from ._batch import OwnerTable
from ._settings import EPSILON_RANGE, Categories

if TYPE_CHECKING:
    from ._additive import _AdditiveNoise

FEWEST_ROWS = 10  # that stand behind each thing that the noise file shows

_MOST_COUNTED = 2**18  # values of a column. Beyond that the rarer half is forgotten
# Without outliers a column's deviation is 1.1 times its winsorised one if it is normal, and 1.6
# times if it is log-normal.
_WINSORISED_SHARE = 0.05
_INFLATION_LIMIT = 3.0


class Signal(NamedTuple):
    """What is measured of a table in memory."""

    deviations: np.ndarray  # [number column]
    lists: dict[int, tuple]  # for each categorical column that the noise does not settle

    @classmethod
    def of(cls, batch: OwnerTable, noise: _AdditiveNoise) -> Self:
        """`noise` gives the bounds, and the columns that are listed or cleared already."""
        if batch.n_rows < 2:
            raise ValueError(f"from_snr needs at least 2 rows, got {batch.n_rows}.")
        batch.refuse_infinity()
        settled = batch.cleared.union(noise._response_columns(batch.names))
        lists = {}
        for j in sorted(set(np.flatnonzero(batch.categorical).tolist()) - settled):
            batch.refuse_numbers_as_text(j)
            counts = CategoryCounts(batch.label(j))
            counts.add(batch.column(j))
            lists[j] = counts.frequent()
        low, high = noise._placement(batch.names, batch.width).bounds(noise.bounds)
        rows = np.clip(batch.values, low[batch.numeric], high[batch.numeric], out=batch.values)
        deviations = robust_deviations(lambda: [rows], rows.shape[1])
        names = [(batch.names or range(batch.width))[j] for j in batch.numeric.tolist()]
        warn_of_outliers(rows, names, deviations)
        return cls(deviations, lists)


def robust_deviations(read: Callable[[], Iterable[np.ndarray]], width: int) -> np.ndarray:
    """Give each column's standard deviation, in two passes over the batches that `read` gives."""
    columns = [_Spread() for _ in range(width)]
    for step in (_Spread.find_ends, _Spread.measure):
        n_rows = 0
        for rows in read():
            n_rows += len(rows)
            for spread, column in zip(columns, rows.T, strict=True):
                if (values := column[~np.isnan(column)]).size:
                    step(spread, values)
    return np.array([spread.deviation(n_rows) for spread in columns])


class _Spread:
    """The deviation of one column, with its few most extreme values pulled in.

    The column's ends are its tenth smallest and its tenth largest value. A value may lie as far
    beyond an end as the ends lie apart. So an ordinary column keeps its exact deviation.
    """

    def __init__(self) -> None:
        self._smallest = self._largest = np.zeros(0)  # both ascending
        self._total = 0
        self._count, self._mean, self._squares = 0, 0.0, 0.0
        self._at_low = self._at_high = self._between = 0

    def find_ends(self, values: np.ndarray) -> None:
        """The first pass."""
        self._total += len(values)
        if len(values) > 2 * FEWEST_ROWS:
            values = np.partition(values, [FEWEST_ROWS, -FEWEST_ROWS - 1])
        self._smallest = np.sort([*self._smallest, *values[: 2 * FEWEST_ROWS]])[:FEWEST_ROWS]
        self._largest = np.sort([*self._largest, *values[-2 * FEWEST_ROWS :]])[-FEWEST_ROWS:]

    def measure(self, values: np.ndarray) -> None:
        """The second pass. Batches are joined by the formula of Chan, Golub and LeVeque (1979)."""
        _, low, high = self._ends()
        self._at_low += int((values == low).sum())
        self._at_high += int((values == high).sum())
        self._between += int(((values > low) & (values < high)).sum())
        values = values.clip(low - (high - low), high + (high - low))
        mean = values.mean()
        step = mean - self._mean
        share = len(values) / (self._count + len(values))
        self._squares += ((values - mean) ** 2).sum() + step * self._count * share * step
        self._mean += step * share
        self._count += len(values)

    def deviation(self, n_rows: int) -> float:
        if not self._total:
            return 1.0
        rank, low, high = self._ends()
        if low == high or self._total < FEWEST_ROWS <= n_rows:
            # A few rows would set the deviation, so only their order of magnitude is used. A column
            # that never varies may do so later, and cannot go without noise.
            size = float(self._largest[-1] - self._smallest[0])
            size = max(size, abs(low), 1.0) if low == high else size
            return 10.0 ** math.ceil(math.log10(size))
        deviation = math.sqrt(self._squares / self._count)
        is_flag = not self._between and min(self._at_low, self._at_high) >= rank
        return max(deviation, (high - low) / 2) if is_flag else deviation

    def _ends(self) -> tuple[int, float, float]:
        """Give the ends' rank, and the ends. Those of a short column are about its quartiles."""
        rank = min(FEWEST_ROWS, (self._total + 3) // 4)
        return rank, float(self._smallest[rank - 1]), float(self._largest[-rank])


class CategoryCounts:
    """Counts a column's values in bounded memory. A count is never too high."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._counts = Counter[Any]()
        self._rows = 0

    def add(self, column: tables.Column) -> None:
        if len(self._counts) > _MOST_COUNTED:
            self._counts = Counter(dict(self._counts.most_common(_MOST_COUNTED // 2)))
        rows, values = tables.factorize(column)
        self._rows += len(rows)
        for value, count in zip(values, np.bincount(rows[rows >= 0]).tolist(), strict=True):
            self._counts[composed(as_category(value, self._label))] += count

    def frequent(self) -> tuple:
        """List the categories of enough rows, sorted. None stands for gaps and all the others."""
        commonest = self._counts.most_common(MAX_CATEGORIES - 1)
        counts = {value: count for value, count in commonest if count >= FEWEST_ROWS}
        if counts and all(isinstance(value, bool) for value in counts):  # their type lists both
            counts = {value: self._counts[value] for value in (False, True)}
        if any(not isinstance(value, str) and abs(value) > 2**53 for value in counts):
            counts = {str(value): count for value, count in counts.items()}  # as a list needs them
        has_others = self._rows - sum(counts.values()) >= FEWEST_ROWS or len(counts) < 2
        listed = sorted(counts, key=lambda value: (isinstance(value, str), value))
        return (*listed, *[None] * has_others)


def with_lists(noise: _AdditiveNoise, lists: Mapping[Any, tuple], snr: float) -> dict[str, Any]:
    """Give the arguments that add measured lists to a noise's own."""
    if not lists:
        return {}
    categories: Categories = noise.categories | dict(lists)
    budgets = {key: float(noise._response_epsilon(0, key)) for key in noise.categories}
    # A report that is kept with the chance p has p**2 of its variance from the signal.
    keep = math.sqrt(snr / (1 + snr))
    odds = keep * (1 + keep) * (1 + snr)  # keep / (1 - keep), without the cancellation
    for key, values in lists.items():
        budgets[key] = float(np.clip(math.log1p(len(values) * odds), *EPSILON_RANGE))
    return {"categories": categories, "category_epsilon": budgets}


def warn_of_outliers(rows: np.ndarray, names: Names, deviations: np.ndarray) -> None:
    """Name the number columns whose deviation is set by a tail, from some of the rows."""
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
