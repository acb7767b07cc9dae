"""Detect that a noise's public bounds or categories do not match the owner's table.

Such a mistake raises no error in the mechanism: values are just clipped or treated as missing, and
the budget is spent on reports that tell nothing. Four mistakes are looked for:

- *Misspelt category:* a frequent value is not listed, but one much like it is ("vet" and "Vet").
- *Wrong list:* nearly all of a column's values are not on its public list.
- *Bounds too narrow:* nearly all of a column's values lie outside its bounds, as in another unit.
- *Bounds too wide:* every value of a column is tiny beside the range between its bounds. This is
  a warning, and an error only if it holds for at least half of the number columns.

Each test needs many rows, so a client that sends one row is never refused for what it holds.
"""

import copy
from collections import Counter, defaultdict
from typing import NamedTuple, Self

import numpy as np

from .._input.categories import resemblance
from ._channel import Channel
from ._owner_table import Matched, OwnerTable

MIN_VALUES = 50  # a column with fewer is not judged
FREQUENT_ROWS = 10  # an unlisted value in this many rows of a batch is a category, not a stray
NEARLY_ALL = 0.9
TINY_SHARE = 1 / 64  # of the range between the bounds: a quarter of a bin

_INSPECTED_ROWS = 4096  # of each batch's numbers, evenly spaced


class _BoundsStats(NamedTuple):
    """How the values of the number columns compare with their bounds. Each field is [column]."""

    descriptions: list[str]  # for messages, such as "column 'age'"
    low: np.ndarray
    high: np.ndarray
    n_present: np.ndarray
    n_nonzero: np.ndarray
    n_outside: np.ndarray  # not counting zeros, which are the same in every unit
    n_not_tiny: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray

    @classmethod
    def of(cls, batch: OwnerTable, channel: Channel) -> Self:
        values = batch.values[:: batch.n_rows // _INSPECTED_ROWS + 1]
        low = channel.low[batch.numeric]
        high = channel.high[batch.numeric]
        magnitudes = np.abs(values)
        is_nonzero = magnitudes > 0  # and not missing
        is_outside = (values < low) | (values > high)
        return cls(
            [batch.describe_column(j) for j in batch.numeric.tolist()],
            low,
            high,
            n_present=(~np.isnan(values)).sum(axis=0),
            n_nonzero=is_nonzero.sum(axis=0),
            n_outside=(is_outside & is_nonzero).sum(axis=0),
            n_not_tiny=(magnitudes > (high - low) * TINY_SHARE).sum(axis=0),
            minimum=np.fmin.reduce(values),
            maximum=np.fmax.reduce(values),
        )

    def plus(self, other: Self) -> Self:
        """Give the statistics of the rows of both."""
        return self._replace(
            n_present=self.n_present + other.n_present,
            n_nonzero=self.n_nonzero + other.n_nonzero,
            n_outside=self.n_outside + other.n_outside,
            n_not_tiny=self.n_not_tiny + other.n_not_tiny,
            minimum=np.fmin(self.minimum, other.minimum),
            maximum=np.fmax(self.maximum, other.maximum),
        )

    def too_narrow(self) -> list[str]:
        """Give a message for each column whose values nearly all lie outside its bounds."""
        is_clipped = self.n_outside >= NEARLY_ALL * self.n_nonzero
        is_clipped &= 2 * self.n_outside > self.n_present
        return self._messages(is_clipped, "lie outside", "Give bounds in the column's unit.")

    def too_wide(self) -> list[str]:
        """Give a message for each column whose values are all tiny beside its bounds."""
        remedy = "Check their unit, or narrow them: larger values are clipped."
        return self._messages(self.n_not_tiny == 0, "are tiny beside", remedy)

    def _messages(self, is_suspect: np.ndarray, relation: str, remedy: str) -> list[str]:
        has_evidence = (self.n_nonzero >= MIN_VALUES) & (self.minimum < self.maximum)
        return [
            f"Nearly all the values of {self.descriptions[k]} {relation} its bounds, "
            f"{self.low[k]:g} to {self.high[k]:g}, so its reports say nothing. {remedy}"
            for k in np.flatnonzero(is_suspect & has_evidence)
        ]


class MisfitCheck:
    """Running counts, over the batches of a release, of the values that the noise would lose."""

    def __init__(self, checks_wide_bounds: bool) -> None:
        """Wide bounds do harm only under differential privacy, where they set the noise's scale."""
        self._checks_wide_bounds = checks_wide_bounds
        self._numbers: _BoundsStats | None = None  # until a batch has numbers with bounds
        # For the labels and each column with public categories, by its description:
        self._n_present = Counter[str]()
        self._unlisted: defaultdict[str, Counter[object]] = defaultdict(Counter)  # rows by value

    def add_rows(self, batch: OwnerTable, channel: Channel) -> None:
        """Count a batch's features. A misspelt category is refused at once."""
        for j, (categories, _) in channel.responses.items():
            if categories != (None,):  # which withholds every value on purpose
                matched = batch.matched(j, categories)
                self.add_categories(batch.describe_column(j), matched, categories)
        if channel.bounds and batch.n_rows and batch.numeric.size:
            self._add_numbers(_BoundsStats.of(batch, channel))

    def add_categories(self, description: str, matched: Matched, categories: tuple) -> None:
        """Count one categorical column, or the labels. A misspelt category is refused at once."""
        frequent = {
            value: n_rows for value, n_rows in matched.unlisted.items() if n_rows >= FREQUENT_ROWS
        }
        self._n_present[description] += matched.present_rows
        self._unlisted[description].update(frequent)
        if not frequent:
            return
        similar_code = {resemblance(value): code for code, value in enumerate(categories) if value}
        for value, n_rows in frequent.items():
            code = similar_code.get(resemblance(value))
            if code is not None and n_rows > np.count_nonzero(matched.codes == code):
                raise ValueError(
                    f"The rows have {value!r} in {description}, where the noise lists "
                    f"{categories[code]!r}. Spell them alike."
                )

    def _add_numbers(self, stats: _BoundsStats) -> None:
        self._numbers = stats if self._numbers is None else self._numbers.plus(stats)

    def plus(self, other: Self) -> Self:
        """Give the check of the rows of both. Neither changes."""
        total = copy.deepcopy(self)
        total._n_present.update(other._n_present)
        for description, unlisted in other._unlisted.items():
            total._unlisted[description].update(unlisted)
        if other._numbers is not None:
            total._add_numbers(other._numbers)
        return total

    def refuse(self) -> None:
        """Raise an error that names a column whose reports would tell nothing, if there is one."""
        for description, unlisted in self._unlisted.items():
            n_present = self._n_present[description]
            is_lost = n_present >= MIN_VALUES and unlisted.total() >= NEARLY_ALL * n_present
            if is_lost and len(unlisted) > 1:
                commonest, _ = unlisted.most_common(1)[0]
                raise ValueError(
                    f"Nearly all the values of {description} are not on the noise's public list, "
                    f"such as {commonest!r}. List the values as the rows spell them."
                )
        if self._numbers is None:
            return
        too_narrow = self._numbers.too_narrow()
        if too_narrow:
            raise ValueError(too_narrow[0])
        # Part of a stream may rightly stay small in a column of times, or one with a heavy tail.
        too_wide = self.wide_bounds_warnings()
        if 2 * len(too_wide) >= len(self._numbers.descriptions):
            raise ValueError(too_wide[0])

    def wide_bounds_warnings(self) -> list[str]:
        """Give a message for each column whose values so far are all tiny beside its bounds."""
        if self._numbers is None or not self._checks_wide_bounds:
            return []
        return self._numbers.too_wide()
