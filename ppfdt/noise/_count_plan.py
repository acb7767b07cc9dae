"""Which contingency tables an owner counts, and how much noise each gets.

The choice depends on the public columns and classes alone, and never on a row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._input.names import Names
from .._kernels.threads import lazy
from ._channel import Channel
from ._discrete_gaussian import largest_rho, scale_within

# Files refer to these, and counts add up only if their pairs are the same.
NUMBER_BINS = 16  # between a number column's bounds. One more follows, for missing values
MAX_PAIRS = 2048
MAX_PAIR_CELLS = 2**20

MAX_COLUMNS = 1000
MAX_CATEGORIES = 255  # in a column, beside missing values, so that a bin is a byte
MAX_COLUMN_CELLS = 2**16  # classes times the bins of all the columns

PAIRS_SHARE = 0.85  # of the budget. A file stores what this gave, so a release may change it


def bin_count(categories: tuple | None) -> int:
    """Give the number of bins of a column with these categories, or with None of a number column.

    Missing values count in the bin of a listed None, or else in one more at the end.
    """
    if categories is None:
        return NUMBER_BINS + 1
    return len(categories) + (None not in categories)


def refuse_large(bins: Sequence[int], n_classes: int) -> None:
    """Raise an error if columns with these numbers of bins are too many or too large to count."""
    if len(bins) > MAX_COLUMNS:
        raise ValueError(
            f"Counts take at most {MAX_COLUMNS:,} columns, not {len(bins):,}. Leave some out."
        )
    if n_classes * sum(bins) > MAX_COLUMN_CELLS:
        raise ValueError(
            f"{n_classes:,} classes times the columns' {sum(bins):,} bins is beyond the limit of "
            f"{MAX_COLUMN_CELLS:,} for counts. Leave some columns out, or group the classes."
        )


@dataclass(frozen=True, eq=False)
class CountPlan:
    """The layout of the tables of counts, whose cells lie end to end in one array.

    Each column's [class][bin] comes first, and then each pair's [class][bin][bin].
    """

    n_classes: int
    bins: np.ndarray  # [column]: its number of bins
    pairs: np.ndarray  # [pair][2]: two columns, in ascending order

    @classmethod
    def choose(cls, channel: Channel, names: Names, n_classes: int) -> Self:
        """Take pairs for as long as they fit, about equally many for each column."""
        bins = bins_of_columns(channel)
        refuse_large(bins.tolist(), n_classes)
        pairs: list[list[int]] = []
        cells_left = MAX_PAIR_CELLS
        for first, second in _evenly_spread(names, len(bins)):
            size = n_classes * int(bins[first]) * int(bins[second])
            if size <= cells_left:
                pairs.append(sorted((first, second)))
                cells_left -= size
            if len(pairs) == MAX_PAIRS or cells_left < 4 * n_classes:
                break
        return cls(n_classes, bins, np.array(sorted(pairs), np.int32).reshape(-1, 2))

    @lazy
    def columns(self) -> list[tuple[int, ...]]:
        """Each table's one or two columns."""
        singles = [(j,) for j in range(len(self.bins))]
        return [*singles, *map(tuple, self.pairs.tolist())]

    @lazy
    def sizes(self) -> np.ndarray:
        """Each table's number of cells."""
        bins = self.bins.astype(np.int64)
        return self.n_classes * np.concatenate([bins, bins[self.pairs].prod(axis=1)])

    @lazy
    def starts(self) -> np.ndarray:
        """Each table's offset in the array of cells, and then the array's length."""
        return np.concatenate([[0], self.sizes.cumsum()])

    def split(self, cells: np.ndarray) -> list[np.ndarray]:
        """Give a view of each table."""
        flat_tables = np.split(cells, self.starts[1:-1])
        return [
            table.reshape(self.n_classes, *self.bins[list(columns)])
            for table, columns in zip(flat_tables, self.columns, strict=True)
        ]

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
    """Give each column's number of bins."""
    bins = np.full(len(channel.low), bin_count(None), np.int32)
    for j, (categories, _) in channel.responses.items():
        bins[j] = bin_count(categories)
    return bins


def _evenly_spread(names: Names, n_columns: int) -> Iterator[tuple[int, int]]:
    """List every pair, so that any first part of the list is a fair sample of them.

    The columns stand in a ring, in the order of their names, so that all owners choose alike. Pairs
    go by their distance around it, and multiples of the golden ratio mix the distances.
    """
    ring = sorted(range(n_columns), key=lambda j: names[j]) if names else list(range(n_columns))
    # 40503 / 2**16 is the fractional part of the golden ratio.
    distances = sorted(range(1, n_columns // 2 + 1), key=lambda distance: distance * 40503 % 2**16)
    for distance in distances:
        # Halfway around the ring, the second half of the starts would repeat the first's pairs.
        n_starts = n_columns if 2 * distance < n_columns else distance
        for start in range(n_starts):
            yield ring[start], ring[(start + distance) % n_columns]
