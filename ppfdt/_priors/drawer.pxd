cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ppfdt._kernels.rows cimport Tile
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._priors.evaluator cimport Block, Evaluator
from ppfdt._priors.projection cimport Projection


cdef struct DrawWork:
    # One thread's scratch. The first three are for a whole tile.
    int32_t* groups  # [row]: prior * classes + label, or 2 * classes for a row that stays as it is
    int32_t* order  # [row]: the rows' indices, sorted by group
    int32_t* ends  # [group]: where it ends in `order`
    # The rest are for one block, whose rows are all of one group.
    Block block
    uint32_t* keys  # [row]: the seed of its draws
    int32_t* components  # [row]: the one that was drawn
    float* logs  # [component of the class][pitch]
    float* scratch  # of either mixture
    float* noise  # [row][width]
    int32_t* codes  # [row][categorical column]: -1 keeps the report
    float* no_noise  # [width]: zeros
    float* by_feature  # [feature]: the scratch of `Projection.subtract`


@cython.final
cdef class Drawer:
    cdef Projection projection
    cdef Evaluator gaussian, histogram
    cdef int classes
    cdef bint has_long_lists  # of public categories, which the histograms have too few bins for
    cdef double cumulative[2]  # the chances of the Gaussian mixture, and of either mixture

    cdef DrawWork new_work(self, Scratch memory, Py_ssize_t rows) except *
    cdef void draw_tile(self, const Tile* tile, const int32_t* labels, const float* weights,
                        uint64_t seed, int64_t position, DrawWork* work, double* out) noexcept nogil
    cdef void draw_block(self, int group, const Tile* tile, const int32_t* rows, DrawWork* work,
                         double* out) noexcept nogil
    cdef void draw_noise(self, Evaluator mixture, int label, DrawWork* work) noexcept nogil
    cdef void write_codes(self, const int32_t* rows, bint long_lists_only, const DrawWork* work,
                          double* out) noexcept nogil
