"""Gaussian log densities of a block of rows, with the rows in the vectors' lanes."""

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.simd cimport WIDEST, kernels

from functools import cache

import numpy as np


@cache
def packing(size):
    """For each three rows of a triangle: their offsets, and then their columns in turn."""
    groups = [(np.arange(i, i + 3), np.append(size + 2, np.arange(i + 3)))
              for i in range(0, size, 3)]
    return np.concatenate([(rows * (size + 3) + own[:, None]).ravel() for rows, own in groups])


def packed(triangles, offsets):
    components, blocks, size = triangles.shape[:3]
    wider = np.zeros((components, blocks, size + 2, size + 3), np.float32)
    wider[..., :size, :size], wider[..., :size, size + 2] = triangles, offsets
    return wider.reshape(components, blocks, (size + 2) * (size + 3)).take(packing(size), axis=2)


cdef class Gaussians(Evaluator):
    """log density = log_scale - |triangles @ (row - mean) + offsets|^2 / 2 + categories."""

    def __init__(self, projection, starts, means, triangles, offsets, log_scales, log_categories):
        Evaluator.__init__(self, projection, starts)
        self.blocks, self.size = triangles.shape[1:3]
        self.width, self.means = self.blocks * self.size, means
        self.triangles = packed(triangles, offsets)
        self.log_scales = np.asarray(log_scales, np.float32)
        self.log_categories = for_vectors(log_categories.T)
        if self.components:
            self.table = GaussianTable(
                &self.triangles[0, 0, 0], &self.means[0, 0], &self.log_scales[0], NULL, NULL, NULL,
                self.projection.n_values, self.blocks, self.size, self.triangles.shape[2], 0)

    cdef Py_ssize_t lanes_size(self, int pitch) noexcept nogil:
        return pitch + 4 * WIDEST * (self.size + 2) if pitch else 0

    cdef void some_logs(self, const Block* block, int first, int count, float* scratch,
                        float* logs) noexcept nogil:
        """A gap counts as the mean. The scratch begins with each row's least squared distance."""
        kernels().gaussian_logs(&self.table, first, count, block.columns, block.count, block.pitch,
                                scratch + block.pitch, logs, scratch)
        if self.projection.n_coded and count:
            kernels().add_category_logs(&self.log_categories[0, first],
                                        self.log_categories.shape[1], block.categories,
                                        self.projection.n_coded, block.count, count, block.pitch,
                                        logs)
