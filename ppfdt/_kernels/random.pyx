"""Random draws that depend only on a seed and on each row's position in the stream."""

from libc.stdint cimport int64_t, uint8_t

import numpy as np

cdef enum:
    MAX_REPEATS = 32  # a Poisson count is cut below this


def poisson(uint64_t seed, int64_t position, Py_ssize_t n, double mean):
    """Draw a count for each of n rows, for online bagging (Oza and Russell, 2001)."""
    cdef float[::1] out = np.zeros(n, np.float32)
    cdef double cdf[MAX_REPEATS]  # [count]
    cdef double point
    cdef double mass = np.exp(-mean)
    cdef Py_ssize_t i
    cdef int count
    for count in range(MAX_REPEATS):
        cdf[count] = mass + (cdf[count - 1] if count else 0)
        mass *= mean / (count + 1)
    with nogil:
        for i in range(n):
            point = uniform(mix(seed, position + i))
            count = (point >= cdf[0]) + (point >= cdf[1]) + (point >= cdf[2])
            while point >= cdf[count] and count < MAX_REPEATS - 1:  # seldom
                count += 1
            out[i] = count
    return np.asarray(out)


def bernoulli(uint64_t seed, int64_t position, Py_ssize_t n, double chance):
    """Give a Bernoulli draw with this chance for each of n rows, from `position` on."""
    cdef uint8_t[::1] out = np.empty(n, np.uint8)
    cdef Py_ssize_t i
    with nogil:
        for i in range(n):
            out[i] = uniform(mix(mix(seed, 0), position + i)) < chance
    return np.asarray(out).view(bool)
