from libc.stdint cimport int64_t

from ppfdt._tree.split cimport Column


cdef enum Counted:
    COUNTED  # and the slot can take more
    QUEUE_FULL  # the slot takes no more rows until it is flushed
    NO_MEMORY  # nothing was counted


cdef class Splitter:
    cdef int features, classes  # how many there are of each
    cdef bint exact  # whether it counts each distinct value, and not bins
    cdef int64_t row_bytes  # the most that one row can add to `value_bytes`
    cdef int64_t value_bytes  # memory that has grown with the rows; 0 for histograms
    # After a flush that returns True, the leaf's z must become (z - shift) / spread.
    cdef float[::1] shift  # [feature]
    cdef float[::1] spread  # [feature]

    cdef void open(self, Py_ssize_t slot) noexcept nogil
    cdef void release(self, Py_ssize_t slot) noexcept nogil
    cdef void fetch_slot(self, Py_ssize_t slot) noexcept nogil
    cdef Counted count(self, Py_ssize_t slot, const void* row, bint single, const double* scaling,
                       int label) noexcept nogil
    cdef bint flush(self, Py_ssize_t slot, bint eager) noexcept nogil
    cdef void halve(self, Py_ssize_t slot) noexcept nogil
    cdef Column column(self, Py_ssize_t slot, int feature, const double* scaling) noexcept nogil
