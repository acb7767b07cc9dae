"""The paper's exact splitter: a balanced search tree of class counts per leaf and feature."""

from libc.math cimport isnan
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from ppfdt._nodes cimport prefetch

import numpy as np

cdef enum:
    ABREAST = 32  # trees that are searched together


cdef int64_t entry_bytes(int classes) noexcept nogil:
    return sizeof(Entry) + classes * sizeof(double)


cdef bint reserve(Bst* tree, int32_t size, int classes) noexcept nogil:
    """Make room for `size` entries. False if there is no memory, with the tree intact."""
    cdef size_t capacity = size + size // 8 + 4
    cdef void* grown
    if size <= tree.capacity and tree.counts != NULL:
        return True
    grown = realloc(tree.entries, capacity * sizeof(Entry))
    if grown == NULL:
        return False
    tree.entries = <Entry*>grown
    grown = realloc(tree.counts, (capacity + 1) * classes * sizeof(double))
    if grown == NULL:
        return False
    if tree.counts == NULL:
        memset(grown, 0, classes * sizeof(double))
    tree.counts, tree.capacity = <double*>grown, capacity
    return True


cdef void clear(Bst* tree) noexcept nogil:
    free(tree.entries)
    free(tree.counts)
    memset(tree, 0, sizeof(Bst))


cdef inline int32_t rotate(Entry* pool, int32_t top, int side) noexcept nogil:
    """Rebalance `top`, which is two levels too tall on `side`, and return the new top."""
    cdef int32_t lean = 2 * side - 1, child = pool[top].child[side], inner
    if pool[child].balance == lean:
        pool[top].child[side] = pool[child].child[1 - side]
        pool[child].child[1 - side] = top
        pool[top].balance = pool[child].balance = 0
        return child
    inner = pool[child].child[1 - side]
    pool[child].child[1 - side] = pool[inner].child[side]
    pool[top].child[side] = pool[inner].child[1 - side]
    pool[inner].child[side], pool[inner].child[1 - side] = child, top
    pool[top].balance = -lean if pool[inner].balance == lean else 0
    pool[child].balance = lean if pool[inner].balance == -lean else 0
    pool[inner].balance = 0
    return inner


cdef struct Search:
    # Where the search for one value stands. It ends at the value's entry, or at an empty link.
    int32_t* link
    int32_t* pivot_link  # to the deepest leaning entry: only it can tip over
    int32_t before  # the entry of the next smaller value, or -1


cdef void search(Bst* trees, const double* values, int n, Search* searches) noexcept nogil:
    """Look for a value in each of n trees, a level at a time, so that cache misses overlap."""
    cdef int walking[ABREAST]
    cdef int i, j, side, kept, count = 0
    cdef int32_t at
    cdef Entry* entry
    cdef Search* own
    cdef int32_t* links[2]
    for j in range(n):
        if trees[j].size == 0:
            trees[j].root = -1
        searches[j] = Search(&trees[j].root, &trees[j].root, -1)
        walking[count] = j
        count += trees[j].size > 0 and not isnan(values[j])
    while count:
        kept = 0
        for i in range(count):
            j = walking[i]
            own = searches + j
            at = own.link[0]
            entry = trees[j].entries + at
            if values[j] == entry.value:
                continue
            side = values[j] > entry.value
            links[0], links[1] = own.pivot_link, own.link
            own.pivot_link = links[entry.balance != 0]
            own.before += side * (at - own.before)
            own.link = &entry.child[side]
            prefetch(trees[j].entries + own.link[0])
            walking[kept] = j
            kept += own.link[0] >= 0
        count = kept


cdef int32_t insert(Bst* tree, double value, const Search* found, int classes) noexcept nogil:
    """Give the value's entry, adding it if need be. The caller has reserved room for one more."""
    cdef Entry* pool = tree.entries
    cdef int32_t* link = found.link
    cdef int32_t* pivot_link = found.pivot_link
    cdef int32_t at, pivot, before = found.before, new = tree.size
    cdef int side
    if link[0] >= 0:
        return link[0]
    tree.size += 1
    memset(tree.counts + <size_t>(new + 1) * classes, 0, classes * sizeof(double))
    pool[new].value, pool[new].balance = value, 0
    pool[new].child[0] = pool[new].child[1] = -1
    link[0] = new
    link = &pool[before].next if before >= 0 else &tree.first
    pool[new].next = link[0] if new else -1
    link[0] = new
    pivot = at = pivot_link[0]
    while at != new:
        side = value > pool[at].value
        pool[at].balance += 2 * side - 1
        at = pool[at].child[side]
    if pool[pivot].balance == 2 or pool[pivot].balance == -2:
        pivot_link[0] = rotate(pool, pivot, pool[pivot].balance > 0)
    return new


cdef void tabulate(Bst* tree, int classes, Column* column) noexcept nogil:
    """Copy the values and their counts, in order, into a column with room for them."""
    cdef int32_t i, at = tree.first
    cdef int k
    cdef const double* counts
    cdef double* out = column.counts
    for i in range(tree.size):
        column.values[i] = tree.entries[at].value
        counts = tree.counts + <size_t>(at + 1) * classes
        for k in range(classes):
            out[k] = counts[k]
        out += classes
        at = tree.entries[at].next
    for k in range(classes):
        out[k] = tree.counts[k] if tree.counts != NULL else 0
    column.size, column.binned = tree.size, False


cdef inline int height(int32_t size) noexcept nogil:
    cdef int levels = 0
    while size:
        size >>= 1
        levels += 1
    return levels


cdef void lay_out(Bst* tree, const Column* column, int classes) noexcept nogil:
    """Rebuild the tree with its pool in sorted order, so that scans read memory in sequence."""
    cdef int32_t starts[64]
    cdef int32_t stops[64]
    cdef int32_t start, stop, middle, size = column.size
    cdef int pending = 1
    cdef Entry* entry
    memcpy(tree.counts, column.counts + <size_t>size * classes, classes * sizeof(double))
    memcpy(tree.counts + classes, column.counts, <size_t>size * classes * sizeof(double))
    tree.size = tree.in_order = size
    tree.root, tree.first = size // 2, 0
    starts[0], stops[0] = 0, size
    while pending:
        pending -= 1
        start, stop = starts[pending], stops[pending]
        while start < stop:
            middle = start + (stop - start) // 2
            entry = &tree.entries[middle]
            entry.value = column.values[middle]
            entry.next = middle + 1 if middle + 1 < size else -1
            entry.child[0] = start + (middle - start) // 2 if start < middle else -1
            entry.child[1] = middle + 1 + (stop - middle - 1) // 2 if middle + 1 < stop else -1
            entry.balance = height(stop - middle - 1) - height(middle - start)
            starts[pending], stops[pending] = middle + 1, stop
            pending += 1
            stop = middle


cdef class SearchTrees:
    """The search trees of every counting leaf, by the leaf's slot."""

    def __init__(self, int features, int classes):
        self.features, self.classes = features, classes

    def __dealloc__(self):
        cdef Py_ssize_t slot
        for slot in range(self.slots):
            self.release(slot)
        free(self.trees)

    def reserve_slots(self, Py_ssize_t slots):
        cdef size_t slot_bytes = self.features * sizeof(Bst)
        cdef char* grown
        if slots > self.slots:
            grown = <char*>realloc(self.trees, slots * slot_bytes)
            if grown == NULL:
                raise MemoryError("no memory for more search trees")
            memset(grown + self.slots * slot_bytes, 0, (slots - self.slots) * slot_bytes)
            self.trees, self.slots = <Bst*>grown, slots

    cdef int count(self, Py_ssize_t slot, const double* row, int label) noexcept nogil:
        """Count one row. Returns -1, having counted nothing, if there is no memory."""
        cdef Bst* trees = self.trees + slot * self.features
        cdef int j
        cdef int32_t at
        cdef Search searches[ABREAST]
        for j in range(self.features):
            if not reserve(&trees[j], trees[j].size + 1, self.classes):
                return -1
        for j in range(self.features):
            if j % ABREAST == 0:
                search(trees + j, row + j, min(<int>ABREAST, self.features - j), searches)
            self.entries -= trees[j].size
            at = -1
            if not isnan(row[j]):
                at = insert(&trees[j], row[j], &searches[j % ABREAST], self.classes)
            trees[j].counts[<size_t>(at + 1) * self.classes + label] += 1
            self.entries += trees[j].size
        return 0

    cdef void column(self, Py_ssize_t slot, int feature, Column* column) noexcept nogil:
        cdef Bst* tree = self.trees + slot * self.features + feature
        tabulate(tree, self.classes, column)
        if tree.size > tree.in_order + tree.in_order // 8:
            lay_out(tree, column, self.classes)

    cdef int32_t largest(self, Py_ssize_t slot) noexcept nogil:
        cdef int32_t size = 0
        cdef int j
        for j in range(self.features):
            size = max(size, self.trees[slot * self.features + j].size)
        return size

    cdef void release(self, Py_ssize_t slot) noexcept nogil:
        cdef int j
        for j in range(self.features):
            self.entries -= self.trees[slot * self.features + j].size
            clear(self.trees + slot * self.features + j)

    def export(self, Py_ssize_t slots):
        """Give each tree's size, then all the values in order, then all the rows of counts."""
        cdef Py_ssize_t i, trees = slots * self.features
        cdef int32_t[::1] sizes = np.zeros(trees, np.int32)
        cdef double[::1] values = np.zeros(self.entries + 1)
        cdef double[:, ::1] counts = np.zeros((self.entries + trees + 1, self.classes))
        cdef Column column = Column(0, &values[0], &counts[0, 0], False)
        for i in range(trees):
            tabulate(self.trees + i, self.classes, &column)
            sizes[i] = column.size
            column.values += column.size
            column.counts += (column.size + 1) * self.classes
        return (np.asarray(sizes), np.asarray(values)[:self.entries],
                np.asarray(counts)[:self.entries + trees])

    def restore(self, const int32_t[::1] sizes, const double[::1] values,
                const double[:, ::1] counts):
        """Fill empty trees from what `export` gave, which the caller has checked."""
        cdef Py_ssize_t i
        cdef Column column
        self.reserve_slots(len(sizes) // self.features)
        for i in range(len(sizes)):
            if not reserve(self.trees + i, sizes[i], self.classes):
                raise MemoryError("no memory for the search trees")
            column.size, column.counts = sizes[i], <double*>&counts[self.entries + i, 0]
            if column.size:
                column.values = <double*>&values[self.entries]
            lay_out(self.trees + i, &column, self.classes)
            self.entries += sizes[i]

    def depth(self):
        """Measure the deepest search, to show that the trees stay balanced."""
        cdef Py_ssize_t i
        cdef int32_t target, at, steps, deepest = 0
        cdef Entry* pool
        for i in range(self.slots * self.features):
            pool = self.trees[i].entries
            for target in range(self.trees[i].size):
                at, steps = self.trees[i].root, 1
                while at != target:
                    at = pool[at].child[pool[target].value > pool[at].value]
                    steps += 1
                deepest = max(deepest, steps)
        return deepest
