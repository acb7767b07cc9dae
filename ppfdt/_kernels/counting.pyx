"""Contingency tables of the classes with each column, and with pairs of columns."""

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    TILE = 2048  # rows that go through all the tables while their codes are in the cache

# So that a value on an edge, such as 0.3 between bins of 0.1, is in the upper bin despite rounding.
cdef double EDGE_SLACK = 1e-9


def bin_numbers(const double[:, :] values, const double[::1] low, const double[::1] high,
                int n_bins, const int64_t[::1] columns, uint8_t[:, ::1] codes):
    """Write the bin of values[row][k] to codes[columns[k]][row].

    Bins are equal steps from low[k] to high[k], and the outer ones take any value beyond. NaN has
    the bin `n_bins`.
    """
    cdef Py_ssize_t row, k, start = 0, stop
    cdef double position, scale, least
    cdef double last = n_bins - 1
    cdef uint8_t* out
    with nogil:
        while start < values.shape[0]:
            stop = min(start + TILE // 8, values.shape[0])
            for k in range(values.shape[1]):
                least = low[k]
                scale = n_bins / (high[k] - least)
                out = &codes[columns[k], 0]
                for row in range(start, stop):
                    position = (values[row, k] - least) * scale + EDGE_SLACK
                    position = last if position > last else position
                    position = 0 if position < 0 else position
                    out[row] = <int>(position if position == position else n_bins)
            start = stop


def count_rows(const uint8_t[:, ::1] codes, const int32_t[::1] labels, const int32_t[::1] bins,
               const int32_t[:, ::1] pairs, const int64_t[::1] starts, int64_t[::1] cells):
    """Add 1 for each row to one cell of every table.

    `codes` is [column][row], each below its column's `bins`. The tables begin at `starts`: first
    [class][bin] for each column, and then [class][bin][bin] for each of the `pairs`.
    """
    cdef Py_ssize_t row, table, n, start = 0
    cdef Py_ssize_t n_columns = codes.shape[0]
    cdef int32_t cell_indices[TILE]
    cdef int32_t first, second, first_bins, second_bins
    cdef const int32_t* classes
    cdef const uint8_t* first_codes
    cdef const uint8_t* second_codes
    with nogil:
        while start < labels.shape[0]:
            n = min(labels.shape[0] - start, <Py_ssize_t>TILE)
            classes = &labels[start]
            for table in range(n_columns):
                first_codes = &codes[table, start]
                first_bins = bins[table]
                for row in range(n):
                    cell_indices[row] = classes[row] * first_bins + first_codes[row]
                add_ones(cell_indices, n, &cells[starts[table]])
            for table in range(pairs.shape[0]):
                first = pairs[table, 0]
                second = pairs[table, 1]
                first_codes = &codes[first, start]
                second_codes = &codes[second, start]
                first_bins = bins[first]
                second_bins = bins[second]
                for row in range(n):
                    cell_indices[row] = (
                        (classes[row] * first_bins + first_codes[row]) * second_bins
                        + second_codes[row])
                add_ones(cell_indices, n, &cells[starts[n_columns + table]])
            start += n


cdef inline void add_ones(const int32_t* cell_indices, Py_ssize_t n, int64_t* table) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n):
        table[cell_indices[row]] += 1
