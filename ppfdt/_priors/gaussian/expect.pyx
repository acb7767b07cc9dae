"""The Gaussian mixture's E step."""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from ppfdt._kernels.random cimport mix
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._kernels.simd cimport kernels
from ppfdt._priors.evaluator cimport Block, new_block, transpose
from ppfdt._priors.gaussian.density cimport Density, Workspace

cdef float NEGLIGIBLE = 1e-3  # a share of a row that is not worth adding to a component


cdef class Sums:
    """Each component's sums about its mean. Its rows wait in float32, and are added together."""

    cdef Density density
    cdef double[::1] weights
    cdef double[:, ::1] sums, category_counts
    cdef double[:, :, :, ::1] squares
    cdef Scratch memory
    cdef int first, room  # the class's first component; rows that may wait for each
    cdef float* waiting  # [component of the class][row][value], times the root of its share
    cdef float* partial  # [component of the class][value]
    cdef float* no_mean
    cdef int32_t* waited

    def __init__(self, Density density, weights, sums, squares, category_counts):
        self.density, self.weights, self.sums, self.squares = density, weights, sums, squares
        self.category_counts, self.memory = category_counts, Scratch()
        self.room = max(1, min(128, 16384 // density.width))
        self.waiting = self.memory.take(<Py_ssize_t>density.most * self.room * density.width)
        self.partial = self.memory.take((density.most + 1) * density.width)
        self.no_mean = self.partial + density.most * density.width
        self.waited = <int32_t*>self.memory.take(density.most)

    cdef inline void add(self, int k, float share, const float* row, const float* mean,
                         const int32_t* codes) noexcept nogil:
        cdef Py_ssize_t j, width = self.density.width
        kernels().weigh_residual(row, mean, sqrtf(share), width,
                                 self.waiting + (k * self.room + self.waited[k]) * width,
                                 self.partial + k * width)
        for j in range(self.density.projection.n_coded):
            self.category_counts[self.first + k, codes[j]] += share
        self.weights[self.first + k] += share
        self.waited[k] += 1
        if self.waited[k] == self.room:
            self.flush(k)

    cdef void flush(self, int k) noexcept nogil:
        cdef Py_ssize_t j, width = self.density.width
        kernels().add_gram(self.waiting + k * self.room * width, self.waited[k],
                           self.density.blocks, self.density.size,
                           &self.squares[self.first + k, 0, 0, 0])
        for j in range(width):
            self.sums[self.first + k, j] += self.partial[k * width + j]
            self.partial[k * width + j] = 0
        self.waited[k] = 0

    cdef double add_block(self, Block* block, int count, float* scratch,
                          float* shares) noexcept nogil:
        cdef int32_t[2] ends = [0, count]
        cdef Py_ssize_t i, k, coded = self.density.projection.n_coded
        cdef double likelihood = 0
        transpose(block)
        self.density.some_logs(block, self.first, count, scratch, shares)
        kernels().class_logs(shares, ends, 1, block.count, block.pitch, scratch)
        kernels().to_shares(shares, 1, NULL, count, block.count, block.pitch)
        for i in range(block.count):
            likelihood += scratch[i]
        for k in range(count):
            for i in range(block.count):
                if shares[k * block.pitch + i] > NEGLIGIBLE:
                    self.add(k, shares[k * block.pitch + i], block.values + i * block.width,
                             &self.density.means[self.first + k, 0], block.categories + i * coded)
        block.count = 0
        return likelihood

    def expect(self, int label, const float[:, ::1] rows, const int32_t[:, ::1] categories,
               const Py_ssize_t[::1] chosen, uint64_t key):
        """Add the chosen rows of one class, and give their log likelihood."""
        cdef Density density = self.density
        cdef Scratch memory = Scratch()
        cdef Block block = new_block(memory, density.projection, chosen.shape[0])
        cdef Workspace work = density.workspace(memory.take(density.scratch_size(block.pitch)))
        cdef float* shares = memory.take(density.most * block.pitch)
        cdef Py_ssize_t i, k, width = density.width, coded = density.projection.n_coded
        cdef int count = density.starts[label + 1] - density.starts[label]
        cdef const float* row
        cdef const int32_t* codes
        cdef double likelihood = 0
        self.first = density.starts[label]
        with nogil:
            for i in range(chosen.shape[0] if count else 0):
                row, codes = &rows[chosen[i], 0], &categories[chosen[i], 0]
                if kernels().non_finite32(row, width):
                    likelihood += density.evaluate(&work, label, row, codes,
                                                   mix(key, chosen[i]) | 1)
                    for k in range(count):
                        if work.shares[k] > NEGLIGIBLE:
                            self.add(k, work.shares[k], work.residuals + k * width, self.no_mean,
                                     codes)
                    continue
                memcpy(block.values + block.count * width, row, width * sizeof(float))
                for k in range(coded):
                    block.categories[block.count * coded + k] = codes[k]
                block.count += 1
                if block.count == block.pitch:
                    likelihood += self.add_block(&block, count, work.rest, shares)
            if block.count:
                likelihood += self.add_block(&block, count, work.rest, shares)
            for k in range(count):
                self.flush(k)
        return likelihood
