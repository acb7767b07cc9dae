"""Exact discrete Gaussian noise and its accounting (Canonne, Kamath and Steinke, 2020).

P(Z = z) is proportional to exp(-z**2 / (2 sigma**2)), for every integer z. Sigma is a whole number
of 256ths, called its *scale*, so that the sampler needs integers alone. docs/privacy.md has the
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
    """Give the least scale at which a table spends at most `rho`."""
    return math.ceil(SCALE_UNIT / math.sqrt(2 * rho))


def rho_of(scales: np.ndarray) -> float:
    """Give what tables spend together, if one row changes one cell of each by 1."""
    return float(np.sum((SCALE_UNIT / scales) ** 2) / 2)


def discrete_gaussian(stream: Keystream, count: int, scale: int) -> np.ndarray:
    """Draw Y from the discrete Laplace law, and keep it with the chance exp(-d**2 / 2).

    Here d = | |Y| / sigma - 1 |, since exp(-|Y| / sigma - d**2 / 2) is in proportion to the law.
    """
    draws = np.empty(count, np.int64)
    done = 0
    while done < count:
        proposed = _some_laplace(stream, min(2 * (count - done) + 16, 2**16), scale)
        # d = whole + part / scale. Its square is taken term by term, so that no product overflows.
        whole, part = np.divmod(np.abs(np.abs(proposed) * SCALE_UNIT - scale), scale)
        is_kept = _exp_coins(stream, whole * whole, 2)
        is_kept &= _exp_coins(stream, whole * part, scale)
        is_kept &= _exp_coins(stream, part * part, 2 * scale * scale)
        kept = proposed[is_kept][: count - done]
        draws[done : done + len(kept)] = kept
        done += len(kept)
    return draws


def discrete_laplace(stream: Keystream, count: int, scale: int) -> np.ndarray:
    """Give draws with P(Y = y) in proportion to exp(-|y| / sigma)."""
    draws = np.zeros(0, np.int64)
    while len(draws) < count:
        draws = np.append(draws, _some_laplace(stream, 2 * count + 16, scale))
    return draws[:count]


def _some_laplace(stream: Keystream, attempts: int, scale: int) -> np.ndarray:
    """Give the discrete Laplace draws that so many attempts yield."""
    # part + scale * whole is geometric, with the ratio exp(-1 / scale).
    part = _below(stream, attempts, scale)
    part = part[_exp_coins(stream, part, scale)]
    sizes = (part + scale * _geometric(stream, len(part))) // SCALE_UNIT
    is_negative = _below(stream, len(sizes), 2) == 1
    signed = np.where(is_negative, -sizes, sizes)
    return signed[(sizes > 0) | ~is_negative]  # or 0 would come twice as often


def _geometric(stream: Keystream, count: int) -> np.ndarray:
    """Give draws with P(G >= g) = exp(-g)."""
    draws = np.zeros(count, np.int64)
    going = np.arange(count)
    while going.size:
        going = going[_exp_coins_to_one(stream, np.ones(going.size, np.int64), 1)]
        draws[going] += 1
    return draws


def _exp_coins(stream: Keystream, numerators: np.ndarray, denominator: int) -> np.ndarray:
    """Give True with the chance exp(-numerator / denominator)."""
    whole, part = np.divmod(numerators, denominator)
    heads = _exp_coins_to_one(stream, part, denominator)
    large = np.flatnonzero(whole)
    heads[large] &= _geometric(stream, large.size) >= whole[large]
    return heads


def _exp_coins_to_one(stream: Keystream, numerators: np.ndarray, denominator: int) -> np.ndarray:
    """Do likewise for fractions g from 0 to 1.

    Toss coins of the chances g / 1, g / 2, g / 3, ... The first to fail is at an odd place with the
    chance 1 - g + g**2 / 2! - ... = exp(-g).
    """
    heads = np.ones(len(numerators), bool)
    going = np.arange(len(numerators))
    place = 1
    while going.size:
        going = going[_below(stream, going.size, denominator) < numerators[going]]
        going = going[_below(stream, going.size, place) == 0]
        place += 1
        heads[going] = place % 2 == 1
    return heads


def _below(stream: Keystream, count: int, limit: int) -> np.ndarray:
    """Give exactly uniform integers from 0 to `limit` - 1, which may need 62 bits."""
    if limit == 1:
        return np.zeros(count, np.int64)
    each = 2**62 // limit  # the words that give each result
    drawn = (stream.words(count, 64) >> 2).view(np.int64) // each
    while (again := np.flatnonzero(drawn >= limit)).size:
        drawn[again] = (stream.words(again.size, 64) >> 2).view(np.int64) // each
    return drawn
