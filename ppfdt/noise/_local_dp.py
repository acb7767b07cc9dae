"""Epsilon-local differential privacy for all the features of a row."""

from typing import Any, Self

import numpy as np

from .._input.tables import Coded
from . import _description
from ._batch import OwnerTable
from ._channel import Channel
from ._discrete import GridLaplace, grid_laplace
from ._keystream import Keystream
from ._laws import LAPLACE
from ._mechanism import repeat_responses, respond
from ._private import _PrivateNoise
from ._repeatable import KeyedRows, settled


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
        The budget of `perturb_labels`. A record then spends ``epsilon + label_epsilon`` in all.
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

    _kind, _law = "local_dp", LAPLACE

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
        return self._times_range(self._known_width() / self._epsilon, 1)

    def _mechanism(self, width: int) -> GridLaplace:
        return grid_laplace(self._response_epsilon(width))

    def _sent(self, width: int) -> int:
        return width

    def _grid_steps(self, width: int) -> int:
        return self._mechanism(width).steps

    def _unit_variance(self, width: int) -> float:
        return self._mechanism(width).variance

    def _randomise(
        self, batch: OwnerTable, channel: Channel, stream: Keystream
    ) -> dict[int, Coded]:
        mechanism = self._mechanism(len(batch.covered))
        low, high = channel.low[batch.numeric], channel.high[batch.numeric]
        for block in batch.blocks():
            shares = _shares(np.clip(block, low, high), low, high)
            block[:] = low + mechanism.report(stream, shares) * ((high - low) / mechanism.steps)
        return respond(batch, channel, stream)

    def _repeat(
        self, batch: OwnerTable, channel: Channel, keyed: KeyedRows, columns: list[str]
    ) -> dict[int, Coded]:
        mechanism, deviation = self._mechanism(len(batch.covered)), channel.deviation
        budget = str(self._response_epsilon(len(batch.covered)))
        for j, values in zip(batch.numeric, batch.values.T, strict=True):
            low, high = channel.low[j], channel.high[j]
            shares = _shares(settled(values, min(deviation[j], high - low), low, high), low, high)
            context = [columns[j], self._kind, low, high, budget, mechanism.steps]
            points = keyed.draw(mechanism.report, context, shares)
            values[:] = low + points * ((high - low) / mechanism.steps)
        return repeat_responses(batch, channel, keyed, columns)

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


def _shares(clipped: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Give each value's place between its bounds, from 0 to 1, with the middle for NaN."""
    shares = (clipped - low) / (high - low)
    shares[np.isnan(shares)] = 0.5
    return shares
