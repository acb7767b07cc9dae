from libc.stdint cimport int32_t, int64_t


cdef enum:
    WATCHED = 32  # detectors: one for each node of the top five levels, numbered from 1 as a heap
    BUCKETS = 64  # in a window, at most


cdef struct Window:
    # ADWIN's window of one node's errors, oldest bucket first.
    double rows[BUCKETS]  # tested, in each bucket
    double errors[BUCKETS]  # of those, the rows that the tree got wrong
    int64_t starts[BUCKETS]  # the tree's clock at each bucket's first row
    int32_t full  # the number of full buckets, and so the index of the one being filled
    int32_t unused  # pads the struct to a multiple of 8 bytes


cdef int64_t observe(Window* window, bint wrong, int64_t clock) noexcept nogil
cdef int locate(const Window* windows, int detector, int64_t onset) noexcept nogil
