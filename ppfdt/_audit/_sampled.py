"""What an attacker makes of numbers that are reported as cells, by `SampledDPNoise`.

Each function takes the channel of the number columns alone, and arrays with one column for each.
"""

import numpy as np

from ..noise._channel import Channel, Sampling
from ..noise._rounding import EXPOSED_RECALL
from ..noise._sampled import bins_of


def true_bins(values: np.ndarray, numbers: Channel, sampling: Sampling) -> np.ndarray:
    """Give each original's bin, or -1 for a missing value."""
    return bins_of(values, numbers.low, numbers.high, sampling.bins)


def reported_cells(reports: np.ndarray, numbers: Channel, sampling: Sampling) -> np.ndarray:
    """Give each report's cell, or -1 where the column was not sent."""
    fractional_bins = (reports - numbers.low) / (numbers.high - numbers.low) * sampling.bins
    return np.nan_to_num(np.floor(fractional_bins) + sampling.reach, nan=-1).astype(np.int32)


def linear_estimate(reports: np.ndarray, numbers: Channel, sampling: Sampling) -> np.ndarray:
    """Give the best linear estimate of a value from its own report, by the release's moments.

    Measured from the middle of the bounds, a report's mean is `keep` times the value, and its
    mean square is `keep` times the value's square plus a constant.
    """
    keep = sampling.keep
    middle = (numbers.low + numbers.high) / 2
    bin_width = (numbers.high - numbers.low) / sampling.bins
    offsets = (reports - middle) / bin_width  # everything below is in bins from the middle

    n_sent = np.maximum(np.count_nonzero(~np.isnan(reports), axis=0), 1)
    report_mean = np.nansum(offsets, axis=0) / n_sent
    report_mean_square = np.nansum(offsets**2, axis=0) / n_sent
    constant = (keep * (sampling.window**2 - 1) + (1 - keep) * (sampling.cells**2 - 1)) / 12

    # The originals' moments, kept to what values within the bounds can have.
    edge = sampling.bins / 2
    mean = np.clip(report_mean / keep, -edge, edge)
    variance = np.clip((report_mean_square - constant) / keep, mean**2, edge**2) - mean**2

    report_variance = keep * (variance + (1 - keep) * mean**2) + constant
    slope = keep * variance / report_variance
    estimate = middle + bin_width * (mean + slope * (offsets - keep * mean))
    return np.clip(estimate, numbers.low, numbers.high)


def exposed_by_rounding(values: np.ndarray, reports: np.ndarray) -> list[int]:
    """Give the columns of whole numbers that rounding gives back, counting unsent values too."""
    present = ~np.isnan(values)
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    is_recovered = (np.rint(reports) == values).sum(axis=0) >= EXPOSED_RECALL * present.sum(axis=0)
    return np.flatnonzero(varies & is_recovered).tolist()
