"""Exact discrete Gaussian noise and its accounting (Canonne, Kamath and Steinke, 2020).

P(Z = z) is proportional to exp(-z**2 / (2 sigma**2)), for every integer z. Sigma is a whole number
of 256ths, called its *scale*, so that the sampler needs integers alone. docs/proofs.md has the
proof.
"""

import math

import numpy as np

from ._keystream import Keystream

SCALE_UNIT = 256  # files refer to this
LARGEST_SCALE = 2**30  # so that 2 scale**2 fits in an int64

_RENYI_ORDERS = 1 + np.geomspace(1e-5, 1e7, 4000)
_MARGIN = 1e-9  # of rho, and far above the rounding error of the floats that give it


def largest_rho(epsilon: float, delta: float) -> float:
    """Give a rho for which rho-zCDP implies (epsilon, delta)-differential privacy.

    For any order a > 1 it is enough that
    epsilon >= a rho + log(1 - 1/a) + (log(1/delta) - log(a)) / (a - 1).
    """
    a = _RENYI_ORDERS
    overhead = np.log1p(-1 / a) - (math.log(delta) + np.log(a)) / (a - 1)
    return float(np.max((epsilon - overhead) / a)) * (1 - _MARGIN)


def scale_within(rho: float) -> int:
    """Give the least scale at which a table spends at most `rho`. It spends 1 / (2 sigma**2)."""
    return math.ceil(SCALE_UNIT / math.sqrt(2 * rho))


def rho_of(scales: np.ndarray) -> float:
    """Give the rho that tables spend together, if one row changes one cell of each by 1."""
    return float(np.sum((SCALE_UNIT / scales) ** 2) / 2)


def discrete_gaussian(stream: Keystream, count: int, scale: int) -> np.ndarray:
    """Give discrete Gaussian draws, by rejection from the discrete Laplace law.

    A proposal Y is kept with probability exp(-d**2 / 2), where d = | |Y| / sigma - 1 |,
    since exp(-|Y| / sigma - d**2 / 2) is in proportion to the law.
    """
    draws = np.empty(count, np.int64)
    n_done = 0
    while n_done < count:
        proposed = _laplace_attempts(stream, min(2 * (count - n_done) + 16, 2**16), scale)
        # d = quotient + remainder / scale. It is squared term by term, so that nothing overflows.
        quotient, remainder = np.divmod(np.abs(np.abs(proposed) * SCALE_UNIT - scale), scale)
        is_kept = _bernoulli_exp(stream, quotient * quotient, 2)
        is_kept &= _bernoulli_exp(stream, quotient * remainder, scale)
        is_kept &= _bernoulli_exp(stream, remainder * remainder, 2 * scale * scale)
        kept = proposed[is_kept][: count - n_done]
        draws[n_done : n_done + len(kept)] = kept
        n_done += len(kept)
    return draws


def discrete_laplace(stream: Keystream, count: int, scale: int) -> np.ndarray:
    """Give draws with P(Y = y) in proportion to exp(-|y| / sigma)."""
    draws = np.zeros(0, np.int64)
    while len(draws) < count:
        draws = np.append(draws, _laplace_attempts(stream, 2 * count + 16, scale))
    return draws[:count]


def _laplace_attempts(stream: Keystream, attempts: int, scale: int) -> np.ndarray:
    """Give the discrete Laplace draws that so many attempts yield."""
    # remainder + scale * quotient is geometric, with the ratio exp(-1 / scale).
    remainder = _below(stream, attempts, scale)
    remainder = remainder[_bernoulli_exp(stream, remainder, scale)]
    magnitudes = (remainder + scale * _geometric(stream, len(remainder))) // SCALE_UNIT
    is_negative = _below(stream, len(magnitudes), 2) == 1
    signed = np.where(is_negative, -magnitudes, magnitudes)
    return signed[(magnitudes > 0) | ~is_negative]  # or 0 would come twice as often


def _geometric(stream: Keystream, count: int) -> np.ndarray:
    """Give draws with P(G >= g) = exp(-g)."""
    draws = np.zeros(count, np.int64)
    active = np.arange(count)
    while active.size:
        active = active[_bernoulli_exp_below_one(stream, np.ones(active.size, np.int64), 1)]
        draws[active] += 1
    return draws


def _bernoulli_exp(stream: Keystream, numerators: np.ndarray, denominator: int) -> np.ndarray:
    """Give True with probability exp(-numerator / denominator)."""
    quotient, remainder = np.divmod(numerators, denominator)
    heads = _bernoulli_exp_below_one(stream, remainder, denominator)
    large = np.flatnonzero(quotient)
    heads[large] &= _geometric(stream, large.size) >= quotient[large]
    return heads


def _bernoulli_exp_below_one(
    stream: Keystream, numerators: np.ndarray, denominator: int
) -> np.ndarray:
    """Give True with probability exp(-g), for fractions g = numerator / denominator up to 1.

    Toss coins of probabilities g / 1, g / 2, g / 3, ... The first to fail is an odd toss with
    probability 1 - g + g**2 / 2! - ... = exp(-g).
    """
    heads = np.ones(len(numerators), bool)
    active = np.arange(len(numerators))
    toss = 1
    while active.size:
        active = active[_below(stream, active.size, denominator) < numerators[active]]
        active = active[_below(stream, active.size, toss) == 0]
        toss += 1
        heads[active] = toss % 2 == 1
    return heads


def _below(stream: Keystream, count: int, limit: int) -> np.ndarray:
    """Give exactly uniform integers from 0 to `limit` - 1, which may need 62 bits."""
    if limit == 1:
        return np.zeros(count, np.int64)
    words_per_result = 2**62 // limit
    drawn = (stream.words(count, 64) >> 2).view(np.int64) // words_per_result
    rejected = np.flatnonzero(drawn >= limit)
    while rejected.size:
        drawn[rejected] = (stream.words(rejected.size, 64) >> 2).view(np.int64) // words_per_result
        rejected = rejected[drawn[rejected] >= limit]
    return drawn
