cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef struct Growth:
    # Where a leaf stands on its way to a split.
    int64_t opened  # the tree's clock when it got its counters
    int64_t rows  # in its counters
    int64_t last_check, next_check  # values of `rows`
    double runner_up  # the second feature's gain at the last check
    int32_t slot  # of its counters, or -1
    int32_t only_label  # the one class in its counters, or one of the two values below
    int64_t on_trial  # whether its parent is the root, and was split without evidence


cdef enum:
    NO_LABEL = -1
    MIXED = -2


cdef enum Verdict:  # in the order of VERDICTS
    UNCHECKED
    NO_GAIN
    CLOSE_GAINS
    TIE
    WEAK_GAIN
    SPLIT
    HELD_OUT  # it would split, but a deeper tree did no better on the rows held out


@cython.final
cdef class GrowthRule:
    cdef double hoeffding  # R^2 ln(1 / delta) / 2
    cdef double tau, feature_share, log_candidates
    cdef int64_t grace_period
    cdef bint patient  # ties wait, and checks thin out. The paper's splitter does neither
    cdef bint linear, tests_chance
    cdef bint limits_trials  # if the root split without evidence, its children need strong evidence
    cdef double log_doubt  # ln(1 / delta)

    cpdef double bound(self, double rows) noexcept nogil
    cpdef double tie_rows(self, int64_t clock) noexcept nogil
    cdef double tie_wait(self, int64_t clock) noexcept nogil
    cdef bint accepts_tie(self, int64_t rows, int64_t clock, bint last) noexcept nogil
    cdef int64_t next_check(self, int64_t rows, int64_t clock, bint last) noexcept nogil
    cdef int features_to_try(self, int features, uint64_t bits, int64_t rows,
                             int64_t clock) noexcept nogil
    cdef Verdict decide(self, const Growth* leaf, int64_t clock, bint last, double gain,
                        double evidence, bint is_root) noexcept nogil
    cdef double evidence(self, const double[:, ::1] sides, int categories) noexcept nogil


cdef double beyond_chance(const double* left, const double* right, int classes,
                          int categories) noexcept nogil
