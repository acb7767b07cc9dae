"""A test of whether several streams look like samples of one table, by analysis of variance."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ppfdt._input.schema import Schema

PROFILED_ROWS = 1024  # about the most that are sampled from each batch
UNLIKE = 0.1  # the `unlikeness` above which streams are said to differ
STANDARD_ERRORS = 6


class Profile(NamedTuple):
    """A stream's class counts, and each column's moments in a sample. A code counts as a number."""

    class_rows: np.ndarray  # [label]
    present: np.ndarray  # [feature]: values in the sample
    mean: np.ndarray  # [feature]
    variance: np.ndarray  # [feature]

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, classes: int) -> Self:
        step = len(rows) // PROFILED_ROWS + 1
        sample = rows[::step].astype(np.float64).clip(-1e100, 1e100)
        count = (~np.isnan(sample)).sum(axis=0)
        mean = np.nansum(sample, axis=0) / np.maximum(count, 1)
        variance = np.nansum((sample - mean) ** 2, axis=0) / np.maximum(count, 1)
        class_rows = np.bincount(labels, minlength=classes).astype(np.float64)
        return cls(class_rows, count, mean, variance)

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        """Pool the profiles of several batches."""
        class_rows, count, mean, variance = map(np.array, zip(*parts, strict=True))
        centre, within, between = scatter(count, mean, variance)
        return cls(class_rows.sum(axis=0), count.sum(axis=0), centre, within + between)


def scatter(count: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give each column's mean, and its variances within and between groups.

    The arguments are [group][column].
    """
    share = count / np.maximum(count.sum(axis=0), 1)
    centre = (share * mean).sum(axis=0)
    within = (share * variance).sum(axis=0)
    between = (share * (mean - centre) ** 2).sum(axis=0)
    return centre, within, between


def unlikeness(count: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Give the share of each column's variance that lies between groups, and is not chance."""
    centre, within, between = scatter(count, mean, variance)
    chance = len(count) + STANDARD_ERRORS * np.sqrt(2 * len(count))  # a bound on chi-squared
    rounding = (1e-12 * centre) ** 2 + 1e-300
    return between / (within + between + rounding) - chance / np.maximum(count.sum(axis=0), 1)


def what_differs(profiles: Sequence[Profile], schema: Schema) -> str | None:
    """Name the classes or the column in which the streams differ most, if they differ much."""
    class_rows, count, mean, variance = map(np.array, zip(*profiles, strict=True))
    rows = class_rows.sum(axis=1, keepdims=True)
    shares = class_rows / rows
    in_classes = unlikeness(rows, shares, shares * (1 - shares)).max()
    by_column = unlikeness(count, mean, variance)
    if max(in_classes, by_column.max()) <= UNLIKE:
        return None
    if in_classes > by_column.max():
        return "their classes"
    return schema.column_label(int(by_column.argmax()))
