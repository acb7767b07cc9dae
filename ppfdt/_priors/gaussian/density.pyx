"""The mixture's density of reports, which may have gaps."""

from libc.math cimport fabsf, isnan, logf, sqrtf

from ppfdt._kernels.random cimport mix
from ppfdt._kernels.simd cimport kernels, widened
from ppfdt._priors.evaluator cimport Block

from statistics import NormalDist

import numpy as np

cdef enum:
    LEVELS = 1024

cdef float NORMALS[LEVELS]
quantiles = np.array(list(map(NormalDist().inv_cdf, (np.arange(LEVELS) + 0.5) / LEVELS)))
NORMALS[:] = quantiles / quantiles.std()


cdef void normals(uint64_t key, float* out, int n) noexcept nogil:
    """Write n standard normals, rounded up to six, each one of LEVELS quantiles."""
    cdef int group, i
    cdef uint64_t bits
    for group in range((n + 5) // 6):
        bits = mix(key, group)
        for i in range(6):
            out[6 * group + i] = NORMALS[(bits >> (10 * i)) & (LEVELS - 1)]


cdef inline float tail_correction(Density density, int component, const float* row) noexcept nogil:
    cdef int j, last = density.tails.shape[1] - 1
    cdef float level, total = 0
    for j in range(density.width):
        level = fabsf(row[j] - density.means[component, j]) * density.steps[component, j]
        if not isnan(level):
            total += density.tails[density.shapes[component, j], <int>min(level, <float>last)]
    return total


cdef inline void subtract_mean(Density density, const Workspace* work, int component,
                               const float* row, bint has_gaps, float* out) noexcept nogil:
    cdef const float* mean = &density.means[component, 0]
    cdef const int32_t* missing
    cdef int j, block
    for j in range(density.width):
        out[j] = row[j] - mean[j]
    for block in range(density.blocks if has_gaps else 0):
        missing = work.missing + block * (work.stride + 1)
        for j in range(missing[0]):
            out[block * density.size + missing[1 + j]] = 0


cdef float condition(Density density, const Workspace* work, int component, float* residual,
                     bint fill, uint64_t key) noexcept nogil:
    """Give what the gaps add to -2 log density, so that the total is the marginal's.

    With `fill`, the total is of the residual with its gaps filled: by a draw if there is a key,
    and otherwise by their conditional mean.
    """
    cdef int a, b, block, gaps
    cdef const int32_t* missing
    cdef const float* row
    cdef float value, change = 0
    for block in range(density.blocks):
        missing = work.missing + block * (work.stride + 1)
        gaps, missing = missing[0], missing + 1
        if gaps:
            change += kernels().eliminate(&density.precisions[component, block, 0, 0], density.size,
                                          residual, missing, gaps, work.system, work.stride)
        if key:
            normals(mix(key, block), work.solution, gaps)
        for a in reversed(range(gaps)):
            row = work.system + a * work.stride
            if not fill:
                change -= row[gaps] * row[gaps] * row[a]
                continue
            value = row[gaps]
            for b in reversed(range(a + 1, gaps)):
                value += row[b] * work.solution[b]
            value *= -row[a]
            if key:
                value += work.solution[a] * sqrtf(row[a])
                change -= work.solution[a] * work.solution[a]
            residual[missing[a]] = work.solution[a] = value
        residual += density.size
    return change


cdef class Density(Gaussians):
    """A read-only view of a mixture's arrays, which the caller has checked."""

    def __init__(self, projection, starts, tails, reports):
        means, whiteners, log_scales, log_categories, self.shapes, self.steps = reports
        self.whiteners, self.tails = whiteners, tails
        self.precisions = whiteners @ whiteners.mT
        # A triangle gives the same distances as a whitener, for half the work.
        triangles = np.flip(np.linalg.qr(np.flip(whiteners.mT, 3), mode="r"), (2, 3))
        Gaussians.__init__(self, projection, starts, means, triangles, 0, log_scales,
                           log_categories)
        if self.components and len(tails):
            self.table.tails, self.table.tail_size = &self.tails[0, 0], self.tails.shape[1]
            self.table.shapes, self.table.steps = &self.shapes[0, 0], &self.steps[0, 0]

    cdef Workspace workspace(self, float* scratch) noexcept nogil:
        cdef Workspace work
        work.stride = widened(self.size + 6)
        work.residuals, work.whitened = scratch, scratch + self.most * self.width
        work.shares = work.whitened + self.most * self.width
        work.system = work.shares + widened(self.most)
        work.solution = work.system + self.size * work.stride
        work.missing = <int32_t*>work.solution + work.stride
        work.rest = <float*>work.missing + widened(self.blocks * (work.stride + 1))
        return work

    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil:
        """A workspace, whose `rest` serves a block or else two rows."""
        cdef Py_ssize_t stride = widened(self.size + 6)
        return (2 * self.most * self.width + widened(self.most) + (self.size + 1) * stride
                + widened(self.blocks * (stride + 1))
                + max(self.lanes_size(pitch), 2 * self.width + 6))

    cdef bint find_gaps(self, const Workspace* work, const float* row) noexcept nogil:
        cdef int32_t* missing
        cdef int block, j, gaps
        if not kernels().non_finite32(row, self.width):
            return False
        for block in range(self.blocks):
            missing, gaps = work.missing + block * (work.stride + 1), 0
            for j in range(self.size):
                missing[1 + gaps] = j
                gaps += row[block * self.size + j] != row[block * self.size + j]
            missing[0] = gaps
        return True

    cdef void find_logs(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        cdef Workspace work = self.workspace(scratch)
        cdef const float* row
        cdef Py_ssize_t i, c
        self.some_logs(block, 0, self.components, work.rest, logs)
        if not kernels().non_finite32(block.values, block.count * self.width):
            return
        for i in range(block.count):
            row = block.values + i * self.width
            for c in range(self.components if self.find_gaps(&work, row) else 0):
                subtract_mean(self, &work, c, row, True, work.residuals)
                logs[c * block.pitch + i] -= condition(self, &work, c, work.residuals, False, 0) / 2

    cdef float whiten(self, const Workspace* work, int component, int slot, const float* row,
                      bint has_gaps, uint64_t key) noexcept nogil:
        """Fill one slot of `residuals` and `whitened`, and give -2 log density but for a constant.
        """
        cdef float* residual = work.residuals + slot * self.width
        subtract_mean(self, work, component, row, has_gaps, residual)
        cdef float change = condition(self, work, component, residual, True, key) if has_gaps else 0
        return change + kernels().transform(&self.whiteners[component, 0, 0, 0], residual,
                                            work.whitened + slot * self.width, self.blocks,
                                            self.size)

    cdef float evaluate(self, const Workspace* work, int label, const float* row,
                        const int32_t* categories, uint64_t key) noexcept nogil:
        """Fill the workspace for a class that has components, and give the row's log density."""
        cdef int j, k, first = self.starts[label], count = self.starts[label + 1] - first
        cdef bint has_gaps = self.find_gaps(work, row)
        cdef float total, largest = 0
        for k in range(count):
            total = self.whiten(work, first + k, k, row, has_gaps, key)
            total = self.log_scales[first + k] - total / 2
            if self.tails.shape[0]:
                total += tail_correction(self, first + k, row)
            for j in range(self.projection.n_coded):
                total += self.log_categories[categories[j], first + k]
            work.shares[k] = total
        if count == 1:
            work.shares[0] = 1
            return total
        total = kernels().softmax(work.shares, count)
        for k in range(count):
            largest = max(largest, work.shares[k])
        return total - logf(largest)
