"""Inverse Cholesky factors of small covariances, where calling LAPACK costs more than its work."""

from libc.math cimport log, sqrt

import numpy as np


cdef double whiten(double* matrix, int n, int stride, const double* least_variances,
                   double* scratch) noexcept nogil:
    """Turn a covariance C into the lower triangle T for which T @ C @ T.T is the identity.

    Each value's variance given the earlier ones is first raised to `least_variances`. The scratch
    holds n numbers. Returns the log of T's determinant.
    """
    cdef int i, j, k
    cdef double* row
    cdef double* pivot_row
    cdef double scale, factor, log_determinant = 0
    # Gaussian elimination on [C | identity], in place. What is left of C is the upper triangle.
    for k in range(n):
        pivot_row = matrix + k * stride
        scale = 1 / sqrt(max(pivot_row[k], least_variances[k]))
        log_determinant += log(scale)
        pivot_row[k] = 1
        for j in range(n):
            scratch[j] = pivot_row[j] * scale
            pivot_row[j] = scratch[j] if j <= k else 0
        for i in range(k + 1, n):
            row = matrix + i * stride
            factor = scratch[i]
            row[k] = 0
            for j in range(k + 1):
                row[j] -= factor * scratch[j]
            for j in range(i, n):
                row[j] -= factor * scratch[j]
    return log_determinant


def whiteners(covariances):
    """Give `whiten`'s triangle for each matrix on the last two axes."""
    out = np.array(covariances, np.float64, order="C")
    cdef int n = out.shape[out.ndim - 1]
    cdef double[:, :, ::1] matrices = out.reshape(-1, n, n)
    cdef double[::1] least = np.empty(n)
    cdef double[::1] scratch = np.empty(n)
    cdef Py_ssize_t m, j
    with nogil:
        for m in range(matrices.shape[0]):
            for j in range(n):
                least[j] = 1e-15 * matrices[m, j, j] + 1e-300  # less would be rounding
            whiten(&matrices[m, 0, 0], n, n, &least[0], &scratch[0])
    return out
