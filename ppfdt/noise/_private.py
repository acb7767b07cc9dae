"""The base of the differentially private noises: an epsilon, and a public domain per column."""

from abc import abstractmethod
from fractions import Fraction
from typing import Any

import numpy as np

from . import _settings
from ._base import Noise
from ._channel import Channel
from ._owner_table import OwnerTable
from ._placement import Placement, list_columns

# Below this the noise is over 100,000 times a column's range, and sampling it is slow.
_MIN_COLUMN_EPSILON = Fraction(1, 100_000)


class _PrivateNoise(Noise):
    """A noise whose epsilon is proved. Every covered column needs public bounds or categories.

    The columns that a row sends share epsilon evenly, so the noise depends on the number of
    columns. If the bounds do not give that number, the first table does, through `_bind`.
    """

    def __init__(
        self,
        epsilon: float,
        bounds: Any,
        categories: Any,
        label_epsilon: Any,
        classes: Any,
        clear: Any,
    ) -> None:
        if bounds is None:
            raise ValueError("bounds are required. They must be public, not read from the data.")
        super().__init__(bounds, categories, label_epsilon, classes, clear)
        self._epsilon = _settings.number(epsilon, "epsilon", *_settings.EPSILON_RANGE)
        self._width: int | None = None  # the number of covered columns

        ranges = self._ranges()
        lengths = np.array(list(ranges.values()) if isinstance(ranges, dict) else ranges)
        if not ((lengths >= 1e-130) & (lengths <= 1e130)).all():
            raise ValueError(
                f"bounds must be finite, and between 1e-130 and 1e130 apart, got {bounds!r}."
            )
        if isinstance(ranges, dict):
            for name in ranges:
                if name in self._categories:
                    raise ValueError(f"Column {name!r} has both bounds and categories.")
            self._bind(len(ranges) + len(self._categories))
        elif lengths.ndim:
            self._bind(len(lengths))

    def _set_clear(self, clear: Any) -> None:
        super()._set_clear(clear)
        if not all(isinstance(column, str) for column in self._clear):
            raise TypeError(f"Under {type(self).__name__}, clear takes names, and no positions.")

    @property
    def epsilon(self) -> float:
        """The budget for all the features of one row, but for those in `clear`."""
        return self._epsilon

    @property
    def n_features(self) -> int | None:
        """The number of columns in a row, or None until `perturb` fixes it."""
        return self._width

    @property
    def variance(self) -> Any:
        """The noise's variance: a float, an array with one per column, or a dict by name."""
        return self._times_range(self._unit_variance(self._known_n_features()), 2)

    @property
    def _row_epsilon(self) -> float:
        return self._epsilon + (self._label_epsilon or 0.0)

    @abstractmethod
    def _n_sent(self, n_covered: int) -> int:
        """Give the number of columns that share a row's budget."""

    @abstractmethod
    def _unit_variance(self, n_covered: int) -> float:
        """Give the variance of a number column whose bounds are 1 apart."""

    def _ranges(self) -> Any:
        """Give high - low: a float, an array with one per column, or a dict by name."""
        if isinstance(self._bounds, dict):
            return {name: high - low for name, (low, high) in self._bounds.items()}
        assert self._bounds is not None
        ranges = np.subtract(self._bounds[1], self._bounds[0])
        return ranges if ranges.ndim else float(ranges)

    def _times_range(self, factor: float, power: int) -> Any:
        """Give ``factor * (high - low)**power``, in the form that `_ranges` has."""
        ranges = self._ranges()
        if isinstance(ranges, dict):
            return {name: factor * length**power for name, length in ranges.items()}
        return factor * ranges**power

    def _known_n_features(self) -> int:
        if self._width is None:
            raise ValueError(
                "The noise depends on the number of columns, which is not known yet. Call perturb "
                "first, or give bounds for each column."
            )
        return self._width

    def _expected_n_columns(self) -> int | None:
        return self._width

    def _bind(self, n_covered: int) -> None:
        self._column_epsilon(n_covered)  # raises if the budget cannot be split so many ways
        self._width = n_covered

    def _column_epsilon(self, n_covered: int, column: str | int | None = None) -> Fraction:
        if n_covered < 1:
            raise ValueError(
                f"{type(self).__name__} needs bounds or categories for at least one column."
            )
        n_sent = self._n_sent(n_covered)
        share = Fraction(self._epsilon) / n_sent
        if share < _MIN_COLUMN_EPSILON:
            raise ValueError(
                f"An epsilon of {self._epsilon:g} over {n_sent} columns leaves each less than "
                f"{float(_MIN_COLUMN_EPSILON):g}. Use a larger epsilon or fewer columns."
            )
        return share

    def _variances(
        self, placement: Placement, is_categorical: np.ndarray, is_cleared: np.ndarray
    ) -> np.ndarray:
        names = placement.names
        n_covered = placement.n_columns - int(is_cleared.sum())
        low, high = placement.bounds(self._bounds)
        listed = self._response_columns(names)
        need_categories = np.flatnonzero(is_categorical & ~is_cleared).tolist()
        unlisted = [j for j in need_categories if j not in listed]
        if unlisted:
            raise ValueError(
                "Epsilon covers the whole row, but the noise has no public categories for "
                f"{list_columns(names, unlisted)}. List them in categories=, convert "
                "text that holds numbers, or name in clear= what may leave as it is."
            )
        is_number = ~is_categorical & ~is_cleared
        unbounded = np.flatnonzero(np.isinf(low) & is_number).tolist()
        if unbounded:
            raise ValueError(
                "Epsilon covers the whole row, but the noise has no bounds for "
                f"{list_columns(names, unbounded)}. Give public bounds, or name in "
                "clear= what may leave as it is."
            )
        if self._width not in (None, n_covered):
            raise ValueError(
                f"The noise splits its budget over {self._width} columns, but X has {n_covered}."
            )
        return self._unit_variance(n_covered) * np.where(is_number, high - low, 0) ** 2

    def _check_values(self, batch: OwnerTable, channel: Channel) -> None:
        """Accept every value: a refusal that depended on one would itself be a leak."""

    def _magnitudes(self, batch: OwnerTable, channel: Channel) -> np.ndarray:
        return np.maximum(np.abs(channel.low), np.abs(channel.high))[batch.numeric]

    def _check_derived(self, fields: dict[str, Any]) -> None:
        """Refuse a description whose keys contradict each other."""
        for key, value in self._fields().items():
            if fields[key] != value:
                raise ValueError(f"{key!r} is {fields[key]!r}, but the other keys give {value!r}.")
