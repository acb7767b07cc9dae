"""Which noises are alike enough to be learnt as one."""

import numpy as np

from ppfdt._owners import tuning
from ppfdt.noise._channel import Channel


def mismatch(declared: Channel, actual: Channel) -> float:
    """Say how wrong it is to take rows for more or less noisy than they are.

    At 1 that costs about as much accuracy as learning them apart. It is infinite if the reports
    are of another form.
    """
    if form_of(declared) != form_of(actual):
        return np.inf
    columns = excess(blur_of(declared), blur_of(actual))
    if not declared.sampling:
        columns = np.hypot(columns, bounds_mismatch(declared, actual))
    is_other_law = declared.law is not actual.law and declared.variance.any()
    labels = [flip_blur(own.labels[1] if own.labels else 1) for own in (declared, actual)]
    whole_row = excess(*np.array(labels)) ** 2 + is_other_law * tuning.OTHER_LAW**2
    return float(np.sqrt(np.mean(columns**2) + whole_row))


def form_of(channel: Channel) -> tuple:
    lists = {j: set(listed) for j, (listed, _) in channel.responses.items()}
    grid = None
    if own := channel.sampling:
        grid = own.reported, own.bins, own.reach, channel.low.tolist(), channel.high.tolist()
    return lists, grid, bool(channel.labels)


def flip_blur(keep: float) -> float:
    """About the variance that random responses add, beside the signal's. A trace is as none."""
    return (1.02 - keep) / keep**2


def blur_of(channel: Channel) -> np.ndarray:
    blur = channel.variance.copy()
    if channel.sampling:
        blur[:] = flip_blur(channel.sampling.keep)
    for j, (_, keep) in channel.responses.items():
        blur[j] = flip_blur(keep)
    return blur


def excess(declared: np.ndarray, actual: np.ndarray) -> np.ndarray:
    logs = np.log(actual + 1e-300) - np.log(declared + 1e-300)
    return np.minimum(np.maximum(logs / tuning.HEAVIER, -logs / tuning.LIGHTER), tuning.UNLIKE)


def bounds_mismatch(declared: Channel, actual: Channel) -> np.ndarray:
    ends = np.array([[own.low, own.high] for own in (declared, actual)])
    with np.errstate(invalid="ignore", divide="ignore"):
        moved = np.abs(ends[0] - ends[1]) / (declared.high - declared.low) / tuning.MOVED_BOUND
    return np.where(ends[0] == ends[1], 0, np.fmin(moved, tuning.UNLIKE)).max(axis=0)


def tolerance(groups: int) -> float:
    """The mismatch that a noise may have, beside so many groups of its form. So they stay few."""
    return tuning.WIDENING ** max(groups - tuning.NARROW_GROUPS, 0)
