from cython cimport floating
from libc.stdint cimport int32_t

from ppfdt._kernels.rows cimport Tile
from ppfdt._kernels.simd cimport kernels


cdef class Projection:
    cdef int features
    cdef bint plain  # no categorical column, so value j is column j
    cdef const int32_t[::1] numeric  # [value]: its column
    cdef const double[:, ::1] scaling  # [centre, 1 / spread][value]
    cdef const double[::1] spread  # [value]; 0 for a column without noise, which never moves
    cdef const double[::1] reach  # [value]: the most that the noise can have moved it
    cdef const double[::1] low  # [value]: bounds of the originals
    cdef const double[::1] high
    cdef const int32_t[::1] categorical  # [categorical column]: its column
    cdef const int32_t[::1] offsets  # [categorical column]: its first category in the tables
    cdef const double[::1] keep  # [categorical column]: randomised response's keep rate, or 1


cdef inline void subtract(Projection projection, const floating* row, const float* noise,
                          double* out) noexcept nogil:
    cdef int j, n = projection.numeric.shape[0]
    cdef double value
    cdef const double* spread = &projection.spread[0] if n else NULL
    cdef const double* reach = &projection.reach[0] if n else NULL
    cdef const double* low = &projection.low[0] if n else NULL
    cdef const double* high = &projection.high[0] if n else NULL
    if projection.plain:
        if floating is float:
            kernels().denoise32(row, noise, spread, reach, low, high, out, n)
        else:
            kernels().denoise64(row, noise, spread, reach, low, high, out, n)
        return
    for j in range(projection.features):
        out[j] = row[j]
    for j in range(n):
        value = out[projection.numeric[j]]
        kernels().denoise64(&value, noise + j, spread + j, reach + j, low + j, high + j,
                            out + projection.numeric[j], 1)


cdef inline void write(Projection projection, const Tile* tile, int i, const float* noise,
                       double* out) noexcept nogil:
    """Write a row of a tile less this noise, which is in standardised units."""
    if tile.single:
        subtract(projection, <const float*>(tile.data + i * tile.stride), noise, out)
    else:
        subtract(projection, <const double*>(tile.data + i * tile.stride), noise, out)
