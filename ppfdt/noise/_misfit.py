"""Tell a table that a noise plainly does not fit: its reports would say nothing of the rows."""

import copy
from collections import Counter, defaultdict
from typing import Self

import numpy as np

from .._input.categories import resemblance
from ._batch import Matched, OwnerTable
from ._channel import Channel

FEWEST_VALUES = 50  # from which a column is judged. So a client with one row never is
FREQUENT = 10  # rows, from which an unlisted value is a category that the list lacks
NEARLY_ALL = 0.9
SLIVER = 1 / 64  # of the range between the bounds: a quarter of a bin

_INSPECTED_ROWS = 4096  # of each batch's numbers


class Misfit:
    """Counts, for each column, the values that the noise would lose."""

    def __init__(self, has_bins: bool) -> None:
        """Only a noise that `has_bins` suffers from bounds that are too far apart."""
        self._has_bins = has_bins
        self._numbers = np.zeros((4, 0), int)  # [present, not zero, outside, sizeable][column]
        self._ends = np.zeros((2, 0))  # [least, greatest][column]
        self._bounds = np.zeros((2, 0))
        self._labels: list[str] = []
        self._present = Counter[str]()
        self._unlisted: defaultdict[str, Counter[object]] = defaultdict(Counter)

    def add_rows(self, batch: OwnerTable, channel: Channel) -> None:
        for j, (categories, _) in channel.responses.items():
            if categories != (None,):  # which withholds every value on purpose
                self.add_categories(batch.label(j), batch.matched(j, categories), categories)
        if not channel.bounds or not batch.n_rows:
            return
        values = batch.values[:: batch.n_rows // _INSPECTED_ROWS + 1]
        low = channel.low[batch.numeric]
        high = channel.high[batch.numeric]
        sizes = np.abs(values)
        # Zeros are the same in every unit, so they prove nothing.
        is_outside = ((values < low) | (values > high)) & (sizes > 0)
        marks = sizes >= 0, sizes > 0, is_outside, sizes > (high - low) * SLIVER
        counts = np.array([each.sum(axis=0) for each in marks])
        ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        labels = self._labels or list(map(batch.label, batch.numeric.tolist()))
        self._add_numbers(labels, np.array([low, high]), counts, ends)

    def plus(self, other: Self) -> Self:
        """Give the counts of both one's rows."""
        total = copy.deepcopy(self)
        total._present.update(other._present)
        for label, unlisted in other._unlisted.items():
            total._unlisted[label].update(unlisted)
        if other._labels:
            total._add_numbers(other._labels, other._bounds, other._numbers, other._ends)
        return total

    def _add_numbers(
        self, labels: list[str], bounds: np.ndarray, counts: np.ndarray, ends: np.ndarray
    ) -> None:
        if self._labels:
            counts = counts + self._numbers
            ends = np.array([np.fmin(ends[0], self._ends[0]), np.fmax(ends[1], self._ends[1])])
        self._labels = labels
        self._bounds = bounds
        self._numbers = counts
        self._ends = ends

    def add_categories(self, label: str, matched: Matched, categories: tuple) -> None:
        frequent = {value: rows for value, rows in matched.unlisted.items() if rows >= FREQUENT}
        self._present[label] += matched.present_rows
        self._unlisted[label].update(frequent)
        if not frequent:
            return
        listed = {resemblance(value): code for code, value in enumerate(categories) if value}
        for value, rows in frequent.items():
            code = listed.get(resemblance(value))
            if code is not None and rows > np.count_nonzero(matched.codes == code):
                raise ValueError(
                    f"The rows have {value!r} in {label}, where the noise lists "
                    f"{categories[code]!r}. Spell them alike."
                )

    def refuse(self) -> None:
        """Raise an error that names a column whose reports would be all noise, if there is one."""
        for label, unlisted in self._unlisted.items():
            present = self._present[label]
            is_lost = present >= FEWEST_VALUES and unlisted.total() >= NEARLY_ALL * present
            if is_lost and len(unlisted) > 1:
                raise ValueError(
                    f"Nearly all the values of {label} are not on the noise's public list, such as "
                    f"{unlisted.most_common(1)[0][0]!r}. List the values as the rows spell them."
                )
        self._refuse_bounds()

    def _refuse_bounds(self) -> None:
        present, not_zero, outside, _ = self._numbers
        is_clipped = (outside >= NEARLY_ALL * not_zero) & (2 * outside > present)
        for k in np.flatnonzero(self._can_tell() & is_clipped):
            raise ValueError(self._message(k, "lie outside", "Give bounds in the column's unit."))
        # Part of a stream may rightly stay small in a column of times, or one with a heavy tail.
        squeezed = self.squeezed()
        if squeezed and 2 * len(squeezed) >= len(self._labels):
            raise ValueError(squeezed[0])

    def squeezed(self) -> list[str]:
        """Describe each column whose values so far all fall in one bin."""
        sizeable = self._numbers[3]
        found = np.flatnonzero(self._can_tell() & (sizeable == 0) & self._has_bins)
        remedy = "Check their unit, or narrow them: larger values are clipped."
        return [self._message(k, "are tiny beside", remedy) for k in found]

    def _can_tell(self) -> np.ndarray:
        not_zero = self._numbers[1]
        return (not_zero >= FEWEST_VALUES) & (self._ends[0] < self._ends[1])

    def _message(self, k: np.intp, where: str, remedy: str) -> str:
        low, high = self._bounds[:, k]
        return (
            f"Nearly all the values of {self._labels[k]} {where} its bounds, {low:g} to {high:g}, "
            f"so its reports say nothing. {remedy}"
        )
