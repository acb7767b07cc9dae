"""Epsilon-local differential privacy for all the features of a row."""

import warnings
from fractions import Fraction
from typing import Any, Self

import numpy as np

from . import _description, _settings
from ._base import Noise
from ._batch import Batch
from ._channel import Channel
from ._discrete import GridLaplace, grid_laplace
from ._keystream import Keystream
from ._laws import LAPLACE
from ._settings import Placement

# Below this the noise is over 100,000 times a column's range, and sampling it is slow.
_LEAST_COLUMN_EPSILON = Fraction(1, 100_000)


class LocalDPNoise(Noise):
    """Noise that gives each row's features epsilon-local differential privacy.

    The budget is split evenly over the columns. A number is clipped to its bounds, rounded at
    random to a grid and moved by discrete Laplace noise. A category gets randomised response. A
    missing number counts as the middle of its bounds, so the output does not show that it was
    missing. Labels are not covered, and each release of a row spends epsilon again.

    Parameters
    ----------
    epsilon : float
        The budget for one whole row, from 0.001 to 1e6. Lower hides more.
    bounds : (low, high) or mapping from column name to such a pair
        Finite public bounds for every number column. Never take them from the private rows. In
        the first form each end is a number or has one per column. With two plain numbers, the
        first `perturb` fixes the number of columns and records it in the description.
    categories : mapping from column name or position to a list, default=None
        The public categories of every categorical column. A missing or unlisted value counts as
        None if that is listed, and otherwise as a category drawn uniformly.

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

    def __init__(self, epsilon: float, bounds: Any, *, categories: Any = None) -> None:
        if bounds is None:
            raise ValueError("bounds are required. They must be public, not read from the data.")
        super().__init__(bounds, categories)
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

    @property
    def epsilon(self) -> float:
        """The budget for all the features of one row."""
        return self._epsilon

    @property
    def n_features(self) -> int | None:
        """The number of columns that share the budget, or None until `perturb` fixes it."""
        return self._width

    @property
    def scale(self) -> Any:
        """The Laplace scale in each column's units: (high - low) * n_features / epsilon."""
        return self._times_range(self._known_width() / self._epsilon, 1)

    @property
    def variance(self) -> Any:
        """The noise's variance: a float, an array with one per column, or a dict by name."""
        return self._times_range(self._mechanism(self._known_width()).variance, 2)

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

    def _bind(self, width: int) -> None:
        self._response_epsilon(width)
        self._width = width

    def _response_epsilon(self, width: int) -> Fraction:
        if width < 1:
            raise ValueError("LocalDPNoise needs bounds or categories for at least one column.")
        share = Fraction(self._epsilon) / width
        if share < _LEAST_COLUMN_EPSILON:
            raise ValueError(
                f"An epsilon of {self._epsilon:g} over {width} columns leaves each less than "
                f"{float(_LEAST_COLUMN_EPSILON):g}. Use a larger epsilon or fewer columns."
            )
        return share

    def _mechanism(self, width: int) -> GridLaplace:
        return grid_laplace(self._response_epsilon(width))

    def _variances(self, placement: Placement, categorical: np.ndarray) -> np.ndarray:
        names, width = placement.names, placement.width
        low, high = placement.bounds(self._bounds)
        listed = self._response_columns(names)
        if unlisted := [j for j in np.flatnonzero(categorical).tolist() if j not in listed]:
            raise ValueError(
                "Epsilon covers the whole row, but the noise has no public categories for "
                f"{_settings.list_columns(names, unlisted)}. List them in categories=, convert "
                "text that holds numbers, or drop what is not a feature."
            )
        if unbounded := np.flatnonzero(np.isinf(low) & ~categorical).tolist():
            raise ValueError(
                "Epsilon covers the whole row, but the noise has no bounds for "
                f"{_settings.list_columns(names, unbounded)}. Give public bounds, or drop what "
                "is not a feature."
            )
        if self._width not in (None, width):
            raise ValueError(
                f"The noise splits its budget over {self._width} columns, but X has {width}."
            )
        return self._mechanism(width).variance * (high - low) ** 2

    def _accept(self, batch: Batch, channel: Channel) -> None:
        """Accept every value: a refusal that depended on one would itself be a leak."""

    def _magnitudes(self, batch: Batch, channel: Channel) -> np.ndarray:
        return np.maximum(np.abs(channel.low), np.abs(channel.high))[batch.numeric]

    def _blur(self, block: np.ndarray, channel: Channel, stream: Keystream) -> None:
        mechanism, low, high = self._mechanism(self._known_width()), channel.low, channel.high
        shares = (np.clip(block, low, high) - low) / (high - low)
        shares[np.isnan(shares)] = 0.5
        block[:] = low + mechanism.report(stream, shares) * ((high - low) / mechanism.steps)

    def _warn_seeded(self) -> None:
        warnings.warn(
            "A seed is for simulation: with random_state there is no privacy guarantee, since "
            "anyone who guesses the seed can reproduce the noise.",
            stacklevel=3,
        )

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
        for key, value in noise._fields().items():
            if fields[key] != value:
                raise ValueError(f"{key!r} is {fields[key]!r}, but the other keys give {value!r}.")
        return noise

    def __repr__(self) -> str:
        return self._repr(
            epsilon=self._epsilon, bounds=self._bounds, categories=self._categories or None
        )
