from libc.stdint cimport int32_t

from ppfdt._kernels.rows cimport Tile
from ppfdt._tree.nodes cimport Walk
from ppfdt._tree.predictor cimport TreePredictor


cdef Py_ssize_t scratch_size(TreePredictor tree) noexcept nogil
cdef void find_leaves(const Walk* walk, const Tile* tile, bint complete,
                      int32_t* leaves) noexcept nogil
cdef void leaf_classes(TreePredictor tree, const Tile* tile, const int32_t* leaves, float* scratch,
                       float* logits, int pitch, int32_t* out) noexcept nogil
cdef void leaf_shares(TreePredictor tree, const Tile* tile, const int32_t* leaves, float* scratch,
                      float* out, int pitch) noexcept nogil
