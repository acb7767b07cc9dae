"""Exact samplers for the private mechanisms. docs/proofs.md has the proofs.

Every probability is a rational number and every comparison is between integers, so the
distributions stated here are the true ones, out to any distance in the tails.

A draw for only some of the values goes through `stream.at`, as repeatable noise has a stream for
each. The order of the draws is part of that format, and must not change.
"""

import math
from decimal import Context
from fractions import Fraction
from functools import lru_cache

import numpy as np

from ._channel import Sampling
from ._keystream import Keystream

# The grid is fine enough that the noise's scale spans at least this many steps.
_STEPS_PER_SCALE = 64
_THRESHOLDS = 512


def decay_bound(exponent: Fraction) -> Fraction:
    """Give a multiple of 2**-64 just above exp(-exponent)."""
    context = Context(prec=50)  # its exp is correctly rounded; the extra unit covers that
    capped = min(exponent, Fraction(64))
    value = context.exp(context.divide(-capped.numerator, capped.denominator))
    return Fraction(math.ceil(Fraction(value) * 2**64) + 1, 2**64)


class Geometric:
    """Sample P(G = g) = (1 - ratio) ratio**g for g = 0, 1, 2, ... exactly.

    G is the number of k >= 1 with U < ratio**k, for a uniform real U whose bits are drawn only
    until they settle that. 16 bits nearly always do.
    """

    def __init__(self, ratio: Fraction, thresholds: int = _THRESHOLDS) -> None:
        self._ratio = ratio
        self._thresholds = thresholds  # how many of ratio, ratio**2, ... are tabulated
        self._floors = np.array(self._leading_bits(64), dtype=np.uint64)  # ascending
        # The draw for each 16-bit prefix of U, or -1 if the prefix ties with a threshold's.
        threshold_prefixes = (self._floors >> 48).astype(np.int64)
        n_below = np.searchsorted(threshold_prefixes, np.arange(2**16))
        self._by_prefix = (thresholds - n_below).astype(np.int16)
        self._by_prefix[threshold_prefixes] = -1

    def _leading_bits(self, bits: int) -> list[int]:
        """Give floor(ratio**k * 2**bits) for k from `thresholds` down to 1."""
        floors = []
        numerator = 1 << bits
        denominator = 1
        for _ in range(self._thresholds):
            numerator *= self._ratio.numerator
            denominator *= self._ratio.denominator
            floors.append(numerator // denominator)
        return floors[::-1]

    def sample(self, stream: Keystream, count: int) -> np.ndarray:
        """Give `count` independent draws."""
        draws = self._capped(stream, count)
        # The law has no memory: past the last threshold, the remainder is a fresh draw.
        unfinished = np.flatnonzero(draws == self._thresholds)
        while unfinished.size:
            more = self._capped(stream.at(unfinished), unfinished.size)
            draws[unfinished] += more
            unfinished = unfinished[more == self._thresholds]
        return draws

    def _capped(self, stream: Keystream, count: int) -> np.ndarray:
        """Give draws of min(G, thresholds)."""
        prefixes = stream.words(count, 16)
        draws = self._by_prefix.take(prefixes).astype(np.int64)
        tied = np.flatnonzero(draws < 0)
        next_48_bits = stream.at(tied).words(tied.size, 64) >> 16
        words = (prefixes[tied].astype(np.uint64) << 48) | next_48_bits
        not_above = np.searchsorted(self._floors, words, side="right")
        draws[tied] = self._thresholds - not_above
        for i in np.flatnonzero(self._floors[not_above - 1] == words):  # under once in 2**55
            draws[tied[i]] = self._break_tie(stream.at(tied[[i]]), int(words[i]))
        return draws

    def _break_tie(self, stream: Keystream, word: int) -> int:
        """Finish a draw whose first 64 bits, `word`, equal those of a threshold."""
        bits = 64
        floors = self._leading_bits(bits)
        while word in floors:
            word = (word << 64) | int(stream.words(1, 64)[0])
            bits += 64
            floors = self._leading_bits(bits)
        return sum(word < floor for floor in floors)


class GridLaplace:
    """An epsilon-private report of a number from 0 to 1, as a point on a grid.

    The number is rounded at random to one of 0, 1/steps, ..., 1, and moved by Z/steps, where
    P(Z = z) is proportional to ratio**|z| and ratio**-steps <= exp(epsilon).
    """

    def __init__(self, epsilon: Fraction) -> None:
        self.steps = math.ceil(_STEPS_PER_SCALE * epsilon)
        self.ratio = decay_bound(epsilon / self.steps)
        self._geometric = Geometric(self.ratio)
        # Rounding adds between 0 and 1/4 of a squared step, and 1/6 for values spread evenly.
        variance_in_steps = 2 * self.ratio / (1 - self.ratio) ** 2 + Fraction(1, 6)
        self.variance = float(variance_in_steps / self.steps**2)

    def noise(self, stream: Keystream, count: int) -> np.ndarray:
        """Give discrete Laplace draws, each the difference of two geometric ones."""
        first, second = stream.sample_pairs(self._geometric.sample, count)
        return first - second

    def report(self, stream: Keystream, fractions: np.ndarray) -> np.ndarray:
        """Give the reports of numbers from 0 to 1, as whole numbers of steps."""
        dither = (stream.words(fractions.size, 32).reshape(fractions.shape) + 0.5) * 2.0**-32
        points = (fractions * self.steps + dither).astype(np.int64)
        # Privacy rests on this integer clip alone, and not on the floating point above it.
        np.clip(points, 0, self.steps, out=points)
        return points + self.noise(stream, fractions.size).reshape(fractions.shape)


grid_laplace = lru_cache(maxsize=16)(GridLaplace)


@lru_cache(maxsize=64)
def keep_probability(epsilon: Fraction, n_reports: int, window: int = 1) -> float:
    """Give a multiple of 2**-53 for which a report is epsilon-private.

    With that probability the report is uniform on a `window` of the `n_reports` that the input
    chooses, and otherwise on all of them. Randomised response has a window of 1.
    """
    decay = decay_bound(epsilon)
    keep = window * (1 - decay) / (window * (1 - decay) + n_reports * decay)
    return math.floor(keep * 2**53) / 2**53


def respond(stream: Keystream, codes: np.ndarray, n_categories: int, keep: float) -> np.ndarray:
    """Give randomised responses: each code with probability `keep`, or else a uniform one.

    A code of -1, for a missing value, is never kept.
    """
    kept = (stream.words(codes.size, 64) >> 11) < int(keep * 2**53)
    return np.where(kept & (codes >= 0), codes, stream.below(codes.size, n_categories))


def square_wave(stream: Keystream, bins: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Draw a cell for each bin, by the law of `Sampling.table`. Bin -1 is a missing value."""
    kept = _bernoulli(stream, bins.size, sampling.keep) & (bins >= 0)
    near = bins + stream.below_small(bins.size, sampling.window) if sampling.reach else bins
    anywhere = stream.below_small(bins.size, sampling.cells)
    return anywhere + kept * (near - anywhere)  # np.where is slow on a random mask


def pick_columns(stream: Keystream, n_rows: int, n_columns: int, count: int) -> np.ndarray:
    """Mark `count` of `n_columns` columns in each row, with every such set equally likely.

    This is Floyd's algorithm (Bentley and Floyd, 1987), on all the rows at once.
    """
    if 2 * count > n_columns:
        return ~pick_columns(stream, n_rows, n_columns, n_columns - count)
    picked = np.zeros(n_rows * n_columns, dtype=bool)
    starts = np.arange(n_rows) * n_columns
    for last in range(n_columns - count, n_columns):
        drawn = starts + stream.below_small(n_rows, last + 1)
        picked[starts + last] = picked[drawn]  # the last column stands in for one already picked
        picked[drawn] = True
    return picked.reshape(n_rows, n_columns)


def _bernoulli(stream: Keystream, count: int, probability: float) -> np.ndarray:
    """Give True with a probability that is a multiple of 2**-53.

    A uniform 53-bit integer is compared with it. The first 16 bits nearly always settle that.
    """
    leading, rest = divmod(int(probability * 2**53), 2**37)
    prefixes = stream.words(count, 16)
    heads = prefixes < leading
    tied = np.flatnonzero(prefixes == leading)
    if tied.size:
        heads[tied] = (stream.at(tied).words(tied.size, 64) >> 27) < rest
    return heads
