"""--weight: a column that says how much each row counts."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.values import Fault
from ppfdt.cli.training.options import LabelledBatches, rows_where


class Weights:
    """The column of weights, if there is one. It stays among the features until they are learnt."""

    def __init__(self, name: str | None) -> None:
        self.name = name
        self.kinds = {} if name is None else {name: Kind.NUMBER}

    def of(self, batch: pa.RecordBatch) -> np.ndarray | None:
        """Give the rows' weights, if they have any."""
        if self.name is None:
            return None
        return batch[self.name].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    def features(self, X: pa.RecordBatch) -> pa.RecordBatch:
        """Give the other columns."""
        return X.drop_columns(list(self.kinds))

    def faults(self, batch: pa.RecordBatch) -> Iterator[Fault]:
        """Find the weights that are missing or negative."""
        weights = self.of(batch)
        if weights is not None:
            for row in np.flatnonzero(~(weights >= 0)).tolist():
                what = "a negative number" if weights[row] < 0 else "no value"
                yield Fault(row, f"Column {self.name!r} holds {what}", ". A weight is 0 or more.")

    def without_zeros(
        self, batches: Iterable[tuple[pa.RecordBatch, np.ndarray]]
    ) -> LabelledBatches:
        """Leave out the rows of weight 0, so that a model's count of rows places a checkpoint."""
        for X, y in batches:
            weights = self.of(X)
            if weights is not None:
                X, y = rows_where(weights > 0, X, y)
            if len(y):
                yield X, y
