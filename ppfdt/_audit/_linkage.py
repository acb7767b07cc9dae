"""The attack of someone who holds the original rows and looks for each in a release."""

import math
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ._trial import Rows, Trial

_BLOCK_PAIRS = 1 << 20


class Linker:
    """Match each noisy row to the original under which it is most likely."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._pool = np.nan_to_num(trial.centre / trial.deviation)
        # Gaps and columns without noise come through exactly, so they narrow the search.
        exact = [*np.isnan(trial.centre).T, *map(trial.bare_column, trial.bare)]
        self._group = np.zeros(trial.batch.n_rows, dtype=np.intp)
        for column in exact:
            codes = np.unique(column, return_inverse=True)[1]
            self._group = np.unique(self._group * len(codes) + codes, return_inverse=True)[1]
        self._members = _split_by(self._group)

    def link(self, released: Rows, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Try to link released rows, which came from the pool's rows `sources`.

        Returns each row's chance of a right match (ties are guessed among), and the margin in
        log likelihood by which its original beats the best other one.
        """
        matched, margin = np.ones(len(sources)), np.full(len(sources), np.inf)
        scaled = np.nan_to_num(released.numbers / self._trial.deviation)
        for group, queries in _split_by(self._group[sources]).items():
            members = self._members[group]
            if len(members) == 1:
                continue
            step = max(1, _BLOCK_PAIRS // len(members))
            for start in range(0, len(queries), step):
                rows = queries[start : start + step]
                costs = self._costs(scaled[rows], released.responses[rows], members)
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
        if trial.noisy.size:
            costs = trial.channel.law.pair_costs(partial(cdist, numbers, pool))
        else:
            costs = np.zeros((len(numbers), len(members)))
        for k, j in enumerate(trial.responding):
            categories, keep = trial.channel.responses[j]
            codes = trial.original.responses[members, k]
            costs -= math.log1p(len(categories) * keep / (1 - keep)) * (reports[:, [k]] == codes)
            costs += math.log1p(-keep) * (codes < 0)
        return costs


def _split_by(groups: np.ndarray) -> dict[int, np.ndarray]:
    """Give the ascending positions of each value."""
    order = np.argsort(groups, kind="stable")
    values, starts = np.unique(groups[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=True))
