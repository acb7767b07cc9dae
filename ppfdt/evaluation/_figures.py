"""Accuracy, AUC, precision, recall and calibration, from the estimated shares of cells."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ppfdt.evaluation._shares import Estimate, Shares, z_score

BAND_ERRORS = 8  # a band of the calibration table holds this many standard errors' worth of rows


class Accuracies(NamedTuple):
    """The figures that reports give for any number of classes."""

    accuracy: Estimate
    majority: Estimate  # the accuracy of always answering the commonest class
    lead: Estimate  # the first less the second
    unlabelled: Estimate  # the share of the rows with no label, which the others leave out


def accuracies(
    topics: dict[str, Shares], thresholds: tuple[float, ...], confidence: float
) -> Accuracies:
    """Estimate them from the topic "classes" or, for two classes, from "scores"."""
    # Each of these arrays marks some cells. `by_class` is [class][cell].
    if "classes" in topics:
        shares = topics["classes"]
        # The cells are: wrong, right and no label, then each class, and no label again.
        cells = np.eye(len(shares.mean))
        wrong, right, unlabelled = cells[:3]
        by_class = cells[3:-1]
        labelled = wrong + right
    else:
        scores = Scores(topics["scores"], thresholds)
        shares = scores.shares
        is_predicted_positive = scores.bins > thresholds.index(0.5)
        right = np.where(is_predicted_positive, scores.positive, scores.negative)
        by_class = np.array([scores.negative, scores.positive])
        labelled = scores.labelled
        unlabelled = 1 - labelled

    z = z_score(confidence)
    joint_z = z_score(confidence, len(by_class))

    def least_ratio(numerators: np.ndarray, within: tuple[float, float]) -> Estimate:
        # The least is too low only if its own bound fails, but too high if any of theirs does.
        alone = [shares.ratio(cells, labelled, z, within) for cells in numerators]
        estimate, low, _ = np.min(alone, axis=0)
        high = min(shares.ratio(cells, labelled, joint_z, within).high for cells in numerators)
        return Estimate(float(estimate), float(low), high)

    minus_majority = least_ratio(-by_class, (-1, -1 / len(by_class)))
    return Accuracies(
        accuracy=shares.ratio(right, labelled, z),
        majority=Estimate(-minus_majority.estimate, -minus_majority.high, -minus_majority.low),
        lead=least_ratio(right - by_class, (-1, 1)),
        unlabelled=shares.ratio(unlabelled, labelled + unlabelled, z),
    )


class Scores:
    """The figures of one class against the rest, from the shares of the topic "scores".

    The thresholds cut the scores into bins. The cells are the bins of the negative rows, those of
    the positive rows, and one for rows with no label. `bins` gives each cell's bin, and `negative`,
    `positive` and `labelled` mark cells with 1. Methods take `z`, as from `z_score`.
    """

    def __init__(self, shares: Shares, thresholds: tuple[float, ...]) -> None:
        self.shares = shares
        self.thresholds = thresholds
        self.edges = np.r_[0, thresholds, 1]
        side, self.bins = np.divmod(np.arange(len(shares.mean)), len(thresholds) + 1)
        self.negative = (side == 0).astype(float)
        self.positive = (side == 1).astype(float)
        self.labelled = self.negative + self.positive

    def prevalence(self, z: float) -> Estimate:
        return self.shares.ratio(self.positive, self.labelled, z)

    def auc(self, z: float, takes_worst_order: bool) -> Estimate:
        """Estimate the share of (positive, negative) pairs in which the positive scores higher.

        Pairs within a bin count as half won, since their order is unknown. With `takes_worst_order`
        the interval takes them as all lost at one end and all won at the other. Otherwise the share
        of them that is won adds to the variance.
        """
        if not (self._is_above_zero(self.positive, z) and self._is_above_zero(self.negative, z)):
            return Estimate(np.nan, 0.0, 1.0)  # there may be no pair
        pairs = np.outer(self.positive, self.negative)
        bins_ahead = self.bins[:, None] - self.bins
        added_variance = 0 if takes_worst_order else self._variance_within_bins()

        def auc_with(ties_won: float) -> Estimate:
            won = pairs * np.heaviside(bins_ahead, ties_won)
            return self.shares.pair_ratio(won, pairs, z, added_variance)

        estimate, low, high = auc_with(0.5)
        if takes_worst_order:
            low = min(auc_with(0).low, low)
            high = max(auc_with(1).high, high)
        return Estimate(np.nan if (low, high) == (0, 1) else estimate, low, high)

    def rates(self, side: np.ndarray, z: float) -> list[Estimate]:
        """Give the share of the positives, or of the negatives, that is above each threshold."""
        from scipy.optimize import isotonic_regression  # slow to import

        rates = [
            self.shares.ratio(side * (self.bins > index), side, z)
            for index in range(len(self.thresholds))
        ]
        # The true rates can only fall, so neighbours correct each other.
        falling = isotonic_regression([rate.estimate for rate in rates], increasing=False).x
        return list(map(Estimate.moved_to, rates, falling))

    def by_threshold(self, z: float) -> list[dict[str, Any]]:
        """Give the precision, recall and false positive rate at each threshold."""
        recalls = self.rates(self.positive, z)
        false_positive_rates = self.rates(self.negative, z)
        prevalence = self.prevalence(z).estimate
        rows = []
        for index, threshold in enumerate(self.thresholds):
            above = self.bins > index
            precision = self.shares.ratio(self.positive * above, self.labelled * above, z)
            # Make the precision agree with the two rates, which have been smoothed.
            true_positives = prevalence * recalls[index].estimate
            false_positives = (1 - prevalence) * false_positive_rates[index].estimate
            if true_positives + false_positives > 0 and not np.isnan(precision.estimate):
                precision = precision.moved_to(true_positives / (true_positives + false_positives))
            rows.append(
                {
                    "threshold": threshold,
                    "precision": precision,
                    "recall": recalls[index],
                    "false_positive_rate": false_positive_rates[index],
                }
            )
        return rows

    def threshold_for(self, recall: float, confidence: float) -> Estimate:
        """Estimate the highest threshold that gives a recall."""
        thresholds = self.edges[1:-1]
        # The ends are picked from among all the thresholds, so all their bounds must hold at once.
        joint_z = z_score(confidence, len(thresholds))
        _, lows, highs = np.transpose(self.rates(self.positive, joint_z))
        high = float(thresholds[highs < recall].min(initial=1))
        low = float(thresholds[(lows >= recall) & (thresholds < high)].max(initial=0))

        rates = self.rates(self.positive, z_score(confidence))
        recalls = np.array([1, *(rate.estimate for rate in rates), 0])  # at each of the edges
        if np.isnan(recalls).any():
            return Estimate(np.nan, low, high)
        last_enough = np.flatnonzero(recalls >= recall)[-1]
        around = [last_enough + 1, last_enough]  # by rising recall
        return Estimate(float(np.interp(recall, recalls[around], self.edges[around])), low, high)

    def calibration(self, z: float) -> list[dict[str, Any]]:
        """Compare the scores with the share of positives, in bands of bins."""
        lower_edges = self.edges[self.bins]
        upper_edges = self.edges[self.bins + 1]
        rows = []
        for start, stop in pairwise(self._band_edges()):
            band = self._band(start, stop)
            limits = float(self.edges[start]), float(self.edges[stop])
            # A score is known only by its bin, so the mean lies between those of their edges.
            lower = self.shares.ratio(band * lower_edges, band, z, limits)
            upper = self.shares.ratio(band * upper_edges, band, z, limits)
            middle = (lower.estimate + upper.estimate) / 2
            predicted = Estimate(middle, min(lower.low, upper.low), max(lower.high, upper.high))
            rows.append(
                {
                    "from": limits[0],
                    "to": limits[1],
                    "share": self.shares.ratio(band, self.labelled, z),
                    "predicted": predicted,
                    "observed": self.shares.ratio(band * self.positive, band, z),
                }
            )
        return rows

    def _variance_within_bins(self) -> float:
        """Give the variance of the pairs that are won within the bins.

        The share won may be anything in a bin that holds a whole class, so it has a uniform's
        deviation there. Scores differ less within a bin that holds less. A good model wins over
        half in every bin, so the bins' deviations add up.
        """
        sides = np.maximum(self.shares.mean[:-1].reshape(2, -1), 0)  # [negative, positive][bin]
        share_of_a_class = (sides / sides.sum(axis=1, keepdims=True)).max(axis=0)
        return float((sides.prod(axis=0) @ share_of_a_class) ** 2 / 12)

    def _is_above_zero(self, cells: np.ndarray, n_errors: float) -> bool:
        """Tell whether the share of some cells is above so many of its standard errors."""
        return bool(cells @ self.shares.mean > n_errors * self.shares.standard_error(cells))

    def _band(self, start: int, stop: int) -> np.ndarray:
        """Mark the labelled cells of a range of bins."""
        return self.labelled * (start <= self.bins) * (self.bins < stop)

    def _band_edges(self) -> list[int]:
        """Join neighbouring bins until each band holds enough rows to show through the noise."""
        n_bins = len(self.edges) - 1
        edges = [0]
        for stop in range(1, n_bins):
            band = self._band(edges[-1], stop)
            rest = self._band(stop, n_bins)
            if self._is_above_zero(band, BAND_ERRORS) and self._is_above_zero(rest, BAND_ERRORS):
                edges.append(stop)
        return [*edges, n_bins]
