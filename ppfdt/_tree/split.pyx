"""The search for one feature's best split, by the paper's equations 2, 3, 5 and 6.

A candidate has the weighted class counts l and r on its two sides, whose sums are L and R. Its
score leaves out the terms that all candidates share:

    entropy:  sum(l log2 l) + sum(r log2 r) - L log2 L - R log2 R
    Gini:     sum(l^2) / L + sum(r^2) / R

Its gain is (score - unsplit) / (L + R), where `unsplit` is the score with l = 0.

Under the paper's threshold rule, a noisy value w goes left of a cut if w < cut + offset. The
*reach* of a cut is the number of the column's entries that go left.
"""

from libc.math cimport INFINITY, log2, nextafter

from ppfdt._kernels.simd cimport XLOGX_SIZE, kernels

import numpy as np

include "tuning.pxi"

cdef double XLOGX[XLOGX_SIZE]  # x log2(x), for whole x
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
    """The finder of a column's best split, with its class weights and scratch space."""

    def __init__(self, int classes, bint gini, bint exact=True):
        self.classes = classes
        self.gini = gini
        self.weights = np.ones(classes)
        self.totals = np.zeros(classes)
        self.unsorted = np.zeros(classes)
        self.best_left = np.zeros(classes)
        self.best_right = np.zeros(classes)
        self.left = np.zeros((classes, CHUNK if exact else BINS + 1))

    cdef bint prepare(self, const Column* column) noexcept nogil:
        """Total the column, and score leaving it whole. False if it has no weight."""
        cdef int k
        self.total = 0
        for k in range(self.classes):
            self.unsorted[k] = column.missing[k]
            self.totals[k] = self.unsorted[k] + column.sums[column.size * self.classes + k]
            self.total += self.weights[k] * self.totals[k]
            self.left[k, 0] = 0
        self.score(1)
        self.unsplit = self.scores[0]
        return self.total > 0

    cdef void score(self, int n) noexcept nogil:
        """Write `scores` for the first n candidates of `left`."""
        cdef int i, k
        cdef double weight, total, on_left, on_right
        cdef double* left
        cdef double* sizes = self.sizes
        cdef double* scores = self.scores
        cdef double right_squares[CHUNK]
        for i in range(n):
            sizes[i] = scores[i] = right_squares[i] = 0
        for k in range(self.classes):
            left = &self.left[k, 0]
            weight = self.weights[k]
            total = self.totals[k]
            if total == 0:
                continue
            for i in range(n):
                sizes[i] += weight * left[i]
            if self.gini:
                for i in range(n):
                    on_left = weight * left[i]
                    on_right = weight * (total - left[i])
                    scores[i] += on_left * on_left
                    right_squares[i] += on_right * on_right
            else:
                # The weight's own logarithm adds the same to every candidate, so it is left out.
                kernels().add_xlogx(left, total, weight, XLOGX, scores, n)
        if self.gini:
            for i in range(n):
                on_left = sizes[i]
                on_right = self.total - sizes[i]
                scores[i] = (scores[i] / max(on_left, 1e-300)
                             + right_squares[i] / max(on_right, 1e-300))
        else:
            kernels().add_xlogx(sizes, self.total, -1, NULL if self.weighted else &XLOGX[0],
                                scores, n)

    cdef int improve(self, int n, Split* best) noexcept nogil:
        """Return the first of n candidates with the best gain, if that beats `best`, else -1.

        A winner sets the gain of `best`, `best_left` and `best_right`. The caller sets the rest.
        """
        cdef int i, k, winner = -1
        cdef double margin = gain_tolerance() * self.total
        cdef double score_to_beat = self.unsplit + best.gain * self.total + margin
        self.score(n)
        for i in range(n):
            if self.scores[i] > score_to_beat:
                winner = i
                score_to_beat = self.scores[i] + margin
        if winner >= 0:
            best.gain = (self.scores[winner] - self.unsplit) / self.total
            for k in range(self.classes):
                self.best_left[k] = self.left[k, winner] if self.totals[k] else 0
                self.best_right[k] = self.totals[k] - self.best_left[k]
        return winner

    cdef void sweep(self, const Column* column, double offset, bint missing_left, Py_ssize_t first,
                    Py_ssize_t stop, Split* best) noexcept nogil:
        """Try each entry from `first` to before `stop` as the cut, and keep the best in `best`."""
        cdef int i, k, n, winner
        cdef int classes = self.classes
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
                left = &self.left[k, 0]
                missing = self.unsorted[k] * missing_left
                if self.totals[k]:
                    for i in range(n):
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

    cdef void search(self, const Column* column, double offset, bint missing_left,
                     double least_gain, Split* best) noexcept nogil:
        """Sweep the column, but for stretches where no cut is the best and gains `least_gain`.

        Within a stretch, each class's count on the left lies between its counts at the two ends.
        The score is convex in those counts, so it is highest at a corner of that box.
        """
        cdef Py_ssize_t ends[STRETCHES + 1]
        cdef double upper_bounds[STRETCHES]
        cdef Py_ssize_t size = column.size
        cdef int s, k, corner, stop
        cdef int classes = self.classes
        cdef double score_to_beat = self.unsplit + max(least_gain, best.gain) * self.total
        if classes > 16 or size < STRETCHES << (classes + 1):
            self.sweep(column, offset, missing_left, 0, size, best)
            return
        for s in range(STRETCHES + 1):
            ends[s] = reach_of(column, min(size * s // STRETCHES, size - 1), offset)
        for corner in range(1 << classes):
            for k in range(classes):
                for s in range(STRETCHES):
                    self.left[k, s] = (column.sums[ends[s + (corner >> k & 1)] * classes + k]
                                       + self.unsorted[k] * missing_left)
            self.score(STRETCHES)
            for s in range(STRETCHES):
                upper_bounds[s] = max(upper_bounds[s], self.scores[s]) if corner else self.scores[s]
                if corner == 0:  # a real cut: the stretch's first
                    score_to_beat = max(score_to_beat, self.scores[s])
        score_to_beat -= SAFETY * self.total
        s = 0
        while s < STRETCHES:
            stop = s
            while stop < STRETCHES and upper_bounds[stop] >= score_to_beat:
                stop += 1
            self.sweep(column, offset, missing_left, size * s // STRETCHES,
                       size * stop // STRETCHES, best)
            s = stop + 1

    cdef Split numeric(self, const Column* column, double offset, double least_gain) noexcept nogil:
        """Find the best cut. One that gains less than `least_gain` may be passed over.

        Missing values are tried on both sides. If there are none, they will go with most rows.
        """
        cdef Split best
        cdef int k
        cdef double missing = 0, imbalance = 0
        best.gain = 0
        if not self.prepare(column):
            return best
        for k in range(self.classes):
            missing += self.unsorted[k]
        self.search(column, offset, False, least_gain, &best)
        if missing > 0:
            self.search(column, offset, True, least_gain, &best)
        elif best.gain > 0:
            for k in range(self.classes):
                imbalance += self.best_right[k] - self.best_left[k]
            best.missing_right = imbalance > 0
        return best

    cdef Split categorical(self, const Column* column) noexcept nogil:
        """Sort the categories by a class's share and try each prefix: exact for two classes."""
        cdef Split best
        cdef int i, k, target, winner
        cdef int classes = self.classes
        cdef int size = min(column.size, <Py_ssize_t>BINS)
        cdef int order[BINS + 1]
        cdef double share[BINS + 1]
        cdef double unsorted_rows = 0, entry_total, running, previous = INFINITY
        cdef int n_entries, _ordering
        best.gain = 0
        if not self.prepare(column):
            return best
        # Entry `size` stands for the missing values and for categories beyond the first BINS.
        for k in range(classes):
            self.unsorted[k] = self.totals[k] - column.sums[size * classes + k]
            unsorted_rows += self.unsorted[k]
        n_entries = size + (unsorted_rows > 0)
        for _ordering in range(1 if classes == 2 else CATEGORY_ORDERS):
            target = next_commonest(&self.totals[0], classes, &previous)
            if target < 0:
                break
            for i in range(size):
                entry_total = 0
                for k in range(classes):
                    entry_total += count_at(column, classes, i, k)
                share[i] = count_at(column, classes, i, target) / max(entry_total, 1.0)
            share[size] = self.unsorted[target] / max(unsorted_rows, 1.0)
            sort_indices(share, order, n_entries)
            for k in range(classes):
                running = 0
                for i in range(n_entries):
                    running += (self.unsorted[k] if order[i] == size
                                else count_at(column, classes, order[i], k))
                    self.left[k, i] = running
            winner = self.improve(n_entries, &best)
            if winner >= 0:
                list_members(self, column, order, size, unsorted_rows > 0, winner, &best)
        return best


cdef inline double count_at(const Column* column, int classes, int entry, int k) noexcept nogil:
    return column.sums[(entry + 1) * classes + k] - column.sums[entry * classes + k]


cdef inline bint is_shifted(const Column* column, double offset) noexcept nogil:
    """Tell whether a cut's reach can differ from its own entry and those before it."""
    return offset != 0 and not column.binned


cdef inline Py_ssize_t reach_of(const Column* column, Py_ssize_t entry,
                                double offset) noexcept nogil:
    """Count the entries that go left when this one is the cut, by a binary search."""
    cdef Py_ssize_t below = 0, half
    cdef Py_ssize_t n = column.size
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
    """Write `reach_of` for n successive entries, by merging the shifted cuts with the values.

    A merge waits on each comparison, so four of them, over a quarter each, run side by side.
    """
    cdef Py_ssize_t entries[4]
    cdef Py_ssize_t next_cuts[4]
    cdef Py_ssize_t _step
    cdef Py_ssize_t steps = n // 4
    cdef const double* values = column.values
    cdef const double* cuts = values + first
    cdef int part
    for part in range(4):
        next_cuts[part] = n * part // 4
        entries[part] = reach_of(column, first + next_cuts[part], offset)
    while steps:
        for _step in range(steps):
            for part in range(4):
                merge_step(values, cuts, offset, &entries[part], &next_cuts[part], reach)
        steps = n
        for part in range(4):
            steps = min(steps, n * (part + 1) // 4 - next_cuts[part])
    for part in range(4):
        while next_cuts[part] < n * (part + 1) // 4:
            merge_step(values, cuts, offset, &entries[part], &next_cuts[part], reach)


cdef inline void merge_step(const double* values, const double* cuts, double offset,
                            Py_ssize_t* entry, Py_ssize_t* next_cut,
                            Py_ssize_t* reach) noexcept nogil:
    """Pass one value if it is below the shifted cut, or else finish that cut. It has no branch."""
    cdef Py_ssize_t below = values[entry[0]] < cuts[next_cut[0]] + offset
    reach[next_cut[0]] = entry[0]
    entry[0] += below
    next_cut[0] += 1 - below


cdef int next_commonest(const double* totals, int classes, double* previous) noexcept nogil:
    """Give the commonest class whose total is below `previous`, or -1. Lower `previous` to that.

    Of classes with equal totals, the one with the lower code comes first.
    """
    cdef int k, commonest = -1
    cdef double key, top = 0
    for k in range(classes):
        key = totals[k] - 0.5 * k / classes
        if top < key < previous[0]:
            commonest = k
            top = key
    previous[0] = top
    return commonest


cdef void sort_indices(const double* keys, int* order, int n) noexcept nogil:
    """Write the stable argsort of n keys, by insertion."""
    cdef int i, at
    for i in range(n):
        at = i
        while at > 0 and keys[order[at - 1]] > keys[i]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = i


cdef void list_members(Scan scan, const Column* column, const int* order, int size,
                       bint has_unsorted, int winner, Split* best) noexcept nogil:
    """Finish a categorical split that parts `order` after its entry `winner`.

    The members, which go left, are the side without the missing values or else the lighter side.
    """
    cdef int i, k, listed = 0
    cdef double imbalance = 0
    cdef bint swap = False
    if has_unsorted:
        for i in range(winner + 1):
            swap |= order[i] == size
    else:
        for k in range(scan.classes):
            imbalance += scan.best_left[k] - scan.best_right[k]
        swap = imbalance > 0
    for i in range(size + has_unsorted):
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
