from cython cimport floating
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport malloc

from ppfdt._simd cimport BINS


cdef struct Node:
    # All that a walk reads. A leaf leads to itself, so a walk may overshoot.
    double cuts[2]  # values up to the cut go left: for original rows, then for noisy rows
    int32_t feature
    int32_t left  # the right child is next to it, and both come after their parent
    int32_t categorical  # if so, the node's members go left instead
    int32_t missing_right


cdef struct Growth:
    # The rest of a node.
    int64_t since  # the tree's clock when the rows in its class counts began
    int64_t started  # the clock when it got its counters
    int64_t seen  # rows in its counters
    int64_t due  # the value of `seen` at its next split check
    double gain  # of its split or, at a leaf, of the best candidate at the last check
    double runner_up  # the second feature's gain at that check
    int64_t checked  # `seen` at that check
    int32_t slot  # of its counters, or -1
    int32_t depth
    int32_t majority
    int32_t first_label  # the only class in its counters; MIXED once there are two


cdef enum:
    NO_LABEL = -1
    MIXED = -2
    ABREAST = 8  # rows that walk at once


cdef struct Walk:
    const Node* nodes
    const int32_t* members  # [node][BINS]
    int noisy  # which cut applies
    void* table  # for the fast walk of _walk.h, or NULL
    Py_ssize_t tabulated  # the nodes in it


cdef inline int32_t step(const Walk* walk, int32_t at, const floating* row) noexcept nogil:
    cdef const Node* node = walk.nodes + at
    cdef double value = row[node.feature]
    cdef int i, member = 0
    cdef int32_t code
    if node.categorical:
        code = -2 if isnan(value) else <int32_t>value
        for i in range(BINS):
            member |= walk.members[<Py_ssize_t>at * BINS + i] == code
        return node.left + 1 - member
    return node.left + ((value > node.cuts[walk.noisy]) | (isnan(value) & node.missing_right))


cdef inline int32_t descend(const Walk* walk, int32_t at, const floating* row) noexcept nogil:
    while walk.nodes[at].left != at:
        at = step(walk, at, row)
    return at


cdef extern from "_walk.h" nogil:
    void set_test32(void* table, Py_ssize_t n, Py_ssize_t at, int feature, int left, double cut)
    void set_test64(void* table, Py_ssize_t n, Py_ssize_t at, int feature, int left, double cut)
    void walk32(const void* table, Py_ssize_t nodes, const char* rows, Py_ssize_t stride, int n,
                int32_t* leaves)
    void walk64(const void* table, Py_ssize_t nodes, const char* rows, Py_ssize_t stride, int n,
                int32_t* leaves)
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline void tabulate(Walk* walk, Py_ssize_t nodes, Py_ssize_t rows,
                          bint single) noexcept nogil:
    """Make the fast walk's table if so many rows repay it. The caller frees it."""
    cdef Py_ssize_t at
    cdef const Node* node
    if walk.members != NULL or rows < ABREAST or 8 * rows < nodes:
        return
    walk.table, walk.tabulated = malloc(24 * nodes), nodes
    for at in range(nodes if walk.table != NULL else 0):
        node = walk.nodes + at
        if single:
            set_test32(walk.table, nodes, at, node.feature, node.left, node.cuts[walk.noisy])
        else:
            set_test64(walk.table, nodes, at, node.feature, node.left, node.cuts[walk.noisy])


cdef inline void route(const Walk* walk, const floating* rows, Py_ssize_t stride, int n,
                       bint complete, int32_t* leaves) noexcept nogil:
    """Walk many rows a level at a time, so that the processor overlaps their steps."""
    cdef int i, first, last
    cdef int32_t at, moved
    if complete and walk.table != NULL and n >= ABREAST:
        if floating is float:
            walk32(walk.table, walk.tabulated, <const char*>rows, stride, n, leaves)
        else:
            walk64(walk.table, walk.tabulated, <const char*>rows, stride, n, leaves)
        return
    for i in range(n):
        leaves[i] = 0
    last = 0
    while last < n:
        first, last, moved = last, min(last + <int>ABREAST, n), 1
        while moved:
            moved = 0
            for i in range(first, last):
                at = step(walk, leaves[i], <const floating*>(<const char*>rows + i * stride))
                moved |= at ^ leaves[i]
                leaves[i] = at
