from cython cimport floating

from ppfdt._kernels.simd cimport Kernels


cdef enum:
    TILE = 128  # rows handled at a time: few enough to stay in the first-level cache


cdef struct Tile:
    const char* data
    Py_ssize_t stride  # bytes from one row to the next; a row's own values are adjacent
    int count
    bint single  # float32, not float64


cdef class Rows:
    cdef object array  # keeps the data alive
    cdef const char* data
    cdef Py_ssize_t row_stride, column_stride
    cdef readonly Py_ssize_t count
    cdef readonly int width
    cdef int tile_rows
    cdef bint single, in_place, clipped
    cdef const double[::1] low, high
    cdef double[:, ::1] copy  # the current tile, when rows are strided or need clipping

    cdef Tile tile(self, Py_ssize_t start) noexcept nogil
    cdef bint single_tiles(self) noexcept nogil
    cdef int oddities(self, const Tile* tile) noexcept nogil


cdef inline void standardise(const Kernels* simd, const floating* x, const double* centre,
                             const double* scale, float* z, int n) noexcept nogil:
    if floating is float:
        simd.standardise32(x, centre, scale, z, n)
    else:
        simd.standardise64(x, centre, scale, z, n)
