"""The rule for when a leaf is checked, and whether it splits."""

cimport cython
from libc.math cimport log, sqrt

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
    """Hoeffding's test of the two best gains, and a G-test of the best against chance.

    With n rows, the Hoeffding bound is sqrt(R^2 ln(1 / delta) / (2 n)). The best split is chosen if
    it leads by more than that, or if the bound is below tau, which is a tie. The paper's rule ends
    there. With the histogram splitter a tie also waits for `tie_wait` rows. With that splitter or
    on draws, a split also needs `evidence`.

    `clock` is the number of rows that the tree has been offered. `is_last_check` means that the
    leaf has no memory to count more rows.
    """

    def __init__(self, settings, bint exact):
        gain_range = 1 if settings.criterion == "gini" else np.log2(settings.classes)
        self.hoeffding_term = gain_range**2 * -np.log(settings.delta) / 2
        self.tau = settings.tau
        self.grace_period = settings.grace_period
        self.feature_share = settings.feature_share
        self.linear = settings.linear
        self.log_candidates = log(len(settings.categorical) * <double>BINS)
        self.patient = not exact
        self.tests_chance = settings.restored or not exact
        self.limits_trials = settings.replayed
        self.strong_evidence = -np.log(settings.delta)

    cpdef double bound(self, double rows) noexcept nogil:
        """The Hoeffding bound on the error of a gain."""
        return sqrt(self.hoeffding_term / rows)

    cpdef double tie_rows(self, int64_t clock) noexcept nogil:
        """The rows after which a leaf splits even if its two best gains are close."""
        return max(self.hoeffding_term / (self.tau * self.tau), self.tie_wait(clock))

    cdef double tie_wait(self, int64_t clock) noexcept nogil:
        """The fewest rows with which a leaf may split on a tie.

        Ties only make a tree larger and slower, so they wait longer as the stream grows. A leaf
        with a model gains least from them.
        """
        if not self.patient:
            return 0
        return clock * TIE_SHARE if self.linear else TIE_ROOTS * sqrt(clock)

    cdef bint accepts_tie(self, int64_t rows, int64_t clock, bint is_last_check) noexcept nogil:
        return (is_last_check or self.bound(rows) < self.tau) and rows >= self.tie_wait(clock)

    cdef int64_t next_check(self, int64_t rows, int64_t clock, bint is_last_check) noexcept nogil:
        """Give the leaf's count of rows at which its next check is due."""
        if not self.patient:
            return rows + self.grace_period
        # Gains change slowly in a large leaf, so checks thin out. One falls just after the tie.
        cdef double thinned = rows * CHECK_GROWTH
        if not self.accepts_tie(rows, clock, is_last_check):
            thinned = min(thinned, self.tie_rows(clock) * 1.02)
        return max(rows + self.grace_period, <int64_t>thinned)

    cdef int features_to_try(self, int features, uint64_t bits, int64_t rows,
                             int64_t clock) noexcept nogil:
        """Give feature_share * features, rounded up or down by the random `bits`.

        A leaf that has gone unsplit for twice the rows of a tie tries them all.
        """
        if not rows < 2 * self.tie_rows(clock):
            return features
        return max(<int>(self.feature_share * features + uniform(bits) + 1e-9), 1)

    cdef Verdict decide(self, const Growth* leaf, int64_t clock, bint is_last_check, double gain,
                        double evidence, bint is_root) noexcept nogil:
        """Judge a leaf's best split."""
        cdef double bound = self.bound(leaf.rows)
        if not gain > 0:
            return NO_GAIN
        cdef bint leads_clearly = gain - leaf.runner_up > bound
        if not (leads_clearly or self.accepts_tie(leaf.rows, clock, is_last_check)):
            return TIE if bound < self.tau else CLOSE_GAINS
        # Where nothing has been found yet, check after check would find something by chance.
        cdef bint needs_strong = self.limits_trials and (leaf.on_trial or is_root)
        if evidence > (self.strong_evidence if needs_strong else 0):
            return SPLIT
        # Some patterns, such as parity, show no gain until after a split.
        if leaf.rows >= PATIENCE * self.tie_rows(clock) and not leaf.on_trial:
            return SPLIT
        return WEAK_GAIN if self.tests_chance else SPLIT

    cdef double evidence(self, const double[:, ::1] side_counts, int categories) noexcept nogil:
        """Give -ln(p), where p bounds the chance that the best of useless splits is this good.

        It is a G-test of side_counts[left, right][class], with Bonferroni's correction for the
        number of candidates. `categories` is 0 for a numeric feature.
        """
        cdef double freedom, root
        cdef double statistic = g_statistic(&side_counts[0, 0], &side_counts[1, 0],
                                            side_counts.shape[1], &freedom)
        if self.linear:
            freedom += subset_freedom(categories)
        if statistic <= freedom:
            return -self.log_candidates
        # The chi-squared law exceeds freedom + 2 sqrt(freedom x) + 2 x with a chance below
        # exp(-x) (Laurent and Massart, 2000).
        root = (sqrt(2 * statistic - freedom) - sqrt(max(freedom, 0.0))) / 2
        return root * root - self.log_candidates


cdef double beyond_chance(const double* left, const double* right, int classes,
                          int categories) noexcept nogil:
    """Give the share of a split's gain that the choice among subsets does not explain."""
    cdef double freedom
    cdef double statistic = g_statistic(left, right, classes, &freedom)
    return max(1 - subset_freedom(categories) / max(statistic, 1e-9), 0.0)


cdef inline double subset_freedom(int categories) noexcept nogil:
    """What the G statistic gains by chance, when the best subset of the categories is chosen."""
    return SUBSET_FREEDOM * max(categories - 2, 0)


cdef double g_statistic(const double* left, const double* right, int classes,
                        double* freedom) noexcept nogil:
    """Return G = 2 sum(observed ln(observed / expected)), and write its degrees of freedom."""
    cdef double on_left = 0, on_right = 0, half_statistic = 0
    cdef int k
    freedom[0] = -1
    for k in range(classes):
        on_left += left[k]
        on_right += right[k]
        freedom[0] += left[k] + right[k] > 0
        half_statistic += xlogx(left[k]) + xlogx(right[k]) - xlogx(left[k] + right[k])
    return 2 * (half_statistic + xlogx(on_left + on_right) - xlogx(on_left) - xlogx(on_right))


cdef inline double xlogx(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0
