"""The three symmetric noise laws, each scaled to unit variance."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_ROOT_2, _ROOT_3 = math.sqrt(2.0), math.sqrt(3.0)


class Law(NamedTuple):
    cdf: Callable[[np.ndarray], np.ndarray]
    quantile: Callable[[np.ndarray], np.ndarray]


def _gaussian_cdf(r: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr  # slow to import, and scoring does without it

    return ndtr(r)


def _gaussian_quantile(p: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(p)


def _uniform_cdf(r: np.ndarray) -> np.ndarray:
    return np.clip(0.5 + r / (2 * _ROOT_3), 0.0, 1.0)


def _uniform_quantile(p: np.ndarray) -> np.ndarray:
    return (p - 0.5) * (2 * _ROOT_3)


def _laplace_cdf(r: np.ndarray) -> np.ndarray:
    tail = 0.5 * np.exp(-_ROOT_2 * np.abs(r))
    return np.where(r < 0, tail, 1 - tail)


def _laplace_quantile(p: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.copysign(np.log(2 * np.minimum(p, 1 - p)), p - 0.5) / _ROOT_2


LAWS = {
    "gaussian": Law(_gaussian_cdf, _gaussian_quantile),
    "uniform": Law(_uniform_cdf, _uniform_quantile),
    "laplace": Law(_laplace_cdf, _laplace_quantile),
}


def cdf(law: str, r: object, variance: float | np.ndarray) -> np.ndarray:
    """P(R <= r). A variance of 0 makes R the constant 0."""
    values = np.asarray(r, dtype=np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        smooth = LAWS[law].cdf(values / np.sqrt(variance))
    return np.where(variance > 0, smooth, np.heaviside(values, 1.0))


def quantile(law: str, p: object, variance: float | np.ndarray) -> np.ndarray:
    """The inverse of `cdf`: exactly 0 at p = 0.5, and wherever the variance is 0."""
    levels = np.asarray(p, dtype=np.float64)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"p must lie between 0 and 1, got {p!r}.")
    return np.where(variance > 0, LAWS[law].quantile(levels), 0.0) * np.sqrt(variance)
