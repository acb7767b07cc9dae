cimport cython
from libc.stdint cimport int32_t

from ppfdt._tree.predictor cimport TreePredictor


cdef struct Descent:
    # Where one leaf's gradient descent stands.
    float squared_gradients  # their sum, which sets the step
    float own_gradients  # the same with little of its parent's, for the intercepts
    float steps  # rows in the running average of the weights
    float pending  # the weight of the rows since the average was updated


cdef enum:
    MOST_LESSONS = 8


cdef struct Lesson:
    # A row that waits for its leaf's model to learn it.
    int32_t node, label
    float weight  # 1 for a typical row


@cython.final
cdef class LeafModels:
    cdef TreePredictor tree  # its weights are the running average of the iterates
    cdef bint forgetful
    cdef float rate
    cdef Py_ssize_t wanted_places  # by the row for which there was no room
    cdef float[:, :, ::1] iterates  # [node][class][input]: the weights that descend
    cdef Descent[::1] descents
    # [class]: added to all models' logits, to follow sudden changes in the classes' shares.
    # It stays 0 unless `forgetful`.
    cdef float[::1] prior_shift
    cdef float[::1] shift_rate  # [1]: the size of its steps, which is learnt
    cdef float meta_rate  # of the steps that learn it
    cdef float[::1] recent_errors  # [class]: a fading sum of probabilities, less 1 for the label
    # Rows of different leaves are learnt side by side, so that the processor overlaps their steps.
    cdef Lesson lessons[MOST_LESSONS]
    cdef int waiting, abreast  # lessons now, and at most: 1 if leaves share what they learn
    cdef float[:, ::1] z  # [lesson]: the row as its leaf scales it, and then 1
    cdef float[:, ::1] inputs  # scratch, as is the next
    cdef float[:, ::1] outputs
    cdef float[::1] squares  # as `add_squares` leaves them
    cdef float[:, ::1] effect_gradients  # [place][categorical feature]: sums of squares

    cdef void find_logits(self, const float* weights, int lesson) noexcept nogil
    cdef void learn(self) noexcept nogil
    cdef void descend(self, int lesson) noexcept nogil
    cdef void learn_shift(self, const float* errors, float weight) noexcept nogil
    cdef bint has_places(self, const float* z) noexcept nogil
    cdef void learn_effects(self, float miss) noexcept nogil
    cdef void average(self, Py_ssize_t node) noexcept nogil
    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent, float share) noexcept nogil
    cdef void rescale(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil


cdef inline float* room_for(LeafModels models, int32_t node) noexcept nogil:
    """Give the place for a row's z. An earlier row of the same leaf is learnt first."""
    cdef int i
    cdef bint is_taken = False
    for i in range(MOST_LESSONS):
        is_taken |= (i < models.waiting) & (models.lessons[i].node == node)
    if is_taken:
        models.learn()
    return &models.z[models.waiting, 0]


cdef inline void add_lesson(LeafModels models, Lesson lesson) noexcept nogil:
    """The caller must have the models `learn` before anything else reads or changes them."""
    models.lessons[models.waiting] = lesson
    models.waiting += 1
    if models.waiting == models.abreast:
        models.learn()
