"""The histogram mixture's compiled loops: likelihoods, the E step, draws and deconvolution.

Tables come from `for_vectors`, so their last axis, the components, is padded.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

from ppfdt._kernels.arrays import aligned_zeros, for_vectors
from ppfdt._kernels.rows cimport TILE
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._kernels.simd cimport (CELLS, MIXTURE_BINS, QUANTILES, WIDEST, CellTable, Deconvolution,
                                  kernels, widened)
from ppfdt._priors.evaluator cimport Block, Evaluator
from ppfdt._priors.histogram.cells cimport Locator

import numpy as np


cdef struct Workspace:
    # One thread's scratch for a block.
    float* by_row  # [row][component], padded
    float* noise  # [value][pitch]
    int32_t* bins  # [column][pitch]
    uint8_t* cells  # [column][pitch]


cdef class Likelihood(Evaluator):
    """A mixture of products of histograms, read from logs[column][cell or bin][component].

    log p(row | component) is the sum over the columns of the entry that the locator picks.
    """

    cdef Locator locator
    cdef const float[:, :, ::1] logs
    cdef const float[::1] log_weights
    cdef CellTable table

    def __init__(self, Locator locator, starts, logs, log_weights, double temperature=1):
        Evaluator.__init__(self, locator.projection, starts, temperature)
        self.locator = locator
        self.logs = logs
        self.log_weights = for_vectors(log_weights)
        if self.components:
            self.table = CellTable(&self.logs[0, 0, 0], &self.log_weights[0], &self.starts[0],
                                   self.logs.shape[1] * self.logs.shape[2], self.logs.shape[2],
                                   self.logs.shape[0])

    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil:
        return pitch * (widened(self.components) + self.projection.width
                        + self.projection.features + self.projection.features // 4 + 1)

    cdef inline Workspace workspace(self, float* scratch, Py_ssize_t pitch) noexcept nogil:
        cdef Workspace work
        work.by_row = scratch
        work.noise = work.by_row + pitch * widened(self.components)
        work.bins = <int32_t*>work.noise + pitch * self.projection.width
        work.cells = <uint8_t*>(work.bins + pitch * self.projection.features)
        return work

    cdef void log_joint(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        self.range_log_joint(block, 0, self.components, scratch, logs)

    cdef void class_log_joint(self, Block* block, int label, const uint32_t* keys, float* scratch,
                              float* logs) noexcept nogil:
        cdef int first = self.starts[label]
        self.range_log_joint(block, first, self.starts[label + 1] - first, scratch, logs)

    cdef void range_log_joint(self, const Block* block, int first, int count, float* scratch,
                              float* logs) noexcept nogil:
        """Write logs[component - first][pitch], and leave the block's cells in the workspace."""
        cdef Workspace work = self.workspace(scratch, block.pitch)
        cdef Py_ssize_t n, start = 0, stride = widened(count)
        self.locator.locate(block, work.cells)
        while start < block.count:  # a few rows at a time, so that they stay in the cache
            n = min(block.count - start, 2 * <Py_ssize_t>WIDEST)
            kernels().cell_logs(&self.table, work.cells + start, n, block.pitch, first, count,
                                work.by_row, stride)
            kernels().to_columns(work.by_row, stride, n, count, logs + start, block.pitch)
            start += n

    def count(self, const uint8_t[:, ::1] cells, const int32_t[::1] labels):
        """The E step: give the expected counts [column][cell][component] of cells[row][column]."""
        cdef float[:, :, ::1] counts = for_vectors(np.broadcast_to(np.float32(0),
                                                                   self.logs.base.shape))
        cdef Scratch memory = Scratch()
        cdef Py_ssize_t n, start = 0, stride = widened(self.max_components)
        cdef float* shares = memory.take(TILE * stride)
        with nogil:
            while start < cells.shape[0] and self.components:
                n = min(cells.shape[0] - start, <Py_ssize_t>TILE)
                kernels().responsibilities(&self.table, &cells[start, 0], &labels[start], n, shares,
                                           stride)
                kernels().count_cells(&self.table, &cells[start, 0], &labels[start], n, shares,
                                      stride, &counts[0, 0, 0])
                start += n
        return counts.base[..., :self.components]

    def responsibilities(self, const uint8_t[:, ::1] cells, const int32_t[::1] labels):
        """Give p(component | row, label), as [row][component of the class], padded with zeros."""
        cdef float[:, ::1] out = np.zeros((cells.shape[0], widened(self.max_components)),
                                          np.float32)
        with nogil:
            if cells.shape[0]:
                kernels().responsibilities(&self.table, &cells[0, 0], &labels[0], cells.shape[0],
                                           &out[0, 0], out.shape[1])
        return out.base[:, :self.max_components]


cdef class MeanNoise(Likelihood):
    """The likelihood of reports, with a table of E[noise | cell, component]."""

    cdef const float[:, :, ::1] mean_noise  # [value][cell][component]

    def __init__(self, mixture):
        Likelihood.__init__(self, mixture.grid.cells, mixture.starts, mixture.log_reports,
                            mixture.log_weights)
        self.mean_noise = mixture.mean_noise()

    cdef void add_mean_noise(self, const Block* block, float* scratch, const float* shares,
                             float* noise) noexcept nogil:
        cdef Workspace work = self.workspace(scratch, block.pitch)
        cdef Py_ssize_t i, j, stride = self.table.per_cell, values = self.projection.n_values
        kernels().to_columns(shares, block.pitch, stride, block.count, work.by_row, stride)
        if not values:
            return
        for i in range(block.count):
            kernels().weigh_cells(&self.table, &self.mean_noise[0, 0, 0], work.cells + i,
                                  block.pitch, values, work.by_row + i * stride, self.components,
                                  work.noise)
            for j in range(values):
                noise[i * block.width + j] += work.noise[j]


cdef class Sampler(Likelihood):
    """The likelihood of reports, with draws of their noise.

    p(bin | cell, component) is in proportion to channel[cell][bin] * shares[bin][component]. It
    depends on nothing else of the row, so its quantiles are tabulated.
    """

    cdef uint8_t[:, ::1] quantiles  # [column]: as from `tabulate_bins`
    cdef const float[:, ::1] limits  # [value][bin + 1]: the bins' edges
    cdef const float[::1] deviation  # [value]: of the noise
    cdef float reach  # the most deviations that the noise can move a value

    def __init__(self, mixture):
        grid = mixture.grid
        cdef const float[:, :, ::1] shares = for_vectors(mixture.shares)
        cdef const float[:, :, ::1] channel = grid.channel
        cdef Py_ssize_t j, columns = shares.shape[0], stride = shares.shape[2]
        Likelihood.__init__(self, grid.cells, mixture.starts, mixture.log_reports,
                            mixture.log_weights)
        self.limits = for_vectors(grid.limits)
        self.deviation = grid.deviation
        self.reach = grid.layout.law.reach
        self.quantiles = aligned_zeros((columns, CELLS * QUANTILES * stride), np.uint8)
        with nogil:
            for j in range(columns):
                if stride and self.is_noisy(j):
                    kernels().tabulate_bins(&channel[j, 0, 0], &shares[j, 0, 0], stride, j,
                                            &self.quantiles[j, 0])

    cdef inline bint is_noisy(self, Py_ssize_t column) noexcept nogil:
        cdef int values = self.projection.n_values
        if column < values:
            return self.deviation[column] > 0
        return self.projection.keep[column - values] < 1

    cdef void draw(self, const Block* block, const int32_t* components, const uint32_t* keys,
                   float* scratch, float* noise, int32_t* codes) noexcept nogil:
        cdef Workspace work = self.workspace(scratch, block.pitch)
        cdef Py_ssize_t j, pitch = block.pitch, values = self.projection.n_values
        memset(work.noise, 0, sizeof(float) * pitch * block.width)
        # The tables are large, so all the columns wait for memory at once.
        for j in range(self.table.columns):
            if self.is_noisy(j):
                kernels().draw_bins(&self.quantiles[j, 0], work.cells + j * pitch, components, keys,
                                    j, block.count, work.bins + j * pitch)
        for j in range(values):
            if self.is_noisy(j):
                kernels().noise_into_bins(block.columns + j * pitch, &self.limits[j, 0],
                                          work.bins + j * pitch, keys, j, self.deviation[j],
                                          self.reach, block.count, work.noise + j * pitch)
        for j in range(values, self.table.columns):
            if self.is_noisy(j):
                self.choose_codes(block, j - values, work.bins + j * pitch, codes)
        kernels().to_columns(work.noise, pitch, block.width, block.count, noise, block.width)

    cdef void choose_codes(self, const Block* block, int j, const int32_t* bins,
                           int32_t* codes) noexcept nogil:
        """Take the drawn bins of categorical column j as its codes.

        A missing value stays. A list with more categories than bins is left to the Gaussians.
        """
        cdef Py_ssize_t i, coded = self.projection.n_coded
        cdef int first = self.projection.offsets[j]
        cdef int listed = self.projection.offsets[j + 1] - first - 1
        for i in range(block.count):
            if block.categories[i * coded + j] - first < listed and bins[i] < listed < MIXTURE_BINS:
                codes[i * coded + j] = bins[i]


def log_table(chances):
    """Give log(chance / the largest component's), so that float32 sums of many stay precise."""
    cdef float[:, :, ::1] table = for_vectors(chances)
    cdef int components = chances.shape[2]
    with nogil:
        if components:
            kernels().to_log_ratios(&table[0, 0, 0], table.shape[0] * table.shape[1],
                                    table.shape[2], components)
    return table.base


def deconvolve(const float[:, :, ::1] channel, counts, shares, const int32_t[::1] starts,
               int numbers, int steps, pool_smoothing, float smoothing, float pull, float faint,
               float unexplained):
    """Give shares[column][bin][component] after so many steps of Richardson-Lucy deconvolution.

    For channel[column][cell][bin] and counts[column][cell][component], a step in one column is:

    1. rows = shares * channel' (counts / (channel shares + unexplained)).
    2. The pool is the sum of the components' rows, plus `faint` in each bin. Each component gets
       `pull` more rows, spread as the pool is.
    3. In the first `numbers` columns, each component's ratio to the pool is smoothed along the
       bins by its `pool_smoothing`, and then its ratio to its own class by `smoothing`.
    4. shares = rows / their total.
    """
    cdef const float[:, :, ::1] seen = for_vectors(counts)
    cdef float[:, :, ::1] out = for_vectors(shares)
    cdef const float[::1] strengths = for_vectors(pool_smoothing)
    cdef Deconvolution step
    cdef int j, _step
    if out.shape[2]:
        step = Deconvolution(&starts[0], &strengths[0], starts.shape[0] - 1, out.shape[2],
                             smoothing, pull, faint, unexplained)
        with nogil:
            for j in range(out.shape[0]):
                for _step in range(steps):
                    kernels().deconvolve(&step, &channel[j, 0, 0], &seen[j, 0, 0], j < numbers,
                                         &out[j, 0, 0])
    return np.ascontiguousarray(out.base[..., :shares.shape[2]])
