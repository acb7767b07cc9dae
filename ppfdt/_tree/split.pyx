"""Find one feature's best split, by the paper's equations 2, 3, 5 and 6."""

from libc.math cimport INFINITY, log2, nextafter

from ppfdt._kernels.simd cimport XLOGX_SIZE, kernels

import numpy as np

include "tuning.pxi"

cdef double XLOGX[XLOGX_SIZE]
cdef int count
for count in range(1, XLOGX_SIZE):
    XLOGX[count] = count * log2(count)

cdef double SAFETY = 1e-8  # of gain: far above rounding and the tolerance for ties

cdef enum:
    STRETCHES = 64  # of a long column, each bounded before it is swept


cdef inline double noisy_cut(double cut, double offset) noexcept nogil:
    """Turn the paper's w < cut + offset into a test with <=."""
    return cut if offset == 0 else nextafter(cut + offset, -INFINITY)


cdef class Scan:
    """Scratch space and class weights for scoring candidate splits."""

    def __init__(self, int classes, bint gini, bint exact=True):
        self.classes, self.gini = classes, gini
        self.weights = np.ones(classes)
        self.totals, self.rest, self.best_left, self.best_right = np.zeros((4, classes))
        self.left = np.zeros((classes, CHUNK if exact else BINS + 1))

    cdef bint prepare(self, const Column* column) noexcept nogil:
        """Total the column, and score leaving it whole. False if it has no weight."""
        cdef int k
        self.total = 0
        for k in range(self.classes):
            self.rest[k] = column.missing[k]
            self.totals[k] = self.rest[k] + column.sums[column.size * self.classes + k]
            self.total += self.weights[k] * self.totals[k]
            self.left[k, 0] = 0
        self.score(1)
        self.unsplit = self.scores[0]
        return self.total > 0

    cdef void score(self, int n) noexcept nogil:
        """Score n candidates, so that gain = (score - unsplit) / total."""
        cdef int i, k
        cdef double weight, total, a, b
        cdef double* left
        cdef double* sizes = self.sizes
        cdef double* scores = self.scores
        cdef double right_squares[CHUNK]
        for i in range(n):
            sizes[i] = scores[i] = right_squares[i] = 0
        for k in range(self.classes):
            left, weight, total = &self.left[k, 0], self.weights[k], self.totals[k]
            if total == 0:
                continue
            for i in range(n):
                sizes[i] += weight * left[i]
            if self.gini:
                for i in range(n):
                    a, b = weight * left[i], weight * (total - left[i])
                    scores[i] += a * a
                    right_squares[i] += b * b
            else:
                # The weight's own logarithm adds the same to every candidate, so it is left out.
                kernels().add_xlogx(left, total, weight, XLOGX, scores, n)
        if self.gini:
            for i in range(n):
                a, b = sizes[i], self.total - sizes[i]
                scores[i] = scores[i] / max(a, 1e-300) + right_squares[i] / max(b, 1e-300)
        else:
            kernels().add_xlogx(sizes, self.total, -1, NULL if self.weighted else &XLOGX[0],
                                scores, n)

    cdef int improve(self, int n, Split* best) noexcept nogil:
        """Return the first of n candidates with the best gain, if that beats `best`, else -1."""
        cdef int i, k, winner = -1
        cdef double margin = gain_tolerance() * self.total
        cdef double bar = self.unsplit + best.gain * self.total + margin
        self.score(n)
        for i in range(n):
            if self.scores[i] > bar:
                winner, bar = i, self.scores[i] + margin
        if winner >= 0:
            best.gain = (self.scores[winner] - self.unsplit) / self.total
            for k in range(self.classes):
                self.best_left[k] = self.left[k, winner] if self.totals[k] else 0
                self.best_right[k] = self.totals[k] - self.best_left[k]
        return winner

    cdef void sweep(self, const Column* column, double offset, bint missing_left, Py_ssize_t first,
                    Py_ssize_t stop, Split* best) noexcept nogil:
        """Try these entries as the cut: a merge of the cuts with the values that they pass."""
        cdef int i, k, n, winner, classes = self.classes
        cdef const double* values = column.values
        cdef Py_ssize_t reach[CHUNK]
        cdef double* left
        cdef double missing
        while first < stop:
            n = min(<Py_ssize_t>CHUNK, stop - first)
            if is_shifted(column, offset):
                find_reach(column, first, n, offset, reach)
            else:
                for i in range(n):
                    reach[i] = first + i + 1
            for k in range(classes):
                left, missing = &self.left[k, 0], self.rest[k] * missing_left
                for i in range(n if self.totals[k] else 0):
                    left[i] = missing + column.sums[reach[i] * classes + k]
            winner = self.improve(n, best)
            if winner >= 0:
                best.missing_right = not missing_left
                if column.binned:
                    # Counts are known at the edges only, so each cut is the one that lands there.
                    best.noisy_cut = values[first + winner]
                    best.cut = best.noisy_cut - offset
                else:
                    best.cut = values[first + winner]
                    best.noisy_cut = noisy_cut(best.cut, offset)
            first += n

    cdef void search(self, const Column* column, double offset, bint missing_left, double floor,
                     Split* best) noexcept nogil:
        """Sweep the column, but for stretches in which no cut can be the best or gain `floor`.

        Within a stretch, each class's count on the left lies between its counts at the two ends.
        The score is convex in those counts, so it is highest at a corner of that box.
        """
        cdef Py_ssize_t ends[STRETCHES + 1]
        cdef double ceilings[STRETCHES]
        cdef Py_ssize_t size = column.size
        cdef int s, k, corner, stop, classes = self.classes
        cdef double bar = self.unsplit + max(floor, best.gain) * self.total
        if classes > 16 or size < STRETCHES << (classes + 1):
            self.sweep(column, offset, missing_left, 0, size, best)
            return
        for s in range(STRETCHES + 1):
            ends[s] = reach_of(column, min(size * s // STRETCHES, size - 1), offset)
        for corner in range(1 << classes):
            for k in range(classes):
                for s in range(STRETCHES):
                    self.left[k, s] = (column.sums[ends[s + (corner >> k & 1)] * classes + k]
                                       + self.rest[k] * missing_left)
            self.score(STRETCHES)
            for s in range(STRETCHES):
                ceilings[s] = max(ceilings[s], self.scores[s]) if corner else self.scores[s]
                if corner == 0:  # a real cut: the stretch's first
                    bar = max(bar, self.scores[s])
        bar -= SAFETY * self.total
        s = 0
        while s < STRETCHES:
            stop = s
            while stop < STRETCHES and ceilings[stop] >= bar:
                stop += 1
            self.sweep(column, offset, missing_left, size * s // STRETCHES,
                       size * stop // STRETCHES, best)
            s = stop + 1

    cdef Split numeric(self, const Column* column, double offset, double floor) noexcept nogil:
        """Find the best cut, if it gains `floor` or more."""
        cdef Split best
        cdef int k
        cdef double missing = 0, lean = 0
        best.gain = 0
        if not self.prepare(column):
            return best
        for k in range(self.classes):
            missing += self.rest[k]
        self.search(column, offset, False, floor, &best)
        if missing > 0:
            self.search(column, offset, True, floor, &best)
        elif best.gain > 0:
            for k in range(self.classes):
                lean += self.best_right[k] - self.best_left[k]
            best.missing_right = lean > 0
        return best

    cdef Split categorical(self, const Column* column) noexcept nogil:
        """Sort the categories by a class's share and try each prefix: exact for two classes."""
        cdef Split best
        cdef int i, k, target, winner, classes = self.classes
        cdef int size = min(column.size, <Py_ssize_t>BINS)
        cdef int order[BINS + 1]
        cdef double share[BINS + 1]
        cdef double rest = 0, entry_total, running, previous = INFINITY
        cdef int _ordering
        best.gain = 0
        if not self.prepare(column):
            return best
        # Entry `size` stands for the missing values and for categories beyond the first BINS.
        for k in range(classes):
            self.rest[k] = self.totals[k] - column.sums[size * classes + k]
            rest += self.rest[k]
        for _ordering in range(1 if classes == 2 else CATEGORY_ORDERS):
            target = largest_below(&self.totals[0], classes, &previous)
            if target < 0:
                break
            for i in range(size):
                entry_total = 0
                for k in range(classes):
                    entry_total += count_at(column, classes, i, k)
                share[i] = count_at(column, classes, i, target) / max(entry_total, 1.0)
            share[size] = self.rest[target] / max(rest, 1.0)
            sort_indices(share, order, size + (rest > 0))
            for k in range(classes):
                running = 0
                for i in range(size + (rest > 0)):
                    running += (self.rest[k] if order[i] == size
                                else count_at(column, classes, order[i], k))
                    self.left[k, i] = running
            winner = self.improve(size + (rest > 0), &best)
            if winner >= 0:
                list_members(self, column, order, size, rest > 0, winner, &best)
        return best


cdef inline double count_at(const Column* column, int classes, int entry, int k) noexcept nogil:
    return column.sums[(entry + 1) * classes + k] - column.sums[entry * classes + k]


cdef inline bint is_shifted(const Column* column, double offset) noexcept nogil:
    return offset != 0 and not column.binned


cdef inline Py_ssize_t reach_of(const Column* column, Py_ssize_t entry,
                                double offset) noexcept nogil:
    """Count the entries that go left when this one is the cut."""
    cdef Py_ssize_t below = 0, half, n = column.size
    cdef double edge = column.values[entry] + offset
    if not is_shifted(column, offset):
        return entry + 1
    while n > 1:
        half = n // 2
        below += half * (column.values[below + half - 1] < edge)
        n -= half
    return below + (column.values[below] < edge)


cdef void find_reach(const Column* column, Py_ssize_t first, int n, double offset,
                     Py_ssize_t* reach) noexcept nogil:
    """Give `reach_of` for n entries in a row.

    A merge waits on each comparison, so four of them, over a quarter each, run side by side.
    """
    cdef Py_ssize_t entries[4]
    cdef Py_ssize_t places[4]
    cdef Py_ssize_t steps = n // 4, _step
    cdef const double* values = column.values
    cdef const double* cuts = values + first
    cdef int part
    for part in range(4):
        places[part] = n * part // 4
        entries[part] = reach_of(column, first + places[part], offset)
    while steps:
        for _step in range(steps):
            for part in range(4):
                merge_step(values, cuts, offset, &entries[part], &places[part], reach)
        steps = n
        for part in range(4):
            steps = min(steps, n * (part + 1) // 4 - places[part])
    for part in range(4):
        while places[part] < n * (part + 1) // 4:
            merge_step(values, cuts, offset, &entries[part], &places[part], reach)


cdef inline void merge_step(const double* values, const double* cuts, double offset,
                            Py_ssize_t* entry, Py_ssize_t* place, Py_ssize_t* reach) noexcept nogil:
    cdef Py_ssize_t below = values[entry[0]] < cuts[place[0]] + offset
    reach[place[0]] = entry[0]
    entry[0] += below
    place[0] += 1 - below


cdef int largest_below(const double* totals, int classes, double* previous) noexcept nogil:
    """Step to the next most frequent class, or -1. The class breaks ties between totals."""
    cdef int k, found = -1
    cdef double key, top = 0
    for k in range(classes):
        key = totals[k] - 0.5 * k / classes
        if top < key < previous[0]:
            found, top = k, key
    previous[0] = top
    return found


cdef void sort_indices(const double* keys, int* order, int n) noexcept nogil:
    cdef int i, at
    for i in range(n):
        at = i
        while at > 0 and keys[order[at - 1]] > keys[i]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = i


cdef void list_members(Scan scan, const Column* column, const int* order, int size, bint has_rest,
                       int winner, Split* best) noexcept nogil:
    """Send left the side without the missing values or, if there are none, the lighter side."""
    cdef int i, k, listed = 0
    cdef double lean = 0
    cdef bint swap = False
    if has_rest:
        for i in range(winner + 1):
            swap |= order[i] == size
    else:
        for k in range(scan.classes):
            lean += scan.best_left[k] - scan.best_right[k]
        swap = lean > 0
    for i in range(size + has_rest):
        if (i > winner) == swap:
            best.members[listed] = <int32_t>column.values[order[i]]
            listed += 1
    for i in range(listed, BINS):
        best.members[i] = -1
    if swap:
        for k in range(scan.classes):
            scan.best_left[k], scan.best_right[k] = scan.best_right[k], scan.best_left[k]
    best.cut = best.noisy_cut = 0
    best.missing_right = True
