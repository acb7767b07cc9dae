"""Take the rows of a table or a sparse matrix a few at a time, so that it is never copied whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ppfdt._input import tables

BLOCK_VALUES = 2**21


def as_row_indexable(X: Any) -> Any:
    """Give X in a form whose rows can be picked."""
    return X.tocsr() if tables.is_sparse(X) and X.ndim == 2 else tables.as_table(X)


def blocks(table: Any, order: np.ndarray | None = None) -> Iterator[tuple[Any, Any]]:
    """Give each block's row indices and its dense rows, from the result of `as_row_indexable`.

    With an `order`, only those rows are taken, in that order. There is always at least one block.
    """
    if order is not None:
        table = tables.with_takeable_rows(table)
    size = max(1, BLOCK_VALUES // max(table.shape[1], 1))
    n_rows = table.shape[0] if order is None else len(order)
    for start in range(0, max(n_rows, 1), size):
        rows = slice(start, start + size) if order is None else order[start : start + size]
        yield rows, tables.as_table(table[rows])
