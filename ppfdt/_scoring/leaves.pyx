"""One tree's predictions for a tile of rows. Nothing writes to the tree, so threads may share it.

Scores are [class][pitch], so that the rows are in the vectors' lanes. `leaves` is [row].
"""

from cython cimport floating

from ppfdt._kernels.rows cimport TILE
from ppfdt._kernels.simd cimport BINS, LeafTable, kernels
from ppfdt._tree.nodes cimport Node, route
from ppfdt._tree.predictor cimport add_squares, effect_row_of, indicator_of


cdef Py_ssize_t scratch_size(TreePredictor tree) noexcept nogil:
    """Give the floats of `scratch` that the functions below need."""
    return tree.width if tree.quadratic else 0


cdef void find_leaves(const Walk* walk, const Tile* tile, bint complete,
                      int32_t* leaves) noexcept nogil:
    """Write each row's leaf. The tile is `complete` if no value is missing."""
    if tile.single:
        route(walk, <const float*>tile.data, tile.stride, tile.count, complete, leaves)
    else:
        route(walk, <const double*>tile.data, tile.stride, tile.count, complete, leaves)


cdef void add_categories(TreePredictor tree, const floating* rows, const Tile* tile,
                         const int32_t* leaves, float* out, Py_ssize_t pitch) noexcept nogil:
    """Add each categorical column's indicator, and the effects of its rare categories."""
    cdef Py_ssize_t i, k, column, effect_row
    cdef Py_ssize_t n = tile.count
    cdef Py_ssize_t stride = tree.stride
    cdef Py_ssize_t indicators[TILE]
    cdef float codes[TILE]
    cdef const float* weights
    cdef const char* cell
    cdef bint any_rare
    for column in range(tree.coded.shape[0]):
        cell = <const char*>(rows + tree.coded[column])
        any_rare = False
        for i in range(n):
            codes[i] = (<const floating*>(cell + i * tile.stride))[0]
        for i in range(n):
            indicators[i] = leaves[i] * (tree.classes * stride) + indicator_of(codes[i])
            any_rare |= codes[i] >= BINS - 1
        for k in range(tree.classes):
            weights = &tree.weights[0, k, tree.width + column * BINS]
            for i in range(n):
                out[k * pitch + i] += weights[indicators[i]]
        if any_rare:
            for i in range(n):
                effect_row = effect_row_of(tree, codes[i])
                if 0 <= effect_row < tree.n_effect_rows:
                    for k in range(tree.classes):
                        out[k * pitch + i] += tree.effects[effect_row, column, k]


cdef void find_logits(TreePredictor tree, const Tile* tile, const int32_t* leaves, float* scratch,
                      float* out, int pitch) noexcept nogil:
    """Write each row's logits under its leaf's model."""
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
    if tree.quadratic:
        for i in range(tile.count):
            add_squares(tree, &tree.weights[leaves[i], 0, 0], tile.data + i * tile.stride,
                        tile.single, leaves[i], scratch, out + i, pitch)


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
    cdef double total = 0, scale
    cdef double smoothing = 1e300  # becomes the weight of one row of the lightest class
    for k in range(tree.classes):
        total += tree.counts[leaf, k] * weights[k]
        if 0 < weights[k] < smoothing:
            smoothing = weights[k]
    scale = 1 / (total + smoothing)
    smoothing /= tree.classes
    for k in range(tree.classes):
        out[k * pitch] = (tree.counts[leaf, k] * weights[k] + smoothing) * scale


cdef void leaf_classes(TreePredictor tree, const Tile* tile, const int32_t* leaves, float* scratch,
                       float* logits, int pitch, int32_t* out) noexcept nogil:
    """Write each row's most probable class to out[row]. `logits` is only worked in."""
    cdef const Node* nodes = &tree.nodes[0]
    cdef int32_t leaders[TILE]
    cdef float leads[TILE]
    cdef bint weighted = False
    cdef int i, k
    cdef int n = tile.count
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
    """Write each row's probabilities: its leaf's model's, or else its leaf's class frequencies."""
    cdef const Node* nodes = &tree.nodes[0]
    cdef int i
    if tree.linear:
        find_logits(tree, tile, leaves, scratch, out, pitch)
        kernels().to_shares(out, 1, NULL, tree.classes, tile.count, pitch)
    for i in range(tile.count):
        if not nodes[leaves[i]].uses_model:
            frequencies(tree, leaves[i], out + i, pitch)
