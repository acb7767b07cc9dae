"""(Epsilon, delta)-differential privacy for the owner of a table, who blurs counts and not rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from .._input.names import Names
from .._output.display import warn_caller
from . import _description, _settings
from ._base import SEED_WARNING
from ._channel import Channel
from ._count_plan import MAX_CATEGORIES, MAX_COLUMNS, NUMBER_BINS, bin_count, refuse_large
from ._counter import RowCounter
from ._guarantee import count_guarantee
from ._keystream import key_from_seed
from ._laws import GAUSSIAN
from ._mechanism import NOT_FOR_ROWS
from ._noisy_counts import NoisyCounts
from ._owner_table import OwnerTable
from ._private import _PrivateNoise


class CountDPNoise(_PrivateNoise):
    """(Epsilon, delta)-differential privacy for a whole table, labels included. No row leaves.

    For each class, the owner counts the rows in the bins of every column and of pairs of columns,
    and adds exact discrete Gaussian noise to each count. The guarantee is for adding or removing
    one row. The owner sees every row, so the people in the table must trust it. Each release of a
    row spends the budget again, but releases of different rows do not add up.

    Parameters
    ----------
    epsilon : float
        The budget for one row, with its label, from 0.001 to 1e6. Lower hides more.
    bounds : (low, high) or mapping from column name to such a pair
        Finite public bounds for every number or date column. Never take them from the private rows.
        Each column gets 16 equal bins between them, and a value beyond counts in the outer bin. In
        the first form each end is a number or has one per column. With two plain numbers, the first
        `perturb_counts` fixes the number of columns and records it in the description.
    classes : list
        The public classes. A row with any other label, or with none, is not counted.
    categories : mapping from column name or position to a list, default=None
        The public categories of every categorical column, at most 255 for each. An unlisted value
        counts as missing.
    delta : float, default=1e-8
        The slack in the guarantee, from 1e-30 to 0.1. Keep it well below 1 / the number of rows.

    Notes
    -----
    Nothing is added to a value, so `variance` is 0, and there is no `cdf` or `quantile`.

    Examples
    --------
    >>> from ppfdt import PPFDTClassifier
    >>> from ppfdt.datasets import make_waveform
    >>> X, y = make_waveform(30_000, random_state=0)
    >>> noise = CountDPNoise(1.0, (-1.5, 5.5), classes=[0, 1, 2])
    >>> counts = noise.perturb_counts(X[:20_000, 3:18:2], y[:20_000])
    >>> PPFDTClassifier().fit(counts).score(X[20_000:, 3:18:2], y[20_000:]) > 0.75
    True
    """

    _kind = "count_dp"
    _law = GAUSSIAN  # a channel needs one, but nothing is added to a value
    _is_for_counts = True

    def __init__(
        self,
        epsilon: float,
        bounds: Any,
        *,
        classes: Any,
        categories: Any = None,
        delta: float = 1e-8,
    ) -> None:
        self._counted_classes = _settings.check_classes(classes)
        self._delta = _settings.number(delta, "delta", *_settings.DELTA_RANGE)
        super().__init__(epsilon, bounds, _check_categories(categories), None, None, None)

    @property
    def epsilon(self) -> float:
        """The budget for one row, with its label."""
        return self._epsilon

    @property
    def delta(self) -> float:
        """The slack in the guarantee."""
        return self._delta

    @property
    def variance(self) -> Any:
        """0 for each number column, since nothing is added to a value."""
        return self._times_range(0.0, 1)

    @property
    def classes(self) -> tuple:
        """The public classes, sorted."""
        return self._counted_classes

    def perturb_counts(
        self, X: Any, y: Any, *, random_state: Any = None, categorical_features: Any = None
    ) -> NoisyCounts:
        """Count a table in one pass, and add the noise.

        A table that the bounds, the categories or the classes plainly do not fit is refused.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
            Original rows, one for each person. NaN means missing.
        y : array-like of shape (n_samples,)
            Their true labels.
        random_state : int, Generator, RandomState or None, default=None
            A seed is for simulation, never for a release. With None the noise is fresh.
        categorical_features : list of names or positions, or a mask, default=None
            As in `Noise.perturb`. Each such column needs public categories.

        Returns
        -------
        NoisyCounts
        """
        seed = None if random_state is None else key_from_seed(random_state)
        counter = RowCounter(self)
        counter.add(X, y, categorical_features)
        counts = counter.release(seed)
        if seed:
            warn_caller(SEED_WARNING)
        return counts

    def _guarantee(self, cleared: Sequence[object] = (), has_label: bool = True) -> str:
        return count_guarantee(self._epsilon, self._delta)

    def _channel(self, names: Names, categorical: Sequence[bool]) -> Channel:
        """Give the channel of counting: numbers are binned, and every category is kept."""
        channel = super()._channel(names, categorical)
        responses = {j: (listed, 1.0) for j, (listed, _) in channel.responses.items()}
        return replace(channel, responses=responses, counted_bins=NUMBER_BINS)

    def _set_clear(self, clear: Any) -> None:
        if clear:
            raise ValueError("No column leaves beside counts, so none can be in clear.")
        super()._set_clear(clear)

    def _bind(self, n_covered: int) -> None:
        category_bins = [bin_count(categories) for categories in self._categories.values()]
        number_bins = [bin_count(None)] * (n_covered - len(category_bins))
        refuse_large(category_bins + number_bins, len(self.classes))
        super()._bind(n_covered)

    def _n_sent(self, n_covered: int) -> int:
        return 1  # no budget is split among columns

    def _unit_variance(self, n_covered: int) -> float:
        return 0.0

    def _evaluate_law(self, function: Callable[..., np.ndarray], argument: ArrayLike) -> Any:
        raise TypeError("CountDPNoise is not added to a value, so it has no cdf or quantile.")

    def _randomiser(self, batch: OwnerTable, channel: Channel) -> NoReturn:
        raise TypeError(NOT_FOR_ROWS)

    def _fields(self) -> dict[str, Any]:
        return {
            "epsilon": self._epsilon,
            "delta": self._delta,
            "n_features": self._width,
            "classes": list(self.classes),
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        keys = ("epsilon", "delta", "n_features", "classes", "bounds", "categories")
        _description.check_keys(fields, keys)
        noise = cls(
            fields["epsilon"],
            fields["bounds"],
            classes=fields["classes"],
            categories=_description.read_categories(fields["categories"]),
            delta=fields["delta"],
        )
        if fields["n_features"] is not None:
            n_covered = _settings.integer(fields["n_features"], "n_features", 1, MAX_COLUMNS)
            noise._bind(noise._width or n_covered)
        noise._check_derived(fields)
        return noise

    def __repr__(self) -> str:
        return self._repr(
            epsilon=self._epsilon,
            bounds=self._bounds,
            classes=self.classes,
            categories=self._categories or None,
            delta=self._delta,
        )


def _check_categories(categories: Any) -> _settings.Categories:
    checked = _settings.check_categories(categories)
    for column, values in checked.items():
        n_categories = bin_count(values) - 1  # the other bin is for missing values
        if not 1 <= n_categories <= MAX_CATEGORIES:
            raise ValueError(
                f"Column {column!r} has {n_categories:,} public categories, and counts take from "
                f"1 to {MAX_CATEGORIES}. List the commonest. The rest count as missing values."
            )
    return checked
