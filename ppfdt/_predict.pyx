"""Score batches of rows with a tree. Nothing here writes to the tree, so threads may share it."""

from cython cimport floating
from libc.math cimport log
from libc.stdint cimport int32_t

from ppfdt._core cimport Tree
from ppfdt._leaf cimport first_largest, logits
from ppfdt._nodes cimport Walk, route
from ppfdt._rows cimport TILE, Rows, Tile, standardise
from ppfdt._simd cimport HAS_INFINITY, Kernels, kernels, padded

import numpy as np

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
    float* bias  # per class: the log of its weight, or very low for a class not yet seen
    bint biased
    float* z
    float* inputs
    float* outputs


cdef inline void model_scores(Tree tree, const Kernels* simd, Scoring* scoring, int32_t leaf,
                              const floating* row) noexcept nogil:
    cdef int k
    cdef const double* frame = &tree.models.frames[leaf, 0, 0]
    standardise(simd, row, frame, frame + tree.features, scoring.z, tree.features)
    logits(tree.models, simd, &tree.models.weights[leaf, 0, 0], scoring.z, scoring.inputs,
           scoring.outputs)
    if scoring.biased:
        for k in range(tree.classes):
            scoring.outputs[k] += scoring.bias[k]


cdef inline bint uses_model(Tree tree, int32_t leaf) noexcept nogil:
    return tree.models.linear and tree.models.descents[leaf].lead > -HEAD_START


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
    cdef double total = 0, smoothing = INFINITE
    for k in range(tree.classes):
        total += tree.counts[leaf, k] * weights[k]
        if 0 < weights[k] < smoothing:
            smoothing = weights[k]
    total = 1 / (total + smoothing)
    smoothing /= tree.classes
    for k in range(tree.classes):
        out[k] += (tree.counts[leaf, k] * weights[k] + smoothing) * total


cdef double INFINITE = 1e300


cdef void score_tile(Tree tree, const floating* rows, const Tile* tile, bint plain,
                     Scoring* scoring, Py_ssize_t start) noexcept nogil:
    cdef const Kernels* simd = kernels()
    cdef int32_t leaves[TILE]
    cdef int32_t* indices = scoring.indices + start
    cdef const floating* row
    cdef double* out
    cdef double total
    cdef int32_t leaf
    cdef int i, k
    route(&scoring.walk, rows, tile.stride, tile.count, plain,
          indices if scoring.job == LEAVES else &leaves[0])
    if scoring.job == LEAVES:
        return
    if scoring.job == CLASSES and not tree.models.linear and not tree.weighted:
        for i in range(tile.count):
            indices[i] = tree.growth[leaves[i]].majority
        return
    for i in range(tile.count):
        row, leaf = <const floating*>(<const char*>rows + i * tile.stride), leaves[i]
        out = scoring.probabilities + (start + i) * tree.classes
        if uses_model(tree, leaf):
            model_scores(tree, simd, scoring, leaf, row)
            if scoring.job == CLASSES:
                indices[i] = first_largest(scoring.outputs, tree.classes)
                continue
            simd.softmax(scoring.outputs, tree.classes)
            total = 0
            for k in range(tree.classes):
                total += scoring.outputs[k]
            total = 1 / total
            for k in range(tree.classes):
                out[k] += scoring.outputs[k] * total
        elif scoring.job == CLASSES:
            indices[i] = weighted_majority(tree, scoring.class_weights, leaf)
        else:
            add_frequencies(tree, scoring.class_weights, leaf, out)


cdef bint score(Tree tree, Rows rows, bint noisy, Scoring* scoring) except -1:
    cdef int k, oddities = 0, width = tree.models.width, classes = padded(tree.classes)
    cdef float[::1] scratch = np.zeros(2 * width + 2 * classes, np.float32)
    cdef Py_ssize_t start = 0
    cdef Tile tile
    if rows.width != tree.features:
        raise ValueError("the rows do not fit the tree")
    tree.refresh_weights()  # every scorer writes the same values
    scoring.walk, scoring.class_weights = tree.walk(noisy), &tree.class_weights[0]
    scoring.z, scoring.inputs = &scratch[0], &scratch[width]
    scoring.outputs, scoring.bias = &scratch[2 * width], &scratch[2 * width + classes]
    scoring.z[tree.features], scoring.biased = 1, False
    for k in range(tree.classes):
        scoring.bias[k] = class_bias(tree, k)
        scoring.biased |= scoring.bias[k] != 0
    with nogil:
        while start < rows.count:
            tile = rows.tile(start)
            oddities = rows.oddities(&tile)
            if oddities & HAS_INFINITY:
                break
            if tile.single:
                score_tile(tree, <const float*>tile.data, &tile,
                           not (oddities or tree.has_categories), scoring, start)
            else:
                score_tile(tree, <const double*>tile.data, &tile,
                           not (oddities or tree.has_categories), scoring, start)
            start += tile.count
    return not oddities & HAS_INFINITY


cpdef float class_bias(Tree tree, int k) noexcept:
    """What a class's weight adds to its logit. A class not yet seen is all but ruled out."""
    return log(tree.class_weights[k]) if tree.class_weights[k] and tree.class_totals[k] else -30


def find_indices(Tree tree, X, bounds, bint noisy, bint leaves, int32_t[::1] out):
    """Write each row's leaf or class to `out`. False if a row holds infinity."""
    cdef Scoring scoring
    scoring.job = LEAVES if leaves else CLASSES
    scoring.indices, scoring.probabilities = &out[0], NULL
    return score(tree, Rows(X, bounds), noisy, &scoring)


def add_probabilities(Tree tree, X, bounds, bint noisy, double[:, ::1] out):
    """Add each row's class probabilities to `out`. False if a row holds infinity."""
    cdef Scoring scoring
    scoring.job, scoring.indices, scoring.probabilities = PROBABILITIES, NULL, &out[0, 0]
    return score(tree, Rows(X, bounds), noisy, &scoring)
