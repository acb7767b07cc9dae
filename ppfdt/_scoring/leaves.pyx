"""Score batches of rows with a tree. Nothing here writes to the tree, so threads may share it."""

from cython cimport floating
from libc.math cimport log
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free

from ppfdt._core cimport Tree
from ppfdt._tree.leaf cimport Descent, add_indicators, first_largest
from ppfdt._tree.nodes cimport Growth, Walk, route, tabulate
from ppfdt._kernels.rows cimport TILE, Rows, Tile
from ppfdt._kernels.simd cimport HAS_INFINITY, Kernels, LeafTable, kernels, padded

# A leaf keeps its model until the majority class has been right this many more times.
MODEL_HEAD_START = 4
cdef float HEAD_START = MODEL_HEAD_START

cdef enum Job:
    LEAVES
    CLASSES
    PROBABILITIES


cdef struct Scoring:
    Job job
    Walk walk
    int32_t* indices  # the output, for leaves and classes
    double* probabilities  # the output otherwise; it is added to
    const double* class_weights
    float* bias  # per class: what `class_bias` adds to its logit
    bint biased
    float* z  # [row of the tile][input]
    float* inputs
    float* outputs  # [row of the tile][class], padded


cdef void model_scores(Tree tree, const Tile* tile, const int32_t* leaves,
                       Scoring* scoring) noexcept nogil:
    cdef int i, k, width = tree.models.width, classes = padded(tree.classes)
    cdef LeafTable table = LeafTable(
        &tree.models.frames[0, 0, 0], &tree.models.weights[0, 0, 0], &tree.models.limit[0],
        scoring.inputs, tree.features, width, tree.models.stride, tree.classes)
    kernels().tile_logits(&table, tile.data, tile.stride, tile.single, tile.count, leaves,
                          scoring.z, scoring.outputs)
    for i in range(tile.count if tree.has_categories else 0):
        add_indicators(tree.models, &tree.models.weights[leaves[i], 0, 0], scoring.z + i * width,
                       scoring.outputs + i * classes)
    for i in range(tile.count if scoring.biased else 0):
        for k in range(tree.classes):
            scoring.outputs[i * classes + k] += scoring.bias[k]


cdef inline bint uses_model(bint linear, const Descent* descent) noexcept nogil:
    return linear and descent.lead > -HEAD_START


cdef inline int32_t weighted_majority(Tree tree, const double* weights,
                                      int32_t leaf) noexcept nogil:
    cdef int k, best = 0
    for k in range(1, tree.classes):
        if tree.counts[leaf, k] * weights[k] > tree.counts[leaf, best] * weights[best]:
            best = k
    return best


cdef inline void add_frequencies(Tree tree, const double* weights, int32_t leaf,
                                 double* out) noexcept nogil:
    """Add the leaf's weighted class frequencies, smoothed so that none is zero."""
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


cdef void choose_classes(Tree tree, const int32_t* leaves, int n, const Scoring* scoring,
                         int32_t* out) noexcept nogil:
    cdef const Growth* growth = &tree.growth[0]
    cdef const Descent* descents = &tree.models.descents[0]
    cdef const float* outputs = scoring.outputs
    cdef int i, classes = tree.classes, stride = padded(classes)
    cdef bint linear = tree.models.linear
    if not linear and not tree.weighted:
        for i in range(n):
            out[i] = growth[leaves[i]].majority
        return
    for i in range(n):
        if uses_model(linear, descents + leaves[i]):
            out[i] = first_largest(outputs + i * stride, classes)
        else:
            out[i] = weighted_majority(tree, scoring.class_weights, leaves[i])


cdef void score_tile(Tree tree, const floating* rows, const Tile* tile, bint complete,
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
    if tree.models.linear:
        model_scores(tree, tile, leaves, scoring)
    if scoring.job == CLASSES:
        choose_classes(tree, leaves, tile.count, scoring, indices)
        return
    for i in range(tile.count):
        leaf, outputs = leaves[i], scoring.outputs + i * padded(tree.classes)
        out = scoring.probabilities + (start + i) * tree.classes
        if uses_model(tree.models.linear, &tree.models.descents[leaf]):
            simd.softmax(outputs, tree.classes)
            total = 0
            for k in range(tree.classes):
                total += outputs[k]
            total = 1 / total
            for k in range(tree.classes):
                out[k] += outputs[k] * total
        else:
            add_frequencies(tree, scoring.class_weights, leaf, out)


cdef bint score(Tree tree, Rows rows, bint noisy, Scoring* scoring) except -1:
    cdef int k, oddities = 0, width = tree.models.width, classes = padded(tree.classes)
    cdef int n = min(rows.count, rows.tile_rows) if tree.models.linear else 1
    cdef float* scratch
    cdef Py_ssize_t start = 0
    cdef Tile tile
    if rows.width != tree.features:
        raise ValueError("the rows do not fit the tree")
    scratch = <float*>calloc((n + 1) * (width + classes), sizeof(float))
    if scratch == NULL:
        raise MemoryError("no memory to score in")
    tree.refresh_weights()  # every scorer writes the same values
    scoring.walk, scoring.class_weights = tree.walk(noisy), &tree.class_weights[0]
    scoring.inputs, scoring.z = &scratch[0], &scratch[width]
    scoring.bias = &scratch[(n + 1) * width]
    scoring.outputs, scoring.biased = scoring.bias + classes, False
    for k in range(n):
        scoring.z[k * width + tree.features] = 1
    for k in range(tree.classes):
        scoring.bias[k] = class_bias(tree, k)
        scoring.biased |= scoring.bias[k] != 0
    with nogil:
        tabulate(&scoring.walk, tree.n_nodes, rows.count, rows.single_tiles())
        while start < rows.count:
            tile = rows.tile(start)
            oddities = rows.oddities(&tile)
            if oddities & HAS_INFINITY:
                break
            if tile.single:
                score_tile(tree, <const float*>tile.data, &tile, not oddities, scoring, start)
            else:
                score_tile(tree, <const double*>tile.data, &tile, not oddities, scoring, start)
            start += tile.count
        free(scoring.walk.table)
        free(scratch)
    return not oddities & HAS_INFINITY


cpdef float class_bias(Tree tree, int k) noexcept:
    """What a class's weight and tilt add to its logit. One not yet seen is all but ruled out."""
    if tree.class_weights[k] and tree.class_totals[k]:
        return log(tree.class_weights[k]) + tree.models.tilt[k]
    return -30


def find_indices(Tree tree, X, bounds, bint noisy, bint leaves, int32_t[::1] out):
    """Write each row's leaf or class to `out`. False if a row holds infinity."""
    cdef Scoring scoring
    if not len(out):
        return True
    scoring.job = LEAVES if leaves else CLASSES
    scoring.indices, scoring.probabilities = &out[0], NULL
    return score(tree, Rows(X, bounds), noisy, &scoring)


def add_probabilities(Tree tree, X, bounds, bint noisy, double[:, ::1] out):
    """Add each row's class probabilities to `out`. False if a row holds infinity."""
    cdef Scoring scoring
    if not len(out):
        return True
    scoring.job, scoring.indices, scoring.probabilities = PROBABILITIES, NULL, &out[0, 0]
    return score(tree, Rows(X, bounds), noisy, &scoring)
