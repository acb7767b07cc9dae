"""The attack of someone who holds the original rows and looks for each in a release."""

import math
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..noise._channel import Sampling
from . import _sampled
from ._trial import AuditedRows, Trial

_BLOCK_PAIRS = 1 << 20


class Linker:
    """Match each noisy row to the original under which it is most likely."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        if sampling := trial.channel.sampling:
            self._pool, exact = _sampled.true_bins(trial.centre, trial.numbers, sampling), []
        else:
            self._pool = np.nan_to_num(trial.centre / trial.deviation)
            # Gaps and columns without noise come through exactly, so they narrow the search.
            exact = [*np.isnan(trial.centre).T, *map(trial.bare_column, trial.bare)]
        self._group = np.zeros(trial.batch.n_rows, dtype=np.intp)
        for column in exact:
            codes = np.unique(column, return_inverse=True)[1]
            self._group = np.unique(self._group * len(codes) + codes, return_inverse=True)[1]
        self._members = _split_by(self._group)

    def link(self, released: AuditedRows, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Try to link released rows, which came from the pool's rows `sources`.

        Returns each row's chance of a right match (ties are guessed among), and the margin in
        log likelihood by which its original beats the best other one.
        """
        matched, margin = np.ones(len(sources)), np.full(len(sources), np.inf)
        if sampling := self._trial.channel.sampling:
            numbers = _sampled.reported_cells(released.numbers, self._trial.numbers, sampling)
        else:
            numbers = np.nan_to_num(released.numbers / self._trial.deviation)
        for group, queries in _split_by(self._group[sources]).items():
            members = self._members[group]
            if len(members) == 1:
                continue
            step = max(1, _BLOCK_PAIRS // len(members))
            for start in range(0, len(queries), step):
                rows = queries[start : start + step]
                costs = self._costs(numbers[rows], released.responses[rows], members)
                own_place = np.arange(len(rows)), np.searchsorted(members, sources[rows])
                own = costs[own_place]
                ties = (costs == own[:, None]).sum(axis=1)
                costs[own_place] = np.inf
                margin[rows] = costs.min(axis=1) - own
                matched[rows] = (margin[rows] >= 0) / ties
        return matched, margin

    def _costs(self, numbers: np.ndarray, reports: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Give minus the log likelihood of each pair, up to a constant."""
        trial, pool = self._trial, self._pool[members]
        if sampling := trial.channel.sampling:
            costs = _cell_costs(numbers, pool, sampling)
        elif trial.noisy.size:
            costs = trial.channel.law.pair_costs(partial(cdist, numbers, pool))
        else:
            costs = np.zeros((len(numbers), len(members)))
        for k, j in enumerate(trial.responding):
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
    missing = np.full(sampling.cells, 1 / sampling.cells)  # last, since a gap's bin is -1
    table = -np.log(np.column_stack([sampling.table(), missing]))
    costs = np.zeros((len(cells), len(bins)))
    for k in np.flatnonzero((cells >= 0).any(axis=0)):
        sent = np.flatnonzero(cells[:, k] >= 0)
        costs[sent] += table[:, bins[:, k]][cells[sent, k]]
    return costs


def _split_by(groups: np.ndarray) -> dict[int, np.ndarray]:
    """Give the ascending positions of each value."""
    order = np.argsort(groups, kind="stable")
    values, starts = np.unique(groups[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=True))
