"""Score batches of rows with a tree. Nothing here writes to the tree, so threads may share it."""

from cython cimport floating
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free

from ppfdt._kernels.rows cimport TILE, Tile, Tiles
from ppfdt._kernels.simd cimport HAS_INFINITY, Kernels, LeafTable, kernels, padded
from ppfdt._tree.nodes cimport Node, Walk, route, tabulate
from ppfdt._tree.predictor cimport TreePredictor, add_indicators, add_squares, first_largest


cdef enum Job:
    LEAVES
    CLASSES
    PROBABILITIES


cdef struct Scoring:
    Job job
    Walk walk
    int32_t* indices  # the output, for leaves and classes
    double* probabilities  # the output otherwise; it is added to
    bint weighted, biased  # whether any class weight is not 1, and any bias not 0
    float* z  # [row of the tile][input]
    float* inputs  # scratch: two widths, and the classes
    float* outputs  # [row of the tile][class], padded


cdef void model_scores(TreePredictor tree, const Tile* tile, const int32_t* leaves,
                       Scoring* scoring) noexcept nogil:
    cdef int i, k, width = tree.width, classes = padded(tree.classes)
    cdef LeafTable table = LeafTable(
        &tree.scalings[0, 0, 0], &tree.weights[0, 0, 0], &tree.limits[0],
        scoring.inputs, tree.features, width, tree.stride, tree.classes)
    kernels().tile_logits(&table, tile.data, tile.stride, tile.single, tile.count, leaves,
                          scoring.z, scoring.outputs)
    for i in range(tile.count if tree.coded.shape[0] else 0):
        add_indicators(tree, &tree.weights[leaves[i], 0, 0], scoring.z + i * width,
                       scoring.outputs + i * classes)
    for i in range(tile.count if tree.quadratic else 0):
        add_squares(tree, &tree.weights[leaves[i], 0, 0], scoring.z + i * width, scoring.inputs,
                    scoring.outputs + i * classes)
    for i in range(tile.count if scoring.biased else 0):
        for k in range(tree.classes):
            scoring.outputs[i * classes + k] += tree.bias[k]


cdef inline int32_t weighted_majority(TreePredictor tree, int32_t leaf) noexcept nogil:
    cdef const double* weights = &tree.class_weights[0]
    cdef int k, best = 0
    for k in range(1, tree.classes):
        if tree.counts[leaf, k] * weights[k] > tree.counts[leaf, best] * weights[best]:
            best = k
    return best


cdef inline void add_frequencies(TreePredictor tree, int32_t leaf, double* out) noexcept nogil:
    """Add the leaf's weighted class frequencies, smoothed so that none is zero."""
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
        out[k] += (tree.counts[leaf, k] * weights[k] + smoothing) * total


cdef void choose_classes(TreePredictor tree, const int32_t* leaves, int n, const Scoring* scoring,
                         int32_t* out) noexcept nogil:
    cdef const Node* nodes = scoring.walk.nodes
    cdef const float* outputs = scoring.outputs
    cdef int i, classes = tree.classes, stride = padded(classes)
    cdef bint weighted = scoring.weighted
    for i in range(n):
        if nodes[leaves[i]].uses_model:
            out[i] = first_largest(outputs + i * stride, classes)
        else:
            out[i] = weighted_majority(tree, leaves[i]) if weighted else nodes[leaves[i]].majority


cdef void score_tile(TreePredictor tree, const floating* rows, const Tile* tile, bint complete,
                     Scoring* scoring, Py_ssize_t start) noexcept nogil:
    cdef const Kernels* simd = kernels()
    cdef int32_t leaves[TILE]
    cdef int32_t* indices = scoring.indices + start
    cdef float* outputs
    cdef double* out
    cdef double total
    cdef int32_t leaf
    cdef int i, k
    route(&scoring.walk, rows, tile.stride, tile.count, complete,
          indices if scoring.job == LEAVES else &leaves[0])
    if scoring.job == LEAVES:
        return
    if tree.linear:
        model_scores(tree, tile, leaves, scoring)
    if scoring.job == CLASSES:
        choose_classes(tree, leaves, tile.count, scoring, indices)
        return
    for i in range(tile.count):
        leaf, outputs = leaves[i], scoring.outputs + i * padded(tree.classes)
        out = scoring.probabilities + (start + i) * tree.classes
        if tree.nodes[leaf].uses_model:
            simd.softmax(outputs, tree.classes)
            total = 0
            for k in range(tree.classes):
                total += outputs[k]
            total = 1 / total
            for k in range(tree.classes):
                out[k] += outputs[k] * total
        else:
            add_frequencies(tree, leaf, out)


cdef int score(TreePredictor tree, Tiles rows, bint noisy, Scoring* scoring) except -1:
    cdef int k, non_finite = 0, width = tree.width, classes = padded(tree.classes)
    cdef int n = min(rows.count, rows.tile_rows) if tree.linear else 1
    cdef float* scratch
    cdef Py_ssize_t start = 0
    cdef Tile tile
    if rows.width != tree.features:
        raise ValueError("the rows do not fit the tree")
    scratch = <float*>calloc((n + 3) * (width + classes), sizeof(float))
    if scratch == NULL:
        raise MemoryError("no memory to score in")
    scoring.walk, scoring.weighted, scoring.biased = tree.walk(noisy), False, False
    scoring.inputs, scoring.z = scratch, scratch + 2 * width + classes
    scoring.outputs = scoring.z + n * width
    for k in range(n):
        scoring.z[k * width + tree.features] = 1
    for k in range(tree.classes):
        scoring.weighted |= tree.class_weights[k] != 1
        scoring.biased |= tree.bias[k] != 0
    with nogil:
        tabulate(&scoring.walk, tree.n_nodes, rows.count, rows.single_tiles())
        while start < rows.count:
            tile = rows.tile(start)
            non_finite = rows.non_finite(&tile)
            if non_finite & HAS_INFINITY:
                break
            if tile.single:
                score_tile(tree, <const float*>tile.data, &tile, not non_finite, scoring, start)
            else:
                score_tile(tree, <const double*>tile.data, &tile, not non_finite, scoring, start)
            start += tile.count
        free(scoring.walk.table)
        free(scratch)
    if non_finite & HAS_INFINITY:
        raise OverflowError("a row holds infinity")
    return 0


def find_indices(TreePredictor tree, X, bounds, bint noisy, bint leaves, int32_t[::1] out):
    """Write each row's leaf or class to `out`. Only original rows are clipped to the bounds."""
    cdef Scoring scoring
    if len(out):
        scoring.job = LEAVES if leaves else CLASSES
        scoring.indices, scoring.probabilities = &out[0], NULL
        score(tree, Tiles(X, None if noisy else bounds), noisy, &scoring)


def add_probabilities(TreePredictor tree, X, bounds, bint noisy, double[:, ::1] out):
    """Add each row's class probabilities to `out`."""
    cdef Scoring scoring
    if len(out):
        scoring.job, scoring.indices, scoring.probabilities = PROBABILITIES, NULL, &out[0, 0]
        score(tree, Tiles(X, None if noisy else bounds), noisy, &scoring)
