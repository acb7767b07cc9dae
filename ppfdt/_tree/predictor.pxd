cimport cython
from libc.stdint cimport int32_t, int64_t

from ppfdt._kernels.simd cimport BINS
from ppfdt._tree.nodes cimport History, Node, Walk


@cython.final
cdef class TreePredictor:
    cdef readonly int features, classes
    cdef readonly bint linear  # whether leaves have models
    cdef readonly bint quadratic  # whether those also have the squares of their inputs
    cdef public Py_ssize_t n_nodes
    cdef public int64_t clock  # rows offered to the tree
    cdef Node[::1] nodes
    cdef History[::1] history
    cdef int32_t[:, ::1] members  # [node][BINS]: the codes that go left, if there are categories
    cdef double[:, ::1] counts  # [node][class], the inherited ones included
    cdef double[::1] class_weights  # multiply the counts

    # A leaf's model is multinomial logistic. Its first `width` inputs are the features as
    # z = (x - centre) * scale, then a constant 1, then padding. BINS indicators follow for each
    # categorical feature. If it is quadratic, `width` squares end the `stride`.
    cdef int width, stride
    cdef const int32_t[::1] coded  # the categorical features
    cdef double[:, :, ::1] scalings  # [node][centre, scale][feature]
    cdef float[::1] limits  # [input]: z is clipped to plus or minus this; 0 hides a code
    cdef float[:, :, ::1] weights  # [node][class][input]
    cdef float[::1] bias  # [class]: added to every model's logits
    # Categories without an indicator have an effect that all the leaves share.
    cdef float[:, :, ::1] effects  # [place][categorical feature][class]
    cdef public Py_ssize_t n_places  # in use
    cdef public Py_ssize_t most_places  # beyond so many, categories share places

    cdef Walk walk(self, bint noisy) noexcept nogil


cdef inline int indicator_of(float code) noexcept nogil:
    """Rare and missing codes share the last of a feature's indicators."""
    code = code if code < BINS - 1 else BINS - 1
    return <int>(code if code >= 0 else BINS - 1)


cdef inline Py_ssize_t place_of(TreePredictor tree, float code) noexcept nogil:
    """The place of a rare category's effect, or -1."""
    if not BINS - 1 <= code < 1e9 or not tree.most_places:
        return -1
    return (<Py_ssize_t>code - (BINS - 1)) % tree.most_places


cdef inline void add_squares(TreePredictor tree, const float* weights, const char* row, bint single,
                             int32_t leaf, float* squares, float* logits,
                             Py_ssize_t pitch) noexcept nogil:
    """Add the part of the inputs (z^2 - 1) / 2, which are left in squares[width]."""
    cdef int j, k
    cdef float z, limit, total
    cdef const float* own
    for j in range(tree.features):
        z = (((<const float*>row)[j] if single else (<const double*>row)[j])
             - tree.scalings[leaf, 0, j]) * tree.scalings[leaf, 1, j]
        limit = tree.limits[j]
        squares[j] = ((min(z * z, limit * limit) if z == z else 0) - 1) / 2 if limit else 0
    for k in range(tree.classes):
        own = weights + (k + 1) * <Py_ssize_t>tree.stride - tree.width
        total = 0
        for j in range(tree.features):
            total += own[j] * squares[j]
        logits[k * pitch] += total


cdef inline int first_largest(const float* values, int n) noexcept nogil:
    cdef int k, best = 0
    cdef float top = values[0]
    for k in range(1, n):
        best += (values[k] > top) * (k - best)
        top = max(top, values[k])
    return best
