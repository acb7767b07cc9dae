"""The Gaussian mixture's density of original rows."""

from libc.stdint cimport int32_t, uint8_t

from ppfdt._priors.evaluator cimport Block
from ppfdt._priors.gaussian.lanes cimport Gaussians

import numpy as np


cdef class OriginalDensity(Gaussians):
    """Evaluates `OriginalGaussians` in float32, and again in float64 for rows that lie far out.

    Missing values are not integrated out, so its answer for an incomplete row means little.
    """

    cdef const double[:, :, :, ::1] exact_triangles  # [component][block][value][value]
    cdef const double[:, :, ::1] shifts  # [component][block][value]
    cdef const uint8_t[::1] used  # [value]
    cdef float far  # squared distance, at which float32 begins to blur the differences

    def __init__(self, projection, starts, means, used, originals):
        triangles, shifts, log_scales, log_categories = originals
        self.exact_triangles = triangles
        self.shifts = shifts
        self.used = used.view(np.uint8)
        # triangle @ row - shift = triangle @ (row - mean) + offset, which float32 rounds less.
        masked = triangles * used.reshape(shifts.shape[1:])[:, None]
        offsets = np.einsum("cbij,cbj->cbi", masked, means.reshape(shifts.shape)) - shifts
        Gaussians.__init__(self, projection, starts, means, masked, offsets, log_scales,
                           log_categories)
        self.far = 200 + 4 * self.projection.n_values

    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil:
        return self.lanes_size(pitch) + 2 * (self.components + self.width)

    cdef void log_joint(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        cdef Py_ssize_t i
        self.range_log_joint(block, 0, self.components, scratch, logs)
        for i in range(block.count):
            if not scratch[i] < self.far:
                self.exact_logs(block.values + i * self.width,
                                block.categories + i * self.projection.n_coded,
                                <double*>(scratch + self.lanes_size(block.pitch)), logs + i,
                                block.pitch)

    cdef void exact_logs(self, const float* row, const int32_t* categories, double* scratch,
                         float* logs, Py_ssize_t pitch) noexcept nogil:
        """Write one row's log densities, less the largest, after working in float64."""
        cdef double* values = scratch + self.components
        cdef double whitened, total, top = -1e300
        cdef const double* triangle_row
        cdef Py_ssize_t c, i, j, first
        for j in range(self.projection.n_values):
            values[j] = row[j] if self.used[j] and row[j] == row[j] else 0
        for c in range(self.components):
            total = self.log_scales[c]
            for j in range(self.projection.n_coded):
                total += self.log_categories[categories[j], c]
            for i in range(self.projection.n_values):
                first = i - i % self.size
                triangle_row = &self.exact_triangles[c, i // self.size, i - first, 0]
                whitened = -self.shifts[c, i // self.size, i - first]
                for j in range(first, i + 1):
                    whitened += triangle_row[j - first] * values[j]
                total -= whitened * whitened / 2
            scratch[c] = total
            top = max(top, total)
        for c in range(self.components):
            logs[c * pitch] = max(scratch[c] - top, -1e30)
