from cython cimport floating
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free, malloc

from ppfdt._kernels.simd cimport BINS


cdef struct Node:
    # What a walk reads of a node. A leaf leads to itself, so a walk may overshoot.
    double cuts[2]  # values up to the cut go left: for original rows, then for noisy rows
    int32_t feature  # that it splits on; 0 at a leaf
    int32_t left  # the right child is left + 1, and both come after their parent
    int32_t majority  # the class with the largest count
    uint8_t categorical  # if so, the node's members go left, and there is no cut
    uint8_t missing_right  # whether a missing value goes right
    uint16_t uses_model  # whether a leaf answers by its linear model, and not by its counts


cdef struct History:
    # What explanations tell of a node.
    int64_t since  # the tree's clock when the rows in its class counts began
    double gain  # of its split or, at a leaf, of the best candidate at the last check
    int32_t depth  # 0 at the root
    int32_t verdict  # of that check: a Verdict of growth.pxd


cdef enum:
    WALK_GROUP = 8  # rows that go down the tree together


cdef struct Walk:
    # All that is needed to route rows down one tree.
    const Node* nodes  # [node]
    const int32_t* members  # [node][BINS]: the codes that go left. NULL if no feature has codes
    int noisy  # the index of the cut that applies
    void* table  # from `tabulate`, for the fast walks of walk.h, or NULL
    Py_ssize_t table_nodes  # the nodes in it


cdef inline int32_t step(const Walk* walk, int32_t at, const floating* row) noexcept nogil:
    """Give the child of node `at` that the row goes to, or `at` itself if that is a leaf."""
    cdef const Node* node = walk.nodes + at
    cdef double value = row[node.feature]
    cdef int i, member = 0
    cdef int32_t code
    if node.categorical:
        code = -2 if isnan(value) else <int32_t>value  # -1 pads the members, so it would match
        for i in range(BINS):
            member |= walk.members[<Py_ssize_t>at * BINS + i] == code
        return node.left + 1 - member
    return node.left + ((value > node.cuts[walk.noisy]) | (isnan(value) & node.missing_right))


cdef inline int32_t descend(const Walk* walk, int32_t at, const floating* row) noexcept nogil:
    """Give the leaf that the row reaches from node `at`."""
    while walk.nodes[at].left != at:
        at = step(walk, at, row)
    return at


cdef extern from "walk.h" nogil:
    enum:
        LAST_CODE  # category codes from this one on share a bit of the table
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
    cdef uint64_t goes_right  # a bit for each category code, and the highest for a missing value
    cdef uint64_t one = 1
    cdef int32_t code
    cdef int i
    if rows < WALK_GROUP or 4 * rows < nodes:
        return
    walk.table = malloc(TABLE_BYTES * nodes)
    walk.table_nodes = nodes
    if walk.table == NULL:
        return
    for at in range(nodes):
        node = walk.nodes + at
        if node.categorical:
            goes_right = ~(<uint64_t>0)
            for i in range(BINS):
                code = walk.members[at * BINS + i]
                if code >= LAST_CODE:  # it has no bit of its own, so the slow walk must do
                    free(walk.table)
                    walk.table = NULL
                    return
                if code >= 0:
                    goes_right &= ~(one << code)
        else:
            goes_right = one << 63 if node.missing_right else 0
        set_general(walk.table, nodes, at, node.feature, node.left,
                    INFINITY if node.categorical else node.cuts[walk.noisy], goes_right)
        if single:
            set_plain32(walk.table, nodes, at)
        else:
            set_plain64(walk.table, nodes, at)


cdef inline void route(const Walk* walk, const floating* rows, Py_ssize_t stride, int n,
                       bint complete, int32_t* leaves) noexcept nogil:
    """Write the leaves of n rows, which are `stride` bytes apart and `complete` if none has NaN.

    A group of rows goes down a level at a time, so that the processor overlaps their steps.
    """
    cdef int i, first, stop
    cdef int32_t at, moved
    cdef void (*fast)(const void*, Py_ssize_t, const char*, Py_ssize_t, int,
                      int32_t*) noexcept nogil
    if walk.table != NULL and n >= WALK_GROUP:
        if complete and walk.members == NULL:
            fast = walk_plain32 if floating is float else walk_plain64
        else:
            fast = walk_general32 if floating is float else walk_general64
        fast(walk.table, walk.table_nodes, <const char*>rows, stride, n, leaves)
        return
    for i in range(n):
        leaves[i] = 0
    stop = 0
    while stop < n:
        first = stop
        stop = min(first + <int>WALK_GROUP, n)
        moved = 1
        while moved:
            moved = 0
            for i in range(first, stop):
                at = step(walk, leaves[i], <const floating*>(<const char*>rows + i * stride))
                moved |= at ^ leaves[i]
                leaves[i] = at
