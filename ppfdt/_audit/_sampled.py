"""What an attacker makes of numbers that are reported as cells, by `SampledDPNoise`.

Each function takes the channel of the number columns alone, and arrays with one column for each.
"""

import numpy as np

from ..noise._channel import Channel, Sampling
from ..noise._rounding import GIVEN_BACK
from ..noise._sampled import bins_of


def true_bins(values: np.ndarray, numbers: Channel, sampling: Sampling) -> np.ndarray:
    """Give each original's bin, or -1 for a gap."""
    return bins_of(values, numbers.low, numbers.high, sampling.bins)


def reported_cells(reports: np.ndarray, numbers: Channel, sampling: Sampling) -> np.ndarray:
    """Give each report's cell, or -1 where the column was not sent."""
    places = (reports - numbers.low) / (numbers.high - numbers.low) * sampling.bins
    return np.nan_to_num(np.floor(places) + sampling.reach, nan=-1).astype(np.int32)


def linear_estimate(reports: np.ndarray, numbers: Channel, sampling: Sampling) -> np.ndarray:
    """Give the best linear estimate of a value from its own report, by the release's moments.

    Measured from the middle of the bounds, a report's mean is `keep` times the value, and its
    mean square is `keep` times the value's square plus a constant.
    """
    middle, size = (numbers.low + numbers.high) / 2, (numbers.high - numbers.low) / sampling.bins
    offsets, keep = (reports - middle) / size, sampling.keep
    counts = np.maximum(np.count_nonzero(~np.isnan(reports), axis=0), 1)
    mean, square = (np.nansum(each, axis=0) / counts for each in (offsets, offsets**2))
    constant = (keep * (sampling.window**2 - 1) + (1 - keep) * (sampling.cells**2 - 1)) / 12
    edge = sampling.bins / 2
    centre = np.clip(mean / keep, -edge, edge)
    variance = np.clip((square - constant) / keep, centre**2, edge**2) - centre**2
    slope = keep * variance / (keep * (variance + (1 - keep) * centre**2) + constant)
    estimate = middle + size * (centre + slope * (offsets - keep * centre))
    return np.clip(estimate, numbers.low, numbers.high)


def given_back(values: np.ndarray, reports: np.ndarray) -> list[int]:
    """Give the columns of whole numbers that rounding gives back. An unsent value is not."""
    present = ~np.isnan(values)
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    found = (np.rint(reports) == values).sum(axis=0) >= GIVEN_BACK * present.sum(axis=0)
    return np.flatnonzero(varies & found).tolist()
