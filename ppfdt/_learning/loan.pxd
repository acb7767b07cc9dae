cimport cython
from libc.stdint cimport int32_t, int64_t


@cython.final
cdef class Loan:
    cdef object grower, drawer, key
    cdef int64_t position  # of the next row
    cdef int hold_out_every
    cdef Py_ssize_t allowance  # rows that the tree may yet learn
    cdef Py_ssize_t learnt
    cdef double[:, ::1] row
    cdef int32_t[::1] label
    # Cython takes its own views as arguments several times as fast as it takes arrays.
    cdef object row_view, label_view, draw_view, no_weight

    cdef int teach(self, const double* row, int label) except -1
