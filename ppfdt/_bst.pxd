from libc.stdint cimport int32_t, int64_t

from ppfdt._split cimport Column


cdef struct Entry:
    # One distinct value: a node of an AVL tree, linked by its place in the pool.
    double value
    int32_t child[2]  # smaller and larger values, or -1
    int32_t next  # the next larger value, or -1, so that a scan needs no stack
    int32_t balance  # the height of child[1] less that of child[0]


cdef struct Bst:
    # One feature at one leaf. All zero is an empty tree.
    Entry* entries  # the pool
    double* counts  # the paper's n_ijk: a row per class for missing values, then one per entry
    int32_t size, capacity
    int32_t root, first
    int32_t in_order  # leading entries that are known to be sorted


cdef int64_t entry_bytes(int classes) noexcept nogil
cdef bint reserve(Bst* tree, int32_t size, int classes) noexcept nogil
cdef void tabulate(Bst* tree, int classes, Column* column) noexcept nogil
cdef void clear(Bst* tree) noexcept nogil


cdef class SearchTrees:
    cdef Bst* trees  # [slot][feature]
    cdef Py_ssize_t slots
    cdef int features, classes
    cdef readonly int64_t entries  # in all the trees

    cdef int count(self, Py_ssize_t slot, const double* row, int label) noexcept nogil
    cdef void column(self, Py_ssize_t slot, int feature, Column* column) noexcept nogil
    cdef int32_t largest(self, Py_ssize_t slot) noexcept nogil
    cdef void release(self, Py_ssize_t slot) noexcept nogil
