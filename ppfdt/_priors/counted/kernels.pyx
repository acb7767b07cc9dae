"""Compare a mixture's tables of pairs with the noisy ones."""

from libc.stdint cimport int32_t, int64_t

import numpy as np

cdef enum:
    LANES = 8  # components that the compiler can take side by side
    MOST_BINS = 256


def compare_pairs(const float[:, :, ::1] shares, const float[:, ::1] sizes,
                  const int64_t[::1] offsets, const int32_t[:, ::1] pairs,
                  const float[::1] observed, const float[::1] precisions, float[::1] expected):
    """Give half the weighted sum of squared residuals, and what its gradient follows from.

    `shares` is [class][place][component], where a column's bins have the places from its offset
    on. `sizes` is [class][component], in rows. A cell's `expected` count, which is written, is the
    sum over the components of size * shares[a] * shares[b].

    The second result has the shape of `shares`. Times the sizes, it is their gradient.
    """
    cdef float[:, :, ::1] pulls = np.zeros_like(shares)
    cdef Py_ssize_t pair, k, a, b, first, second, width, cell = 0
    cdef Py_ssize_t components = shares.shape[2]
    cdef float slopes[MOST_BINS]
    cdef float residual
    cdef double loss = 0
    with nogil:
        for pair in range(pairs.shape[0]):
            first = pairs[pair, 0]
            second = offsets[pairs[pair, 1]]
            width = offsets[pairs[pair, 1] + 1] - second
            for k in range(shares.shape[0]):
                for a in range(offsets[first], offsets[first + 1]):
                    expect_row(&sizes[k, 0], &shares[k, a, 0], &shares[k, second, 0], width,
                               components, &expected[cell])
                    for b in range(width):
                        residual = expected[cell + b] - observed[cell + b]
                        slopes[b] = residual * precisions[cell + b]
                        loss += slopes[b] * residual
                    add_pulls(slopes, &shares[k, a, 0], &shares[k, second, 0], width, components,
                              &pulls[k, a, 0], &pulls[k, second, 0])
                    cell += width
    return loss / 2, np.asarray(pulls)


cdef inline void expect_row(const float* sizes, const float* own, const float* others,
                            Py_ssize_t width, Py_ssize_t components, float* out) noexcept nogil:
    cdef float rows[LANES]
    cdef float terms[LANES]
    cdef Py_ssize_t b, c, start = 0
    for b in range(width):
        out[b] = 0
    while start < components:
        for c in range(LANES):
            rows[c] = sizes[start + c] * own[start + c]
        for b in range(width):
            for c in range(LANES):
                terms[c] = rows[c] * others[b * components + start + c]
            out[b] += (((terms[0] + terms[4]) + (terms[1] + terms[5]))
                       + ((terms[2] + terms[6]) + (terms[3] + terms[7])))
        start += LANES


cdef inline void add_pulls(const float* slopes, const float* own, const float* others,
                           Py_ssize_t width, Py_ssize_t components, float* own_pulls,
                           float* other_pulls) noexcept nogil:
    cdef float shares[LANES]
    cdef float sums[LANES]
    cdef float slope
    cdef Py_ssize_t b, c, start = 0
    while start < components:
        for c in range(LANES):
            shares[c] = own[start + c]
            sums[c] = 0
        for b in range(width):
            slope = slopes[b]
            for c in range(LANES):
                sums[c] += slope * others[b * components + start + c]
            for c in range(LANES):
                other_pulls[b * components + start + c] += slope * shares[c]
        for c in range(LANES):
            own_pulls[start + c] += sums[c]
        start += LANES
