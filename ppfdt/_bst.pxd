from libc.stdint cimport int32_t

from ppfdt._tree.splitter cimport Splitter


cdef struct Entry:
    # One distinct value: a node of an AVL tree, linked by its index in the pool.
    double value  # of the feature
    int32_t child[2]  # smaller and larger values, or -1
    int32_t next  # the next larger value, or -1, so that a scan needs no stack
    int32_t balance  # the height of child[1] less that of child[0]


cdef struct Recent:
    # The values since the last split check: an AVL tree. All zero is an empty one.
    Entry* entries  # [capacity]: the pool, in order of arrival
    double* counts  # the paper's n_ijk: a row per class for missing values, then one per entry
    int32_t size, capacity  # values held, and rows allocated
    int32_t root  # the entry at the top
    int32_t first  # the entry of the smallest value


cdef struct Settled:
    # The values before that: a perfectly balanced tree, which sorted order implies without links.
    double* values  # [size], ascending, and then infinity
    double* counts  # a row for missing values, then the running sums that a Column has
    int32_t size, capacity  # values held, and rows allocated


cdef struct Bst:
    # One feature at one leaf. A row touches only the part that is small enough for the cache.
    Recent recent  # takes each new row
    Settled settled  # takes in the recent values at each split check


cdef class SearchTrees(Splitter):
    cdef Bst* trees  # [slot][feature]
    cdef Py_ssize_t slots  # allocated
    cdef double[::1] row  # [feature]: scratch, for the row in hand as float64
