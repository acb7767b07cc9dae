"""Accuracy, AUC, precision, recall and calibration, from the estimated shares of cells."""

from itertools import pairwise
from typing import Any

import numpy as np

from ppfdt.evaluation._shares import Estimate, Shares, z_score

BAND_ERRORS = 8  # a band of the calibration table holds this many standard errors' worth of rows


def accuracies(
    shares: Shares, right: np.ndarray, classes: np.ndarray, labelled: np.ndarray, confidence: float
) -> tuple[Estimate, Estimate, Estimate]:
    """Give the accuracy, that of the commonest class, and the lead. The arrays mark cells."""
    z, z_all = z_score(confidence), z_score(confidence, len(classes))

    def least(tops: np.ndarray, within: tuple[float, float]) -> Estimate:
        # The least is too low only if its own bound fails, but too high if any of theirs does.
        estimate, low, _ = np.min([shares.ratio(top, labelled, z, within) for top in tops], axis=0)
        high = min(shares.ratio(top, labelled, z_all, within).high for top in tops)
        return Estimate(float(estimate), float(low), high)

    negated = least(-classes, (-1, -1 / len(classes)))
    majority = Estimate(-negated.estimate, -negated.high, -negated.low)
    return shares.ratio(right, labelled, z), majority, least(right - classes, (-1, 1))


def overall(topics: dict[str, Shares], edges: tuple[float, ...], confidence: float) -> list[Any]:
    """Give `accuracies` and the share of the rows with no label, for any number of classes."""
    if "classes" in topics:
        shares = topics["classes"]
        cells = np.eye(len(shares.mean))
        right, classes, labelled, unlabelled = cells[1], cells[3:-1], cells[0] + cells[1], cells[2]
    else:
        scores = Scores(topics["scores"], edges)
        shares, called = scores.shares, scores.bins > edges.index(0.5)
        classes = np.array([scores.negative, scores.positive])
        right, labelled = np.where(called, scores.positive, scores.negative), classes.sum(axis=0)
        unlabelled = 1 - labelled
    missing = shares.ratio(unlabelled, labelled + unlabelled, z_score(confidence))
    return [*accuracies(shares, right, classes, labelled, confidence), missing]


class Scores:
    """The figures of one class against the rest, from the topic "scores"."""

    def __init__(self, shares: Shares, thresholds: tuple[float, ...]) -> None:
        self.shares, self.thresholds, self.edges = shares, thresholds, np.r_[0, thresholds, 1]
        side, self.bins = np.divmod(np.arange(len(shares.mean)), len(thresholds) + 1)
        self.negative, self.positive = 1.0 * (side == 0), 1.0 * (side == 1)
        self.labelled = self.negative + self.positive

    def prevalence(self, z: float) -> Estimate:
        return self.shares.ratio(self.positive, self.labelled, z)

    def auc(self, z: float, takes_worst_order: bool) -> Estimate:
        """Pairs within a bin count as half won, since their order is unknown.

        The interval takes them as all lost at one end and all won at the other, or else takes the
        share that is won for a further error.
        """
        if not all(self._shows(side, z) for side in (self.positive, self.negative)):
            return Estimate(np.nan, 0.0, 1.0)  # there may be no pair
        pairs, gap = np.outer(self.positive, self.negative), self.bins[:, None] - self.bins
        doubt = 0 if takes_worst_order else self._doubt_within_bins()
        lost, even, won = (
            self.shares.pair_ratio(pairs * np.heaviside(gap, tie), pairs, z, doubt)
            for tie in ((0, 0.5, 1) if takes_worst_order else (0.5,) * 3)
        )
        ends = min(lost.low, even.low), max(won.high, even.high)
        return Estimate(np.nan if ends == (0, 1) else even.estimate, *ends)

    def rates(self, side: np.ndarray, z: float) -> list[Estimate]:
        """Give the share of the positives, or of the negatives, that is above each threshold."""
        from scipy.optimize import isotonic_regression  # slow to import

        cuts = range(len(self.thresholds))
        found = [self.shares.ratio(side * (self.bins > cut), side, z) for cut in cuts]
        # The true rates can only fall, so neighbours correct each other.
        falling = isotonic_regression([each.estimate for each in found], increasing=False).x
        return list(map(Estimate.moved_to, found, falling))

    def by_threshold(self, z: float) -> list[dict[str, Any]]:
        recalls, alarms = self.rates(self.positive, z), self.rates(self.negative, z)
        share, rows = self.prevalence(z).estimate, []
        for cut, (recall, alarm) in enumerate(zip(recalls, alarms, strict=True)):
            above = self.bins > cut
            precision = self.shares.ratio(self.positive * above, self.labelled * above, z)
            true, false = share * recall.estimate, (1 - share) * alarm.estimate
            if true + false > 0 and not np.isnan(precision.estimate):
                precision = precision.moved_to(true / (true + false))
            figures = {"precision": precision, "recall": recall, "false_positive_rate": alarm}
            rows.append({"threshold": self.thresholds[cut]} | figures)
        return rows

    def threshold_for(self, recall: float, confidence: float) -> Estimate:
        # The ends are picked from among all the thresholds, so all their bounds must hold at once.
        rates = self.rates(self.positive, z_score(confidence, len(self.thresholds)))
        _, lows, highs = np.transpose(rates)
        high = float(self.edges[1:-1][highs < recall].min(initial=1))
        low = float(self.edges[1:-1][(lows >= recall) & (self.edges[1:-1] < high)].max(initial=0))
        curve = np.array(
            [1, *(r.estimate for r in self.rates(self.positive, z_score(confidence))), 0]
        )
        if np.isnan(curve).any():
            return Estimate(np.nan, low, high)
        around = np.flatnonzero(curve >= recall)[-1] + [1, 0]
        return Estimate(float(np.interp(recall, curve[around], self.edges[around])), low, high)

    def calibration(self, z: float) -> list[dict[str, Any]]:
        """Compare the scores with the share of positives, in bands of bins."""
        floors, ceilings, rows = self.edges[self.bins], self.edges[self.bins + 1], []
        for start, stop in pairwise(self._band_edges()):
            band, ends = self._band(start, stop), tuple(self.edges[[start, stop]].tolist())
            # A score is known only by its bin, so the mean lies between those of their edges.
            low, high = (self.shares.ratio(band * at, band, z, ends) for at in (floors, ceilings))
            middle = (low.estimate + high.estimate) / 2
            figures = {
                "share": self.shares.ratio(band, self.labelled, z),
                "predicted": Estimate(middle, min(low.low, high.low), max(low.high, high.high)),
                "observed": self.shares.ratio(band * self.positive, band, z),
            }
            rows.append({"from": ends[0], "to": ends[1]} | figures)
        return rows

    def _doubt_within_bins(self) -> float:
        """Give the variance of the pairs that are won within the bins.

        The share won may be anything in a bin that holds a whole class, so it has a uniform's
        deviation there. Scores differ less within a bin that holds less. A good model wins over
        half in every bin, so the bins' deviations add up.
        """
        sides = np.maximum(self.shares.mean[:-1].reshape(2, -1), 0)  # [negative, positive][bin]
        held = (sides / sides.sum(axis=1, keepdims=True)).max(axis=0)
        return float((sides.prod(axis=0) @ held) ** 2 / 12)

    def _shows(self, cells: np.ndarray, errors: float) -> bool:
        return bool(cells @ self.shares.mean > errors * self.shares.error(cells))

    def _band(self, start: int, stop: int) -> np.ndarray:
        return self.labelled * (start <= self.bins) * (self.bins < stop)

    def _band_edges(self) -> list[int]:
        """Join neighbouring bins until each band holds enough rows to show through the noise."""
        n_bins, edges = len(self.edges) - 1, [0]
        for stop in range(1, n_bins):
            sides = self._band(edges[-1], stop), self._band(stop, n_bins)
            if all(self._shows(side, BAND_ERRORS) for side in sides):
                edges.append(stop)
        return [*edges, n_bins]
