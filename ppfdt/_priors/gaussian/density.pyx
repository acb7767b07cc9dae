"""Evaluate class-conditional mixtures on rows: the E step, and class posteriors."""

from libc.math cimport INFINITY, exp, fabsf, isnan, log, logf, sqrt, sqrtf

from ppfdt._kernels.random cimport mix
from ppfdt._kernels.simd cimport Kernels, kernels, padded

from statistics import NormalDist

import numpy as np

cdef enum:
    LEVELS = 1024

cdef float NORMALS[LEVELS]
quantiles = np.array(list(map(NormalDist().inv_cdf, (np.arange(LEVELS) + 0.5) / LEVELS)))
NORMALS[:] = quantiles / quantiles.std()

cdef float NEGLIGIBLE = 1e-3  # a share of a row that is not worth adding to a component


cdef void normals(uint64_t key, float* out, int n) noexcept nogil:
    """Write n standard normals, rounded up to six, each one of LEVELS quantiles."""
    cdef int group, i
    cdef uint64_t bits
    for group in range((n + 5) // 6):
        bits = mix(key, group)
        for i in range(6):
            out[6 * group + i] = NORMALS[(bits >> (10 * i)) & (LEVELS - 1)]


cdef class Density:
    """A read-only view of a mixture's arrays, which the caller has checked."""

    def __init__(self, int categoricals, tails, starts, means, whiteners, log_scales,
                 log_categories, shapes, steps):
        self.starts, self.means, self.whiteners = starts, means, whiteners
        self.log_scales, self.log_categories = log_scales, log_categories
        self.tails, self.shapes, self.steps = tails, shapes, steps
        self.classes, self.categoricals = len(starts) - 1, categoricals
        self.blocks, self.size = whiteners.shape[1:3]
        self.width, self.most = self.blocks * self.size, max(1, np.diff(starts).max())


cdef class Workspace:
    def __init__(self, Density density):
        self.residuals = np.zeros((density.most, density.width), np.float32)
        self.whitened = np.zeros((density.most, density.width), np.float32)
        self.shares = np.zeros(padded(density.most), np.float32)
        self.factor = np.zeros((density.size, density.size))
        self.solution = np.zeros(density.size)
        self.missing = np.zeros(density.size, np.int32)


cdef double fill_block(Workspace work, const float* whitener, int size, int gaps, float* residual,
                       float* whitened, uint64_t key) noexcept nogil:
    """Fill one block's missing values by their conditional mean or, given a key, by a draw.

    Returns what that adds to -2 log density, so that the total is the marginal's.
    """
    cdef int a, b, i
    cdef double value, change = 0
    cdef float noise[6]
    cdef const float* direction
    for a in range(gaps):
        direction = whitener + work.missing[a] * size
        for b in range(a + 1):
            value = 0
            for i in range(size):
                value += <double>direction[i] * whitener[work.missing[b] * size + i]
            for i in range(b):
                value -= work.factor[a, i] * work.factor[b, i]
            work.factor[a, b] = value / work.factor[b, b] if b < a else sqrt(max(value, 1e-12))
        value = 0
        for i in range(size):
            value -= <double>direction[i] * whitened[i]
        for i in range(a):
            value -= work.factor[a, i] * work.solution[i]
        work.solution[a] = value / work.factor[a, a]
        change += 2 * log(work.factor[a, a]) - work.solution[a] * work.solution[a]
    for a in reversed(range(gaps)):
        value = work.solution[a]
        if key:
            normals(mix(key, a), noise, 1)
            value += noise[0]
        for b in range(a + 1, gaps):
            value -= work.factor[b, a] * work.solution[b]
        work.solution[a] = value / work.factor[a, a]
        residual[work.missing[a]] = work.solution[a]
        for i in range(size):
            whitened[i] += work.solution[a] * whitener[work.missing[a] * size + i]
    return change


cdef float whiten_with_gaps(Density density, Workspace work, int component, const float* row,
                            float* residual, float* whitened, uint64_t key) noexcept nogil:
    cdef int block, j, gaps, first, size = density.size
    cdef const float* whitener
    cdef double distance = 0
    for block in range(density.blocks):
        first, gaps = block * size, 0
        for j in range(size):
            if isnan(row[first + j]):
                residual[first + j], work.missing[gaps] = 0, j
                gaps += 1
        whitener = &density.whiteners[component, block, 0, 0]
        distance += kernels().transform(whitener, residual + first, whitened + first, 1, size)
        distance += fill_block(work, whitener, size, gaps, residual + first, whitened + first,
                               mix(key, block) if key else 0)
    return distance


cdef inline float tail_correction(Density density, int component, const float* row) noexcept nogil:
    cdef int j, last = density.tails.shape[1] - 1
    cdef float level, total = 0
    for j in range(density.width):
        level = fabsf(row[j] - density.means[component, j]) * density.steps[component, j]
        if not isnan(level):
            total += density.tails[density.shapes[component, j], <int>min(level, <float>last)]
    return total


cdef float evaluate(Density density, Workspace work, int label, const float* row,
                    const int32_t* categories, bint complete, uint64_t key) noexcept nogil:
    """Fill the workspace for one class's components, and return the best one's log density."""
    cdef const Kernels* simd = kernels()
    cdef int j, k, first = density.starts[label], count = density.starts[label + 1] - first
    cdef int width = density.width
    cdef float* residual
    cdef const float* mean
    cdef float distance
    if count == 0:
        return -INFINITY
    for k in range(count):
        residual, mean = &work.residuals[k, 0], &density.means[first + k, 0]
        for j in range(width):
            residual[j] = row[j] - mean[j]
        if complete:
            distance = simd.transform(&density.whiteners[first + k, 0, 0, 0], residual,
                                      &work.whitened[k, 0], density.blocks, density.size)
        else:
            distance = whiten_with_gaps(density, work, first + k, row, residual,
                                        &work.whitened[k, 0], key)
        if density.tails.shape[0]:
            distance -= 2 * tail_correction(density, first + k, row)
        work.shares[k] = density.log_scales[first + k] - distance / 2
        for j in range(density.categoricals):
            work.shares[k] += density.log_categories[first + k, categories[j]]
    if count > 1:
        return simd.softmax(&work.shares[0], count)
    distance, work.shares[0] = work.shares[0], 1
    return distance


cdef inline float log_density(Density density, Workspace work, int label,
                              float best) noexcept nogil:
    """Turn the best component's log density into the whole class's."""
    cdef int k, count = density.starts[label + 1] - density.starts[label]
    cdef float largest = 0
    if count < 2:
        return best
    for k in range(count):
        largest = max(largest, work.shares[k])
    return best - logf(largest)


def expect(Density density, int label, const float[:, ::1] rows, const int32_t[:, ::1] categories,
           const Py_ssize_t[::1] chosen, uint64_t key, double[::1] weights, double[:, ::1] sums,
           double[:, :, :, ::1] squares, double[:, ::1] category_counts):
    """Add the chosen rows of one class to its components' sums, taken about their means.

    Returns the log likelihood of those rows.
    """
    cdef Workspace work = Workspace(density)
    cdef int first = density.starts[label], count = density.starts[label + 1] - first
    cdef int j, k, width = density.width, room = max(1, min(128, 16384 // width))
    cdef float[:, :, ::1] waiting = np.empty((count, room, width), np.float32)
    cdef float[:, ::1] partial_sums = np.zeros((count, width), np.float32)
    cdef int32_t[::1] waited = np.zeros(count, np.int32)
    cdef Py_ssize_t i
    cdef const float* row
    cdef const float* residual
    cdef const int32_t* codes = NULL
    cdef float* out
    cdef float* partial
    cdef float share, root
    cdef double likelihood = 0
    with nogil:
        for i in range(chosen.shape[0] + 1):
            if i < chosen.shape[0]:
                row, codes = &rows[chosen[i], 0], &categories[chosen[i], 0]
                share = evaluate(density, work, label, row, codes,
                                 not kernels().non_finite32(row, width), mix(key, chosen[i]) | 1)
                likelihood += log_density(density, work, label, share)
            for k in range(count):
                share, partial = work.shares[k], &partial_sums[k, 0]
                if i < chosen.shape[0] and share > NEGLIGIBLE:
                    root, residual = sqrtf(share), &work.residuals[k, 0]
                    out = &waiting[k, waited[k], 0]
                    for j in range(width):
                        out[j] = root * residual[j]
                    for j in range(width):
                        partial[j] += root * out[j]
                    for j in range(density.categoricals):
                        category_counts[first + k, codes[j]] += share
                    weights[first + k] += share
                    waited[k] += 1
                if waited[k] == room or i == chosen.shape[0]:
                    kernels().add_gram(&waiting[k, 0, 0], waited[k], density.blocks, density.size,
                                       &squares[first + k, 0, 0, 0])
                    for j in range(width):
                        sums[first + k, j] += partial[j]
                        partial[j] = 0
                    waited[k] = 0
    return likelihood


def class_posteriors(Density density, const float[:, ::1] rows, const int32_t[:, ::1] categories,
                     const double[::1] log_priors):
    """Give each row's probability of each class."""
    cdef Workspace work = Workspace(density)
    cdef double[:, ::1] out = np.empty((rows.shape[0], density.classes))
    cdef Py_ssize_t i
    cdef int k
    cdef bint complete
    cdef double top, total
    with nogil:
        for i in range(rows.shape[0]):
            complete, top, total = not kernels().non_finite32(&rows[i, 0], density.width), -1e300, 0
            for k in range(density.classes):
                out[i, k] = log_priors[k] + log_density(density, work, k, evaluate(
                    density, work, k, &rows[i, 0], &categories[i, 0], complete, 0))
                top = max(top, out[i, k])
            for k in range(density.classes):
                out[i, k] = exp(out[i, k] - top if out[i, k] - top > -30 else -30)
                total += out[i, k]
            for k in range(density.classes):
                out[i, k] /= total
    return np.asarray(out)
