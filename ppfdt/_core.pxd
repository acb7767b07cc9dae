cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ppfdt._tree.drift cimport Window
from ppfdt._tree.growth cimport Growth, GrowthRule
from ppfdt._tree.leaf cimport LeafModels
from ppfdt._tree.predictor cimport TreePredictor
from ppfdt._tree.split cimport Scan, Split
from ppfdt._tree.splitter cimport Splitter


@cython.final
cdef class Grower:
    cdef readonly object settings  # a TreeSettings
    cdef readonly TreePredictor tree  # the nodes, which are written in place
    cdef readonly Splitter splitter  # the leaves' counts by feature and class, in slots
    cdef readonly GrowthRule rule  # when a leaf is checked, and whether it splits
    cdef LeafModels models  # learns the leaves' linear models
    cdef Scan scan  # finds one feature's best split, and holds the class weights
    cdef const uint8_t[::1] categorical  # [feature]
    cdef const double[::1] offsets  # [feature]: a cut for noisy rows, less that for original rows
    cdef int max_depth  # leaves this deep get no slot
    cdef bint balanced  # whether class_weight is "balanced"
    cdef bint detects_drift  # whether `windows` are fed
    cdef bint checks_paused  # leaves count rows, but only `split_level` checks them
    cdef uint64_t seed  # of each leaf's choice of features, and of the rounding of weights

    cdef readonly Py_ssize_t max_nodes, max_slots  # the arrays never grow beyond these
    cdef readonly int64_t pool_bytes  # the memory that nodes, slots and search trees share
    cdef int64_t node_bytes, slot_bytes  # what one node and one empty slot take of it
    cdef public Py_ssize_t n_slots  # ever used; those given up have no owner
    cdef public Py_ssize_t n_counting  # slots with an owner
    cdef Growth[::1] growth  # [node]: a leaf's progress towards a split
    cdef int32_t[::1] owners  # [slot]: the leaf that counts its rows there, or -1
    cdef double[::1] class_totals  # [class]: the weight of the rows of the whole stream
    cdef double[:, ::1] side_counts  # [left, right][class], of the split that was found last

    # Drift detectors are numbered as in a binary heap: 1 is the root's, and the children of i
    # have 2 i and 2 i + 1.
    cdef Window[::1] windows  # [WATCHED], or empty unless `detects_drift`
    cdef readonly int alarm_detector  # the detector whose errors rose in the last `learn`, or 0
    cdef readonly int64_t alarm_onset  # the tree's clock when that rise began

    cdef void update_class_weights(self) noexcept nogil
    cdef int64_t spare_bytes(self, int nodes, int slots) noexcept nogil
    cdef void start_leaf(self, int32_t leaf, int64_t since, int32_t depth) noexcept nogil
    cdef void start_counting(self, int32_t leaf) noexcept nogil
    cdef void stop_counting(self, int32_t leaf) noexcept nogil
    cdef void make_room(self, int32_t leaf) noexcept nogil
    cdef double promise(self, int32_t leaf) noexcept nogil
    cdef void flush(self, int32_t leaf, bint eager) noexcept nogil
    cdef int find_split(self, int32_t leaf, int only_feature, Split* best,
                        double* evidence) noexcept nogil
    cdef void check(self, int32_t leaf, bint is_last_check) noexcept nogil
    cdef void split(self, int32_t leaf, int feature, const Split* split,
                    bint on_trial) noexcept nogil
