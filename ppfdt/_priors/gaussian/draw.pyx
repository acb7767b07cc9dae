"""Turn noisy rows into posterior draws, or posterior means, of their originals."""

from cython cimport floating
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ppfdt._priors.gaussian.density cimport Density, Workspace, evaluate, normals
from ppfdt._kernels.random cimport mix, uniform
from ppfdt._kernels.rows cimport Tiles, Tile, standardise
from ppfdt._kernels.simd cimport HAS_INFINITY, Kernels, kernels

import numpy as np

cdef float FARTHEST = 1e4  # spreads from the centre: squares of more would swamp float32


cdef class Projection:
    """How a row's columns map to a mixture's standardised values and categories."""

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


cdef class Posterior:
    """What each component believes of the noise in a row, given the whitened row t.

    The noise is (pull * t + jitter * standard normals) @ colourer.
    """

    cdef Projection projection
    cdef Density density
    cdef const float[:, :, :, ::1] colourers
    cdef const float[:, ::1] pull  # [component][value]
    cdef const float[:, ::1] jitter
    cdef const float[:, ::1] categories  # [component][category]: its share among the originals

    def __init__(self, projection, density, colourers, pull, jitter, categories):
        self.projection, self.density, self.colourers = projection, density, colourers
        self.pull, self.jitter, self.categories = pull, jitter, categories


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
    if tile.single:
        subtract(projection, <const float*>(tile.data + i * tile.stride), noise, out)
    else:
        subtract(projection, <const double*>(tile.data + i * tile.stride), noise, out)


cdef inline int pick(const float* shares, int n, double point) noexcept nogil:
    cdef int k, found = 0
    for k in range(n - 1):
        point -= shares[k]
        found += point >= 0
    return found


cdef void redraw_categories(Posterior posterior, int component, const int32_t* reports,
                            uint64_t key, double* out) noexcept nogil:
    """Undo randomised response: keep a report as often as it is true, else draw from the prior."""
    cdef int j, first, listed
    cdef double keep, true
    for j in range(posterior.projection.categorical.shape[0]):
        keep, first = posterior.projection.keep[j], posterior.projection.offsets[j]
        listed = posterior.projection.offsets[j + 1] - first - 1
        if keep == 1 or isnan(out[posterior.projection.categorical[j]]):
            continue
        true = keep * posterior.categories[component, reports[j]]
        if uniform(mix(key, 2 * j)) * (true + (1 - keep) / listed) >= true:
            out[posterior.projection.categorical[j]] = pick(
                &posterior.categories[component, first], listed, uniform(mix(key, 2 * j + 1)))


def draw(Posterior posterior, X, const float[:, ::1] values, const int32_t[:, ::1] categories,
         const int32_t[::1] labels, uint64_t seed, int64_t position,
         const uint8_t[::1] wanted):
    """Draw an original for each wanted row, with random bits tied to the row's position."""
    cdef const Kernels* simd = kernels()
    cdef Density density = posterior.density
    cdef Projection projection = posterior.projection
    cdef Workspace work = Workspace(density)
    cdef Tiles rows = Tiles(X)
    cdef int j, k, first, count, width = density.width
    cdef double[:, ::1] out = np.empty((rows.count, rows.width))
    cdef float[:, ::1] scratch = np.zeros((3, width + 6), np.float32)
    cdef float* mixed = &scratch[0, 0]
    cdef float* noise = &scratch[1, 0]
    cdef const float* whitened
    cdef const float* pull
    cdef const float* jitter
    cdef Py_ssize_t i, start = 0
    cdef Tile tile
    cdef uint64_t key
    cdef bint complete
    with nogil:
        while start < rows.count:
            tile = rows.tile(start)
            complete = not simd.non_finite32(&values[start, 0], tile.count * width)
            for i in range(start, start + tile.count):
                first = density.starts[labels[i]]
                count = density.starts[labels[i] + 1] - first
                # A class has no components until the mixture has met it.
                if count == 0 or (wanted is not None and not wanted[i]):
                    write(projection, &tile, i - start, &scratch[2, 0], &out[i, 0])
                    continue
                key = mix(seed, position + i)
                normals(key, mixed, width)
                evaluate(density, work, labels[i], &values[i, 0], &categories[i, 0],
                         complete or not simd.non_finite32(&values[i, 0], width), ~key | 1)
                k = pick(&work.shares[0], count, uniform(key))
                whitened = &work.whitened[k, 0]
                pull, jitter = &posterior.pull[first + k, 0], &posterior.jitter[first + k, 0]
                for j in range(width):
                    mixed[j] = pull[j] * whitened[j] + jitter[j] * mixed[j]
                simd.transform(&posterior.colourers[first + k, 0, 0, 0], mixed, noise,
                               density.blocks, density.size)
                write(projection, &tile, i - start, noise, &out[i, 0])
                if not projection.plain:
                    redraw_categories(posterior, first + k, &categories[i, 0], key ^ seed,
                                      &out[i, 0])
            start += tile.count
    return np.asarray(out)


def expected(Posterior posterior, X, const float[:, ::1] values, const int32_t[:, ::1] categories,
             const double[:, ::1] class_shares):
    """Give each row's expected original, averaged over the classes by the given shares."""
    cdef Density density = posterior.density
    cdef Workspace work = Workspace(density)
    cdef Tiles rows = Tiles(X)
    cdef int j, k, label, component, width = density.width
    cdef double[:, ::1] out = np.empty((rows.count, rows.width))
    cdef float[:, ::1] scratch = np.zeros((3, width), np.float32)
    cdef Py_ssize_t i, start = 0
    cdef Tile tile
    cdef float share
    with nogil:
        while start < rows.count:
            tile = rows.tile(start)
            for i in range(start, start + tile.count):
                for j in range(width):
                    scratch[2, j] = 0
                for label in range(density.classes):
                    if class_shares[i, label] < 1e-3:
                        continue
                    evaluate(density, work, label, &values[i, 0], &categories[i, 0],
                             not kernels().non_finite32(&values[i, 0], width), 0)
                    for component in range(density.starts[label], density.starts[label + 1]):
                        k = component - density.starts[label]
                        share = class_shares[i, label] * work.shares[k]
                        for j in range(width):
                            scratch[0, j] = posterior.pull[component, j] * work.whitened[k, j]
                        kernels().transform(&posterior.colourers[component, 0, 0, 0],
                                            &scratch[0, 0], &scratch[1, 0], density.blocks,
                                            density.size)
                        for j in range(width):
                            scratch[2, j] += share * scratch[1, j]
                write(posterior.projection, &tile, i - start, &scratch[2, 0], &out[i, 0])
            start += tile.count
    return np.asarray(out)
