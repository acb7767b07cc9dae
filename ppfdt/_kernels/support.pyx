"""The support of a noise: a test of whether it could have given a noisy row."""

cimport cython
from cython cimport floating
from libc.math cimport fabs

import numpy as np

cdef double FLOAT32_EPSILON = 1.2e-7  # a noisy row may have been stored as float32
cdef double ROUNDER = 6755399441055744.0  # 1.5 * 2^52: adding and subtracting it rounds a number


cdef inline int verdict_of(Support support, const floating* row, Py_ssize_t stride) noexcept nogil:
    """Judge one row, whose values are `stride` elements apart."""
    cdef Py_ssize_t k
    cdef int present = 0, blanks = 0
    cdef double value, slack, steps, off_grid
    for k in range(support.columns.shape[0]):
        value = row[support.columns[k] * stride]
        if value != value or value == support.blank[k]:
            blanks += support.blank[k] >= 0
            if support.required[k]:
                return support.columns[k]
            continue
        present += 1
        slack = FLOAT32_EPSILON * fabs(value)
        if value + slack < support.least[k] or value - slack > support.most[k]:
            return support.columns[k]
        steps = (value - support.origin[k]) * support.per_step[k]
        off_grid = fabs(steps - (steps + ROUNDER - ROUNDER))
        if off_grid > support.tolerance + slack * support.per_step[k]:
            return support.columns[k]
    return POSSIBLE if support.sent < 0 or 0 <= support.sent - present <= blanks else WRONG_COUNT


@cython.final
cdef class Support:
    """The set of rows that a noise can give: a range and a grid for each column."""

    def __init__(self, columns, least, most, origin, per_step, required, blank, sent, tolerance):
        self.columns = columns
        self.least = least
        self.most = most
        self.origin = origin
        self.per_step = per_step
        self.required = required
        self.blank = blank
        self.sent = sent
        self.tolerance = tolerance

    cdef int verdict(self, const double* row) noexcept nogil:
        return verdict_of(self, row, 1)

    def verdicts(self, const floating[:, :] rows):
        """Give -1 for each possible row, -2 for a wrong number of values, or else a column."""
        cdef int32_t[::1] verdicts = np.empty(rows.shape[0], np.int32)
        cdef Py_ssize_t i
        cdef Py_ssize_t stride = rows.strides[1] // <Py_ssize_t>sizeof(floating)
        if self.columns.shape[0] and np.max(self.columns) >= rows.shape[1]:
            raise ValueError("the rows do not fit the noise")
        with nogil:
            for i in range(rows.shape[0]):
                verdicts[i] = verdict_of(self, &rows[i, 0], stride)
        return np.asarray(verdicts)
