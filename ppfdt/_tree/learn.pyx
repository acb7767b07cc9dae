"""The training loop of one tree: route each row to its leaf, count it, and check the leaf.

The calls go `learn` -> `learn_tiles` -> `learn_rows` -> `learn_tile` -> `learn_row`, and the last
three run without the GIL. They pause and return to `learn_tiles` whenever Python must enlarge an
array or hand out the slots anew. Learning ends early when drift is detected.
"""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from ppfdt._core cimport Grower
from ppfdt._kernels.random cimport mix, uniform
from ppfdt._kernels.rows cimport TILE, Tile, Tiles, prefetch
from ppfdt._kernels.simd cimport QueuedRow
from ppfdt._tree.drift cimport WATCHED, locate, observe
from ppfdt._tree.growth cimport MIXED, NO_LABEL, Growth
from ppfdt._tree.leaf cimport queue_row
from ppfdt._tree.nodes cimport Node, Walk, descend, route, step, tabulate
from ppfdt._tree.predictor cimport argmax
from ppfdt._tree.splitter cimport NO_MEMORY, QUEUE_FULL, Counted

from ppfdt._kernels.signals import HeldSignals

include "tuning.pxi"

cdef int AHEAD = 6  # rows, whose leaves are fetched before they are needed

cdef enum Status:
    CONTINUE
    PAUSE  # for work that needs the GIL
    FAILED  # for want of memory


cdef struct Progress:
    const int32_t* labels  # [row]
    const float* weights  # [row]: the rows that each one counts as, or NULL for 1
    Py_ssize_t done  # rows of the batch


cdef inline int model_prediction(Grower grower, int32_t leaf, const floating* row) noexcept nogil:
    """Give the class that the leaf's model predicts. It borrows the queue, which must be empty."""
    cdef bint single = grower.models.single
    grower.models.single = floating is float
    grower.models.queue[0] = QueuedRow(<const char*>row, leaf, 0, 0, 0, 0)
    grower.models.find_logits(&grower.tree.weights[0, 0, 0], 1)
    grower.models.single = single
    return argmax(&grower.models.outputs[0, 0], grower.tree.classes)


cdef void test_for_drift(Grower grower, const floating* row, int label) noexcept nogil:
    """Test the tree on a noisy row that it has not learnt, and tell the detectors on its path."""
    cdef Walk walk = grower.tree.walk(True)
    cdef int32_t node = 0, child
    cdef int detector = 1, prediction
    cdef int64_t onset
    while 2 * detector < WATCHED and walk.nodes[node].left != node:
        child = step(&walk, node, row)
        detector = 2 * detector + (child - walk.nodes[node].left)
        node = child
    node = descend(&walk, node, row)
    if grower.tree.linear:
        prediction = model_prediction(grower, node, row)
    else:
        prediction = walk.nodes[node].majority
    while detector:
        onset = observe(&grower.windows[detector], prediction != label, grower.tree.clock)
        if onset >= 0:
            grower.alarm_detector = locate(&grower.windows[0], detector, onset)
            grower.alarm_onset = onset
        detector //= 2


cdef inline void update_prediction(Grower grower, int32_t leaf, const floating* row, int label,
                                   float weight) noexcept nogil:
    """Give a row, at its whole weight, to the leaf's model and to its class counts."""
    cdef Node* node = &grower.tree.nodes[leaf]
    cdef double* counts = &grower.tree.counts[leaf, 0]
    if grower.tree.linear:
        queue_row(grower.models, <const char*>row, leaf, label, weight)
        node.uses_model = True  # a leaf from an older file may have answered by its counts
    grower.class_totals[label] += weight
    counts[label] += weight
    if (counts[label] > counts[node.majority]
            or counts[label] == counts[node.majority] and label < node.majority):
        node.majority = label


cdef inline Status learn_row(Grower grower, int32_t leaf, const floating* row,
                             int label, float weight, int times) noexcept nogil:
    """Count a row in the leaf's slot, update the leaf, and check it if it is due.

    The slot takes the row `times` times, which is `weight` as `times_counted` has rounded it.
    """
    cdef Growth* growth = &grower.growth[leaf]
    cdef Counted counted
    cdef int _time
    for _time in range(times):
        # Only search trees grow with their rows.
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
        if growth.rows & 0x3FFFFFFF == 0:  # every 2^30 rows, or 32-bit counts would overflow
            grower.splitter.halve(growth.slot)
    update_prediction(grower, leaf, row, label, weight)
    if times and growth.slot >= 0 and is_due(grower, growth):
        grower.check(leaf, False)
    return CONTINUE


cdef inline bint is_due(Grower grower, const Growth* growth) noexcept nogil:
    return growth.rows >= growth.next_check and not grower.checks_paused


cdef inline int times_counted(Grower grower, float weight) noexcept nogil:
    """Round a row's weight up or down by chance, since the splitter's counts are whole."""
    if weight == 1:
        return 1
    return <int>(min(weight, MAX_COUNTS) + <double>uniform(mix(grower.seed, ~grower.tree.clock)))


cdef inline bint has_room(Grower grower) noexcept nogil:
    """Tell whether the arrays could take one more split."""
    return (min(grower.tree.n_nodes + 2, grower.max_nodes) <= grower.growth.shape[0]
            and min(grower.n_slots + 1, grower.max_slots) <= grower.owners.shape[0])


cdef inline void fetch_leaf(Grower grower, int32_t leaf) noexcept nogil:
    """Ask the cache for what learning a row at this leaf will touch."""
    prefetch(&grower.tree.scalings[leaf, 0, 0])
    prefetch(&grower.tree.scalings[leaf, 1, 0])
    prefetch(&grower.tree.counts[leaf, 0])
    if grower.growth[leaf].slot >= 0:
        grower.splitter.fetch_slot(grower.growth[leaf].slot)


cdef Status learn_tile(Grower grower, const floating* rows, const Tile* tile, bint complete,
                       const Tile* noisy, const Walk* walk, Progress* progress) noexcept nogil:
    """Learn a tile's rows, up to the first that needs a pause.

    `rows` is the tile's data, with its type. `complete` means that no value is missing. `noisy` has
    the same rows as they arrived, for the drift detectors, or is NULL.
    """
    cdef int32_t leaves[TILE]
    cdef int32_t leaf
    cdef const floating* row
    cdef const char* noisy_row
    cdef int i, label, times
    cdef float weight
    cdef Py_ssize_t nodes_with_room = 0  # the tree's size when `has_room` last held
    route(walk, rows, tile.stride, tile.count, complete, leaves)
    for i in range(tile.count):
        if i + AHEAD < tile.count:
            fetch_leaf(grower, leaves[i + AHEAD])
        row = <const floating*>(<const char*>rows + i * tile.stride)
        label = progress.labels[progress.done]
        leaf = leaves[i]
        weight = 1 if progress.weights == NULL else progress.weights[progress.done]
        if grower.tree.n_nodes != nodes_with_room:
            nodes_with_room = grower.tree.n_nodes
            if not has_room(grower):
                return PAUSE
        if grower.tree.max_effect_rows and weight:
            if not grower.models.has_effect_rows(<const char*>row):
                return PAUSE
        times = times_counted(grower, weight)
        # A light row is tested only as often as it is counted. One of no weight is held out.
        if noisy != NULL and grower.tree.clock % WATCH_EVERY == 0 and (times or not weight):
            noisy_row = noisy.data + i * noisy.stride
            if noisy.single:
                test_for_drift(grower, <const float*>noisy_row, label)
            else:
                test_for_drift(grower, <const double*>noisy_row, label)
        if weight:
            leaf = descend(walk, leaf, row)  # it may have split since `tabulate` or `route`
            if learn_row(grower, leaf, row, label, weight, times) == FAILED:
                return FAILED
        progress.done += 1
        grower.tree.clock += 1
        if grower.alarm_detector or grower.tree.clock % REVIEW_EVERY == 0:
            return PAUSE
    return CONTINUE


cdef Status learn_rows(Grower grower, Tiles rows, Tiles noisy, Progress* progress) noexcept nogil:
    """Learn tile after tile from `progress.done`, until the rows end or a tile pauses."""
    cdef Tile tile, noisy_tile
    cdef const Tile* drift_tile = NULL
    cdef Status status = CONTINUE
    cdef bint complete
    # Draws take the cuts for noisy rows too. The two cuts differ only under the threshold rule.
    cdef Walk walk = grower.tree.walk(True)
    grower.models.single = rows.single_tiles()
    tabulate(&walk, grower.tree.n_nodes, min(rows.count - progress.done, <int>REVIEW_EVERY),
             rows.single_tiles())
    while status == CONTINUE and progress.done < rows.count:
        tile = rows.tile(progress.done)
        complete = not rows.non_finite(&tile)
        if noisy is not None:
            noisy_tile = noisy.tile(progress.done)
            drift_tile = &noisy_tile
        if tile.single:
            status = learn_tile(grower, <const float*>tile.data, &tile, complete, drift_tile,
                                &walk, progress)
        else:
            status = learn_tile(grower, <const double*>tile.data, &tile, complete, drift_tile,
                                &walk, progress)
        grower.models.learn_queue()  # before the next tile overwrites the queued rows
    free(walk.table)
    return status


def learn(Grower grower, X, const int32_t[::1] labels, const float[::1] weights=None,
          noisy=None):
    """Learn rows until they end, drift is detected or memory runs out. Returns how many.

    The drift detectors test `noisy`, the same rows as they arrived. MemoryError means that no row
    was learnt. The caller has checked the labels and the shapes, and refused infinity.
    """
    cdef Tiles rows = Tiles(X)
    cdef Tiles noisy_rows = Tiles(noisy) if grower.detects_drift and noisy is not None else None
    if rows.width != grower.tree.features or labels.shape[0] != rows.count:
        raise ValueError("the rows and labels do not fit the tree")
    cdef const float* row_weights = NULL
    if weights is not None:
        row_weights = &weights[0]
    return learn_tiles(grower, rows, &labels[0], row_weights, noisy_rows)


cdef Py_ssize_t learn_tiles(Grower grower, Tiles rows, const int32_t* labels, const float* weights,
                            Tiles noisy_rows) except -1:
    cdef Progress progress = Progress(labels, weights, 0)
    cdef Status status
    cdef int64_t clock
    grower.alarm_detector = 0
    try:
        while progress.done < rows.count and not grower.alarm_detector:
            clock = grower.tree.clock
            if grower.tree.max_effect_rows:
                grower.reserve_effect_rows()
            if not has_room(grower):
                grower.reserve(grower.tree.n_nodes + 2, grower.n_slots + 1)
            with nogil:
                status = learn_rows(grower, rows, noisy_rows, &progress)
            if status == FAILED:
                raise MemoryError("no memory for the search trees; set a lower max_memory_mb")
            if clock < grower.tree.clock and grower.tree.clock % REVIEW_EVERY == 0:
                if 2 * grower.n_counting <= grower.tree.n_nodes:  # some leaf has no slot
                    with HeldSignals():
                        grower.review()
    except MemoryError:
        if not progress.done:
            raise
    return progress.done
