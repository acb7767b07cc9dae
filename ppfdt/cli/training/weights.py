"""--weight: a column that says how much each row counts."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.values import Fault
from ppfdt.cli.training.options import Model, rows_where
from ppfdt.noise import Noise

Rows = Iterator[tuple[pa.RecordBatch, np.ndarray]]


class Weights:
    """The column stays with the features until they are learnt. With none, rows count alike."""

    def __init__(self, name: str | None) -> None:
        self.name, self.kinds = name, {} if name is None else {name: Kind.NUMBER}

    def faults(self, batch: pa.RecordBatch) -> Iterator[Fault]:
        """Find the weights that are missing or negative."""
        if self.name is not None:
            values = self._of(batch)
            for row in np.flatnonzero(~(values >= 0)).tolist():
                what = "a negative number" if values[row] < 0 else "no value"
                yield Fault(row, f"Column {self.name!r} holds {what}", ". A weight is 0 or more.")

    def counting(self, rows: Iterable[tuple[pa.RecordBatch, np.ndarray]]) -> Rows:
        """Leave out the rows of weight 0, so that a model's count of rows places a checkpoint."""
        for X, y in rows:
            X, y = (X, y) if self.name is None else rows_where(self._of(X) > 0, X, y)
            if len(y):
                yield X, y

    def features(self, X: pa.RecordBatch) -> pa.RecordBatch:
        """Give the other columns."""
        return X.drop_columns(list(self.kinds))

    def learn(
        self, model: Model, X: pa.RecordBatch, y: np.ndarray, classes: Any, noise: Noise | None
    ) -> None:
        """Pass the rows to a model."""
        model.partial_fit(self.features(X), y, classes, noise=noise, sample_weight=self.of(X))

    def of(self, batch: pa.RecordBatch) -> np.ndarray | None:
        """Give the rows' weights, if they have any."""
        return None if self.name is None else self._of(batch)

    def _of(self, batch: pa.RecordBatch) -> np.ndarray:
        return batch[self.name].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
