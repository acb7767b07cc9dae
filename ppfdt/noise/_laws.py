"""The laws of additive noise. Each is symmetric, and is described here at unit variance."""

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np

from .._kernels.tabulated import mean_below

_ROOT_2, _ROOT_3 = math.sqrt(2.0), math.sqrt(3.0)


def _special() -> Any:
    from scipy import special  # slow to import, and most scoring does without it

    return special


@cache
def _cdf_table(law: type["Law"]) -> np.ndarray:
    """Tabulate a unit law to twice its reach, finely enough for an error below 1e-6."""
    return law().unit_cdf(np.linspace(-2, 2, 2**15 + 1) * law.reach)


class Law(ABC):
    """All that the project knows of one law. Nothing outside this file asks which law it has."""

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

    def cell_chances(self, cuts: np.ndarray, points: np.ndarray, deviation: float) -> np.ndarray:
        """Give P(cell | bin) for the cells around `cuts`, from `points` as [bin][point]."""
        cuts, points = (np.ascontiguousarray(own, float) / deviation for own in (cuts, points))
        below = mean_below(_cdf_table(type(self)), 2 * self.reach, cuts, points)
        return np.diff(below, axis=0, prepend=0, append=1)

    @abstractmethod
    def unit_cdf(self, r: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def unit_quantile(self, p: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        """The log density at w of a normal plus this noise, which is `share` of a variance of 1."""

    @abstractmethod
    def pair_costs(self, distances: Any) -> np.ndarray:
        """Minus the log likelihood of pairs of rows, less a constant, from `distances(metric)`."""


class Gaussian(Law):
    reach, excess_kurtosis, paper_threshold = 6.0, 0.0, 0.3

    def unit_cdf(self, r: np.ndarray) -> np.ndarray:
        return _special().ndtr(r)

    def unit_quantile(self, p: np.ndarray) -> np.ndarray:
        return _special().ndtri(p)

    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        return log_normal(w) + np.zeros_like(share)

    def pair_costs(self, distances: Any) -> np.ndarray:
        return distances("sqeuclidean") / 2


class Uniform(Law):
    reach, excess_kurtosis, paper_threshold = _ROOT_3, -1.2, 0.5

    def unit_cdf(self, r: np.ndarray) -> np.ndarray:
        return np.clip(0.5 + r / (2 * _ROOT_3), 0.0, 1.0)

    def unit_quantile(self, p: np.ndarray) -> np.ndarray:
        return (p - 0.5) * (2 * _ROOT_3)

    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        half, signal, ndtr = np.sqrt(3 * share), np.sqrt(1 - share), _special().ndtr
        inside = (ndtr((half - w) / signal) - ndtr((-half - w) / signal)) / (2 * half)
        # A little of the normal, so that a hard edge cannot rule a row out.
        return np.log(0.98 * inside + 0.02 * np.exp(log_normal(w)))

    def pair_costs(self, distances: Any) -> np.ndarray:
        # Flat inside the noise's box and next to impossible outside, with room for rounding.
        return np.maximum(distances("chebyshev") - _ROOT_3, 0.0) * 1e6


class Laplace(Law):
    reach, excess_kurtosis, paper_threshold = 15.0, 3.0, 0.5

    def unit_cdf(self, r: np.ndarray) -> np.ndarray:
        tail = 0.5 * np.exp(-_ROOT_2 * np.abs(r))
        return np.where(r < 0, tail, 1 - tail)

    def unit_quantile(self, p: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.copysign(np.log(2 * np.minimum(p, 1 - p)), p - 0.5) / _ROOT_2

    def log_blurred_normal(self, w: np.ndarray, share: np.ndarray) -> np.ndarray:
        scale, signal, log_ndtr = np.sqrt(share / 2), np.sqrt(1 - share), _special().log_ndtr
        sides = [s * w / scale + log_ndtr(-s * w / signal - signal / scale) for s in (-1, 1)]
        return np.logaddexp(*sides) + (signal / scale) ** 2 / 2 - np.log(2 * scale)

    def pair_costs(self, distances: Any) -> np.ndarray:
        return distances("cityblock") * _ROOT_2


def log_normal(w: np.ndarray) -> np.ndarray:
    return -(w**2 + np.log(2 * np.pi)) / 2


GAUSSIAN, UNIFORM, LAPLACE = Gaussian(), Uniform(), Laplace()
