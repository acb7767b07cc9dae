from libc.stdint cimport int32_t

from ppfdt._kernels.simd cimport BINS


cdef enum:
    CHUNK = 256  # candidates scored at a time


cdef struct Column:
    # One feature at one leaf, as either splitter hands it to the scan.
    Py_ssize_t size  # entries: distinct values, bins or categories
    double* values  # ascending values, upper edges of bins, or category codes; then infinity
    double* sums  # [entry][class]: the counts before that entry; then the counts of them all
    double* missing  # [class]
    bint binned


cdef struct Split:
    double gain  # 0 when there is no useful split
    double cut  # original rows go left when x <= cut
    double noisy_cut  # noisy rows go left when w <= noisy_cut
    bint missing_right
    int32_t members[BINS]  # categories that go left, padded with -1; all others go as missing


cdef class Scan:
    cdef int classes
    cdef bint gini, weighted
    cdef double[::1] weights  # per class
    cdef double[::1] totals  # per class, missing values included
    cdef double[::1] rest  # per class, the missing values and any categories that count as such
    cdef double[:, ::1] left  # [class][candidate of the chunk]
    cdef double[::1] best_left  # per class, on each side of the split found last
    cdef double[::1] best_right
    cdef double total, unsplit
    cdef double sizes[CHUNK]
    cdef double scores[CHUNK]

    cdef bint prepare(self, const Column* column) noexcept nogil
    cdef void score(self, int n) noexcept nogil
    cdef int improve(self, int n, Split* best) noexcept nogil
    cdef void sweep(self, const Column* column, double offset, bint missing_left, Py_ssize_t first,
                    Py_ssize_t stop, Split* best) noexcept nogil
    cdef void search(self, const Column* column, double offset, bint missing_left, double floor,
                     Split* best) noexcept nogil
    cdef Split numeric(self, const Column* column, double offset, double floor) noexcept nogil
    cdef Split categorical(self, const Column* column) noexcept nogil


cdef inline double gain_tolerance() noexcept nogil:
    # Gains closer than this are equal: rounding alone must not break a tie.
    return 1e-11
