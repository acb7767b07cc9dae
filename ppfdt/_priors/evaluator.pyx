"""Bayes' rule for a mixture, on a block of rows at a time.

With l[c] = log p(c | class) + log p(row | c) for each component c, and a temperature T:

    log p(row | class) = logsumexp of l[c] over the class's components
    p(class | row)     = softmax(log p(row | class) / T + log p(class))
    E[noise | row]     = sum over c of p(class of c | row) p(c | row, class) E[noise | row, c]
"""

from libc.string cimport memcpy

from ppfdt._kernels.rows cimport TILE
from ppfdt._kernels.simd cimport kernels, widened

import numpy as np

cdef float UNLIKELY_CLASS = 1e-3  # a class less likely is left out of a row's expected noise
cdef Py_ssize_t BLOCK_VALUES = 1 << 16  # rows times features in a block, at most


cdef Block new_block(Scratch memory, Projection projection, Py_ssize_t rows,
                     Py_ssize_t limit=TILE) except *:
    """Make room for so many rows, up to a limit that is lower if they are wide."""
    cdef Py_ssize_t width = projection.width
    cdef Py_ssize_t max_rows = BLOCK_VALUES // projection.features
    cdef Py_ssize_t pitch = widened(max(min(rows, limit, max_rows), 1))
    cdef float* values = memory.take(pitch * (2 * width + projection.n_coded))
    cdef float* columns = values + pitch * width
    cdef int32_t* categories = <int32_t*>(columns + pitch * width)
    return Block(values, categories, columns, 0, pitch, width)


cdef void transpose(Block* block) noexcept nogil:
    """Fill the block's `columns` from its `values`."""
    kernels().to_columns(block.values, block.width, block.count, block.width, block.columns,
                         block.pitch)


cdef void copy_rows(Block* block, int coded, const float* values, const int32_t* categories,
                    Py_ssize_t n) noexcept nogil:
    """Take as many of n projected rows as fit."""
    block.count = min(n, block.pitch)
    memcpy(block.values, values, sizeof(float) * block.count * block.width)
    memcpy(block.categories, categories, sizeof(int32_t) * block.count * coded)
    transpose(block)


cdef class Evaluator:
    """The base class of a mixture's compiled density, of either reports or originals.

    evaluator.pxd lists the methods that a subclass supplies. Threads may share an instance.
    """

    def __init__(self, Projection projection, starts, double temperature=1):
        self.projection = projection
        self.starts = starts
        self.inverse_temperature = 1 / temperature
        self.classes = len(starts) - 1
        self.components = starts[self.classes]
        self.max_components = max(1, np.diff(starts).max())

    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil:
        return 0

    cdef void log_joint(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        pass

    cdef void add_mean_noise(self, const Block* block, float* scratch, const float* shares,
                             float* noise) noexcept nogil:
        pass

    cdef void class_log_joint(self, Block* block, int label, const uint32_t* keys, float* scratch,
                              float* logs) noexcept nogil:
        pass

    cdef void draw(self, const Block* block, const int32_t* components, const uint32_t* keys,
                   float* scratch, float* noise, int32_t* codes) noexcept nogil:
        pass

    cdef Reading new_reading(self, Scratch memory, int pitch) except *:
        cdef Py_ssize_t size = widened(self.components) * pitch
        cdef float* logs = memory.take(size + <Py_ssize_t>self.classes * pitch)
        return Reading(logs, logs + size, memory.take(self.scratch_size(pitch)))

    cdef void read(self, const Block* block, Reading* reading) noexcept nogil:
        """Fill the reading's `logs` and `class_logs`."""
        self.log_joint(block, reading.scratch, reading.logs)
        kernels().class_logs(reading.logs, &self.starts[0], self.classes, block.count, block.pitch,
                             reading.class_logs)

    cdef void class_shares(self, const Block* block, const Reading* reading,
                           const float* log_priors, float* out) noexcept nogil:
        """After `read`, write p(class | row) as out[class][pitch]."""
        memcpy(out, reading.class_logs, sizeof(float) * self.classes * block.pitch)
        kernels().to_shares(out, self.inverse_temperature, log_priors, self.classes, block.count,
                            block.pitch)

    cdef void add_expected_noise(self, const Block* block, Reading* reading, const float* shares,
                                 float weight, float* noise) noexcept nogil:
        """Add weight * E[noise | row] to noise[row][width], and overwrite the reading's `logs`.

        `shares` is p(class | row), as [class][pitch].
        """
        cdef Py_ssize_t i, k, c, pitch = block.pitch
        cdef float share, least = UNLIKELY_CLASS
        for k in range(self.classes):
            kernels().to_shares(reading.logs + self.starts[k] * pitch, 1, NULL,
                                self.starts[k + 1] - self.starts[k], block.count, pitch)
            for c in range(self.starts[k], self.starts[k + 1]):
                for i in range(block.count):
                    share = shares[k * pitch + i]
                    reading.logs[c * pitch + i] *= weight * share if share >= least else 0
        self.add_mean_noise(block, reading.scratch, reading.logs, noise)

    def posteriors(self, sample, log_priors):
        """Give p(class | row), as [row][class]."""
        cdef const float[:, ::1] values = sample.values
        cdef const int32_t[:, ::1] categories = sample.categories
        cdef const float[::1] offsets = np.asarray(log_priors, np.float32)
        cdef Py_ssize_t start = 0, n = values.shape[0]
        cdef double[:, ::1] out = np.empty((n, self.classes))
        cdef Scratch memory = Scratch()
        cdef Block block = new_block(memory, self.projection, n)
        cdef Reading reading = self.new_reading(memory, block.pitch)
        cdef float* shares = memory.take(<Py_ssize_t>self.classes * block.pitch)
        with nogil:
            while start < n:
                copy_rows(&block, self.projection.n_coded, &values[start, 0],
                          &categories[start, 0], n - start)
                self.read(&block, &reading)
                self.class_shares(&block, &reading, &offsets[0], shares)
                kernels().write_shares(shares, self.classes, block.count, block.pitch,
                                       &out[start, 0])
                start += block.count
        return np.asarray(out)

    def add_noise(self, sample, const double[:, ::1] class_shares, float weight,
                  float[:, ::1] noise):
        """Add weight * E[noise | report] to noise[row][width]. `class_shares` is [row][class]."""
        cdef const float[:, ::1] values = sample.values
        cdef const int32_t[:, ::1] categories = sample.categories
        cdef Py_ssize_t i, k, start = 0, n = values.shape[0]
        cdef Scratch memory = Scratch()
        cdef Block block = new_block(memory, self.projection, n)
        cdef Reading reading = self.new_reading(memory, block.pitch)
        cdef float* shares = reading.class_logs
        with nogil:
            while start < n:
                copy_rows(&block, self.projection.n_coded, &values[start, 0],
                          &categories[start, 0], n - start)
                self.log_joint(&block, reading.scratch, reading.logs)
                for i in range(block.count):
                    for k in range(self.classes):
                        shares[k * block.pitch + i] = class_shares[start + i, k]
                self.add_expected_noise(&block, &reading, shares, weight, &noise[start, 0])
                start += block.count
