"""The paper's exact splitter: a balanced search tree of class counts per leaf and feature.

Each tree has two parts. New values go into a small AVL tree, `Recent`. A split check merges that
into a sorted array with running sums of the counts, `Settled`, which the scan reads as it is.
"""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from ppfdt._kernels.rows cimport prefetch
from ppfdt._tree.split cimport Column
from ppfdt._tree.splitter cimport COUNTED, NO_MEMORY, Counted

import numpy as np

cdef enum:
    SEARCH_GROUP = 32  # trees that are searched together


cdef inline int64_t settled_bytes(int classes) noexcept nogil:
    return (classes + 1) * sizeof(double)


cdef inline int64_t entry_bytes(int classes) noexcept nogil:
    return sizeof(Entry) + classes * sizeof(double)


cdef inline int64_t tree_bytes(const Bst* tree, int classes) noexcept nogil:
    return tree.recent.size * entry_bytes(classes) + tree.settled.size * settled_bytes(classes)


cdef inline bint make_room(void** values, size_t value_bytes, double** counts, int32_t* capacity,
                           int32_t size, int classes) noexcept nogil:
    """Give both arrays more than `size` rows. New counts start with two rows of zeros."""
    cdef size_t rows = size + size // 2 + 8
    cdef void* grown
    if size < capacity[0]:
        return True
    grown = realloc(values[0], rows * value_bytes)
    if grown == NULL:
        return False
    values[0] = grown
    grown = realloc(counts[0], rows * classes * sizeof(double))
    if grown == NULL:
        return False
    if counts[0] == NULL:
        memset(grown, 0, 2 * classes * sizeof(double))
    counts[0] = <double*>grown
    capacity[0] = rows
    return True


cdef inline bint reserve(Bst* tree, int32_t more, int classes) noexcept nogil:
    """Make room to insert `more` values and settle them. False if it cannot; the tree is intact."""
    cdef int32_t size = tree.recent.size + more
    return (make_room(<void**>&tree.recent.entries, sizeof(Entry), &tree.recent.counts,
                      &tree.recent.capacity, size, classes)
            and make_room(<void**>&tree.settled.values, sizeof(double), &tree.settled.counts,
                          &tree.settled.capacity, tree.settled.size + size + 1, classes))


cdef void clear(Recent* tree) noexcept nogil:
    free(tree.entries)
    free(tree.counts)
    memset(tree, 0, sizeof(Recent))


cdef inline int32_t rotate(Entry* pool, int32_t top, int side) noexcept nogil:
    """Rebalance `top`, which is two levels too tall on `side`, and return the new top."""
    cdef int32_t inner
    cdef int32_t lean = 2 * side - 1
    cdef int32_t child = pool[top].child[side]
    if pool[child].balance == lean:
        pool[top].child[side] = pool[child].child[1 - side]
        pool[child].child[1 - side] = top
        pool[top].balance = pool[child].balance = 0
        return child
    inner = pool[child].child[1 - side]
    pool[child].child[1 - side] = pool[inner].child[side]
    pool[top].child[side] = pool[inner].child[1 - side]
    pool[inner].child[side] = child
    pool[inner].child[1 - side] = top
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
    cdef int active[SEARCH_GROUP]  # the trees whose searches go on
    cdef int i, j, side, n_kept, n_active = 0
    cdef int32_t at
    cdef Entry* entry
    cdef Recent* tree
    cdef Search* state
    cdef int32_t* links[2]
    for j in range(n):
        tree = &trees[j].recent
        if tree.size == 0:
            tree.root = -1
        searches[j] = Search(&tree.root, &tree.root, -1)
        active[n_active] = j
        n_active += tree.size > 0 and not isnan(values[j])
    while n_active:
        n_kept = 0
        for i in range(n_active):
            j = active[i]
            state = searches + j
            at = state.link[0]
            entry = trees[j].recent.entries + at
            if values[j] == entry.value:
                continue
            side = values[j] > entry.value
            # Indexing and multiplying stand for branches, which would be mispredicted.
            links[0] = state.pivot_link
            links[1] = state.link
            state.pivot_link = links[entry.balance != 0]
            state.before += side * (at - state.before)
            state.link = &entry.child[side]
            prefetch(trees[j].recent.entries + state.link[0])
            active[n_kept] = j
            n_kept += state.link[0] >= 0
        n_active = n_kept


cdef int32_t insert(Recent* tree, double value, const Search* search_end,
                    int classes) noexcept nogil:
    """Give the value's entry, adding it if need be. The caller has reserved room for one more."""
    cdef Entry* pool = tree.entries
    cdef int32_t* link = search_end.link
    cdef int32_t* pivot_link = search_end.pivot_link
    cdef int32_t at, pivot
    cdef int32_t before = search_end.before
    cdef int32_t new = tree.size
    cdef int side
    if link[0] >= 0:
        return link[0]
    tree.size += 1
    memset(tree.counts + <size_t>(new + 1) * classes, 0, classes * sizeof(double))
    pool[new].value = value
    pool[new].balance = 0
    pool[new].child[0] = pool[new].child[1] = -1
    link[0] = new
    # Thread it into the list of ascending values.
    link = &pool[before].next if before >= 0 else &tree.first
    pool[new].next = link[0] if new else -1
    link[0] = new
    # Each entry from the pivot down has grown on the side of the new one.
    pivot = at = pivot_link[0]
    while at != new:
        side = value > pool[at].value
        pool[at].balance += 2 * side - 1
        at = pool[at].child[side]
    if pool[pivot].balance == 2 or pool[pivot].balance == -2:
        pivot_link[0] = rotate(pool, pivot, pool[pivot].balance > 0)
    return new


cdef inline void move_up(Settled* tree, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t by,
                         const double* added, int classes) noexcept nogil:
    """Move the values from `start` to before `stop` up `by` positions, and add to their sums."""
    cdef double* values = tree.values
    cdef double* sums = tree.counts + classes
    cdef Py_ssize_t i
    cdef int k
    for i in range(stop - 1, start - 1, -1):
        values[i + by] = values[i]
        for k in range(classes):
            sums[(i + by) * classes + k] = sums[i * classes + k] + added[k]


cdef void settle(Recent* recent, Settled* settled, int classes) noexcept nogil:
    """Merge the recent values into the settled ones, in place and from the top down."""
    cdef double* values = settled.values
    cdef double* sums = settled.counts + classes
    cdef double* below = recent.counts  # the recent counts up to the entry in hand
    cdef const double* entry_counts
    cdef Entry* entry
    cdef Py_ssize_t position = 0, n_new = 0
    cdef Py_ssize_t stop = settled.size + 1
    cdef int32_t last = -1, following, _entry
    cdef int32_t at = recent.first
    cdef int k
    values[settled.size] = INFINITY
    if recent.counts == NULL:
        return
    for k in range(classes):
        settled.counts[k] += below[k]
        below[k] = 0
    # Going up, each entry's links are reused: child[0] becomes its position among the settled
    # values, child[1] whether its value is already there, and `next` the next smaller entry.
    for _entry in range(recent.size):
        entry = recent.entries + at
        entry_counts = recent.counts + <size_t>(at + 1) * classes
        while position + 16 < stop and values[position + 16] < entry.value:
            position += 16
        while values[position] < entry.value:
            position += 1
        entry.child[0] = position
        entry.child[1] = values[position] == entry.value
        n_new += 1 - entry.child[1]
        for k in range(classes):
            below[k] += entry_counts[k]
        following = entry.next
        entry.next = last
        last = at
        at = following
    settled.size += n_new
    # Going down, the settled values above each entry move up, to make room for the new ones.
    while last >= 0:
        entry = recent.entries + last
        entry_counts = recent.counts + <size_t>(last + 1) * classes
        position = entry.child[0] + entry.child[1]
        # With the number of classes as a constant, the compiler unrolls the loop over them.
        if classes == 2:
            move_up(settled, position, stop, n_new, below, 2)
        elif classes == 3:
            move_up(settled, position, stop, n_new, below, 3)
        else:
            move_up(settled, position, stop, n_new, below, classes)
        for k in range(classes):
            below[k] -= entry_counts[k]
        n_new -= 1 - entry.child[1]
        stop = entry.child[0]
        last = entry.next
        values[stop + n_new] = entry.value
        for k in range(classes):
            sums[(stop + n_new) * classes + k] = sums[stop * classes + k] + below[k]
    clear(recent)


cdef class SearchTrees(Splitter):
    """The search trees of every leaf that counts rows, by the leaf's slot."""

    def __init__(self, int features, int classes):
        self.features = features
        self.classes = classes
        self.exact = True
        self.row = np.zeros(features)
        self.row_bytes = features * entry_bytes(classes)

    def __dealloc__(self):
        cdef Py_ssize_t slot
        for slot in range(self.slots):
            self.release(slot)
        free(self.trees)

    def arrays(self):
        return {}

    def unit_bytes(self):
        """What a slot's empty trees take, and the fixed size."""
        return self.features * (sizeof(Bst) + (3 * self.classes + 1) * sizeof(double)), 0

    def bind(self, arrays):
        cdef Py_ssize_t slots = len(arrays["owners"])
        cdef size_t slot_bytes = self.features * sizeof(Bst)
        cdef char* grown
        if slots > self.slots:
            grown = <char*>realloc(self.trees, slots * slot_bytes)
            if grown == NULL:
                raise MemoryError("no memory for more search trees")
            memset(grown + self.slots * slot_bytes, 0, (slots - self.slots) * slot_bytes)
            self.trees = <Bst*>grown
            self.slots = slots

    cdef Counted count(self, Py_ssize_t slot, const void* values, bint single,
                       const double* _scaling, int label) noexcept nogil:
        cdef Bst* trees = self.trees + slot * self.features
        cdef double* row = &self.row[0]
        cdef int j
        cdef int32_t at, added = 0
        cdef Recent* tree
        cdef Search searches[SEARCH_GROUP]
        for j in range(self.features):
            row[j] = (<const float*>values)[j] if single else (<const double*>values)[j]
            if not reserve(&trees[j], 1, self.classes):
                return NO_MEMORY
        for j in range(self.features):
            if j % SEARCH_GROUP == 0:
                search(trees + j, row + j, min(<int>SEARCH_GROUP, self.features - j), searches)
            tree = &trees[j].recent
            at = -1
            added -= tree.size
            if not isnan(row[j]):
                at = insert(tree, row[j], &searches[j % SEARCH_GROUP], self.classes)
            tree.counts[<size_t>(at + 1) * self.classes + label] += 1
            added += tree.size
        self.value_bytes += added * entry_bytes(self.classes)
        return COUNTED

    cdef Column column(self, Py_ssize_t slot, int feature, const double* _scaling) noexcept nogil:
        """Settle a tree that has counted a row, and lend its arrays until it next counts."""
        cdef Bst* tree = self.trees + slot * self.features + feature
        self.value_bytes -= tree_bytes(tree, self.classes)
        settle(&tree.recent, &tree.settled, self.classes)
        self.value_bytes += tree_bytes(tree, self.classes)
        return Column(tree.settled.size, tree.settled.values, tree.settled.counts + self.classes,
                      tree.settled.counts, False)

    cdef void release(self, Py_ssize_t slot) noexcept nogil:
        cdef Bst* tree
        cdef int j
        for j in range(self.features):
            tree = self.trees + slot * self.features + j
            self.value_bytes -= tree_bytes(tree, self.classes)
            clear(&tree.recent)
            free(tree.settled.values)
            free(tree.settled.counts)
            memset(tree, 0, sizeof(Bst))

    def bytes_for(self, sizes):
        """Give the bytes that each slot's values take, from sizes[slot][feature][part]."""
        bytes_per_value = settled_bytes(self.classes), entry_bytes(self.classes)
        return sizes.sum(axis=1, dtype=np.int64) @ bytes_per_value

    def export(self, Py_ssize_t slots):
        """Give the first slots' trees as three arrays, in the order slot, feature, part.

        `sizes` is [slot][feature][settled, recent]. `values` has each part's values, ascending.
        `counts` is [row][class]: a part has a row for each value, and then one for missing values.
        """
        cdef Py_ssize_t i, value = 0, row = 0
        cdef Py_ssize_t trees = slots * self.features
        cdef Py_ssize_t total = 0, at
        cdef Py_ssize_t classes = self.classes
        for i in range(trees):
            total += self.trees[i].recent.size + self.trees[i].settled.size
        cdef int32_t[:, ::1] sizes = np.zeros((trees, 2), np.int32)
        cdef double[::1] values = np.zeros(total)
        cdef double[:, ::1] counts = np.zeros((total + 2 * trees, classes))
        cdef int k
        cdef int32_t _entry
        cdef Settled settled
        cdef Recent recent
        for i in range(trees):
            settled = self.trees[i].settled
            recent = self.trees[i].recent
            sizes[i, 0] = settled.size
            sizes[i, 1] = recent.size
            for at in range(1, settled.size + 1):
                values[value] = settled.values[at - 1]
                for k in range(classes):
                    counts[row, k] = (settled.counts[(at + 1) * classes + k]
                                      - settled.counts[at * classes + k])
                value = value + 1
                row = row + 1
            if settled.counts != NULL:
                for k in range(classes):
                    counts[row, k] = settled.counts[k]
            at = recent.first
            row = row + 1
            for _entry in range(recent.size):
                values[value] = recent.entries[at].value
                for k in range(classes):
                    counts[row, k] = recent.counts[(at + 1) * classes + k]
                value = value + 1
                row = row + 1
                at = recent.entries[at].next
            if recent.counts != NULL:
                for k in range(classes):
                    counts[row, k] = recent.counts[k]
            row += 1
        shape = slots, self.features, 2
        return np.asarray(sizes).reshape(shape), np.asarray(values), np.asarray(counts)

    def restore(self, const int32_t[:, :, ::1] sizes, const double[::1] values,
                const double[:, ::1] counts):
        """Fill empty trees from what `export` gave, which the caller has checked."""
        cdef Py_ssize_t i, at, value = 0, row = 0
        cdef int32_t size, _entry
        cdef int k, part
        cdef Bst* tree
        cdef Search search_end
        if len(sizes) > self.slots:
            raise ValueError("there are too few slots")
        for i in range(len(sizes) * self.features):
            tree = self.trees + i
            for part in range(2):
                size = sizes[i // self.features, i % self.features, part]
                if not reserve(tree, size, self.classes):
                    raise MemoryError("no memory for the search trees")
                for _entry in range(size):
                    search(tree, &values[value], 1, &search_end)
                    at = insert(&tree.recent, values[value], &search_end, self.classes)
                    for k in range(self.classes):
                        tree.recent.counts[(at + 1) * self.classes + k] = counts[row, k]
                    value = value + 1
                    row = row + 1
                for k in range(self.classes):
                    tree.recent.counts[k] = counts[row, k]
                self.value_bytes += size * entry_bytes(self.classes)
                row += 1
                if part == 0:
                    self.column(i // self.features, i % self.features, NULL)

    def depth(self):
        """Measure the deepest search, to show that the trees stay balanced."""
        cdef Py_ssize_t i
        cdef int32_t target, at, steps, deepest = 0
        cdef Recent tree
        for i in range(self.slots * self.features):
            tree = self.trees[i].recent
            for target in range(tree.size):
                at = tree.root
                steps = 1
                while at != target:
                    at = tree.entries[at].child[tree.entries[target].value > tree.entries[at].value]
                    steps += 1
                deepest = max(deepest, steps)
        return deepest
