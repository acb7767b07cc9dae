"""The drift detector ADWIN (Bifet and Gavalda, 2007), on the errors of the rows that pass a node.

The window is an exponential histogram: older buckets hold more rows. Whenever a bucket fills, each
border between buckets is tested. With n0 rows before it and n1 after, the error rates differ if

    |rate1 - rate0| > sqrt(2 m v L) + 2 m L / 3,

where m = 1 / n0 + 1 / n1, v is the variance of an error, and L = ln(2 buckets / DRIFT_DELTA).
"""

from libc.math cimport fabs, log, sqrt
from libc.string cimport memmove

import numpy as np

include "tuning.pxi"

WINDOW = np.dtype([
    ("rows", "f8", BUCKETS), ("errors", "f8", BUCKETS), ("starts", "i8", BUCKETS),
    ("full", "i4"), ("unused", "i4"),
])

cdef int BUCKET_ROWS = 32  # in a new bucket
cdef int PER_SIZE = 4  # buckets of one size before the two oldest merge


cdef void drop_buckets(Window* window, int first, int count) noexcept nogil:
    cdef size_t n_bytes = (window.full - first - count) * sizeof(double)
    memmove(&window.rows[first], &window.rows[first + count], n_bytes)
    memmove(&window.errors[first], &window.errors[first + count], n_bytes)
    memmove(&window.starts[first], &window.starts[first + count], n_bytes)
    window.full -= count


cdef int64_t observe(Window* window, bint wrong, int64_t clock) noexcept nogil:
    """Add an outcome. Returns the clock at which a rise began, or -1."""
    cdef int bucket = window.full
    cdef int64_t onset
    if window.rows[bucket] == 0:
        window.starts[bucket] = clock
    window.rows[bucket] += 1
    window.errors[bucket] += wrong
    if window.rows[bucket] < BUCKET_ROWS:
        return -1
    window.full += 1
    while bucket >= PER_SIZE and window.rows[bucket - PER_SIZE] == window.rows[bucket]:
        bucket -= PER_SIZE
        window.rows[bucket] += window.rows[bucket + 1]
        window.errors[bucket] += window.errors[bucket + 1]
        drop_buckets(window, bucket + 1, 1)
    if window.full == BUCKETS:
        drop_buckets(window, 0, 1)
    onset = shrink_window(window)
    window.rows[window.full] = window.errors[window.full] = 0
    return onset


cdef int64_t shrink_window(Window* window) noexcept nogil:
    """Drop the buckets before the border that passes the test by most, if any does.

    Returns the clock at that border if the error rate rose there, and otherwise -1.
    """
    cdef double rows = 0, errors = 0, old_rows = 0, old_errors = 0
    cdef double variance, log_term, inverse_rows, rise, bound, ratio, best_ratio = 1, best_rise = 0
    cdef int i, best_border = 0
    for i in range(window.full):
        rows += window.rows[i]
        errors += window.errors[i]
    variance = errors / rows * (1 - errors / rows)
    log_term = log(2 * window.full / DRIFT_DELTA)
    for i in range(1, window.full):
        old_rows += window.rows[i - 1]
        old_errors += window.errors[i - 1]
        inverse_rows = 1 / old_rows + 1 / (rows - old_rows)
        rise = (errors - old_errors) / (rows - old_rows) - old_errors / old_rows
        if fabs(rise) > LEAST_RISE:
            bound = sqrt(2 * inverse_rows * variance * log_term) + 2 * inverse_rows * log_term / 3
            ratio = fabs(rise) / bound
            if ratio > best_ratio:
                best_border = i
                best_ratio = ratio
                best_rise = rise
    drop_buckets(window, 0, best_border)
    return window.starts[0] if best_rise > 0 else -1


cdef double excess_errors(const Window* window, int64_t onset) noexcept nogil:
    """Errors since the onset beyond those that the earlier rate would have brought."""
    cdef double rows[2]  # before the onset, and since
    cdef double errors[2]
    cdef int i, recent
    rows[0] = rows[1] = errors[0] = errors[1] = 0
    for i in range(window.full + 1):
        recent = i == window.full or window.starts[i] >= onset
        rows[recent] += window.rows[i]
        errors[recent] += window.errors[i]
    return errors[1] - rows[1] * errors[0] / rows[0] if rows[0] else 0


cdef int locate(const Window* windows, int detector, int64_t onset) noexcept nogil:
    """Follow a rise down from one detector, and return the deepest that explains it."""
    cdef double left, right
    while 2 * detector < WATCHED:
        left = max(excess_errors(windows + 2 * detector, onset), 0.0)
        right = max(excess_errors(windows + 2 * detector + 1, onset), 0.0)
        if max(left, right) <= max(BLAME * (left + right), LEAST_EXCESS):
            break
        detector = 2 * detector + (right > left)
    return detector
