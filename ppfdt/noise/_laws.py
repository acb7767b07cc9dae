"""The distributions (laws) of additive noise: normal, uniform and Laplace.

Each is symmetric about 0. A method with `unit` in its name is for a variance of 1.
"""

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np

from .._kernels.tabulated import mean_below

_ROOT_2 = math.sqrt(2.0)
_ROOT_3 = math.sqrt(3.0)


def _special() -> Any:
    """Give `scipy.special`."""
    from scipy import special  # slow to import, and most scoring does without it

    return special


@cache
def _cdf_table(law: type["Law"]) -> np.ndarray:
    """Tabulate a unit law to twice its reach, finely enough for an error below 1e-6."""
    return law().unit_cdf(np.linspace(-2, 2, 2**15 + 1) * law.reach)


class Law(ABC):
    """The distribution of the added noise R. Nothing outside this file asks which one it has."""

    reach: float  # in deviations: a larger shift is impossible, or has a chance below 1e-8
    excess_kurtosis: float
    paper_threshold: float  # what threshold="auto" stands for

    def cdf(self, r: object, variance: float | np.ndarray) -> np.ndarray:
        """P(R <= r). A variance of 0 makes R the constant 0."""
        values = np.asarray(r, dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            smooth = self.unit_cdf(values / np.sqrt(variance))
        return np.where(variance > 0, smooth, np.heaviside(values, 1.0))

    def quantile(self, p: object, variance: float | np.ndarray) -> np.ndarray:
        """The inverse of `cdf`: exactly 0 at p = 0.5, and wherever the variance is 0."""
        levels = np.asarray(p, dtype=np.float64)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"p must lie between 0 and 1, got {p!r}.")
        return np.where(variance > 0, self.unit_quantile(levels), 0.0) * np.sqrt(variance)

    def cell_probabilities(
        self, cuts: np.ndarray, points: np.ndarray, deviation: float
    ) -> np.ndarray:
        """Give P(noisy value in a cell | original in a bin), as [cell][bin].

        The cells are the ``len(cuts) + 1`` intervals between and beyond `cuts`. A bin is stood for
        by equally likely `points`, as [bin][point].
        """
        cuts = np.ascontiguousarray(cuts, float) / deviation
        points = np.ascontiguousarray(points, float) / deviation
        below = mean_below(_cdf_table(type(self)), 2 * self.reach, cuts, points)
        return np.diff(below, axis=0, prepend=0, append=1)

    @abstractmethod
    def unit_cdf(self, r: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def unit_quantile(self, p: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Give the log density at w of N + R, for normal N, Var(R) = share and Var(N + R) = 1."""

    @abstractmethod
    def pair_costs(self, distances: Any) -> np.ndarray:
        """Give -log p(noisy row | original row) for pairs of rows, up to a constant.

        ``distances(metric)`` gives their distances by a metric of SciPy's, in deviations.
        """


class Gaussian(Law):
    """The standard normal distribution."""

    reach = 6.0
    excess_kurtosis = 0.0
    paper_threshold = 0.3

    def unit_cdf(self, r: np.ndarray) -> np.ndarray:
        return _special().ndtr(r)

    def unit_quantile(self, p: np.ndarray) -> np.ndarray:
        return _special().ndtri(p)

    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        return log_normal(w) + np.zeros_like(share)

    def pair_costs(self, distances: Any) -> np.ndarray:
        return distances("sqeuclidean") / 2


class Uniform(Law):
    """The uniform distribution from -sqrt(3) to sqrt(3)."""

    reach = _ROOT_3
    excess_kurtosis = -1.2
    paper_threshold = 0.5

    def unit_cdf(self, r: np.ndarray) -> np.ndarray:
        return np.clip(0.5 + r / (2 * _ROOT_3), 0.0, 1.0)

    def unit_quantile(self, p: np.ndarray) -> np.ndarray:
        return (p - 0.5) * (2 * _ROOT_3)

    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        ndtr = _special().ndtr
        half_width = np.sqrt(3 * share)
        sigma = np.sqrt(1 - share)  # of the normal
        mass = ndtr((half_width - w) / sigma) - ndtr((-half_width - w) / sigma)
        density = mass / (2 * half_width)
        # A little of the normal, so that a hard edge cannot rule a row out.
        return np.log(0.98 * density + 0.02 * np.exp(log_normal(w)))

    def pair_costs(self, distances: Any) -> np.ndarray:
        # Flat inside the noise's box and next to impossible outside, with room for rounding.
        return np.maximum(distances("chebyshev") - _ROOT_3, 0.0) * 1e6


class Laplace(Law):
    """The Laplace distribution, with the density exp(-sqrt(2) |r|) / sqrt(2)."""

    reach = 15.0
    excess_kurtosis = 3.0
    paper_threshold = 0.5

    def unit_cdf(self, r: np.ndarray) -> np.ndarray:
        tail = 0.5 * np.exp(-_ROOT_2 * np.abs(r))
        return np.where(r < 0, tail, 1 - tail)

    def unit_quantile(self, p: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.copysign(np.log(2 * np.minimum(p, 1 - p)), p - 0.5) / _ROOT_2

    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        log_ndtr = _special().log_ndtr
        scale = np.sqrt(share / 2)
        sigma = np.sqrt(1 - share)  # of the normal
        # The two exponential halves of the Laplace density, each convolved with the normal.
        halves = [
            sign * w / scale + log_ndtr(-sign * w / sigma - sigma / scale) for sign in (-1, 1)
        ]
        return np.logaddexp(*halves) + (sigma / scale) ** 2 / 2 - np.log(2 * scale)

    def pair_costs(self, distances: Any) -> np.ndarray:
        return distances("cityblock") * _ROOT_2


def log_normal(w: np.ndarray) -> np.ndarray:
    """Give the log density of the standard normal distribution."""
    return -(w**2 + np.log(2 * np.pi)) / 2


GAUSSIAN = Gaussian()
UNIFORM = Uniform()
LAPLACE = Laplace()
