"""Which tables an owner counts, and how much noise each gets. No row has a say in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._input.names import Names
from .._kernels.threads import lazy
from ._channel import Channel
from ._discrete_gaussian import largest_rho, scale_within

# Files refer to these, and counts add up only if their pairs are the same.
NUMBER_BINS = 16  # between a number column's bounds. One more follows, for gaps
MOST_PAIRS = 2048
MOST_PAIR_CELLS = 2**20

MOST_COLUMNS = 1000
MOST_CATEGORIES = 255  # in a column, beside gaps, so that a bin is a byte
MOST_COLUMN_CELLS = 2**16  # classes times the bins of all the columns

PAIRS_SHARE = 0.85  # of the budget. A file stores what this gave, so a release may change it


def bin_count(categories: tuple | None) -> int:
    """Give a column's bins. Gaps have the place of a listed None, or else one at the end."""
    if categories is None:
        return NUMBER_BINS + 1
    return len(categories) + (None not in categories)


def refuse_large(bins: Sequence[int], n_classes: int) -> None:
    if len(bins) > MOST_COLUMNS:
        raise ValueError(
            f"Counts take at most {MOST_COLUMNS:,} columns, not {len(bins):,}. Leave some out."
        )
    if n_classes * sum(bins) > MOST_COLUMN_CELLS:
        raise ValueError(
            f"{n_classes:,} classes times the columns' {sum(bins):,} bins is beyond the limit of "
            f"{MOST_COLUMN_CELLS:,} for counts. Leave some columns out, or group the classes."
        )


@dataclass(frozen=True, eq=False)
class CountPlan:
    """The tables, whose cells lie end to end in one array.

    Each column's [class][bin] comes first, and then each pair's [class][bin][bin].
    """

    n_classes: int
    bins: np.ndarray  # [column]
    pairs: np.ndarray  # [pair][2]: two columns, in ascending order

    @classmethod
    def choose(cls, channel: Channel, names: Names, n_classes: int) -> Self:
        """Take pairs for as long as they fit, about equally many for each column."""
        bins = bins_of_columns(channel)
        refuse_large(bins.tolist(), n_classes)
        pairs: list[list[int]] = []
        room = MOST_PAIR_CELLS
        for first, second in _evenly_spread(names, len(bins)):
            size = n_classes * int(bins[first]) * int(bins[second])
            if size <= room:
                pairs.append(sorted((first, second)))
                room -= size
            if len(pairs) == MOST_PAIRS or room < 4 * n_classes:
                break
        return cls(n_classes, bins, np.array(sorted(pairs), np.int32).reshape(-1, 2))

    @lazy
    def columns(self) -> list[tuple[int, ...]]:
        """Each table's one or two columns."""
        return [*((j,) for j in range(len(self.bins))), *map(tuple, self.pairs.tolist())]

    @lazy
    def sizes(self) -> np.ndarray:
        """Each table's cells."""
        bins = self.bins.astype(np.int64)
        return self.n_classes * np.concatenate([bins, bins[self.pairs].prod(axis=1)])

    @lazy
    def starts(self) -> np.ndarray:
        """Each table's first cell, and then the number of them all."""
        return np.concatenate([[0], self.sizes.cumsum()])

    def split(self, cells: np.ndarray) -> list[np.ndarray]:
        """Give a view of each table."""
        parts = np.split(cells, self.starts[1:-1])
        shapes = ((self.n_classes, *self.bins[list(own)]) for own in self.columns)
        return list(map(np.reshape, parts, shapes))

    def scales(self, epsilon: float, delta: float) -> np.ndarray:
        """Share the budget out, and give the scale of each table's noise."""
        rho = largest_rho(epsilon, delta)
        n_columns = len(self.bins)
        n_pairs = len(self.pairs)
        # Pairs that leave some columns out get less.
        pairs_rho = rho * PAIRS_SHARE * min(2 * n_pairs / n_columns, 1)
        scales = np.full(n_columns + n_pairs, scale_within((rho - pairs_rho) / n_columns))
        if n_pairs:
            scales[n_columns:] = scale_within(pairs_rho / n_pairs)
        return scales


def bins_of_columns(channel: Channel) -> np.ndarray:
    lists = [channel.responses.get(j, (None,))[0] for j in range(len(channel.low))]
    return np.array(list(map(bin_count, lists)), np.int32)


def _evenly_spread(names: Names, width: int) -> Iterator[tuple[int, int]]:
    """List every pair, so that any first part of the list is a fair sample of them.

    The columns stand in a ring, in the order of their names, so that all owners choose alike. Pairs
    go by their distance around it, and multiples of the golden ratio mix the distances.
    """
    ring = sorted(range(width), key=lambda j: names[j]) if names else list(range(width))
    for distance in sorted(range(1, width // 2 + 1), key=lambda n: n * 40503 % 2**16):
        for place in range(width if 2 * distance < width else distance):
            yield ring[place], ring[(place + distance) % width]
