"""Epsilon-local differential privacy for all the features of a row."""

from fractions import Fraction
from typing import Any, Self

import numpy as np

from . import _description
from ._channel import Channel
from ._discrete import GridLaplace, grid_laplace
from ._keystream import Keystream
from ._laws import LAPLACE
from ._owner_table import OwnerTable
from ._private import _PrivateNoise
from ._randomiser import ColumnIndex, Randomiser


class GridLaplaceRandomiser(Randomiser):
    """Scales a value to [0, 1] between its bounds, and reports it by `GridLaplace`."""

    def __init__(self, numbers: Channel, column_epsilon: Fraction) -> None:
        super().__init__(numbers)
        self._column_epsilon = column_epsilon
        self._sampler = grid_laplace(column_epsilon)
        self._range = self.high - self.low

    def encode(self, values: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        fractions = (values - self.low[columns]) / self._range[columns]
        fractions[np.isnan(fractions)] = 0.5  # a missing value counts as the middle
        return fractions

    def sample(self, stream: Keystream, inputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        return self._sampler.report(stream, inputs)

    def decode(self, outputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        return self.low[columns] + outputs * (self._range[columns] / self._sampler.steps)

    def key_parameters(self, column: int) -> list[Any]:
        return [str(self._column_epsilon), self._sampler.steps]

    def key_resolution(self, column: int) -> float:
        return min(self.deviation[column], self._range[column])


class LocalDPNoise(_PrivateNoise):
    """Noise that gives each row's features epsilon-local differential privacy.

    The budget is split evenly over the columns. A number is clipped to its bounds, rounded at
    random to a grid and moved by discrete Laplace noise. A category gets randomised response. A
    missing number counts as the middle of its bounds, so the output does not show that it was
    missing. Each release of a row spends epsilon again, unless it is unchanged and `perturb` has
    the same `key`. A model learns far more from `SampledDPNoise` at the same epsilon.

    Parameters
    ----------
    epsilon : float
        The budget for all the features of one row, from 0.001 to 1e6. Lower hides more.
    bounds : (low, high) or mapping from column name to such a pair
        Finite public bounds for every number column. Never take them from the private rows. In
        the first form each end is a number or has one per column. With two plain numbers, the
        first `perturb` fixes the number of columns and records it in the description.
    categories : mapping from column name or position to a list, default=None
        The public categories of every categorical column. A missing or unlisted value counts as
        None if that is listed, and otherwise as a category drawn uniformly.
    label_epsilon : float, default=None
        The budget of `perturb_labels`. A row then spends ``epsilon + label_epsilon`` in all.
        None leaves labels in the clear.
    classes : list, default=None
        The public classes. Required with `label_epsilon`.
    clear : list of column names, default=None
        Columns that may leave as they are. Epsilon does not cover them.

    Notes
    -----
    `cdf` and `quantile` are those of the continuous Laplace law with the same variance. The grid
    has at least 64 steps to the noise's scale.

    Examples
    --------
    >>> noise = LocalDPNoise(4.0, {"age": (18, 90)}, categories={"smoker": ["no", "yes"]})
    >>> noise.scale
    {'age': 36.0}
    """

    _kind = "local_dp"
    _law = LAPLACE

    def __init__(
        self,
        epsilon: float,
        bounds: Any,
        *,
        categories: Any = None,
        label_epsilon: float | None = None,
        classes: Any = None,
        clear: Any = None,
    ) -> None:
        super().__init__(epsilon, bounds, categories, label_epsilon, classes, clear)

    @property
    def scale(self) -> Any:
        """The Laplace scale in each column's units: (high - low) * n_features / epsilon."""
        return self._times_range(self._known_n_features() / self._epsilon, 1)

    def _sampler(self, n_covered: int) -> GridLaplace:
        return grid_laplace(self._column_epsilon(n_covered))

    def _n_sent(self, n_covered: int) -> int:
        return n_covered

    def _grid_steps(self, n_covered: int) -> int:
        return self._sampler(n_covered).steps

    def _unit_variance(self, n_covered: int) -> float:
        return self._sampler(n_covered).variance

    def _randomiser(self, batch: OwnerTable, channel: Channel) -> Randomiser:
        column_epsilon = self._column_epsilon(len(batch.covered))
        return GridLaplaceRandomiser(channel.of_numbers(batch.numeric), column_epsilon)

    def _fields(self) -> dict[str, Any]:
        scale = None if self._width is None else self.scale
        return {
            "epsilon": self._epsilon,
            "n_features": self._width,
            "scale": scale.tolist() if isinstance(scale, np.ndarray) else scale,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        _description.check_keys(fields, ("epsilon", "n_features", "scale", "bounds", "categories"))
        categories = _description.read_categories(fields["categories"])
        noise = cls(fields["epsilon"], fields["bounds"], categories=categories)
        if noise._width is None and type(fields["n_features"]) is int:
            noise._bind(fields["n_features"])
        noise._check_derived(fields)
        return noise

    def __repr__(self) -> str:
        return self._repr(
            epsilon=self._epsilon, bounds=self._bounds, categories=self._categories or None
        )
