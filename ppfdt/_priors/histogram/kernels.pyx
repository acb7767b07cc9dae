"""The histogram mixture's work on each row.

A table is [column][cell or bin][component], and has LANES - 1 spare components at its end, so that
a vector can start at any class's first component.
"""

from libc.math cimport fabsf, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ppfdt._kernels.random cimport mix, pick, uniform
from ppfdt._kernels.rows cimport Tile, Tiles
from ppfdt._kernels.simd cimport LANES, kernels
from ppfdt._priors.projection cimport Projection, write

import numpy as np

cdef enum:
    EDGES = 64  # per column, padded with infinity


cdef inline int locate_value(const float* edges, float value) noexcept nogil:
    cdef int level, below = 0
    for level in range(6):
        below += (value > edges[below + (EDGES >> (level + 1)) - 1]) << (5 - level)
    return below


def locate(const float[:, ::1] edges, int missing, Projection projection,
           const float[:, ::1] values, const int32_t[:, ::1] categories):
    """Give each value's place: the number of edges below it, or a category's code.

    The place `missing` is for gaps, and the one before it takes all the later categories.
    """
    cdef int j, code, n = edges.shape[0], coded = projection.categorical.shape[0]
    cdef uint8_t[:, ::1] out = np.empty((values.shape[0], n + coded), np.uint8)
    cdef Py_ssize_t i
    cdef bint is_gap
    with nogil:
        for i in range(values.shape[0]):
            for j in range(n):
                code = locate_value(&edges[j, 0], values[i, j])
                out[i, j] = missing if isnan(values[i, j]) else code
            for j in range(coded):
                code = min(categories[i, j] - projection.offsets[j], missing - 1)
                is_gap = categories[i, j] + 1 == projection.offsets[j + 1]
                out[i, n + j] = missing if is_gap else code
    return np.asarray(out)


cdef inline void responsibilities(const float[:, :, ::1] logs, const float* log_weights,
                                  const uint8_t* cells, int first, int count,
                                  float* out) noexcept nogil:
    """Give the posterior of `count` components from `first`, then zeros up to a whole vector."""
    memcpy(out, log_weights + first, count * sizeof(float))
    kernels().gather_sum(&logs[0, 0, first], cells, logs.shape[0], logs.shape[1] * logs.shape[2],
                         logs.shape[2], count, out)
    kernels().softmax(out, count)


def count_cells(const float[:, :, ::1] logs, const float[::1] log_weights,
                const int32_t[::1] starts, const uint8_t[:, ::1] cells, const int32_t[::1] labels):
    """The E step: share each row among its class's components, and count it in its cells."""
    cdef float[:, :, ::1] counts = np.zeros_like(logs)
    cdef float[::1] shares = np.zeros(logs.shape[2] + LANES, np.float32)
    cdef Py_ssize_t i
    cdef int first, count
    with nogil:
        for i in range(cells.shape[0]):
            first, count = starts[labels[i]], starts[labels[i] + 1] - starts[labels[i]]
            if count:
                responsibilities(logs, &log_weights[0], &cells[i, 0], first, count, &shares[0])
                kernels().scatter_add(&counts[0, 0, first], &cells[i, 0], logs.shape[0],
                                      logs.shape[1] * logs.shape[2], logs.shape[2], count,
                                      &shares[0])
    return np.asarray(counts)


def class_posteriors(const float[:, :, ::1] logs, const float[::1] log_weights,
                     const int32_t[::1] owner, int classes, const uint8_t[:, ::1] cells):
    """Give each row's probability of each class. The weights include the class priors."""
    cdef double[:, ::1] out = np.zeros((cells.shape[0], classes))
    cdef float[::1] shares = np.zeros(logs.shape[2] + LANES, np.float32)
    cdef Py_ssize_t i
    cdef int c
    cdef double total
    with nogil:
        for i in range(cells.shape[0]):
            responsibilities(logs, &log_weights[0], &cells[i, 0], 0, owner.shape[0], &shares[0])
            total = 0  # the shares add up to 1 only in float32
            for c in range(owner.shape[0]):
                out[i, owner[c]] += shares[c]
                total += shares[c]
            for c in range(classes):
                out[i, c] /= total
    return np.asarray(out)


cdef inline float shift_into(float report, float low, float high, float deviation, float reach,
                             float where) noexcept nogil:
    """The noise that puts the original in a bin: none if the report is there, or is out of reach.

    A bin that is wide beside the noise is entered by no more than one deviation.
    """
    cdef float depth = where * min(high - low, deviation)
    cdef float noise = report - (low + depth) if report <= low else report - (high - depth)
    return noise if not low < report <= high and fabsf(noise) <= reach else 0


def draw(mixture, X, const float[:, ::1] values, const uint8_t[:, ::1] cells,
         const int32_t[::1] labels, const uint8_t[::1] wanted, uint64_t seed, int64_t position,
         double[:, ::1] out):
    """Write a draw of each wanted row's original, with random bits tied to the row's position."""
    cdef Projection projection = mixture.grid.layout.projection
    cdef const float[:, :, ::1] logs = mixture.log_reports
    cdef const float[:, :, ::1] shares = mixture.by_component  # [component][column][bin]
    cdef const float[:, :, ::1] channel = mixture.grid.channel  # [column][cell][bin]
    cdef const float[:, ::1] limits = mixture.grid.limits  # [value][bin + 1]
    cdef const float[::1] deviation = mixture.grid.deviation, log_weights = mixture.log_weights
    cdef const int32_t[::1] starts = mixture.starts
    cdef float reach = mixture.grid.layout.law.reach
    cdef float[::1] belongs = np.zeros(logs.shape[2] + LANES, np.float32)
    cdef float[::1] noise = np.zeros(values.shape[1], np.float32)
    cdef Tiles rows = Tiles(X)
    cdef int j, b, c, first, count, listed, n = limits.shape[0], bins = channel.shape[2]
    cdef Py_ssize_t i, start = 0
    cdef uint64_t key, bits
    cdef double* code
    cdef Tile tile
    with nogil:
        while start < rows.count:
            tile = rows.tile(start)
            for i in range(start, start + tile.count):
                first, count = starts[labels[i]], starts[labels[i] + 1] - starts[labels[i]]
                if not wanted[i] or not count:
                    continue
                key = mix(~seed, position + i)
                responsibilities(logs, &log_weights[0], &cells[i, 0], first, count, &belongs[0])
                c = first + pick(&belongs[0], count, uniform(key))
                for j in range(n):
                    noise[j] = 0
                    if deviation[j] > 0 and not isnan(values[i, j]):
                        bits = mix(key, j)
                        b = min(bins - 2, kernels().pick_product(
                            &shares[c, j, 0], &channel[j, cells[i, j], 0], bins, uniform(bits)))
                        noise[j] = shift_into(values[i, j], limits[j, b], limits[j, b + 1],
                                              deviation[j], reach * deviation[j],
                                              (bits & 0xFFFF) * <float>(1.0 / 0x10000))
                write(projection, &tile, i - start, &noise[0], &out[i, 0])
                for j in range(projection.categorical.shape[0]):
                    code, bits = &out[i, projection.categorical[j]], mix(key, n + j)
                    if projection.keep[j] == 1 or isnan(code[0]):
                        continue
                    listed = projection.offsets[j + 1] - projection.offsets[j] - 1
                    b = kernels().pick_product(&shares[c, n + j, 0],
                                               &channel[n + j, cells[i, n + j], 0], bins,
                                               uniform(bits))
                    if b < min(listed, bins - 2):
                        code[0] = b
                    elif b == bins - 2 < listed and code[0] < b:  # one of the later categories
                        code[0] = b + (bits & 0xFFFFFFFFU) % (listed - b)
            start += tile.count


def expected(mixture, X, const uint8_t[:, ::1] cells, const double[:, ::1] class_shares):
    """Give each row's expected original, averaged over the classes by the given shares."""
    cdef Projection projection = mixture.grid.layout.projection
    cdef const float[:, :, ::1] logs = mixture.log_reports, shifts = mixture.mean_noise
    cdef const float[::1] log_weights = mixture.log_weights
    cdef const int32_t[::1] starts = mixture.starts
    cdef float[::1] belongs = np.zeros(logs.shape[2] + LANES, np.float32)
    cdef float[::1] noise = np.zeros(mixture.grid.layout.width, np.float32)
    cdef Tiles rows = Tiles(X)
    cdef double[:, ::1] out = np.empty((rows.count, rows.width))
    cdef int j, c, label, first, count
    cdef Py_ssize_t i, start = 0
    cdef float share
    cdef Tile tile
    with nogil:
        while start < rows.count:
            tile = rows.tile(start)
            for i in range(start, start + tile.count):
                noise[:] = 0
                for label in range(class_shares.shape[1]):
                    first, count = starts[label], starts[label + 1] - starts[label]
                    if class_shares[i, label] < 1e-3 or not count:
                        continue
                    responsibilities(logs, &log_weights[0], &cells[i, 0], first, count, &belongs[0])
                    for c in range(count):
                        share = belongs[c] * class_shares[i, label]
                        for j in range(shifts.shape[0] if share > 1e-3 else 0):
                            noise[j] += share * shifts[j, cells[i, j], first + c]
                write(projection, &tile, i - start, &noise[0], &out[i, 0])
            start += tile.count
    return np.asarray(out)
