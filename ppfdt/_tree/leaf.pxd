cimport cython
from libc.stdint cimport int32_t

from ppfdt._kernels.simd cimport MAX_QUEUED, QueuedRow
from ppfdt._tree.predictor cimport TreePredictor


cdef struct Descent:
    # The state of one leaf's gradient descent.
    float squared_gradients  # AdaGrad's sum, of (1 - the label's probability)^2. It sets the step
    float own_gradients  # the same with little of its parent's, for the intercepts' further step
    float steps  # the weight of the rows in the running average of the iterates
    float pending  # the weight of the rows since that average was updated


@cython.final
cdef class LeafModels:
    cdef TreePredictor tree  # its weights are the running average of the iterates
    cdef bint forgetful  # whether old rows fade, under adapt_to_drift
    cdef float rate  # the learning rate, before AdaGrad divides it
    cdef Py_ssize_t effect_rows_needed  # by the latest row: 0 unless it has a rare category
    cdef float[:, :, ::1] iterates  # [node][class][input]: the weights that take the steps
    cdef Descent[::1] descents  # [node]
    # [class]: added to all models' logits, to follow sudden changes in the classes' shares.
    # It stays 0 unless `forgetful`.
    cdef float[::1] prior_shift
    cdef float[::1] shift_rate  # [1]: the size of its steps, which is learnt
    cdef float meta_rate  # of the steps that learn it
    cdef float[::1] recent_errors  # [class]: a fading sum of probabilities, less 1 for the label

    # Rows of different leaves wait in a queue and are learnt together, so that the processor
    # overlaps their steps. The result is that of learning them one by one.
    cdef QueuedRow queue[MAX_QUEUED]
    cdef int32_t queued_leaves[MAX_QUEUED]  # the leaves of those rows, and then -1
    cdef int n_queued  # rows in the queue
    cdef int queue_limit  # at which they are learnt: 1 if leaves share `prior_shift` or `squares`
    cdef bint single  # whether the rows are float32, and not float64
    cdef float[:, ::1] inputs  # [queued row][width]: as its leaf scales and clips it, and then 1
    cdef float[:, ::1] outputs  # [queued row][class, padded]: its logits, and later its errors
    cdef int32_t[:, ::1] indicators  # [queued row][categorical feature]: the input that is 1
    cdef float[::1] squares  # [width]: the first queued row's, as `add_squares` leaves them
    cdef float[:, ::1] effect_gradients  # [effect row][categorical feature]: AdaGrad's sums

    cdef void find_logits(self, float* weights, int n) noexcept nogil
    cdef void add_categories(self, const float* weights, int i) noexcept nogil
    cdef void learn_queue(self) noexcept nogil
    cdef void choose_steps(self, int i) noexcept nogil
    cdef void descend_categories(self, int i) noexcept nogil
    cdef void descend_squares(self) noexcept nogil
    cdef void learn_shift(self, const float* errors, float weight) noexcept nogil
    cdef bint has_effect_rows(self, const char* row) noexcept nogil
    cdef void learn_effects(self) noexcept nogil
    cdef void average(self, Py_ssize_t node) noexcept nogil
    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent, float share) noexcept nogil
    cdef void rescale(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil


cdef inline void queue_row(LeafModels models, const char* row, int32_t node, int32_t label,
                           float weight) noexcept nogil:
    """Queue a row for its leaf's model. Only a pointer to it is kept.

    So call `learn_queue` before the row is gone, and before anything else uses the models.
    """
    cdef int i
    # All leaves share the rare categories' effects, and a leaf's rows must be learnt in turn.
    cdef bint must_be_first = models.effect_rows_needed > 0
    for i in range(MAX_QUEUED):
        must_be_first |= models.queued_leaves[i] == node
    if must_be_first:
        models.learn_queue()
    models.queued_leaves[models.n_queued] = node
    models.queue[models.n_queued] = QueuedRow(row=row, node=node, label=label, weight=weight,
                                              step=0, intercept_step=0)
    models.n_queued += 1
    if models.n_queued == models.queue_limit:
        models.learn_queue()
