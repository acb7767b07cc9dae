"""Grow a Hoeffding tree: its storage, which leaves count rows, and their splits."""

cimport cython
from libc.math cimport INFINITY, log

from ppfdt._kernels.random cimport mix, uniform
from ppfdt._kernels.simd cimport BINS
from ppfdt._tree.drift cimport WATCHED
from ppfdt._tree.growth cimport HELD_OUT, MIXED, NO_LABEL, SPLIT, UNCHECKED, beyond_chance
from ppfdt._tree.nodes cimport History, Node
from ppfdt._tree.split cimport Column, gain_tolerance

import numpy as np

from ppfdt._bst import SearchTrees
from ppfdt._kernels.arrays import resized, row_bytes
from ppfdt._tree.drift import WINDOW
from ppfdt._tree.growth import GROWTH
from ppfdt._tree.histogram import Histograms

include "_tree/tuning.pxi"

cdef int GROWTH_FACTOR = 4  # spare room costs nothing until it is written, but copying does
cdef double LEAST_COUNT = 1e-6  # to which a class's rows can fade, so that it is still known
cdef float RULED_OUT = -30  # the bias of a class that has no weight, or no row yet


@cython.final
cdef class Grower:
    """Grows one `TreePredictor`. There is no node until `plant` or `bind_nodes`."""

    def __init__(self, settings, seed=0, max_nodes=2**31 - 2, max_slots=2**31 - 2,
                 pool_bytes=2**62, most_places=0):
        categorical, classes = np.array(settings.categorical, np.uint8), settings.classes
        self.settings, self.seed, self.categorical = settings, seed, categorical
        self.max_nodes, self.max_slots, self.pool_bytes = max_nodes, max_slots, pool_bytes
        self.offsets = np.array(settings.offsets, np.float64)
        self.max_depth = 2**31 - 1 if settings.max_depth is None else settings.max_depth
        self.restored, self.watching = settings.restored, settings.adapt_to_drift
        self.balanced = settings.class_weight == "balanced"

        self.tree = TreePredictor(categorical, classes, settings.linear, settings.quadratic)
        self.tree.most_places = most_places * (settings.linear and categorical.any())
        self.models = LeafModels(self.tree, settings)
        self.splitter = (SearchTrees(len(categorical), classes) if settings.splitter == "bst"
                         else Histograms(categorical, classes))
        self.rule = GrowthRule(settings, self.splitter.exact)
        self.scan = Scan(classes, settings.criterion == "gini", self.splitter.exact)
        self.scan.weighted = settings.class_weight is not None
        if self.scan.weighted and not self.balanced:
            self.scan.weights.base[:] = settings.class_weight
        self.growth, self.owners = np.zeros(0, GROWTH), np.zeros(0, np.int32)
        self.class_totals, self.sides = np.zeros(classes), np.zeros((2, classes))
        self.windows = np.zeros(WATCHED * self.watching, WINDOW)
        self.node_bytes, self.slot_bytes, _, _ = self.unit_bytes()
        if settings.quadratic:  # the limits may be for smaller nodes
            fitting = (pool_bytes - max_slots * self.slot_bytes) // self.node_bytes
            self.max_nodes = max(min(max_nodes, fitting), 1)

    def freeze(self):
        """Finish the predictor, in time that does not grow with the tree. It holds until the
        next row is learnt."""
        cdef int k
        self.balance()
        for k in range(self.tree.classes):
            self.tree.class_weights[k] = self.scan.weights[k]
            self.tree.bias[k] = RULED_OUT
            if self.scan.weights[k] and self.class_totals[k]:
                self.tree.bias[k] = log(self.scan.weights[k]) + self.models.prior_shift[k]
        return self.tree

    def node_arrays(self):
        """The arrays with a row per node, at their full capacity."""
        return {**self.tree.node_arrays(), "growth": self.growth.base,
                "iterates": self.models.iterates.base, "descents": self.models.descents.base}

    def slot_arrays(self):
        """The arrays with a row per slot, at their full capacity."""
        return {"owners": self.owners.base, **self.splitter.arrays()}

    def stream_arrays(self):
        return {"class_totals": self.class_totals.base, "windows": self.windows.base,
                "prior_shift": self.models.prior_shift.base,
                "shift_rate": self.models.shift_rate.base,
                "recent_errors": self.models.recent_errors.base}

    def place_arrays(self):
        """The arrays with a row per place of the categories' effects, at their full capacity."""
        return {"effects": self.tree.effects.base,
                "effect_gradients": self.models.effect_gradients.base}

    def bind_places(self, arrays, Py_ssize_t n_places):
        self.tree.bind_effects(arrays["effects"], n_places)
        self.models.effect_gradients = arrays["effect_gradients"]

    def reserve_places(self):
        """Make the room that the last row wanted."""
        cdef Py_ssize_t room = len(self.models.effect_gradients)
        if self.models.wanted_places > room:
            room = min(max(self.models.wanted_places, GROWTH_FACTOR * room), self.tree.most_places)
            arrays = {k: resized(a, room) for k, a in self.place_arrays().items()}
            self.bind_places(arrays, self.tree.n_places)

    def discount(self, double factor):
        """Halve or double the weights of the rows so far. The splitter's counts never double,
        since they are evidence."""
        cdef int32_t leaf
        if factor < 1:
            for leaf in [own for own in self.owners.base[:self.n_slots] if own >= 0]:
                if self.splitter.exact:  # search trees cannot be halved, so they count afresh
                    self.stop_counting(leaf)
                    self.start_counting(leaf)
                else:
                    self.splitter.halve(self.growth[leaf].slot)
                    self.growth[leaf].rows -= self.growth[leaf].rows // 2
                    self.growth[leaf].next_check -= self.growth[leaf].next_check // 2
        descents = self.models.descents.base[:self.tree.n_nodes]
        descents["squared_gradients"] *= factor ** 2
        descents["own_gradients"] *= factor ** 2
        descents["steps"] *= min(factor, 1)
        self.models.effect_gradients.base[:self.tree.n_places] *= factor ** 2
        for counts in (self.tree.counts.base[:self.tree.n_nodes], self.class_totals.base):
            counts[counts > LEAST_COUNT] *= factor

    def forget_effects(self):
        """Before rows come again, or a category that has one row would give its label away."""
        for array in self.place_arrays().values():
            array[:self.tree.n_places] = 0

    def forget_rows(self):
        """Erase the values that leaves hold one by one: search trees, and rows not yet binned.

        The leaves' counts of rows stay, to explain the tree by. `recount` must precede learning.
        """
        cdef Py_ssize_t slot
        for slot in range(self.n_slots if self.splitter.exact else 0):
            if self.owners[slot] >= 0:
                self.splitter.release(slot)
                self.splitter.open(slot)
        for name in () if self.splitter.exact else ("queued", "queue", "labels"):
            self.slot_arrays()[name][:self.n_slots] = 0

    def recount(self):
        """Let each leaf go on from the rows that its counters still have, after `forget_rows`."""
        owners = self.owners.base[:self.n_slots]
        leaves = owners[owners >= 0]
        growth = self.growth.base
        if self.splitter.exact:
            growth["rows"][leaves] = 0
            growth["next_check"][leaves] = self.rule.grace_period
        else:  # every feature has counted every row, so the first will do
            binned = self.slot_arrays()["bin_counts"][:self.n_slots, 0].sum(axis=(1, 2))
            growth["rows"][leaves] = binned[owners >= 0]

    def bind_nodes(self, arrays):
        self.tree.bind(arrays)
        self.growth = arrays["growth"]
        self.models.iterates, self.models.descents = arrays["iterates"], arrays["descents"]

    def bind_slots(self, arrays):
        self.splitter.bind(arrays)
        self.owners = arrays["owners"]

    def unit_bytes(self):
        """The size of a node, of a slot and of one row's values in it, and the fixed size."""
        per_slot, fixed = self.splitter.unit_bytes()
        fixed += sum([array.nbytes for array in self.stream_arrays().values()])
        return (row_bytes(self.node_arrays()), row_bytes(self.slot_arrays()) + per_slot,
                self.splitter.row_bytes, fixed + self.scan.left.nbytes)

    def memory_bytes(self):
        effects = self.tree.n_places * row_bytes(self.place_arrays())
        return self.unit_bytes()[3] + self.pool_bytes - self.spare_bytes(0, 0) + effects

    def reserve(self, Py_ssize_t nodes, Py_ssize_t slots):
        """Make room, within the limits. A failed allocation changes nothing that matters."""
        cdef Py_ssize_t room
        if min(nodes, self.max_nodes) > len(self.growth):
            room = min(max(nodes, GROWTH_FACTOR * len(self.growth)), self.max_nodes)
            self.bind_nodes({k: resized(a, room) for k, a in self.node_arrays().items()})
        if min(slots, self.max_slots) > len(self.owners):
            room = min(max(slots, GROWTH_FACTOR * len(self.owners)), self.max_slots)
            self.bind_slots({k: resized(a, room) for k, a in self.slot_arrays().items()})

    def plant(self, centre, scale):
        """Start with one leaf, whose rows are scaled as z = (x - centre) * scale."""
        self.reserve(3, 2)
        self.tree.scalings.base[0] = centre, scale
        self.tree.n_nodes = 1
        self.make_leaf(0)

    def make_leaf(self, int32_t node):
        """Turn a node into a leaf that starts counting afresh. Its children are the caller's."""
        self.reserve(0, self.n_slots + 1)
        self.start_leaf(node, self.tree.clock, self.tree.history[node].depth)
        self.start_counting(node)

    def rewind(self, Py_ssize_t n_nodes):
        """Keep so many nodes and their models, and forget every count, so that rows can come again.

        Until `resume`, only `split_level` splits a leaf.
        """
        cdef int32_t node
        for node in range(self.tree.n_nodes):
            self.stop_counting(node)
        self.tree.n_nodes, self.tree.clock, self.n_slots, self.waiting = n_nodes, 0, 0, True
        self.reserve(0, (n_nodes + 1) // 2)
        self.forget_effects()
        self.class_totals[:] = 0
        for node in range(n_nodes):
            if not node < self.tree.nodes[node].left < n_nodes:
                self.tree.counts[node, :] = 0
                self.start_leaf(node, 0, self.tree.history[node].depth)
                self.start_counting(node)

    def resume(self):
        """Let leaves check themselves again. Those that are overdue only get their verdict."""
        cdef int32_t node
        cdef Growth* growth
        cdef Split best
        cdef double evidence
        cdef int verdict
        self.waiting = False
        for node in range(self.tree.n_nodes):
            growth = &self.growth[node]
            if growth.slot >= 0 and growth.rows >= growth.next_check:
                growth.next_check = self.rule.next_check(growth.rows, self.tree.clock, False)
                if self.find_split(node, -1, &best, &evidence) >= -1:
                    verdict = self.rule.decide(growth, self.tree.clock, False, best.gain, evidence,
                                               node == 0)
                    self.tree.history[node].verdict = HELD_OUT if verdict == SPLIT else verdict

    def split_level(self, double least_evidence, int64_t least_rows, int only):
        """Split each leaf that has these rows and this evidence. Give the number split."""
        cdef Py_ssize_t before = self.tree.n_nodes
        cdef int32_t leaf
        cdef int feature
        cdef Split best
        cdef double evidence
        self.reserve(2 * before + 1, self.n_slots + before)
        with nogil:
            for leaf in range(before):
                if self.growth[leaf].slot >= 0 and self.growth[leaf].rows >= least_rows:
                    feature = self.find_split(leaf, only, &best, &evidence)
                    if feature >= 0 and evidence > least_evidence:
                        self.tree.history[leaf].verdict = SPLIT
                        self.split(leaf, feature, &best, False)
        return (self.tree.n_nodes - before) // 2

    def prune(self, int32_t node, leaves, arrays, const int32_t[::1] renumbered):
        """Take node arrays that lack all below `node`, where these leaves were."""
        cdef Py_ssize_t slot
        self.reserve(0, self.n_slots + 1)
        for leaf in leaves:
            self.stop_counting(leaf)
        self.bind_nodes(arrays)
        self.tree.n_nodes = len(self.growth)
        for slot in range(self.n_slots):
            if self.owners[slot] >= 0:
                self.owners[slot] = renumbered[self.owners[slot]]
        self.make_leaf(node)

    def review(self):
        """Hand the counters to the most promising leaves, as VFDT does."""
        cdef int32_t leaf
        arrays = self.tree.arrays()
        leaves = np.flatnonzero(arrays.nodes["left"] == np.arange(self.tree.n_nodes))
        counting = self.growth.base["slot"][leaves] >= 0
        # A leaf keeps what it has counted unless another promises twice as much.
        promise = np.array([self.promise(leaf) for leaf in leaves]) * (1 + counting)
        promise[arrays.history["depth"][leaves] >= self.max_depth] = 0
        places = self.max_slots
        if typical := TYPICAL_ENTRIES * self.splitter.row_bytes:
            places = min(places, self.n_counting + 1 + self.spare_bytes(0, 0) // typical)
        chosen = np.zeros(len(leaves), bool)
        chosen[np.argsort(-promise, kind="stable")[:places]] = True
        self.reserve(0, chosen.sum())
        for leaf in leaves[counting & ~chosen]:
            self.stop_counting(leaf)
        for leaf in leaves[chosen & ~counting]:
            self.start_counting(leaf)

    cdef void balance(self) noexcept nogil:
        """Under class_weight="balanced", weigh each class by the inverse of its share."""
        cdef int k
        cdef double total = 0
        if self.balanced:
            for k in range(self.tree.classes):
                total += self.class_totals[k]
            total = max(total, 1.0)
            for k in range(self.tree.classes):
                self.scan.weights[k] = total / self.tree.classes / (self.class_totals[k] or total)

    cdef int64_t spare_bytes(self, int nodes, int slots) noexcept nogil:
        """What would be left of the pool, after so many new nodes and slots."""
        return (self.pool_bytes - self.splitter.value_bytes
                - (self.tree.n_nodes + nodes) * self.node_bytes
                - (self.n_slots + slots) * self.slot_bytes)

    cdef void start_leaf(self, int32_t leaf, int64_t since, int32_t depth) noexcept nogil:
        """Make a leaf without counters, from a node whose class counts and model are in place."""
        cdef Node* node = &self.tree.nodes[leaf]
        cdef int k
        node.cuts[0] = node.cuts[1] = INFINITY
        node.feature = node.majority = node.categorical = node.missing_right = 0
        node.left = leaf
        for k in range(self.tree.classes):
            if self.tree.counts[leaf, k] > self.tree.counts[leaf, node.majority]:
                node.majority = k
        node.uses_model = self.tree.linear
        self.tree.history[leaf] = History(since, 0, depth, UNCHECKED)
        self.growth[leaf] = Growth(since, 0, 0, 0, 0, -1, NO_LABEL, False)

    cdef void start_counting(self, int32_t leaf) noexcept nogil:
        """Give the leaf the first free slot, if there is one and the leaf may still split."""
        cdef Growth* growth = &self.growth[leaf]
        cdef Py_ssize_t slot = self.n_slots
        if self.tree.history[leaf].depth >= self.max_depth or self.n_counting >= self.max_slots:
            return
        if self.n_counting < self.n_slots:
            slot = 0
            while self.owners[slot] >= 0:
                slot += 1
        elif self.spare_bytes(0, 1) < 0:
            return
        self.n_slots = max(self.n_slots, slot + 1)
        self.n_counting += 1
        self.owners[slot], growth.slot, growth.only_label = leaf, slot, NO_LABEL
        growth.opened, growth.rows, growth.next_check = self.tree.clock, 0, self.rule.grace_period
        self.splitter.open(slot)

    cdef void stop_counting(self, int32_t leaf) noexcept nogil:
        cdef int32_t slot = self.growth[leaf].slot
        if slot >= 0:
            self.owners[slot] = self.growth[leaf].slot = -1
            self.n_counting -= 1
            self.splitter.release(slot)

    cdef void make_room(self, int32_t leaf) noexcept nogil:
        """Drop the least promising counters, until the leaf can count a row and then split."""
        cdef Py_ssize_t slot
        cdef int32_t owner, weakest
        while self.growth[leaf].slot >= 0 and self.spare_bytes(2, 1) < self.splitter.row_bytes:
            weakest = leaf
            if self.n_counting == 1 and self.growth[leaf].rows >= self.rule.grace_period:
                self.check(leaf, True)  # it has all the memory, so it will never know more
            else:
                for slot in range(self.n_slots):
                    owner = self.owners[slot]
                    if owner >= 0 and self.promise(owner) < self.promise(weakest):
                        weakest = owner
            self.stop_counting(weakest)

    cdef double promise(self, int32_t leaf) noexcept nogil:
        """The share of the stream that the leaf's majority class gets wrong."""
        cdef double errors = 1 - self.tree.counts[leaf, self.tree.nodes[leaf].majority]
        cdef int k
        for k in range(self.tree.classes):
            errors += self.tree.counts[leaf, k]
        return errors / (self.tree.clock + 1 - self.tree.history[leaf].since)

    cdef void flush(self, int32_t leaf, bint eager) noexcept nogil:
        if self.splitter.flush(self.growth[leaf].slot, eager):
            self.models.learn()
            self.models.rescale(leaf, &self.splitter.shift[0], &self.splitter.spread[0])

    cdef int find_split(self, int32_t leaf, int only, Split* best, double* evidence) noexcept nogil:
        """Give the feature of the best split: -1 if none gains, -2 if the leaf cannot split.

        Unless `only` is -1, no other feature is tried.
        """
        cdef Column column
        cdef Growth* growth = &self.growth[leaf]
        cdef History* history = &self.tree.history[leaf]
        cdef Split candidate
        cdef double runner_up = 0
        cdef int j, k, feature = -1, categories = 0
        cdef uint64_t key = mix(mix(self.seed, growth.opened), history.depth)
        self.flush(leaf, True)
        if growth.only_label != MIXED or self.tree.n_nodes + 2 > self.max_nodes:
            return -2
        self.balance()
        best.gain = 0
        cdef int features = self.tree.features
        cdef int wanted = self.rule.features_to_try(features, ~key, growth.rows, self.tree.clock)
        for j in range(features):
            # Selection sampling: every set of so many features is equally likely.
            if j != only and (only >= 0 or <double>uniform(mix(key, j)) * (features - j) >= wanted):
                continue
            wanted -= 1
            column = self.splitter.column(growth.slot, j, &self.tree.scalings[leaf, 0, 0])
            if self.categorical[j]:
                candidate = self.scan.categorical(&column)
                if self.tree.linear and candidate.gain > 0:  # or an id would win every time
                    candidate.gain *= beyond_chance(&self.scan.best_left[0],
                                                    &self.scan.best_right[0], self.tree.classes,
                                                    column.size)
            else:
                candidate = self.scan.numeric(&column, self.offsets[j], runner_up)
            if candidate.gain > best.gain + gain_tolerance() * (feature >= 0):
                runner_up, best[0], feature = best.gain, candidate, j
                categories = column.size * self.categorical[j]
                for k in range(self.tree.classes):
                    self.sides[0, k] = self.scan.best_left[k]
                    self.sides[1, k] = self.scan.best_right[k]
            else:
                runner_up = max(runner_up, candidate.gain)
        history.gain, growth.runner_up, growth.last_check = best.gain, runner_up, growth.rows
        evidence[0] = self.rule.evidence(self.sides, categories)
        return feature

    cdef void check(self, int32_t leaf, bint last) noexcept nogil:
        """Split the leaf if the rule says so."""
        cdef Growth* growth = &self.growth[leaf]
        cdef History* history = &self.tree.history[leaf]
        cdef Split best
        cdef double evidence
        cdef bint is_root = history.depth == 0
        growth.next_check = self.rule.next_check(growth.rows, self.tree.clock, last)
        cdef int feature = self.find_split(leaf, -1, &best, &evidence)
        if feature < -1:
            return
        history.verdict = self.rule.decide(growth, self.tree.clock, last, best.gain, evidence,
                                           is_root)
        if history.verdict == SPLIT:
            self.split(leaf, feature, &best,
                       self.rule.limits_trials and is_root and evidence <= self.rule.log_doubt)

    cdef void split(self, int32_t leaf, int feature, const Split* split,
                    bint on_trial) noexcept nogil:
        cdef Node* node = &self.tree.nodes[leaf]
        cdef int side, k
        cdef double rows[2]
        self.models.learn()
        node.cuts[0], node.cuts[1] = split.cut, split.noisy_cut
        node.feature, node.left = feature, self.tree.n_nodes
        node.categorical, node.missing_right = self.categorical[feature], split.missing_right
        for k in range(BINS if node.categorical else 0):
            self.tree.members[leaf, k] = split.members[k]
        self.stop_counting(leaf)
        self.tree.n_nodes += 2
        for side in range(2):
            rows[side] = 0
            for k in range(self.tree.classes):
                rows[side] += self.sides[side, k]
        for side in range(2):
            for k in range(self.tree.classes):
                self.tree.counts[node.left + side, k] = self.sides[side, k]
            self.models.inherit(node.left + side, leaf, rows[side] / (rows[0] + rows[1]))
            self.start_leaf(node.left + side, self.growth[leaf].opened,
                            self.tree.history[leaf].depth + 1)
            self.growth[node.left + side].on_trial = on_trial
        side = self.promise(node.left + 1) > self.promise(node.left)
        self.start_counting(node.left + side)
        self.start_counting(node.left + 1 - side)
