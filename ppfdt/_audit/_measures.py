"""Turn a simulated release, and the attacks on it, into the figures of a report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..noise._rounding import FEW_VALUES, GIVEN_BACK, given_back
from ..noise._sampled import bins_of
from . import _information, _sampled
from ._report import ColumnAudit, Recovery, RowAudit, ValueRecovery
from ._trial import AuditedRows, Trial, centred


def measure_columns(
    trial: Trial, released: AuditedRows, estimates: Mapping[str, np.ndarray], losses: list[float]
) -> list[ColumnAudit]:
    """Audit every column, on the rows that send it."""
    names = trial.batch.names or range(trial.batch.width)
    audits = {j: ColumnAudit(names[j], "none", privacy_loss=1.0) for j in trial.bare}
    widths = trial.channel.quantile(0.975) - trial.channel.quantile(0.025)
    for k, j in enumerate(trial.noisy.tolist()):
        rows = ~np.isnan(trial.original.numbers[:, k] + released.numbers[:, k])
        x, w = trial.original.numbers[rows, k], released.numbers[rows, k]
        variance, figures = float(trial.channel.variance[j]), {}
        if x.size:
            if trial.channel.sampling:  # how far a report lies depends on the value
                variance = float(np.mean((w - x) ** 2)) or variance
            own = {attack: estimate[rows, k] for attack, estimate in estimates.items()}
            figures = _number_figures(x, w, own, variance)
            figures["privacy_loss"] = losses[k]
        interval = None if trial.channel.sampling else float(widths[j])
        audits[j] = ColumnAudit(names[j], "noise", interval_width=interval, **figures)
    for k, j in enumerate(trial.responding):
        categories, keep = trial.channel.responses[j]
        codes, reports = trial.original.responses[:, k], released.responses[:, k]
        bits = _information.response_bits(codes, len(categories), keep)
        audits[j] = ColumnAudit(
            names[j],
            "randomised response",
            privacy_loss=_information.privacy_loss(bits, codes),
            values=_value_recovery(categories, codes[reports >= 0], reports[reports >= 0]),
        )
    return [audits[j] for j in sorted(audits)]


def privacy_losses(trial: Trial) -> list[float]:
    """Give the loss of each number column that has noise."""
    return [_information.privacy_loss(*_number_bits(trial, k)) for k in range(len(trial.noisy))]


def _number_bits(trial: Trial, k: int) -> tuple[float, np.ndarray]:
    """Give what a report of the k-th noisy column tells, and the values that are present."""
    numbers, x = trial.numbers, trial.original.numbers[:, k]
    x = x[~np.isnan(x)]
    if not x.size:
        return 0.0, x
    if sampling := numbers.sampling:
        bins = bins_of(x, numbers.low[k], numbers.high[k], sampling.bins)
        return _information.table_bits(bins, sampling.table()), x
    return _information.additive_bits(x, numbers.law, float(numbers.variance[k])), x


def _share_sent(trial: Trial) -> float:
    sampling = trial.channel.sampling
    return sampling.reported / trial.batch.width if sampling else 1.0


def unprotected(trial: Trial, released: AuditedRows, columns: list[ColumnAudit]) -> list[str | int]:
    """Name the columns that leave without noise, or that guessing the nearest value gives back."""
    channel, numbers = trial.numbers, trial.original.numbers
    if channel.sampling:
        rounded = trial.noisy[_sampled.given_back(numbers, released.numbers)]
    else:
        rounded = trial.noisy[given_back(numbers, channel.law, channel.variance)]
    least = GIVEN_BACK / _share_sent(trial)  # a value that is not sent is not given back
    return [
        column.name
        for j, column in enumerate(columns)
        if column.protection == "none"
        or j in rounded
        or (len(column.values) > 1 and min(each.recall for each in column.values) >= least)
    ]


def _number_figures(
    x: np.ndarray, w: np.ndarray, estimates: Mapping[str, np.ndarray], variance: float
) -> dict[str, Any]:
    distinct = np.unique(x)
    signal = float(x.var()) if len(distinct) > 1 else 0.0
    figures: dict[str, Any] = {"snr": signal / variance}
    for attack, estimate in estimates.items():
        error = float(np.mean((estimate - x) ** 2))
        figures[attack] = Recovery(1 - error / variance, 1 - error / signal if signal else None)
    if 1 < len(distinct) <= FEW_VALUES and (distinct == np.rint(distinct)).all():
        nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, w)
        values = tuple(int(value) for value in distinct)
        figures["values"] = _value_recovery(values, np.searchsorted(distinct, x), nearest)
    return figures


def _value_recovery(values: tuple, codes: np.ndarray, guesses: np.ndarray) -> list[ValueRecovery]:
    listed = codes >= 0
    held = np.bincount(codes[listed], minlength=len(values))
    found = np.bincount(codes[listed & (guesses == codes)], minlength=len(values))
    guessed = np.bincount(guesses, minlength=len(values))
    return [
        ValueRecovery(
            values[k], int(held[k]), float(found[k] / held[k]), float(found[k] / max(guessed[k], 1))
        )
        for k in np.flatnonzero(held)
    ]


def measure_row(trial: Trial, columns: list[ColumnAudit]) -> RowAudit | None:
    """Audit the number columns that have noise as a whole, if there are any."""
    measured = [column for column in columns if column.snr is not None]
    if not measured:
        return None

    def mean(values: list[Any]) -> Any:
        known = [value for value in values if value is not None]
        return float(np.mean(known)) if known else None

    def mean_recovery(attack: str) -> Recovery:
        each = [getattr(column, attack) for column in measured]
        shares = [recovery.variance_explained for recovery in each]
        if trial.channel.sampling:  # one column in wide bounds, far below 0, would hide the rest
            shares = [share and max(share, 0.0) for share in shares]
        return Recovery(mean([recovery.noise_removed for recovery in each]), mean(shares))

    if trial.channel.sampling:  # reports are independent given the row, so the sum is a bound
        bits = _share_sent(trial) * sum(_number_bits(trial, k)[0] for k in range(len(trial.noisy)))
    else:
        bits = _information.gaussian_row_bits(centred(trial.centre / trial.deviation))
    return RowAudit(
        snr=mean([column.snr for column in measured]),
        information_bits=bits,
        privacy_loss=_information.privacy_loss(bits),
        linear=mean_recovery("linear"),
        restoration=mean_recovery("restoration"),
    )
