"""The mixture's class posterior for original rows."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, uint8_t

from ppfdt._kernels.simd cimport ROWS_ABREAST, Kernels, kernels, padded

import numpy as np


def original_posteriors(mixture, const float[:, ::1] values, const int32_t[:, ::1] categories,
                        const double[::1] log_priors):
    cdef double[:, ::1] out = np.zeros((values.shape[0], log_priors.shape[0]))
    cdef const Kernels* simd = kernels()
    cdef const int32_t[::1] owner = mixture.owner
    cdef const uint8_t[::1] used = mixture.used.view(np.uint8)
    cdef const double[:, :, :, ::1] triangles = mixture.originals.triangles
    cdef const double[:, :, ::1] shifts = mixture.originals.shifts
    cdef const double[::1] log_scales = mixture.originals.log_scales
    cdef const double[:, ::1] log_categories = mixture.originals.log_categories
    cdef int categoricals = len(mixture.layout.keep), components = owner.shape[0]
    cdef int size = triangles.shape[2], n = mixture.layout.values, c, i, j, count, block
    cdef double[:, ::1] columns = np.zeros((values.shape[1], ROWS_ABREAST))
    cdef double[:, ::1] distances = np.zeros((components, ROWS_ABREAST))
    cdef float[:, ::1] shares = np.zeros((ROWS_ABREAST, padded(components)), np.float32)
    cdef double tops[ROWS_ABREAST]
    cdef double* logs
    cdef Py_ssize_t first = 0
    cdef double prior, total
    with nogil:
        while first < values.shape[0]:
            count = min(<Py_ssize_t>ROWS_ABREAST, values.shape[0] - first)
            for j in range(n):
                for i in range(count if used[j] else 0):
                    columns[j, i] = values[first + i, j]
            distances[:, :] = 0
            for c in range(components):
                for block in range(triangles.shape[1]):
                    simd.add_distances(&triangles[c, block, 0, 0], &shifts[c, block, 0],
                                       &columns[block * size, 0], size,
                                       min(size, n - block * size), &distances[c, 0])
            # Each pass runs over all the rows, so that none waits for the one before.
            for i in range(ROWS_ABREAST):
                tops[i] = -1e300
            for c in range(components):
                logs, prior = &distances[c, 0], log_priors[owner[c]] + log_scales[c]
                for i in range(ROWS_ABREAST):
                    logs[i] = prior - logs[i] / 2
                for j in range(categoricals):
                    for i in range(count):
                        logs[i] += log_categories[c, categories[first + i, j]]
                for i in range(ROWS_ABREAST):
                    tops[i] = max(tops[i], logs[i])
            for c in range(components):
                for i in range(count):
                    shares[i, c] = max(distances[c, i] - tops[i], -100.0)
            for i in range(count):
                simd.softmax(&shares[i, 0], components)
            for i in range(count):
                if isnan(distances[0, i]):  # the row has a gap
                    continue
                total = 0
                for c in range(components):
                    total += shares[i, c]
                total = 1 / total
                for c in range(components):
                    out[first + i, owner[c]] += shares[i, c] * total
            first += count
    return np.asarray(out)
