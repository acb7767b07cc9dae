"""Build a categorical column of sampled rows, in which most rows send nothing.

A code is a position in a column's public list of categories. The list may hold None, and the noisy
table shows both a None that was sent and a value that was not as missing.
"""

import numpy as np

from .._input.tables import Coded
from ._owner_table import public_array


def without_none(categories: tuple) -> tuple:
    return tuple(value for value in categories if value is not None)


def codes_without_none(codes: np.ndarray, categories: tuple) -> np.ndarray:
    """Turn codes into positions in ``without_none(categories)``, with None just past its end."""
    if None not in categories:
        return codes
    none_code = categories.index(None)
    return np.where(codes == none_code, len(categories) - 1, codes - (codes > none_code))


def sampled_responses(categories: tuple, codes: np.ndarray, rows: np.ndarray, n_rows: int) -> Coded:
    """Give a column in which `rows` have sent `codes`, and all the other rows are missing."""
    named = without_none(categories)
    if isinstance(named[0], str):
        values = public_array((*named, None))
    else:  # a mask lets numbers and booleans keep their dtype
        values = np.ma.array([*named, named[0]], mask=[False] * len(named) + [True])
    all_codes = np.full(n_rows, len(named))
    all_codes[rows] = codes_without_none(codes, categories)
    return values, all_codes
