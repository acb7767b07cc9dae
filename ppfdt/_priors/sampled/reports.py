"""What is kept of a stream of sampled rows: counts of cells, and of the cells sent together."""

import math
from typing import NamedTuple, Self

import numpy as np


class Joint(NamedTuple):
    """A sparse joint table: each distinct report with its label and count, sorted by key."""

    keys: np.ndarray  # [report]: a hash of the next two
    places: np.ndarray  # [report][column sent]: column * cells + cell, or -1 as padding
    labels: np.ndarray  # [report]
    counts: np.ndarray  # [report]: the rows that made it

    @classmethod
    def empty(cls, reported: int) -> Self:
        places = np.zeros((0, reported), np.int32)
        return cls(np.zeros(0, np.uint64), places, np.zeros(0, np.int32), np.zeros(0, np.int64))

    def take(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(array[which] for array in self))

    def merged(self, other: Self) -> Self:
        """Add reports that may be in any order, and may repeat."""
        if not len(other.keys):
            return self
        both = type(self)(*map(np.concatenate, zip(self, other, strict=True)))
        order = np.argsort(both.keys, kind="stable")
        keys = both.keys[order]
        run_starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        counts = np.add.reduceat(both.counts[order], run_starts)
        return both.take(order[run_starts])._replace(counts=counts)

    def marginals(self, shape: tuple[int, ...]) -> np.ndarray:
        """Count the cells that were sent, in a table of this shape: [label][column][cell]."""
        is_sent = self.places >= 0
        label_offsets = self.labels.astype(np.int64)[:, None] * shape[1] * shape[2]
        flat_indices = (label_offsets + self.places)[is_sent]
        counts = np.broadcast_to(self.counts[:, None], is_sent.shape)[is_sent]
        return np.bincount(flat_indices, counts, math.prod(shape)).reshape(shape)

    def halved(self, key: list[int]) -> Self:
        """Keep each row with a chance of a half."""
        counts = np.random.default_rng(key).binomial(self.counts, 0.5)
        return self._replace(counts=counts).take(counts > 0)


class Reports(NamedTuple):
    """The counts of a stream of sampled rows, which are all that a fit needs."""

    class_rows: np.ndarray  # [label]
    marginals: np.ndarray  # [label][column][cell], of all the rows
    joint: Joint  # of a random share of them

    def singles(self) -> np.ndarray:
        """The marginals of the rows that `joint` lacks."""
        return self.marginals - self.joint.marginals(self.marginals.shape)

    def nones_placed(self, columns: np.ndarray, cells: np.ndarray) -> Self:
        """Share out the Nones that these columns have sent, of which only the total is known.

        `cells` has each one's cell for None. Every column is sent equally often, so one's Nones are
        about the reports that it lacks.
        """
        if len(columns) < 2:
            return self
        nones = self.singles()[:, columns, cells]  # [label][column that lists None]
        marginals = self.marginals.astype(np.float64)
        marginals[:, columns, cells] -= nones
        per_column = self.marginals.sum(axis=(1, 2)) / marginals.shape[1]  # [label]
        lacking = np.maximum(per_column[:, None] - marginals[:, columns].sum(axis=2), 1e-9)
        scale = nones.sum(axis=1) / lacking.sum(axis=1)
        marginals[:, columns, cells] += lacking * scale[:, None]
        return self._replace(marginals=marginals)

    def balanced(self, enough: float) -> Self:
        """Weigh the singles down to as many cells as `joint` has, but not below `enough`."""
        if not len(self.joint.counts):
            return self
        singles = self.singles()
        limit = max(self.marginals.sum() - singles.sum(), enough)
        dropped_share = 1 - limit / max(singles.sum(), limit)
        return self._replace(marginals=self.marginals - singles * dropped_share)


class Thinned(NamedTuple):
    """Reports whose `joint` has kept each row with a chance of a half to the power `halvings`."""

    reports: Reports
    halvings: int

    def plus(self, other: Self, room: int, key: int) -> Self:
        """Add another stream's. Both are thinned alike, until `room` holds the distinct ones."""
        halvings = max(self.halvings, other.halvings)
        joint = self._thinned(halvings, [key, 0]).merged(other._thinned(halvings, [key, 1]))
        while len(joint.keys) > room:
            joint = joint.halved([key, 2, halvings])
            halvings += 1
        class_rows = self.reports.class_rows + other.reports.class_rows
        marginals = self.reports.marginals + other.reports.marginals
        return type(self)(Reports(class_rows, marginals, joint), halvings)

    def _thinned(self, halvings: int, key: list[int]) -> Joint:
        """Give the joint table after so many halvings in all."""
        joint = self.reports.joint
        for step in range(self.halvings, halvings):
            joint = joint.halved([*key, step])
        return joint
