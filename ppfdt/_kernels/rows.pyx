"""A reader of float32 or float64 matrices of any layout, a tile of rows at a time."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cython cimport floating
from libc.math cimport INFINITY, fabs

from ppfdt._kernels.simd cimport HAS_INFINITY, kernels

import numpy as np

cdef Py_ssize_t LONG_ROW = 512  # values. With more, a tile has fewer rows


ctypedef fused copied:
    float
    double


cdef inline void gather(Tiles rows, const floating* first, int count, copied* out) noexcept nogil:
    """Copy strided rows, four columns at a time."""
    cdef Py_ssize_t i, j = 0, k
    cdef Py_ssize_t width = rows.width
    cdef Py_ssize_t down = rows.row_stride
    cdef Py_ssize_t across = rows.column_stride
    cdef const char* cell
    while j < width:
        cell = <const char*>first + j * across
        if j + 4 <= width:
            for i in range(count):
                for k in range(4):
                    out[i * width + j + k] = (<const floating*>(cell + i * down + k * across))[0]
            j += 4
        else:
            for i in range(count):
                out[i * width + j] = (<const floating*>(cell + i * down))[0]
            j += 1


cdef inline void clip(double* row, const double* low, const double* high, int n) noexcept nogil:
    """Clip a row in place. NaN stays, and so does infinity, so that it is still refused."""
    cdef int j
    cdef double value, least, most
    for j in range(n):
        least = low[j]
        most = high[j]
        value = least if row[j] < least else row[j]
        value = most if value > most else value
        row[j] = value if fabs(row[j]) < INFINITY else row[j]


cdef class Tiles:
    """One thread's view of a matrix, clipped to `bounds`, a (low, high) pair of arrays."""

    def __init__(self, array, bounds=None, Py_ssize_t most_rows=TILE):
        cdef Py_buffer view
        PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
        try:
            kind = view.format[1] if view.format[0] in b"=@" else view.format[0]
            if view.ndim != 2 or kind not in b"fd":
                raise TypeError("expected a 2-D array of native float32 or float64")
            self.array = array
            self.data = <const char*>view.buf
            self.count = view.shape[0]
            self.width = view.shape[1]
            self.row_stride = view.strides[0]
            self.column_stride = view.strides[1]
            self.single = view.itemsize == 4
            self.clipped = bounds is not None
            self.in_place = self.column_stride == view.itemsize and not self.clipped
        finally:
            PyBuffer_Release(&view)
        self.tile_rows = max(most_rows * LONG_ROW // max(self.width, LONG_ROW), 1)
        if self.clipped:
            self.low, self.high = bounds
        if not self.in_place:
            self.copy = np.empty((min(self.tile_rows, self.count), self.width))

    cdef Tile tile(self, Py_ssize_t start) noexcept nogil:
        """Give the tile that begins at this row. It is valid until the next call."""
        cdef int i
        cdef int count = min(self.tile_rows, self.count - start)
        cdef const char* first = self.data + start * self.row_stride
        if self.in_place:
            return Tile(first, self.row_stride, count, self.single)
        if self.single_tiles():
            gather(self, <const float*>first, count, <float*>&self.copy[0, 0])
            return Tile(<const char*>&self.copy[0, 0], self.width * sizeof(float), count, True)
        if self.single:
            gather(self, <const float*>first, count, &self.copy[0, 0])
        else:
            gather(self, <const double*>first, count, &self.copy[0, 0])
        if self.clipped:
            for i in range(count):
                clip(&self.copy[i, 0], &self.low[0], &self.high[0], self.width)
        return Tile(<const char*>&self.copy[0, 0], self.width * sizeof(double), count, False)

    cdef bint single_tiles(self) noexcept nogil:
        """Tell whether the tiles are float32."""
        return self.single and not self.clipped

    cdef int non_finite(self, const Tile* tile) noexcept nogil:
        """Give 0 if every value is finite. The bit HAS_INFINITY is set if any is infinite."""
        cdef bint packed = tile.stride == self.width * (4 if tile.single else 8)
        cdef Py_ssize_t run = self.width * (tile.count if packed else 1)
        cdef int i, flags = 0
        for i in range(1 if packed else tile.count):
            if tile.single:
                flags |= kernels().non_finite32(<const float*>(tile.data + i * tile.stride), run)
            else:
                flags |= kernels().non_finite64(<const double*>(tile.data + i * tile.stride), run)
        return flags


def has_infinity(array):
    """Tell whether any value of a matrix is infinite."""
    cdef Tiles rows = Tiles(array)
    cdef Py_ssize_t start = 0
    cdef Tile tile
    cdef int flags = 0
    if not rows.in_place and array.flags.f_contiguous and rows.count < 1 << 30:
        # The order does not matter, and the transpose can be read in place.
        rows = Tiles(array.T)
    with nogil:
        while start < rows.count and not flags & HAS_INFINITY:
            tile = rows.tile(start)
            flags = rows.non_finite(&tile)
            start += tile.count
    return bool(flags & HAS_INFINITY)
