cimport cython
from libc.stdint cimport int32_t, int64_t

from ppfdt._kernels.simd cimport BINS
from ppfdt._tree.nodes cimport History, Node, Walk


@cython.final
cdef class TreePredictor:
    cdef readonly int features, classes
    cdef readonly bint linear  # whether leaves have models
    cdef public Py_ssize_t n_nodes
    cdef public int64_t clock  # rows offered to the tree
    cdef Node[::1] nodes
    cdef History[::1] history
    cdef int32_t[:, ::1] members  # [node][BINS]: the codes that go left, if there are categories
    cdef double[:, ::1] counts  # [node][class], the inherited ones included
    cdef double[::1] class_weights  # multiply the counts

    # A leaf's model is multinomial logistic. Its first `width` inputs are the features as
    # z = (x - centre) * scale, then a constant 1, then padding. BINS indicators follow for each
    # categorical feature, up to `stride`.
    cdef int width, stride
    cdef const int32_t[::1] coded  # the categorical features
    cdef double[:, :, ::1] scalings  # [node][centre, scale][feature]
    cdef float[::1] limits  # [input]: z is clipped to plus or minus this; 0 hides a code
    cdef float[:, :, ::1] weights  # [node][class][input]
    cdef float[::1] bias  # [class]: added to every model's logits

    cdef Walk walk(self, bint noisy) noexcept nogil


cdef inline int indicator(TreePredictor tree, const float* z, int which) noexcept nogil:
    """The input that a categorical feature switches on. Rare and missing codes share the last."""
    cdef float code = z[tree.coded[which]]
    return tree.width + which * BINS + (<int>code if 0 <= code < BINS - 1 else BINS - 1)


cdef inline void add_indicators(TreePredictor tree, const float* weights, const float* z,
                                float* out) noexcept nogil:
    cdef int which, k, at
    for which in range(tree.coded.shape[0]):
        at = indicator(tree, z, which)
        for k in range(tree.classes):
            out[k] += weights[<Py_ssize_t>k * tree.stride + at]


cdef inline int first_largest(const float* values, int n) noexcept nogil:
    cdef int k, best = 0
    cdef float top = values[0]
    for k in range(1, n):
        best += (values[k] > top) * (k - best)
        top = max(top, values[k])
    return best
