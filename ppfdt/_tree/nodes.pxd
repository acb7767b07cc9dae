from cython cimport floating
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free, malloc

from ppfdt._kernels.simd cimport BINS


cdef struct Node:
    # A leaf leads to itself, so a walk may overshoot.
    double cuts[2]  # values up to the cut go left: for original rows, then for noisy rows
    int32_t feature
    int32_t left  # the right child is next to it, and both come after their parent
    int32_t majority  # the class with the largest count
    uint8_t categorical  # if so, the node's members go left, and there is no cut
    uint8_t missing_right
    uint16_t uses_model  # whether a leaf answers by its linear model, and not by its counts


cdef struct History:
    # What explanations tell of a node.
    int64_t since  # the tree's clock when the rows in its class counts began
    double gain  # of its split or, at a leaf, of the best candidate at the last check
    int32_t depth
    int32_t verdict  # of that check


cdef enum:
    ABREAST = 8  # rows that walk at once


cdef struct Walk:
    const Node* nodes
    const int32_t* members  # [node][BINS]
    int noisy  # which cut applies
    void* table  # for the fast walks of walk.h, or NULL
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


cdef extern from "walk.h" nogil:
    enum:
        LAST_CODE
        TABLE_BYTES  # per node
    void set_general(void* table, Py_ssize_t n, Py_ssize_t at, int feature, int left, double cut,
                     uint64_t right)
    void set_plain32(void* table, Py_ssize_t n, Py_ssize_t at)
    void set_plain64(void* table, Py_ssize_t n, Py_ssize_t at)
    void walk_plain32(const void*, Py_ssize_t, const char*, Py_ssize_t, int, int32_t*)
    void walk_plain64(const void*, Py_ssize_t, const char*, Py_ssize_t, int, int32_t*)
    void walk_general32(const void*, Py_ssize_t, const char*, Py_ssize_t, int, int32_t*)
    void walk_general64(const void*, Py_ssize_t, const char*, Py_ssize_t, int, int32_t*)


cdef inline void tabulate(Walk* walk, Py_ssize_t nodes, Py_ssize_t rows,
                          bint single) noexcept nogil:
    """Make the fast walks' table if so many rows repay it. The caller frees it."""
    cdef Py_ssize_t at
    cdef const Node* node
    cdef uint64_t right, one = 1
    cdef int32_t code
    cdef int i
    if rows < ABREAST or 4 * rows < nodes:
        return
    walk.table, walk.tabulated = malloc(TABLE_BYTES * nodes), nodes
    for at in range(nodes if walk.table != NULL else 0):
        node = walk.nodes + at
        right = ~(<uint64_t>0) if node.categorical else (node.missing_right != 0) * one << 63
        for i in range(BINS if node.categorical else 0):
            code = walk.members[at * BINS + i]
            if code >= LAST_CODE:
                free(walk.table)
                walk.table = NULL
                return
            right &= ~(one << code) if code >= 0 else right
        set_general(walk.table, nodes, at, node.feature, node.left,
                    INFINITY if node.categorical else node.cuts[walk.noisy], right)
        if single:
            set_plain32(walk.table, nodes, at)
        else:
            set_plain64(walk.table, nodes, at)


cdef inline void route(const Walk* walk, const floating* rows, Py_ssize_t stride, int n,
                       bint complete, int32_t* leaves) noexcept nogil:
    """Walk many rows a level at a time, so that the processor overlaps their steps."""
    cdef int i, first, last
    cdef int32_t at, moved
    cdef void (*fast)(const void*, Py_ssize_t, const char*, Py_ssize_t, int,
                      int32_t*) noexcept nogil
    if walk.table != NULL and n >= ABREAST:
        if complete and walk.members == NULL:
            fast = walk_plain32 if floating is float else walk_plain64
        else:
            fast = walk_general32 if floating is float else walk_general64
        fast(walk.table, walk.tabulated, <const char*>rows, stride, n, leaves)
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
