from libc.stdint cimport int32_t

from ppfdt._tree.splitter cimport Splitter


cdef struct Entry:
    # One distinct value: a node of an AVL tree, linked by its place in the pool.
    double value
    int32_t child[2]  # smaller and larger values, or -1
    int32_t next  # the next larger value, or -1, so that a scan needs no stack
    int32_t balance  # the height of child[1] less that of child[0]


cdef struct Recent:
    # The values since the last split check: an AVL tree. All zero is an empty one.
    Entry* entries  # the pool
    double* counts  # the paper's n_ijk: a row per class for missing values, then one per entry
    int32_t size, capacity
    int32_t root, first


cdef struct Settled:
    # The values before that: a perfectly balanced tree, which sorted order implies without links.
    double* values  # then infinity
    double* counts  # a row for missing values, then the running sums that a Column has
    int32_t size, capacity


cdef struct Bst:
    # One feature at one leaf. A row touches only the part that is small enough for the cache.
    Recent recent
    Settled settled


cdef class SearchTrees(Splitter):
    cdef Bst* trees  # [slot][feature]
    cdef Py_ssize_t slots
    cdef double[::1] row  # scratch
