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
    centre = hits + Z**2 / 2
    margin = Z * (n * share * (1 - share) + Z**2 / 4) ** 0.5
    low = float(np.clip((centre - margin) / (n + Z**2), 0, 1))
    high = float(np.clip((centre + margin) / (n + Z**2), 0, 1))
    return Estimate(share, low, high).moved_to(share)  # rounding can leave it just outside


class Ranking:
    """The ROC and precision-recall figures of one class against the rest.

    `counts` is [negative, positive][bin], with the scores rising. A figure is None unless there
    are rows of both kinds.
    """

    def __init__(self, counts: np.ndarray) -> None:
        filled = counts[:, counts.any(axis=0)]
        self._counts = filled[:, ::-1].astype(float)  # from the highest score down
        self._n_negative, self._n_positive = self._counts.sum(axis=1).tolist()
        # With the threshold just below each bin:
        self._false_positives, self._true_positives = self._counts.cumsum(axis=1)

    def auc(self) -> Estimate | None:
        """Give the area under the ROC curve. A pair within one bin counts as half won."""
        if not (self._n_positive and self._n_negative):
            return None
        negatives, positives = self._counts
        negatives_below = 1 - (self._false_positives - negatives / 2) / self._n_negative
        positives_above = (self._true_positives - positives / 2) / self._n_positive
        auc = positives @ negatives_below / self._n_positive
        # These slopes give DeLong's variance.
        per_negative = (positives_above - auc) / self._n_negative
        per_positive = (negatives_below - auc) / self._n_positive
        return self._with_interval(auc, [per_negative, per_positive])

    def average_precision(self) -> Estimate | None:
        """Give the mean, over the positive rows, of the precision at that row's score."""
        if not (self._n_positive and self._n_negative):
            return None
        n_above = self._true_positives + self._false_positives
        weights = self._counts[1] / self._n_positive
        precision = self._true_positives / n_above
        average = weights @ precision
        # One more row changes the precision at its own score and at every lower one.
        per_negative = -_tail_sums(weights * self._true_positives / n_above**2)
        per_positive = _tail_sums(weights * self._false_positives / n_above**2)
        per_positive += (precision - average) / self._n_positive
        return self._with_interval(average, [per_negative, per_positive])

    def _with_interval(self, value: float, slopes: list[np.ndarray]) -> Estimate | None:
        """Give Wilson's interval, as for a share of as many rows as would have the same variance.

        `slopes` is the figure's change per row added to each count, as [negative, positive][bin].
        """
        n_rarer = min(self._n_positive, self._n_negative)
        # Half a misplaced row more, so that a few rows which agree do not look exact.
        variance = (self._counts * np.square(slopes)).sum() + 0.5 / n_rarer**2
        effective_rows = value * (1 - value) / variance
        if min(value, 1 - value) < 1 / n_rarer:  # towards 0 or 1, that number falls to nothing
            effective_rows = max(effective_rows, n_rarer)
        return wilson(float(value * effective_rows), float(effective_rows))

    def curve(self) -> list[dict[str, Any]]:
        """Give points spread evenly along the ROC curve, by rising threshold."""
        if not (self._n_positive and self._n_negative):
            return []
        recalls = self._true_positives / self._n_positive
        distances = recalls + self._false_positives / self._n_negative
        even_distances = np.linspace(0, distances[-1], _CURVE_POINTS)
        points = []
        for index in np.unique(np.searchsorted(distances, even_distances))[::-1]:
            true_positives = self._true_positives[index]
            false_positives = self._false_positives[index]
            point = {
                "precision": wilson(true_positives, true_positives + false_positives),
                "recall": wilson(true_positives, self._n_positive),
                "false_positive_rate": wilson(false_positives, self._n_negative),
            }
            points.append(plain(point))
        return points


def _tail_sums(values: np.ndarray) -> np.ndarray:
    """Give the sum of each value and all that follow it."""
    return values[::-1].cumsum()[::-1]
