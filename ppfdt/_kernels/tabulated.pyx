"""Averages of a function that is given as a table."""

import numpy as np


def mean_below(const double[::1] cdf, double reach, const double[::1] cuts,
               const double[:, ::1] points):
    """Give the mean over each bin's points of cdf(cut - point), as [cut][bin].

    The table has even steps from -reach to reach, and is interpolated linearly.
    """
    means = np.empty((cuts.shape[0], points.shape[0]))
    cdef double[:, ::1] out = means
    cdef Py_ssize_t cut, bin, point, step
    cdef Py_ssize_t last = cdf.shape[0] - 1
    cdef double position, total
    cdef double per_unit = last / (2 * reach)
    with nogil:
        for cut in range(cuts.shape[0]):
            for bin in range(points.shape[0]):
                total = 0
                for point in range(points.shape[1]):
                    position = (cuts[cut] - points[bin, point] + reach) * per_unit
                    if position >= last:
                        total += cdf[last]
                    elif position > 0:
                        step = <Py_ssize_t>position
                        total += cdf[step] + (position - step) * (cdf[step + 1] - cdf[step])
                    else:
                        total += cdf[0]
                out[cut, bin] = total / points.shape[1]
    return means
