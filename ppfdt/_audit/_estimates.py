"""Attacks that estimate the original values from a release and its public description."""

from dataclasses import replace

import numpy as np

from .._restoring import posterior_means
from ..noise._channel import Channel
from . import _sampled
from ._trial import AuditedRows, Trial, centred, standardised

_COMMON_CATEGORIES = 16
_ROWS_PER_PREDICTOR = 10


def linear_estimate(trial: Trial, released: AuditedRows) -> np.ndarray:
    """Give the best linear estimate that the release's own covariance supports.

    In units of the noise, a direction whose variance is v is noise to the share 1/v, so that
    share of it is subtracted: a soft form of the spectral filter of Kargupta et al. (2003).
    """
    if sampling := trial.channel.sampling:
        return _sampled.linear_estimate(released.numbers, trial.numbers, sampling)
    present = ~np.isnan(released.numbers)
    residual = centred(released.numbers / trial.deviation)
    side = _side_information(trial, released)
    if side.size:
        residual -= side @ np.linalg.lstsq(side, residual, rcond=1e-8)[0]
    # Gaps hold no noise. This weight gives every column noise of unit variance again.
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
    """Give the other columns as predictors, with indicators for the commonest categories."""
    predictors = [trial.bare_column(j) for j in trial.bare if not trial.batch.categorical[j]]
    codes = [trial.bare_column(j) for j in trial.bare if trial.batch.categorical[j]]
    for column in [*codes, *released.responses.T]:
        values, counts = np.unique(column, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_COMMON_CATEGORIES]
        predictors += [column == values[k] for k in commonest if counts[k] >= _ROWS_PER_PREDICTOR]
    return standardised(np.array(predictors, dtype=float).reshape(-1, trial.batch.n_rows).T)


def restored_estimate(
    trial: Trial, released: AuditedRows, labels: np.ndarray | None, seed: int
) -> np.ndarray:
    """Give the posterior means of this library's own restoration, from the number columns."""
    if trial.channel.sampling:
        means = posterior_means(released.numbers, trial.numbers, labels, random_state=seed)
        return _clip(trial, means)
    bare = [trial.bare_column(j) for j in trial.bare if not trial.batch.categorical[j]]
    variance = np.append(trial.deviation**2, np.zeros(len(bare)))
    channel = replace(Channel.clean(len(variance)), law=trial.channel.law, variance=variance)
    rows = np.column_stack([released.numbers, *bare])
    means = posterior_means(rows, channel, labels, random_state=seed)
    return _clip(trial, means[:, : len(trial.noisy)])


def _clip(trial: Trial, estimate: np.ndarray) -> np.ndarray:
    return np.clip(estimate, trial.channel.low[trial.noisy], trial.channel.high[trial.noisy])
