"""The one rule for when a leaf is checked, and whether it splits."""

cimport cython
from libc.math cimport INFINITY, log, sqrt

from ppfdt._kernels.random cimport uniform
from ppfdt._kernels.simd cimport BINS

import numpy as np

include "tuning.pxi"

GROWTH = np.dtype([
    ("opened", "i8"), ("rows", "i8"), ("last_check", "i8"), ("next_check", "i8"),
    ("runner_up", "f8"), ("slot", "i4"), ("only_label", "i4"), ("on_trial", "i8"),
])
VERDICTS = ("grace_period", "no_gain", "close_gains", "tie", "weak_gain", "split", "held_out")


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
        self.limits_trials, self.log_doubt = settings.replayed, -np.log(settings.delta)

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

    cdef int features_to_try(self, int features, uint64_t bits, int64_t rows,
                             int64_t clock) noexcept nogil:
        """Round a leaf's share by chance. One that its features have long failed tries them all."""
        if not rows < 2 * self.tie_rows(clock):
            return features
        return max(<int>(self.feature_share * features + uniform(bits) + 1e-9), 1)

    cdef Verdict decide(self, const Growth* leaf, int64_t clock, bint last, double gain,
                        double evidence, bint is_root) noexcept nogil:
        """Judge a leaf's best split."""
        cdef double bound = self.bound(leaf.rows)
        if not gain > 0:
            return NO_GAIN
        if not (gain - leaf.runner_up > bound or self.accepts_tie(leaf.rows, clock, last)):
            return TIE if bound < self.tau else CLOSE_GAINS
        # Where nothing has been found yet, check after check would find something by chance.
        if evidence > (self.log_doubt if self.limits_trials and (leaf.on_trial or is_root) else 0):
            return SPLIT
        # Some patterns, such as parity, show no gain until after a split.
        if leaf.rows >= PATIENCE * self.tie_rows(clock) and not leaf.on_trial:
            return SPLIT
        return WEAK_GAIN if self.tests_chance else SPLIT

    cdef double evidence(self, const double[:, ::1] sides, int categories) noexcept nogil:
        """A G-test: give minus the log of a bound on the chance of so good a best split."""
        cdef double freedom, root
        cdef double statistic = g_statistic(&sides[0, 0], &sides[1, 0], sides.shape[1], &freedom)
        freedom += subset_freedom(categories) * self.linear
        if statistic <= freedom:
            return -self.log_candidates
        # The chi-squared law exceeds freedom + 2 sqrt(freedom x) + 2 x with a chance below
        # exp(-x) (Laurent and Massart, 2000).
        root = (sqrt(2 * statistic - freedom) - sqrt(max(freedom, 0.0))) / 2
        return root * root - self.log_candidates


cdef double beyond_chance(const double* left, const double* right, int classes,
                          int categories) noexcept nogil:
    """Give the share of a split's gain that the choice among subsets does not explain."""
    cdef double freedom, statistic = g_statistic(left, right, classes, &freedom)
    return max(1 - subset_freedom(categories) / max(statistic, 1e-9), 0.0)


cdef inline double subset_freedom(int categories) noexcept nogil:
    return SUBSET_FREEDOM * max(categories - 2, 0)


cdef double g_statistic(const double* left, const double* right, int classes,
                        double* freedom) noexcept nogil:
    cdef double on_left = 0, on_right = 0, half = 0
    cdef int k
    freedom[0] = -1
    for k in range(classes):
        on_left += left[k]
        on_right += right[k]
        freedom[0] += left[k] + right[k] > 0
        half += xlogx(left[k]) + xlogx(right[k]) - xlogx(left[k] + right[k])
    return 2 * (half + xlogx(on_left + on_right) - xlogx(on_left) - xlogx(on_right))


cdef inline double xlogx(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0
