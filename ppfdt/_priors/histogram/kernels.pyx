"""The histogram mixture's work on each row. Its tables come from `for_vectors`."""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from ppfdt._kernels.arrays import for_vectors
from ppfdt._kernels.random cimport pick, uniform, uniforms
from ppfdt._kernels.rows cimport TILE
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._kernels.simd cimport MIXTURE_BINS, WIDEST, CellTable, Deconvolution, kernels, widened
from ppfdt._priors.evaluator cimport Block, Evaluator, transpose
from ppfdt._priors.histogram.cells cimport Locator

import numpy as np


cdef struct Workspace:
    float* by_row  # [row][component], padded
    float* by_column  # three padded rows
    uint8_t* cells  # [row][column]


cdef class Likelihood(Evaluator):
    """Each component's chance of a row, from a table of logs: [column][cell or bin][component]."""

    cdef Locator locator
    cdef const float[:, :, ::1] logs
    cdef const float[::1] log_weights
    cdef CellTable table

    def __init__(self, Locator locator, starts, logs, log_weights, double temperature=1):
        Evaluator.__init__(self, locator.projection, starts, temperature)
        self.locator, self.logs, self.log_weights = locator, logs, for_vectors(log_weights)
        if self.components:
            self.table = CellTable(&self.logs[0, 0, 0], &self.log_weights[0], &self.starts[0],
                                   self.logs.shape[1] * self.logs.shape[2], self.logs.shape[2],
                                   self.logs.shape[0])

    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil:
        cdef Py_ssize_t columns = widened(self.projection.features)
        return pitch * (widened(self.components) + columns // 4) + 3 * columns

    cdef inline Workspace workspace(self, float* scratch, int pitch) noexcept nogil:
        cdef float* by_column = scratch + pitch * widened(self.components)
        return Workspace(scratch, by_column,
                         <uint8_t*>(by_column + 3 * widened(self.projection.features)))

    cdef void find_logs(self, const Block* block, float* scratch, float* logs) noexcept nogil:
        cdef Workspace work = self.workspace(scratch, block.pitch)
        cdef Py_ssize_t first = 0, n, stride = self.table.per_cell
        self.locator.locate(block, work.cells)
        while first < block.count:  # a few rows at a time, so that they stay in the cache
            n = min(block.count - first, <Py_ssize_t>WIDEST)
            kernels().cell_logs(&self.table, work.cells + first * self.table.columns, n,
                                self.components, work.by_row)
            kernels().to_columns(work.by_row, stride, n, self.components, logs + first, block.pitch)
            first += n

    def count(self, const uint8_t[:, ::1] cells, const int32_t[::1] labels):
        """The E step: share each row among its class's components, and count it in its cells."""
        cdef float[:, :, ::1] counts = for_vectors(np.broadcast_to(np.float32(0),
                                                                   self.logs.base.shape))
        cdef Scratch memory = Scratch()
        cdef Py_ssize_t n, start = 0, stride = widened(self.most)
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
        """Give the posterior of the components of each row's class, and then zeros."""
        cdef float[:, ::1] out = np.zeros((cells.shape[0], widened(self.most)), np.float32)
        with nogil:
            if cells.shape[0]:
                kernels().responsibilities(&self.table, &cells[0, 0], &labels[0], cells.shape[0],
                                           &out[0, 0], out.shape[1])
        return out.base[:, :self.most]


cdef class Posterior(Likelihood):
    """The noise in a report: draws of it, and its mean."""

    cdef const float[:, :, ::1] shares  # [component][column][bin]
    cdef const float[:, :, ::1] channel  # [column][cell][bin]
    cdef const float[:, :, ::1] mean_noise  # [value][cell][component]
    cdef const float[:, ::1] limits  # [value][bin + 1]
    cdef const float[::1] deviation
    cdef float reach

    def __init__(self, mixture):
        grid = mixture.grid
        Likelihood.__init__(self, grid.cells, mixture.starts, mixture.log_reports,
                            mixture.log_weights)
        self.shares, self.mean_noise = mixture.by_component, mixture.mean_noise()
        self.channel, self.limits, self.deviation = grid.channel, grid.limits, grid.deviation
        self.reach = grid.layout.law.reach

    cdef void draw(self, const Block* block, const int32_t* labels, const uint64_t* keys,
                   float* scratch, float* noise, int32_t* codes) noexcept nogil:
        cdef Workspace work = self.workspace(scratch, block.pitch)
        cdef Py_ssize_t i, c, first, columns = self.table.columns, stride = widened(self.most)
        cdef int values = self.projection.n_values, coded = self.projection.n_coded
        cdef float* points = work.by_column
        cdef float* depths = points + widened(columns)
        cdef int32_t* bins = <int32_t*>depths + widened(columns)
        transpose(<Block*>block)
        self.locator.locate(block, work.cells)
        kernels().responsibilities(&self.table, work.cells, labels, block.count, work.by_row,
                                   stride)
        for i in range(block.count):
            first = self.starts[labels[i]]
            c = first + pick(work.by_row + i * stride, self.starts[labels[i] + 1] - first,
                             uniform(keys[i]))
            uniforms(keys[i], points, columns)
            uniforms(~keys[i], depths, columns)
            kernels().pick_bins(&self.shares[c, 0, 0], &self.channel[0, 0, 0],
                                work.cells + i * columns, points, columns, bins)
            if values:
                kernels().noise_into_bins(block.values + i * block.width, &self.limits[0, 0], bins,
                                          depths, &self.deviation[0], self.reach, values,
                                          noise + i * block.width)
            if coded:
                self.choose_codes(block.categories + i * coded, bins + values, codes + i * coded)

    cdef void choose_codes(self, const int32_t* reports, const int32_t* bins,
                           int32_t* codes) noexcept nogil:
        """A list with more categories than there are bins is left to the Gaussians."""
        cdef int j, listed, report
        for j in range(self.projection.n_coded):
            listed = self.projection.offsets[j + 1] - self.projection.offsets[j] - 1
            report = reports[j] - self.projection.offsets[j]
            if self.projection.keep[j] < 1 and report < listed and bins[j] < listed < MIXTURE_BINS:
                codes[j] = bins[j]

    cdef void add_mean_noise(self, const Block* block, float* scratch, const float* shares,
                             float* noise) noexcept nogil:
        cdef Workspace work = self.workspace(scratch, block.pitch)
        cdef Py_ssize_t i, j, stride = self.table.per_cell, values = self.projection.n_values
        kernels().to_columns(shares, block.pitch, stride, block.count, work.by_row, stride)
        for i in range(block.count if values else 0):
            kernels().weigh_cells(&self.table, &self.mean_noise[0, 0, 0],
                                  work.cells + i * self.table.columns, values,
                                  work.by_row + i * stride, self.components, work.by_column)
            for j in range(values):
                noise[i * block.width + j] += work.by_column[j]


def deconvolve(const float[:, :, ::1] channel, counts, shares, const int32_t[::1] starts,
               int numbers, int steps, pool_smoothing, float smoothing, float pull, float faint,
               float unexplained):
    """Give the shares after so many steps. The first `numbers` columns are smoothed."""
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
