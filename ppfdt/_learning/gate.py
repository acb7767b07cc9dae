"""The analyst's gate: refuse rows and labels that cannot have come through the declared channel.

One row can be impossible by itself. A table can be so as a whole, which takes some rows to tell.
"""

from collections.abc import Iterator
from decimal import Decimal
from weakref import WeakKeyDictionary

import numpy as np

from ppfdt._input.categories import Codes
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._kernels.support import Support
from ppfdt.noise._channel import Channel

POSSIBLE, WRONG_COUNT = -1, -2  # verdicts of `Support`
ROUNDING = 1 / 16  # of a step or a deviation, by which saving as text may have moved a report
EXACT = 1e-4  # of a step
MANY_ROWS = 20  # from which originals do not all look like sampled reports by chance
ACCIDENT = 1 / 200  # the chance up to which fewer rows are taken for reports

FEWEST_VALUES = 32
STANDARD_ERRORS = 6
INSPECTED_ROWS = 4096

_supports: WeakKeyDictionary[Channel, Support | None] = WeakKeyDictionary()


def support_of(channel: Channel) -> Support | None:
    """Give the rows that a channel can report, or None if it can report any."""
    if channel not in _supports:
        _supports[channel] = _support(channel, ROUNDING)
    return _supports[channel]


def _support(channel: Channel, tolerance: float) -> Support | None:
    low, high, sampling = channel.low, channel.high, channel.sampling
    is_bounded = np.isfinite(low) | np.isfinite(high)
    if not is_bounded.any() and not channel.responses:
        return None
    origin, per_step = np.zeros((2, len(low)))
    required = np.zeros(len(low), np.uint8)
    size = (high - low)[is_bounded]
    if sampling:  # a report is the centre of a cell
        per_step[is_bounded] = sampling.bins / size
        origin[is_bounded] = low[is_bounded] + size / sampling.bins / 2
        reach = np.where(is_bounded, high - low, 0) / sampling.bins * sampling.reach
    else:  # the samplers' most extreme draw, and for a grid a chance of 1e-16
        reach = channel.deviation * (tolerance - channel.law.unit_quantile(np.array(2.0**-53)))
        if channel.steps:
            per_step[is_bounded] = channel.steps / size
            origin[is_bounded] = low[is_bounded]
            required[is_bounded] = True
    reach = np.where(is_bounded & (channel.variance > 0), reach, np.inf)
    least, most = low - reach, high + reach
    for j, (categories, _) in channel.responses.items():
        least[j], most[j] = 0, len(categories) - 1
        required[j] = not sampling
    blank = np.full(len(low), np.nan)
    if sampling:
        blank[list(channel.none_codes)] = list(channel.none_codes.values())
    columns = np.union1d(np.flatnonzero(is_bounded), list(channel.responses)).astype(np.int32)
    rules = (each[columns] for each in (least, most, origin, per_step, required, blank))
    return Support(columns, *rules, sampling.reported if sampling else -1, tolerance)  # type: ignore[call-arg,arg-type]


def impossible_rows(
    rows: np.ndarray, channel: Channel, schema: Schema
) -> Iterator[tuple[int, str]]:
    """Give each row that the channel cannot report, and why. No reason quotes a value."""
    if (support := support_of(channel)) is None:
        return
    verdicts = support.verdicts(rows)
    for row in np.flatnonzero(verdicts != POSSIBLE).tolist():
        j = int(verdicts[row])
        if j == WRONG_COUNT:
            assert channel.sampling
            sent = np.count_nonzero(~np.isnan(channel.as_sent(rows[row : row + 1])[0]))
            yield row, f"it has {sent:,} values, and the noise sends {channel.sampling.reported:,}"
        elif np.isnan(rows[row, j]):
            yield row, f"{schema.column_label(j)} is empty, and the noise leaves no gap there"
        elif j in channel.responses:
            yield row, f"{schema.column_label(j)} holds a category that the noise does not list"
        else:
            yield row, f"{schema.column_label(j)} holds a number that the noise never reports"


def refuse_impossible(rows: np.ndarray, channel: Channel, schema: Schema, first: int = 0) -> None:
    """`first` is the place of the rows in the caller's table."""
    for row, reason in impossible_rows(rows, channel, schema):
        raise ValueError(
            f"Row {first + row:,} cannot be a report: {reason}. Give the rows as perturb left "
            "them, with the noise that it used."
        )


def are_sampled_reports(rows: np.ndarray, channel: Channel) -> bool:
    """Tell rows that a sampled noise has sent from originals, where that is beyond doubt.

    Every row must be a possible report, and show the noise by its gaps or by passing the bounds. A
    few originals may do so by accident, so their digits must vouch for them too. A gap shows
    nothing in a column that lists None.
    """
    assert channel.sampling
    support = support_of(channel)
    assert support
    if not len(rows) or (support.verdicts(rows) != POSSIBLE).any():
        return False
    has_gaps = np.isnan(np.delete(rows, list(channel.none_codes), axis=1)).any()
    is_beyond = ((rows < channel.low) | (rows > channel.high)) & (rows % 1 > 0)
    if not has_gaps and not is_beyond.any():
        return False
    return len(rows) >= MANY_ROWS or _chance_of_centres(rows, channel) <= ACCIDENT


def _chance_of_centres(rows: np.ndarray, channel: Channel) -> float:
    """Give the chance that originals with as many decimals would all be the centres of cells."""
    assert channel.sampling
    exact = _support(channel, EXACT)
    assert exact
    if (exact.verdicts(rows) != POSSIBLE).any():
        return 1.0
    steps = (channel.high - channel.low) / channel.sampling.bins
    places = np.argwhere(~np.isnan(rows) & np.isfinite(steps)).tolist()
    chance = 1.0
    for j, value in {(j, float(rows[row, j])) for row, j in places}:
        last_place = 10.0 ** int(Decimal(repr(value)).normalize().as_tuple().exponent)
        chance *= min(last_place / steps[j], 1.0) if value else 1.0
    return chance


def refuse_other_classes(labels: Labels, channel: Channel) -> None:
    """Refuse a class that private labels never have."""
    listed = Codes(channel.labels[0] if channel.labels else ())
    for label in labels.classes.tolist() if channel.labels else ():
        if listed.find(label) is None:
            raise ValueError(
                f"The class {label!r} is not among the noise's. Give the labels as perturb_labels "
                "left them."
            )


def refuse_true_labels(codes: np.ndarray, channel: Channel, labels: Labels) -> None:
    """Refuse labels in which some class is rarer than randomised response ever leaves it."""
    if not channel.labels:
        return
    classes, keep = channel.labels
    counts = np.bincount(codes, minlength=len(classes))
    least = len(codes) * (1 - keep) / len(classes)  # the mean count of a class that no row has
    rarest = int(counts.argmin())
    # By Chernoff's bound, so low a count has a chance under exp(-STANDARD_ERRORS**2 / 2).
    if counts[rarest] < least - STANDARD_ERRORS * np.sqrt(least):
        raise ValueError(
            f"Class {labels.classes.tolist()[rarest]!r} has {counts[rarest]:,} of {len(codes):,} "
            f"labels, and the noise gives every class at least {least:,.0f} or so. Give the labels "
            "as perturb left them, and not sorted or filtered by class."
        )


def refuse_narrow_columns(rows: np.ndarray, channel: Channel, schema: Schema) -> None:
    """Refuse columns that vary less than their noise alone would make them."""
    if channel.sampling or not channel.variance.any():  # a sampled variance is no lower limit
        return
    present = (~np.isnan(rows)).sum(axis=0)
    columns = np.flatnonzero((channel.variance > 0) & (present >= FEWEST_VALUES))
    with np.errstate(over="ignore", invalid="ignore"):
        variance = np.nanvar(rows[:, columns], axis=0, ddof=1, dtype=np.float64)
    kurtosis = 3 + max(channel.law.excess_kurtosis, 0)  # at most, whatever the originals add
    chance = STANDARD_ERRORS * np.sqrt((kurtosis - 1) / present[columns])
    for k in np.flatnonzero(variance < channel.variance[columns] * np.exp(-chance)).tolist():
        j = int(columns[k])
        if not _is_sorted(rows[:, j]):  # the start of a sorted column is narrow under any noise
            raise ValueError(
                f"The variance of {schema.column_label(j)} is {variance[k]:.3g}, less than the "
                f"{channel.variance[j]:.3g} that its noise alone would give. Give the rows as "
                "perturb left them, with the noise that it used: not scaled, and not filtered or "
                "grouped by a noisy column."
            )


def _is_sorted(column: np.ndarray) -> bool:
    steps = np.diff(column[~np.isnan(column)])
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def refuse_unlike_table(
    rows: list[np.ndarray], codes: np.ndarray, channel: Channel, schema: Schema, labels: Labels
) -> None:
    """Apply the checks that need many rows to consecutive parts of a stream, and their labels."""
    refuse_true_labels(codes, channel, labels)
    if channel.variance.any():
        step = len(codes) // INSPECTED_ROWS + 1
        refuse_narrow_columns(np.concatenate([part[::step] for part in rows]), channel, schema)
