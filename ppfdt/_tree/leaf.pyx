"""Logistic models at the leaves, learnt by averaged gradient descent and handed to children."""

from libc.math cimport fabs, sqrtf
from libc.string cimport memcpy

from ppfdt._kernels.simd cimport kernels, padded

import numpy as np

DESCENT = np.dtype([("energy", "f4"), ("steps", "f4"), ("lead", "f4"), ("pending", "i4")])

cdef float CLIP = 4  # spreads from the centre, so that an outlier cannot throw the weights
cdef float RATE = 2
cdef float RATE_ON_DRAWS = 0.5  # replays give these models time to get there
cdef float START_ENERGY = 4
cdef float INHERITED = 0.25  # a child's share of its parent's energy, steps and lead
cdef float RECENCY = 3  # row t weighs about t ** (RECENCY - 1) in the average
cdef float FORGETFUL_ROWS = 10000  # that a forgetful model remembers
cdef float TILT_RATE = 0.06
cdef float TILT_ROWS = 150  # over which the tilt fades, and leaves lasting change to the models
cdef int AVERAGE_EVERY = 8


cdef class LeafModels:
    """Every node's frame and, if `linear`, its model. `forgetful` models never settle."""

    def __init__(self, categorical, int classes, bint linear, bint forgetful, bint restored):
        self.features, self.classes = len(categorical), classes
        self.linear, self.forgetful = linear, forgetful
        self.rate = RATE_ON_DRAWS if restored else RATE
        self.categorical = np.flatnonzero(categorical).astype(np.int32)
        self.width = padded(self.features + 1)
        self.stride = self.width + BINS * len(self.categorical) if linear else 0
        limit = np.zeros(self.width, np.float32)
        limit[:self.features] = np.where(categorical, 0, CLIP)
        limit[self.features] = 1
        self.limit = limit
        self.inputs = np.zeros(self.width, np.float32)
        self.tilt = np.zeros(classes, np.float32)
        self.outputs = np.zeros(padded(classes), np.float32)
        self.bind({
            "frames": np.zeros((0, 2, self.features)),
            "working": np.zeros((0, classes, self.stride), np.float32),
            "weights": np.zeros((0, classes, self.stride), np.float32),
            "descents": np.zeros(0, DESCENT),
        })

    @property
    def limits(self):
        return np.asarray(self.limit)

    def arrays(self):
        return {"frames": self.frames.base, "working": self.working.base,
                "weights": self.weights.base, "descents": self.descents.base}

    def bind(self, arrays):
        self.frames, self.descents = arrays["frames"], arrays["descents"]
        self.working, self.weights = arrays["working"], arrays["weights"]

    cdef int learn(self, Py_ssize_t node, const float* z, int label) noexcept nogil:
        """Take one step on the log loss, and return the class predicted before it."""
        cdef const Kernels* simd = kernels()
        cdef Descent* descent = &self.descents[node]
        cdef float* weights = &self.working[node, 0, 0]
        cdef float* errors = &self.outputs[0]
        cdef int k, which, at, guess, classes = self.classes
        cdef float miss, step
        logits(self, simd, weights, z, &self.inputs[0], errors)
        guess = first_largest(errors, classes)
        for k in range(classes if self.forgetful else 0):
            errors[k] += self.tilt[k]
        simd.softmax(errors, classes)
        miss = 1 - errors[label]
        errors[label] = -miss
        if self.forgetful:
            for k in range(classes):
                self.tilt[k] -= TILT_RATE * errors[k] + self.tilt[k] * (1 / TILT_ROWS)
            descent.energy *= 1 - 1 / FORGETFUL_ROWS
        descent.energy += miss * miss
        step = self.rate / sqrtf((START_ENERGY + descent.energy) * (self.features + 1))
        for k in range(classes):
            errors[k] *= step
        simd.descend(weights, &self.inputs[0], errors, self.width, self.stride, classes)
        for which in range(self.categorical.shape[0]):
            at = indicator(self, z, which)
            for k in range(classes):
                weights[<Py_ssize_t>k * self.stride + at] -= errors[k]
        descent.pending += 1
        if descent.pending >= AVERAGE_EVERY or descent.steps < AVERAGE_EVERY:
            self.average(node)
        return guess

    cdef void average(self, Py_ssize_t node) noexcept nogil:
        cdef Descent* descent = &self.descents[node]
        cdef float* weights = &self.weights[node, 0, 0]
        cdef const float* working = &self.working[node, 0, 0]
        cdef float pull = RECENCY * descent.pending / (descent.steps + RECENCY * descent.pending)
        cdef Py_ssize_t i
        for i in range(<Py_ssize_t>self.classes * self.stride):
            weights[i] += pull * (working[i] - weights[i])
        # Beyond a million rows float32 would lose the update, so the average starts to roll.
        descent.steps = min(descent.steps + descent.pending,
                            FORGETFUL_ROWS if self.forgetful else <float>1e6)
        descent.pending = 0

    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent) noexcept nogil:
        cdef Descent old = self.descents[parent]
        memcpy(&self.frames[node, 0, 0], &self.frames[parent, 0, 0], self.frames.strides[0])
        self.descents[node] = Descent(
            old.energy * INHERITED, old.steps * INHERITED, old.lead * INHERITED, 0)
        if self.linear:
            memcpy(&self.weights[node, 0, 0], &self.weights[parent, 0, 0], self.weights.strides[0])
            memcpy(&self.working[node, 0, 0], &self.weights[parent, 0, 0], self.weights.strides[0])

    cdef void reframe(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil:
        """Move the frame, and rewrite the weights so that the model stays what it was."""
        cdef int j, k, bias = self.features
        cdef float moved, stretch
        cdef double centre, scale
        for j in range(self.features):
            centre = self.frames[node, 0, j] + shift[j] / self.frames[node, 1, j]
            scale = self.frames[node, 1, j] / spread[j]
            if not (fabs(centre) < 1e308 and 1e-308 < scale < 1e308):
                continue
            self.frames[node, 0, j], self.frames[node, 1, j] = centre, scale
            # Beyond the clip the old model was flat.
            moved = min(max(shift[j], -CLIP), CLIP)
            stretch = min(spread[j], CLIP) if moved == shift[j] else 0
            for k in range(self.classes if self.linear else 0):
                self.weights[node, k, bias] += self.weights[node, k, j] * moved
                self.working[node, k, bias] += self.working[node, k, j] * moved
                self.weights[node, k, j] *= stretch
                self.working[node, k, j] *= stretch
