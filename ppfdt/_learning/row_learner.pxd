cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from ppfdt._core cimport Grower
from ppfdt._kernels.rows cimport Tiles
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._priors.drawer cimport Drawer, DrawWork


@cython.final
cdef class RowLearner:
    cdef Grower grower
    cdef Drawer drawer  # draws a noisy row's original. None if rows are learnt as they are
    cdef Scratch memory  # owns the buffers of `work`
    cdef DrawWork work
    cdef uint64_t key  # of the draws
    cdef int64_t position  # of the first row, in the stream
    cdef int hold_out_every  # under a drawer, rows at multiples of this position get no weight
    cdef Py_ssize_t allowance  # the most rows that the caller may give, in all
    cdef Py_ssize_t learnt  # rows so far
    cdef double[:, ::1] row  # [1][feature], as the tree gets it
    cdef Tiles tiles  # of that row

    cdef int learn_one(self, const double* row, int32_t label) except -1
