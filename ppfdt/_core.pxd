cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ppfdt._bst cimport SearchTrees
from ppfdt._tree.drift cimport Window
from ppfdt._tree.histogram cimport Histograms
from ppfdt._tree.leaf cimport LeafModels
from ppfdt._tree.nodes cimport Growth, Node, Walk
from ppfdt._tree.split cimport Scan, Split


@cython.final
cdef class Tree:
    cdef readonly object settings
    cdef int features, classes
    cdef const uint8_t[::1] categorical
    cdef const double[::1] offsets  # per feature, F^-1(1 - threshold)
    cdef double hoeffding  # R^2 ln(1 / delta) / 2
    cdef double tau
    cdef int64_t grace_period
    cdef int max_depth
    cdef bint exact  # search trees, not histograms
    cdef bint restored  # its rows are posterior draws, which have seen their labels
    cdef bint balanced, weighted, has_categories, watching
    cdef double feature_share  # of the features that a leaf may split on
    cdef uint64_t seed
    cdef public Py_ssize_t max_nodes, max_slots
    cdef public int64_t pool_bytes  # nodes and slots take their share of this too
    cdef int64_t node_size, slot_size, entry_size  # in bytes

    cdef public int64_t clock  # rows offered so far
    cdef public Py_ssize_t n_nodes
    cdef public Py_ssize_t n_slots  # ever used; those given up have no owner
    cdef public Py_ssize_t n_counting  # slots with an owner
    cdef Node[::1] nodes
    cdef Growth[::1] growth
    cdef double[:, ::1] counts  # [node][class], the inherited ones included
    cdef int32_t[:, ::1] members  # [node][BINS], if any feature is categorical
    cdef int32_t[::1] owners  # [slot]: a leaf, or -1
    cdef double[::1] class_totals  # over the whole stream
    cdef double[::1] class_weights
    cdef Window[::1] windows

    cdef readonly LeafModels models
    cdef readonly Histograms histograms
    cdef readonly SearchTrees search_trees
    cdef Scan scan
    cdef double[:, ::1] sides  # scratch: class counts on each side of the best split
    cdef float[::1] z  # scratch
    cdef double[::1] wide_row  # scratch
    cdef int alarm_place  # the watched node whose errors rose, or 0
    cdef int64_t alarm_onset

    cdef Walk walk(self, bint noisy) noexcept nogil
    cdef void refresh_weights(self) noexcept nogil
    cdef int64_t spare_bytes(self, int nodes, int slots) noexcept nogil
    cdef void start_counting(self, int32_t leaf) noexcept nogil
    cdef void stop_counting(self, int32_t leaf) noexcept nogil
    cdef double promise(self, int32_t leaf) noexcept nogil
    cdef void flush(self, int32_t leaf, bint eager) noexcept nogil
    cdef void check(self, int32_t leaf, bint last) noexcept nogil
    cdef bint significant(self) noexcept nogil
    cdef void split(self, int32_t leaf, int feature, const Split* split) noexcept nogil
