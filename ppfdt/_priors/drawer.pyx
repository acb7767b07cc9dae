"""Draw an original for each report, from the posterior p(x | report, label).

Each row draws one of the priors, then a component of its class, and then its noise under that
component, which is subtracted from the report. Rows are sorted into groups of one prior and one
class, so that each group fills the vectors' lanes.
"""

cimport cython
from libc.string cimport memset

from ppfdt._kernels.random cimport mix
from ppfdt._kernels.rows cimport Tiles
from ppfdt._kernels.simd cimport MIXTURE_BINS, WIDEST, kernels
from ppfdt._priors.evaluator cimport new_block, transpose

# Rows are sorted in tiles that stay in the second-level cache, unless their groups would be thin.
cdef int SORTED_VALUES = 1 << 15
cdef int GROUP_ROWS = 64
cdef int MAX_SORTED_ROWS = 4096

cdef enum:
    GAUSSIAN = 0
    HISTOGRAM = 1


cdef inline bint is_long_list(Projection projection, int j) noexcept nogil:
    """Tell whether categorical column j has more slots than a histogram has bins."""
    return projection.offsets[j + 1] - projection.offsets[j] > MIXTURE_BINS


cdef inline bint has_class(Evaluator mixture, int label) noexcept nogil:
    return mixture.starts[label] < mixture.starts[label + 1]


@cython.final
cdef class Drawer:
    """A sampler of originals from both mixtures. Threads may share it.

    `shares` are the chances of the Gaussian and of the histogram mixture. With any chance that is
    left, a report stays as it is. A row's random bits depend only on the seed and on its position
    in the stream.
    """

    def __init__(self, Projection projection, Evaluator gaussian, Evaluator histogram, shares):
        self.projection = projection
        self.gaussian = gaussian
        self.histogram = histogram
        self.classes = (gaussian or histogram).classes
        self.has_long_lists = gaussian is not None and any(
            [is_long_list(projection, j) for j in range(projection.n_coded)])
        self.cumulative[0] = shares[0] if gaussian is not None else 0
        self.cumulative[1] = self.cumulative[0] + (shares[1] if histogram is not None else 0)

    def draw(self, X, const int32_t[::1] labels, const float[::1] weights, uint64_t seed,
             int64_t position, double[:, ::1] out):
        """Write a draw for each row of X, from `position` on. A row of weight 0 is only clipped."""
        cdef int groups = 2 * self.classes
        cdef int size = max(SORTED_VALUES // self.projection.features, groups * GROUP_ROWS)
        cdef Tiles rows = Tiles(X, None, min(size, MAX_SORTED_ROWS))
        cdef Scratch memory = Scratch()
        cdef DrawWork work = self.new_work(memory, min(rows.count, rows.tile_rows))
        cdef bint is_weighted = weights is not None
        cdef Py_ssize_t start = 0
        cdef Tile tile
        if not rows.width == out.shape[1] == self.projection.features:
            raise ValueError("the rows do not fit the mixture")
        with nogil:
            while start < rows.count:
                tile = rows.tile(start)
                self.draw_tile(&tile, &labels[start], &weights[start] if is_weighted else NULL,
                               seed, position + start, &work, &out[start, 0])
                start += tile.count

    cdef DrawWork new_work(self, Scratch memory, Py_ssize_t rows) except *:
        cdef DrawWork work
        cdef Evaluator mixture
        cdef Py_ssize_t max_components = 0, scratch = 0
        cdef Py_ssize_t width = self.projection.width
        work.block = new_block(memory, self.projection, rows)
        cdef Py_ssize_t pitch = work.block.pitch
        for mixture in (self.gaussian, self.histogram):
            if mixture is not None:
                max_components = max(max_components, mixture.max_components)
                scratch = max(scratch, mixture.scratch_size(pitch))
        work.groups = <int32_t*>memory.take(rows)
        work.order = <int32_t*>memory.take(rows)
        work.ends = <int32_t*>memory.take(2 * self.classes + 1)
        work.keys = <uint32_t*>memory.take(pitch)
        work.components = <int32_t*>memory.take(pitch)
        work.logs = memory.take((max_components + WIDEST) * pitch)
        work.scratch = memory.take(scratch)
        work.noise = memory.take(pitch * width)
        work.codes = <int32_t*>memory.take(pitch * self.projection.n_coded)
        work.no_noise = memory.take(width)
        work.by_feature = memory.take(self.projection.features)
        return work

    cdef void draw_tile(self, const Tile* tile, const int32_t* labels, const float* weights,
                        uint64_t seed, int64_t position, DrawWork* work,
                        double* out) noexcept nogil:
        """Choose each row's prior, sort the rows by group, and draw a block at a time."""
        cdef int i, group, prior, size, start = 0
        cdef int undrawn_group = 2 * self.classes
        cdef double point
        # A counting sort. `ends` holds the groups' sizes, then their starts, and then their ends.
        memset(work.ends, 0, (undrawn_group + 1) * sizeof(int32_t))
        for i in range(tile.count):
            point = <uint32_t>mix(seed, position + i) * (1.0 / 4294967296.0)
            prior = (point >= self.cumulative[0]) + (point >= self.cumulative[1])
            group = min(prior * self.classes + labels[i], undrawn_group)
            work.groups[i] = undrawn_group if weights != NULL and not weights[i] else group
            work.ends[work.groups[i]] += 1
        for group in range(undrawn_group + 1):
            size = work.ends[group]
            work.ends[group] = start
            start += size
        for i in range(tile.count):
            work.order[work.ends[work.groups[i]]] = i
            work.ends[work.groups[i]] += 1
        start = 0
        while start < tile.count:
            group = work.groups[work.order[start]]
            work.block.count = min(work.ends[group] - start, work.block.pitch)
            for i in range(work.block.count):
                work.keys[i] = mix(seed, position + work.order[start + i]) >> 32
            self.draw_block(group, tile, work.order + start, work, out)
            start += work.block.count

    cdef void draw_block(self, int group, const Tile* tile, const int32_t* rows, DrawWork* work,
                         double* out) noexcept nogil:
        """Draw the listed rows of a tile, which are all of one group."""
        cdef int prior = group // self.classes
        cdef int label = group % self.classes
        cdef int n = work.block.count
        cdef bint is_drawn = False
        if prior == GAUSSIAN:
            is_drawn = has_class(self.gaussian, label)
        elif prior == HISTOGRAM:
            is_drawn = has_class(self.histogram, label)
        if not is_drawn:
            self.projection.subtract(tile, rows, n, work.no_noise, 0, work.by_feature, out, True)
            return
        self.projection.read(tile, rows, n, work.block.values, work.block.categories)
        transpose(&work.block)
        if prior == GAUSSIAN:
            self.draw_noise(self.gaussian, label, work)
        else:
            self.draw_noise(self.histogram, label, work)
        self.projection.subtract(tile, rows, n, work.noise, work.block.width, work.by_feature, out,
                                 True)
        self.write_codes(rows, False, work, out)
        # The Gaussians know each category of a long list, so they draw those columns.
        if prior == HISTOGRAM and self.has_long_lists and has_class(self.gaussian, label):
            self.draw_noise(self.gaussian, label, work)
            self.write_codes(rows, True, work, out)

    cdef void draw_noise(self, Evaluator mixture, int label, DrawWork* work) noexcept nogil:
        """Draw each row's component, and under it the `noise` and `codes` of `work`."""
        cdef int first = mixture.starts[label]
        memset(work.codes, -1, sizeof(int32_t) * work.block.count * self.projection.n_coded)
        mixture.class_log_joint(&work.block, label, work.keys, work.scratch, work.logs)
        kernels().pick_components(work.logs, first, mixture.starts[label + 1] - first, work.keys,
                                  work.block.count, work.block.pitch, work.components)
        mixture.draw(&work.block, work.components, work.keys, work.scratch, work.noise, work.codes)

    cdef void write_codes(self, const int32_t* rows, bint long_lists_only, const DrawWork* work,
                          double* out) noexcept nogil:
        """Copy the categories that were drawn into out[row][feature]."""
        cdef Py_ssize_t i, j
        cdef Py_ssize_t coded = self.projection.n_coded
        cdef Py_ssize_t features = self.projection.features
        for j in range(coded):
            if self.projection.keep[j] == 1:
                continue
            if long_lists_only and not is_long_list(self.projection, j):
                continue
            for i in range(work.block.count):
                if work.codes[i * coded + j] >= 0:
                    out[rows[i] * features + self.projection.categorical[j]] = (
                        work.codes[i * coded + j])
