"""Score rows a tile at a time: ask the trees and the mixtures, and blend their answers."""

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

cdef enum ScoringJob:
    LEAVES
    CLASSES
    PROBABILITIES

cdef float ROUNDING = 1e-5  # by which a lead must exceed the votes that are yet to come


cdef struct Work:
    int pitch
    Walk* walks  # [tree]
    float* leaf_scratch
    float* totals  # [class][pitch], as are the next two
    float* answer  # of one member
    float* part  # of that answer
    uint8_t* has_gap  # [row]
    int32_t* picked  # the rows that the member in hand is asked about, unless that is all
    int count  # of those
    Block block
    bint is_whole  # whether the block holds every row of the tile
    Reading readings[2]
    bint has_read[2]  # the block in hand
    float* noise  # [row][width]
    double* originals  # [row][feature]
    float* by_feature


@cython.final
cdef class SoftVoter:
    """For either original or noisy rows. It follows trees as they grow, and threads may share it.

    Infinity raises OverflowError.
    """

    cdef Scratch memory
    cdef tuple held  # what the pointers below keep alive
    cdef PyObject** trees
    cdef PyObject* mixtures[2]  # NULL for one that has no part
    cdef Projection projection
    cdef object bounds
    cdef int n_trees, features, n_classes
    cdef bint noisy
    cdef bint restores  # whether trees are asked about a row's expected original
    cdef float weights[2][3]  # [complete, with gaps][member]
    cdef float shares[2]  # of the mixtures, in that original
    cdef float power
    cdef const int32_t[::1] needed  # the features whose gaps count, if the weights differ
    cdef float* floor  # [class]: the base rate's part in the blend
    cdef float* log_priors  # [class], with the class weights
    cdef float* plain_log_priors
    cdef Tiles watched  # from `watch`, or None
    cdef Work watched_work

    def __init__(self, trees, bounds, bint noisy, priors=None, blend=None):
        cdef TreePredictor first = trees[0]
        cdef int t
        self.memory, self.held, self.n_trees = Scratch(), tuple(trees), len(trees)
        self.features, self.n_classes = first.features, first.classes
        self.trees = <PyObject**>self.memory.take(2 * self.n_trees)
        for t in range(self.n_trees):
            self.trees[t] = <PyObject*>self.held[t]
        self.bounds, self.noisy, self.power = None if noisy else bounds, noisy, 1
        self.weights[0][TREES] = self.weights[1][TREES] = 1
        self.floor, self.needed = self.memory.take(3 * self.n_classes), None
        if priors is not None:
            self.seat_mixtures(priors, blend)

    cdef seat_mixtures(self, priors, blend):
        cdef const double[:, :, ::1] weights = blend.weights
        cdef const double[::1] rows = blend.class_priors, factors = blend.class_factors
        cdef double total = 0, doubt = blend.doubt[0]
        cdef bint differ = False
        cdef int k, m, kind
        self.projection, self.power = priors.layout.projection, blend.sharpness[<int>self.noisy]
        self.log_priors = self.floor + self.n_classes
        self.plain_log_priors = self.log_priors + self.n_classes
        for k in range(self.n_classes):
            total += rows[k] * factors[k]
        for k in range(self.n_classes):
            self.floor[k] = doubt * rows[k] * factors[k] / total
            self.log_priors[k] = log(max(rows[k] * factors[k], 1e-300))
            self.plain_log_priors[k] = log(max(rows[k], 1e-300))
        for m, member in enumerate((self, priors.gaussian, priors.histogram)):
            for kind in range(2):
                self.weights[kind][m] = (1 - doubt) * weights[self.noisy, kind, m] * bool(member)
            differ |= self.weights[0][m] != self.weights[1][m]
            if m == TREES:
                self.restores = self.noisy and (self.weights[0][m] or self.weights[1][m])
            elif member:
                self.shares[m - 1] = priors.shares[m - 1] * self.restores
                if self.weights[0][m] or self.weights[1][m] or self.shares[m - 1]:
                    self.held += (member.on_reports if self.noisy else member.on_originals,)
                    self.mixtures[m - 1] = <PyObject*>self.held[len(self.held) - 1]
        self.needed = priors.modelled if differ else None

    def watch(self, X):
        """Get ready to score this array again and again, as it changes, on one thread at a time."""
        self.watched = Tiles(X, self.bounds)
        self.prepare(self.memory, min(self.watched.count, self.watched.tile_rows),
                     &self.watched_work)

    def classes(self, X, int32_t[::1] out):
        """Write each row's likeliest class."""
        self.score(X, CLASSES, out.shape[0], &out[0] if out.shape[0] else NULL)

    def probabilities(self, X, double[:, ::1] out):
        if out.shape[1] != self.n_classes:
            raise ValueError("the output does not fit the classes")
        self.score(X, PROBABILITIES, out.shape[0], &out[0, 0] if out.shape[0] else NULL)

    def leaves(self, X, int32_t[:, ::1] out):
        """Write each row's leaf in each tree."""
        if out.shape[1] != self.n_trees:
            raise ValueError("the output does not fit the trees")
        self.score(X, LEAVES, out.shape[0], &out[0, 0] if out.shape[0] else NULL)

    cdef int score(self, X, ScoringJob job, Py_ssize_t n, void* out) except -1:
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
                self.score_tile(&tile, not non_finite, job, &work, start, out)
                start += tile.count
            for t in range(self.n_trees):
                free(work.walks[t].table)
        if non_finite & HAS_INFINITY:
            raise OverflowError("a row holds infinity")
        return 0

    cdef int prepare(self, Scratch memory, Py_ssize_t rows, Work* work) except -1:
        cdef Py_ssize_t m, pitch = widened(max(rows, 1)), size = self.n_classes * pitch
        work.pitch, work.totals = pitch, memory.take(3 * size + 2 * pitch + 1)
        work.answer, work.part = work.totals + size, work.totals + 2 * size
        work.has_gap = <uint8_t*>(work.part + size)
        work.picked = <int32_t*>(work.part + size + pitch)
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

    cdef void score_tile(self, const Tile* tile, bint complete, ScoringJob job, Work* work,
                         Py_ssize_t start, void* out) noexcept nogil:
        cdef int32_t found[TILE]
        cdef float leads[TILE]
        cdef Py_ssize_t i, t
        if job == LEAVES:
            for t in range(self.n_trees):
                find_leaves(&work.walks[t], tile, complete, found)
                for i in range(tile.count):
                    (<int32_t*>out)[(start + i) * self.n_trees + t] = found[i]
        elif job == PROBABILITIES:
            self.vote(tile, complete, False, work)
            if self.power != 1:
                kernels().to_power(work.totals, self.power, self.n_classes, tile.count, work.pitch)
            kernels().write_shares(work.totals, self.n_classes, tile.count, work.pitch,
                                   <double*>out + start * self.n_classes)
        elif self.is_one_tree():
            find_leaves(&work.walks[0], tile, complete, found)
            leaf_classes(<TreePredictor>self.trees[0], tile, found, work.leaf_scratch, work.totals,
                         work.pitch, <int32_t*>out + start)
        else:
            self.vote(tile, complete, True, work)
            kernels().find_leaders(work.totals, self.n_classes, tile.count, work.pitch, found,
                                   leads)
            for i in range(tile.count):
                (<int32_t*>out)[start + i] = found[i]

    cdef inline bint is_one_tree(self) noexcept nogil:
        return (self.n_trees == 1 and not self.restores
                and self.weights[0][TREES] == 1 == self.weights[1][TREES])

    cdef void vote(self, const Tile* tile, bint complete, bint may_skip, Work* work) noexcept nogil:
        """Fill `totals`. With `may_skip`, a row's vote ends once its leader cannot be caught."""
        cdef bint any_gap = not complete and self.needed is not None and self.mark_gaps(tile, work)
        cdef Py_ssize_t i, k, turn, member, pitch = work.pitch
        cdef float left[2]
        cdef float weight
        work.is_whole = False
        for k in range(2):
            left[k] = self.weights[k][0] + self.weights[k][1] + self.weights[k][2]
        for k in range(self.n_classes):
            weight = self.floor[k]
            for i in range(pitch):
                work.totals[k * pitch + i] = weight
        for turn in range(3):
            member = (turn + self.restores) % 3  # restoring is dear, so then the trees come last
            weight = self.weights[0][member]
            if not (weight or any_gap and self.weights[1][member]):
                continue
            self.pick_rows(member, tile.count, any_gap, left if may_skip else NULL, work)
            left[0] -= weight
            left[1] -= self.weights[1][member]
            if not work.count:
                continue
            self.ask(member, tile, complete, work)
            if work.count == tile.count and not any_gap:
                for i in range(self.n_classes * pitch):
                    work.totals[i] += weight * work.answer[i]
                continue
            for i in range(work.count):
                weight = self.weights[any_gap and work.has_gap[work.picked[i]]][member]
                for k in range(self.n_classes):
                    work.totals[k * pitch + work.picked[i]] += weight * work.answer[k * pitch + i]

    cdef bint mark_gaps(self, const Tile* tile, Work* work) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef const char* row
        cdef bint any_gap = False
        for i in range(tile.count):
            row, j = tile.data + i * tile.stride, 0
            while j < self.needed.shape[0] and not isnan(
                    (<const float*>row)[self.needed[j]] if tile.single
                    else (<const double*>row)[self.needed[j]]):
                j += 1
            work.has_gap[i] = j < self.needed.shape[0]
            any_gap |= work.has_gap[i]
        return any_gap

    cdef void pick_rows(self, int member, int n, bint any_gap, const float* left,
                        Work* work) noexcept nogil:
        """List the rows on which a member has a say, given the weight that is `left` to vote."""
        cdef int32_t leaders[TILE]
        cdef float leads[TILE]
        cdef int i, kind, count = 0
        cdef bint may_end = left != NULL and (left[0] < 0.5 or any_gap and left[1] < 0.5)
        if member == TREES and not self.restores or not (may_end or any_gap):
            for i in range(n if any_gap else 0):
                work.picked[i] = i
            work.count = n
            return
        if may_end:
            kernels().find_leaders(work.totals, self.n_classes, n, work.pitch, leaders, leads)
        for i in range(n):
            kind, work.picked[count] = any_gap and work.has_gap[i], i
            count += (self.weights[kind][member] > 0) & (
                not may_end or leads[i] <= left[kind] + ROUNDING)
        work.count = count

    cdef void ask(self, int member, const Tile* tile, bint complete, Work* work) noexcept nogil:
        """Write a member's `answer` for the rows that are picked."""
        cdef const int32_t* picked = NULL if work.count == tile.count else work.picked
        cdef Py_ssize_t m, width
        cdef Tile restored
        if member == TREES and not self.restores:
            self.ask_trees(tile, complete, work)
            return
        if (self.mixtures[0] != NULL or self.mixtures[1] != NULL) and (picked or not work.is_whole):
            work.block.count, work.is_whole = work.count, picked == NULL
            work.has_read[0] = work.has_read[1] = False
            self.projection.read(tile, picked, work.count, work.block.values, work.block.categories)
            transpose(&work.block)
        if member != TREES:
            self.ask_mixture(member - 1, self.log_priors, work)
            return
        width = self.projection.width
        memset(work.noise, 0, work.count * width * sizeof(float))
        for m in range(2):
            if self.shares[m]:
                self.ask_mixture(m, self.plain_log_priors, work)
                (<Evaluator>self.mixtures[m]).add_expected_noise(
                    &work.block, &work.readings[m], work.answer, self.shares[m], work.noise)
        self.projection.subtract(tile, picked, work.count, work.noise, width, work.by_feature,
                                 work.originals, False)
        restored = Tile(<const char*>work.originals, 8 * self.features, work.count, False)
        self.ask_trees(&restored, complete, work)

    cdef void ask_mixture(self, int m, const float* log_priors, Work* work) noexcept nogil:
        if not work.has_read[m]:
            (<Evaluator>self.mixtures[m]).read(&work.block, &work.readings[m])
            work.has_read[m] = True
        (<Evaluator>self.mixtures[m]).class_shares(&work.block, &work.readings[m], log_priors,
                                                   work.answer)

    cdef void ask_trees(self, const Tile* tile, bint complete, Work* work) noexcept nogil:
        cdef int32_t leaves[TILE]
        cdef Py_ssize_t i, t, size = self.n_classes * <Py_ssize_t>work.pitch
        cdef float share = 1.0 / self.n_trees
        for t in range(self.n_trees):
            find_leaves(&work.walks[t], tile, complete, leaves)
            leaf_shares(<TreePredictor>self.trees[t], tile, leaves, work.leaf_scratch,
                        work.part if t else work.answer, work.pitch)
            for i in range(size if t else 0):
                work.answer[i] += work.part[i]
        for i in range(size if self.n_trees > 1 else 0):
            work.answer[i] *= share
