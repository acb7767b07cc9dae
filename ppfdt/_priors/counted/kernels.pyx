"""Compare a mixture's tables of pairs with the noisy ones."""

from libc.stdint cimport int32_t, int64_t

from ppfdt._kernels.simd cimport LANES, kernels

import numpy as np


def compare_pairs(const float[:, :, ::1] shares, const float[:, ::1] sizes,
                  const int64_t[::1] offsets, const int32_t[:, ::1] pairs,
                  const float[:, ::1] observed, const float[:, ::1] precisions,
                  float[:, ::1] expected):
    """Give half the weighted sum of squared residuals in the pairs' tables, and its gradient.

    `shares` is [class][flat bin][component], where a column's bins begin at its offset. `sizes` is
    [class][component], in rows. The last three are [class][cell], and begin with the single
    columns' tables, which are passed over. The `expected` count of bins a and b is written: the
    sum over the components of size * shares[a] * shares[b].

    The second result has the shape of `shares`. Times the sizes, it is the gradient for them.
    """
    cdef float[:, :, ::1] pulls = np.zeros_like(shares)
    cdef Py_ssize_t pair, k, first, second, cell
    cdef int n_first, n_second
    cdef double loss = 0
    if shares.shape[2] != LANES:
        raise ValueError("a class must have a component in each lane")
    with nogil:
        for k in range(shares.shape[0]):
            cell = shares.shape[1]
            for pair in range(pairs.shape[0]):
                first = offsets[pairs[pair, 0]]
                second = offsets[pairs[pair, 1]]
                n_first = offsets[pairs[pair, 0] + 1] - first
                n_second = offsets[pairs[pair, 1] + 1] - second
                loss += kernels().compare_pair(
                    &sizes[k, 0], &shares[k, first, 0], n_first, &shares[k, second, 0], n_second,
                    &observed[k, cell], &precisions[k, cell], &expected[k, cell],
                    &pulls[k, first, 0], &pulls[k, second, 0])
                cell += n_first * n_second
    return loss, np.asarray(pulls)
