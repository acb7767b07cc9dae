"""Gaussian log densities of a block of rows, with the rows in the vectors' lanes."""

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.simd cimport WIDEST, kernels

from functools import cache

import numpy as np


@cache
def packing(size):
    """Give the order in which the kernel reads `packed`'s padded matrix, as flat indices.

    It takes three rows at a time: first their offsets, and then their columns up to the diagonal.
    """
    stride = size + 3
    offset_column = size + 2
    indices = []
    for first_row in range(0, size, 3):
        rows = np.arange(first_row, first_row + 3)
        columns = np.append(offset_column, np.arange(first_row + 3))
        indices.append((rows * stride + columns[:, None]).ravel())
    return np.concatenate(indices)


def packed(triangles, offsets):
    """Flatten lower triangles [component][block][value][value] and their rows' offsets."""
    components, blocks, size = triangles.shape[:3]
    padded = np.zeros((components, blocks, size + 2, size + 3), np.float32)
    padded[..., :size, :size] = triangles
    padded[..., :size, size + 2] = offsets
    flat = padded.reshape(components, blocks, (size + 2) * (size + 3))
    return flat.take(packing(size), axis=2)


cdef class Gaussians(Evaluator):
    """What the densities of reports and of originals share. For each component,

    log density = log_scale - |triangle @ (row - mean) + offsets|^2 / 2 + sum of log_categories.
    """

    def __init__(self, projection, starts, means, triangles, offsets, log_scales, log_categories):
        Evaluator.__init__(self, projection, starts)
        self.blocks, self.size = triangles.shape[1:3]
        self.width = self.blocks * self.size
        self.means = means
        self.triangles = packed(triangles, offsets)
        self.log_scales = np.asarray(log_scales, np.float32)
        self.log_categories = for_vectors(log_categories.T)
        if self.components:
            self.table = GaussianTable(
                &self.triangles[0, 0, 0], &self.means[0, 0], &self.log_scales[0], NULL, NULL, NULL,
                self.projection.n_values, self.blocks, self.size, self.triangles.shape[2], 0)

    cdef Py_ssize_t lanes_size(self, int pitch) noexcept nogil:
        """Give the floats of scratch that `range_log_joint` needs."""
        return pitch + 4 * WIDEST * (self.size + 2) if pitch else 0

    cdef void range_log_joint(self, const Block* block, int first, int count, float* scratch,
                              float* logs) noexcept nogil:
        """Write logs[component - first][pitch] for `count` components.

        A missing value counts as the component's mean. Afterwards scratch[row] is the row's least
        squared distance from any of them.
        """
        kernels().gaussian_logs(&self.table, first, count, block.columns, block.count, block.pitch,
                                scratch + block.pitch, logs, scratch)
        if self.projection.n_coded and count:
            kernels().add_category_logs(&self.log_categories[0, first],
                                        self.log_categories.shape[1], block.categories,
                                        self.projection.n_coded, block.count, count, block.pitch,
                                        logs)
