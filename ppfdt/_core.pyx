"""The grower of one Hoeffding tree (VFDT; Domingos and Hulten, 2000).

A leaf that may still split owns a *slot* of the splitter, where its rows are counted by feature
and class. From time to time the leaf is *checked*: `Scan` finds each feature's best split, and
`GrowthRule` decides whether to make the best of them. Nodes and slots share a pool of memory.
When that runs short, the slots go to the leaves of most *promise*, and the others only answer.

The loop over rows is in `_tree.learn`.
"""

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

cdef enum:  # in the place of a feature's index
    ANY_FEATURE = -1  # asks `find_split` to choose
    NO_FEATURE = -1  # from `find_split`: no split has a gain
    CANNOT_SPLIT = -2  # from `find_split`: the leaf is pure, or the tree is full


@cython.final
cdef class Grower:
    """The state of one growing tree, whose answers are in `tree`, a `TreePredictor`.

    There is no node until `plant` or `bind_nodes`. NumPy owns the arrays. Each `*_arrays` method
    gives a group of them by name. A group that can grow has a `bind_*` method that replaces it,
    which is how they are enlarged, copied and loaded.
    """

    def __init__(self, settings, seed=0, max_nodes=2**31 - 2, max_slots=2**31 - 2,
                 pool_bytes=2**62, max_effect_rows=0):
        categorical = np.array(settings.categorical, np.uint8)
        classes = settings.classes
        self.settings = settings
        self.seed = seed
        self.categorical = categorical
        self.max_nodes = max_nodes
        self.max_slots = max_slots
        self.pool_bytes = pool_bytes
        self.offsets = np.array(settings.offsets, np.float64)
        self.max_depth = 2**31 - 1 if settings.max_depth is None else settings.max_depth
        self.detects_drift = settings.adapt_to_drift
        self.balanced = settings.class_weight == "balanced"

        self.tree = TreePredictor(categorical, classes, settings.linear, settings.quadratic)
        self.tree.max_effect_rows = max_effect_rows if settings.linear and categorical.any() else 0
        self.models = LeafModels(self.tree, settings)
        if settings.splitter == "bst":
            self.splitter = SearchTrees(len(categorical), classes)
        else:
            self.splitter = Histograms(categorical, classes)
        self.rule = GrowthRule(settings, self.splitter.exact)
        self.scan = Scan(classes, settings.criterion == "gini", self.splitter.exact)
        self.scan.weighted = settings.class_weight is not None
        if self.scan.weighted and not self.balanced:
            self.scan.weights.base[:] = settings.class_weight
        self.growth = np.zeros(0, GROWTH)
        self.owners = np.zeros(0, np.int32)
        self.class_totals = np.zeros(classes)
        self.side_counts = np.zeros((2, classes))
        self.windows = np.zeros(WATCHED if self.detects_drift else 0, WINDOW)
        self.node_bytes, self.slot_bytes, _, _ = self.unit_bytes()
        if settings.quadratic:  # the limits may be for smaller nodes
            nodes_that_fit = (pool_bytes - max_slots * self.slot_bytes) // self.node_bytes
            self.max_nodes = max(min(max_nodes, nodes_that_fit), 1)

    def freeze(self):
        """Bring the predictor's class weights and biases up to date, and return it.

        Nothing is copied, so it is valid only until the next row is learnt.
        """
        cdef int k
        self.update_class_weights()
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
        """The arrays whose size does not depend on the tree's."""
        return {"class_totals": self.class_totals.base, "windows": self.windows.base,
                "prior_shift": self.models.prior_shift.base,
                "shift_rate": self.models.shift_rate.base,
                "recent_errors": self.models.recent_errors.base}

    def effect_arrays(self):
        """The arrays with a row per row of the rare categories' effects, at full capacity."""
        return {"effects": self.tree.effects.base,
                "effect_gradients": self.models.effect_gradients.base}

    def bind_effect_arrays(self, arrays, Py_ssize_t n_effect_rows):
        self.tree.bind_effects(arrays["effects"], n_effect_rows)
        self.models.effect_gradients = arrays["effect_gradients"]

    def reserve_effect_rows(self):
        """Enlarge the effects, if the latest row has a category beyond them."""
        cdef Py_ssize_t capacity = len(self.models.effect_gradients)
        if self.models.effect_rows_needed > capacity:
            capacity = max(self.models.effect_rows_needed, GROWTH_FACTOR * capacity)
            capacity = min(capacity, self.tree.max_effect_rows)
            current = self.effect_arrays()
            arrays = {name: resized(array, capacity) for name, array in current.items()}
            self.bind_effect_arrays(arrays, self.tree.n_effect_rows)

    def discount(self, double factor):
        """Multiply the weights of the rows so far by `factor`, which is 1/2 or 2.

        The splitter's counts never double, since they are the evidence for a split.
        """
        cdef int32_t leaf
        if factor < 1:
            owners = self.owners.base[:self.n_slots]
            for leaf in owners[owners >= 0]:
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
        self.models.effect_gradients.base[:self.tree.n_effect_rows] *= factor ** 2
        for counts in (self.tree.counts.base[:self.tree.n_nodes], self.class_totals.base):
            counts[counts > LEAST_COUNT] *= factor

    def forget_effects(self):
        """Zero the rare categories' effects, before rows are replayed.

        Otherwise the effect of a category that has one row would give that row's label away.
        """
        for array in self.effect_arrays().values():
            array[:self.tree.n_effect_rows] = 0

    def erase_rows(self):
        """Erase the values that leaves hold one by one: search trees, and rows not yet binned.

        The leaves' counts of rows stay, to explain the tree by. `recount` must precede learning.
        """
        cdef Py_ssize_t slot
        if self.splitter.exact:
            for slot in range(self.n_slots):
                if self.owners[slot] >= 0:
                    self.splitter.release(slot)
                    self.splitter.open(slot)
        else:
            for name in ("queued", "queue", "labels"):
                self.slot_arrays()[name][:self.n_slots] = 0

    def recount(self):
        """Let each leaf go on from the rows that its counters still have, after `erase_rows`."""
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
        self.models.iterates = arrays["iterates"]
        self.models.descents = arrays["descents"]

    def bind_slots(self, arrays):
        self.splitter.bind(arrays)
        self.owners = arrays["owners"]

    def unit_bytes(self):
        """Give the bytes of a node, of an empty slot, of one row in a slot, and of all the rest."""
        per_slot, fixed = self.splitter.unit_bytes()
        fixed += sum([array.nbytes for array in self.stream_arrays().values()])
        fixed += self.scan.left.nbytes
        per_slot += row_bytes(self.slot_arrays())
        return row_bytes(self.node_arrays()), per_slot, self.splitter.row_bytes, fixed

    def memory_bytes(self):
        """Give the bytes in use, which leaves out the arrays' spare capacity."""
        _, _, _, fixed = self.unit_bytes()
        pool_used = self.pool_bytes - self.spare_bytes(0, 0)
        effects = self.tree.n_effect_rows * row_bytes(self.effect_arrays())
        return fixed + pool_used + effects

    def reserve(self, Py_ssize_t nodes, Py_ssize_t slots):
        """Enlarge the arrays to hold so many nodes and slots, as far as the limits allow.

        The tree is intact if an allocation fails.
        """
        cdef Py_ssize_t capacity
        if min(nodes, self.max_nodes) > len(self.growth):
            capacity = min(max(nodes, GROWTH_FACTOR * len(self.growth)), self.max_nodes)
            arrays = self.node_arrays()
            self.bind_nodes({name: resized(array, capacity) for name, array in arrays.items()})
        if min(slots, self.max_slots) > len(self.owners):
            capacity = min(max(slots, GROWTH_FACTOR * len(self.owners)), self.max_slots)
            arrays = self.slot_arrays()
            self.bind_slots({name: resized(array, capacity) for name, array in arrays.items()})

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
        """Keep the first `n_nodes` nodes and their models, and forget every count.

        The same rows can then be learnt again. Until `resume`, only `split_level` splits a leaf.
        """
        cdef int32_t node
        for node in range(self.tree.n_nodes):
            self.stop_counting(node)
        self.tree.n_nodes = n_nodes
        self.tree.clock = 0
        self.n_slots = 0
        self.checks_paused = True
        self.reserve(0, (n_nodes + 1) // 2)
        self.forget_effects()
        self.class_totals[:] = 0
        for node in range(n_nodes):
            if not node < self.tree.nodes[node].left < n_nodes:  # a leaf, or its children are gone
                self.tree.counts[node, :] = 0
                self.start_leaf(node, 0, self.tree.history[node].depth)
                self.start_counting(node)

    def resume(self):
        """End the pause that `rewind` began. An overdue leaf gets its verdict, but no split."""
        cdef int32_t node
        cdef Growth* growth
        cdef Split best
        cdef double evidence
        cdef int verdict
        self.checks_paused = False
        for node in range(self.tree.n_nodes):
            growth = &self.growth[node]
            if growth.slot >= 0 and growth.rows >= growth.next_check:
                growth.next_check = self.rule.next_check(growth.rows, self.tree.clock, False)
                if self.find_split(node, ANY_FEATURE, &best, &evidence) != CANNOT_SPLIT:
                    verdict = self.rule.decide(growth, self.tree.clock, False, best.gain, evidence,
                                               node == 0)
                    self.tree.history[node].verdict = HELD_OUT if verdict == SPLIT else verdict

    def split_level(self, double least_evidence, int64_t least_rows, int only_feature):
        """Split each leaf that has enough rows and evidence, and return how many were split.

        Unless `only_feature` is -1, no other feature is tried.
        """
        cdef Py_ssize_t old_nodes = self.tree.n_nodes
        cdef int32_t leaf
        cdef int feature
        cdef Split best
        cdef double evidence
        self.reserve(2 * old_nodes + 1, self.n_slots + old_nodes)
        with nogil:
            for leaf in range(old_nodes):
                if self.growth[leaf].slot >= 0 and self.growth[leaf].rows >= least_rows:
                    feature = self.find_split(leaf, only_feature, &best, &evidence)
                    if feature >= 0 and evidence > least_evidence:
                        self.tree.history[leaf].verdict = SPLIT
                        self.split(leaf, feature, &best, False)
        return (self.tree.n_nodes - old_nodes) // 2

    def prune(self, int32_t node, leaves, arrays, const int32_t[::1] renumbered):
        """Make `node` a leaf, by taking node arrays from which its descendants have been removed.

        `leaves` are the old indices of the leaves below it, and `renumbered` is [old index]: new.
        """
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
        """Hand the slots to the most promising leaves, as VFDT does."""
        cdef int32_t leaf
        arrays = self.tree.arrays()
        leaves = np.flatnonzero(arrays.nodes["left"] == np.arange(self.tree.n_nodes))
        counting = self.growth.base["slot"][leaves] >= 0
        # A leaf keeps what it has counted unless another promises twice as much.
        promise = np.array([self.promise(leaf) for leaf in leaves]) * (1 + counting)
        promise[arrays.history["depth"][leaves] >= self.max_depth] = 0
        n_chosen = self.max_slots
        typical_bytes = TYPICAL_ENTRIES * self.splitter.row_bytes
        if typical_bytes:  # search trees grow with their rows, and must be left room for that
            n_chosen = min(n_chosen, self.n_counting + 1 + self.spare_bytes(0, 0) // typical_bytes)
        chosen = np.zeros(len(leaves), bool)
        chosen[np.argsort(-promise, kind="stable")[:n_chosen]] = True
        self.reserve(0, chosen.sum())
        for leaf in leaves[counting & ~chosen]:
            self.stop_counting(leaf)
        for leaf in leaves[chosen & ~counting]:
            self.start_counting(leaf)

    cdef void update_class_weights(self) noexcept nogil:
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
        """Make a leaf without a slot, from a node whose class counts and model are in place."""
        cdef Node* node = &self.tree.nodes[leaf]
        cdef int k
        node.cuts[0] = node.cuts[1] = INFINITY
        node.feature = node.majority = node.categorical = node.missing_right = 0
        node.left = leaf
        for k in range(self.tree.classes):
            if self.tree.counts[leaf, k] > self.tree.counts[leaf, node.majority]:
                node.majority = k
        node.uses_model = self.tree.linear
        self.tree.history[leaf] = History(since=since, gain=0, depth=depth, verdict=UNCHECKED)
        self.growth[leaf] = Growth(opened=since, rows=0, last_check=0, next_check=0, runner_up=0,
                                   slot=-1, only_label=NO_LABEL, on_trial=False)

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
        self.owners[slot] = leaf
        growth.slot = slot
        growth.only_label = NO_LABEL
        growth.opened = self.tree.clock
        growth.rows = 0
        growth.next_check = self.rule.grace_period
        self.splitter.open(slot)

    cdef void stop_counting(self, int32_t leaf) noexcept nogil:
        """Free the leaf's slot, if it has one."""
        cdef int32_t slot = self.growth[leaf].slot
        if slot >= 0:
            self.owners[slot] = self.growth[leaf].slot = -1
            self.n_counting -= 1
            self.splitter.release(slot)

    cdef void make_room(self, int32_t leaf) noexcept nogil:
        """Free the least promising leaves' slots, until this one can count a row and then split."""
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
        """Estimate the share of the stream that reaches the leaf and is not of its majority.

        That is the most that splitting it could take off the tree's error.
        """
        cdef double errors = 1 - self.tree.counts[leaf, self.tree.nodes[leaf].majority]
        cdef int k
        for k in range(self.tree.classes):
            errors += self.tree.counts[leaf, k]
        return errors / (self.tree.clock + 1 - self.tree.history[leaf].since)

    cdef void flush(self, int32_t leaf, bint eager) noexcept nogil:
        """Bin the leaf's queued rows. If that changes its scaling, rewrite its model to match."""
        if self.splitter.flush(self.growth[leaf].slot, eager):
            self.models.learn_queue()
            self.models.rescale(leaf, &self.splitter.shift[0], &self.splitter.spread[0])

    cdef int find_split(self, int32_t leaf, int only_feature, Split* best,
                        double* evidence) noexcept nogil:
        """Return the feature of the leaf's best split, or NO_FEATURE, or CANNOT_SPLIT.

        It writes the split to `best`, its class counts to `side_counts`, and the result of
        `GrowthRule.evidence` to `evidence`. The leaf keeps a record of the two best gains.
        """
        cdef Column column
        cdef Growth* growth = &self.growth[leaf]
        cdef History* history = &self.tree.history[leaf]
        cdef Split candidate
        cdef double runner_up = 0
        cdef int j, k, n_wanted
        cdef int features = self.tree.features
        cdef int best_feature = NO_FEATURE
        cdef int n_categories = 0  # of the best feature, if it is categorical
        cdef uint64_t key = mix(mix(self.seed, growth.opened), history.depth)
        self.flush(leaf, True)
        if growth.only_label != MIXED or self.tree.n_nodes + 2 > self.max_nodes:
            return CANNOT_SPLIT
        self.update_class_weights()
        best.gain = 0
        n_wanted = self.rule.features_to_try(features, ~key, growth.rows, self.tree.clock)
        for j in range(features):
            if only_feature >= 0:
                if j != only_feature:
                    continue
            # Selection sampling: every set of so many features is equally likely.
            elif <double>uniform(mix(key, j)) * (features - j) >= n_wanted:
                continue
            n_wanted -= 1
            column = self.splitter.column(growth.slot, j, &self.tree.scalings[leaf, 0, 0])
            if self.categorical[j]:
                candidate = self.scan.categorical(&column)
                if self.tree.linear and candidate.gain > 0:  # or an id would win every time
                    candidate.gain *= beyond_chance(&self.scan.best_left[0],
                                                    &self.scan.best_right[0], self.tree.classes,
                                                    column.size)
            else:
                candidate = self.scan.numeric(&column, self.offsets[j], runner_up)
            if candidate.gain > best.gain + (gain_tolerance() if best_feature >= 0 else 0):
                runner_up = best.gain
                best[0] = candidate
                best_feature = j
                n_categories = column.size if self.categorical[j] else 0
                for k in range(self.tree.classes):
                    self.side_counts[0, k] = self.scan.best_left[k]
                    self.side_counts[1, k] = self.scan.best_right[k]
            else:
                runner_up = max(runner_up, candidate.gain)
        history.gain = best.gain
        growth.runner_up = runner_up
        growth.last_check = growth.rows
        evidence[0] = self.rule.evidence(self.side_counts, n_categories)
        return best_feature

    cdef void check(self, int32_t leaf, bint is_last_check) noexcept nogil:
        """Schedule the leaf's next check, and split it now if the rule says so."""
        cdef Growth* growth = &self.growth[leaf]
        cdef History* history = &self.tree.history[leaf]
        cdef Split best
        cdef double evidence
        cdef int feature
        cdef bint on_trial
        cdef bint is_root = history.depth == 0
        growth.next_check = self.rule.next_check(growth.rows, self.tree.clock, is_last_check)
        feature = self.find_split(leaf, ANY_FEATURE, &best, &evidence)
        if feature == CANNOT_SPLIT:
            return
        history.verdict = self.rule.decide(growth, self.tree.clock, is_last_check, best.gain,
                                           evidence, is_root)
        if history.verdict == SPLIT:
            on_trial = (self.rule.limits_trials and is_root
                        and evidence <= self.rule.strong_evidence)
            self.split(leaf, feature, &best, on_trial)

    cdef void split(self, int32_t leaf, int feature, const Split* split,
                    bint on_trial) noexcept nogil:
        """Give the leaf two children, which inherit its model and start from `side_counts`."""
        cdef Node* node = &self.tree.nodes[leaf]
        cdef int side, k
        cdef int32_t child
        cdef double rows[2]  # on each side
        self.models.learn_queue()
        node.cuts[0] = split.cut
        node.cuts[1] = split.noisy_cut
        node.feature = feature
        node.left = self.tree.n_nodes
        node.categorical = self.categorical[feature]
        node.missing_right = split.missing_right
        if node.categorical:
            for k in range(BINS):
                self.tree.members[leaf, k] = split.members[k]
        self.stop_counting(leaf)
        self.tree.n_nodes += 2
        for side in range(2):
            rows[side] = 0
            for k in range(self.tree.classes):
                rows[side] += self.side_counts[side, k]
        for side in range(2):
            child = node.left + side
            for k in range(self.tree.classes):
                self.tree.counts[child, k] = self.side_counts[side, k]
            self.models.inherit(child, leaf, rows[side] / (rows[0] + rows[1]))
            self.start_leaf(child, self.growth[leaf].opened, self.tree.history[leaf].depth + 1)
            self.growth[child].on_trial = on_trial
        # There may be only one slot to give, so the more promising child comes first.
        side = self.promise(node.left + 1) > self.promise(node.left)
        self.start_counting(node.left + side)
        self.start_counting(node.left + 1 - side)
