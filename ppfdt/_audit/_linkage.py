"""The linkage attack: someone who holds the original rows matches each noisy row to one."""

import math
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..noise._channel import Sampling
from . import _sampled
from ._trial import AuditedRows, Trial

_BLOCK_PAIRS = 1 << 20


class Linker:
    """Matches each noisy row to the original in a trial under which it is most likely.

    The *cost* of a pair is -log p(noisy row | original row), up to a constant. Originals that agree
    in all that leaves exactly form a *group*, and a noisy row is compared only with its own group.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        sampling = trial.channel.sampling
        # `_originals` is [row][noisy column]: bins under sampling, or else values in deviations.
        if sampling:
            self._originals = _sampled.true_bins(trial.inputs, trial.number_channel, sampling)
            exact_columns = []
        else:
            self._originals = np.nan_to_num(trial.inputs / trial.deviation)
            is_missing = np.isnan(trial.inputs)
            unprotected = [trial.unprotected_column(j) for j in trial.unprotected_columns]
            exact_columns = [*is_missing.T, *unprotected]
        self._group = np.zeros(trial.batch.n_rows, dtype=np.intp)  # [row]
        for column in exact_columns:
            _, codes = np.unique(column, return_inverse=True)
            _, self._group = np.unique(self._group * len(codes) + codes, return_inverse=True)
        self._members = _positions_by_value(self._group)

    def link(self, released: AuditedRows, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Try to link noisy rows, each of which came from the trial's row in `sources`.

        Returns each row's probability of a right match (ties are guessed among), and the margin in
        log likelihood by which its original beats the best other one.
        """
        trial = self._trial
        sampling = trial.channel.sampling
        if sampling:
            numbers = _sampled.reported_cells(released.numbers, trial.number_channel, sampling)
        else:
            numbers = np.nan_to_num(released.numbers / trial.deviation)

        matched = np.ones(len(sources))
        margin = np.full(len(sources), np.inf)
        for group, noisy_rows in _positions_by_value(self._group[sources]).items():
            members = self._members[group]
            if len(members) == 1:
                continue
            block_rows = max(1, _BLOCK_PAIRS // len(members))
            for start in range(0, len(noisy_rows), block_rows):
                rows = noisy_rows[start : start + block_rows]
                costs = self._costs(numbers[rows], released.responses[rows], members)
                true_pairs = (np.arange(len(rows)), np.searchsorted(members, sources[rows]))
                true_costs = costs[true_pairs]
                n_tied = (costs == true_costs[:, None]).sum(axis=1)
                costs[true_pairs] = np.inf
                margin[rows] = costs.min(axis=1) - true_costs
                matched[rows] = (margin[rows] >= 0) / n_tied
        return matched, margin

    def _costs(self, numbers: np.ndarray, reports: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Give the costs of noisy rows against the originals `members`, as [noisy row][member]."""
        trial = self._trial
        sampling = trial.channel.sampling
        originals = self._originals[members]
        if sampling:
            costs = _cell_costs(numbers, originals, sampling)
        elif trial.noisy_columns.size:
            costs = trial.channel.law.pair_costs(partial(cdist, numbers, originals))
        else:
            costs = np.zeros((len(numbers), len(members)))
        # Of K categories, a report has the probability (1 - keep) / K under another original,
        # `keep` more under the same one, and 1 / K under a missing one.
        for k, j in enumerate(trial.response_columns):
            categories, keep = trial.channel.responses[j]
            codes = trial.original.responses[members, k]
            sent = np.flatnonzero(reports[:, k] >= 0) if sampling else slice(None)
            same = reports[sent, k, None] == codes
            costs[sent] -= math.log1p(len(categories) * keep / (1 - keep)) * same
            costs[sent] += math.log1p(-keep) * (codes < 0)
        # Ties are the rule under sampling, and the order of a sum must not break them.
        return costs.round(9) if sampling else costs


def _cell_costs(cells: np.ndarray, bins: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Give minus the log likelihood of each row of `cells` under each row of `bins`."""
    missing = np.full(sampling.cells, 1 / sampling.cells)  # last, since a missing value's bin is -1
    table = -np.log(np.column_stack([sampling.table(), missing]))
    costs = np.zeros((len(cells), len(bins)))
    for k in np.flatnonzero((cells >= 0).any(axis=0)):
        sent = np.flatnonzero(cells[:, k] >= 0)
        costs[sent] += table[:, bins[:, k]][cells[sent, k]]
    return costs


def _positions_by_value(groups: np.ndarray) -> dict[int, np.ndarray]:
    """Give the ascending positions of each value."""
    order = np.argsort(groups, kind="stable")
    values, starts = np.unique(groups[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=True))
