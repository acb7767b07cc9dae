"""Additive noise: a noisy value is W = X + R, with R drawn from a symmetric law.

It hides single values, and is not differential privacy.
"""

import copy
import math
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np

from .._input import tables
from .._input.names import Names, find_columns
from . import _description, _settings
from ._base import Noise
from ._channel import Channel
from ._keystream import Keystream
from ._laws import GAUSSIAN, LAPLACE, UNIFORM
from ._owner_table import OwnerTable
from ._placement import Placement, list_columns
from ._randomiser import ColumnIndex, Randomiser
from ._settings import PerColumn
from ._snr import category_arguments, measure_table


class AdditiveRandomiser(Randomiser):
    """Clips a value and adds ``deviation * F^-1(U)``, where F is the law's CDF at unit variance."""

    def __init__(self, numbers: Channel, scales: np.ndarray) -> None:
        super().__init__(numbers)
        self._law = numbers.law
        self._scales = scales

    def encode(self, values: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        return values

    def sample(self, stream: Keystream, inputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        inputs += self._law.unit_quantile(stream.open_unit(inputs.shape)) * self.deviation[columns]
        return inputs

    def decode(self, outputs: np.ndarray, columns: ColumnIndex) -> np.ndarray:
        return outputs

    def key_parameters(self, column: int) -> list[Any]:
        return [self._scales[column]]

    def key_resolution(self, column: int) -> float:
        return self.deviation[column]


class _AdditiveNoise(Noise):
    """The base of the additive noises, which differ only in their law and its scale parameter."""

    _parameter: ClassVar[str]  # the public name of the scale
    _unit_variance: ClassVar[float]  # the variance when the scale is 1

    def __init__(
        self,
        scales: Any,
        bounds: Any,
        categories: Any,
        category_epsilon: Any,
        label_epsilon: Any,
        classes: Any,
        clear: Any,
    ) -> None:
        self._scales = _settings.check_scales(scales, self._parameter)
        super().__init__(bounds, categories, label_epsilon, classes, clear, scales)
        self._category_epsilon = _settings.check_category_epsilon(
            category_epsilon, self._categories
        )

    def _set_clear(self, clear: Any) -> None:
        super()._set_clear(clear)
        if not isinstance(self._scales, dict):
            return
        for column in self._clear:
            if isinstance(column, str) and self._scales.get(column):
                raise ValueError(f"Column {column!r} is in clear, but has a {self._parameter} too.")

    @classmethod
    def from_snr(
        cls,
        X: Any,
        snr: float = 1.0,
        *,
        bounds: Any = None,
        categorical_features: Any = None,
        categories: Any = None,
        category_epsilon: Any = None,
        label_epsilon: float | None = None,
        classes: Any = None,
        clear: Any = None,
    ) -> Self:
        """Protect every column of a table, at one ratio of signal to noise.

        A number gets noise whose variance is the column's own divided by `snr`. A flag gets at
        least that of a balanced one. Text gets randomised response over the categories of at least
        10 rows, which keeps a value with the chance ``sqrt(snr / (1 + snr))``.

        The result reveals those variances and categories, but no outlier and no rare value.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
            Original rows, without the label. Missing values are skipped.
        snr : float, default=1.0
            Signal-to-noise ratio. Lower hides more.
        bounds, categories, category_epsilon, label_epsilon, classes, clear
            As for the class. Variances are measured after clipping.
        categorical_features : list of names or positions, or a mask, default=None
            Columns to treat as categories, beside those of a text, category or boolean type.

        Returns
        -------
        Noise
            With one width per column, by name if the column names of `X` are text. Names of
            another type are remembered too, so a table may have its columns in any order.
        """
        snr = _settings.number(snr, "snr", 1e-30, 1e30)
        options = {
            "bounds": bounds,
            "categories": categories,
            "category_epsilon": category_epsilon,
            "label_epsilon": label_epsilon,
            "classes": classes,
            "clear": clear,
        }
        template = cls(0.0, **options)  # every setting but the scales
        batch = OwnerTable(X, categorical_features, template)
        deviations, lists = measure_table(batch, template)
        scales = np.zeros(batch.n_columns)
        scales[batch.numeric] = deviations / math.sqrt(snr * cls._unit_variance)

        names = tables.text_names(batch.table)
        if names:
            lists_by_name = {names[j]: values for j, values in lists.items()}
            options |= category_arguments(template, lists_by_name, snr)
            return cls({names[j]: scales[j] for j in batch.covered}, **options)

        # The noise's positions refer to the order in which it remembers its columns.
        order = template._order or batch.names
        matched_positions = find_columns(order, batch.names, "the bounds are for")
        table_positions = matched_positions or list(range(batch.n_columns))
        noise_position = {j: position for position, j in enumerate(table_positions)}
        lists_by_position = {noise_position[j]: values for j, values in lists.items()}
        options |= category_arguments(template, lists_by_position, snr)
        noise = cls(scales[table_positions], **options)
        if matched_positions:
            noise._order = order
        return noise

    @property
    def category_epsilon(self) -> Any:
        """The budget that the columns in `categories` share, or a dict with each one's."""
        return copy.copy(self._category_epsilon)

    @property
    def _categories_epsilon(self) -> float | None:
        # Budgets by column may go with lists that `from_snr` has read from the rows.
        return None if isinstance(self._category_epsilon, dict) else self._category_epsilon

    @property
    def variance(self) -> Any:
        """The noise's variance: a float, an array with one per column, or a dict by name."""
        scales = self._public_scales()
        if isinstance(scales, dict):
            return {name: self._unit_variance * scale**2 for name, scale in scales.items()}
        return self._unit_variance * scales**2

    def _public_scales(self) -> Any:
        """Give a copy of the scales, with an array in place of a tuple."""
        scales: PerColumn = self._scales
        return np.array(scales) if isinstance(scales, tuple) else copy.copy(scales)

    def _variances(
        self, placement: Placement, is_categorical: np.ndarray, is_cleared: np.ndarray
    ) -> np.ndarray:
        scales = placement.per_column(self._scales, self._parameter, np.nan)
        uncovered = np.flatnonzero(np.isnan(scales) & ~is_categorical & ~is_cleared)
        if uncovered.size:
            raise ValueError(
                f"The noise does not cover {list_columns(placement.names, uncovered)}. "
                f"Give it a {self._parameter}, drop it, or name it in clear= to leave it as it is."
            )
        return self._unit_variance * scales**2

    def _column_epsilon(self, n_covered: int, column: str | int | None = None) -> Fraction:
        budget = self._category_epsilon
        if isinstance(budget, dict):
            assert column is not None
            return Fraction(budget[column])
        return Fraction(budget or 0) / len(self._categories)

    def _check_values(self, batch: OwnerTable, channel: Channel) -> None:
        batch.refuse_infinity()
        scales = self._column_scales(batch.names, batch.n_columns)
        for j in np.flatnonzero(batch.categorical).tolist():
            if isinstance(self._scales, dict) and scales[j] > 0 and j not in channel.responses:
                raise ValueError(
                    f"The noise gives {batch.describe_column(j)} a {self._parameter} of "
                    f"{scales[j]:g}, but X holds it as text or categories, so it would leave "
                    "without noise. Convert it to numbers."
                )

    def _column_scales(self, names: Names, n_columns: int) -> np.ndarray:
        """Give the scale of each column of a table, or NaN where the noise has none."""
        return self._placement(names, n_columns).per_column(self._scales, self._parameter, np.nan)

    def _allowed_unprotected(self, names: Names, n_columns: int) -> set[int]:
        """Give the cleared columns, and those whose scale is 0."""
        zero_scale = np.flatnonzero(self._column_scales(names, n_columns) == 0).tolist()
        return super()._allowed_unprotected(names, n_columns).union(zero_scale)

    def _expected_n_columns(self) -> int | None:
        ends = self._bounds if isinstance(self._bounds, tuple) else ()
        for setting in (self._scales, *ends):
            if isinstance(setting, tuple):
                return len(setting)
        return None

    def _column_names(self) -> list[str | int]:
        scaled: list[str | int] = list(self._scales) if isinstance(self._scales, dict) else []
        return list(dict.fromkeys([*scaled, *super()._column_names()]))

    def _magnitudes(self, batch: OwnerTable, channel: Channel) -> np.ndarray:
        # fmin and fmax skip NaN, and give it only for a column that holds nothing else.
        minima = np.fmin.reduce(batch.values, axis=0, initial=np.nan)
        maxima = np.fmax.reduce(batch.values, axis=0, initial=np.nan)
        clipped = np.clip([minima, maxima], channel.low[batch.numeric], channel.high[batch.numeric])
        return np.nan_to_num(np.abs(clipped).max(axis=0))

    def _randomiser(self, batch: OwnerTable, channel: Channel) -> Randomiser:
        scales = self._column_scales(batch.names, batch.n_columns)
        return AdditiveRandomiser(channel.of_numbers(batch.numeric), scales[batch.numeric])

    def _has_positional_settings(self) -> bool:
        return isinstance(self._scales, tuple) or super()._has_positional_settings()

    def _fields(self) -> dict[str, Any]:
        budget: Any = self._category_epsilon
        if isinstance(budget, dict):
            budget = [budget[column] for column in _settings.sorted_columns(self._categories)]
        return {self._parameter: self._scales, "category_epsilon": budget}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        keys = (cls._parameter, "category_epsilon", "bounds", "categories")
        _description.check_keys(fields, keys)
        categories = _description.read_categories(fields["categories"])
        budget = fields["category_epsilon"]
        if isinstance(budget, list):
            budget = dict(zip(categories, budget, strict=True))
        return cls(**fields | {"categories": categories, "category_epsilon": budget})

    def __repr__(self) -> str:
        return self._repr(
            **{self._parameter: self._scales},
            bounds=self._bounds,
            categories=self._categories or None,
            category_epsilon=self._category_epsilon,
        )


class GaussianNoise(_AdditiveNoise):
    """Additive normal noise. It is not differential privacy.

    Parameters
    ----------
    sigma : float, sequence of float, or mapping from column name to float
        The standard deviation, for all columns or for each. 0 leaves a column as it is.
    bounds : (low, high) or mapping from column name to such a pair, default=None
        Values are clipped to these before the noise, and again at scoring. In the first form
        each end is a number or has one per column. None is an open end.
    categories : mapping from column name or position to a list, default=None
        The public categories of the columns that get randomised response. List None to give
        missing values a category of their own.
    category_epsilon : float or mapping, default=None
        The privacy budget that those columns share evenly, or each one's own, under the keys of
        `categories`. Required with `categories`.
    label_epsilon : float, default=None
        The budget of `perturb_labels`. It covers the label's report alone: the features may
        still give the label away.
    classes : list, default=None
        The public classes. Required with `label_epsilon`.
    clear : list of column names or positions, default=None
        Columns that may leave as they are. Any other that would get no noise is refused, unless
        its width is 0.

    Examples
    --------
    >>> noise = GaussianNoise([2.0, 0.5])
    >>> noise.variance
    array([4.  , 0.25])
    >>> noise.perturb([[30.0, 1.7], [41.0, 1.6]]).shape
    (2, 2)
    """

    _kind = "gaussian"
    _law = GAUSSIAN
    _parameter = "sigma"
    _unit_variance = 1.0

    def __init__(
        self,
        sigma: Any,
        *,
        bounds: Any = None,
        categories: Any = None,
        category_epsilon: Any = None,
        label_epsilon: float | None = None,
        classes: Any = None,
        clear: Any = None,
    ) -> None:
        super().__init__(sigma, bounds, categories, category_epsilon, label_epsilon, classes, clear)

    @property
    def sigma(self) -> Any:
        """The standard deviation: a float, an array with one per column, or a dict by name."""
        return self._public_scales()


class UniformNoise(_AdditiveNoise):
    """Additive noise that is uniform on a range. It is not differential privacy.

    Parameters
    ----------
    half_width : float, sequence of float, or mapping from column name to float
        The noise lies within plus or minus this. 0 leaves a column as it is.
    bounds, categories, category_epsilon, label_epsilon, classes, clear
        As for `GaussianNoise`.

    Examples
    --------
    >>> float(UniformNoise(3.0).quantile(0.75).round(12))
    1.5
    """

    _kind = "uniform"
    _law = UNIFORM
    _parameter = "half_width"
    _unit_variance = 1 / 3

    def __init__(
        self,
        half_width: Any,
        *,
        bounds: Any = None,
        categories: Any = None,
        category_epsilon: Any = None,
        label_epsilon: float | None = None,
        classes: Any = None,
        clear: Any = None,
    ) -> None:
        super().__init__(
            half_width, bounds, categories, category_epsilon, label_epsilon, classes, clear
        )

    @property
    def half_width(self) -> Any:
        """Half the range: a float, an array with one per column, or a dict by name."""
        return self._public_scales()


class LaplaceNoise(_AdditiveNoise):
    """Additive Laplace noise in floating point. For differential privacy use `LocalDPNoise`.

    Parameters
    ----------
    scale : float, sequence of float, or mapping from column name to float
        The density is proportional to ``exp(-abs(r) / scale)``. 0 leaves a column as it is.
    bounds, categories, category_epsilon, label_epsilon, classes, clear
        As for `GaussianNoise`.

    Examples
    --------
    >>> LaplaceNoise({"age": 3.0}).variance
    {'age': 18.0}
    """

    _kind = "laplace"
    _law = LAPLACE
    _parameter = "scale"
    _unit_variance = 2.0

    def __init__(
        self,
        scale: Any,
        *,
        bounds: Any = None,
        categories: Any = None,
        category_epsilon: Any = None,
        label_epsilon: float | None = None,
        classes: Any = None,
        clear: Any = None,
    ) -> None:
        super().__init__(scale, bounds, categories, category_epsilon, label_epsilon, classes, clear)

    @property
    def scale(self) -> Any:
        """The scale: a float, an array with one per column, or a dict by name."""
        return self._public_scales()
