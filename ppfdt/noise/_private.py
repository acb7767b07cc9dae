"""What the noises with a proved epsilon share: public bounds or categories for every column."""

from abc import abstractmethod
from fractions import Fraction
from typing import Any

import numpy as np

from . import _settings
from ._base import Noise
from ._batch import OwnerTable
from ._channel import Channel
from ._settings import Placement

# Below this the noise is over 100,000 times a column's range, and sampling it is slow.
_LEAST_COLUMN_EPSILON = Fraction(1, 100_000)


class _PrivateNoise(Noise):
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
        self._width: int | None = None

        ranges = self._ranges()
        sizes = np.array(list(ranges.values()) if isinstance(ranges, dict) else ranges)
        if not ((sizes >= 1e-130) & (sizes <= 1e130)).all():
            raise ValueError(
                f"bounds must be finite, and between 1e-130 and 1e130 apart, got {bounds!r}."
            )
        if isinstance(ranges, dict):
            if both := [name for name in ranges if name in self._categories]:
                raise ValueError(f"Column {both[0]!r} has both bounds and categories.")
            self._bind(len(ranges) + len(self._categories))
        elif sizes.ndim:
            self._bind(len(sizes))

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
        return self._times_range(self._unit_variance(self._known_width()), 2)

    @property
    def _record_epsilon(self) -> float:
        return self._epsilon + (self._label_epsilon or 0.0)

    @abstractmethod
    def _sent(self, width: int) -> int:
        """Give the number of columns that share a row's budget."""

    @abstractmethod
    def _unit_variance(self, width: int) -> float:
        """Give the variance of a number column whose bounds are 1 apart."""

    def _ranges(self) -> Any:
        if isinstance(self._bounds, dict):
            return {name: high - low for name, (low, high) in self._bounds.items()}
        assert self._bounds is not None
        ranges = np.subtract(self._bounds[1], self._bounds[0])
        return ranges if ranges.ndim else float(ranges)

    def _times_range(self, factor: float, power: int) -> Any:
        ranges = self._ranges()
        if isinstance(ranges, dict):
            return {name: factor * size**power for name, size in ranges.items()}
        return factor * ranges**power

    def _known_width(self) -> int:
        if self._width is None:
            raise ValueError(
                "The noise depends on the number of columns, which is not known yet. Call perturb "
                "first, or give bounds for each column."
            )
        return self._width

    def _listed_width(self) -> int | None:
        return self._width

    def _bind(self, width: int) -> None:
        self._response_epsilon(width)
        self._width = width

    def _response_epsilon(self, width: int, column: str | int | None = None) -> Fraction:
        if width < 1:
            raise ValueError(
                f"{type(self).__name__} needs bounds or categories for at least one column."
            )
        share = Fraction(self._epsilon) / (sent := self._sent(width))
        if share < _LEAST_COLUMN_EPSILON:
            raise ValueError(
                f"An epsilon of {self._epsilon:g} over {sent} columns leaves each less than "
                f"{float(_LEAST_COLUMN_EPSILON):g}. Use a larger epsilon or fewer columns."
            )
        return share

    def _variances(
        self, placement: Placement, categorical: np.ndarray, cleared: np.ndarray
    ) -> np.ndarray:
        names = placement.names
        width = placement.width - int(cleared.sum())
        low, high = placement.bounds(self._bounds)
        listed = self._response_columns(names)
        if unlisted := [
            j for j in np.flatnonzero(categorical & ~cleared).tolist() if j not in listed
        ]:
            raise ValueError(
                "Epsilon covers the whole row, but the noise has no public categories for "
                f"{_settings.list_columns(names, unlisted)}. List them in categories=, convert "
                "text that holds numbers, or name in clear= what may leave as it is."
            )
        if unbounded := np.flatnonzero(np.isinf(low) & ~categorical & ~cleared).tolist():
            raise ValueError(
                "Epsilon covers the whole row, but the noise has no bounds for "
                f"{_settings.list_columns(names, unbounded)}. Give public bounds, or name in "
                "clear= what may leave as it is."
            )
        if self._width not in (None, width):
            raise ValueError(
                f"The noise splits its budget over {self._width} columns, but X has {width}."
            )
        return self._unit_variance(width) * np.where(categorical | cleared, 0, high - low) ** 2

    def _accept(self, batch: OwnerTable, channel: Channel) -> None:
        """Accept every value: a refusal that depended on one would itself be a leak."""

    def _magnitudes(self, batch: OwnerTable, channel: Channel) -> np.ndarray:
        return np.maximum(np.abs(channel.low), np.abs(channel.high))[batch.numeric]

    def _check_derived(self, fields: dict[str, Any]) -> None:
        """Refuse a description whose keys contradict each other."""
        for key, value in self._fields().items():
            if fields[key] != value:
                raise ValueError(f"{key!r} is {fields[key]!r}, but the other keys give {value!r}.")
