cimport cython
from libc.stdint cimport int32_t

from ppfdt._tree.predictor cimport TreePredictor


cdef struct Descent:
    # Where one leaf's gradient descent stands.
    float squared_gradients  # their sum, which sets the step
    float steps  # rows in the running average of the weights
    float advantage  # rows that the model got right, less those that the majority class did
    int32_t pending  # rows since the average was updated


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
    cdef float[::1] z  # the row in hand, as its leaf scales it, and then 1
    cdef float[::1] inputs  # scratch, as is the next
    cdef float[::1] outputs
    cdef float[::1] squares  # as `add_squares` leaves them
    cdef float[:, ::1] effect_gradients  # [place][categorical feature]: sums of squares

    cdef int guess(self, const float* weights) noexcept nogil
    cdef int learn(self, Py_ssize_t node, int label, float weight) noexcept nogil
    cdef bint has_places(self, const float* z) noexcept nogil
    cdef void learn_effects(self, float miss) noexcept nogil
    cdef void average(self, Py_ssize_t node) noexcept nogil
    cdef void credit(self, Py_ssize_t node, int advantage) noexcept nogil
    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent) noexcept nogil
    cdef void rescale(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil
