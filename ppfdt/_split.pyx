"""Find one feature's best split, by the paper's equations 2, 3, 5 and 6."""

from libc.math cimport INFINITY, log2, nextafter

from ppfdt._simd cimport XLOGX_SIZE, kernels

import numpy as np

cdef double XLOGX[XLOGX_SIZE]
cdef int count
for count in range(1, XLOGX_SIZE):
    XLOGX[count] = count * log2(count)

cdef int ORDERINGS = 4  # classes by whose share the categories are sorted and tried


cdef inline double noisy_cut(double cut, double offset) noexcept nogil:
    """Turn the paper's w < cut + offset into a test with <=."""
    return cut if offset == 0 else nextafter(cut + offset, -INFINITY)


cdef class Scan:
    """Scratch space and class weights for scoring candidate splits."""

    def __init__(self, int classes, bint gini, bint exact=True):
        self.classes, self.gini = classes, gini
        self.weights = np.ones(classes)
        self.totals, self.running, self.best_left, self.best_right = np.zeros((4, classes))
        self.left = np.zeros((classes, CHUNK if exact else BINS + 1))

    cdef bint prepare(self, const Column* column) noexcept nogil:
        """Total the column, and score leaving it whole. False if it has no weight."""
        cdef Py_ssize_t i
        cdef int k
        cdef double subtotal
        self.total = 0
        for k in range(self.classes):
            subtotal = 0
            for i in range(column.size + 1):
                subtotal += column.counts[i * self.classes + k]
            self.totals[k] = subtotal
            self.total += self.weights[k] * subtotal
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
                self.best_left[k] = self.left[k, winner]
                self.best_right[k] = self.totals[k] - self.left[k, winner]
        return winner

    cdef void sweep(self, const Column* column, double offset, bint missing_left,
                    Split* best) noexcept nogil:
        """Try every entry as the cut: a merge of the cuts with the values that they pass."""
        cdef int i, k, n, winner, classes = self.classes
        cdef Py_ssize_t passed = 0, first = 0, size = column.size
        cdef const double* values = column.values
        cdef const double* counts = column.counts
        cdef Py_ssize_t reach[CHUNK]
        cdef double* left
        cdef double running
        cdef bint shifted = offset != 0 and not column.binned
        column.values[size] = INFINITY  # ends every merge
        for k in range(classes):
            self.running[k] = counts[size * classes + k] if missing_left else 0
        while first < size:
            n = min(<Py_ssize_t>CHUNK, size - first)
            if shifted:
                find_reach(values, size, first, n, offset, passed, reach)
            for k in range(classes):
                left, running = &self.left[k, 0], self.running[k]
                if shifted:
                    running = gather_sums(counts + k, classes, passed, reach, n, running, left)
                else:
                    for i in range(n):
                        running += counts[(first + i) * classes + k]
                        left[i] = running
                self.running[k] = running
            if shifted:
                passed = reach[n - 1]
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

    cdef Split numeric(self, const Column* column, double offset) noexcept nogil:
        cdef Split best
        cdef int k
        cdef double missing = 0, lean = 0
        best.gain = 0
        if not self.prepare(column):
            return best
        for k in range(self.classes):
            missing += column.counts[column.size * self.classes + k]
        self.sweep(column, offset, False, &best)
        if missing > 0:
            self.sweep(column, offset, True, &best)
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
            self.running[k] = self.totals[k]
            for i in range(size):
                self.running[k] -= column.counts[i * classes + k]
            rest += self.running[k]
        for _ordering in range(1 if classes == 2 else ORDERINGS):
            target = largest_below(&self.totals[0], classes, &previous)
            if target < 0:
                break
            for i in range(size):
                entry_total = 0
                for k in range(classes):
                    entry_total += column.counts[i * classes + k]
                share[i] = column.counts[i * classes + target] / max(entry_total, 1.0)
            share[size] = self.running[target] / max(rest, 1.0)
            sort_indices(share, order, size + (rest > 0))
            for k in range(classes):
                running = 0
                for i in range(size + (rest > 0)):
                    running += (self.running[k] if order[i] == size
                                else column.counts[order[i] * classes + k])
                    self.left[k, i] = running
            winner = self.improve(size + (rest > 0), &best)
            if winner >= 0:
                list_members(self, column, order, size, rest > 0, winner, &best)
        return best


cdef void find_reach(const double* values, Py_ssize_t size, Py_ssize_t first, int n, double offset,
                     Py_ssize_t passed, Py_ssize_t* reach) noexcept nogil:
    """Count the values below values[first + i] + offset, which are `passed` at least.

    A merge waits on each comparison, so four of them, over a quarter each, run side by side.
    """
    cdef Py_ssize_t entries[4]
    cdef Py_ssize_t places[4]
    cdef Py_ssize_t span, steps = n // 4, _step
    cdef const double* cuts = values + first
    cdef int part
    for part in range(4):
        places[part], span = n * part // 4, 1
        while passed + span <= size and values[passed + span - 1] < cuts[places[part]] + offset:
            passed += span
            span *= 2
        while span > 1:
            span //= 2
            if passed + span <= size and values[passed + span - 1] < cuts[places[part]] + offset:
                passed += span
        entries[part] = passed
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


cdef inline double gather_sums(const double* counts, int stride, Py_ssize_t entry,
                               const Py_ssize_t* reach, int n, double running,
                               double* left) noexcept nogil:
    """Set left[i] to `running` plus the counts from `entry` up to reach[i]."""
    cdef double sums[4 * CHUNK + 1]
    cdef Py_ssize_t step, span
    cdef int i = 0
    while i < n:
        span = min(reach[n - 1] - entry, 4 * CHUNK)
        sums[0] = running
        for step in range(span):
            running += counts[(entry + step) * stride]
            sums[step + 1] = running
        while i < n and reach[i] - entry <= span:
            left[i] = sums[reach[i] - entry]
            i += 1
        entry += span
    return running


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
