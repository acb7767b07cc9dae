"""A quick M step for the inner iterations of EM. estimate.py has the full one.

For a component of n rows with the sample covariance S:

    weight     in proportion to n + 0.1
    covariance = (n S + pull * pooled covariance) / (n + pull) + floor
    categories = (n shares + category_pull * pooled shares) / (n + category_pull)

An E step needs only each covariance's Cholesky factor. While that is computed, each value's
variance given the values before it is kept at or above its noise's.
"""

from libc.math cimport log, rint, sqrt
from libc.stdint cimport int32_t

from ppfdt._kernels.cholesky cimport whiten
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._priors.gaussian.density cimport Density

import numpy as np


cdef class TrialDensity(Density):
    """A density of reports whose parameters `maximise` rewrites from the arrays of a `Moments`.

    `Density` declares its arrays constant, so they are written through casts.
    """

    # The arrays of the `Moments`, which the E step overwrites.
    cdef const double[::1] count
    cdef const double[:, :, ::1] mean
    cdef const double[:, :, :, ::1] covariance
    cdef const double[:, ::1] categories

    cdef const double[:, :, ::1] pooled_covariance  # [block][value][value]
    cdef const double[::1] pooled_categories  # [slot]
    cdef const double[:, ::1] noise, floor  # [block][value]: variances
    cdef double pull, category_pull  # rows' worth of the pool that each component is given
    cdef double tail_step
    cdef bint has_missing  # whether any value is missing. Only then are the precisions needed

    def __init__(self, layout, starts, moments, pool, pulls, tails, tail_step, has_missing):
        """`pool` is a covariance and the categories' shares. `pulls` are their worth in rows."""
        components = len(moments.count)
        matrices = np.zeros(moments.covariance.shape, np.float32)
        Density.__init__(self, layout.projection, starts,
                         np.zeros((components, layout.width), np.float32), matrices, matrices,
                         np.zeros(components), np.zeros((components, layout.n_categories)),
                         tails, np.zeros((components, layout.width), np.int32),
                         np.zeros((components, layout.width), np.float32))
        self.count = moments.count
        self.mean = moments.mean
        self.covariance = moments.covariance
        self.categories = moments.categories
        self.pooled_covariance, self.pooled_categories = pool
        self.pull, self.category_pull = pulls
        self.noise = layout.noise
        self.floor = layout.floor
        self.tail_step = tail_step
        self.has_missing = has_missing

    def maximise(self, int label):
        """Bring one class's components up to date. Threads may work on different classes."""
        cdef Scratch memory = Scratch()
        cdef double* scratch = <double*>memory.take(2 * self.size * (self.size + 2))
        cdef Py_ssize_t c, b, j
        cdef double log_scale, share, total = 0
        with nogil:
            for c in range(self.starts[label], self.starts[label + 1]):
                total += self.count[c] + 0.1
            for c in range(self.starts[label], self.starts[label + 1]):
                log_scale = log((self.count[c] + 0.1) / total)
                for b in range(self.blocks):
                    log_scale += self.maximise_block(c, b, scratch)
                (<float*>&self.log_scales[0])[c] = log_scale
                for j in range(self.categories.shape[1]):
                    share = (self.count[c] * self.categories[c, j]
                             + self.category_pull * self.pooled_categories[j])
                    share /= self.count[c] + self.category_pull
                    (<float*>&self.log_categories[j, 0])[c] = log(share + 1e-6)

    cdef double maximise_block(self, Py_ssize_t c, Py_ssize_t b, double* matrix) noexcept nogil:
        """Update block b of component c. Give -log det(its covariance) / 2."""
        cdef Py_ssize_t i, j, size = self.size, first = b * size
        cdef Py_ssize_t n = min(self.projection.n_values - first, size)
        cdef double* min_variance = matrix + size * size
        cdef double variance
        cdef double shrinkage = self.pull / (self.count[c] + self.pull)
        for i in range(n):
            for j in range(n):
                matrix[i * size + j] = ((1 - shrinkage) * self.covariance[c, b, i, j]
                                        + shrinkage * self.pooled_covariance[b, i, j])
            matrix[i * size + i] += self.floor[b, i]
            min_variance[i] = max(self.noise[b, i], self.floor[b, i])
            variance = max(matrix[i * size + i], min_variance[i])
            (<float*>&self.means[c, first])[i] = self.mean[c, b, i]
            (<float*>&self.steps[c, first])[i] = 1 / (sqrt(variance) * self.tail_step)
            (<int32_t*>&self.shapes[c, first])[i] = <int32_t>rint(
                self.noise[b, i] / variance * max(self.tails.shape[0] - 1, 0))
        cdef double log_determinant = whiten(matrix, n, size, min_variance, min_variance + size)
        pack(matrix, n, size, <float*>&self.triangles[c, b, 0])
        if self.has_missing:
            write_precision(matrix, n, size, <float*>&self.precisions[c, b, 0, 0])
        return log_determinant


cdef void pack(const double* triangle, int n, int size, float* out) noexcept nogil:
    """Lay a triangle out as `lanes.packed` does, with offsets of 0."""
    cdef int i, j, group
    for i in range(n):
        group = i // 3
        for j in range(i + 1):
            out[9 * group * (group + 1) // 2 + 3 * (group + 1 + j) + i % 3] = triangle[i * size + j]


cdef void write_precision(const double* triangle, int n, int size, float* out) noexcept nogil:
    """out = triangle.T @ triangle."""
    cdef int i, j, k
    cdef double total
    for i in range(n):
        for j in range(i + 1):
            total = 0
            for k in range(i, n):
                total += triangle[k * size + i] * triangle[k * size + j]
            out[i * size + j] = out[j * size + i] = total
