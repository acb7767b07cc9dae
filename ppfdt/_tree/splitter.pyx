"""The interface of a splitter, which MOA calls an attribute observer."""


cdef class Splitter:
    """Counts of rows by feature and class, in one slot for each leaf that may yet split.

    A `scaling` is a leaf's centres, and then its scales. A subclass also has `arrays` and `bind`
    for its arrays by slot, and `unit_bytes`.
    """

    cdef void open(self, Py_ssize_t slot) noexcept nogil:
        """Make a slot ready for a new leaf."""

    cdef void release(self, Py_ssize_t slot) noexcept nogil:
        """Give back the memory that a slot's rows took."""

    cdef void fetch_slot(self, Py_ssize_t slot) noexcept nogil:
        """Ask the cache for what the slot's next `count` will touch."""

    cdef Counted count(self, Py_ssize_t slot, const void* row, bint single, const double* scaling,
                       int label) noexcept nogil:
        """Take one row, of float32 if `single` and otherwise of float64."""

    cdef bint flush(self, Py_ssize_t slot, bint eager) noexcept nogil:
        """Count any queued rows, and tell whether `shift` and `spread` must be applied.

        It is `eager` just before `column` is asked.
        """

    cdef void halve(self, Py_ssize_t slot) noexcept nogil:
        """Halve the counts, rounding up. It keeps them from overflowing, every 2^30 rows."""

    cdef Column column(self, Py_ssize_t slot, int feature, const double* scaling) noexcept nogil:
        """Lend one feature's counts, until the next call."""
