"""Running sums of a stream's weights, from which the weight of one row is derived."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t


cdef enum:  # the entries of `sums`. A row of `class_sums` has the first two
    ROWS
    TRUNCATED  # the sum of the weights, each cut at sqrt(rows) times the mean so far
    ORDINARY  # the sum of those, each cut again at `most_ordinary` times its class's mean
    ORDINARY_SQUARES


def add_weights(double[::1] sums, double[:, ::1] class_sums, const double[::1] weights,
                const int32_t[::1] labels, double unit, double most_ordinary):
    """Add weights to the sums until the typical one is twice or half the unit. Count those added.

    The typical weight is sums[ORDINARY_SQUARES] / sums[ORDINARY].
    """
    cdef Py_ssize_t done = 0
    cdef double truncated, ordinary
    cdef double* of_class
    with nogil:
        while (done < weights.shape[0]
               and unit * sums[ORDINARY] / 2 < sums[ORDINARY_SQUARES] < 2 * unit * sums[ORDINARY]):
            truncated = min(weights[done], sqrt(sums[ROWS] + 1) * sums[TRUNCATED] / sums[ROWS])
            of_class = &class_sums[labels[done], 0]
            of_class[ROWS] += 1
            of_class[TRUNCATED] += truncated
            ordinary = min(truncated, most_ordinary * of_class[TRUNCATED] / of_class[ROWS])
            sums[ROWS] += 1
            sums[TRUNCATED] += truncated
            sums[ORDINARY] += ordinary
            sums[ORDINARY_SQUARES] += ordinary * ordinary
            done += 1
    return done
