"""Attacks that estimate the original numbers from a release and its noise file.

Each gives an array of [row][noisy column].
"""

from dataclasses import replace

import numpy as np

from .._restoring import posterior_means
from ..noise._channel import Channel
from . import _sampled
from ._trial import AuditedRows, Trial, centred, standardised

_MAX_INDICATORS = 16  # for each categorical column
_MIN_INDICATOR_ROWS = 10


def linear_estimate(trial: Trial, released: AuditedRows) -> np.ndarray:
    """Give the best linear estimate that the release's own covariance supports.

    In units of the noise, a direction whose variance is v is noise to the share 1/v, so that
    share of it is subtracted: a soft form of the spectral filter of Kargupta et al. (2003).
    """
    sampling = trial.channel.sampling
    if sampling:
        return _sampled.linear_estimate(released.numbers, trial.number_channel, sampling)
    present = ~np.isnan(released.numbers)
    residual = centred(released.numbers / trial.deviation)
    side = _side_information(trial, released)
    if side.size:  # what the other columns predict is not noise
        residual -= side @ np.linalg.lstsq(side, residual, rcond=1e-8)[0]
    # Missing values hold no noise. This weight gives every column noise of unit variance again.
    weight = np.sqrt(len(present) / np.maximum(present.sum(axis=0), 1))
    residual *= present * weight
    # The filter is the same from either side, so the eigenvalues are found on the shorter one.
    is_wide = residual.shape[1] > len(residual)
    tall = residual.T if is_wide else residual
    variances, directions = np.linalg.eigh(tall.T @ tall / len(residual))
    filtered = (tall @ directions / np.maximum(variances, 1.0)) @ directions.T
    noise = filtered.T if is_wide else filtered
    return _clip(trial, released.numbers - noise / weight * trial.deviation)


def _side_information(trial: Trial, released: AuditedRows) -> np.ndarray:
    """Give the columns without additive noise as standardised predictors, as [row][predictor].

    A categorical column gives an indicator for each of its commonest categories.
    """
    predictors = trial.unprotected_numbers()
    unprotected_codes = [
        trial.unprotected_column(j) for j in trial.unprotected_columns if trial.batch.categorical[j]
    ]
    for codes in [*unprotected_codes, *released.responses.T]:
        values, counts = np.unique(codes, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_MAX_INDICATORS]
        predictors += [codes == values[k] for k in commonest if counts[k] >= _MIN_INDICATOR_ROWS]
    return standardised(np.array(predictors, dtype=float).reshape(-1, trial.batch.n_rows).T)


def restored_estimate(
    trial: Trial, released: AuditedRows, labels: np.ndarray | None, seed: int
) -> np.ndarray:
    """Give the posterior means of this library's own restoration, from the number columns."""
    if trial.channel.sampling:
        means = posterior_means(released.numbers, trial.number_channel, labels, random_state=seed)
        return _clip(trial, means)
    unprotected = trial.unprotected_numbers()
    variance = np.append(trial.deviation**2, np.zeros(len(unprotected)))
    channel = replace(Channel.clean(len(variance)), law=trial.channel.law, variance=variance)
    rows = np.column_stack([released.numbers, *unprotected])
    means = posterior_means(rows, channel, labels, random_state=seed)
    return _clip(trial, means[:, : len(trial.noisy_columns)])


def _clip(trial: Trial, estimate: np.ndarray) -> np.ndarray:
    return np.clip(estimate, trial.number_channel.low, trial.number_channel.high)
