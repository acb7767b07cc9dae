"""Turn rows into the standardised values and the categories that priors model, and back."""

cimport cython
from cython cimport floating

from ppfdt._kernels.rows cimport Tiles
from ppfdt._kernels.simd cimport HAS_INFINITY, kernels

import numpy as np

cdef float FARTHEST = 1e4  # spreads from the centre: squares of more would swamp float32


cdef inline void read_mixed(Projection projection, const floating* row, float* values,
                            int32_t* categories) noexcept nogil:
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
    def __init__(self, layout):
        channel, numeric = layout.channel, layout.numeric
        self.n_values, self.n_coded, self.width = layout.values, len(layout.columns), layout.width
        self.features, self.numeric = self.n_values + self.n_coded, numeric
        self.scaling = np.array([layout.centre[numeric], 1 / layout.spread[numeric]])
        spread = np.zeros(self.features)
        spread[numeric] = (layout.spread * (channel.deviation > 0))[numeric]
        self.spread = spread
        self.reach, self.low, self.high = np.array([channel.reach, channel.low, channel.high])
        self.categorical, self.offsets, self.keep = layout.columns, layout.offsets, layout.keep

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
            values, categories = values + self.width, categories + self.n_coded

    cdef void subtract(self, const Tile* tile, int i, const float* noise, float* scratch,
                       double* out) noexcept nogil:
        """Write a row less this noise, which is in standardised units. `scratch` is [feature]."""
        cdef const char* row = tile.data + i * tile.stride
        cdef int j
        if self.n_coded:
            for j in range(self.n_values):
                scratch[self.numeric[j]] = noise[j]
            noise = scratch
        if tile.single:
            kernels().denoise32(<const float*>row, noise, &self.spread[0], &self.reach[0],
                                &self.low[0], &self.high[0], out, self.features)
        else:
            kernels().denoise64(<const double*>row, noise, &self.spread[0], &self.reach[0],
                                &self.low[0], &self.high[0], out, self.features)

    def project(self, X, float[:, ::1] values, int32_t[:, ::1] categories):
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
        cdef Py_ssize_t i, start = 0
        cdef Tile tile
        with nogil:
            while start < rows.count:
                tile = rows.tile(start)
                for i in range(tile.count):
                    self.subtract(&tile, i, &noise[start + i, 0], &scratch[0], &out[start + i, 0])
                start += tile.count
        return np.asarray(out)
