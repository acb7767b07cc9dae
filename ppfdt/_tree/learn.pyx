"""Stream a batch of rows through a tree: route each, count it, and let its leaf decide."""

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ppfdt._core cimport Tree
from ppfdt._tree.drift cimport WATCHED, locate, observe
from ppfdt._tree.leaf cimport first_largest, logits
from ppfdt._tree.nodes cimport MIXED, NO_LABEL, Growth, Walk, descend, prefetch, route, step, tabulate
from ppfdt._kernels.rows cimport TILE, Rows, Tile, standardise
from ppfdt._kernels.simd cimport QUEUE, kernels

cdef enum:
    CARRY_ON = 0
    PAUSE = 1  # for work that needs the GIL
    NO_MEMORY = -1

cdef int64_t REVIEW_EVERY = 1 << 14
cdef int64_t WORK_PER_PAUSE = 1 << 26  # in counter updates: a few hundredths of a second
cdef int WATCH_EVERY = 4  # rows, for each that the drift detectors see
cdef float LEAD_LIMIT = 64  # so that a leaf can change its mind


cdef struct Batch:
    const int32_t* labels
    const uint8_t* repeats  # how often to count each row, or NULL for once
    Py_ssize_t done
    int64_t work


cdef inline void tally(Tree tree, int32_t leaf, int guess, int label) noexcept nogil:
    cdef float* lead = &tree.models.descents[leaf].lead
    lead[0] = min(max(lead[0] + ((guess == label) - (tree.growth[leaf].majority == label)),
                      -LEAD_LIMIT), LEAD_LIMIT)


cdef inline int model_guess(Tree tree, int32_t leaf, const floating* row) noexcept nogil:
    standardise(kernels(), row, &tree.models.frames[leaf, 0, 0], &tree.models.frames[leaf, 1, 0],
                &tree.z[0], tree.features)
    logits(tree.models, kernels(), &tree.models.weights[leaf, 0, 0], &tree.z[0],
           &tree.models.inputs[0], &tree.models.outputs[0])
    return first_largest(&tree.models.outputs[0], tree.classes)


cdef void watch(Tree tree, const floating* row, int label) noexcept nogil:
    """Test the tree on a noisy row that it has not learnt, and tell the detectors on its path."""
    cdef Walk walk = tree.walk(True)
    cdef int32_t at = 0, below
    cdef int place = 1, guess
    cdef int64_t onset
    while 2 * place < WATCHED and walk.nodes[at].left != at:
        below = step(&walk, at, row)
        place, at = 2 * place + (below - walk.nodes[at].left), below
    at = descend(&walk, at, row)
    guess = model_guess(tree, at, row) if tree.models.linear else tree.growth[at].majority
    while place:
        onset = observe(&tree.windows[place], guess != label, tree.clock)
        if onset >= 0:
            tree.alarm_place, tree.alarm_onset = locate(&tree.windows[0], place, onset), onset
        place //= 2


cdef int count_exactly(Tree tree, int32_t leaf, const floating* row, int label) noexcept nogil:
    cdef int j
    cdef Py_ssize_t slot
    cdef int32_t owner, weakest
    # There must be room for this row, and for a split after it.
    while tree.spare_bytes(2, 1) < tree.features * tree.entry_size:
        if tree.n_counting == 1 and tree.growth[leaf].seen >= tree.grace_period:
            # It has all the memory, so it will never have more evidence than now.
            tree.check(leaf, True)
            tree.stop_counting(leaf)
            return CARRY_ON
        weakest = leaf
        for slot in range(tree.n_slots):
            owner = tree.owners[slot]
            if owner >= 0 and tree.promise(owner) < tree.promise(weakest):
                weakest = owner
        tree.stop_counting(weakest)
        if weakest == leaf:
            return CARRY_ON
    for j in range(tree.features):
        tree.wide_row[j] = row[j]
    return tree.search_trees.count(tree.growth[leaf].slot, &tree.wide_row[0], label)


cdef inline int learn_row(Tree tree, int32_t leaf, const floating* row, int label) noexcept nogil:
    cdef Growth* growth = &tree.growth[leaf]
    cdef double* counts = &tree.counts[leaf, 0]
    cdef int32_t slot = growth.slot, queued = 0
    cdef float* z = &tree.z[0]
    cdef int guess
    if slot >= 0 and tree.exact:
        if count_exactly(tree, leaf, row, label) < 0:
            return NO_MEMORY
        slot = growth.slot
    elif slot >= 0:
        queued = tree.histograms.queued[slot]
        z = &tree.histograms.queue[slot, queued, 0]
        tree.histograms.labels[slot, queued] = label
        queued += 1
        tree.histograms.queued[slot] = queued
    if tree.models.linear:
        standardise(kernels(), row, &tree.models.frames[leaf, 0, 0],
                    &tree.models.frames[leaf, 1, 0], &tree.z[0], tree.features)
        guess = tree.models.learn(leaf, &tree.z[0], label)
        if queued:
            memcpy(z, &tree.z[0], tree.features * sizeof(float))
        if not tree.restored:
            tally(tree, leaf, guess, label)
    elif queued:
        standardise(kernels(), row, &tree.models.frames[leaf, 0, 0],
                    &tree.models.frames[leaf, 1, 0], z, tree.features)
    tree.class_totals[label] += 1
    counts[label] += 1
    if (counts[label] + 0.5 * (label < growth.majority) > counts[growth.majority]):
        growth.majority = label
    if slot < 0:
        return CARRY_ON
    if growth.first_label != MIXED and growth.first_label != label:
        growth.first_label = label if growth.first_label == NO_LABEL else MIXED
    growth.seen += 1
    if queued == QUEUE and growth.seen < growth.due:
        tree.flush(leaf, False)
    if growth.seen & 0x3FFFFFFF == 0 and not tree.exact:
        tree.histograms.halve(slot)  # keeps 32-bit counters below 2^31
    if growth.seen >= growth.due:
        tree.check(leaf, False)
    return CARRY_ON


cdef inline bint has_room(Tree tree, int splits) noexcept nogil:
    return (min(tree.n_nodes + 2 * splits, tree.max_nodes) <= tree.nodes.shape[0]
            and min(tree.n_slots + splits, tree.max_slots) <= tree.owners.shape[0])


cdef inline void fetch_leaf(Tree tree, int32_t leaf) noexcept nogil:
    """Ask for the leaf's frame, and for the place that its next row will take."""
    cdef int32_t slot = tree.growth[leaf].slot
    cdef const float* place
    cdef int line
    for line in range(min(tree.features // 4 + 1, 8)):
        prefetch(&tree.models.frames[leaf, 0, 0] + 8 * line)
    if slot >= 0:
        place = &tree.histograms.queue[slot, tree.histograms.queued[slot], 0]
        prefetch(place + 15)
        prefetch(place + 31)
        prefetch(&tree.histograms.labels[slot, tree.histograms.queued[slot]])


cdef int learn_tile(Tree tree, const floating* rows, const Tile* tile, bint complete,
                    const Tile* noisy, const Walk* walk, Batch* batch) noexcept nogil:
    cdef int32_t leaves[TILE]
    cdef int32_t leaf
    cdef const floating* row
    cdef const char* probe
    cdef int i, label, repeats, _repeat
    route(walk, rows, tile.stride, tile.count, complete, leaves)
    for i in range(0 if tree.exact else tile.count):
        if batch.repeats == NULL or batch.repeats[batch.done + i]:
            fetch_leaf(tree, leaves[i])
    for i in range(tile.count):
        row = <const floating*>(<const char*>rows + i * tile.stride)
        label, leaf = batch.labels[batch.done], leaves[i]
        repeats = 1 if batch.repeats == NULL else batch.repeats[batch.done]
        if not has_room(tree, repeats):
            return PAUSE
        if noisy != NULL and tree.clock % WATCH_EVERY == 0:
            probe = noisy.data + i * noisy.stride
            if noisy.single:
                watch(tree, <const float*>probe, label)
            else:
                watch(tree, <const double*>probe, label)
        for _repeat in range(repeats):
            leaf = descend(walk, leaf, row)  # it may have split since the table was made
            if tree.exact:
                batch.work += tree.growth[leaf].seen * tree.features * 16 // tree.grace_period
            if learn_row(tree, leaf, row, label) == NO_MEMORY:
                return NO_MEMORY
        batch.done += 1
        tree.clock += 1
        if tree.alarm_place or tree.clock % REVIEW_EVERY == 0 or batch.work > WORK_PER_PAUSE:
            return PAUSE
    batch.work += <int64_t>tile.count * tree.features * tree.classes
    return CARRY_ON


cdef int learn_rows(Tree tree, Rows rows, Rows noisy, Batch* batch) noexcept nogil:
    cdef Tile tile, noisy_tile
    cdef const Tile* probes = NULL
    cdef int status = CARRY_ON
    cdef bint complete
    cdef Walk walk = tree.walk(True)
    tabulate(&walk, tree.n_nodes, min(rows.count - batch.done, REVIEW_EVERY), rows.single_tiles())
    while status == CARRY_ON and batch.done < rows.count:
        tile = rows.tile(batch.done)
        complete = not rows.oddities(&tile)
        if noisy is not None:
            noisy_tile = noisy.tile(batch.done)
            probes = &noisy_tile
        if tile.single:
            status = learn_tile(tree, <const float*>tile.data, &tile, complete, probes, &walk,
                                batch)
        else:
            status = learn_tile(tree, <const double*>tile.data, &tile, complete, probes, &walk,
                                batch)
    free(walk.table)
    return status


def learn(Tree tree, X, const int32_t[::1] labels, const uint8_t[::1] repeats=None, noisy=None):
    """Learn rows until they end or drift is detected, and return how many were learnt.

    Drift is watched for on `noisy`, the same rows as they arrived. The caller has checked the
    labels and the shapes, and refused infinity.
    """
    cdef Rows rows = Rows(X), probes = Rows(noisy) if noisy is not None and tree.watching else None
    cdef Batch batch = Batch(&labels[0], NULL, 0, 0)
    cdef int status
    cdef int64_t clock
    if rows.width != tree.features or labels.shape[0] != rows.count:
        raise ValueError("the rows and labels do not fit the tree")
    if repeats is not None:
        batch.repeats = &repeats[0]
    tree.alarm_place = 0
    while batch.done < rows.count and not tree.alarm_place:
        status = 1 if batch.repeats == NULL else batch.repeats[batch.done]
        if not has_room(tree, status):
            tree.reserve(tree.n_nodes + 2 * status, tree.n_slots + status)
        batch.work, clock = 0, tree.clock
        with nogil:
            status = learn_rows(tree, rows, probes, &batch)
        if status == NO_MEMORY:
            raise MemoryError("no memory for the search trees; set a lower max_memory_mb")
        if clock < tree.clock and tree.clock % REVIEW_EVERY == 0:
            if 2 * tree.n_counting <= tree.n_nodes:
                tree.review()
        PyErr_CheckSignals()
    return batch.done


def alarm(Tree tree):
    """The watched node's place and the onset's clock, if `learn` stopped for drift, else None."""
    return (tree.alarm_place, tree.alarm_onset) if tree.alarm_place else None


def rehearse(Tree tree, const double[:, ::1] rows, const int32_t[::1] labels):
    """Train the root's model on rows without counting them, to start it near its optimum."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            standardise(kernels(), &rows[i, 0], &tree.models.frames[0, 0, 0],
                        &tree.models.frames[0, 1, 0], &tree.z[0], tree.features)
            tree.models.learn(0, &tree.z[0], labels[i])


def judge(Tree tree, const double[:, ::1] rows, const int32_t[::1] labels):
    """Let each leaf compare its model with its majority, on rows restored without their labels."""
    cdef Walk walk = tree.walk(False)
    cdef Py_ssize_t i
    cdef int32_t leaf
    with nogil:
        for i in range(rows.shape[0]):
            leaf = descend(&walk, 0, &rows[i, 0])
            tally(tree, leaf, model_guess(tree, leaf, &rows[i, 0]), labels[i])
