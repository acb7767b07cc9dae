from libc.stdint cimport int32_t

from ppfdt._kernels.simd cimport BINS, Kernels


cdef struct Descent:
    # Where one leaf's gradient descent stands.
    float energy  # the sum of squared gradients, which sets the step
    float steps  # rows in the running average of the weights
    float lead  # how much more often the model has been right than the majority class
    int32_t pending  # rows since the average was updated


cdef class LeafModels:
    # A multinomial logistic model per node. Its inputs are z = (x - centre) * scale, a constant
    # 1 after the last feature, and an indicator per category.
    cdef int features, classes, width, stride
    cdef readonly bint linear  # False keeps only the frames, which histograms use too
    cdef bint forgetful
    cdef float rate
    cdef float[::1] limit  # per input: z is clipped to it; 0 hides a categorical code
    cdef const int32_t[::1] categorical  # which features are
    cdef double[:, :, ::1] frames  # [node][centre, scale][feature]
    cdef float[:, :, ::1] working  # [node][class][input]: the weights that descend
    cdef float[:, :, ::1] weights  # their running average, which predicts
    cdef Descent[::1] descents
    # Per class, and shared by all nodes: where the last hundred or so rows have leant, against
    # what the models expected. It is added to the logits, and stays 0 unless `forgetful`.
    cdef float[::1] tilt
    cdef float[::1] inputs  # scratch for the one training thread
    cdef float[::1] outputs

    cdef int learn(self, Py_ssize_t node, const float* z, int label) noexcept nogil
    cdef void average(self, Py_ssize_t node) noexcept nogil
    cdef void inherit(self, Py_ssize_t node, Py_ssize_t parent) noexcept nogil
    cdef void reframe(self, Py_ssize_t node, const float* shift,
                      const float* spread) noexcept nogil


cdef inline int indicator(LeafModels models, const float* z, int which) noexcept nogil:
    """The input that a categorical feature switches on. Rare and missing codes share the last."""
    cdef float code = z[models.categorical[which]]
    return models.width + which * BINS + (<int>code if 0 <= code < BINS - 1 else BINS - 1)


cdef inline void add_indicators(LeafModels models, const float* weights, const float* z,
                                float* out) noexcept nogil:
    cdef int which, k, at
    for which in range(models.categorical.shape[0]):
        at = indicator(models, z, which)
        for k in range(models.classes):
            out[k] += weights[<Py_ssize_t>k * models.stride + at]


cdef inline void logits(LeafModels models, const Kernels* simd, const float* weights,
                        const float* z, float* inputs, float* out) noexcept nogil:
    simd.logits(z, &models.limit[0], inputs, weights, models.width, models.stride, models.classes,
                out)
    add_indicators(models, weights, z, out)


cdef inline int first_largest(const float* values, int n) noexcept nogil:
    cdef int k, best = 0
    cdef float top = values[0]
    for k in range(1, n):
        best += (values[k] > top) * (k - best)
        top = max(top, values[k])
    return best
