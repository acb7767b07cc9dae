"""The shares of the rows in some cells, known with an error, and intervals for their ratios."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

PILOT_STEPS = 50  # of EM. They only set weights, so they need not converge
ADDED_COUNT = 2  # per answer, in variances alone, so that an empty count does not look exact


class Estimate(NamedTuple):
    """A figure and the ends of its interval. The figure is NaN if nothing can be said of it."""

    estimate: float
    low: float
    high: float

    def moved_to(self, estimate: float) -> "Estimate":
        """Take a better estimate, and stretch the interval if it lies outside."""
        estimate = float(estimate)
        return Estimate(estimate, min(self.low, estimate), max(self.high, estimate))


def z_score(confidence: float, at_once: int = 1) -> float:
    """Give an interval's half-width in standard errors, if `at_once` must all hold together."""
    return -NormalDist().inv_cdf((1 - confidence) / (2 * at_once))


@dataclass(frozen=True)
class Shares:
    """Unbiased estimates, which may be negative, and their covariance."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def behind(cls, counts: np.ndarray, channel: np.ndarray) -> Self:
        """Undo a channel, P(answer | cell), by least squares weighted for each count's variance."""
        n, padded = max(int(counts.sum()), 1), counts + ADDED_COUNT
        pilot = np.full(channel.shape[1], 1 / channel.shape[1])
        for _ in range(PILOT_STEPS):
            pilot *= (padded / (channel @ pilot)) @ channel / padded.sum()
        root = 1 / np.sqrt(channel @ pilot)
        undo = np.linalg.pinv(channel * root[:, None]) * root
        mean = undo @ counts / n
        centred = undo - mean[:, None]  # a multinomial's covariance, in a form that stays positive
        return cls(mean, (centred * padded) @ centred.T / n**2)

    @classmethod
    def of_counts(cls, counts: np.ndarray, n_rows: int, noise_variance: float) -> Self:
        """Take counts that each have independent noise, of rows that are a sample."""
        rows = np.maximum(counts, 1.0)  # so that an empty count does not look exact
        covariance = np.diag(rows + noise_variance) - np.outer(rows, rows) / rows.sum()
        return cls(counts / n_rows, covariance / n_rows**2)

    def summed(self, marks: np.ndarray) -> Self:
        """Give the shares of the sets of cells that each row of `marks` picks."""
        return type(self)(marks @ self.mean, marks @ self.covariance @ marks.T)

    def beside(self, other: Self) -> Self:
        """Append independent shares."""
        apart = np.zeros((len(self.mean), len(other.mean)))
        covariance = np.block([[self.covariance, apart], [apart.T, other.covariance]])
        return type(self)(np.concatenate([self.mean, other.mean]), covariance)

    def error(self, weights: np.ndarray) -> float:
        """Give the standard error of a weighted sum."""
        return math.sqrt(max(weights @ self.covariance @ weights, 0))

    def ratio(
        self, top: np.ndarray, bottom: np.ndarray, z: float, within: tuple[float, float] = (0, 1)
    ) -> Estimate:
        """Estimate the ratio of two weighted sums."""
        sums = np.array([top, bottom], float)
        return fieller(sums @ self.mean, sums @ self.covariance @ sums.T, z, within)

    def pair_ratio(
        self, top: np.ndarray, bottom: np.ndarray, z: float, doubt: float = 0
    ) -> Estimate:
        """Estimate the ratio of two weighted sums over pairs of rows.

        `doubt` is a further variance of the top.
        """
        forms = np.array([top + top.T, bottom + bottom.T]) / 2
        slopes = 2 * forms @ self.mean
        # A product of two estimates is too large, on average, by their covariance.
        values = slopes @ self.mean / 2 - (forms * self.covariance).sum(axis=(1, 2))
        return fieller(values, slopes @ self.covariance @ slopes.T + np.diag([doubt, 0]), z, (0, 1))


def fieller(
    values: np.ndarray, covariance: np.ndarray, z: float, within: tuple[float, float]
) -> Estimate:
    """Give the ratios r for which top - r * bottom is within `z` standard errors of 0.

    Unlike a symmetric interval, this one holds when the bottom is itself barely known.
    """
    (c, b), (_, a) = np.outer(values, values) - z**2 * covariance
    top, bottom = values
    if bottom <= 0 or a <= 0:  # the bottom may be 0, so any ratio may hold
        return Estimate(math.nan, *map(float, within))
    reach = math.sqrt(max(b * b - a * c, 0))
    return Estimate(*np.clip([top / bottom, (b - reach) / a, (b + reach) / a], *within).tolist())
