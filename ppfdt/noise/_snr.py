"""Measure the variances that `from_snr` scales the noise by."""

import warnings

import numpy as np

from . import _settings
from ._batch import Batch

# Without outliers a column's deviation is 1.1 times its winsorised one if it is normal, and 1.6
# times if it is log-normal.
_WINSORISED_SHARE = 0.05
_INFLATION_LIMIT = 3.0


def signal_deviations(batch: Batch, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Give each column's standard deviation after clipping, and 0 for categorical ones."""
    if batch.n_rows < 2:
        raise ValueError(f"from_snr needs at least 2 rows, got {batch.n_rows}.")
    batch.refuse_infinity()
    for j in np.flatnonzero(batch.categorical).tolist():
        batch.refuse_numbers_as_text(j)

    deviations = np.zeros(batch.width)
    for j, column in zip(batch.numeric.tolist(), batch.values.T, strict=True):
        values = np.clip(column, low[j], high[j])
        values = values[~np.isnan(values)]
        if values.size and values.min() < values.max():
            deviations[j] = values.std()
            _warn_of_outliers(values, deviations[j], batch.label(j))
    flat = batch.numeric[deviations[batch.numeric] == 0]
    if flat.size:
        warnings.warn(
            f"These rows do not vary in {_settings.list_columns(batch.names, flat)}, so no noise "
            "is set there. Other values that turn up later would leave unprotected.",
            stacklevel=3,
        )
    return deviations


def _warn_of_outliers(values: np.ndarray, deviation: float, label: str) -> None:
    ends = np.quantile(values, [_WINSORISED_SHARE, 1 - _WINSORISED_SHARE])
    robust = np.clip(values, *ends).std()
    if deviation <= _INFLATION_LIMIT * robust:
        return
    if np.isin(values, [values.min(), values.max()]).all():
        return  # the ones of a rare flag are its signal
    warnings.warn(
        f"Outliers inflate the standard deviation of {label} to {deviation:.4g}, against a robust "
        f"{robust:.4g}, so its noise will drown the typical values. Clean the column, or pass "
        "bounds=.",
        stacklevel=4,
    )
