"""Logistic models at the leaves, learnt by averaged gradient descent and handed to children."""

cimport cython
from libc.math cimport expf, fabs, fabsf, sqrtf
from libc.string cimport memcpy

from ppfdt._kernels.simd cimport Kernels, kernels, padded
from ppfdt._tree.predictor cimport add_indicators, add_squares, indicator, place_of

import numpy as np

include "tuning.pxi"

DESCENT = np.dtype([
    ("squared_gradients", "f4"), ("own_gradients", "f4"), ("steps", "f4"), ("pending", "f4"),
])


@cython.final
cdef class LeafModels:
    """Learns a tree's scalings and, if it is linear, its weights."""

    def __init__(self, TreePredictor tree, settings):
        self.tree, self.forgetful = tree, settings.adapt_to_drift
        # The classes share the squared gradients that set the step, so each has about 2 / classes.
        self.rate = RATE_ON_DRAWS if settings.restored else RATE * sqrtf(tree.classes / 2.0)
        tree.limits.base[:tree.features] = np.where(settings.categorical, 0, CLIP)
        is_shared = self.forgetful or tree.quadratic or tree.most_places
        self.abreast = 1 if is_shared else MOST_LESSONS
        self.z, self.inputs = np.zeros((2, self.abreast, tree.width), np.float32)
        self.z[:, tree.features] = 1
        self.prior_shift = np.zeros(tree.classes, np.float32)
        self.recent_errors = np.zeros(tree.classes, np.float32)
        self.shift_rate = np.full(1, FIRST_SHIFT_RATE, np.float32)
        # A draw has seen its label, so its error cannot tell how fast the shift should move.
        self.meta_rate = 0 if settings.restored else SHIFT_META_RATE
        self.outputs = np.zeros((self.abreast, padded(tree.classes)), np.float32)
        self.squares = np.zeros(2 * tree.width + padded(tree.classes), np.float32)
        self.effect_gradients = np.zeros((0, len(tree.coded)), np.float32)
        self.iterates, self.descents = tree.weights.base[:0].copy(), np.zeros(0, DESCENT)

    cdef void find_logits(self, const float* weights, int lesson) noexcept nogil:
        """Write a row's logits to its `outputs`."""
        cdef const float* z = &self.z[lesson, 0]
        cdef float* logits = &self.outputs[lesson, 0]
        kernels().logits(z, &self.tree.limits[0], &self.inputs[lesson, 0], weights, self.tree.width,
                         self.tree.stride, self.tree.classes, logits)
        add_indicators(self.tree, weights, z, logits)
        if self.tree.quadratic:
            add_squares(self.tree, weights, z, &self.squares[0], logits)

    cdef void learn(self) noexcept nogil:
        """Take one step on the log loss of each row that waits."""
        cdef int i, k
        for i in range(self.waiting):
            self.find_logits(&self.iterates[self.lessons[i].node, 0, 0], i)
        for i in range(self.waiting):
            for k in range(self.tree.classes if self.forgetful else 0):
                self.outputs[i, k] += self.prior_shift[k]
            kernels().softmax(&self.outputs[i, 0], self.tree.classes)
        for i in range(self.waiting):
            self.descend(i)
        self.waiting = 0

    cdef inline void descend(self, int lesson) noexcept nogil:
        """Move the weights, given the row's probabilities in its `outputs`."""
        cdef const Kernels* simd = kernels()
        cdef Py_ssize_t node = self.lessons[lesson].node, label = self.lessons[lesson].label
        cdef Descent* descent = &self.descents[node]
        cdef float* weights = &self.iterates[node, 0, 0]
        cdef float* errors = &self.outputs[lesson, 0]
        cdef int k, which, at, classes = self.tree.classes
        cdef float step, weight = self.lessons[lesson].weight, miss = 1 - errors[label]
        errors[label] = -miss
        if self.forgetful:
            self.learn_shift(errors, weight)
            descent.squared_gradients *= 1 - 1 / FORGETFUL_ROWS
            descent.own_gradients *= 1 - 1 / FORGETFUL_ROWS
        if weight != 1:
            # One row may double the squared gradients and no more, or it would freeze the leaf.
            # A few heavy rows raise this limit until it holds them all in full.
            weight = min(weight, sqrtf(START_GRADIENTS + descent.squared_gradients))
            miss *= weight
            for k in range(classes):
                errors[k] *= weight
        if self.tree.most_places:
            self.learn_effects(miss)
        # A split is made because the classes' shares differ, so the intercepts get a further step,
        # which the parent's rows have hardly slowed.
        descent.own_gradients += miss * miss
        step = INTERCEPT_RATE / (INTERCEPT_GRADIENTS + descent.own_gradients)
        for k in range(classes):
            weights[<Py_ssize_t>k * self.tree.stride + self.tree.features] -= step * errors[k]
        descent.squared_gradients += miss * miss
        step = self.rate / sqrtf((START_GRADIENTS + descent.squared_gradients)
                                 * (self.tree.features * (1 + self.tree.quadratic) + 1))
        for k in range(classes):
            errors[k] *= step
        simd.descend(weights, &self.inputs[lesson, 0], errors, self.tree.width, self.tree.stride,
                     classes)
        if self.tree.quadratic:
            simd.descend(weights + self.tree.stride - self.tree.width, &self.squares[0], errors,
                         self.tree.width, self.tree.stride, classes)
        for which in range(self.tree.coded.shape[0]):
            at = indicator(self.tree, &self.z[lesson, 0], which)
            for k in range(classes):
                weights[<Py_ssize_t>k * self.tree.stride + at] -= errors[k]
        descent.pending += weight
        if descent.pending >= AVERAGE_EVERY or descent.steps < AVERAGE_EVERY:
            self.average(node)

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

    cdef bint has_places(self, const float* z) noexcept nogil:
        """Tell whether the effects have room for a row's categories."""
        cdef int which
        self.wanted_places = 0
        for which in range(self.tree.coded.shape[0]):
            self.wanted_places = max(self.wanted_places,
                                     place_of(self.tree, z[self.tree.coded[which]]) + 1)
        return self.wanted_places <= self.effect_gradients.shape[0]

    cdef void learn_effects(self, float miss) noexcept nogil:
        """Each category has its own step, which starts large since most have few rows."""
        cdef int k, which
        cdef Py_ssize_t place
        cdef float step
        cdef float* gradients
        for which in range(self.tree.coded.shape[0]):
            place = place_of(self.tree, self.z[0, self.tree.coded[which]])
            if not 0 <= place < self.effect_gradients.shape[0]:
                continue
            self.tree.n_places = max(self.tree.n_places, place + 1)
            gradients = &self.effect_gradients[place, which]
            gradients[0] += miss * miss - self.forgetful * gradients[0] * (1 / FORGETFUL_ROWS)
            step = EFFECT_RATE / sqrtf(EFFECT_GRADIENTS + gradients[0])
            for k in range(self.tree.classes):
                self.tree.effects[place, which, k] -= step * self.outputs[0, k]

    cdef void average(self, Py_ssize_t node) noexcept nogil:
        cdef Descent* descent = &self.descents[node]
        cdef float* weights = &self.tree.weights[node, 0, 0]
        cdef const float* iterates = &self.iterates[node, 0, 0]
        cdef float pull = RECENCY * descent.pending / (descent.steps + RECENCY * descent.pending)
        cdef Py_ssize_t i
        for i in range(<Py_ssize_t>self.tree.classes * self.tree.stride):
            weights[i] += pull * (iterates[i] - weights[i])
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
