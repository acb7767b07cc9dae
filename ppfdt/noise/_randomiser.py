"""The local randomiser of numbers: what each kind of noise does to one value."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from ._channel import Channel
from ._keystream import Keystream

# Which number columns some values come from, as an index into per-column arrays: one column,
# a slice for a block of whole rows, or an array with the column of each value.
ColumnIndex: TypeAlias = int | slice | np.ndarray


class Randomiser(ABC):
    """Turns the numbers of one table into reports: ``decode(sample(encode(clip(value))))``.

    Only `sample` is random. The steps are apart because repeatable noise derives a cell's random
    bits from its encoded value.

    Attributes
    ----------
    low, high, deviation : ndarray of shape (n_number_columns,)
        Each column's bounds, and the standard deviation of its noise.
    """

    def __init__(self, numbers: Channel) -> None:
        """`numbers` is the channel of the number columns alone."""
        self.low = numbers.low
        self.high = numbers.high
        self.deviation = numbers.deviation
        self._has_bounds = numbers.bounds is not None

    def report(self, stream: Keystream, values: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        """Take all the steps. It may overwrite `values`."""
        self.clip(values, columns)
        inputs = self.encode(values, columns)
        outputs = self.sample(stream, inputs, columns)
        return self.decode(outputs, columns)

    def clip(self, values: np.ndarray, columns: ColumnIndex) -> None:
        """Clip values to their bounds, in place."""
        if self._has_bounds:
            np.clip(values, self.low[columns], self.high[columns], out=values)

    @abstractmethod
    def encode(self, values: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        """Give clipped values as the inputs of `sample`."""

    @abstractmethod
    def sample(self, stream: Keystream, inputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        """Draw an output for each input."""

    @abstractmethod
    def decode(self, outputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        """Give the outputs of `sample` in their columns' units."""

    @abstractmethod
    def key_parameters(self, column: int) -> list[Any]:
        """List the parameters of `sample`, from which repeatable noise derives a column's key."""

    @abstractmethod
    def key_resolution(self, column: int) -> float:
        """Give the distance that `_repeatable.canonical_values` must not blur in a column."""
