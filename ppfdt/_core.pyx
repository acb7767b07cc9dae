"""A Hoeffding tree's storage and decisions: when a leaf splits, and which leaves count."""

cimport cython
from libc.math cimport INFINITY, log, sqrt

from ppfdt._bst cimport empty_bytes, entry_bytes
from ppfdt._tree.drift cimport WATCHED
from ppfdt._tree.nodes cimport MIXED, NO_LABEL
from ppfdt._kernels.random cimport mix, uniform
from ppfdt._kernels.simd cimport BINS, padded
from ppfdt._tree.split cimport Column, gain_tolerance

import numpy as np

from ppfdt._kernels.arrays import resized, row_bytes
from ppfdt._tree.drift import WINDOW

NODE = np.dtype([
    ("cuts", "f8", 2), ("feature", "i4"), ("left", "i4"), ("categorical", "i4"),
    ("missing_right", "i4"),
])
GROWTH = np.dtype([
    ("since", "i8"), ("started", "i8"), ("seen", "i8"), ("due", "i8"), ("gain", "f8"),
    ("runner_up", "f8"), ("checked", "i8"), ("slot", "i4"), ("depth", "i4"), ("majority", "i4"),
    ("first_label", "i4"),
])

cdef int GROWTH_FACTOR = 4  # spare room costs nothing until it is written, but copying does
cdef int TYPICAL_ENTRIES = 4096  # in one search tree by the time that its leaf splits
cdef double PATIENCE = 16  # ties' worth of rows, after which a leaf splits on any gain
cdef double TIE_SHARE = 1.0 / 256  # of the stream, before a leaf with a model splits on a tie
cdef double TIE_ROOTS = 2  # square roots of the stream, before any other leaf does


@cython.final
cdef class Tree:
    """One tree, built from a `Settings`. It has no node until `plant` or `bind_nodes`."""

    def __init__(self, settings, seed=0):
        self.settings, self.seed = settings, seed
        categorical = np.array(settings.categorical, np.uint8)
        self.categorical, self.has_categories = categorical, categorical.any()
        self.features, self.classes = len(categorical), settings.classes
        self.offsets = np.array(settings.offsets, np.float64)
        spread = 1 if settings.criterion == "gini" else np.log2(settings.classes)
        self.hoeffding = spread**2 * -np.log(settings.delta) / 2
        self.tau, self.grace_period = settings.tau, settings.grace_period
        self.max_depth = 2**31 - 1 if settings.max_depth is None else settings.max_depth
        self.exact, self.restored = settings.splitter == "bst", settings.restored
        self.watching, self.feature_share = settings.adapt_to_drift, settings.feature_share
        self.balanced = settings.class_weight == "balanced"
        self.weighted = settings.class_weight is not None
        self.max_nodes, self.max_slots, self.pool_bytes = 2**31 - 2, 2**31 - 2, 2**62

        self.models = LeafModels(categorical, self.classes, settings.linear, self.watching,
                                 self.restored)
        self.scan = Scan(self.classes, settings.criterion == "gini", self.exact)
        self.scan.weighted = self.weighted
        self.class_weights = self.scan.weights
        if self.weighted and not self.balanced:
            np.asarray(self.class_weights)[:] = settings.class_weight
        if self.exact:
            self.search_trees = SearchTrees(self.features, self.classes)
        else:
            self.histograms = Histograms(categorical, self.classes)
        self.nodes, self.growth = np.zeros(0, NODE), np.zeros(0, GROWTH)
        self.counts = np.zeros((0, self.classes))
        self.members = np.zeros((0, BINS * self.has_categories), np.int32)
        self.owners = np.zeros(0, np.int32)
        self.class_totals = np.zeros(self.classes)
        self.windows = np.zeros(WATCHED * self.watching, WINDOW)
        self.sides, self.wide_row = np.zeros((2, self.classes)), np.zeros(self.features)
        self.z = np.zeros(padded(self.features + 1), np.float32)
        self.z[self.features] = 1
        self.node_size, self.slot_size, self.entry_size, _ = self.unit_bytes()

    def node_arrays(self):
        """The arrays with a row per node, at their full capacity."""
        return {"nodes": self.nodes.base, "growth": self.growth.base, "counts": self.counts.base,
                "members": self.members.base, **self.models.arrays()}

    def slot_arrays(self):
        """The arrays with a row per slot, at their full capacity."""
        return {"owners": self.owners.base, **({} if self.exact else self.histograms.arrays())}

    def stream_arrays(self):
        return {"class_totals": self.class_totals.base, "windows": self.windows.base,
                "tilt": self.models.tilt.base}

    def bind_nodes(self, arrays):
        self.nodes, self.growth = arrays["nodes"], arrays["growth"]
        self.counts, self.members = arrays["counts"], arrays["members"]
        self.models.bind(arrays)

    def bind_slots(self, arrays):
        if self.exact:
            self.search_trees.reserve_slots(len(arrays["owners"]))
        else:
            self.histograms.bind(arrays)
        self.owners = arrays["owners"]

    def unit_bytes(self):
        """The size of a node, of a slot and of a search tree's entry, and the fixed size."""
        per_tree = empty_bytes(self.classes) if self.exact else 0
        return (row_bytes(self.node_arrays()),
                row_bytes(self.slot_arrays()) + self.features * per_tree,
                entry_bytes(self.classes) if self.exact else 0,
                sum([array.nbytes for array in self.stream_arrays().values()])
                + self.scan.left.nbytes
                + (0 if self.exact else self.histograms.column_counts.nbytes))

    def memory_bytes(self):
        node, slot, _, fixed = self.unit_bytes()
        values = self.search_trees.value_bytes() if self.exact else 0
        return fixed + node * self.n_nodes + slot * self.n_slots + values

    def reserve(self, Py_ssize_t nodes, Py_ssize_t slots):
        """Make room, within the limits. A failed allocation changes nothing that matters."""
        cdef Py_ssize_t room
        if min(nodes, self.max_nodes) > len(self.nodes):
            room = min(max(nodes, GROWTH_FACTOR * len(self.nodes)), self.max_nodes)
            self.bind_nodes({k: resized(a, room) for k, a in self.node_arrays().items()})
        if min(slots, self.max_slots) > len(self.owners):
            room = min(max(slots, GROWTH_FACTOR * len(self.owners)), self.max_slots)
            self.bind_slots({k: resized(a, room) for k, a in self.slot_arrays().items()})

    def plant(self, centre, scale):
        """Start with one leaf, whose frame is z = (x - centre) * scale."""
        self.reserve(3, 2)
        self.models.frames.base[0] = centre, scale
        self.n_nodes = 1
        self.make_leaf(0)

    def make_leaf(self, int32_t node):
        """Turn a node into a leaf that starts counting afresh. Its children are the caller's."""
        self.reserve(0, self.n_slots + 1)
        self.nodes[node] = leaf_node(node)
        self.growth[node] = leaf_growth(self.clock, self.growth[node].depth,
                                        self.growth[node].majority)
        self.start_counting(node)

    def prune(self, int32_t node, leaves, arrays, const int32_t[::1] renumbered):
        """Take node arrays that lack all below `node`, in one step that no signal can split."""
        cdef Py_ssize_t slot
        self.reserve(0, self.n_slots + 1)
        for leaf in leaves:
            self.stop_counting(leaf)
        self.bind_nodes(arrays)
        self.n_nodes = len(self.nodes)
        for slot in range(self.n_slots):
            if self.owners[slot] >= 0:
                self.owners[slot] = renumbered[self.owners[slot]]
        self.make_leaf(node)

    def weights(self):
        """The class weights in force."""
        self.refresh_weights()
        return np.asarray(self.class_weights)

    def review(self):
        """Hand the counters to the most promising leaves, as VFDT does."""
        cdef int32_t leaf
        leaves = np.flatnonzero(self.nodes.base["left"][:self.n_nodes] == np.arange(self.n_nodes))
        counting = self.growth.base["slot"][leaves] >= 0
        counts = self.counts.base[leaves]
        age = self.clock + 1 - self.growth.base["since"][leaves]
        # A leaf keeps what it has counted unless another promises twice as much.
        promise = (counts.sum(axis=1) - counts.max(axis=1) + 1) / age * (1 + counting)
        promise[self.growth.base["depth"][leaves] >= self.max_depth] = 0
        places = self.max_slots
        if self.exact:
            typical = TYPICAL_ENTRIES * self.entry_size * self.features
            places = min(places, self.n_counting + 1 + self.spare_bytes(0, 0) // typical)
        chosen = np.zeros(len(leaves), bool)
        chosen[np.argsort(-promise, kind="stable")[:places]] = True
        self.reserve(0, chosen.sum())
        for leaf in leaves[counting & ~chosen]:
            self.stop_counting(leaf)
        for leaf in leaves[chosen & ~counting]:
            self.start_counting(leaf)

    cdef Walk walk(self, bint noisy) noexcept nogil:
        cdef const int32_t* members = &self.members[0, 0] if self.has_categories else NULL
        return Walk(&self.nodes[0], members, noisy, NULL, 0)

    cdef void refresh_weights(self) noexcept nogil:
        cdef int k
        cdef double total = 0
        if self.balanced:
            for k in range(self.classes):
                total += self.class_totals[k]
            for k in range(self.classes):
                self.class_weights[k] = (max(total, 1.0) / self.classes
                                         / (self.class_totals[k] or max(total, 1.0)))

    cdef int64_t spare_bytes(self, int nodes, int slots) noexcept nogil:
        """What the search trees could still take, beside so many new nodes and slots."""
        return (self.pool_bytes - self.search_trees.value_bytes()
                - (self.n_nodes + nodes) * self.node_size - (self.n_slots + slots) * self.slot_size)

    cdef void start_counting(self, int32_t leaf) noexcept nogil:
        """Give the leaf the first free slot, if there is one and the leaf may still split."""
        cdef Growth* growth = &self.growth[leaf]
        cdef Py_ssize_t slot = self.n_slots
        if growth.depth >= self.max_depth or self.n_counting >= self.max_slots:
            return
        if self.n_counting < self.n_slots:
            slot = 0
            while self.owners[slot] >= 0:
                slot += 1
        elif self.exact and self.spare_bytes(0, 1) < 0:
            return
        self.n_slots = max(self.n_slots, slot + 1)
        self.n_counting += 1
        self.owners[slot], growth.slot, growth.first_label = leaf, slot, NO_LABEL
        growth.started, growth.seen, growth.due = self.clock, 0, self.grace_period
        if not self.exact:
            self.histograms.clear(slot)

    cdef void stop_counting(self, int32_t leaf) noexcept nogil:
        cdef int32_t slot = self.growth[leaf].slot
        if slot >= 0:
            self.owners[slot] = self.growth[leaf].slot = -1
            self.n_counting -= 1
            if self.exact:
                self.search_trees.release(slot)

    cdef double promise(self, int32_t leaf) noexcept nogil:
        """The share of the stream that the leaf's majority class gets wrong."""
        cdef double errors = 1 - self.counts[leaf, self.growth[leaf].majority]
        cdef int k
        for k in range(self.classes):
            errors += self.counts[leaf, k]
        return errors / (self.clock + 1 - self.growth[leaf].since)

    cdef void flush(self, int32_t leaf, bint eager) noexcept nogil:
        if self.histograms.flush(self.growth[leaf].slot, eager):
            self.models.reframe(leaf, &self.histograms.shift[0], &self.histograms.spread[0])

    cdef void check(self, int32_t leaf, bint last) noexcept nogil:
        """Split the leaf if the Hoeffding bound allows, or if it can count no more."""
        cdef Column column
        cdef Growth* growth = &self.growth[leaf]
        cdef Split best, candidate
        cdef double wait, runner_up = 0, tie_rows = self.hoeffding / (self.tau * self.tau)
        cdef double epsilon = sqrt(self.hoeffding / growth.seen)
        cdef int j, k, feature = -1
        cdef uint64_t key = mix(mix(self.seed, growth.started), growth.depth)
        cdef bint tie = last or epsilon < self.tau
        growth.due = growth.seen + self.grace_period
        if not self.exact:
            self.flush(leaf, True)
            # Ties only make a tree larger and slower, so they wait longer as the stream grows.
            # A leaf with a model gains least from them.
            wait = self.clock * TIE_SHARE if self.models.linear else TIE_ROOTS * sqrt(self.clock)
            tie_rows, tie = max(tie_rows, wait), tie and growth.seen >= wait
            # Gains change slowly in a large leaf, so checks thin out, but not past the tie.
            growth.due = max(growth.due, <int64_t>min(
                growth.seen * 1.5, INFINITY if tie else tie_rows * 1.02))
        if growth.first_label != MIXED or self.n_nodes + 2 > self.max_nodes:
            return
        self.refresh_weights()
        best.gain = 0
        for j in range(self.features):
            # A leaf that its subset of features has long failed may use them all.
            if uniform(mix(key, j)) >= self.feature_share and growth.seen < 2 * tie_rows:
                continue
            if self.exact:
                column = self.search_trees.column(growth.slot, j)
            else:
                column = self.histograms.column(growth.slot, j, self.models.frames[leaf, 0, j],
                                                self.models.frames[leaf, 1, j])
            if self.categorical[j]:
                candidate = self.scan.categorical(&column)
            else:
                candidate = self.scan.numeric(&column, self.offsets[j], runner_up)
            if candidate.gain > best.gain + gain_tolerance() * (feature >= 0):
                runner_up, best, feature = best.gain, candidate, j
                for k in range(self.classes):
                    self.sides[0, k] = self.scan.best_left[k]
                    self.sides[1, k] = self.scan.best_right[k]
            else:
                runner_up = max(runner_up, candidate.gain)
        growth.gain, growth.runner_up, growth.checked = best.gain, runner_up, growth.seen
        if feature >= 0 and (best.gain - runner_up > epsilon or tie):
            # Some patterns, such as parity, show no gain until after a split.
            if (self.exact and not self.restored or growth.seen >= PATIENCE * tie_rows
                    or self.significant()):
                self.split(leaf, feature, &best)

    cdef bint significant(self) noexcept nogil:
        """A G-test that the best of all the candidates is more than chance would give."""
        cdef double left = 0, right = 0, statistic = 0, freedom = -1, both
        cdef double level = log(<double>self.features * BINS)
        cdef int k
        for k in range(self.classes):
            left += self.sides[0, k]
            right += self.sides[1, k]
            both = self.sides[0, k] + self.sides[1, k]
            freedom += both > 0
            statistic += xlogx(self.sides[0, k]) + xlogx(self.sides[1, k]) - xlogx(both)
        statistic += xlogx(left + right) - xlogx(left) - xlogx(right)
        return 2 * statistic > freedom + 2 * sqrt(freedom * level) + 2 * level

    cdef void split(self, int32_t leaf, int feature, const Split* split) noexcept nogil:
        cdef Node* node = &self.nodes[leaf]
        cdef int32_t child
        cdef int side, k, majority
        node.cuts[0], node.cuts[1] = split.cut, split.noisy_cut
        node.feature, node.left = feature, self.n_nodes
        node.categorical, node.missing_right = self.categorical[feature], split.missing_right
        for k in range(BINS if node.categorical else 0):
            self.members[leaf, k] = split.members[k]
        self.stop_counting(leaf)
        self.n_nodes += 2
        for side in range(2):
            child, majority = node.left + side, 0
            for k in range(self.classes):
                self.counts[child, k] = self.sides[side, k]
                if self.sides[side, k] > self.sides[side, majority]:
                    majority = k
            self.nodes[child] = leaf_node(child)
            self.growth[child] = leaf_growth(self.growth[leaf].started,
                                             self.growth[leaf].depth + 1, majority)
            self.models.inherit(child, leaf)
        side = self.promise(node.left + 1) > self.promise(node.left)
        self.start_counting(node.left + side)
        self.start_counting(node.left + 1 - side)


cdef inline double xlogx(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0


cdef Node leaf_node(int32_t index) noexcept nogil:
    cdef Node node
    node.cuts[0] = node.cuts[1] = INFINITY
    node.feature, node.left, node.categorical, node.missing_right = 0, index, False, False
    return node


cdef Growth leaf_growth(int64_t since, int32_t depth, int32_t majority) noexcept nogil:
    return Growth(since, since, 0, 0, 0, 0, 0, -1, depth, majority, NO_LABEL)
