cimport cython
from libc.stdint cimport int32_t, uint8_t

cdef enum:
    # A row's verdict is one of these, or else the first column whose value is impossible.
    POSSIBLE = -1
    WRONG_COUNT = -2  # of values that were sent


@cython.final
cdef class Support:
    # Each array has an entry for every column that has a rule.
    cdef const int32_t[::1] columns  # its index in a row
    cdef const double[::1] least, most  # of its values
    cdef const double[::1] origin  # one point of its grid
    cdef const double[::1] per_step  # 1 over the grid's step, or 0 where there is no grid
    cdef const uint8_t[::1] required  # whether a missing value is impossible
    cdef const double[::1] blank  # the code of a listed None, which may not have been sent, or NaN
    cdef int sent  # how many of the columns have a value in a row, or -1 for any number
    cdef double tolerance  # in steps, by which a value may miss the grid

    cdef int verdict(self, const double* row) noexcept nogil
