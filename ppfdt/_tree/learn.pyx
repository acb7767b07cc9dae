"""Stream a batch of rows through a grower: route each, count it, and let its leaf decide."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from ppfdt._core cimport Grower
from ppfdt._kernels.random cimport mix, uniform
from ppfdt._kernels.rows cimport TILE, Tile, Tiles, prefetch
from ppfdt._kernels.simd cimport QueuedRow
from ppfdt._tree.drift cimport WATCHED, locate, observe
from ppfdt._tree.growth cimport MIXED, NO_LABEL, Growth
from ppfdt._tree.leaf cimport add_lesson
from ppfdt._tree.nodes cimport Node, Walk, descend, route, step, tabulate
from ppfdt._tree.predictor cimport first_largest
from ppfdt._tree.splitter cimport NO_MEMORY, QUEUE_FULL, Counted

from ppfdt._kernels.signals import HeldSignals

include "tuning.pxi"

cdef int AHEAD = 6  # rows, whose leaves are fetched before they are needed

cdef enum Status:
    CARRY_ON
    PAUSE  # for work that needs the GIL
    FAILED  # for want of memory


cdef struct Progress:
    const int32_t* labels
    const float* weights  # the rows that each one counts as, or NULL for 1
    Py_ssize_t done


cdef inline int model_guess(Grower grower, int32_t leaf, const floating* row) noexcept nogil:
    """No lesson may be waiting."""
    cdef bint single = grower.models.single
    grower.models.single = floating is float
    grower.models.lessons[0] = QueuedRow(<const char*>row, leaf, 0, 0, 0, 0)
    grower.models.find_logits(&grower.tree.weights[0, 0, 0], 1)
    grower.models.single = single
    return first_largest(&grower.models.outputs[0, 0], grower.tree.classes)


cdef void watch(Grower grower, const floating* row, int label) noexcept nogil:
    """Test the tree on a noisy row that it has not learnt, and tell the detectors on its path."""
    cdef Walk walk = grower.tree.walk(True)
    cdef int32_t at = 0, below
    cdef int place = 1, guess
    cdef int64_t onset
    while 2 * place < WATCHED and walk.nodes[at].left != at:
        below = step(&walk, at, row)
        place, at = 2 * place + (below - walk.nodes[at].left), below
    at = descend(&walk, at, row)
    guess = model_guess(grower, at, row) if grower.tree.linear else walk.nodes[at].majority
    while place:
        onset = observe(&grower.windows[place], guess != label, grower.tree.clock)
        if onset >= 0:
            grower.alarm_place, grower.alarm_onset = locate(&grower.windows[0], place, onset), onset
        place //= 2


cdef inline void update_answer(Grower grower, int32_t leaf, const floating* row, int label,
                               float weight) noexcept nogil:
    """Give a row, at its whole weight, to the leaf's model and to its class counts."""
    cdef Node* node = &grower.tree.nodes[leaf]
    cdef double* counts = &grower.tree.counts[leaf, 0]
    if grower.tree.linear:
        add_lesson(grower.models, <const char*>row, leaf, label, weight)
        node.uses_model = True  # a leaf from an older file may have answered by its counts
    grower.class_totals[label] += weight
    counts[label] += weight
    if (counts[label] > counts[node.majority]
            or counts[label] == counts[node.majority] and label < node.majority):
        node.majority = label


cdef inline Status learn_row(Grower grower, int32_t leaf, const floating* row,
                             int label, float weight, int times) noexcept nogil:
    """Count a row so many times in the splitter, update the leaf's answer, and check the leaf."""
    cdef Growth* growth = &grower.growth[leaf]
    cdef Counted counted
    cdef int _time
    for _time in range(times):
        if grower.splitter.row_bytes:
            grower.make_room(leaf)
        if growth.slot < 0:
            break
        counted = grower.splitter.count(growth.slot, row, floating is float,
                                        &grower.tree.scalings[leaf, 0, 0], label)
        if counted == NO_MEMORY:
            return FAILED
        if growth.only_label != MIXED and growth.only_label != label:
            growth.only_label = label if growth.only_label == NO_LABEL else MIXED
        growth.rows += 1
        if counted == QUEUE_FULL:
            grower.flush(leaf, is_due(grower, growth))
        if growth.rows & 0x3FFFFFFF == 0:
            grower.splitter.halve(growth.slot)
    update_answer(grower, leaf, row, label, weight)
    if times and growth.slot >= 0 and is_due(grower, growth):
        grower.check(leaf, False)
    return CARRY_ON


cdef inline bint is_due(Grower grower, const Growth* growth) noexcept nogil:
    return growth.rows >= growth.next_check and not grower.waiting


cdef inline int times_counted(Grower grower, float weight) noexcept nogil:
    """The splitter's counts are whole, so a weight is rounded up or down by chance."""
    if weight == 1:
        return 1
    return <int>(min(weight, MOST_COUNTS) + <double>uniform(mix(grower.seed, ~grower.tree.clock)))


cdef inline bint has_room(Grower grower) noexcept nogil:
    """Tell whether the arrays could take one more split."""
    return (min(grower.tree.n_nodes + 2, grower.max_nodes) <= grower.growth.shape[0]
            and min(grower.n_slots + 1, grower.max_slots) <= grower.owners.shape[0])


cdef inline void fetch_leaf(Grower grower, int32_t leaf) noexcept nogil:
    prefetch(&grower.tree.scalings[leaf, 0, 0])
    prefetch(&grower.tree.scalings[leaf, 1, 0])
    prefetch(&grower.tree.counts[leaf, 0])
    if grower.growth[leaf].slot >= 0:
        grower.splitter.fetch_slot(grower.growth[leaf].slot)


cdef Status learn_tile(Grower grower, const floating* rows, const Tile* tile, bint complete,
                       const Tile* noisy, const Walk* walk, Progress* progress) noexcept nogil:
    cdef int32_t leaves[TILE]
    cdef int32_t leaf
    cdef const floating* row
    cdef const char* probe
    cdef int i, label, times
    cdef float weight
    cdef Py_ssize_t n_nodes = 0  # when there last was room
    route(walk, rows, tile.stride, tile.count, complete, leaves)
    for i in range(tile.count):
        if i + AHEAD < tile.count:
            fetch_leaf(grower, leaves[i + AHEAD])
        row = <const floating*>(<const char*>rows + i * tile.stride)
        label, leaf = progress.labels[progress.done], leaves[i]
        weight = 1 if progress.weights == NULL else progress.weights[progress.done]
        if grower.tree.n_nodes != n_nodes:
            n_nodes = grower.tree.n_nodes
            if not has_room(grower):
                return PAUSE
        if grower.tree.most_places and weight:
            if not grower.models.has_places(<const char*>row):
                return PAUSE
        times = times_counted(grower, weight)
        # A light row is watched only as often as it is counted. One of no weight is held out.
        if noisy != NULL and grower.tree.clock % WATCH_EVERY == 0 and (times or not weight):
            probe = noisy.data + i * noisy.stride
            if noisy.single:
                watch(grower, <const float*>probe, label)
            else:
                watch(grower, <const double*>probe, label)
        if weight:
            leaf = descend(walk, leaf, row)  # it may have split since the table was made
            if learn_row(grower, leaf, row, label, weight, times) == FAILED:
                return FAILED
        progress.done += 1
        grower.tree.clock += 1
        if grower.alarm_place or grower.tree.clock % REVIEW_EVERY == 0:
            return PAUSE
    return CARRY_ON


cdef Status learn_rows(Grower grower, Tiles rows, Tiles noisy, Progress* progress) noexcept nogil:
    cdef Tile tile, noisy_tile
    cdef const Tile* probes = NULL
    cdef Status status = CARRY_ON
    cdef bint complete
    cdef Walk walk = grower.tree.walk(True)
    grower.models.single = rows.single_tiles()
    tabulate(&walk, grower.tree.n_nodes, min(rows.count - progress.done, <int>REVIEW_EVERY),
             rows.single_tiles())
    while status == CARRY_ON and progress.done < rows.count:
        tile = rows.tile(progress.done)
        complete = not rows.non_finite(&tile)
        if noisy is not None:
            noisy_tile = noisy.tile(progress.done)
            probes = &noisy_tile
        if tile.single:
            status = learn_tile(grower, <const float*>tile.data, &tile, complete, probes, &walk,
                                progress)
        else:
            status = learn_tile(grower, <const double*>tile.data, &tile, complete, probes, &walk,
                                progress)
        grower.models.learn()
    free(walk.table)
    return status


def learn(Grower grower, X, const int32_t[::1] labels, const float[::1] weights=None,
          noisy=None):
    """Learn rows until they end, drift is detected or memory runs out. Returns how many.

    Drift is watched for on `noisy`, the same rows as they arrived. MemoryError means that no row
    was learnt. The caller has checked the labels and the shapes, and refused infinity.
    """
    cdef Tiles rows = Tiles(X)
    cdef Tiles probes = Tiles(noisy) if grower.watching and noisy is not None else None
    if rows.width != grower.tree.features or labels.shape[0] != rows.count:
        raise ValueError("the rows and labels do not fit the tree")
    return learn_tiles(grower, rows, &labels[0], NULL if weights is None else &weights[0], probes)


cdef Py_ssize_t learn_tiles(Grower grower, Tiles rows, const int32_t* labels, const float* weights,
                            Tiles probes) except -1:
    cdef Progress progress = Progress(labels, weights, 0)
    cdef Status status
    cdef int64_t clock
    grower.alarm_place = 0
    try:
        while progress.done < rows.count and not grower.alarm_place:
            clock = grower.tree.clock
            if grower.tree.most_places:
                grower.reserve_places()
            if not has_room(grower):
                grower.reserve(grower.tree.n_nodes + 2, grower.n_slots + 1)
            with nogil:
                status = learn_rows(grower, rows, probes, &progress)
            if status == FAILED:
                raise MemoryError("no memory for the search trees; set a lower max_memory_mb")
            if clock < grower.tree.clock and grower.tree.clock % REVIEW_EVERY == 0:
                if 2 * grower.n_counting <= grower.tree.n_nodes:  # some leaf has no counters
                    with HeldSignals():
                        grower.review()
    except MemoryError:
        if not progress.done:
            raise
    return progress.done
