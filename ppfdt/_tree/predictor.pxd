cimport cython
from libc.stdint cimport int32_t, int64_t

from ppfdt._kernels.simd cimport BINS
from ppfdt._tree.nodes cimport History, Node, Walk


@cython.final
cdef class TreePredictor:
    cdef readonly int features, classes  # how many there are of each
    cdef readonly bint linear  # whether leaves have models
    cdef readonly bint quadratic  # whether those also have the squares of their inputs
    cdef public Py_ssize_t n_nodes  # in use; the arrays by node may be longer
    cdef public int64_t clock  # rows offered to the tree
    cdef Node[::1] nodes  # [node]; the root is 0
    cdef History[::1] history  # [node]
    cdef int32_t[:, ::1] members  # [node][BINS]: the codes that go left, if there are categories
    cdef double[:, ::1] counts  # [node][class]: its rows' weight, with the inherited counts
    cdef double[::1] class_weights  # [class]: multiply the counts

    # A leaf's model is softmax(weights @ inputs + effects + bias). Its inputs are, in order:
    #   `width` numbers: the features as z = (x - centre) * scale, a constant 1, and padding;
    #   BINS indicators for each categorical feature, of which one is 1;
    #   if it is quadratic, `width` squares (z^2 - 1) / 2.
    cdef int width  # the features and the constant, padded to LANES
    cdef int stride  # all the inputs, or 0 if leaves have no models
    cdef const int32_t[::1] coded  # the indices of the categorical features
    cdef double[:, :, ::1] scalings  # [node][centre, scale][feature]
    cdef float[::1] limits  # [width]: z is clipped to plus or minus this; 0 hides a code
    cdef float[:, :, ::1] weights  # [node][class][input]
    cdef float[::1] bias  # [class]: added to every model's logits
    # A rare category, which has no indicator of its own, has an effect that all the leaves share.
    cdef float[:, :, ::1] effects  # [effect row][categorical feature][class]: added to the logits
    cdef public Py_ssize_t n_effect_rows  # the effect rows in use
    cdef public Py_ssize_t max_effect_rows  # their limit, where codes wrap around; 0 for none

    cdef Walk walk(self, bint noisy) noexcept nogil


cdef inline int indicator_of(float code) noexcept nogil:
    """Give a code's indicator among its feature's BINS. Rare and missing codes share the last."""
    code = code if code < BINS - 1 else BINS - 1
    return <int>(code if code >= 0 else BINS - 1)


cdef inline Py_ssize_t effect_row_of(TreePredictor tree, float code) noexcept nogil:
    """Give a rare category's row of `effects`, or -1 for any other code."""
    if not BINS - 1 <= code < 1e9 or not tree.max_effect_rows:
        return -1
    return (<Py_ssize_t>code - (BINS - 1)) % tree.max_effect_rows


cdef inline void add_squares(TreePredictor tree, const float* weights, const char* row, bint single,
                             int32_t leaf, float* squares, float* logits,
                             Py_ssize_t pitch) noexcept nogil:
    """Add the squared inputs' part to logits[class * pitch], and leave them in squares[width].

    `weights` are the leaf's, as [class][input].
    """
    cdef int j, k
    cdef float z, limit, total
    cdef const float* square_weights
    for j in range(tree.features):
        z = (((<const float*>row)[j] if single else (<const double*>row)[j])
             - tree.scalings[leaf, 0, j]) * tree.scalings[leaf, 1, j]
        limit = tree.limits[j]
        if limit:
            squares[j] = ((min(z * z, limit * limit) if z == z else 0) - 1) / 2
        else:
            squares[j] = 0
    for k in range(tree.classes):
        square_weights = weights + (k + 1) * <Py_ssize_t>tree.stride - tree.width
        total = 0
        for j in range(tree.features):
            total += square_weights[j] * squares[j]
        logits[k * pitch] += total


cdef inline int argmax(const float* values, int n) noexcept nogil:
    """Give the index of the first largest value, with no branch on the data."""
    cdef int k, best = 0
    cdef float top = values[0]
    for k in range(1, n):
        best += (values[k] > top) * (k - best)
        top = max(top, values[k])
    return best
