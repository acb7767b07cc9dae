"""Logistic models at the leaves, learnt by averaged gradient descent and handed to children."""

cimport cython
from libc.math cimport fabs, sqrtf
from libc.string cimport memcpy

from ppfdt._kernels.simd cimport Kernels, kernels, padded
from ppfdt._tree.predictor cimport add_indicators, first_largest, indicator

import numpy as np

include "tuning.pxi"

DESCENT = np.dtype([
    ("squared_gradients", "f4"), ("steps", "f4"), ("advantage", "f4"), ("pending", "i4"),
])


@cython.final
cdef class LeafModels:
    """Learns a tree's scalings and, if it is linear, its weights."""

    def __init__(self, TreePredictor tree, settings):
        self.tree, self.forgetful = tree, settings.adapt_to_drift
        self.rate = RATE_ON_DRAWS if settings.restored else RATE
        tree.limits.base[:tree.features] = np.where(settings.categorical, 0, CLIP)
        self.z, self.inputs = np.zeros((2, tree.width), np.float32)
        self.z[tree.features] = 1
        self.prior_shift = np.zeros(tree.classes, np.float32)
        self.outputs = np.zeros(padded(tree.classes), np.float32)
        self.iterates, self.descents = tree.weights.base[:0].copy(), np.zeros(0, DESCENT)

    cdef int guess(self, const float* weights) noexcept nogil:
        """Write the logits of the row in hand to `outputs`, and give the likeliest class."""
        kernels().logits(&self.z[0], &self.tree.limits[0], &self.inputs[0], weights,
                         self.tree.width, self.tree.stride, self.tree.classes, &self.outputs[0])
        add_indicators(self.tree, weights, &self.z[0], &self.outputs[0])
        return first_largest(&self.outputs[0], self.tree.classes)

    cdef int learn(self, Py_ssize_t node, int label) noexcept nogil:
        """Take one step on the log loss, and return the class predicted before it."""
        cdef const Kernels* simd = kernels()
        cdef Descent* descent = &self.descents[node]
        cdef float* weights = &self.iterates[node, 0, 0]
        cdef float* errors = &self.outputs[0]
        cdef int k, which, at, classes = self.tree.classes, guess = self.guess(weights)
        cdef float miss, step
        for k in range(classes if self.forgetful else 0):
            errors[k] += self.prior_shift[k]
        simd.softmax(errors, classes)
        miss = 1 - errors[label]
        errors[label] = -miss
        if self.forgetful:
            for k in range(classes):
                self.prior_shift[k] -= (SHIFT_RATE * errors[k]
                                        + self.prior_shift[k] * (1 / SHIFT_ROWS))
            descent.squared_gradients *= 1 - 1 / FORGETFUL_ROWS
        descent.squared_gradients += miss * miss
        step = self.rate / sqrtf(
            (START_GRADIENTS + descent.squared_gradients) * (self.tree.features + 1))
        for k in range(classes):
            errors[k] *= step
        simd.descend(weights, &self.inputs[0], errors, self.tree.width, self.tree.stride, classes)
        for which in range(self.tree.coded.shape[0]):
            at = indicator(self.tree, &self.z[0], which)
            for k in range(classes):
                weights[<Py_ssize_t>k * self.tree.stride + at] -= errors[k]
        descent.pending += 1
        if descent.pending >= AVERAGE_EVERY or descent.steps < AVERAGE_EVERY:
            self.average(node)
        return guess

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

    cdef void credit(self, Py_ssize_t node, int advantage) noexcept nogil:
        """Add to a model's advantage over the majority class, and choose which of them answers."""
        cdef float* total = &self.descents[node].advantage
        total[0] = min(max(total[0] + advantage, -ADVANTAGE_LIMIT), ADVANTAGE_LIMIT)
        self.tree.nodes[node].uses_model = self.tree.linear and total[0] > -HEAD_START

    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent) noexcept nogil:
        cdef Descent old = self.descents[parent]
        cdef size_t size = self.iterates.strides[0]
        memcpy(&self.tree.scalings[node, 0, 0], &self.tree.scalings[parent, 0, 0],
               self.tree.scalings.strides[0])
        self.descents[node] = Descent(
            old.squared_gradients * INHERITED, old.steps * INHERITED, old.advantage * INHERITED, 0)
        if self.tree.linear:
            memcpy(&self.tree.weights[node, 0, 0], &self.tree.weights[parent, 0, 0], size)
            memcpy(&self.iterates[node, 0, 0], &self.tree.weights[parent, 0, 0], size)

    cdef void rescale(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil:
        """Make z (z - shift) / spread, and rewrite the weights so that the model stays the same."""
        cdef int j, k, intercept = self.tree.features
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
                self.tree.weights[node, k, intercept] += self.tree.weights[node, k, j] * moved
                self.iterates[node, k, intercept] += self.iterates[node, k, j] * moved
                self.tree.weights[node, k, j] *= stretch
                self.iterates[node, k, j] *= stretch
