"""Epsilon-local differential privacy that spends a row's budget on a few of its columns."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._input.schema import MAX_FEATURES
from . import _description, _discrete, _settings, _tuning
from ._channel import Channel, Sampling
from ._keystream import Keystream
from ._laws import GAUSSIAN
from ._owner_table import OwnerTable
from ._private import _PrivateNoise
from ._randomiser import ColumnIndex, Randomiser
from ._sampled_categories import without_none

_MAX_BINS = 31  # so that the histogram mixture has room for every cell


def bins_of(values: np.ndarray, low: Any, high: Any, bins: int) -> np.ndarray:
    """Give each value's bin, of so many equal ones between its bounds, or -1 for NaN."""
    with np.errstate(over="ignore"):
        fractional_bins = (values - low) / ((high - low) / bins)
    # Privacy rests on this clip alone, and not on the floating point above it.
    return np.fmax(fractional_bins.clip(0, bins - 1), -1).astype(np.int32)


class SquareWaveRandomiser(Randomiser):
    """Puts a value in a bin, draws a cell as `Sampling` describes, and reports its centre."""

    def __init__(self, numbers: Channel) -> None:
        super().__init__(numbers)
        assert numbers.sampling
        self._sampling = numbers.sampling
        self._bin_width = (self.high - self.low) / self._sampling.bins

    def clip(self, values: np.ndarray, columns: ColumnIndex) -> None:
        """Do nothing, since `bins_of` puts a value beyond the bounds in the outer bin."""

    def encode(self, values: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        return bins_of(values, self.low[columns], self.high[columns], self._sampling.bins)

    def sample(self, stream: Keystream, inputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        return _discrete.square_wave(stream, inputs.ravel(), self._sampling).reshape(inputs.shape)

    def decode(self, outputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        centres_in_bins = outputs + (0.5 - self._sampling.reach)
        return self.low[columns] + centres_in_bins * self._bin_width[columns]

    def key_parameters(self, column: int) -> list[Any]:
        return [self._sampling.bins, self._sampling.reach, self._sampling.keep]

    def key_resolution(self, column: int) -> float:
        return self._bin_width[column]


class SampledDPNoise(_PrivateNoise):
    """Epsilon-local differential privacy for a row, which sends only a few of its columns.

    Each row reports `n_reported` columns, picked at random whatever it holds, and the others leave
    as missing. The picked columns share the budget. A number is clipped, put in one of some equal
    bins and reported as the centre of a cell, which is likelier near its bin and can lie outside
    the bounds. A category gets randomised response. A picked value that is missing is reported
    uniformly. Each release of a row spends epsilon again, unless it is unchanged and `perturb` has
    the same `key`.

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
        None if that is listed, and otherwise as a category drawn uniformly. Under a `key` it is
        always the latter.
    n_reported : int or "auto", default="auto"
        The number of columns that a row sends. "auto" follows from epsilon and the number of
        columns.
    label_epsilon : float, default=None
        The budget of `perturb_labels`. A row then spends ``epsilon + label_epsilon`` in all.
        None leaves labels in the clear.
    classes : list, default=None
        The public classes. Required with `label_epsilon`.
    clear : list of column names, default=None
        Columns that may leave as they are. Epsilon does not cover them. A model leaves them out.

    Notes
    -----
    The noise is not additive, so it has no `cdf` or `quantile`. Its `variance` is the mean squared
    distance from a value to its report, for values spread evenly between the bounds.

    Examples
    --------
    >>> noise = SampledDPNoise(1.0, (0, 100), n_reported=1)
    >>> np.isnan(noise.perturb([[34, 80, 12], [71, 65, 3]])).sum(axis=1)
    array([2, 2])
    """

    _kind = "sampled_dp"
    _law = GAUSSIAN  # a channel needs one, but nothing is added

    def __init__(
        self,
        epsilon: float,
        bounds: Any,
        *,
        categories: Any = None,
        n_reported: int | str = "auto",
        label_epsilon: float | None = None,
        classes: Any = None,
        clear: Any = None,
    ) -> None:
        self._reported = _check_reported(n_reported)
        self._grid: tuple[int, int] | None = None  # bins and reach
        super().__init__(
            epsilon, bounds, _check_categories(categories), label_epsilon, classes, clear
        )

    @property
    def n_reported(self) -> int | None:
        """The number of columns that a row sends. For "auto", None until `n_features` is known."""
        return self._reported

    def _n_sent(self, n_covered: int) -> int:
        if self._reported is None:
            return _tuning.reported_columns(self._epsilon, n_covered)
        if self._reported > n_covered:
            raise ValueError(f"n_reported is {self._reported}, but a row has {n_covered} columns.")
        return self._reported

    def _sampling(self, n_covered: int) -> Sampling:
        column_epsilon = self._column_epsilon(n_covered)
        if self._grid:
            bins, reach = self._grid
        else:
            bins = _tuning.BINS
            reach = _tuning.wave_reach(float(column_epsilon), bins)
        keep = _discrete.keep_probability(column_epsilon, bins + 2 * reach, 2 * reach + 1)
        return Sampling(self._n_sent(n_covered), bins, reach, keep)

    def _bind(self, n_covered: int) -> None:
        super()._bind(n_covered)
        sampling = self._sampling(n_covered)
        self._reported = sampling.reported
        self._grid = (sampling.bins, sampling.reach)

    def _unit_variance(self, n_covered: int) -> float:
        return self._sampling(n_covered).variance

    def _evaluate_law(self, function: Callable[..., np.ndarray], argument: ArrayLike) -> Any:
        raise TypeError("SampledDPNoise is not added to a value, so it has no cdf or quantile.")

    def _resolution(self, channel: Channel) -> np.ndarray:
        assert channel.sampling
        return (channel.high - channel.low) / channel.sampling.bins

    def _randomiser(self, batch: OwnerTable, channel: Channel) -> Randomiser:
        return SquareWaveRandomiser(channel.of_numbers(batch.numeric))

    def _fields(self) -> dict[str, Any]:
        bins, reach = self._grid or (None, None)
        return {
            "epsilon": self._epsilon,
            "n_features": self._width,
            "n_reported": self._reported,
            "bins": bins,
            "reach": reach,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        keys = ("epsilon", "n_features", "n_reported", "bins", "reach", "bounds", "categories")
        _description.check_keys(fields, keys)
        noise = cls(
            fields["epsilon"],
            fields["bounds"],
            categories=_description.read_categories(fields["categories"]),
            n_reported="auto" if fields["n_reported"] is None else fields["n_reported"],
        )
        if fields["n_features"] is not None:
            n_covered = _settings.integer(fields["n_features"], "n_features", 1, MAX_FEATURES)
            bins = _settings.integer(fields["bins"], "bins", 2, _MAX_BINS)
            reach = _settings.integer(fields["reach"], "reach", 0, bins // 2)
            noise._grid = (bins, reach)
            noise._bind(noise._width or n_covered)
        noise._check_derived(fields)
        return noise

    def __repr__(self) -> str:
        return self._repr(
            epsilon=self._epsilon,
            bounds=self._bounds,
            categories=self._categories or None,
            n_reported=self._reported,
        )


def _check_reported(n_reported: Any) -> int | None:
    """Give `n_reported` as a number, or None for "auto"."""
    if not isinstance(n_reported, str):
        return _settings.integer(n_reported, "n_reported", 1, MAX_FEATURES)
    if n_reported != "auto":
        raise ValueError(f'n_reported must be "auto" or a whole number, got {n_reported!r}.')
    return None


def _check_categories(categories: Any) -> _settings.Categories:
    checked = _settings.check_categories(categories)
    for column, values in checked.items():
        if len(without_none(values)) < 2:
            raise ValueError(
                f"The categories of column {column!r} must be two or more beside None. Fill the "
                "missing values with a category of their own."
            )
    return checked
