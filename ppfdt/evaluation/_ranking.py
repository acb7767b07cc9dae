"""How well one class's scores rank its own rows above the others, from their histograms."""

from typing import Any

import numpy as np

from ppfdt.evaluation._decisions import plain
from ppfdt.evaluation._shares import Estimate, z_score

CONFIDENCE = 0.95
Z = z_score(CONFIDENCE)

_CURVE_POINTS = 300


def wilson(hits: float, n: float) -> Estimate | None:
    """Give a share with Wilson's interval, or None if it is a share of nothing."""
    if not n:
        return None
    share = min(max(hits / n, 0.0), 1.0)
    centre, reach = hits + Z**2 / 2, Z * (n * share * (1 - share) + Z**2 / 4) ** 0.5
    low, high = (float(np.clip((centre + side) / (n + Z**2), 0, 1)) for side in (-reach, reach))
    return Estimate(share, low, high).moved_to(share)  # rounding can leave it just outside


class Ranking:
    """`counts` is [other rows, the class's own][bin], with the scores rising."""

    def __init__(self, counts: np.ndarray) -> None:
        self._counts = counts[:, counts.any(axis=0)][:, ::-1].astype(float)  # from the top down
        self._n_others, self._n_own = self._counts.sum(axis=1).tolist()
        self._false, self._true = self._counts.cumsum(axis=1)

    def auc(self) -> Estimate | None:
        if not (self._n_own and self._n_others):
            return None
        others, own = self._counts
        beats = 1 - (self._false - others / 2) / self._n_others
        beaten_by = (self._true - own / 2) / self._n_own
        auc = own @ beats / self._n_own
        # These slopes give DeLong's variance.
        slopes = [(beaten_by - auc) / self._n_others, (beats - auc) / self._n_own]
        return self._with_interval(auc, slopes)

    def average_precision(self) -> Estimate | None:
        if not (self._n_own and self._n_others):
            return None
        called, weights = self._true + self._false, self._counts[1] / self._n_own
        precision = self._true / called
        average = weights @ precision
        # One more row changes the precision at its own score and at every lower one.
        loss, gain = (
            (weights * each / called**2)[::-1].cumsum()[::-1] for each in (self._true, self._false)
        )
        return self._with_interval(average, [-loss, gain + (precision - average) / self._n_own])

    def _with_interval(self, value: float, slopes: list[np.ndarray]) -> Estimate | None:
        """Take a figure for a share, of as many rows as would give it its variance.

        `slopes` is its change per row added to each count.
        """
        rarer = min(self._n_own, self._n_others)
        # Half a misplaced row more, so that a few rows which agree do not look exact.
        variance = (self._counts * np.square(slopes)).sum() + 0.5 / rarer**2
        n = value * (1 - value) / variance
        if min(value, 1 - value) < 1 / rarer:  # towards 0 or 1, that number falls to nothing
            n = max(n, rarer)
        return wilson(float(value * n), float(n))

    def curve(self) -> list[dict[str, Any]]:
        """Give recall, precision and false positives at points spread evenly along the ROC."""
        if not (self._n_own and self._n_others):
            return []
        along = self._true / self._n_own + self._false / self._n_others
        points = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
        return [
            {
                "precision": plain(wilson(true, true + false)),
                "recall": plain(wilson(true, self._n_own)),
                "false_positive_rate": plain(wilson(false, self._n_others)),
            }
            for true, false in zip(self._true[points], self._false[points], strict=True)
        ][::-1]
