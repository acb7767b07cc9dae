"""Turn a simulated release, and the attacks on it, into the figures of a report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..noise._rounding import EXPOSED_RECALL, MAX_DISCRETE_VALUES, exposed_by_rounding
from ..noise._sampled import bins_of
from . import _information, _sampled
from ._report import ColumnAudit, Recovery, RowAudit, ValueRecovery
from ._trial import AuditedRows, Trial, centred


def measure_columns(
    trial: Trial, released: AuditedRows, estimates: Mapping[str, np.ndarray], losses: list[float]
) -> list[ColumnAudit]:
    """Audit every column, on the rows that send it.

    `estimates` has each attack's estimate by its name, and `losses` are the `privacy_losses`.
    """
    names = trial.batch.names or range(trial.batch.n_columns)
    audits = {j: ColumnAudit(names[j], "none", privacy_loss=1.0) for j in trial.unprotected_columns}

    interval_widths = trial.channel.quantile(0.975) - trial.channel.quantile(0.025)
    for k, j in enumerate(trial.noisy_columns.tolist()):
        is_present = ~np.isnan(trial.original.numbers[:, k] + released.numbers[:, k])
        originals = trial.original.numbers[is_present, k]
        reports = released.numbers[is_present, k]
        figures = {}
        if originals.size:
            variance = float(trial.channel.variance[j])
            if trial.channel.sampling:  # how far a report lies depends on the value
                variance = float(np.mean((reports - originals) ** 2)) or variance
            by_attack = {attack: estimate[is_present, k] for attack, estimate in estimates.items()}
            figures = _number_figures(originals, reports, by_attack, variance)
            figures["privacy_loss"] = losses[k]
        interval_width = None if trial.channel.sampling else float(interval_widths[j])
        audits[j] = ColumnAudit(names[j], "noise", interval_width=interval_width, **figures)

    for k, j in enumerate(trial.response_columns):
        categories, keep = trial.channel.responses[j]
        codes = trial.original.responses[:, k]
        reports = released.responses[:, k]
        is_sent = reports >= 0
        bits = _information.response_bits(codes, len(categories), keep)
        audits[j] = ColumnAudit(
            names[j],
            "randomised response",
            privacy_loss=_information.privacy_loss(bits, codes),
            values=_value_recovery(categories, codes[is_sent], reports[is_sent]),
        )
    return [audits[j] for j in sorted(audits)]


def privacy_losses(trial: Trial) -> list[float]:
    """Give the privacy loss of each number column that has noise."""
    losses = []
    for k in range(len(trial.noisy_columns)):
        values = _present_values(trial, k)
        losses.append(_information.privacy_loss(_number_bits(trial, k, values), values))
    return losses


def _present_values(trial: Trial, k: int) -> np.ndarray:
    """Give the original values of the k-th noisy column that are not missing."""
    values = trial.original.numbers[:, k]
    return values[~np.isnan(values)]


def _number_bits(trial: Trial, k: int, values: np.ndarray) -> float:
    """Give the mutual information between the k-th noisy column's `values` and their reports."""
    if not values.size:
        return 0.0
    channel = trial.number_channel
    if channel.sampling:
        bins = bins_of(values, channel.low[k], channel.high[k], channel.sampling.bins)
        return _information.table_bits(bins, channel.sampling.table())
    return _information.additive_bits(values, channel.law, float(channel.variance[k]))


def _share_sent(trial: Trial) -> float:
    """Give the share of its columns that a row sends."""
    sampling = trial.channel.sampling
    return sampling.reported / trial.batch.n_columns if sampling else 1.0


def unprotected(trial: Trial, released: AuditedRows, columns: list[ColumnAudit]) -> list[str | int]:
    """Name the columns that leave without noise, or that guessing the nearest value gives back."""
    channel = trial.number_channel
    originals = trial.original.numbers
    if channel.sampling:
        rounded = trial.noisy_columns[_sampled.exposed_by_rounding(originals, released.numbers)]
    else:
        rounded = trial.noisy_columns[exposed_by_rounding(originals, channel.law, channel.variance)]
    min_recall = EXPOSED_RECALL / _share_sent(trial)  # a value that is not sent is not given back
    names = []
    for j, column in enumerate(columns):
        recalls = [value.recall for value in column.values]
        is_guessed = len(recalls) > 1 and min(recalls) >= min_recall
        if column.protection == "none" or j in rounded or is_guessed:
            names.append(column.name)
    return names


def _number_figures(
    originals: np.ndarray,
    reports: np.ndarray,
    estimates: Mapping[str, np.ndarray],
    noise_variance: float,
) -> dict[str, Any]:
    """Give a number column's `snr`, each attack's `Recovery` and, if it is discrete, `values`."""
    distinct = np.unique(originals)
    signal_variance = float(originals.var()) if len(distinct) > 1 else 0.0
    figures: dict[str, Any] = {"snr": signal_variance / noise_variance}
    for attack, estimate in estimates.items():
        squared_error = float(np.mean((estimate - originals) ** 2))
        figures[attack] = Recovery(
            noise_removed=1 - squared_error / noise_variance,
            variance_explained=1 - squared_error / signal_variance if signal_variance else None,
        )
    if 1 < len(distinct) <= MAX_DISCRETE_VALUES and (distinct == np.rint(distinct)).all():
        midpoints = (distinct[1:] + distinct[:-1]) / 2
        figures["values"] = _value_recovery(
            tuple(int(value) for value in distinct),
            codes=np.searchsorted(distinct, originals),
            guesses=np.searchsorted(midpoints, reports),
        )
    return figures


def _value_recovery(values: tuple, codes: np.ndarray, guesses: np.ndarray) -> list[ValueRecovery]:
    """Score `guesses` against the true `codes`. Both index `values`, and a code may be -1."""
    is_listed = codes >= 0
    n_true = np.bincount(codes[is_listed], minlength=len(values))
    n_right = np.bincount(codes[is_listed & (guesses == codes)], minlength=len(values))
    n_guessed = np.bincount(guesses, minlength=len(values))
    return [
        ValueRecovery(
            values[k],
            rows=int(n_true[k]),
            recall=float(n_right[k] / n_true[k]),
            precision=float(n_right[k] / max(n_guessed[k], 1)),
        )
        for k in np.flatnonzero(n_true)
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
        recoveries = [getattr(column, attack) for column in measured]
        removed = [recovery.noise_removed for recovery in recoveries]
        explained = [recovery.variance_explained for recovery in recoveries]
        if trial.channel.sampling:  # one column in wide bounds, far below 0, would hide the rest
            explained = [max(share, 0.0) for share in explained if share is not None]
        return Recovery(mean(removed), mean(explained))

    if trial.channel.sampling:  # reports are independent given the row, so the sum is a bound
        column_bits = [
            _number_bits(trial, k, _present_values(trial, k))
            for k in range(len(trial.noisy_columns))
        ]
        bits = _share_sent(trial) * sum(column_bits)
    else:
        bits = _information.gaussian_row_bits(centred(trial.inputs / trial.deviation))
    return RowAudit(
        snr=mean([column.snr for column in measured]),
        information_bits=bits,
        privacy_loss=_information.privacy_loss(bits),
        linear=mean_recovery("linear"),
        restoration=mean_recovery("restoration"),
    )
