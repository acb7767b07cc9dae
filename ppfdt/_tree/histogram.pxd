from libc.stdint cimport int32_t, uint8_t, uint32_t

from ppfdt._kernels.simd cimport BINS, QUEUE
from ppfdt._tree.splitter cimport Splitter


cdef struct Axis:
    # One feature's bins at one leaf.
    int32_t edges  # how many are in use; for a categorical feature, the categories with a bin
    float low, high  # the range counted so far; empty while low > high


cdef class Histograms(Splitter):
    cdef int width  # the features and one more, padded to LANES
    cdef const uint8_t[::1] categorical  # [feature]
    cdef float[:, :, ::1] queue  # [slot][QUEUE][width]: standardised rows that are not yet binned
    cdef int32_t[:, ::1] labels  # [slot][QUEUE]: their classes
    cdef int32_t[::1] queued  # [slot]: how many there are
    cdef Axis[:, ::1] axes  # [slot][feature]
    cdef float[:, :, ::1] edges  # [slot][width][BINS]: upper edges or category codes, then infinity
    cdef uint32_t[:, :, :, ::1] counts  # [slot][feature][BINS + 1][class]; the last bin is missing
    cdef float sample[QUEUE]  # scratch: one feature's queued values, sorted
    cdef double column_values[BINS + 1]  # scratch: the `values` of the last Column from `column`
    cdef double[::1] column_counts  # scratch: its `missing`, and then its `sums`

    cdef int sort_sample(self, Py_ssize_t slot, int feature) noexcept nogil
    cdef bint start_axis(self, Py_ssize_t slot, int feature) noexcept nogil
    cdef bint refine(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil
    cdef void bin_categories(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil
    cdef void admit_category(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil
