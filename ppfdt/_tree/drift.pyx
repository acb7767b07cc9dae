"""Notice a rise in a node's error rate with ADWIN (Bifet and Gavalda, 2007)."""

from libc.math cimport fabs, log, sqrt
from libc.string cimport memmove

import numpy as np

include "tuning.pxi"

WINDOW = np.dtype([
    ("rows", "f8", BUCKETS), ("errors", "f8", BUCKETS), ("starts", "i8", BUCKETS),
    ("full", "i4"), ("unused", "i4"),
])

cdef int BUCKET_ROWS = 32
cdef int PER_SIZE = 4  # buckets of one size before the two oldest merge


cdef void drop(Window* window, int first, int count) noexcept nogil:
    cdef size_t moved = (window.full - first - count) * sizeof(double)
    memmove(&window.rows[first], &window.rows[first + count], moved)
    memmove(&window.errors[first], &window.errors[first + count], moved)
    memmove(&window.starts[first], &window.starts[first + count], moved)
    window.full -= count


cdef int64_t observe(Window* window, bint wrong, int64_t clock) noexcept nogil:
    """Add an outcome. Returns the clock at which a rise began, or -1."""
    cdef int at = window.full
    cdef int64_t onset
    if window.rows[at] == 0:
        window.starts[at] = clock
    window.rows[at] += 1
    window.errors[at] += wrong
    if window.rows[at] < BUCKET_ROWS:
        return -1
    window.full += 1
    while at >= PER_SIZE and window.rows[at - PER_SIZE] == window.rows[at]:
        at -= PER_SIZE
        window.rows[at] += window.rows[at + 1]
        window.errors[at] += window.errors[at + 1]
        drop(window, at + 1, 1)
    if window.full == BUCKETS:
        drop(window, 0, 1)
    onset = cut(window)
    window.rows[window.full] = window.errors[window.full] = 0
    return onset


cdef int64_t cut(Window* window) noexcept nogil:
    """Drop the old part of the window where it differs most from the new, if it does."""
    cdef double rows = 0, errors = 0, old_rows = 0, old_errors = 0
    cdef double variance, level, inverse, rise, excess, largest = 1, best_rise = 0
    cdef int i, best = 0
    for i in range(window.full):
        rows += window.rows[i]
        errors += window.errors[i]
    variance = errors / rows * (1 - errors / rows)
    level = log(2 * window.full / DRIFT_DELTA)
    for i in range(1, window.full):
        old_rows += window.rows[i - 1]
        old_errors += window.errors[i - 1]
        inverse = 1 / old_rows + 1 / (rows - old_rows)
        rise = (errors - old_errors) / (rows - old_rows) - old_errors / old_rows
        if fabs(rise) > LEAST_RISE:
            excess = fabs(rise) / (sqrt(2 * inverse * variance * level) + 2 * inverse * level / 3)
            if excess > largest:
                best, largest, best_rise = i, excess, rise
    drop(window, 0, best)
    return window.starts[0] if best_rise > 0 else -1


cdef double excess_errors(const Window* window, int64_t onset) noexcept nogil:
    """Errors since the onset beyond those that the earlier rate would have brought."""
    cdef double rows[2]
    cdef double errors[2]
    cdef int i, recent
    rows[0] = rows[1] = errors[0] = errors[1] = 0
    for i in range(window.full + 1):
        recent = i == window.full or window.starts[i] >= onset
        rows[recent] += window.rows[i]
        errors[recent] += window.errors[i]
    return errors[1] - rows[1] * errors[0] / rows[0] if rows[0] else 0


cdef int locate(const Window* windows, int place, int64_t onset) noexcept nogil:
    """Follow a rise down to the deepest watched node that explains it."""
    cdef double left, right
    while 2 * place < WATCHED:
        left = max(excess_errors(windows + 2 * place, onset), 0.0)
        right = max(excess_errors(windows + 2 * place + 1, onset), 0.0)
        if max(left, right) <= max(BLAME * (left + right), LEAST_EXCESS):
            break
        place = 2 * place + (right > left)
    return place
