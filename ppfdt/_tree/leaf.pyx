"""Logistic models at the leaves, learnt by averaged gradient descent and handed to children."""

cimport cython
from libc.math cimport expf, fabs, fabsf, sqrtf
from libc.string cimport memcpy, memset

from ppfdt._kernels.simd cimport BINS, LeafTable, kernels, padded
from ppfdt._tree.predictor cimport add_squares, indicator_of, place_of

import numpy as np

from ppfdt._kernels.arrays import aligned_zeros

include "tuning.pxi"

DESCENT = np.dtype([
    ("squared_gradients", "f4"), ("own_gradients", "f4"), ("steps", "f4"), ("pending", "f4"),
])


cdef inline LeafTable table_of(TreePredictor tree, float* weights) noexcept nogil:
    return LeafTable(&tree.scalings[0, 0, 0], weights, &tree.limits[0], NULL, tree.features,
                     tree.width, tree.stride, tree.classes)


cdef inline float code_in(LeafModels models, const char* row, int which) noexcept nogil:
    """Give a row's code in one of the categorical features."""
    cdef int j = models.tree.coded[which]
    return (<const float*>row)[j] if models.single else <float>(<const double*>row)[j]


@cython.final
cdef class LeafModels:
    """Learns a tree's scalings and, if it is linear, its weights."""

    def __init__(self, TreePredictor tree, settings):
        self.tree, self.forgetful = tree, settings.adapt_to_drift
        # The classes share the squared gradients that set the step, so each has about 2 / classes.
        self.rate = RATE_ON_DRAWS if settings.restored else RATE * sqrtf(tree.classes / 2.0)
        tree.limits.base[:tree.features] = np.where(settings.categorical, 0, CLIP)
        self.abreast = 1 if self.forgetful or tree.quadratic else LESSONS
        memset(self.taken, -1, sizeof(self.taken))
        self.inputs = aligned_zeros((self.abreast, tree.width), np.float32)
        self.indicators = np.zeros((self.abreast, len(tree.coded)), np.int32)
        self.prior_shift = np.zeros(tree.classes, np.float32)
        self.recent_errors = np.zeros(tree.classes, np.float32)
        self.shift_rate = np.full(1, FIRST_SHIFT_RATE, np.float32)
        # A draw has seen its label, so its error cannot tell how fast the shift should move.
        self.meta_rate = 0 if settings.restored else SHIFT_META_RATE
        self.outputs = aligned_zeros((LESSONS, padded(tree.classes)), np.float32)
        self.squares = np.zeros(tree.width, np.float32)
        self.effect_gradients = np.zeros((0, len(tree.coded)), np.float32)
        self.iterates, self.descents = tree.weights.base[:0].copy(), np.zeros(0, DESCENT)

    cdef void find_logits(self, float* weights, int n) noexcept nogil:
        """Write the first n lessons' `inputs`, and their logits under weights[node][class]."""
        cdef LeafTable table = table_of(self.tree, weights)
        cdef Py_ssize_t i, size = self.tree.classes * <Py_ssize_t>self.tree.stride
        kernels().lesson_logits(&table, self.lessons, n, self.single, &self.inputs[0, 0],
                                &self.outputs[0, 0], self.outputs.shape[1])
        for i in range(n if self.tree.coded.shape[0] else 0):
            self.add_categories(weights + self.lessons[i].node * size, i)
        if self.tree.quadratic:
            add_squares(self.tree, weights + self.lessons[0].node * size, self.lessons[0].row,
                        self.single, self.lessons[0].node, &self.squares[0], &self.outputs[0, 0], 1)

    cdef void add_categories(self, const float* weights, int lesson) noexcept nogil:
        cdef float* logits = &self.outputs[lesson, 0]
        cdef Py_ssize_t k, place, stride = self.tree.stride
        cdef int which, at
        cdef float code
        for which in range(self.tree.coded.shape[0]):
            code = code_in(self, self.lessons[lesson].row, which)
            at = self.tree.width + which * BINS + indicator_of(code)
            self.indicators[lesson, which] = at
            for k in range(self.tree.classes):
                logits[k] += weights[k * stride + at]
            place = place_of(self.tree, code)
            for k in range(self.tree.classes if 0 <= place < self.tree.n_places else 0):
                logits[k] += self.tree.effects[place, which, k]

    cdef void learn(self) noexcept nogil:
        """Take one step on the log loss of each row that waits."""
        cdef int i, k, n = self.waiting, classes = self.tree.classes, pitch = self.outputs.shape[1]
        cdef Descent* descent
        if not n:
            return
        cdef LeafTable table = table_of(self.tree, &self.iterates[0, 0, 0])
        self.find_logits(table.weights, n)
        for k in range(classes if self.forgetful else 0):
            self.outputs[0, k] += self.prior_shift[k]
        kernels().lesson_errors(self.lessons, n, classes, &self.outputs[0, 0], pitch)
        if self.forgetful:
            self.learn_shift(&self.outputs[0, 0], self.lessons[0].weight)
        for i in range(n):
            self.choose_steps(i)
        kernels().descend_lessons(&table, self.lessons, n, &self.inputs[0, 0], &self.outputs[0, 0],
                                  pitch)
        for i in range(n if self.tree.coded.shape[0] else 0):
            self.descend_categories(i)
        if self.tree.most_places:
            self.learn_effects()
        if self.tree.quadratic:
            self.descend_squares()
        for i in range(n):
            descent = &self.descents[self.lessons[i].node]
            descent.pending += self.lessons[i].weight
            if descent.pending >= AVERAGE_EVERY or descent.steps < AVERAGE_EVERY:
                self.average(self.lessons[i].node)
        memset(self.taken, -1, sizeof(self.taken))
        self.waiting = 0

    cdef inline void choose_steps(self, int lesson) noexcept nogil:
        """Set a lesson's steps from its errors, as in AdaGrad. They include its weight."""
        cdef QueuedRow* own = &self.lessons[lesson]
        cdef Descent* descent = &self.descents[own.node]
        cdef int inputs = self.tree.features * (1 + self.tree.quadratic) + 1
        if self.forgetful:
            descent.squared_gradients *= 1 - 1 / FORGETFUL_ROWS
            descent.own_gradients *= 1 - 1 / FORGETFUL_ROWS
        if own.weight != 1:
            # One row may double the squared gradients and no more, or it would freeze the leaf.
            # A few heavy rows raise this limit until it holds them all in full.
            own.weight = min(own.weight, sqrtf(START_GRADIENTS + descent.squared_gradients))
        cdef float miss = self.outputs[lesson, own.label] * own.weight
        descent.squared_gradients += miss * miss
        own.step = own.weight * self.rate / sqrtf((START_GRADIENTS + descent.squared_gradients)
                                                  * inputs)
        # A split is made because the classes' shares differ, so the intercepts get a further step,
        # which the parent's rows have hardly slowed.
        descent.own_gradients += miss * miss
        own.intercept_step = own.weight * INTERCEPT_RATE / (INTERCEPT_GRADIENTS
                                                            + descent.own_gradients)

    cdef void descend_categories(self, int lesson) noexcept nogil:
        cdef float* weights
        cdef float change
        cdef int k, which
        for k in range(self.tree.classes):
            weights = &self.iterates[self.lessons[lesson].node, k, 0]
            change = self.lessons[lesson].step * self.outputs[lesson, k]
            for which in range(self.tree.coded.shape[0]):
                weights[self.indicators[lesson, which]] -= change

    cdef void descend_squares(self) noexcept nogil:
        cdef float* weights
        cdef int j, k
        for k in range(self.tree.classes):
            weights = &self.iterates[self.lessons[0].node, k, self.tree.stride - self.tree.width]
            for j in range(self.tree.width):
                weights[j] -= self.lessons[0].step * self.outputs[0, k] * self.squares[j]

    cdef void learn_shift(self, const float* errors, float weight) noexcept nogil:
        """Move the shift of the classes' logits, and learn how fast it should move.

        The rate descends the log loss too, as in IDBD (Sutton, 1992). It rises while errors agree
        with the recent ones, as they do where labels come in runs.
        """
        cdef int k
        cdef float agreement = 0, fading, rate = self.shift_rate[0]
        cdef float step = min(rate * weight, MOST_SHIFT_RATE)
        for k in range(self.tree.classes):
            # An error's part in the shift fades as later steps correct it: by rate * 2 p (1 - p).
            fading = min(2 * rate * fabsf(errors[k]) * (1 - fabsf(errors[k])) + 1 / SHIFT_ROWS, 1)
            agreement += errors[k] * self.recent_errors[k]
            self.recent_errors[k] += errors[k] - fading * self.recent_errors[k]
            self.prior_shift[k] -= step * errors[k] + self.prior_shift[k] * (1 / SHIFT_ROWS)
        # The sum of recent errors grows as 1 / sqrt(rate), by chance alone.
        rate *= expf(self.meta_rate * sqrtf(rate) * agreement)
        self.shift_rate[0] = min(max(rate, LEAST_SHIFT_RATE), MOST_SHIFT_RATE)

    cdef bint has_places(self, const char* row) noexcept nogil:
        """Tell whether the effects have room for the next row's categories."""
        cdef int which
        self.wanted_places = 0
        for which in range(self.tree.coded.shape[0]):
            self.wanted_places = max(self.wanted_places,
                                     place_of(self.tree, code_in(self, row, which)) + 1)
        return self.wanted_places <= self.effect_gradients.shape[0]

    cdef void learn_effects(self) noexcept nogil:
        """Each category has its own step, which starts large since most have few rows.

        Only the first lesson can have a rare category.
        """
        cdef QueuedRow* own = &self.lessons[0]
        cdef int k, which
        cdef Py_ssize_t place
        cdef float step, miss = self.outputs[0, own.label] * own.weight
        cdef float* gradients
        for which in range(self.tree.coded.shape[0]):
            place = place_of(self.tree, code_in(self, own.row, which))
            if not 0 <= place < self.effect_gradients.shape[0]:
                continue
            self.tree.n_places = max(self.tree.n_places, place + 1)
            gradients = &self.effect_gradients[place, which]
            gradients[0] += miss * miss - self.forgetful * gradients[0] * (1 / FORGETFUL_ROWS)
            step = own.weight * EFFECT_RATE / sqrtf(EFFECT_GRADIENTS + gradients[0])
            for k in range(self.tree.classes):
                self.tree.effects[place, which, k] -= step * self.outputs[0, k]

    cdef void average(self, Py_ssize_t node) noexcept nogil:
        cdef Descent* descent = &self.descents[node]
        cdef float pull = RECENCY * descent.pending / (descent.steps + RECENCY * descent.pending)
        kernels().pull_towards(&self.tree.weights[node, 0, 0], &self.iterates[node, 0, 0], pull,
                               <Py_ssize_t>self.tree.classes * self.tree.stride)
        # Beyond a million rows float32 would lose the update, so the average starts to roll.
        descent.steps = min(descent.steps + descent.pending,
                            FORGETFUL_ROWS if self.forgetful else <float>1e6)
        descent.pending = 0

    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent, float share) noexcept nogil:
        """Start a child from its parent's model. It has this share of the parent's rows."""
        cdef Descent old = self.descents[parent]
        cdef size_t size = self.iterates.strides[0]
        memcpy(&self.tree.scalings[node, 0, 0], &self.tree.scalings[parent, 0, 0],
               self.tree.scalings.strides[0])
        self.descents[node] = Descent(
            squared_gradients=old.squared_gradients * INHERITED_GRADIENTS,
            # Heavy rows make each gradient large, and the first steps must allow for that.
            own_gradients=old.squared_gradients / (old.steps + 1) * INTERCEPT_ROWS,
            steps=old.steps * INHERITED_STEPS * share,
            pending=0)
        if self.tree.linear:
            memcpy(&self.tree.weights[node, 0, 0], &self.tree.weights[parent, 0, 0], size)
            memcpy(&self.iterates[node, 0, 0], &self.tree.weights[parent, 0, 0], size)

    cdef void rescale(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil:
        """Make z (z - shift) / spread, and rewrite the weights so that the model stays the same."""
        cdef int j, k
        cdef double* centres = &self.tree.scalings[node, 0, 0]
        cdef double* scales = &self.tree.scalings[node, 1, 0]
        cdef float moved, stretch
        cdef double centre, scale
        for j in range(self.tree.features):
            centre, scale = centres[j] + shift[j] / scales[j], scales[j] / spread[j]
            if not (fabs(centre) < 1e308 and 1e-308 < scale < 1e308):
                continue
            centres[j], scales[j] = centre, scale
            # Beyond the clip the old model was flat.
            moved = min(max(shift[j], -CLIP), CLIP)
            stretch = min(spread[j], CLIP) if moved == shift[j] else 0
            for k in range(self.tree.classes if self.tree.linear else 0):
                rewrite(self.tree, &self.tree.weights[node, k, 0], j, moved, stretch)
                rewrite(self.tree, &self.iterates[node, k, 0], j, moved, stretch)


cdef inline void rewrite(TreePredictor tree, float* weights, int j, float moved,
                         float stretch) noexcept nogil:
    """Put moved + stretch * z in the place of one input z."""
    cdef float* curve = weights + tree.stride - tree.width + j
    weights[tree.features] += weights[j] * moved
    if tree.quadratic:
        weights[tree.features] += curve[0] * (moved * moved + stretch * stretch - 1) / 2
        weights[j] += curve[0] * moved
        curve[0] *= stretch * stretch
    weights[j] *= stretch
