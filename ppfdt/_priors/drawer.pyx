"""Turn reports into draws of their originals, each from one prior and given its label."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ppfdt._kernels.random cimport mix, uniform
from ppfdt._kernels.rows cimport TILE, Tile, Tiles
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._kernels.simd cimport MIXTURE_BINS
from ppfdt._priors.evaluator cimport Block, Evaluator, new_block
from ppfdt._priors.projection cimport Projection

cdef enum:
    FLAT = 2


cdef struct Work:
    Block block
    float* scratch[2]  # for each mixture
    float* noise  # [row][width]
    float* no_noise
    float* by_feature
    int32_t* codes  # [row][categorical column]: -1 keeps the report


cdef inline bint is_long_list(Projection projection, int j) noexcept nogil:
    return projection.offsets[j + 1] - projection.offsets[j] > MIXTURE_BINS


cdef class Drawer:
    """A row's random bits are tied to its position. Threads may share it."""

    cdef Projection projection
    cdef Evaluator gaussian, histogram
    cdef bint has_long_lists  # of public categories, which the histograms have too few bins for
    cdef double below[2]  # the chances of the first mixture, and of either

    def __init__(self, Projection projection, Evaluator gaussian, Evaluator histogram, shares):
        self.projection, self.gaussian, self.histogram = projection, gaussian, histogram
        self.has_long_lists = gaussian is not None and any(
            [is_long_list(projection, j) for j in range(projection.n_coded)])
        self.below[0] = shares[0] if gaussian is not None else 0
        self.below[1] = self.below[0] + (shares[1] if histogram is not None else 0)

    def draw(self, X, const int32_t[::1] labels, const float[::1] weights, uint64_t seed,
             int64_t position, double[:, ::1] out):
        """A row of no weight is only clipped."""
        cdef Tiles rows = Tiles(X)
        cdef Scratch memory = Scratch()
        cdef Py_ssize_t i, start = 0, width = self.projection.width
        cdef uint8_t chosen[TILE]
        cdef bint is_weighted = weights is not None
        cdef double point
        cdef Tile tile
        cdef Work work
        if not rows.width == out.shape[1] == self.projection.features:
            raise ValueError("the rows do not fit the mixture")
        work.block = new_block(memory, self.projection, rows.count)
        work.noise = memory.take((work.block.pitch + 2) * width + 16)
        work.no_noise = work.noise + (work.block.pitch + 1) * width + 16
        work.by_feature = memory.take(rows.width + work.block.pitch * self.projection.n_coded)
        work.codes = <int32_t*>work.by_feature + rows.width
        if self.below[0] > 0 or self.has_long_lists:
            work.scratch[0] = memory.take(self.gaussian.scratch_size(0))
        if self.below[1] > self.below[0]:
            work.scratch[1] = memory.take(self.histogram.scratch_size(work.block.pitch))
        with nogil:
            while start < rows.count:
                tile = rows.tile(start)
                for i in range(tile.count):
                    point = uniform(mix(mix(seed, 0), position + start + i))
                    chosen[i] = (point >= self.below[0]) + (point >= self.below[1])
                    if is_weighted and not weights[start + i]:
                        chosen[i] = FLAT
                if self.below[0] > 0:
                    self.draw_tile(self.gaussian, 0, &tile, chosen, &labels[start], seed,
                                   position + start, &work, &out[start, 0])
                if self.below[1] > self.below[0]:
                    self.draw_tile(self.histogram, 1, &tile, chosen, &labels[start], seed,
                                   position + start, &work, &out[start, 0])
                for i in range(tile.count):
                    if chosen[i] == FLAT:
                        self.projection.subtract(&tile, i, work.no_noise, work.by_feature,
                                                 &out[start + i, 0])
                start += tile.count

    cdef void draw_tile(self, Evaluator mixture, int index, const Tile* tile, uint8_t* chosen,
                        const int32_t* labels, uint64_t seed, int64_t position, Work* work,
                        double* out) noexcept nogil:
        cdef int32_t picked[TILE + 1]
        cdef int32_t own_labels[TILE]
        cdef uint64_t keys[TILE]
        cdef Py_ssize_t i, j, n = 0, coded = self.projection.n_coded
        cdef double* row
        for i in range(tile.count):
            # A class has no components until the mixture has met it.
            if mixture.starts[labels[i]] == mixture.starts[labels[i] + 1] and chosen[i] == index:
                chosen[i] = FLAT
            picked[n] = i
            n += chosen[i] == index
        if not n:
            return
        for i in range(n):
            own_labels[i], keys[i] = labels[picked[i]], mix(seed, position + picked[i])
        for i in range(n * coded):
            work.codes[i] = -1
        work.block.count = n
        self.projection.read(tile, picked, n, work.block.values, work.block.categories)
        mixture.draw(&work.block, own_labels, keys, work.scratch[index], work.noise, work.codes)
        for i in range(n):
            row = out + picked[i] * <Py_ssize_t>self.projection.features
            self.projection.subtract(tile, picked[i], work.noise + i * work.block.width,
                                     work.by_feature, row)
            for j in range(coded):
                if work.codes[i * coded + j] >= 0:
                    row[self.projection.categorical[j]] = work.codes[i * coded + j]
        if index == 0 or not self.has_long_lists:
            return
        # The Gaussians know each category of a long list, so they draw those columns.
        for i in range(n * coded):
            work.codes[i] = -1
        self.gaussian.draw(&work.block, own_labels, keys, work.scratch[0], work.noise, work.codes)
        for i in range(n):
            row = out + picked[i] * <Py_ssize_t>self.projection.features
            for j in range(coded):
                if is_long_list(self.projection, j) and work.codes[i * coded + j] >= 0:
                    row[self.projection.categorical[j]] = work.codes[i * coded + j]
