"""Which rows of a table are learnt, in what order, and with what weights."""

from typing import Any, NamedTuple, Self

import numpy as np

WEIGHT_RANGE = 1e-100, 1e100  # weights are clipped to it, so that their squares stay finite


class RowSelection(NamedTuple):
    order: np.ndarray | None  # the places of the rows. None is all, as they stand
    weights: np.ndarray | None  # by place in the table

    @classmethod
    def weighing(cls, sample_weight: Any, n_rows: int) -> Self:
        """Leave out the rows of weight 0."""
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
    """One number stands for every row."""
    try:
        weights = np.ma.filled(np.asanyarray(given, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has the shape {weights.shape}, but X has {n_rows:,} rows.")
    weights = np.broadcast_to(weights, n_rows)
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        raise ValueError(
            f"{name} is {weights[bad[0]]:g} in row {bad[0]}. A weight is finite, and 0 or more."
        )
    return weights
