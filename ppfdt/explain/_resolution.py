"""The resolution of a number column: the step, such as 1 or 0.01, that divides all its values.

A model does not store it, but keeps figures that betray it. With the values counted in steps:

- the median of the first rows is one of the values, so it is whole;
- each stratum of those rows is one of the values or the mean of m of them, so m times it is whole;
- their variance about the median is a mean of n squares, so n times it is whole;
- a node's centre is one of its rows' values, and its cut lies halfway between two of them.

The first three are float64, and are tested to rounding error. The last comes from float32, and is
only a rough test, but it alone has seen the later rows. None can rule out a very rare finer value.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ppfdt._input.category_rows import MIN_ROWS
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt._scoring.predictor import StreamStats
from ppfdt._scoring.typical import MAX_STRATA, STRATIFIED_ROWS

# The steps that are tried, the coarsest first. Dates are held as seconds.
DAY = Fraction(86_400)
MINUTE = Fraction(60)
DATE_STEPS = (DAY, Fraction(3600), MINUTE, Fraction(1))
NUMBER_STEPS = tuple(Fraction(10) ** -decimals for decimals in range(7))

MEAN_ERROR = 4e-15  # relative, of a float64 mean of a few dozen values
VARIANCE_ERROR = 1e-13  # relative, of one of many thousands
NODE_ERROR = 2e-3  # in a node's spreads: the splitter pads the range of its values by 1e-3
MAX_CHANCE = 0.01  # that a test passes by luck, if it is to count as evidence
MANY_MEANS = 12  # whose sums are all even less than once in 4,000 times


@dataclass(frozen=True)
class NodeValues:
    """What the nodes of one tree hold of one column. Each array is [node]."""

    centres: np.ndarray
    spreads: np.ndarray
    cuts: np.ndarray  # NaN where the node does not cut this column


def find_resolution(
    stats: StreamStats, column: int, nodes: NodeValues, steps: Iterable[Fraction]
) -> Fraction | None:
    """Give the first of the steps that passes every test, or None if there is none."""
    with np.errstate(over="ignore", invalid="ignore"):  # a figure that overflows fails its test
        for step in steps:
            if first_rows_fit(stats, column, float(step)) and nodes_fit(nodes, float(step)):
                return step
    return None


def first_rows_fit(stats: StreamStats, column: int, step: float) -> bool:
    """Tell whether the median, variance and strata show multiples of `step` in the first rows."""
    median = stats.centre[column] / step
    spread = stats.spread[column] / step
    if not is_nearly_whole(median, MEAN_ERROR * abs(median)):
        return False
    # These stand in for the spread of a column that had not varied, and so has shown nothing.
    if stats.spread[column] in (0, 1, abs(stats.centre[column]) / 1024):
        return False

    # Missing values do not count towards n, so any number of rows up to the most is tried.
    n = np.arange(1, min(stats.rows, WINDOW_ROWS) + 1)
    errors = VARIANCE_ERROR * n * spread * (spread + abs(median))
    if not is_nearly_whole(n * spread**2, errors).any():
        return False
    if stats.strata is None or np.isnan(stats.strata[:, column]).all():
        return bool(2 * errors.sum() < MAX_CHANCE)
    return strata_fit(stats.strata[:, column] / step)


def strata_fit(strata: np.ndarray) -> bool:
    """Tell whether `strata_of` can have made these, which are sorted, from whole numbers."""
    present = strata[~np.isnan(strata)]
    error = MEAN_ERROR * np.abs(present).max()
    is_mean = ~is_nearly_whole(present, error)
    # A mean is taken only of several different values, and its neighbours lie beyond them all.
    gaps = np.diff(present, prepend=-np.inf, append=np.inf)
    has_room = (gaps[:-1] > 0) & (gaps[1:] > 0) & (gaps[:-1] + gaps[1:] + 2 * error >= MIN_ROWS)
    if not has_room[is_mean].all():
        return False
    return any(are_means(present[is_mean], size, error) for size in stratum_sizes(len(strata)))


def are_means(values: np.ndarray, size: int, error: float) -> bool:
    """Tell whether each value is, to within `error`, the mean of `size` whole numbers."""
    sums = size * values
    if 2 * size * error >= MAX_CHANCE or not is_nearly_whole(sums, size * error).all():
        return False
    # Thirds pass for means of 30, but real sums would not all have a factor in common with 30.
    common_factor = math.gcd(size, *np.rint(sums).astype(np.int64).tolist())
    return common_factor == 1 or len(values) < MANY_MEANS


def stratum_sizes(n_strata: int) -> range:
    """Give the numbers of rows that `strata_of` may have put in each of so many strata."""
    fewest = MIN_ROWS**2
    most_rows = STRATIFIED_ROWS if n_strata == MAX_STRATA else fewest * (n_strata + 1) - 1
    return range(fewest, most_rows // n_strata + 1)


def nodes_fit(nodes: NodeValues, step: float) -> bool:
    """Tell whether the nodes' centres are multiples of `step`, and their cuts of half of it."""
    errors = NODE_ERROR * np.maximum(nodes.spreads / step, 1)
    has_cut = np.isfinite(nodes.cuts)
    centres_fit = is_nearly_whole(nodes.centres / step, errors)
    cuts_fit = is_nearly_whole(2 * nodes.cuts[has_cut] / step, 2 * errors[has_cut])
    return bool(centres_fit.all() and cuts_fit.all())


def is_nearly_whole(values: np.ndarray, error: np.ndarray | float) -> np.ndarray:
    return np.abs(values - np.rint(values)) <= error
