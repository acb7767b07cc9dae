cimport cython
from libc.stdint cimport int32_t

from ppfdt._kernels.rows cimport Tile


@cython.final
cdef class Projection:
    cdef int features  # n_values + n_coded
    cdef int n_values, n_coded  # the numeric columns, and the categorical ones
    cdef int width  # n_values, with the padding
    cdef const int32_t[::1] numeric  # [value]: its column
    cdef const double[:, ::1] scaling  # [centre, 1 / spread][value]
    # [spread, reach, low, high][feature]. A column without noise has a spread of 0, so it stays.
    # The reach is the most that the noise can have moved it. The last two bound the originals.
    cdef const double[:, ::1] limits
    cdef const int32_t[::1] categorical  # [categorical column]: its column
    cdef const int32_t[::1] offsets  # [categorical column]: its first slot in the tables
    cdef const double[::1] keep  # [categorical column]: randomised response's keep rate, or 1

    cdef void read(self, const Tile* tile, const int32_t* picked, int n, float* values,
                   int32_t* categories) noexcept nogil
    cdef void subtract(self, const Tile* tile, const int32_t* picked, int n, const float* noise,
                       Py_ssize_t noise_stride, float* scratch, double* out,
                       bint in_place) noexcept nogil
