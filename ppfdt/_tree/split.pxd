from libc.stdint cimport int32_t

from ppfdt._kernels.simd cimport BINS


cdef enum:
    CHUNK = 256  # candidates scored at a time


cdef struct Column:
    # One feature at one leaf, as either splitter hands it to the scan.
    Py_ssize_t size  # entries: distinct values, bins or categories
    double* values  # ascending values, upper edges of bins, or category codes; then infinity
    double* sums  # [entry][class]: the counts before that entry; then the counts of them all
    double* missing  # [class]: the counts of missing values
    bint binned  # whether the values are edges of bins


cdef struct Split:
    double gain  # the fall in impurity: 0 when there is no useful split
    double cut  # original rows go left when x <= cut
    double noisy_cut  # noisy rows go left when w <= noisy_cut
    bint missing_right  # whether missing values go right
    int32_t members[BINS]  # categories that go left, padded with -1; all others go as missing


cdef class Scan:
    cdef int classes  # how many there are
    cdef bint gini  # the impurity is Gini's, and not entropy
    cdef bint weighted  # whether classes have weights, so that sizes may not be whole numbers
    cdef double[::1] weights  # [class]
    cdef double[::1] totals  # [class]: the column's counts, missing values included
    cdef double[::1] unsorted  # [class]: those of missing values, and of categories without a bin
    cdef double[:, ::1] left  # [class][candidate of the chunk]: the counts that go left
    cdef double[::1] best_left  # [class]: the counts on the left of the split found last
    cdef double[::1] best_right  # [class]: and on its right
    cdef double total  # weights . totals
    cdef double unsplit  # the score of sending every row one way
    cdef double sizes[CHUNK]  # [candidate]: the weighted count that goes left
    cdef double scores[CHUNK]  # [candidate]: as `score` writes them

    cdef bint prepare(self, const Column* column) noexcept nogil
    cdef void score(self, int n) noexcept nogil
    cdef int improve(self, int n, Split* best) noexcept nogil
    cdef void sweep(self, const Column* column, double offset, bint missing_left, Py_ssize_t first,
                    Py_ssize_t stop, Split* best) noexcept nogil
    cdef void search(self, const Column* column, double offset, bint missing_left,
                     double least_gain, Split* best) noexcept nogil
    cdef Split numeric(self, const Column* column, double offset, double least_gain) noexcept nogil
    cdef Split categorical(self, const Column* column) noexcept nogil


cdef inline double gain_tolerance() noexcept nogil:
    # Gains closer than this are equal: rounding alone must not break a tie.
    return 1e-11
