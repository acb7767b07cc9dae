"""The mixture's density of original rows."""

from libc.stdint cimport int32_t, uint8_t

from ppfdt._priors.evaluator cimport Block
from ppfdt._priors.gaussian.lanes cimport Gaussians

import numpy as np


cdef class OriginalDensity(Gaussians):
    """Its answer for a row with a gap means little."""

    cdef const double[:, :, :, ::1] exact_triangles
    cdef const double[:, :, ::1] shifts
    cdef const uint8_t[::1] used
    cdef float far  # squared distance, at which float32 begins to blur the differences

    def __init__(self, projection, starts, means, used, originals):
        triangles, shifts, log_scales, log_categories = originals
        self.exact_triangles, self.shifts, self.used = triangles, shifts, used.view(np.uint8)
        seen = triangles * used.reshape(shifts.shape[1:])[:, None]
        offsets = np.einsum("cbij,cbj->cbi", seen, means.reshape(shifts.shape)) - shifts
        Gaussians.__init__(self, projection, starts, means, seen, offsets, log_scales,
                           log_categories)
        self.far = 200 + 4 * self.projection.n_values

    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil:
        return self.lanes_size(pitch) + 2 * (self.components + self.width)

    cdef void find_logs(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        cdef Py_ssize_t i
        self.some_logs(block, 0, self.components, scratch, logs)
        for i in range(block.count):
            if not scratch[i] < self.far:
                self.exact_logs(block.values + i * self.width,
                                block.categories + i * self.projection.n_coded,
                                <double*>(scratch + self.lanes_size(block.pitch)), logs + i,
                                block.pitch)

    cdef void exact_logs(self, const float* row, const int32_t* categories, double* scratch,
                         float* logs, Py_ssize_t pitch) noexcept nogil:
        """Work in float64, and give the logs beside the largest."""
        cdef double* values = scratch + self.components
        cdef double whitened, total, top = -1e300
        cdef const double* own
        cdef Py_ssize_t c, i, j, first
        for j in range(self.projection.n_values):
            values[j] = row[j] if self.used[j] and row[j] == row[j] else 0
        for c in range(self.components):
            total = self.log_scales[c]
            for j in range(self.projection.n_coded):
                total += self.log_categories[categories[j], c]
            for i in range(self.projection.n_values):
                first = i - i % self.size
                own = &self.exact_triangles[c, i // self.size, i - first, 0]
                whitened = -self.shifts[c, i // self.size, i - first]
                for j in range(first, i + 1):
                    whitened += own[j - first] * values[j]
                total -= whitened * whitened / 2
            scratch[c], top = total, max(top, total)
        for c in range(self.components):
            logs[c * pitch] = max(scratch[c] - top, -1e30)
