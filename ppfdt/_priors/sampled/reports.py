"""What is kept of a stream of sampled rows: counts of cells, and of the cells sent together."""

import math
from typing import NamedTuple, Self

import numpy as np


class Joint(NamedTuple):
    """Distinct reports, in the order of their keys."""

    keys: np.ndarray  # [report]: a hash of the next two
    places: np.ndarray  # [report][column sent]: column * cells + cell, or -1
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
        whole = type(self)(*map(np.concatenate, zip(self, other, strict=True)))
        order = np.argsort(whole.keys, kind="stable")
        keys = whole.keys[order]
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        counts = np.add.reduceat(whole.counts[order], firsts)
        return whole.take(order[firsts])._replace(counts=counts)

    def marginals(self, shape: tuple[int, ...]) -> np.ndarray:
        """Count the cells that were sent, as [label][column][cell]."""
        sent = self.places >= 0
        places = (self.labels.astype(np.int64)[:, None] * shape[1] * shape[2] + self.places)[sent]
        counts = np.broadcast_to(self.counts[:, None], sent.shape)[sent]
        return np.bincount(places, counts, math.prod(shape)).reshape(shape)

    def halved(self, key: list[int]) -> Self:
        """Keep each row with a chance of a half."""
        counts = np.random.default_rng(key).binomial(self.counts, 0.5)
        return self._replace(counts=counts).take(counts > 0)


class Reports(NamedTuple):
    """All that a fit needs."""

    class_rows: np.ndarray  # [label]
    marginals: np.ndarray  # [label][column][cell], of all the rows
    joint: Joint  # of a random share of them

    def singles(self) -> np.ndarray:
        """The marginals of the rows that `joint` lacks."""
        return self.marginals - self.joint.marginals(self.marginals.shape)

    def nones_placed(self, columns: np.ndarray, cells: np.ndarray) -> Self:
        """Share out the Nones that these columns have sent, of which only the total is known.

        Every column is sent equally often, so one's Nones are about the reports that it lacks.
        """
        if len(columns) < 2:
            return self
        nones, marginals = self.singles()[:, columns, cells], self.marginals.astype(np.float64)
        marginals[:, columns, cells] -= nones
        per_column = self.marginals.sum(axis=(1, 2)) / marginals.shape[1]  # [label]
        lacking = np.maximum(per_column[:, None] - marginals[:, columns].sum(axis=2), 1e-9)
        marginals[:, columns, cells] += lacking * (nones.sum(axis=1) / lacking.sum(axis=1))[:, None]
        return self._replace(marginals=marginals)

    def balanced(self, enough: float) -> Self:
        """Weigh the singles down to as many cells as `joint` has, or to `enough`."""
        if not len(self.joint.counts):
            return self
        singles = self.singles()
        most = max(self.marginals.sum() - singles.sum(), enough)
        return self._replace(
            marginals=self.marginals - singles * (1 - most / max(singles.sum(), most))
        )


class Thinned(NamedTuple):
    """Reports whose `joint` has kept each row with a chance of a half to the power `halvings`."""

    reports: Reports
    halvings: int

    def plus(self, other: Self, room: int, key: int) -> Self:
        """Add another stream's. Both are thinned alike, until there are `room` distinct ones."""
        halvings, joints = max(self.halvings, other.halvings), []
        for side, (reports, done) in enumerate((self, other)):
            joints.append(reports.joint)
            for step in range(done, halvings):
                joints[side] = joints[side].halved([key, side, step])
        joint = joints[0].merged(joints[1])
        while len(joint.keys) > room:
            joint, halvings = joint.halved([key, 2, halvings]), halvings + 1
        a, b = self.reports, other.reports
        total = Reports(a.class_rows + b.class_rows, a.marginals + b.marginals, joint)
        return type(self)(total, halvings)
