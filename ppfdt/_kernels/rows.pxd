from cython cimport floating

from ppfdt._kernels.simd cimport kernels


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    TILE = 128  # rows handled at a time: few enough to stay in the first-level cache


cdef struct Tile:
    # A run of at most TILE rows.
    const char* data  # the first row
    Py_ssize_t stride  # bytes from one row to the next; a row's own values are adjacent
    int count  # of rows
    bint single  # whether the values are float32, and not float64


cdef class Tiles:
    cdef object array  # keeps the data alive
    cdef const char* data  # its first value
    cdef Py_ssize_t row_stride, column_stride  # in bytes
    cdef readonly Py_ssize_t count  # of rows
    cdef readonly int width  # the number of columns
    cdef int tile_rows  # in every tile but the last
    cdef bint single  # whether the array is float32. Its tiles are too, unless they are clipped
    cdef bint in_place  # whether tiles point into the array, and not into `copy`
    cdef bint clipped  # whether there are bounds
    cdef const double[::1] low, high  # [column]: those bounds
    cdef double[:, ::1] copy  # [row][column]: the current tile, unless tiles are in place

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
