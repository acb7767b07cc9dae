"""Generators of the two synthetic streams that the stream-mining literature tests on."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

__all__ = ["make_agrawal", "make_waveform"]

_Floats = NDArray[np.float64]
_Seed = int | np.random.Generator | np.random.RandomState | None

# Random numbers are drawn for whole chunks, so that a shorter stream is the start of a longer one.
_CHUNK_ROWS = 8192


def make_waveform(
    n_samples: int, *, n_features: int = 21, random_state: _Seed = None
) -> tuple[_Floats, NDArray[np.int64]]:
    """Generate the three-class Waveform problem of Breiman, Friedman, Olshen and Stone (1984).

    A row is a random mix of two out of three triangular waves, plus standard normal scatter in
    every column. The class says which two. No classifier can exceed about 86.7% accuracy.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_features : {21, 40}, default=21
        With 40, the last 19 columns are scatter alone.
    random_state : int, Generator, RandomState or None, default=None
        With one seed, a shorter stream is the start of a longer one.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features), float64
    y : ndarray of shape (n_samples,), int64
        0, 1 or 2, numbered as in the UCI copy.

    Examples
    --------
    >>> X, y = make_waveform(1000, random_state=0)
    >>> X.shape, sorted(set(y.tolist()))
    ((1000, 21), [0, 1, 2])
    """
    _check_n_samples(n_samples)
    if not isinstance(n_features, Integral) or n_features not in (21, 40):
        raise ValueError(f"n_features must be 21 or 40, got {n_features!r}")
    peaks = np.array([[6], [14], [10]])
    waves = np.maximum(6.0 - np.abs(np.arange(21) - peaks), 0.0)
    first = waves[[0, 0, 1]]  # [class][column], as is the second
    second = waves[[1, 2, 2]]

    X = np.empty((n_samples, n_features))
    y = np.empty(n_samples, dtype=np.int64)
    rng = np.random.default_rng(random_state)
    for rows, n in _chunks(n_samples):
        labels = rng.integers(3, size=_CHUNK_ROWS)[:n]
        share = rng.random((_CHUNK_ROWS, 1))[:n]
        rng.standard_normal(out=X[rows])
        X[rows, :21] += share * (first - second)[labels] + second[labels]
        y[rows] = labels
    return X, y


def make_agrawal(
    n_samples: int, *, function: int = 1, random_state: _Seed = None
) -> tuple[_Floats, NDArray[np.int64]]:
    """Generate the loan applicants of Agrawal, Imielinski and Swami (1993).

    The nine columns are salary, commission, age, education level, make of car, zip code, house
    value, years the house has been owned, and loan. The class is an exact function of them.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    function : int from 1 to 10, default=1
        The rule that sets the class. 1 to 5 are boxes in age, salary, education and loan; 6 to 10
        involve sums of columns. 8 and 10 put nearly every row in class 0.
    random_state : int, Generator, RandomState or None, default=None
        With one seed, a shorter stream is the start of a longer one.

    Returns
    -------
    X : ndarray of shape (n_samples, 9), float64
    y : ndarray of shape (n_samples,), int64
        0 for the authors' group A and 1 for group B.

    Examples
    --------
    >>> X, y = make_agrawal(1000, function=1, random_state=0)
    >>> age = X[:, 2]
    >>> bool((y == ((40 <= age) & (age < 60))).all())
    True
    """
    _check_n_samples(n_samples)
    if not isinstance(function, Integral) or not 1 <= function <= 10:
        raise ValueError(f"function must be an integer from 1 to 10, got {function!r}")
    X = np.empty((n_samples, 9))
    y = np.empty(n_samples, dtype=np.int64)
    rng = np.random.default_rng(random_state)
    for rows, n in _chunks(n_samples):
        columns = _applicants(rng, _CHUNK_ROWS)[:, :n]
        X[rows] = columns.T
        y[rows] = ~_in_group_a(columns, function)
    return X, y


def _check_n_samples(n_samples: int) -> None:
    if not isinstance(n_samples, Integral) or n_samples < 0:
        raise ValueError(f"n_samples must be an integer of 0 or more, got {n_samples!r}")


def _chunks(n_samples: int) -> Iterator[tuple[slice, int]]:
    """Yield each chunk's slice of the rows, and its length."""
    for start in range(0, n_samples, _CHUNK_ROWS):
        stop = min(start + _CHUNK_ROWS, n_samples)
        yield slice(start, stop), stop - start


def _applicants(rng: np.random.Generator, n: int) -> _Floats:
    """Draw n applicants, as [column][row]."""
    salary = rng.uniform(20e3, 150e3, n)
    commission = np.where(salary < 75e3, rng.uniform(10e3, 75e3, n), 0.0)
    age = rng.integers(20, 81, n)
    education = rng.integers(0, 5, n)
    car = rng.integers(1, 21, n)
    zip_code = rng.integers(0, 9, n)
    house = (9 - zip_code) * rng.uniform(50e3, 150e3, n)
    years = rng.integers(1, 31, n)
    loan = rng.uniform(0.0, 500e3, n)
    return np.stack([salary, commission, age, education, car, zip_code, house, years, loan])


def _in_group_a(columns: _Floats, function: int) -> NDArray[np.bool_]:
    """Apply one of the paper's ten classification functions to [column][row]."""
    salary, commission, age, education, _, _, house, years, loan = columns
    income = salary + commission
    age_band = np.digitize(age, [40, 60])

    def within(values: _Floats, starts: list[float], widths: float | list[int]) -> NDArray:
        """Whether each value lies in the range that belongs to its row's age band."""
        low = np.array(starts)
        high = np.add(starts, widths)
        return (low[age_band] <= values) & (values <= high[age_band])

    educated = within(education, [0, 1, 2], [1, 2, 2])
    typical_pay = within(income if function == 6 else salary, [50e3, 75e3, 25e3], 50e3)
    match function:
        case 1:
            return age_band != 1
        case 2 | 6:
            return typical_pay
        case 3:
            return educated
        case 4:
            return np.where(
                educated,
                within(salary, [25e3, 50e3, 50e3], 50e3),
                within(salary, [50e3, 75e3, 25e3], 50e3),
            )
        case 5:
            return np.where(
                typical_pay,
                within(loan, [100e3, 200e3, 300e3], 200e3),
                within(loan, [200e3, 300e3, 100e3], 200e3),
            )
        case 7:
            outgoings = loan / 5 + 20e3
        case 8:
            outgoings = 5e3 * education + 20e3
        case 9:
            outgoings = 5e3 * education + loan / 5 + 10e3
        case _:
            equity = house * np.maximum(years - 20, 0) / 10
            outgoings = 5e3 * education - equity / 5 + 10e3
    return 2 * income / 3 > outgoings
