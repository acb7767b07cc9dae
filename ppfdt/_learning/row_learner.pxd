cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from ppfdt._core cimport Grower
from ppfdt._kernels.rows cimport Tiles
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._priors.drawer cimport Drawer, DrawWork


@cython.final
cdef class RowLearner:
    cdef Grower grower
    cdef Drawer drawer  # or None
    cdef Scratch memory
    cdef DrawWork work
    cdef uint64_t key
    cdef int64_t position  # of the first row
    cdef int hold_out_every
    cdef Py_ssize_t allowance  # rows that the tree may yet learn
    cdef Py_ssize_t learnt
    cdef double[:, ::1] row  # as the tree gets it
    cdef Tiles tiles  # of that row

    cdef int teach(self, const double* row, int32_t label) except -1
