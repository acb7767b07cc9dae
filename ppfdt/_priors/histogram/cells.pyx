"""Find each value's cell or bin: the number of edges below it, or a category's code."""

cimport cython
from libc.stdint cimport int32_t

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._kernels.simd cimport CELLS, kernels
from ppfdt._priors.evaluator cimport copy_rows, new_block

import numpy as np

# The sorted edges' indices in the order of a binary search: node k has children 2k and 2k + 1.
HEAP = np.concatenate([[0], *[np.arange(half - 1, CELLS - 1, 2 * half)
                              for half in (32, 16, 8, 4, 2, 1)]])


@cython.final
cdef class Locator:
    """Discretises the rows of a `Sample` by edges[value][edge], of which there are under CELLS."""

    def __init__(self, Projection projection, edges, int missing):
        ordered = np.full((len(edges), CELLS), np.inf)
        ordered[:, :edges.shape[1]] = edges
        self.projection = projection
        self.missing = missing
        self.heaps = for_vectors(ordered[:, HEAP])

    cdef void locate(self, const Block* block, uint8_t* cells) noexcept nogil:
        """Write each value's index as cells[column][pitch]."""
        cdef Py_ssize_t i, j, values = self.projection.n_values, coded = self.projection.n_coded
        cdef int32_t slot, first, last
        cdef uint8_t* column
        if values:
            kernels().locate(&self.heaps[0, 0], block.columns, values, block.count, block.pitch,
                             self.missing, cells)
        for j in range(coded):
            first = self.projection.offsets[j]
            last = self.projection.offsets[j + 1] - 1
            column = cells + (values + j) * block.pitch
            for i in range(block.count):
                slot = block.categories[i * coded + j]
                column[i] = self.missing if slot == last else min(slot - first, self.missing - 1)

    def __call__(self, sample):
        """Give each value's index, as uint8 [row][column]."""
        cdef const float[:, ::1] values = sample.values
        cdef const int32_t[:, ::1] categories = sample.categories
        cdef Py_ssize_t i, j, start = 0, n = values.shape[0]
        cdef uint8_t[:, ::1] out = np.empty((n, self.projection.features), np.uint8)
        cdef Scratch memory = Scratch()
        cdef Block block = new_block(memory, self.projection, n)
        cdef uint8_t* cells = <uint8_t*>memory.take(out.shape[1] * block.pitch // 4)
        with nogil:
            while start < n:
                copy_rows(&block, self.projection.n_coded, &values[start, 0],
                          &categories[start, 0], n - start)
                self.locate(&block, cells)
                for j in range(out.shape[1]):
                    for i in range(block.count):
                        out[start + i, j] = cells[j * block.pitch + i]
                start += block.count
        return out.base
