"""Number the distinct values of a column in one pass, where NumPy would sort it."""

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
    uint64_t key
    Py_ssize_t count  # of the values met up to and with this one; 0 if the entry is free


cdef inline uint64_t key_of(number value) noexcept nogil:
    cdef uint64_t key
    cdef double real
    if number is float or number is double:
        real = value + 0.0 if value == value else NAN  # one zero, and one NaN
        memcpy(&key, &real, 8)
        return key
    else:
        return value


cdef inline Entry* entry_of(Entry* table, int bits, uint64_t key) noexcept nogil:
    cdef uint64_t at = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - bits)
    while table[at].key != key and table[at].count:
        at = (at + 1) & ((1ULL << bits) - 1)
    return table + at


def number_values(const number[:] column):
    """Give each row's code, in order of first appearance, and each code's first row."""
    cdef Py_ssize_t[::1] codes = np.empty(column.shape[0], np.intp), firsts = codes[:0]
    cdef uint64_t[::1] memory
    cdef Py_ssize_t k, row = 0, found = 0
    cdef Entry* entry
    cdef int bits = 8
    while row < column.shape[0]:  # until the table is a quarter full, and then with a larger one
        bits += 2
        memory, firsts = np.zeros(2LL << bits, np.uint64), np.resize(firsts, 1LL << (bits - 2))
        with nogil:
            for k in range(found):
                entry = entry_of(<Entry*>&memory[0], bits, key_of(column[firsts[k]]))
                entry[0] = Entry(key_of(column[firsts[k]]), k + 1)
            while row < column.shape[0] and found < firsts.shape[0]:
                entry = entry_of(<Entry*>&memory[0], bits, key_of(column[row]))
                if not entry.count:
                    firsts[found] = row
                    found += 1
                    entry[0] = Entry(key_of(column[row]), found)
                codes[row] = entry.count - 1
                row += 1
    return np.asarray(codes), np.asarray(firsts)[:found]
