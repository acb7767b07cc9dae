"""The one rule for when a leaf is checked, and whether it splits."""

cimport cython
from libc.math cimport INFINITY, log, sqrt

from ppfdt._kernels.random cimport uniform
from ppfdt._kernels.simd cimport BINS

import numpy as np

include "tuning.pxi"

GROWTH = np.dtype([
    ("opened", "i8"), ("rows", "i8"), ("last_check", "i8"), ("next_check", "i8"),
    ("runner_up", "f8"), ("slot", "i4"), ("only_label", "i4"),
])
VERDICTS = ("grace_period", "no_gain", "close_gains", "tie", "weak_gain", "split")


@cython.final
cdef class GrowthRule:
    """A check is the `last` if the leaf can count no more rows."""

    def __init__(self, settings, bint exact):
        gain_range = 1 if settings.criterion == "gini" else np.log2(settings.classes)
        self.hoeffding = gain_range**2 * -np.log(settings.delta) / 2
        self.tau, self.grace_period = settings.tau, settings.grace_period
        self.feature_share, self.linear = settings.feature_share, settings.linear
        self.log_candidates = log(len(settings.categorical) * <double>BINS)
        self.patient, self.tests_chance = not exact, settings.restored or not exact

    cpdef double bound(self, double rows) noexcept nogil:
        """The Hoeffding bound on the error of a gain."""
        return sqrt(self.hoeffding / rows)

    cpdef double tie_rows(self, int64_t clock) noexcept nogil:
        """The rows after which a leaf splits even if its two best gains are close."""
        return max(self.hoeffding / (self.tau * self.tau), self.tie_wait(clock))

    cdef double tie_wait(self, int64_t clock) noexcept nogil:
        # Ties only make a tree larger and slower, so they wait longer as the stream grows.
        # A leaf with a model gains least from them.
        return self.patient * (clock * TIE_SHARE if self.linear else TIE_ROOTS * sqrt(clock))

    cdef bint accepts_tie(self, int64_t rows, int64_t clock, bint last) noexcept nogil:
        return (last or self.bound(rows) < self.tau) and rows >= self.tie_wait(clock)

    cdef int64_t next_check(self, int64_t rows, int64_t clock, bint last) noexcept nogil:
        # Gains change slowly in a large leaf, so checks thin out. One falls just after the tie.
        cdef bint past_tie = self.accepts_tie(rows, clock, last)
        cdef double later = min(rows * CHECK_GROWTH,
                                INFINITY if past_tie else self.tie_rows(clock) * 1.02)
        return max(rows + self.grace_period, <int64_t>later * self.patient)

    cdef bint may_use(self, uint64_t bits, int64_t rows, int64_t clock) noexcept nogil:
        """Choose a leaf's features at random. One that they have long failed may use them all."""
        return uniform(bits) < self.feature_share or not rows < 2 * self.tie_rows(clock)

    cdef Verdict decide(self, const Growth* leaf, int64_t clock, bint last, double gain,
                        const double[:, ::1] sides) noexcept nogil:
        """Judge a leaf's best split, given its class counts on each side."""
        cdef double bound = self.bound(leaf.rows)
        if not gain > 0:
            return NO_GAIN
        if not (gain - leaf.runner_up > bound or self.accepts_tie(leaf.rows, clock, last)):
            return TIE if bound < self.tau else CLOSE_GAINS
        # Some patterns, such as parity, show no gain until after a split.
        if not self.tests_chance or leaf.rows >= PATIENCE * self.tie_rows(clock):
            return SPLIT
        return SPLIT if is_significant(sides, self.log_candidates) else WEAK_GAIN


cdef bint is_significant(const double[:, ::1] sides, double level) noexcept nogil:
    """A G-test that the best of exp(level) candidates is more than chance would give."""
    cdef double left = 0, right = 0, statistic = 0, freedom = -1, both
    cdef int k
    for k in range(sides.shape[1]):
        left += sides[0, k]
        right += sides[1, k]
        both = sides[0, k] + sides[1, k]
        freedom += both > 0
        statistic += xlogx(sides[0, k]) + xlogx(sides[1, k]) - xlogx(both)
    statistic += xlogx(left + right) - xlogx(left) - xlogx(right)
    # The chi-squared law exceeds this with a chance below exp(-level) (Laurent and Massart, 2000).
    return 2 * statistic > freedom + 2 * sqrt(freedom * level) + 2 * level


cdef inline double xlogx(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0
