"""Running sums of a stream's weights, from which the weight of one row is derived."""

from libc.math cimport sqrt


def add_weights(double[::1] sums, const double[::1] weights, double unit, double most_ordinary):
    """Add weights until the typical one is twice or half the unit. Return how many were added.

    `sums` holds the number of rows, the sum of their weights cut at sqrt(rows) times the mean,
    and the sums of w and of w^2 for weights that are also cut at `most_ordinary` times the mean.
    """
    cdef Py_ssize_t done = 0
    cdef double mean, truncated, ordinary
    with nogil:
        while done < weights.shape[0] and unit * sums[2] / 2 < sums[3] < 2 * unit * sums[2]:
            mean = sums[1] / sums[0]
            truncated = min(weights[done], sqrt(sums[0] + 1) * mean)
            ordinary = min(truncated, most_ordinary * mean)
            sums[0] += 1
            sums[1] += truncated
            sums[2] += ordinary
            sums[3] += ordinary * ordinary
            done += 1
    return done
