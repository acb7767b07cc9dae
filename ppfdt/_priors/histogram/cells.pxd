cimport cython
from libc.stdint cimport uint8_t

from ppfdt._priors.evaluator cimport Block
from ppfdt._priors.projection cimport Projection


@cython.final
cdef class Locator:
    cdef Projection projection
    cdef const float[:, ::1] heaps  # [value]: its edges, in the order of a binary search
    cdef int missing  # the index for missing values. The one before takes the later categories

    cdef void locate(self, const Block* block, uint8_t* cells) noexcept nogil
