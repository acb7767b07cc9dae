from libc.stdint cimport int32_t, uint8_t, uint32_t

from ppfdt._kernels.simd cimport BINS, QUEUE
from ppfdt._tree.splitter cimport Splitter


cdef struct Axis:
    # One feature's bins at one leaf.
    int32_t edges  # in use; for a categorical feature, the categories met so far
    float low, high  # the range counted so far; empty while low > high


cdef class Histograms(Splitter):
    # Values are kept as z = (x - centre) * scale, by the leaf's own scaling. They wait in a queue,
    # so that a leaf's edges and counters come into the cache once for many rows.
    cdef int width
    cdef const uint8_t[::1] categorical
    cdef float[:, :, ::1] queue  # [slot][row][feature]
    cdef int32_t[:, ::1] labels  # [slot][row]
    cdef int32_t[::1] queued  # [slot]
    cdef Axis[:, ::1] axes  # [slot][feature]
    cdef float[:, :, ::1] edges  # [slot][feature][bin]: upper edges, then infinity; or codes
    cdef uint32_t[:, :, :, ::1] counts  # [slot][feature][bin, and last the missing][class]
    cdef float sample[QUEUE]  # one feature's queued values, sorted
    cdef double column_values[BINS + 1]
    cdef double[::1] column_counts

    cdef int sort_sample(self, Py_ssize_t slot, int feature) noexcept nogil
    cdef bint start_axis(self, Py_ssize_t slot, int feature) noexcept nogil
    cdef bint refine(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil
    cdef void bin_categories(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil
    cdef void admit_category(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil
