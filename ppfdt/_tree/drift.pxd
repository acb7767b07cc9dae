from libc.stdint cimport int32_t, int64_t


cdef enum:
    WATCHED = 32  # the top five levels have a detector each, at their place in a binary heap
    BUCKETS = 64


cdef struct Window:
    # ADWIN's window of a node's errors, oldest bucket first.
    double rows[BUCKETS]
    double errors[BUCKETS]
    int64_t starts[BUCKETS]  # the tree's clock at each bucket's first row
    int32_t full  # buckets before the one being filled
    int32_t unused


cdef int64_t observe(Window* window, bint wrong, int64_t clock) noexcept nogil
cdef int locate(const Window* windows, int place, int64_t onset) noexcept nogil
