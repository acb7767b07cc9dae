"""A hash table that numbers a column's distinct values in one pass, where NumPy would sort."""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

ctypedef fused number:
    float
    double
    int32_t
    int64_t


cdef struct Entry:
    uint64_t key  # from `key_of`
    Py_ssize_t code_plus_one  # 0 if the entry is free


cdef inline uint64_t key_of(number value) noexcept nogil:
    """Give 64 bits that are the same for equal values."""
    cdef uint64_t key
    cdef double real
    if number is float or number is double:
        real = value + 0.0 if value == value else NAN  # one zero, and one NaN
        memcpy(&key, &real, 8)
        return key
    else:
        return value


cdef inline Entry* entry_of(Entry* table, int bits, uint64_t key) noexcept nogil:
    """Find the key's entry, or else a free one, among 2^bits: by Fibonacci hashing and probing."""
    cdef uint64_t index = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - bits)
    while table[index].key != key and table[index].code_plus_one:
        index = (index + 1) & ((1ULL << bits) - 1)
    return table + index


def number_values(const number[:] column):
    """Give each row's code, in order of first appearance, and each code's first row."""
    cdef Py_ssize_t[::1] codes = np.empty(column.shape[0], np.intp)
    cdef Py_ssize_t[::1] first_rows = codes[:0]
    cdef uint64_t[::1] memory  # of the table, two words for each entry
    cdef Py_ssize_t k, row = 0, n_distinct = 0
    cdef Entry* entry
    cdef int bits = 8
    while row < column.shape[0]:  # until the table is a quarter full, and then with a larger one
        bits += 2
        memory = np.zeros(2LL << bits, np.uint64)
        first_rows = np.resize(first_rows, 1LL << (bits - 2))
        with nogil:
            # Enter the values so far in the new table.
            for k in range(n_distinct):
                entry = entry_of(<Entry*>&memory[0], bits, key_of(column[first_rows[k]]))
                entry[0] = Entry(key_of(column[first_rows[k]]), k + 1)
            while row < column.shape[0] and n_distinct < first_rows.shape[0]:
                entry = entry_of(<Entry*>&memory[0], bits, key_of(column[row]))
                if not entry.code_plus_one:
                    first_rows[n_distinct] = row
                    n_distinct += 1
                    entry[0] = Entry(key_of(column[row]), n_distinct)
                codes[row] = entry.code_plus_one - 1
                row += 1
    return np.asarray(codes), np.asarray(first_rows)[:n_distinct]
