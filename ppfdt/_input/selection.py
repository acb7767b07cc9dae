"""Which rows of a table are learnt, in what order, and with what weights."""

from typing import Any, NamedTuple, Self

import numpy as np

WEIGHT_RANGE = 1e-100, 1e100  # weights are clipped to it, so that their squares stay finite


class RowSelection(NamedTuple):
    """The rows of a table to learn, and their weights."""

    order: np.ndarray | None  # row indices. None is every row, in the table's order
    weights: np.ndarray | None  # [row of the table]. None is 1 for each

    @classmethod
    def from_weights(cls, sample_weight: Any, n_rows: int) -> Self:
        """Check `sample_weight`, and select the rows whose weight is not 0."""
        weights = checked_weights(sample_weight, n_rows)
        order = None if weights.all() else np.flatnonzero(weights)
        return cls(order, weights.clip(*WEIGHT_RANGE))

    @property
    def is_empty(self) -> bool:
        """Whether every row has been left out."""
        return self.order is not None and not len(self.order)

    def shuffled(self, n_rows: int, random: np.random.Generator) -> Self:
        return self._replace(order=random.permutation(n_rows if self.order is None else self.order))


EVERY_ROW = RowSelection(None, None)


def checked_weights(given: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """Give a finite, non-negative weight for each row. One number stands for every row."""
    try:
        weights = np.ma.filled(np.asanyarray(given, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has the shape {weights.shape}, but X has {n_rows:,} rows.")
    weights = np.broadcast_to(weights, n_rows)
    bad = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))
    if len(bad):
        raise ValueError(
            f"{name} is {weights[bad[0]]:g} in row {bad[0]}. A weight is finite, and 0 or more."
        )
    return weights
