cimport cython
from libc.stdint cimport int32_t

from ppfdt._kernels.simd cimport LESSONS, QueuedRow
from ppfdt._tree.predictor cimport TreePredictor


cdef struct Descent:
    # Where one leaf's gradient descent stands.
    float squared_gradients  # their sum, which sets the step
    float own_gradients  # the same with little of its parent's, for the intercepts
    float steps  # rows in the running average of the weights
    float pending  # the weight of the rows since the average was updated


@cython.final
cdef class LeafModels:
    cdef TreePredictor tree  # its weights are the running average of the iterates
    cdef bint forgetful
    cdef float rate
    cdef Py_ssize_t wanted_places  # by the latest row
    cdef float[:, :, ::1] iterates  # [node][class][input]: the weights that descend
    cdef Descent[::1] descents
    # [class]: added to all models' logits, to follow sudden changes in the classes' shares.
    # It stays 0 unless `forgetful`.
    cdef float[::1] prior_shift
    cdef float[::1] shift_rate  # [1]: the size of its steps, which is learnt
    cdef float meta_rate  # of the steps that learn it
    cdef float[::1] recent_errors  # [class]: a fading sum of probabilities, less 1 for the label
    # Rows of different leaves are learnt side by side, so that the processor overlaps their steps.
    cdef QueuedRow lessons[LESSONS]
    cdef int32_t taken[LESSONS]  # the leaves of those that wait, and then -1
    cdef int waiting, abreast  # lessons now, and at most: 1 if leaves share what they learn
    cdef bint single  # whether their rows are float32
    cdef float[:, ::1] inputs  # [lesson]: the row as its leaf scales and clips it, and then 1
    cdef float[:, ::1] outputs  # [lesson]: its logits, and then its errors
    cdef int32_t[:, ::1] indicators  # [lesson][categorical feature]: the input that it switches on
    cdef float[::1] squares  # as `add_squares` leaves them
    cdef float[:, ::1] effect_gradients  # [place][categorical feature]: sums of squares

    cdef void find_logits(self, float* weights, int n) noexcept nogil
    cdef void add_categories(self, const float* weights, int lesson) noexcept nogil
    cdef void learn(self) noexcept nogil
    cdef void choose_steps(self, int lesson) noexcept nogil
    cdef void descend_categories(self, int lesson) noexcept nogil
    cdef void descend_squares(self) noexcept nogil
    cdef void learn_shift(self, const float* errors, float weight) noexcept nogil
    cdef bint has_places(self, const char* row) noexcept nogil
    cdef void learn_effects(self) noexcept nogil
    cdef void average(self, Py_ssize_t node) noexcept nogil
    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent, float share) noexcept nogil
    cdef void rescale(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil


cdef inline void add_lesson(LeafModels models, const char* row, int32_t node, int32_t label,
                            float weight) noexcept nogil:
    """The models must `learn` before the row is gone, or anything else reads or changes them."""
    cdef int i
    cdef bint must_be_first = models.wanted_places > 0  # all leaves share rare categories' effects
    for i in range(LESSONS):
        must_be_first |= models.taken[i] == node
    if must_be_first:
        models.learn()
    models.taken[models.waiting] = node
    models.lessons[models.waiting] = QueuedRow(row, node, label, weight, 0, 0)
    models.waiting += 1
    if models.waiting == models.abreast:
        models.learn()
