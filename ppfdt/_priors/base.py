"""What the engine and the predictor ask of a prior: a belief about the originals, per class."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from ppfdt.noise._channel import Bounds, Channel

Sample = Any  # rows in a prior's own form, which can be sliced


@dataclass(slots=True)
class Batch:
    """Consecutive rows of a stream."""

    rows: np.ndarray  # [row][feature], with categories as codes
    labels: np.ndarray  # [row]: int32 codes
    weights: np.ndarray | None  # [row]: how often a tree counts it, as uint8. None is once
    channel: Channel  # that the rows came through

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if type(rows) is slice and not rows.start and (rows.stop or 0) >= len(self.labels):
            return self  # so that a batch of one row stays cheap
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.rows[rows], self.labels[rows], weights, self.channel)


class FrozenPrior(Protocol):
    """A prior at one moment. It never changes, so threads may share it."""

    def project(self, X: np.ndarray) -> Sample: ...

    def has_gaps(self, sample: Sample) -> np.ndarray:
        """Mark the rows that lack a value which the prior models."""

    def draw(self, batch: Batch, sample: Sample, key: int, position: int) -> np.ndarray:
        """Draw each row's original, given its label. The random bits are tied to its position."""

    def class_posteriors(self, sample: Sample, class_priors: np.ndarray) -> np.ndarray:
        """Give P(class | report)."""

    def expected(self, X: np.ndarray, sample: Sample, class_shares: np.ndarray) -> np.ndarray:
        """Give E[original | report], for a class that is known only by these shares."""

    def vote(
        self, X: np.ndarray, bounds: Bounds, log_priors: np.ndarray, weight: float, out: np.ndarray
    ) -> None:
        """Move `out` towards P(class | original) by `weight`, in the rows without gaps."""

    def memory_bytes(self) -> int: ...


class Prior(Protocol):
    """A prior that learns. It changes only at stops, so the size of batches cannot matter."""

    frozen: Any  # the FrozenPrior in force
    class_rows: np.ndarray  # [class]: rows absorbed and not forgotten

    @property
    def signal_share(self) -> float:
        """The originals' mean share of the variance of the reports."""

    def covers_every_class(self) -> bool: ...

    def next_stop(self, position: int) -> int: ...

    def absorb(self, sample: Sample, labels: np.ndarray, position: int) -> None:
        """Take reports that begin at `position` and end by the next stop."""

    def is_due(self, position: int) -> bool:
        """Tell whether a review at this stop would replace `frozen`."""

    def unfitted(self, position: int, every: int) -> tuple[np.ndarray, Sample, np.ndarray]:
        """Give the rows, sample and labels at multiples of `every` that no fit has yet seen."""

    def review(self, position: int, final: bool = False) -> None: ...

    def forget(self, onset: int, position: int) -> None:
        """Start again from the rows since the onset."""

    def copy(self, classes: int, components: int) -> Self:
        """Copy, with room for more classes if need be."""

    def memory_bytes(self, position: int) -> int: ...
