"""Notice streams that were meant to be samples of one table, and are not alike."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ppfdt._input.schema import Schema

PROFILED_ROWS = 1024  # of each batch, at most about
UNLIKE = 0.1  # of a variance that lies between streams, beyond what chance puts there
STANDARD_ERRORS = 6


class Profile(NamedTuple):
    """Rows of each label, and each column's moments in a sample. A code counts as a number."""

    class_rows: np.ndarray  # [label]
    present: np.ndarray  # [feature]: values in the sample
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, classes: int) -> Self:
        sample = rows[:: len(rows) // PROFILED_ROWS + 1].astype(np.float64).clip(-1e100, 1e100)
        count = (~np.isnan(sample)).sum(axis=0)
        mean = np.nansum(sample, axis=0) / np.maximum(count, 1)
        variance = np.nansum((sample - mean) ** 2, axis=0) / np.maximum(count, 1)
        return cls(np.bincount(labels, minlength=classes) * 1.0, count, mean, variance)

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        class_rows, count, mean, variance = map(np.array, zip(*parts, strict=True))
        centre, within, between = scatter(count, mean, variance)
        return cls(class_rows.sum(axis=0), count.sum(axis=0), centre, within + between)


def scatter(count: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give the mean, and the variances within and between groups, from [group][column]."""
    share = count / np.maximum(count.sum(axis=0), 1)
    centre = (share * mean).sum(axis=0)
    return centre, (share * variance).sum(axis=0), (share * (mean - centre) ** 2).sum(axis=0)


def unlikeness(count: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Give the share of each column's variance that lies between groups, and is not chance."""
    centre, within, between = scatter(count, mean, variance)
    chance = len(count) + STANDARD_ERRORS * np.sqrt(2 * len(count))  # a bound on chi-squared
    rounding = (1e-12 * centre) ** 2 + 1e-300
    return between / (within + between + rounding) - chance / np.maximum(count.sum(axis=0), 1)


def what_differs(profiles: Sequence[Profile], schema: Schema) -> str | None:
    """Name the classes or the column in which the streams differ most, if they differ much."""
    class_rows, *columns = map(np.array, zip(*profiles, strict=True))
    rows = class_rows.sum(axis=1, keepdims=True)
    shares = class_rows / rows
    of_classes, found = unlikeness(rows, shares, shares * (1 - shares)).max(), unlikeness(*columns)
    if max(of_classes, found.max()) <= UNLIKE:
        return None
    return "their classes" if of_classes > found.max() else schema.column_label(int(found.argmax()))
