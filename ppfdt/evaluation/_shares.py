"""Estimated shares of the rows in the cells of a table, and confidence intervals for ratios."""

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
    """Unbiased estimates of the share of the rows in each cell. They may be negative."""

    mean: np.ndarray  # [cell]
    covariance: np.ndarray  # [cell][cell]

    @classmethod
    def from_answers(cls, counts: np.ndarray, channel: np.ndarray) -> Self:
        """Estimate from the counts of randomised answers, given P(answer | cell) as [answer][cell].

        This solves ``channel @ shares = counts / n`` by weighted least squares. A count's variance
        is about its expected value, which is taken from a pilot estimate by EM.
        """
        n_rows = max(int(counts.sum()), 1)
        padded = counts + ADDED_COUNT
        pilot = np.full(channel.shape[1], 1 / channel.shape[1])
        for _ in range(PILOT_STEPS):
            pilot *= (padded / (channel @ pilot)) @ channel / padded.sum()
        root_weights = 1 / np.sqrt(channel @ pilot)
        inverse = np.linalg.pinv(channel * root_weights[:, None]) * root_weights  # [cell][answer]
        mean = inverse @ counts / n_rows
        # This gives the multinomial's covariance, in a form that stays positive.
        centred = inverse - mean[:, None]
        return cls(mean, (centred * padded) @ centred.T / n_rows**2)

    @classmethod
    def from_noisy_counts(cls, counts: np.ndarray, n_rows: int, noise_variance: float) -> Self:
        """Estimate from multinomial counts of the cells, each with independent noise added."""
        floored = np.maximum(counts, 1.0)  # so that an empty count does not look exact
        covariance = np.diag(floored + noise_variance) - np.outer(floored, floored) / floored.sum()
        return cls(counts / n_rows, covariance / n_rows**2)

    def summed(self, membership: np.ndarray) -> Self:
        """Give the shares of some sets of cells, which are marked as [set][cell]."""
        return type(self)(membership @ self.mean, membership @ self.covariance @ membership.T)

    def concatenated(self, other: Self) -> Self:
        """Append shares that were estimated independently."""
        zeros = np.zeros((len(self.mean), len(other.mean)))
        covariance = np.block([[self.covariance, zeros], [zeros.T, other.covariance]])
        return type(self)(np.concatenate([self.mean, other.mean]), covariance)

    def standard_error(self, weights: np.ndarray) -> float:
        """Give that of ``weights @ shares``."""
        return math.sqrt(max(weights @ self.covariance @ weights, 0))

    def ratio(
        self,
        numerator: np.ndarray,
        denominator: np.ndarray,
        z: float,
        within: tuple[float, float] = (0, 1),
    ) -> Estimate:
        """Estimate ``(numerator @ shares) / (denominator @ shares)``, which lies in a range."""
        weights = np.array([numerator, denominator], float)
        return fieller(weights @ self.mean, weights @ self.covariance @ weights.T, z, within)

    def pair_ratio(
        self, numerator: np.ndarray, denominator: np.ndarray, z: float, added_variance: float = 0
    ) -> Estimate:
        """Estimate the ratio of two quadratic forms in the shares, by the delta method.

        The arrays are [cell][cell], and weigh pairs of rows. `added_variance` is the numerator's.
        """
        forms = np.array([numerator + numerator.T, denominator + denominator.T]) / 2
        gradients = 2 * forms @ self.mean
        # A product of two estimates is too large, on average, by their covariance.
        bias = (forms * self.covariance).sum(axis=(1, 2))
        values = gradients @ self.mean / 2 - bias
        covariance = gradients @ self.covariance @ gradients.T + np.diag([added_variance, 0])
        return fieller(values, covariance, z, (0, 1))


def fieller(
    values: np.ndarray, covariance: np.ndarray, z: float, within: tuple[float, float]
) -> Estimate:
    """Give Fieller's interval for the ratio of two estimates, x / y.

    It holds each r for which x - r y is within `z` standard errors of 0: a r^2 - 2 b r + c <= 0.
    Unlike a symmetric interval, it is valid when y is itself barely known.
    """
    x, y = values
    (c, b), (_, a) = np.outer(values, values) - z**2 * covariance
    if y <= 0 or a <= 0:  # y may be 0, so any ratio may hold
        return Estimate(math.nan, *map(float, within))
    root = math.sqrt(max(b * b - a * c, 0))
    return Estimate(*np.clip([x / y, (b - root) / a, (b + root) / a], *within).tolist())
