"""The settings that every noise has, and how they are matched to a table's columns.

A noise is built in three layers, each a subclass of the one before:

1. `NoiseSpec`, here, turns the settings and a table's columns into a `Channel`.
2. `_mechanism.NoiseMechanism` randomises rows and labels as that channel says.
3. `_base.Noise` is the public interface, which puts `_gate.Gate` in front of the mechanism.

A column is *cleared* if the noise names it in `clear`, and *covered* otherwise.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from .._input.names import Names
from .._output.display import warn_caller
from . import _discrete, _settings
from ._channel import Channel, Sampling
from ._guarantee import guarantee
from ._laws import Law
from ._placement import Placement
from ._settings import BoundsSetting, Categories


class NoiseSpec(ABC):
    """A noise's public settings: bounds, categories, cleared columns and the label's budget."""

    _kind: ClassVar[str]  # its name in a noise file
    _law: ClassVar[Law]

    def __init__(
        self,
        bounds: Any,
        categories: Any,
        label_epsilon: Any,
        classes: Any,
        clear: Any,
        scales: Any = None,
    ) -> None:
        self._label_epsilon, self._classes = _settings.check_label_privacy(label_epsilon, classes)
        self._bounds = _settings.check_bounds(bounds)
        self._categories = _settings.check_categories(categories)
        # The names of the columns that sequences and positions refer to, where they are known.
        self._order = _settings.series_order(scales, bounds)
        self._announced: set[str] = set()  # the warnings that have been given
        self._set_clear(clear)

    def _set_clear(self, clear: Any) -> None:
        self._clear = _settings.check_clear(clear)
        protected = {*self._categories, *self._bounded_names()}
        for column in self._clear:
            if column in protected:
                raise ValueError(
                    f"Column {column!r} is in clear, but has bounds or categories too."
                )

    @property
    def bounds(self) -> BoundsSetting | None:
        """The bounds that values are clipped to before the noise, and again at scoring."""
        return copy.copy(self._bounds)

    @property
    def categories(self) -> Categories:
        """The public categories of each column that gets randomised response."""
        return dict(self._categories)

    @property
    def clear(self) -> tuple[str | int, ...]:
        """The columns that may leave unprotected. A table need not have them."""
        return self._clear

    @property
    def label_epsilon(self) -> float | None:
        """The label's budget, which adds to the features'. None leaves labels in the clear."""
        return self._label_epsilon

    @property
    def classes(self) -> tuple | None:
        """The public classes, sorted, if labels get randomised response."""
        return self._classes

    def _warn_once(self, message: str) -> None:
        """Warn, unless this noise object has given the same warning before."""
        if message not in self._announced:
            warn_caller(message)
            self._announced.add(message)

    # The privacy budget

    @property
    def _row_epsilon(self) -> float | None:
        """The epsilon of a row's features plus that of its label. None for additive noise."""
        return None

    @property
    def _categories_epsilon(self) -> float | None:
        """The total epsilon of the columns in `categories`, if they have a separate budget."""
        return None

    @abstractmethod
    def _column_epsilon(self, n_covered: int, column: str | int | None = None) -> Fraction:
        """Give the epsilon that one column's report spends. `column` is a key of `categories`."""

    def _guarantee(self, cleared: Sequence[object] = (), has_label: bool = True) -> str:
        """State a row's privacy guarantee in words, if the `cleared` columns get no noise."""
        return guarantee(
            self._row_epsilon, self._label_epsilon, self._categories_epsilon, cleared, has_label
        )

    # The columns that the settings refer to

    def _has_positional_settings(self) -> bool:
        """Say whether some setting is a sequence with one entry per column, in column order."""
        if not isinstance(self._bounds, tuple):
            return False
        return any(isinstance(end, tuple) for end in self._bounds)

    def _expected_n_columns(self) -> int | None:
        """Give the number of columns that the settings imply, if they imply one."""
        return None

    def _bounded_names(self) -> list[str]:
        """Give the columns whose bounds are given by name."""
        return list(self._bounds) if isinstance(self._bounds, dict) else []

    def _column_names(self) -> list[str | int]:
        """Give each column that a setting other than `clear` names, once, in the noise's order."""
        names: list[str | int] = [*(self._order or ()), *self._bounded_names()]
        names += sorted(column for column in self._categories if isinstance(column, str))
        # 3 and "3" name one column. It keeps its first spelling and its last position.
        by_text = {str(name): name for name in reversed(names)}
        return list(reversed(by_text.values()))

    # Matching the settings to a table

    def _placement(self, names: Names, n_columns: int) -> Placement:
        return Placement(names, n_columns, self._order)

    def _cleared_columns(self, names: Names, n_columns: int) -> set[int]:
        """Give the positions of the table's columns that are in `clear`."""
        if not self._clear:
            return set()
        return self._placement(names, n_columns).positions_if_present(self._clear)

    def _allowed_unprotected(self, names: Names, n_columns: int) -> set[int]:
        """Give the positions of the columns that the owner has chosen to leave without noise."""
        return self._cleared_columns(names, n_columns)

    def _response_columns(self, names: Names) -> dict[int, tuple]:
        """Map the position of each column that gets randomised response to its public categories.

        Such a column is categorical, whatever its dtype.
        """
        placement = self._placement(names, len(names or ()))
        by_position = {
            placement.position(column, "categories"): categories
            for column, categories in self._categories.items()
        }
        if len(by_position) < len(self._categories):
            raise ValueError("categories lists one column twice, by name and by position.")
        return by_position

    def _channel(self, names: Names, categorical: Sequence[bool]) -> Channel:
        """Give what the noise does to each column of a table, or raise if it does not fit them."""
        n_columns = len(categorical)
        placement = self._placement(names, n_columns)
        is_cleared = np.isin(np.arange(n_columns), list(self._cleared_columns(names, n_columns)))
        n_covered = n_columns - int(is_cleared.sum())

        is_categorical = np.array(categorical, dtype=bool)
        responses = {}
        for column, j in zip(self._categories, self._response_columns(names), strict=True):
            if j >= n_columns:
                raise ValueError(
                    f"The noise gives categories for column {j}, but X has {n_columns} columns."
                )
            is_categorical[j] = True
            categories = self._categories[column]
            epsilon = self._column_epsilon(n_covered, column)
            responses[j] = (categories, _discrete.keep_probability(epsilon, len(categories)))

        variance = self._variances(placement, is_categorical, is_cleared)
        low, high = placement.bounds(self._bounds)
        gets_no_addition = is_categorical | is_cleared
        variance[gets_no_addition] = 0
        low[gets_no_addition] = -np.inf
        high[gets_no_addition] = np.inf
        return Channel(
            self._law,
            variance,
            low,
            high,
            responses,
            sampling=self._sampling(n_covered),
            labels=self._label_response(),
            steps=self._grid_steps(n_covered),
        )

    @abstractmethod
    def _variances(
        self, placement: Placement, is_categorical: np.ndarray, is_cleared: np.ndarray
    ) -> np.ndarray:
        """Give the variance per column. Entries for categorical or cleared ones are ignored."""

    def _label_response(self) -> tuple[tuple, float] | None:
        """Give `Channel.labels`: the public classes, and the probability of keeping a label."""
        if self._label_epsilon is None or self._classes is None:
            return None
        epsilon = Fraction(self._label_epsilon)
        return self._classes, _discrete.keep_probability(epsilon, len(self._classes))

    def _grid_steps(self, n_covered: int) -> int | None:
        """Give `Channel.steps`, if the reports of numbers lie on a grid."""
        return None

    def _sampling(self, n_covered: int) -> Sampling | None:
        """Give `Channel.sampling`, if a row sends only some of its columns."""
        return None
