cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef struct Growth:
    # A leaf's progress towards a split.
    int64_t opened  # the tree's clock when it got its slot
    int64_t rows  # counted in that slot
    int64_t last_check, next_check  # values of `rows`
    double runner_up  # the second best feature's gain at the last check
    int32_t slot  # of the splitter, or -1 if the leaf counts no rows
    int32_t only_label  # the one class that it has counted, or one of the two values below
    int64_t on_trial  # whether its parent is the root, and was split without strong evidence


cdef enum:
    NO_LABEL = -1  # it has counted no row
    MIXED = -2  # it has counted several classes


cdef enum Verdict:  # of a leaf's last check, in the order of VERDICTS
    UNCHECKED  # there has been none
    NO_GAIN  # no split has a gain
    CLOSE_GAINS  # the two best gains are within the Hoeffding bound
    TIE  # the same, and the bound is below tau, but ties must wait for more rows
    WEAK_GAIN  # chance could explain the gain
    SPLIT
    HELD_OUT  # it would split, but a deeper tree did no better on the rows held out


@cython.final
cdef class GrowthRule:
    cdef double hoeffding_term  # R^2 ln(1 / delta) / 2, where R is the range of a gain
    cdef double tau  # the Hoeffding bound below which close gains are a tie
    cdef double feature_share  # of the features, that a leaf tries
    cdef double log_candidates  # ln(features * BINS): the splits of which the best is taken
    cdef int64_t grace_period  # the fewest rows between a leaf's checks
    cdef bint patient  # ties wait, and checks thin out. The paper's splitter does neither
    cdef bint linear  # whether leaves have models
    cdef bint tests_chance  # whether a split must pass the G-test of `evidence`
    cdef bint limits_trials  # the root and the leaves on trial need strong evidence
    cdef double strong_evidence  # ln(1 / delta)

    cpdef double bound(self, double rows) noexcept nogil
    cpdef double tie_rows(self, int64_t clock) noexcept nogil
    cdef double tie_wait(self, int64_t clock) noexcept nogil
    cdef bint accepts_tie(self, int64_t rows, int64_t clock, bint is_last_check) noexcept nogil
    cdef int64_t next_check(self, int64_t rows, int64_t clock, bint is_last_check) noexcept nogil
    cdef int features_to_try(self, int features, uint64_t bits, int64_t rows,
                             int64_t clock) noexcept nogil
    cdef Verdict decide(self, const Growth* leaf, int64_t clock, bint is_last_check, double gain,
                        double evidence, bint is_root) noexcept nogil
    cdef double evidence(self, const double[:, ::1] side_counts, int categories) noexcept nogil


cdef double beyond_chance(const double* left, const double* right, int classes,
                          int categories) noexcept nogil
