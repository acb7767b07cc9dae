"""Turn noisy rows into posterior draws, or posterior means, of their originals."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ppfdt._kernels.random cimport mix, pick, uniform
from ppfdt._kernels.rows cimport Tile, Tiles
from ppfdt._kernels.simd cimport Kernels, kernels
from ppfdt._priors.gaussian.density cimport Density, Workspace, evaluate, normals
from ppfdt._priors.projection cimport Projection, write

import numpy as np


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
         const int32_t[::1] labels, const uint8_t[::1] wanted, uint64_t seed, int64_t position,
         double[:, ::1] out):
    """Draw an original for each wanted row, with random bits tied to the row's position."""
    cdef const Kernels* simd = kernels()
    cdef Density density = posterior.density
    cdef Projection projection = posterior.projection
    cdef Workspace work = Workspace(density)
    cdef Tiles rows = Tiles(X)
    cdef int j, k, first, count, width = density.width
    cdef float[:, ::1] scratch = np.zeros((2, width + 6), np.float32)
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
                if count == 0 or not wanted[i]:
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
