"""Turn rows into the standardised values and the categories that priors model."""

from ppfdt._kernels.rows cimport Tiles, standardise
from ppfdt._kernels.simd cimport HAS_INFINITY

import numpy as np

cdef float FARTHEST = 1e4  # spreads from the centre: squares of more would swamp float32


cdef class Projection:
    def __init__(self, numeric, centre, spread, noisy, reach, low, high, categorical, offsets,
                 keep):
        self.features, self.plain = len(numeric) + len(categorical), len(categorical) == 0
        self.numeric, self.scaling = numeric, np.array([centre, 1 / spread])
        self.spread, self.reach, self.low, self.high = spread * noisy, reach, low, high
        self.categorical, self.offsets, self.keep = categorical, offsets, keep


cdef inline void project_row(Projection projection, const floating* row, float* values,
                             int32_t* categories) noexcept nogil:
    cdef int j, last, n = projection.numeric.shape[0]
    cdef floating code
    cdef float value, farthest = FARTHEST
    if projection.plain:
        standardise(row, &projection.scaling[0, 0], values, n)
    else:
        for j in range(n):
            values[j] = ((row[projection.numeric[j]] - projection.scaling[0, j])
                         * projection.scaling[1, j])
        for j in range(projection.categorical.shape[0]):
            code = row[projection.categorical[j]]
            last = projection.offsets[j + 1] - projection.offsets[j] - 1
            categories[j] = projection.offsets[j] + (<int>code if 0 <= code < last else last)
    for j in range(n):
        value = farthest if values[j] > farthest else values[j]
        values[j] = -farthest if value < -farthest else value


def project(Projection projection, X, bounds, float[:, ::1] values, int32_t[:, ::1] categories):
    """Standardise rows into arrays whose padding is zero."""
    cdef Tiles rows = Tiles(X, bounds)
    cdef Py_ssize_t i, start = 0
    cdef Tile tile
    cdef const char* row
    if rows.width != projection.features or min(len(values), len(categories)) < rows.count:
        raise ValueError("the rows do not fit the mixture")
    with nogil:
        while start < rows.count:
            tile = rows.tile(start)
            if rows.non_finite(&tile) & HAS_INFINITY:
                break
            for i in range(start, start + tile.count):
                row = tile.data + (i - start) * tile.stride
                if tile.single:
                    project_row(projection, <const float*>row, &values[i, 0], &categories[i, 0])
                else:
                    project_row(projection, <const double*>row, &values[i, 0], &categories[i, 0])
            start += tile.count
    if start < rows.count:
        raise OverflowError("a row holds infinity")
