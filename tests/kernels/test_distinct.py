"""Numbering a column's values, against a dict."""

import numpy as np
import pytest

from ppfdt._input.tables import factorize


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "f8", "i1", "i4", "i8", "u8", "?"])
@pytest.mark.parametrize(("rows", "kinds"), [(0, 1), (50, 3), (9000, 5000)])
def test_codes_follow_the_order_of_first_appearance(dtype, rows, kinds):
    random = np.random.default_rng(0)
    column = (random.integers(kinds, size=(rows, 2)) - kinds // 2).astype(dtype)[::-1, 1]
    if column.dtype.kind == "f":
        column[::7] = np.nan
        column[::11] = -0.0
        column[::13] = -np.nan
    known = {}
    expected = [known.setdefault(v, len(known)) if v == v else -1 for v in column.tolist()]
    codes, values = factorize(column)
    assert codes.tolist() == expected
    assert values == list(known)
