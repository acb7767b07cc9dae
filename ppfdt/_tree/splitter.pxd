from libc.stdint cimport int64_t

from ppfdt._tree.split cimport Column


cdef enum Counted:
    COUNTED
    QUEUE_FULL  # the slot takes no more rows until it is flushed
    NO_MEMORY  # nothing was counted


cdef class Splitter:
    # Counts rows by feature and class, in one slot for each leaf that may yet split.
    cdef int features, classes
    cdef bint exact  # it tells every value apart
    cdef int64_t row_bytes  # the most that one row can add to `value_bytes`
    cdef int64_t value_bytes  # memory that has grown with the rows
    # After a flush that returns True, the leaf's z must become (z - shift) / spread.
    cdef float[::1] shift
    cdef float[::1] spread

    cdef void open(self, Py_ssize_t slot) noexcept nogil
    cdef void release(self, Py_ssize_t slot) noexcept nogil
    cdef void fetch_slot(self, Py_ssize_t slot) noexcept nogil
    cdef Counted count(self, Py_ssize_t slot, const void* row, bint single, const double* scaling,
                       int label) noexcept nogil
    cdef bint flush(self, Py_ssize_t slot, bint eager) noexcept nogil
    cdef void halve(self, Py_ssize_t slot) noexcept nogil
    cdef Column column(self, Py_ssize_t slot, int feature, const double* scaling) noexcept nogil
