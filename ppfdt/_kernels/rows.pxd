from cython cimport floating

from ppfdt._kernels.simd cimport kernels


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    TILE = 128  # rows handled at a time: few enough to stay in the first-level cache


cdef struct Tile:
    const char* data
    Py_ssize_t stride  # bytes from one row to the next; a row's own values are adjacent
    int count
    bint single  # float32, not float64


cdef class Tiles:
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
    cdef int non_finite(self, const Tile* tile) noexcept nogil


cdef inline void standardise(const floating* x, const double* scaling, float* z,
                             int n) noexcept nogil:
    """z = (x - centre) * scale, where `scaling` has n centres and then n scales."""
    if floating is float:
        kernels().standardise32(x, scaling, scaling + n, z, n)
    else:
        kernels().standardise64(x, scaling, scaling + n, z, n)
