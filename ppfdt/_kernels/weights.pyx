"""Running sums of a stream's weights, from which the weight of one row is derived."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t


def add_weights(double[::1] sums, double[:, ::1] class_sums, const double[::1] weights,
                const int32_t[::1] labels, double unit, double most_ordinary):
    """Add weights until the typical one is twice or half the unit. Return how many were added.

    `sums` holds the number of rows, and the sum of their weights cut at sqrt(rows) times the mean.
    `class_sums` holds those two for each class. The rest of `sums` are the sums of w and of w^2,
    for weights that are also cut at `most_ordinary` times the mean of their class.
    """
    cdef Py_ssize_t done = 0
    cdef double truncated, ordinary
    cdef double* of_class
    with nogil:
        while done < weights.shape[0] and unit * sums[2] / 2 < sums[3] < 2 * unit * sums[2]:
            truncated = min(weights[done], sqrt(sums[0] + 1) * sums[1] / sums[0])
            of_class = &class_sums[labels[done], 0]
            of_class[0] += 1
            of_class[1] += truncated
            ordinary = min(truncated, most_ordinary * of_class[1] / of_class[0])
            sums[0] += 1
            sums[1] += truncated
            sums[2] += ordinary
            sums[3] += ordinary * ordinary
            done += 1
    return done
