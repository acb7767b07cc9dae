"""The histogram splitter: class counts in at most BINS bins for each leaf and feature.

Values are kept as z = (x - centre) * scale, by the leaf's own scaling. Rows wait in a queue of
QUEUE, so that a leaf's edges and counts come into the cache once for many rows. Bin b holds
edges[b - 1] < z <= edges[b], and bin BINS holds the missing values.

The first queue in which a feature varies sets its scaling and its edges (`start_axis`). Later, a
bin that takes too much of a queue is cut in two, and the lightest neighbours are joined to make
room (`refine`). A categorical feature has a bin for each of its commonest categories.
"""

from libc.math cimport INFINITY, NAN, fabsf, isnan, sqrt
from libc.string cimport memmove, memset

from ppfdt._kernels.rows cimport prefetch, standardise
from ppfdt._kernels.simd cimport BINS, LANES, kernels, padded
from ppfdt._tree.split cimport Column
from ppfdt._tree.splitter cimport COUNTED, QUEUE_FULL, Counted

import numpy as np

AXIS = np.dtype([("edges", "i4"), ("low", "f4"), ("high", "f4")])

cdef float HUGE = 1e30  # values are clipped to this, so that their differences are finite
cdef int CROWDED = QUEUE * 3 // 8  # queued rows in one bin that justify cutting it in two
cdef int REPEATS = 10  # `find_bins`' count of rows that share a bin, from which one may be crowded


cdef inline float midpoint(float a, float b) noexcept nogil:
    """Give an edge that parts a from a larger b, even if they are neighbouring floats."""
    cdef float middle = a + (b - a) / 2
    return middle if middle < b else a


cdef inline int bin_of(const float* edges, float z) noexcept nogil:
    cdef int b, edges_below = 0
    for b in range(BINS):
        edges_below += z > edges[b]
    return edges_below


cdef inline void prefetch_range(const void* start, Py_ssize_t size) noexcept nogil:
    """Ask for memory that will be visited in no order, unless there is too much of it."""
    cdef Py_ssize_t line
    if size <= 8192:
        for line in range(size // 64 + 1):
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
    """Write edges at about equal steps through a sorted sample's distinct values, and count them.

    Each is put in the widest interval between neighbours within its step.
    """
    cdef float widths[QUEUE + 1]
    cdef float middles[QUEUE + 1]
    cdef int i, edge, widest, n_intervals = 0
    for i in range(1, n):
        if sample[i] > sample[i - 1]:
            widths[n_intervals] = sample[i] - sample[i - 1]
            middles[n_intervals] = midpoint(sample[i - 1], sample[i])
            n_intervals += 1
    cdef int n_edges = min(n_intervals, BINS - 1)
    for edge in range(n_edges):
        widest = edge * n_intervals // n_edges
        for i in range(widest + 1, (edge + 1) * n_intervals // n_edges):
            if widths[i] > widths[widest]:
                widest = i
        edges[edge] = middles[widest]
    return n_edges


cdef float robust_spread(const float* sample, int n, float centre) noexcept nogil:
    """Give a sorted sample's root mean square distance from the centre, without outliers.

    The farthest n // 32 values are left out. If the rest are equal, it is the largest distance.
    """
    cdef int i, _dropped, low = 0
    cdef int high = n - 1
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
            lightest = b
            least = weight
    for k in range(classes):
        counts[(lightest + 1) * classes + k] += counts[lightest * classes + k]
    memmove(counts + lightest * classes, counts + (lightest + 1) * classes,
            (BINS - 1 - lightest) * classes * sizeof(uint32_t))
    memmove(edges + lightest, edges + lightest + 1, (BINS - 1 - lightest) * sizeof(float))
    return spared - (spared > lightest)


cdef void divide_bin(float* edges, uint32_t* counts, int classes, int b, float edge,
                     double share_below) noexcept nogil:
    """Cut bin b at a new edge, below which this share of its counts goes. A bin must be spare."""
    cdef int k
    memmove(counts + (b + 1) * classes, counts + b * classes,
            (BINS - 1 - b) * classes * sizeof(uint32_t))
    memmove(edges + b + 1, edges + b, (BINS - 2 - b) * sizeof(float))
    edges[b] = edge
    for k in range(classes):
        counts[b * classes + k] = <uint32_t>(counts[b * classes + k] * share_below + 0.5)
        counts[(b + 1) * classes + k] -= counts[b * classes + k]


cdef class Histograms(Splitter):
    """The histograms of every leaf that counts rows, by the leaf's slot."""

    def __init__(self, categorical, int classes):
        self.categorical = categorical
        self.features = len(categorical)
        self.classes = classes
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
        self.queue = arrays["queue"]
        self.labels = arrays["labels"]
        self.queued = arrays["queued"]
        self.axes = arrays["axes"]
        self.edges = arrays["edges"]
        self.counts = arrays["bin_counts"]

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
        cdef int position = self.queued[slot]
        prefetch(&self.queue[slot, position, 0])
        prefetch(&self.queue[slot, position, self.features - 1])
        prefetch(&self.labels[slot, position])

    cdef Counted count(self, Py_ssize_t slot, const void* row, bint single, const double* scaling,
                       int label) noexcept nogil:
        cdef int position = self.queued[slot]
        if single:
            standardise(<const float*>row, scaling, &self.queue[slot, position, 0], self.features)
        else:
            standardise(<const double*>row, scaling, &self.queue[slot, position, 0], self.features)
        self.labels[slot, position] = label
        self.queued[slot] = position + 1
        return QUEUE_FULL if position + 1 == QUEUE else COUNTED

    cdef bint flush(self, Py_ssize_t slot, bint eager) noexcept nogil:
        """Bin and count the queued rows. Returns whether the leaf's scaling must change.

        If `eager`, every feature that has a spare edge tries to use it.
        """
        cdef int n = self.queued[slot]
        cdef int classes = self.classes
        cdef int group, first_feature, lanes, lane, i, j
        cdef int32_t bins[LANES][QUEUE]  # these three are for a group of LANES features
        cdef int32_t repeats[LANES]
        cdef float extent[2 * LANES]
        cdef float low, high, z
        cdef const int32_t* labels = &self.labels[slot, 0]
        cdef float* queue = &self.queue[slot, 0, 0]
        cdef Axis* axis
        cdef bint rescaled = False, started
        if n == 0:
            return False
        prefetch_range(&self.edges[slot, 0, 0], self.features * self.edges.strides[1])
        for i in range(n * self.width, QUEUE * self.width):
            queue[i] = NAN
        for group in range(padded(self.features) // LANES):
            first_feature = group * LANES
            lanes = min(<int>LANES, self.features - first_feature)
            prefetch_range(&self.counts[slot, first_feature, 0, 0], lanes * self.counts.strides[1])
            kernels().find_bins(queue + first_feature, self.width,
                                &self.edges[slot, first_feature, 0], lanes, &bins[0][0], extent,
                                repeats)
            for lane in range(lanes):
                j = first_feature + lane
                axis = &self.axes[slot, j]
                self.shift[j] = 0
                self.spread[j] = 1
                low = extent[lane]
                high = extent[LANES + lane]
                started = False
                if self.categorical[j]:
                    self.bin_categories(slot, j, bins[lane])
                elif axis.edges == 0:
                    # Wait while the feature is missing, or keeps to one known value.
                    if low <= high and not low == high == axis.low == axis.high:
                        started = self.start_axis(slot, j)
                        rescaled |= started
                elif repeats[lane] >= REPEATS or (eager and axis.edges < BINS - 1):
                    self.refine(slot, j, bins[lane])
                if started:  # the bins were found before there were edges
                    for i in range(n):
                        if bins[lane][i] != BINS:
                            z = (queue[i * self.width + j] - self.shift[j]) / self.spread[j]
                            bins[lane][i] = bin_of(&self.edges[slot, j, 0], z)
                else:
                    axis.low = min(axis.low, low)
                    axis.high = max(axis.high, high)
                add_counts(&self.counts[slot, j, 0, 0], bins[lane], labels, classes, n)
        self.queued[slot] = 0
        return rescaled

    cdef int sort_sample(self, Py_ssize_t slot, int feature) noexcept nogil:
        """Sort a feature's queued values into `sample`, and count those that are not missing.

        Ranking takes more comparisons than an insertion sort, but in vectors and with no branch.
        """
        cdef float values[QUEUE]
        cdef uint8_t ties[QUEUE]  # [rank]: the equal values that are already in place
        cdef float z
        cdef int i, other, rank, n = 0
        for i in range(QUEUE):
            z = self.queue[slot, i, feature]
            values[i] = z if isnan(z) else min(max(z, -HUGE), HUGE)
            ties[i] = 0
        for i in range(self.queued[slot]):
            z = values[i]
            rank = 0
            if not isnan(z):
                for other in range(QUEUE):
                    rank += values[other] < z
                self.sample[rank + ties[rank]] = z
                ties[rank] += 1
                n += 1
        return n

    cdef bint start_axis(self, Py_ssize_t slot, int feature) noexcept nogil:
        """Choose the scaling and first edges of a feature that has held at most one value.

        Returns whether it wrote a new `shift` and `spread`.
        """
        cdef Axis* axis = &self.axes[slot, feature]
        cdef float* edges = &self.edges[slot, feature, 0]
        cdef float* sample = self.sample
        cdef int i, k, b
        cdef int n = self.sort_sample(slot, feature)
        cdef float centre = sample[n // 2]
        cdef float spread = robust_spread(sample, n, centre)
        cdef bint has_counts = axis.low <= axis.high
        cdef float earlier_value = min(max(axis.low, -HUGE), HUGE) if has_counts else 0
        if spread == 0 and not has_counts:
            # Centring on a constant reveals differences that float32 hid. Rounding moves it a
            # little, so the range starts only with the next rows.
            if fabsf(centre) < 1e-3 or fabsf(centre) == HUGE:
                return False
            self.shift[feature] = centre
            return True
        spread = max(spread if spread > 0 else fabsf(centre - earlier_value), <float>1e-30)
        for i in range(n):
            sample[i] = min(max((sample[i] - centre) / spread, -HUGE), HUGE)
        earlier_value = min(max((earlier_value - centre) / spread, -HUGE), HUGE)
        # The sample must span the one value of the rows that were counted before.
        if has_counts and earlier_value < sample[0]:
            sample[0] = earlier_value
        elif has_counts and earlier_value > sample[n - 1]:
            sample[n - 1] = earlier_value
        if n == 1 and sample[0] != 0:
            sample[0] = min(earlier_value, <float>0)
            sample[1] = max(earlier_value, <float>0)
            n = 2
        axis.edges = place_edges(sample, n, edges)
        # Those rows are all in bin 0, and move to their value's bin.
        b = bin_of(edges, earlier_value)
        if b:
            for k in range(self.classes):
                self.counts[slot, feature, b, k] = self.counts[slot, feature, 0, k]
                self.counts[slot, feature, 0, k] = 0
        axis.low = sample[0] - 1e-3
        axis.high = sample[n - 1] + 1e-3
        self.shift[feature] = centre
        self.spread[feature] = spread
        return True

    cdef bint refine(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil:
        """Cut the bin with most queued rows, of those that hold several values. True if it did.

        The queue is not yet counted, and its `bins` are brought up to date.
        """
        cdef Axis* axis = &self.axes[slot, feature]
        cdef float* edges = &self.edges[slot, feature, 0]
        cdef uint32_t* counts = &self.counts[slot, feature, 0, 0]
        cdef int sizes[BINS + 1]  # [bin]: its queued rows
        cdef float latest[BINS + 1]  # [bin]: the last of their values
        cdef uint8_t varied[BINS + 1]  # [bin]: whether they differ, or leave the range so far
        cdef int i, b, fullest = BINS, start = 0, size, n_below = 0
        cdef int n = self.queued[slot]
        cdef float z, edge
        cdef const float* values  # the fullest bin's, sorted
        cdef double share_below  # of that bin's earlier counts
        memset(sizes, 0, sizeof(sizes))
        memset(varied, 0, sizeof(varied))
        for i in range(n):
            z = self.queue[slot, i, feature]
            b = bins[i]
            varied[b] |= (sizes[b] > 0 and z != latest[b]) | (z < axis.low) | (z > axis.high)
            sizes[b] += 1
            latest[b] = z
        size = CROWDED - 1 if axis.edges == BINS - 1 else 0  # to beat. A spare edge is free
        for b in range(axis.edges + 1):
            if varied[b] and sizes[b] > size:
                fullest = b
                size = sizes[b]
        if fullest == BINS:
            return False
        for b in range(fullest):
            start += sizes[b]
        self.sort_sample(slot, feature)
        values = self.sample + start
        if values[size // 2] >= axis.high and values[size - 1] > axis.high:
            # A rising trend: everything counted so far lies below the new edge.
            while values[n_below] <= axis.high:
                n_below += 1
            edge = midpoint(max(axis.high, -HUGE), values[n_below])
            share_below = 1
        elif values[(size - 1) // 2] <= axis.low and values[0] < axis.low:
            # A falling trend: it all lies above.
            while n_below < size and values[n_below] < axis.low:
                n_below += 1
            edge = midpoint(values[n_below - 1], min(axis.low, HUGE))
            share_below = 0
        else:
            # Cut between different values, as near to the median as can be.
            for i in range(1, size):
                if values[i] > values[i - 1] and abs(2 * i - size) < abs(2 * n_below - size):
                    n_below = i
            if n_below == 0:
                return False
            edge = midpoint(values[n_below - 1], values[n_below])
            share_below = <double>n_below / size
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
        cdef int i, b, match  # 1 more than the code's bin, or 0 if it has none
        for i in range(self.queued[slot]):
            code = self.queue[slot, i, feature]
            match = 0
            for b in range(BINS):
                match += (codes[b] == code) * (b + 1)
            if match == 0 and axis.edges < BINS and not isnan(code):
                codes[axis.edges] = code
                axis.edges += 1
                match = axis.edges
            bins[i] = match - 1 if 0 < match <= BINS else BINS
        if axis.edges == BINS:
            self.admit_category(slot, feature, bins)

    cdef void admit_category(self, Py_ssize_t slot, int feature, int32_t* bins) noexcept nogil:
        """Give the queue's commonest category without a bin the bin of one that is rarer.

        The old category's rows then count as missing.
        """
        cdef float unbinned[QUEUE]
        cdef uint8_t is_queued[BINS + 1]
        cdef uint32_t* counts = &self.counts[slot, feature, 0, 0]
        cdef int i, b, k, rows, most_rows = 1, lightest = -1
        cdef int n = self.queued[slot]
        cdef float code = 0
        cdef double weight, total = 0, least_weight = INFINITY
        memset(is_queued, 0, sizeof(is_queued))
        for i in range(QUEUE):
            unbinned[i] = self.queue[slot, i, feature] if i < n and bins[i] == BINS else NAN
        for i in range(n):
            is_queued[bins[i]] = True
            rows = 0
            if bins[i] == BINS:
                for k in range(QUEUE):
                    rows += unbinned[k] == unbinned[i]
            if rows > most_rows:
                most_rows = rows
                code = unbinned[i]
        if most_rows > 1:
            for b in range(BINS + 1):
                weight = 0
                for k in range(self.classes):
                    weight += counts[b * self.classes + k]
                total += weight
                if b < BINS and not is_queued[b] and weight < least_weight:
                    lightest = b
                    least_weight = weight
        # One of the new category's rows is discounted, since it was chosen for having many.
        if lightest < 0 or 2 * least_weight * n >= (most_rows - 1) * total:
            return
        for k in range(self.classes):
            counts[BINS * self.classes + k] += counts[lightest * self.classes + k]
            counts[lightest * self.classes + k] = 0
        self.edges[slot, feature, lightest] = code
        for i in range(n):
            bins[i] = lightest if unbinned[i] == code else bins[i]

    cdef void halve(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i
        cdef uint32_t* counts = &self.counts[slot, 0, 0, 0]
        for i in range(self.counts.strides[0] // 4):
            counts[i] -= counts[i] // 2

    cdef Column column(self, Py_ssize_t slot, int feature, const double* scaling) noexcept nogil:
        cdef double centre = scaling[feature]
        cdef double scale = scaling[self.features + feature]
        # A numeric feature has one more bin than edges.
        cdef int size = self.axes[slot, feature].edges + (not self.categorical[feature])
        cdef const uint32_t* counts = &self.counts[slot, feature, 0, 0]
        cdef double* missing = &self.column_counts[0]
        cdef double* sums = missing + self.classes
        cdef int i, k
        cdef int classes = self.classes
        for i in range(size):
            self.column_values[i] = centre + self.edges[slot, feature, i] / scale
        self.column_values[size] = INFINITY
        for k in range(classes):
            missing[k] = counts[BINS * classes + k]
        for i in range(size * classes):  # `sums` begins with a zero for each class
            sums[classes + i] = sums[i] + counts[i]
        return Column(size, &self.column_values[0], sums, missing, True)
