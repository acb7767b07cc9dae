"""The analyst's gate: checks that rows and labels can have come through the declared noise.

There are two kinds. A single row may lie outside the noise's support. Or many rows together may
fail a statistical test, by varying less than the noise alone would.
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

# Verdicts of `Support` on a row. Any other is the index of the column at fault.
POSSIBLE = -1
WRONG_COUNT = -2  # of the values that a sampled report holds

# Tolerances, as shares of a grid's step or of the noise's deviation
TEXT_TOLERANCE = 1 / 16  # by which saving as text may have moved a value
EXACT_TOLERANCE = 1e-4

# Telling sampled reports from originals
MANY_ROWS = 20  # from which originals do not all look like reports by chance
MAX_COINCIDENCE = 1 / 200  # the probability of that, up to which fewer rows are taken for reports

# Statistical tests
MIN_VALUES = 32  # in a column, for a test of its variance
STANDARD_ERRORS = 6  # by which a statistic must fall short
INSPECTED_ROWS = 4096  # about the most that the test of variances looks at

_supports: WeakKeyDictionary[Channel, Support | None] = WeakKeyDictionary()


def support_of(channel: Channel) -> Support | None:
    """Give the set of rows that a channel can report, or None if it can report any."""
    if channel not in _supports:
        _supports[channel] = _support(channel, TEXT_TOLERANCE)
    return _supports[channel]


def _support(channel: Channel, tolerance: float) -> Support | None:
    """Describe the values that each bounded or listed column can have. Arrays are [feature].

    A value must be from `least` to `most`. If the column has a grid, (value - origin) * per_step
    must also be a whole number, within the tolerance.
    """
    low = channel.low
    high = channel.high
    sampling = channel.sampling
    is_bounded = np.isfinite(low) | np.isfinite(high)
    if not is_bounded.any() and not channel.responses:
        return None
    origin = np.zeros(len(low))
    per_step = np.zeros(len(low))
    required = np.zeros(len(low), np.uint8)  # the value is never missing
    width = (high - low)[is_bounded]

    # `reach` is how far the noise can carry a value past its bounds.
    if sampling:  # a report is the centre of a cell
        per_step[is_bounded] = sampling.bins / width
        origin[is_bounded] = low[is_bounded] + width / sampling.bins / 2
        reach = np.where(is_bounded, high - low, 0) / sampling.bins * sampling.reach
    else:  # the samplers' most extreme draw, and for a grid a chance of 1e-16
        reach = channel.deviation * (tolerance - channel.law.unit_quantile(np.array(2.0**-53)))
        if channel.steps:
            per_step[is_bounded] = channel.steps / width
            origin[is_bounded] = low[is_bounded]
            required[is_bounded] = True
    reach = np.where(is_bounded & (channel.variance > 0), reach, np.inf)
    least = low - reach
    most = high + reach
    for j, (categories, _) in channel.responses.items():
        least[j] = 0
        most[j] = len(categories) - 1
        required[j] = not sampling

    none_code = np.full(len(low), np.nan)  # what an unsent value reads as, where None is listed
    if sampling:
        none_code[list(channel.none_codes)] = list(channel.none_codes.values())
    columns = np.union1d(np.flatnonzero(is_bounded), list(channel.responses)).astype(np.int32)
    rules = (rule[columns] for rule in (least, most, origin, per_step, required, none_code))
    n_reported = sampling.reported if sampling else -1
    return Support(columns, *rules, n_reported, tolerance)  # type: ignore[call-arg,arg-type]


def impossible_rows(
    rows: np.ndarray, channel: Channel, schema: Schema
) -> Iterator[tuple[int, str]]:
    """Give each row that the channel cannot report, and why. No reason quotes a value."""
    support = support_of(channel)
    if support is None:
        return
    verdicts = support.verdicts(rows)
    for row in np.flatnonzero(verdicts != POSSIBLE).tolist():
        j = int(verdicts[row])
        if j == WRONG_COUNT:
            assert channel.sampling
            sent = np.count_nonzero(~np.isnan(channel.resolve_blanks(rows[row : row + 1])[0]))
            yield row, f"it has {sent:,} values, and the noise sends {channel.sampling.reported:,}"
        elif np.isnan(rows[row, j]):
            yield (
                row,
                f"{schema.column_label(j)} is empty, and the noise leaves no value missing there",
            )
        elif j in channel.responses:
            yield row, f"{schema.column_label(j)} holds a category that the noise does not list"
        else:
            yield row, f"{schema.column_label(j)} holds a number that the noise never reports"


def refuse_impossible(rows: np.ndarray, channel: Channel, schema: Schema, first: int = 0) -> None:
    """Refuse the first row that the channel cannot report. Messages count rows from `first`."""
    impossible = next(impossible_rows(rows, channel, schema), None)
    if impossible:
        row, reason = impossible
        raise ValueError(
            f"Row {first + row:,} cannot be a report: {reason}. Give the rows as perturb left "
            "them, with the noise that it used."
        )


def are_sampled_reports(rows: np.ndarray, channel: Channel) -> bool:
    """Tell whether these rows are, beyond doubt, the reports of a sampled noise.

    Every row must be a possible report, and some value must be missing or past its bounds. A few
    originals may be like that by accident, so few rows must also lie exactly on the centres of
    cells. A missing value shows nothing in a column that lists None.
    """
    assert channel.sampling
    support = support_of(channel)
    assert support
    if not len(rows) or (support.verdicts(rows) != POSSIBLE).any():
        return False
    has_missing = np.isnan(np.delete(rows, list(channel.none_codes), axis=1)).any()
    is_beyond = ((rows < channel.low) | (rows > channel.high)) & (rows % 1 > 0)
    if not has_missing and not is_beyond.any():
        return False
    return len(rows) >= MANY_ROWS or _chance_of_centres(rows, channel) <= MAX_COINCIDENCE


def _chance_of_centres(rows: np.ndarray, channel: Channel) -> float:
    """Give the probability that originals with as many decimals would all be centres of cells."""
    assert channel.sampling
    exact = _support(channel, EXACT_TOLERANCE)
    assert exact
    if (exact.verdicts(rows) != POSSIBLE).any():
        return 1.0
    cell_widths = (channel.high - channel.low) / channel.sampling.bins
    positions = np.argwhere(~np.isnan(rows) & np.isfinite(cell_widths)).tolist()
    distinct_values = {(j, float(rows[row, j])) for row, j in positions}
    probability = 1.0
    for j, value in distinct_values:
        if value:  # 0 is too common among originals to count
            exponent = Decimal(repr(value)).normalize().as_tuple().exponent
            last_digit = 10.0 ** int(exponent)
            probability *= min(last_digit / cell_widths[j], 1.0)
    return probability


def refuse_other_classes(labels: Labels, channel: Channel) -> None:
    """Refuse a class that private labels never have."""
    if not channel.labels:
        return
    classes, _ = channel.labels
    listed = Codes(classes)
    for label in labels.classes.tolist():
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
    columns = np.flatnonzero((channel.variance > 0) & (present >= MIN_VALUES))
    with np.errstate(over="ignore", invalid="ignore"):
        variance = np.nanvar(rows[:, columns], axis=0, ddof=1, dtype=np.float64)
    kurtosis = 3 + max(channel.law.excess_kurtosis, 0)  # at most, whatever the originals add
    # The log of a sample variance of n values has a standard error of sqrt((kurtosis - 1) / n).
    log_margin = STANDARD_ERRORS * np.sqrt((kurtosis - 1) / present[columns])
    is_narrow = variance < channel.variance[columns] * np.exp(-log_margin)
    for k in np.flatnonzero(is_narrow).tolist():
        j = int(columns[k])
        if not _is_sorted(rows[:, j]):  # the start of a sorted column is narrow under any noise
            raise ValueError(
                f"The variance of {schema.column_label(j)} is {variance[k]:.3g}, less than the "
                f"{channel.variance[j]:.3g} that its noise alone would give. Give the rows as "
                "perturb left them, with the noise that it used: not scaled, and not filtered or "
                "grouped by a noisy column."
            )


def _is_sorted(column: np.ndarray) -> bool:
    """Tell whether a column that is not constant only rises, or only falls."""
    steps = np.diff(column[~np.isnan(column)])
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def run_statistical_tests(
    rows: list[np.ndarray], codes: np.ndarray, channel: Channel, schema: Schema, labels: Labels
) -> None:
    """Run both statistical tests, on consecutive parts of a stream and all their label codes."""
    refuse_true_labels(codes, channel, labels)
    if channel.variance.any():
        step = len(codes) // INSPECTED_ROWS + 1
        refuse_narrow_columns(np.concatenate([part[::step] for part in rows]), channel, schema)
