"""A distance between two noises, which decides whether one learner can take the rows of both.

`declared` is a learner's channel, and `actual` that of a batch.
"""

import numpy as np

from ppfdt._owners import tuning
from ppfdt.noise._channel import Channel


def mismatch(declared: Channel, actual: Channel) -> float:
    """Say how wrong it is to take rows for more or less noisy than they are.

    At 1 that costs about as much accuracy as learning them apart. It is infinite if the rows are
    of another form. Otherwise its square is the columns' mean squared mismatch, plus the squared
    mismatches of the labels and of the noise's distribution.
    """
    if form_of(declared) != form_of(actual):
        return np.inf
    by_column = variance_mismatch(noise_variances(declared), noise_variances(actual))
    if not declared.sampling:
        by_column = np.hypot(by_column, bounds_mismatch(declared, actual))
    whole_row = variance_mismatch(label_variance(declared), label_variance(actual)) ** 2
    if declared.law is not actual.law and declared.variance.any():
        whole_row += tuning.OTHER_LAW**2
    return float(np.sqrt(np.mean(by_column**2) + whole_row))


def tolerance(n_groups: int) -> float:
    """Give the mismatch that a noise may have. It grows with the groups, so that they stay few."""
    return tuning.WIDENING ** max(n_groups - tuning.NARROW_GROUPS, 0)


def form_of(channel: Channel) -> tuple:
    """Give what must be equal: public categories, a sampling grid, and the labels' privacy."""
    categories = {j: set(listed) for j, (listed, _) in channel.responses.items()}
    sampling = channel.sampling
    grid = None
    if sampling:
        bounds = channel.low.tolist(), channel.high.tolist()
        grid = sampling.reported, sampling.bins, sampling.reach, bounds
    return categories, grid, bool(channel.labels)


def response_variance(keep: float) -> float:
    """Give about the variance that randomised response adds, as a multiple of the signal's.

    The extra 0.02 makes a trace of noise compare as like none.
    """
    return (1.02 - keep) / keep**2


def label_variance(channel: Channel) -> np.ndarray:
    keep = channel.labels[1] if channel.labels else 1
    return np.array(response_variance(keep))


def noise_variances(channel: Channel) -> np.ndarray:
    """Give each column's noise variance, with `response_variance` where that is the noise."""
    variances = channel.variance.copy()
    if channel.sampling:
        variances[:] = response_variance(channel.sampling.keep)
    for j, (_, keep) in channel.responses.items():
        variances[j] = response_variance(keep)
    return variances


def variance_mismatch(declared: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Scale the log ratio of variances. More noise than was declared does more harm than less."""
    log_ratio = np.log(actual + 1e-300) - np.log(declared + 1e-300)
    scaled = np.maximum(log_ratio / tuning.HEAVIER, -log_ratio / tuning.LIGHTER)
    return np.minimum(scaled, tuning.MAX_MISMATCH)


def bounds_mismatch(declared: Channel, actual: Channel) -> np.ndarray:
    """Scale, for each column, the larger move of its two bounds."""
    declared_ends = np.array([declared.low, declared.high])
    actual_ends = np.array([actual.low, actual.high])
    with np.errstate(invalid="ignore", divide="ignore"):  # bounds may be infinite
        share_moved = np.abs(declared_ends - actual_ends) / (declared.high - declared.low)
        scaled = np.fmin(share_moved / tuning.MOVED_BOUND, tuning.MAX_MISMATCH)
    return np.where(declared_ends == actual_ends, 0, scaled).max(axis=0)
