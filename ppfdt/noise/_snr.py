"""Measure the variances that `from_snr` scales the noise by."""

import numpy as np

from .._input.names import Names, column_label
from .._output.display import warn_caller
from ._batch import Batch
from ._settings import list_columns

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

    rows = np.clip(batch.values, low[batch.numeric], high[batch.numeric], out=batch.values)
    deviations = np.zeros(batch.width)
    for j, column in zip(batch.numeric.tolist(), rows.T, strict=True):
        values = column[~np.isnan(column)]
        if values.size and values.min() < values.max():
            deviations[j] = values.std()
    names = [(batch.names or range(batch.width))[j] for j in batch.numeric.tolist()]
    warn_of_odd_columns(rows, names, deviations[batch.numeric])
    return deviations


def warn_of_odd_columns(rows: np.ndarray, names: Names, deviations: np.ndarray) -> None:
    """Name the number columns whose deviation is a poor guide, from some of the rows."""
    for j in np.flatnonzero(deviations).tolist():
        if (values := rows[~np.isnan(rows[:, j]), j]).size:
            _warn_of_outliers(values, deviations[j], column_label(names, j))
    if (flat := np.flatnonzero(deviations == 0)).size:
        warn_caller(
            f"These rows do not vary in {list_columns(names, flat)}, so no noise is set there. "
            "Other values that turn up later would leave unprotected."
        )


def _warn_of_outliers(values: np.ndarray, deviation: float, label: str) -> None:
    ends = np.quantile(values, [_WINSORISED_SHARE, 1 - _WINSORISED_SHARE])
    robust = np.clip(values, *ends).std()
    if deviation <= _INFLATION_LIMIT * robust:
        return
    if np.isin(values, [values.min(), values.max()]).all():
        return  # the ones of a rare flag are its signal
    warn_caller(
        f"Outliers inflate the standard deviation of {label} to {deviation:.4g}, against a robust "
        f"{robust:.4g}, so its noise will drown the typical values. Clean the column, or pass "
        "bounds=."
    )
