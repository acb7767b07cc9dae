"""The leaves' multinomial logistic models, learnt by averaged stochastic gradient descent.

For a row with the inputs u (see `predictor.pxd`), its leaf takes one step on the log loss:

    errors = softmax(iterates @ u) - one_hot(label)
    squared_gradients += (weight * errors[label])^2
    step = weight * rate / sqrt((START_GRADIENTS + squared_gradients) * (features + 1))
    iterates -= step * outer(errors, u)

That is AdaGrad with one step size for each leaf. The tree predicts with a running average of the
iterates (Polyak averaging), in which recent ones weigh more. Children start from their parent's.
"""

cimport cython
from libc.math cimport expf, fabs, fabsf, sqrtf
from libc.string cimport memcpy, memset

from ppfdt._kernels.simd cimport BINS, LeafTable, kernels, padded
from ppfdt._tree.predictor cimport add_squares, effect_row_of, indicator_of

import numpy as np

from ppfdt._kernels.arrays import aligned_zeros

include "tuning.pxi"

DESCENT = np.dtype([
    ("squared_gradients", "f4"), ("own_gradients", "f4"), ("steps", "f4"), ("pending", "f4"),
])


cdef inline LeafTable table_of(TreePredictor tree, float* weights) noexcept nogil:
    return LeafTable(&tree.scalings[0, 0, 0], weights, &tree.limits[0], NULL, tree.features,
                     tree.width, tree.stride, tree.classes)


cdef inline float code_in(LeafModels models, const char* row, int column) noexcept nogil:
    """Give a row's code in a categorical feature. `column` counts only such features."""
    cdef int j = models.tree.coded[column]
    return (<const float*>row)[j] if models.single else <float>(<const double*>row)[j]


@cython.final
cdef class LeafModels:
    """The learner of a tree's scalings and, if the tree is linear, of its leaves' weights."""

    def __init__(self, TreePredictor tree, settings):
        self.tree = tree
        self.forgetful = settings.adapt_to_drift
        # The classes share the squared gradients that set the step, so each has about 2 / classes.
        self.rate = RATE_ON_DRAWS if settings.restored else RATE * sqrtf(tree.classes / 2.0)
        tree.limits.base[:tree.features] = np.where(settings.categorical, 0, CLIP)
        self.queue_limit = 1 if self.forgetful or tree.quadratic else MAX_QUEUED
        memset(self.queued_leaves, -1, sizeof(self.queued_leaves))
        self.inputs = aligned_zeros((self.queue_limit, tree.width), np.float32)
        self.indicators = np.zeros((self.queue_limit, len(tree.coded)), np.int32)
        self.prior_shift = np.zeros(tree.classes, np.float32)
        self.recent_errors = np.zeros(tree.classes, np.float32)
        self.shift_rate = np.full(1, FIRST_SHIFT_RATE, np.float32)
        # A draw has seen its label, so its error cannot tell how fast the shift should move.
        self.meta_rate = 0 if settings.restored else SHIFT_META_RATE
        self.outputs = aligned_zeros((MAX_QUEUED, padded(tree.classes)), np.float32)
        self.squares = np.zeros(tree.width, np.float32)
        self.effect_gradients = np.zeros((0, len(tree.coded)), np.float32)
        self.iterates = tree.weights.base[:0].copy()
        self.descents = np.zeros(0, DESCENT)

    cdef void find_logits(self, float* weights, int n) noexcept nogil:
        """Write the first n queued rows' `inputs`, and their logits under weights[node][class]."""
        cdef LeafTable table = table_of(self.tree, weights)
        cdef Py_ssize_t i
        cdef Py_ssize_t size = self.tree.classes * <Py_ssize_t>self.tree.stride
        kernels().queued_logits(&table, self.queue, n, self.single, &self.inputs[0, 0],
                                &self.outputs[0, 0], self.outputs.shape[1])
        if self.tree.coded.shape[0]:
            for i in range(n):
                self.add_categories(weights + self.queue[i].node * size, i)
        if self.tree.quadratic:
            add_squares(self.tree, weights + self.queue[0].node * size, self.queue[0].row,
                        self.single, self.queue[0].node, &self.squares[0], &self.outputs[0, 0], 1)

    cdef void add_categories(self, const float* weights, int i) noexcept nogil:
        """Add its categories' weights and effects to queued row i's logits. Note its indicators."""
        cdef float* logits = &self.outputs[i, 0]
        cdef Py_ssize_t k, effect_row
        cdef Py_ssize_t stride = self.tree.stride
        cdef int column, indicator
        cdef float code
        for column in range(self.tree.coded.shape[0]):
            code = code_in(self, self.queue[i].row, column)
            indicator = self.tree.width + column * BINS + indicator_of(code)
            self.indicators[i, column] = indicator
            for k in range(self.tree.classes):
                logits[k] += weights[k * stride + indicator]
            effect_row = effect_row_of(self.tree, code)
            if 0 <= effect_row < self.tree.n_effect_rows:
                for k in range(self.tree.classes):
                    logits[k] += self.tree.effects[effect_row, column, k]

    cdef void learn_queue(self) noexcept nogil:
        """Take one step on the log loss of each queued row, and empty the queue."""
        cdef int i, k
        cdef int n = self.n_queued
        cdef int classes = self.tree.classes
        cdef int pitch = self.outputs.shape[1]
        cdef Descent* descent
        if not n:
            return
        cdef LeafTable table = table_of(self.tree, &self.iterates[0, 0, 0])
        self.find_logits(table.weights, n)
        if self.forgetful:
            for k in range(classes):
                self.outputs[0, k] += self.prior_shift[k]
        kernels().queued_errors(self.queue, n, classes, &self.outputs[0, 0], pitch)
        if self.forgetful:
            self.learn_shift(&self.outputs[0, 0], self.queue[0].weight)
        for i in range(n):
            self.choose_steps(i)
        kernels().descend_queued(&table, self.queue, n, &self.inputs[0, 0], &self.outputs[0, 0],
                                 pitch)
        if self.tree.coded.shape[0]:
            for i in range(n):
                self.descend_categories(i)
        if self.tree.max_effect_rows:
            self.learn_effects()
        if self.tree.quadratic:
            self.descend_squares()
        for i in range(n):
            descent = &self.descents[self.queue[i].node]
            descent.pending += self.queue[i].weight
            if descent.pending >= AVERAGE_EVERY or descent.steps < AVERAGE_EVERY:
                self.average(self.queue[i].node)
        memset(self.queued_leaves, -1, sizeof(self.queued_leaves))
        self.n_queued = 0

    cdef inline void choose_steps(self, int i) noexcept nogil:
        """Set queued row i's step sizes from its errors, as in AdaGrad. They include its weight."""
        cdef QueuedRow* queued = &self.queue[i]
        cdef Descent* descent = &self.descents[queued.node]
        cdef int inputs = self.tree.features * (1 + self.tree.quadratic) + 1
        if self.forgetful:
            descent.squared_gradients *= 1 - 1 / FORGETFUL_ROWS
            descent.own_gradients *= 1 - 1 / FORGETFUL_ROWS
        if queued.weight != 1:
            # One row may double the squared gradients and no more, or it would freeze the leaf.
            # A few heavy rows raise this limit until it holds them all in full.
            queued.weight = min(queued.weight, sqrtf(START_GRADIENTS + descent.squared_gradients))
        cdef float gradient = self.outputs[i, queued.label] * queued.weight
        descent.squared_gradients += gradient * gradient
        queued.step = queued.weight * self.rate / sqrtf(
            (START_GRADIENTS + descent.squared_gradients) * inputs)
        # A split is made because the classes' shares differ, so the intercepts get a further step,
        # which the parent's rows have hardly slowed.
        descent.own_gradients += gradient * gradient
        queued.intercept_step = queued.weight * INTERCEPT_RATE / (
            INTERCEPT_GRADIENTS + descent.own_gradients)

    cdef void descend_categories(self, int i) noexcept nogil:
        """Take queued row i's step on the weights of its categories' indicators."""
        cdef float* weights
        cdef float change
        cdef int k, column
        for k in range(self.tree.classes):
            weights = &self.iterates[self.queue[i].node, k, 0]
            change = self.queue[i].step * self.outputs[i, k]
            for column in range(self.tree.coded.shape[0]):
                weights[self.indicators[i, column]] -= change

    cdef void descend_squares(self) noexcept nogil:
        """Take the one queued row's step on the weights of its squared inputs."""
        cdef float* weights
        cdef int j, k
        for k in range(self.tree.classes):
            weights = &self.iterates[self.queue[0].node, k, self.tree.stride - self.tree.width]
            for j in range(self.tree.width):
                weights[j] -= self.queue[0].step * self.outputs[0, k] * self.squares[j]

    cdef void learn_shift(self, const float* errors, float weight) noexcept nogil:
        """Move the shift of the classes' logits, and learn how fast it should move.

        The rate descends the log loss too, as in IDBD (Sutton, 1992). It rises while errors agree
        with the recent ones, as they do where labels come in runs.
        """
        cdef int k
        cdef float agreement = 0, fading
        cdef float rate = self.shift_rate[0]
        cdef float step = min(rate * weight, MAX_SHIFT_RATE)
        for k in range(self.tree.classes):
            # An error's part in the shift fades as later steps correct it: by rate * 2 p (1 - p).
            fading = min(2 * rate * fabsf(errors[k]) * (1 - fabsf(errors[k])) + 1 / SHIFT_ROWS, 1)
            agreement += errors[k] * self.recent_errors[k]
            self.recent_errors[k] += errors[k] - fading * self.recent_errors[k]
            self.prior_shift[k] -= step * errors[k] + self.prior_shift[k] * (1 / SHIFT_ROWS)
        # The sum of recent errors grows as 1 / sqrt(rate), by chance alone.
        rate *= expf(self.meta_rate * sqrtf(rate) * agreement)
        self.shift_rate[0] = min(max(rate, LEAST_SHIFT_RATE), MAX_SHIFT_RATE)

    cdef bint has_effect_rows(self, const char* row) noexcept nogil:
        """Set `effect_rows_needed` for the next row, and tell whether there are so many."""
        cdef int column
        cdef Py_ssize_t effect_row
        self.effect_rows_needed = 0
        for column in range(self.tree.coded.shape[0]):
            effect_row = effect_row_of(self.tree, code_in(self, row, column))
            self.effect_rows_needed = max(self.effect_rows_needed, effect_row + 1)
        return self.effect_rows_needed <= self.effect_gradients.shape[0]

    cdef void learn_effects(self) noexcept nogil:
        """Take a step on the effects of the first queued row's rare categories. No other has any.

        Each category has its own step size, which starts large since most have few rows.
        """
        cdef QueuedRow* queued = &self.queue[0]
        cdef int k, column
        cdef Py_ssize_t effect_row
        cdef float step
        cdef float gradient = self.outputs[0, queued.label] * queued.weight
        cdef float* squared_sum
        for column in range(self.tree.coded.shape[0]):
            effect_row = effect_row_of(self.tree, code_in(self, queued.row, column))
            if not 0 <= effect_row < self.effect_gradients.shape[0]:
                continue
            self.tree.n_effect_rows = max(self.tree.n_effect_rows, effect_row + 1)
            squared_sum = &self.effect_gradients[effect_row, column]
            squared_sum[0] += (gradient * gradient
                               - self.forgetful * squared_sum[0] * (1 / FORGETFUL_ROWS))
            step = queued.weight * EFFECT_RATE / sqrtf(EFFECT_GRADIENTS + squared_sum[0])
            for k in range(self.tree.classes):
                self.tree.effects[effect_row, column, k] -= step * self.outputs[0, k]

    cdef void average(self, Py_ssize_t node) noexcept nogil:
        """Move a leaf's weights towards its iterates, by the share that the pending rows earn."""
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
        """Change a leaf's z to (z - shift) / spread, and its weights so that it answers alike."""
        cdef int j, k
        cdef double* centres = &self.tree.scalings[node, 0, 0]
        cdef double* scales = &self.tree.scalings[node, 1, 0]
        cdef float offset, stretch
        cdef double centre, scale
        for j in range(self.tree.features):
            centre = centres[j] + shift[j] / scales[j]
            scale = scales[j] / spread[j]
            if not (fabs(centre) < 1e308 and 1e-308 < scale < 1e308):
                continue
            centres[j] = centre
            scales[j] = scale
            # Beyond the clip the old model was flat.
            offset = min(max(shift[j], -CLIP), CLIP)
            stretch = min(spread[j], CLIP) if offset == shift[j] else 0
            if self.tree.linear:
                for k in range(self.tree.classes):
                    substitute_input(self.tree, &self.tree.weights[node, k, 0], j, offset, stretch)
                    substitute_input(self.tree, &self.iterates[node, k, 0], j, offset, stretch)


cdef inline void substitute_input(TreePredictor tree, float* weights, int j, float offset,
                                  float stretch) noexcept nogil:
    """Rewrite one class's weights for a new input j, where old z = offset + stretch * new z."""
    cdef float* square_weight = weights + tree.stride - tree.width + j
    weights[tree.features] += weights[j] * offset
    if tree.quadratic:
        weights[tree.features] += square_weight[0] * (offset * offset + stretch * stretch - 1) / 2
        weights[j] += square_weight[0] * offset
        square_weight[0] *= stretch * stretch
    weights[j] *= stretch
