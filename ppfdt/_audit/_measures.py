"""Turn a simulated release, and the attacks on it, into the figures of a report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..noise._laws import Law
from ..noise._rounding import FEW_VALUES, GIVEN_BACK, given_back
from . import _information
from ._report import ColumnAudit, Recovery, RowAudit, ValueRecovery
from ._trial import Rows, Trial, centred


def measure_columns(
    trial: Trial, released: Rows, estimates: Mapping[str, np.ndarray]
) -> list[ColumnAudit]:
    """Audit every column."""
    names = trial.batch.names or range(trial.batch.width)
    audits = {j: ColumnAudit(names[j], "none", privacy_loss=1.0) for j in trial.bare}
    widths = trial.channel.quantile(0.975) - trial.channel.quantile(0.025)
    for k, j in enumerate(trial.noisy.tolist()):
        rows = ~np.isnan(trial.original.numbers[:, k])
        figures = _number_figures(
            trial.original.numbers[rows, k],
            released.numbers[rows, k],
            {attack: estimate[rows, k] for attack, estimate in estimates.items()},
            trial.channel.law,
            float(trial.channel.variance[j]),
        )
        audits[j] = ColumnAudit(names[j], "noise", interval_width=float(widths[j]), **figures)
    for k, j in enumerate(trial.responding):
        categories, keep = trial.channel.responses[j]
        codes, reports = trial.original.responses[:, k], released.responses[:, k]
        bits = _information.response_bits(codes, len(categories), keep)
        audits[j] = ColumnAudit(
            names[j],
            "randomised response",
            privacy_loss=_information.privacy_loss(bits, codes),
            values=_value_recovery(categories, codes, reports),
        )
    return [audits[j] for j in sorted(audits)]


def unprotected(trial: Trial, columns: list[ColumnAudit]) -> list[str | int]:
    """Name the columns that leave without noise, or that guessing the nearest value gives back."""
    channel, numbers = trial.channel, trial.original.numbers
    rounded = trial.noisy[given_back(numbers, channel.law, channel.variance[trial.noisy])]
    return [
        column.name
        for j, column in enumerate(columns)
        if column.protection == "none"
        or j in rounded
        or (len(column.values) > 1 and min(each.recall for each in column.values) >= GIVEN_BACK)
    ]


def _number_figures(
    x: np.ndarray, w: np.ndarray, estimates: Mapping[str, np.ndarray], law: Law, variance: float
) -> dict[str, Any]:
    if not x.size:
        return {}
    distinct = np.unique(x)
    signal = float(x.var()) if len(distinct) > 1 else 0.0
    figures: dict[str, Any] = {
        "snr": signal / variance,
        "privacy_loss": _information.privacy_loss(_information.additive_bits(x, law, variance), x),
    }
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
        return Recovery(
            mean([recovery.noise_removed for recovery in each]),
            mean([recovery.variance_explained for recovery in each]),
        )

    bits = _information.gaussian_row_bits(centred(trial.centre / trial.deviation))
    return RowAudit(
        snr=mean([column.snr for column in measured]),
        information_bits=bits,
        privacy_loss=_information.privacy_loss(bits),
        linear=mean_recovery("linear"),
        restoration=mean_recovery("restoration"),
    )
