"""Random choices that are tied to rows' positions in the stream."""

from libc.stdint cimport int64_t, uint8_t

import numpy as np

cdef enum:
    MOST_REPEATS = 32


def poisson(uint64_t seed, int64_t position, Py_ssize_t n, double mean):
    """Draw a count for each of n rows, for online bagging (Oza and Russell, 2001)."""
    cdef float[::1] out = np.zeros(n, np.float32)
    cdef double chances[MOST_REPEATS]  # of each count or fewer
    cdef double point, mass = np.exp(-mean)
    cdef Py_ssize_t i
    cdef int count
    for count in range(MOST_REPEATS):
        chances[count] = mass + (chances[count - 1] if count else 0)
        mass *= mean / (count + 1)
    with nogil:
        for i in range(n):
            point = uniform(mix(seed, position + i))
            count = (point >= chances[0]) + (point >= chances[1]) + (point >= chances[2])
            while point >= chances[count] and count < MOST_REPEATS - 1:  # seldom
                count += 1
            out[i] = count
    return np.asarray(out)


def tosses(uint64_t seed, int64_t position, Py_ssize_t n, double chance):
    """Mark each of n rows with this chance."""
    cdef uint8_t[::1] out = np.empty(n, np.uint8)
    cdef Py_ssize_t i
    with nogil:
        for i in range(n):
            out[i] = uniform(mix(mix(seed, 0), position + i)) < chance
    return np.asarray(out).view(bool)
