"""Convert between a table's rows and the standardised rows that the mixtures model.

    value = clip((x - centre) / spread, +-FARTHEST)     for a numeric column
    slot  = offsets[column] + code                      for a categorical one

A column's last slot takes missing values, and the codes that have no slot of their own.
"""

cimport cython
from cython cimport floating

from ppfdt._kernels.rows cimport Tiles
from ppfdt._kernels.simd cimport HAS_INFINITY, kernels

import numpy as np

cdef float FARTHEST = 1e4  # spreads from the centre: squares of more would swamp float32


cdef inline void read_mixed(Projection projection, const floating* row, float* values,
                            int32_t* categories) noexcept nogil:
    """Project one row that has categorical columns, which the vector kernel cannot do."""
    cdef int j, last
    cdef floating code
    cdef float value, farthest = FARTHEST
    for j in range(projection.n_values):
        value = (row[projection.numeric[j]] - projection.scaling[0, j]) * projection.scaling[1, j]
        value = farthest if value > farthest else value
        values[j] = -farthest if value < -farthest else value
    for j in range(projection.n_coded):
        code = row[projection.categorical[j]]
        last = projection.offsets[j + 1] - projection.offsets[j] - 1
        categories[j] = projection.offsets[j] + (<int>code if 0 <= code < last else last)


@cython.final
cdef class Projection:
    """The compiled form of a `Layout`. Threads may share it."""

    def __init__(self, layout):
        channel = layout.channel
        numeric = layout.numeric
        self.n_values = layout.values
        self.n_coded = len(layout.columns)
        self.width = layout.width
        self.features = self.n_values + self.n_coded
        self.numeric = numeric
        self.scaling = np.array([layout.centre[numeric], 1 / layout.spread[numeric]])
        spread = np.zeros(self.features)
        spread[numeric] = (layout.spread * (channel.deviation > 0))[numeric]
        self.limits = np.array([spread, channel.reach, channel.low, channel.high])
        self.categorical = layout.columns
        self.offsets = layout.offsets
        self.keep = layout.keep

    cdef void read(self, const Tile* tile, const int32_t* picked, int n, float* values,
                   int32_t* categories) noexcept nogil:
        """Write a tile's first n rows, or those picked, into arrays whose padding is zero."""
        cdef Py_ssize_t i
        cdef const char* row
        if not self.n_coded:
            kernels().project(tile.data, tile.stride, tile.single, picked, n, &self.scaling[0, 0],
                              self.features, FARTHEST, values, self.width)
            return
        for i in range(n):
            row = tile.data + (i if picked == NULL else picked[i]) * tile.stride
            if tile.single:
                read_mixed(self, <const float*>row, values, categories)
            else:
                read_mixed(self, <const double*>row, values, categories)
            values += self.width
            categories += self.n_coded

    cdef void subtract(self, const Tile* tile, const int32_t* picked, int n, const float* noise,
                       Py_ssize_t noise_stride, float* scratch, double* out,
                       bint in_place) noexcept nogil:
        """Write a tile's first n rows, or those picked, less their noise, as out[row][feature].

        `noise` is [row][noise_stride], in standardised units, and `scratch` is [feature]. With
        `in_place`, a picked row has the same index in `out` as in the tile.
        """
        cdef Py_ssize_t i, j, row
        cdef const float* row_noise
        for i in range(n):
            row = i if picked == NULL else picked[i]
            row_noise = noise + i * noise_stride
            if self.n_coded:
                for j in range(self.n_values):
                    scratch[self.numeric[j]] = row_noise[j]
                row_noise = scratch
            kernels().denoise(tile.data + row * tile.stride, tile.single, row_noise,
                              &self.limits[0, 0], out + (row if in_place else i) * self.features,
                              self.features)

    def project(self, X, float[:, ::1] values, int32_t[:, ::1] categories):
        """Write X into the two arrays of a `Sample`."""
        cdef Tiles rows = Tiles(X)
        cdef Py_ssize_t start = 0
        cdef Tile tile
        if rows.width != self.features or min(len(values), len(categories)) < rows.count:
            raise ValueError("the rows do not fit the mixture")
        with nogil:
            while start < rows.count:
                tile = rows.tile(start)
                if rows.non_finite(&tile) & HAS_INFINITY:
                    break
                self.read(&tile, NULL, tile.count, &values[start, 0], &categories[start, 0])
                start += tile.count
        if start < rows.count:
            raise OverflowError("a row holds infinity")

    def denoise(self, X, const float[:, ::1] noise):
        """Give the rows less their noise, within the bounds."""
        cdef Tiles rows = Tiles(X)
        cdef double[:, ::1] out = np.empty((rows.count, self.features))
        cdef float[::1] scratch = np.zeros(self.features, np.float32)
        cdef Py_ssize_t start = 0
        cdef Tile tile
        with nogil:
            while start < rows.count:
                tile = rows.tile(start)
                self.subtract(&tile, NULL, tile.count, &noise[start, 0], self.width, &scratch[0],
                              &out[start, 0], True)
                start += tile.count
        return np.asarray(out)
