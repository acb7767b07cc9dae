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
    cdef readonly object settings
    cdef readonly TreePredictor tree
    cdef readonly Splitter splitter
    cdef readonly GrowthRule rule
    cdef LeafModels models
    cdef Scan scan
    cdef const uint8_t[::1] categorical
    cdef const double[::1] offsets
    cdef int max_depth
    cdef bint restored, balanced, watching
    cdef bint waiting  # leaves count rows, but only `split_level` checks them
    cdef uint64_t seed  # of each leaf's choice of features

    cdef readonly Py_ssize_t max_nodes, max_slots
    cdef readonly int64_t pool_bytes  # that the nodes, the slots and their values share
    cdef int64_t node_bytes, slot_bytes
    cdef public Py_ssize_t n_slots  # ever used; those given up have no owner
    cdef public Py_ssize_t n_counting  # slots with an owner
    cdef Growth[::1] growth  # [node]
    cdef int32_t[::1] owners  # [slot]: a leaf, or -1
    cdef double[::1] class_totals  # over the whole stream
    cdef double[:, ::1] sides  # scratch: class counts on each side of the best split

    cdef Window[::1] windows
    cdef readonly int alarm_place  # the watched node whose errors rose in the last `learn`, or 0
    cdef readonly int64_t alarm_onset  # the clock when that began

    cdef void balance(self) noexcept nogil
    cdef int64_t spare_bytes(self, int nodes, int slots) noexcept nogil
    cdef void start_leaf(self, int32_t leaf, int64_t since, int32_t depth) noexcept nogil
    cdef void start_counting(self, int32_t leaf) noexcept nogil
    cdef void stop_counting(self, int32_t leaf) noexcept nogil
    cdef void make_room(self, int32_t leaf) noexcept nogil
    cdef double promise(self, int32_t leaf) noexcept nogil
    cdef void flush(self, int32_t leaf, bint eager) noexcept nogil
    cdef int find_split(self, int32_t leaf, int only, Split* best, double* evidence) noexcept nogil
    cdef void check(self, int32_t leaf, bint last) noexcept nogil
    cdef void split(self, int32_t leaf, int feature, const Split* split,
                    bint on_trial) noexcept nogil
