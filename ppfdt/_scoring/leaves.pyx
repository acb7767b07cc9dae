"""One tree's answers for a tile of rows. Nothing here writes to the tree, so threads may share it.

Scores are [class][pitch], so that the rows are in the vectors' lanes.
"""

from cython cimport floating

from ppfdt._kernels.rows cimport TILE
from ppfdt._kernels.simd cimport BINS, LeafTable, kernels
from ppfdt._tree.nodes cimport Node, route
from ppfdt._tree.predictor cimport add_squares, indicator_of, place_of


cdef Py_ssize_t scratch_size(TreePredictor tree) noexcept nogil:
    return tree.width if tree.quadratic else 0


cdef void find_leaves(const Walk* walk, const Tile* tile, bint complete,
                      int32_t* leaves) noexcept nogil:
    if tile.single:
        route(walk, <const float*>tile.data, tile.stride, tile.count, complete, leaves)
    else:
        route(walk, <const double*>tile.data, tile.stride, tile.count, complete, leaves)


cdef void add_categories(TreePredictor tree, const floating* rows, const Tile* tile,
                         const int32_t* leaves, float* out, Py_ssize_t pitch) noexcept nogil:
    """Add each categorical column's indicator, and the effects of its rare categories."""
    cdef Py_ssize_t i, k, which, place, n = tile.count, stride = tree.stride
    cdef Py_ssize_t at[TILE]
    cdef float codes[TILE]
    cdef const float* weights
    cdef const char* cell
    cdef bint any_rare
    for which in range(tree.coded.shape[0]):
        cell, any_rare = <const char*>(rows + tree.coded[which]), False
        for i in range(n):
            codes[i] = (<const floating*>(cell + i * tile.stride))[0]
        for i in range(n):
            at[i] = leaves[i] * (tree.classes * stride) + indicator_of(codes[i])
            any_rare |= codes[i] >= BINS - 1
        for k in range(tree.classes):
            weights = &tree.weights[0, k, tree.width + which * BINS]
            for i in range(n):
                out[k * pitch + i] += weights[at[i]]
        for i in range(n if any_rare else 0):
            place = place_of(tree, codes[i])
            for k in range(tree.classes if 0 <= place < tree.n_places else 0):
                out[k * pitch + i] += tree.effects[place, which, k]


cdef void find_logits(TreePredictor tree, const Tile* tile, const int32_t* leaves, float* scratch,
                      float* out, int pitch) noexcept nogil:
    cdef LeafTable table = LeafTable(
        &tree.scalings[0, 0, 0], &tree.weights[0, 0, 0], &tree.limits[0], &tree.bias[0],
        tree.features, tree.width, tree.stride, tree.classes)
    cdef int i
    kernels().tile_logits(&table, tile.data, tile.stride, tile.single, tile.count, leaves, out,
                          pitch)
    if tile.single:
        add_categories(tree, <const float*>tile.data, tile, leaves, out, pitch)
    else:
        add_categories(tree, <const double*>tile.data, tile, leaves, out, pitch)
    for i in range(tile.count if tree.quadratic else 0):
        add_squares(tree, &tree.weights[leaves[i], 0, 0], tile.data + i * tile.stride, tile.single,
                    leaves[i], scratch, out + i, pitch)


cdef inline int32_t weighted_majority(TreePredictor tree, int32_t leaf) noexcept nogil:
    cdef const double* weights = &tree.class_weights[0]
    cdef int k, best = 0
    for k in range(1, tree.classes):
        if tree.counts[leaf, k] * weights[k] > tree.counts[leaf, best] * weights[best]:
            best = k
    return best


cdef inline void frequencies(TreePredictor tree, int32_t leaf, float* out,
                             Py_ssize_t pitch) noexcept nogil:
    """Write the leaf's weighted class frequencies, smoothed so that none is zero."""
    cdef const double* weights = &tree.class_weights[0]
    cdef int k
    cdef double total = 0, smoothing = 1e300
    for k in range(tree.classes):
        total += tree.counts[leaf, k] * weights[k]
        if 0 < weights[k] < smoothing:
            smoothing = weights[k]
    total = 1 / (total + smoothing)
    smoothing /= tree.classes
    for k in range(tree.classes):
        out[k * pitch] = (tree.counts[leaf, k] * weights[k] + smoothing) * total


cdef void leaf_classes(TreePredictor tree, const Tile* tile, const int32_t* leaves, float* scratch,
                       float* logits, int pitch, int32_t* out) noexcept nogil:
    cdef const Node* nodes = &tree.nodes[0]
    cdef int32_t leaders[TILE]
    cdef float leads[TILE]
    cdef bint weighted = False
    cdef int i, k, n = tile.count
    for k in range(tree.classes):
        weighted |= tree.class_weights[k] != 1
    if tree.linear:
        find_logits(tree, tile, leaves, scratch, logits, pitch)
        kernels().find_leaders(logits, tree.classes, n, pitch, leaders, leads)
    for i in range(n):
        if nodes[leaves[i]].uses_model:
            out[i] = leaders[i]
        elif weighted:
            out[i] = weighted_majority(tree, leaves[i])
        else:
            out[i] = nodes[leaves[i]].majority


cdef void leaf_shares(TreePredictor tree, const Tile* tile, const int32_t* leaves, float* scratch,
                      float* out, int pitch) noexcept nogil:
    cdef const Node* nodes = &tree.nodes[0]
    cdef int i
    if tree.linear:
        find_logits(tree, tile, leaves, scratch, out, pitch)
        kernels().to_shares(out, 1, NULL, tree.classes, tile.count, pitch)
    for i in range(tile.count):
        if not nodes[leaves[i]].uses_model:
            frequencies(tree, leaves[i], out + i, pitch)
