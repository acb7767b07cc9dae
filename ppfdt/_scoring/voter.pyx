"""The soft vote of the trees and the two mixtures, a tile of rows at a time.

For each row, with the weights and the doubt of `Blend`:

    totals = doubt * base rate + (1 - doubt) * sum(weight * a member's probabilities)

The trees are one member, whose answer is their mean. If there are priors, the trees are asked about
a noisy row's expected original, which the mixtures work out.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport isnan, log
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from ppfdt._kernels.rows cimport TILE, Tile, Tiles
from ppfdt._kernels.scratch cimport Scratch
from ppfdt._kernels.simd cimport HAS_INFINITY, kernels, widened
from ppfdt._priors.evaluator cimport Block, Evaluator, Reading, new_block, transpose
from ppfdt._priors.projection cimport Projection
from ppfdt._scoring.leaves cimport find_leaves, leaf_classes, leaf_shares, scratch_size
from ppfdt._tree.nodes cimport Walk, tabulate
from ppfdt._tree.predictor cimport TreePredictor

cdef enum:
    TREES = 0  # the first member. The two mixtures follow

cdef enum Output:  # what a call writes
    LEAVES  # int32 [row][tree]
    CLASSES  # int32 [row]
    PROBABILITIES  # float64 [row][class]

cdef float LEAD_MARGIN = 1e-5  # by which a lead must exceed the votes that are yet to come


cdef struct Work:
    # One call's working memory, for one tile at a time.
    int pitch  # a tile's rows, padded to WIDEST
    Walk* walks  # [tree]
    float* leaf_scratch  # for the functions of `leaves`
    float* totals  # [class][pitch]: the votes so far
    float* answer  # [class][pitch]: one member's probabilities, for the selected rows
    float* tree_answer  # [class][pitch]: one tree's
    uint8_t* has_missing  # [row]: whether a modelled feature is missing
    int32_t* selected  # the rows that the member in hand is asked about, unless that is all
    int count  # of those
    Block block  # the selected rows, in the mixtures' units
    bint block_is_whole  # whether the block holds every row of the tile
    Reading readings[2]  # [mixture]: what it has worked out about the block
    bint has_read[2]  # [mixture]: whether that is for the block in hand
    float* noise  # [row][width]: the expected noise
    double* originals  # [row][feature]: the rows less that noise
    float* by_feature  # [feature]: scratch for `Projection.subtract`


@cython.final
cdef class SoftVoter:
    """A scorer for either original or noisy rows. It follows its trees as they grow.

    Threads may share it. Infinity raises OverflowError.
    """

    cdef Scratch memory  # of the arrays below
    cdef tuple references  # what the pointers below keep alive
    cdef PyObject** trees  # [tree]: each a TreePredictor
    cdef PyObject* mixtures[2]  # the Gaussian and histogram Evaluators; NULL if one has no part
    cdef Projection projection  # from rows to the mixtures' units
    cdef object bounds  # that rows are clipped to, or None
    cdef int n_trees, features, n_classes  # how many there are of each
    cdef bint noisy  # whether the rows are noisy
    cdef bint restores  # whether trees are asked about a row's expected original
    cdef float weights[2][3]  # [complete, with missing values][member], times 1 - doubt
    cdef float shares[2]  # of the mixtures, in that expected original
    cdef float power  # to which the totals are raised
    # The features whose absence makes a row incomplete, or None if that changes no weight.
    cdef const int32_t[::1] modelled
    cdef float* base_votes  # [class]: the base rate's part in the blend
    cdef float* log_priors  # [class], with the class weights
    cdef float* plain_log_priors  # [class], without them
    cdef Tiles watched  # from `watch`, or None
    cdef Work watched_work  # prepared once, for those rows

    def __init__(self, trees, bounds, bint noisy, priors=None, blend=None):
        cdef TreePredictor first = trees[0]
        cdef int t
        self.memory = Scratch()
        self.references = tuple(trees)
        self.n_trees = len(trees)
        self.features = first.features
        self.n_classes = first.classes
        self.trees = <PyObject**>self.memory.take(2 * self.n_trees)  # two words each
        for t in range(self.n_trees):
            self.trees[t] = <PyObject*>self.references[t]
        self.bounds = None if noisy else bounds
        self.noisy = noisy
        self.power = 1
        self.weights[0][TREES] = self.weights[1][TREES] = 1
        self.base_votes = self.memory.take(3 * self.n_classes)
        self.modelled = None
        if priors is not None:
            self.set_blend(priors, blend)

    cdef set_blend(self, priors, blend):
        """Take the members' weights from the blend, and the mixtures from the priors."""
        cdef const double[:, :, ::1] weights = blend.weights
        cdef const double[::1] class_priors = blend.class_priors
        cdef const double[::1] factors = blend.class_factors
        cdef double total = 0
        cdef double doubt = blend.doubt[0]
        cdef bint weights_differ = False
        cdef int k, m, incomplete
        self.projection = priors.layout.projection
        self.power = blend.sharpness[<int>self.noisy]
        self.log_priors = self.base_votes + self.n_classes
        self.plain_log_priors = self.log_priors + self.n_classes
        for k in range(self.n_classes):
            total += class_priors[k] * factors[k]
        for k in range(self.n_classes):
            self.base_votes[k] = doubt * class_priors[k] * factors[k] / total
            self.log_priors[k] = log(max(class_priors[k] * factors[k], 1e-300))
            self.plain_log_priors[k] = log(max(class_priors[k], 1e-300))
        # `self` stands for the trees, which are always there.
        for m, member in enumerate((self, priors.gaussian, priors.histogram)):
            for incomplete in range(2):
                self.weights[incomplete][m] = (
                    (1 - doubt) * weights[self.noisy, incomplete, m] * bool(member))
            weights_differ |= self.weights[0][m] != self.weights[1][m]
            if m == TREES:
                self.restores = self.noisy and (self.weights[0][m] or self.weights[1][m])
            elif member:
                self.shares[m - 1] = priors.shares[m - 1] * self.restores
                if self.weights[0][m] or self.weights[1][m] or self.shares[m - 1]:
                    self.references += (member.on_reports if self.noisy else member.on_originals,)
                    self.mixtures[m - 1] = <PyObject*>self.references[len(self.references) - 1]
        self.modelled = priors.modelled if weights_differ else None

    def watch(self, X):
        """Get ready to score this array again and again, as it changes, on one thread at a time."""
        self.watched = Tiles(X, self.bounds)
        self.prepare(self.memory, min(self.watched.count, self.watched.tile_rows),
                     &self.watched_work)

    def classes(self, X, int32_t[::1] out):
        """Write each row's likeliest class."""
        self.score(X, CLASSES, out.shape[0], &out[0] if out.shape[0] else NULL)

    def probabilities(self, X, double[:, ::1] out):
        """Write each row's probabilities."""
        if out.shape[1] != self.n_classes:
            raise ValueError("the output does not fit the classes")
        self.score(X, PROBABILITIES, out.shape[0], &out[0, 0] if out.shape[0] else NULL)

    def leaves(self, X, int32_t[:, ::1] out):
        """Write each row's leaf in each tree."""
        if out.shape[1] != self.n_trees:
            raise ValueError("the output does not fit the trees")
        self.score(X, LEAVES, out.shape[0], &out[0, 0] if out.shape[0] else NULL)

    cdef int score(self, X, Output output, Py_ssize_t n, void* out) except -1:
        """Write the output for all n rows of X, tile by tile."""
        cdef Tiles rows = self.watched
        cdef Scratch memory
        cdef Py_ssize_t start = 0
        cdef int t, non_finite = 0
        cdef Tile tile
        cdef Work work = self.watched_work
        if rows is None or X is not rows.array:
            rows = Tiles(X, self.bounds)
            memory = Scratch()
            self.prepare(memory, min(rows.count, rows.tile_rows), &work)
        if rows.width != self.features or rows.count != n:
            raise ValueError("the rows do not fit the tree")
        with nogil:
            for t in range(self.n_trees):
                work.walks[t] = (<TreePredictor>self.trees[t]).walk(
                    self.noisy and not self.restores)
                tabulate(&work.walks[t], (<TreePredictor>self.trees[t]).n_nodes, n,
                         rows.single_tiles() and not self.restores)
            while start < n:
                tile = rows.tile(start)
                non_finite = rows.non_finite(&tile)
                if non_finite & HAS_INFINITY:
                    break
                self.score_tile(&tile, not non_finite, output, &work, start, out)
                start += tile.count
            for t in range(self.n_trees):
                free(work.walks[t].table)
        if non_finite & HAS_INFINITY:
            raise OverflowError("a row holds infinity")
        return 0

    cdef int prepare(self, Scratch memory, Py_ssize_t rows, Work* work) except -1:
        """Allocate the work for tiles of so many rows. `memory` counts in words of four bytes."""
        cdef Py_ssize_t m
        cdef Py_ssize_t pitch = widened(max(rows, 1))
        cdef Py_ssize_t size = self.n_classes * pitch
        work.pitch = pitch
        work.totals = memory.take(3 * size + 2 * pitch + 1)
        work.answer = work.totals + size
        work.tree_answer = work.totals + 2 * size
        work.has_missing = <uint8_t*>(work.tree_answer + size)
        work.selected = <int32_t*>(work.tree_answer + size + pitch)
        work.walks = <Walk*>memory.take(self.n_trees * sizeof(Walk) // 4)
        work.leaf_scratch = memory.take(scratch_size(<TreePredictor>self.trees[0]))
        if self.mixtures[0] != NULL or self.mixtures[1] != NULL:
            work.block = new_block(memory, self.projection, rows)
        for m in range(2):
            if self.mixtures[m] != NULL:
                work.readings[m] = (<Evaluator>self.mixtures[m]).new_reading(memory, pitch)
        if self.restores:
            work.noise = memory.take(rows * self.projection.width + self.features)
            work.by_feature = work.noise + rows * self.projection.width
            work.originals = <double*>memory.take(2 * rows * self.features)
        return 0

    cdef void score_tile(self, const Tile* tile, bint complete, Output output, Work* work,
                         Py_ssize_t start, void* out) noexcept nogil:
        cdef int32_t indices[TILE]  # [row]: a leaf or a class
        cdef float leads[TILE]
        cdef Py_ssize_t i, t
        if output == LEAVES:
            for t in range(self.n_trees):
                find_leaves(&work.walks[t], tile, complete, indices)
                for i in range(tile.count):
                    (<int32_t*>out)[(start + i) * self.n_trees + t] = indices[i]
        elif output == PROBABILITIES:
            self.vote(tile, complete, False, work)
            if self.power != 1:
                kernels().to_power(work.totals, self.power, self.n_classes, tile.count, work.pitch)
            kernels().write_shares(work.totals, self.n_classes, tile.count, work.pitch,
                                   <double*>out + start * self.n_classes)
        elif self.is_one_tree():
            find_leaves(&work.walks[0], tile, complete, indices)
            leaf_classes(<TreePredictor>self.trees[0], tile, indices, work.leaf_scratch,
                         work.totals, work.pitch, <int32_t*>out + start)
        else:
            self.vote(tile, complete, True, work)
            kernels().find_leaders(work.totals, self.n_classes, tile.count, work.pitch, indices,
                                   leads)
            for i in range(tile.count):
                (<int32_t*>out)[start + i] = indices[i]

    cdef inline bint is_one_tree(self) noexcept nogil:
        """Tell whether one tree decides alone, so that its classes need no probabilities."""
        return (self.n_trees == 1 and not self.restores
                and self.weights[0][TREES] == 1 == self.weights[1][TREES])

    cdef void vote(self, const Tile* tile, bint complete, bint may_skip, Work* work) noexcept nogil:
        """Fill `totals`. With `may_skip`, a row's vote ends once its leader cannot be caught."""
        cdef bint any_missing = (not complete and self.modelled is not None
                                 and self.mark_missing(tile, work))
        cdef Py_ssize_t i, k, row, turn, member
        cdef Py_ssize_t pitch = work.pitch
        cdef float remaining[2]  # [complete, with missing values]: the weight that is yet to vote
        cdef float weight
        work.block_is_whole = False
        for k in range(2):
            remaining[k] = self.weights[k][0] + self.weights[k][1] + self.weights[k][2]
        for k in range(self.n_classes):
            weight = self.base_votes[k]
            for i in range(pitch):
                work.totals[k * pitch + i] = weight
        for turn in range(3):
            # Restoring is costly, so then the trees come last, when many rows are already decided.
            member = (turn + self.restores) % 3
            weight = self.weights[0][member]
            if not (weight or any_missing and self.weights[1][member]):
                continue
            self.select_rows(member, tile.count, any_missing, remaining if may_skip else NULL, work)
            remaining[0] -= weight
            remaining[1] -= self.weights[1][member]
            if not work.count:  # no row needs this member
                continue
            self.ask(member, tile, complete, work)
            if work.count == tile.count and not any_missing:
                for i in range(self.n_classes * pitch):
                    work.totals[i] += weight * work.answer[i]
                continue
            for i in range(work.count):
                row = work.selected[i]
                weight = self.weights[any_missing and work.has_missing[row]][member]
                for k in range(self.n_classes):
                    work.totals[k * pitch + row] += weight * work.answer[k * pitch + i]

    cdef bint mark_missing(self, const Tile* tile, Work* work) noexcept nogil:
        """Fill `has_missing`, and tell whether any row is marked."""
        cdef Py_ssize_t i, j
        cdef const char* row
        cdef bint any_missing = False
        for i in range(tile.count):
            row = tile.data + i * tile.stride
            j = 0
            while j < self.modelled.shape[0] and not isnan(
                    (<const float*>row)[self.modelled[j]] if tile.single
                    else (<const double*>row)[self.modelled[j]]):
                j += 1
            work.has_missing[i] = j < self.modelled.shape[0]
            any_missing |= work.has_missing[i]
        return any_missing

    cdef void select_rows(self, int member, int n, bint any_missing, const float* remaining,
                          Work* work) noexcept nogil:
        """Select the rows for which a member has a weight.

        Unless `remaining` is NULL, skip those whose leader is ahead by more than that weight.
        """
        cdef int32_t leaders[TILE]
        cdef float leads[TILE]
        cdef int i, incomplete, count = 0
        # A lead is at most the weight that has voted, so it settles nothing until half has.
        cdef bint may_end = remaining != NULL and (
            remaining[0] < 0.5 or any_missing and remaining[1] < 0.5)
        if (member == TREES and not self.restores) or not (may_end or any_missing):
            if any_missing:
                for i in range(n):
                    work.selected[i] = i
            work.count = n
            return
        if may_end:
            kernels().find_leaders(work.totals, self.n_classes, n, work.pitch, leaders, leads)
        for i in range(n):
            incomplete = any_missing and work.has_missing[i]
            # The row is written in any case, and kept by counting it, so that there is no branch.
            work.selected[count] = i
            count += (self.weights[incomplete][member] > 0) & (
                not may_end or leads[i] <= remaining[incomplete] + LEAD_MARGIN)
        work.count = count

    cdef void ask(self, int member, const Tile* tile, bint complete, Work* work) noexcept nogil:
        """Write a member's `answer` for the selected rows."""
        cdef const int32_t* selected = NULL if work.count == tile.count else work.selected
        cdef Py_ssize_t m, width
        cdef bint has_mixture = self.mixtures[0] != NULL or self.mixtures[1] != NULL
        cdef Tile restored
        if member == TREES and not self.restores:
            self.ask_trees(tile, complete, work)
            return
        if has_mixture and (selected or not work.block_is_whole):
            work.block.count = work.count
            work.block_is_whole = selected == NULL
            work.has_read[0] = work.has_read[1] = False
            self.projection.read(tile, selected, work.count, work.block.values,
                                 work.block.categories)
            transpose(&work.block)
        if member != TREES:
            self.ask_mixture(member - 1, self.log_priors, work)
            return
        # The trees are asked about each row less its expected noise.
        width = self.projection.width
        memset(work.noise, 0, work.count * width * sizeof(float))
        for m in range(2):
            if self.shares[m]:
                self.ask_mixture(m, self.plain_log_priors, work)
                (<Evaluator>self.mixtures[m]).add_expected_noise(
                    &work.block, &work.readings[m], work.answer, self.shares[m], work.noise)
        self.projection.subtract(tile, selected, work.count, work.noise, width, work.by_feature,
                                 work.originals, False)
        restored = Tile(<const char*>work.originals, 8 * self.features, work.count, False)
        self.ask_trees(&restored, complete, work)

    cdef void ask_mixture(self, int m, const float* log_priors, Work* work) noexcept nogil:
        """Write mixture m's posterior of the classes to `answer`."""
        if not work.has_read[m]:
            (<Evaluator>self.mixtures[m]).read(&work.block, &work.readings[m])
            work.has_read[m] = True
        (<Evaluator>self.mixtures[m]).class_shares(&work.block, &work.readings[m], log_priors,
                                                   work.answer)

    cdef void ask_trees(self, const Tile* tile, bint complete, Work* work) noexcept nogil:
        """Write the mean of the trees' probabilities to `answer`."""
        cdef int32_t leaves[TILE]
        cdef Py_ssize_t i, t
        cdef Py_ssize_t size = self.n_classes * <Py_ssize_t>work.pitch
        cdef float share = 1.0 / self.n_trees
        for t in range(self.n_trees):
            find_leaves(&work.walks[t], tile, complete, leaves)
            leaf_shares(<TreePredictor>self.trees[t], tile, leaves, work.leaf_scratch,
                        work.tree_answer if t else work.answer, work.pitch)
            if t > 0:
                for i in range(size):
                    work.answer[i] += work.tree_answer[i]
        if self.n_trees > 1:
            for i in range(size):
                work.answer[i] *= share
