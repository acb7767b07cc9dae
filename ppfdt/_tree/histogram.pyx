"""The bounded splitter: class counts in bins that each leaf finds from its own rows."""

from libc.math cimport INFINITY, NAN, fabsf, isnan, sqrt
from libc.string cimport memmove, memset

from ppfdt._kernels.rows cimport prefetch, standardise
from ppfdt._kernels.simd cimport BINS, LANES, kernels, padded
from ppfdt._tree.split cimport Column
from ppfdt._tree.splitter cimport COUNTED, QUEUE_FULL, Counted

import numpy as np

AXIS = np.dtype([("edges", "i4"), ("low", "f4"), ("high", "f4")])

cdef float HUGE = 1e30
cdef int CROWDED = QUEUE * 3 // 8  # queued rows in one bin that justify cutting it in two
cdef int REPEATS = 10  # the kernel's cheap sign of such a bin


cdef inline float between(float a, float b) noexcept nogil:
    cdef float middle = a + (b - a) / 2
    return middle if middle < b else a


cdef inline int bin_of(const float* edges, float z) noexcept nogil:
    cdef int b, found = 0
    for b in range(BINS):
        found += z > edges[b]
    return found


cdef inline void fetch(const void* start, Py_ssize_t size) noexcept nogil:
    """Ask for memory that will be visited in no order, unless there is too much of it."""
    cdef Py_ssize_t line
    for line in range(size // 64 + 1 if size <= 8192 else 0):
        prefetch(<const char*>start + 64 * line)


cdef inline void add_counts(uint32_t* counts, const int32_t* bins, const int32_t* labels,
                            int classes, int n) noexcept nogil:
    cdef Py_ssize_t i, group
    for group in range(n // 8):
        for i in range(8):  # which the compiler unrolls
            counts[bins[8 * group + i] * classes + labels[8 * group + i]] += 1
    for i in range(n - n % 8, n):
        counts[bins[i] * classes + labels[i]] += 1


cdef int place_edges(const float* sample, int n, float* edges) noexcept nogil:
    """Put edges at about equal counts of a sorted sample, each in the widest gap nearby."""
    cdef float gaps[QUEUE + 1]
    cdef float middles[QUEUE + 1]
    cdef int i, edge, widest, found = 0
    for i in range(1, n):
        if sample[i] > sample[i - 1]:
            gaps[found] = sample[i] - sample[i - 1]
            middles[found] = between(sample[i - 1], sample[i])
            found += 1
    cdef int used = min(found, BINS - 1)
    for edge in range(used):
        widest = edge * found // used
        for i in range(widest + 1, (edge + 1) * found // used):
            if gaps[i] > gaps[widest]:
                widest = i
        edges[edge] = middles[widest]
    return used


cdef float robust_spread(const float* sample, int n, float centre) noexcept nogil:
    """The root mean square distance from the centre, less the two farthest of many values."""
    cdef int i, _dropped, low = 0, high = n - 1
    cdef double squares = 0
    for _dropped in range(n // 32):
        if centre - sample[low] > sample[high] - centre:
            low += 1
        else:
            high -= 1
    if sample[low] == sample[high]:
        return max(centre - sample[0], sample[n - 1] - centre)
    for i in range(low, high + 1):
        squares += <double>(sample[i] - centre) * (sample[i] - centre)
    return sqrt(squares / (high - low + 1))


cdef int merge_lightest(float* edges, uint32_t* counts, int classes, int spared) noexcept nogil:
    """Join the two lightest neighbours other than bin `spared`, and return where that now is."""
    cdef int b, k, lightest = -1
    cdef double weight, least = INFINITY
    for b in range(BINS - 1):
        weight = 0
        for k in range(2 * classes):
            weight += counts[b * classes + k]
        if weight < least and b != spared and b + 1 != spared:
            lightest, least = b, weight
    for k in range(classes):
        counts[(lightest + 1) * classes + k] += counts[lightest * classes + k]
    memmove(counts + lightest * classes, counts + (lightest + 1) * classes,
            (BINS - 1 - lightest) * classes * sizeof(uint32_t))
    memmove(edges + lightest, edges + lightest + 1, (BINS - 1 - lightest) * sizeof(float))
    return spared - (spared > lightest)


cdef void divide_bin(float* edges, uint32_t* counts, int classes, int b, float edge,
                     double share_below) noexcept nogil:
    """Cut bin b at a new edge. The last bin is not in use."""
    cdef int k
    memmove(counts + (b + 1) * classes, counts + b * classes,
            (BINS - 1 - b) * classes * sizeof(uint32_t))
    memmove(edges + b + 1, edges + b, (BINS - 2 - b) * sizeof(float))
    edges[b] = edge
    for k in range(classes):
        counts[b * classes + k] = <uint32_t>(counts[b * classes + k] * share_below + 0.5)
        counts[(b + 1) * classes + k] -= counts[b * classes + k]


cdef class Histograms(Splitter):
    """The histograms of every counting leaf, by the leaf's slot."""

    def __init__(self, categorical, int classes):
        self.categorical, self.features, self.classes = categorical, len(categorical), classes
        self.width = padded(self.features + 1)
        self.shift, self.spread = np.zeros((2, self.features), np.float32)
        self.column_counts = np.zeros((BINS + 2) * classes)
        self.bind({
            "queue": np.zeros((0, QUEUE, self.width), np.float32),
            "labels": np.zeros((0, QUEUE), np.int32),
            "queued": np.zeros(0, np.int32),
            "axes": np.zeros((0, self.features), AXIS),
            "edges": np.zeros((0, self.width, BINS), np.float32),
            "bin_counts": np.zeros((0, self.features, BINS + 1, classes), np.uint32),
        })

    def arrays(self):
        return {"queue": self.queue.base, "labels": self.labels.base, "queued": self.queued.base,
                "axes": self.axes.base, "edges": self.edges.base, "bin_counts": self.counts.base}

    def bind(self, arrays):
        self.queue, self.labels, self.queued = arrays["queue"], arrays["labels"], arrays["queued"]
        self.axes, self.edges, self.counts = arrays["axes"], arrays["edges"], arrays["bin_counts"]

    def unit_bytes(self):
        """What a slot takes beyond its arrays, and the fixed size."""
        return 0, self.column_counts.nbytes

    cdef void open(self, Py_ssize_t slot) noexcept nogil:
        cdef int j
        cdef float* edges = &self.edges[slot, 0, 0]
        self.queued[slot] = 0
        for j in range(self.features):
            self.axes[slot, j] = Axis(0, INFINITY, -INFINITY)
        for j in range(self.width * BINS):
            edges[j] = INFINITY
        memset(&self.counts[slot, 0, 0, 0], 0, self.counts.strides[0])

    cdef void fetch_slot(self, Py_ssize_t slot) noexcept nogil:
        cdef int at = self.queued[slot]
        prefetch(&self.queue[slot, at, 0])
        prefetch(&self.queue[slot, at, self.features - 1])
        prefetch(&self.labels[slot, at])

    cdef Counted count(self, Py_ssize_t slot, const void* row, bint single, const double* scaling,
                       int label) noexcept nogil:
        cdef int at = self.queued[slot]
        if single:
            standardise(<const float*>row, scaling, &self.queue[slot, at, 0], self.features)
        else:
            standardise(<const double*>row, scaling, &self.queue[slot, at, 0], self.features)
        self.labels[slot, at], self.queued[slot] = label, at + 1
        return QUEUE_FULL if at + 1 == QUEUE else COUNTED

    cdef bint flush(self, Py_ssize_t slot, bint eager) noexcept nogil:
        """Count the queued rows. `eager` spends spare edges too. True if the scaling moves."""
        cdef int n = self.queued[slot], classes = self.classes, group, block, lanes, lane, i, j
        cdef int32_t bins[LANES][QUEUE]
        cdef int32_t repeats[LANES]
        cdef float extent[2 * LANES]
        cdef const int32_t* labels = &self.labels[slot, 0]
        cdef float* queue = &self.queue[slot, 0, 0]
        cdef Axis* axis
        cdef bint moved = False, started
        if n == 0:
            return False
        fetch(&self.edges[slot, 0, 0], self.features * self.edges.strides[1])
        for i in range(n * self.width, QUEUE * self.width):
            queue[i] = NAN
        for group in range(padded(self.features) // LANES):
            block = group * LANES
            lanes = min(<int>LANES, self.features - block)
            fetch(&self.counts[slot, block, 0, 0], lanes * self.counts.strides[1])
            kernels().find_bins(queue + block, self.width, &self.edges[slot, block, 0], lanes,
                                &bins[0][0], extent, repeats)
            for lane in range(lanes):
                j = block + lane
                axis = &self.axes[slot, j]
                self.shift[j], self.spread[j] = 0, 1
                started = False
                if self.categorical[j]:
                    self.bin_categories(slot, j, bins[lane])
                elif axis.edges == 0:
                    if extent[lane] <= extent[LANES + lane] and not (
                        extent[lane] == extent[LANES + lane] == axis.low == axis.high
                    ):
                        started = self.start_axis(slot, j)
                        moved |= started
                elif repeats[lane] >= REPEATS or (eager and axis.edges < BINS - 1):
                    self.refine(slot, j, bins[lane])
                if started:
                    for i in range(n):
                        if bins[lane][i] != BINS:
                            bins[lane][i] = bin_of(
                                &self.edges[slot, j, 0],
                                (queue[i * self.width + j] - self.shift[j]) / self.spread[j])
                else:
                    axis.low = min(axis.low, extent[lane])
                    axis.high = max(axis.high, extent[LANES + lane])
                add_counts(&self.counts[slot, j, 0, 0], bins[lane], labels, classes, n)
        self.queued[slot] = 0
        return moved

    cdef int sort_sample(self, Py_ssize_t slot, int feature) noexcept nogil:
        """Sort by ranks: more comparisons than an insertion sort, but in vectors, unbranched."""
        cdef float values[QUEUE]
        cdef uint8_t taken[QUEUE]
        cdef float z
        cdef int i, other, rank, n = 0
        for i in range(QUEUE):
            z = self.queue[slot, i, feature]
            values[i] = z if isnan(z) else min(max(z, -HUGE), HUGE)
            taken[i] = 0
        for i in range(self.queued[slot]):
            z, rank = values[i], 0
            if not isnan(z):
                for other in range(QUEUE):
                    rank += values[other] < z
                self.sample[rank + taken[rank]] = z
                taken[rank] += 1
                n += 1
        return n

    cdef bint start_axis(self, Py_ssize_t slot, int feature) noexcept nogil:
        """Choose the scaling and first edges of a feature that has held at most one value."""
        cdef Axis* axis = &self.axes[slot, feature]
        cdef float* edges = &self.edges[slot, feature, 0]
        cdef float* sample = self.sample
        cdef int i, k, b, n = self.sort_sample(slot, feature)
        cdef float centre = sample[n // 2], spread = robust_spread(sample, n, centre)
        cdef bint counted = axis.low <= axis.high
        cdef float old = min(max(axis.low, -HUGE), HUGE) if counted else 0
        if spread == 0 and not counted:
            # Centring on a constant reveals differences that float32 hid. Rounding moves it a
            # little, so the range starts only with the next rows.
            if fabsf(centre) < 1e-3 or fabsf(centre) == HUGE:
                return False
            self.shift[feature] = centre
            return True
        spread = max(spread if spread > 0 else fabsf(centre - old), <float>1e-30)
        for i in range(n):
            sample[i] = min(max((sample[i] - centre) / spread, -HUGE), HUGE)
        old = min(max((old - centre) / spread, -HUGE), HUGE)
        if counted and old < sample[0]:
            sample[0] = old
        elif counted and old > sample[n - 1]:
            sample[n - 1] = old
        if n == 1 and sample[0] != 0:
            sample[0], sample[1], n = min(old, <float>0), max(old, <float>0), 2
        axis.edges = place_edges(sample, n, edges)
        b = bin_of(edges, old)
        for k in range(self.classes if b else 0):
            self.counts[slot, feature, b, k] = self.counts[slot, feature, 0, k]
            self.counts[slot, feature, 0, k] = 0
        axis.low, axis.high = sample[0] - 1e-3, sample[n - 1] + 1e-3
        self.shift[feature], self.spread[feature] = centre, spread
        return True

    cdef bint refine(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil:
        """Cut the fullest bin that holds several values, before the queue is counted."""
        cdef Axis* axis = &self.axes[slot, feature]
        cdef float* edges = &self.edges[slot, feature, 0]
        cdef uint32_t* counts = &self.counts[slot, feature, 0, 0]
        cdef int sizes[BINS + 1]
        cdef float last[BINS + 1]
        cdef uint8_t varied[BINS + 1]
        cdef int i, b, fullest = BINS, start = 0, size, below = 0, n = self.queued[slot]
        cdef float z, edge
        cdef const float* own
        cdef double share_below
        memset(sizes, 0, sizeof(sizes))
        memset(varied, 0, sizeof(varied))
        for i in range(n):
            z, b = self.queue[slot, i, feature], bins[i]
            varied[b] |= (sizes[b] > 0 and z != last[b]) | (z < axis.low) | (z > axis.high)
            sizes[b] += 1
            last[b] = z
        size = CROWDED - 1 if axis.edges == BINS - 1 else 0
        for b in range(axis.edges + 1):
            if varied[b] and sizes[b] > size:
                fullest, size = b, sizes[b]
        if fullest == BINS:
            return False
        for b in range(fullest):
            start += sizes[b]
        self.sort_sample(slot, feature)
        own = self.sample + start
        if own[size // 2] >= axis.high and own[size - 1] > axis.high:
            # A trend: everything counted so far lies below the new edge.
            while own[below] <= axis.high:
                below += 1
            edge, share_below = between(max(axis.high, -HUGE), own[below]), 1
        elif own[(size - 1) // 2] <= axis.low and own[0] < axis.low:
            while below < size and own[below] < axis.low:
                below += 1
            edge, share_below = between(own[below - 1], min(axis.low, HUGE)), 0
        else:
            for i in range(1, size):
                if own[i] > own[i - 1] and abs(2 * i - size) < abs(2 * below - size):
                    below = i
            if below == 0:
                return False
            edge, share_below = between(own[below - 1], own[below]), <double>below / size
        if (fullest > 0 and not edge > edges[fullest - 1]) or not edge < edges[fullest]:
            return False
        if axis.edges == BINS - 1:
            fullest = merge_lightest(edges, counts, self.classes, fullest)
        else:
            axis.edges += 1
        divide_bin(edges, counts, self.classes, fullest, edge, share_below)
        for i in range(n):
            if bins[i] != BINS:
                bins[i] = bin_of(edges, self.queue[slot, i, feature])
        return True

    cdef void bin_categories(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil:
        """Give up to BINS categories a bin each. The others count as missing."""
        cdef Axis* axis = &self.axes[slot, feature]
        cdef float* codes = &self.edges[slot, feature, 0]
        cdef float code
        cdef int i, b, found
        for i in range(self.queued[slot]):
            code, found = self.queue[slot, i, feature], 0
            for b in range(BINS):
                found += (codes[b] == code) * (b + 1)
            if found == 0 and axis.edges < BINS and not isnan(code):
                codes[axis.edges] = code
                axis.edges += 1
                found = axis.edges
            bins[i] = found - 1 if 0 < found <= BINS else BINS
        if axis.edges == BINS:
            self.admit_category(slot, feature, bins)

    cdef void admit_category(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil:
        """Give the queue's commonest stranger the bin of a category that is rarer."""
        cdef float strangers[QUEUE]
        cdef uint8_t is_queued[BINS + 1]
        cdef uint32_t* counts = &self.counts[slot, feature, 0, 0]
        cdef int i, b, k, rows, most = 1, lightest = -1, n = self.queued[slot]
        cdef float code = 0
        cdef double weight, total = 0, least = INFINITY
        memset(is_queued, 0, sizeof(is_queued))
        for i in range(QUEUE):
            strangers[i] = self.queue[slot, i, feature] if i < n and bins[i] == BINS else NAN
        for i in range(n):
            is_queued[bins[i]], rows = True, 0
            for k in range(QUEUE if bins[i] == BINS else 0):
                rows += strangers[k] == strangers[i]
            if rows > most:
                most, code = rows, strangers[i]
        for b in range(BINS + 1 if most > 1 else 0):
            weight = 0
            for k in range(self.classes):
                weight += counts[b * self.classes + k]
            total += weight
            if b < BINS and not is_queued[b] and weight < least:
                lightest, least = b, weight
        # One of the stranger's rows is discounted, since it was chosen for having many.
        if lightest < 0 or 2 * least * n >= (most - 1) * total:
            return
        for k in range(self.classes):
            counts[BINS * self.classes + k] += counts[lightest * self.classes + k]
            counts[lightest * self.classes + k] = 0
        self.edges[slot, feature, lightest] = code
        for i in range(n):
            bins[i] = lightest if strangers[i] == code else bins[i]

    cdef void halve(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i
        cdef uint32_t* counts = &self.counts[slot, 0, 0, 0]
        for i in range(self.counts.strides[0] // 4):
            counts[i] -= counts[i] // 2

    cdef Column column(self, Py_ssize_t slot, int feature, const double* scaling) noexcept nogil:
        cdef double centre = scaling[feature], scale = scaling[self.features + feature]
        cdef int i, size = self.axes[slot, feature].edges + (not self.categorical[feature])
        cdef const uint32_t* counts = &self.counts[slot, feature, 0, 0]
        cdef double* missing = &self.column_counts[0]
        cdef double* sums = missing + self.classes
        cdef int k, classes = self.classes
        for i in range(size):
            self.column_values[i] = centre + self.edges[slot, feature, i] / scale
        self.column_values[size] = INFINITY
        for k in range(classes):
            missing[k] = counts[BINS * classes + k]
        for i in range(size * classes):  # `sums` begins with a zero for each class
            sums[classes + i] = sums[i] + counts[i]
        return Column(size, &self.column_values[0], sums, missing, True)
