"""The compiled loops over sampled rows: counting them, their E step, and draws of originals.

A sent cell is known by its flat index, column * cells + cell. A report's list of those is its
`places`, which -1 pads.
"""

from libc.math cimport isinf, log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ppfdt._kernels.random cimport mix, pick, uniform, uniforms
from ppfdt._kernels.simd cimport LANES, MIXTURE_BINS, kernels, widened

import numpy as np


def compact(const uint8_t[:, ::1] cells, const int32_t[::1] labels, const int64_t[::1] counts,
            int reported, int unsent, int64_t[:, :, ::1] marginals):
    """Add rows of cells[row][column] to marginals[label][column][cell], `counts` times each.

    Gives their places, as [row][column sent], and a hash of each row's label and places. No row
    may have sent more than `reported` columns.
    """
    cdef int32_t[:, ::1] places = np.full((cells.shape[0], reported), -1, np.int32)
    cdef uint64_t[::1] keys = np.empty(cells.shape[0], np.uint64)
    cdef Py_ssize_t i
    cdef int j, sent
    with nogil:
        for i in range(cells.shape[0]):
            sent = 0
            keys[i] = mix(0, labels[i])
            for j in range(cells.shape[1]):
                if cells[i, j] != unsent and cells[i, j] < marginals.shape[2] and sent < reported:
                    marginals[labels[i], j, cells[i, j]] += counts[i]
                    places[i, sent] = j * marginals.shape[2] + cells[i, j]
                    keys[i] = mix(keys[i], places[i, sent])
                    sent += 1
    return np.asarray(places), np.asarray(keys)


cdef inline double softmax_log_total(float* values, int n) noexcept nogil:
    """Apply a softmax in place, and give the logsumexp of its inputs."""
    cdef double top = kernels().softmax(values, n)
    cdef float largest = values[0]
    cdef int c
    for c in range(1, n):
        largest = values[c] if values[c] > largest else largest
    return top - log(largest)


def share_reports(const float[:, ::1] logs, const float[::1] log_weights, int per_class,
                  double label_log_odds, const int32_t[:, ::1] places, const int32_t[::1] labels,
                  const int64_t[::1] counts):
    """The E step for the reports of a `Joint`.

    `logs` is log p(cell | component), as [flat cell][component]. A label multiplies the chance of
    its own class by exp(`label_log_odds`), which is infinite if labels are true.

    Gives the log likelihood, and the responsibilities summed as [flat cell][component] and as
    [component].
    """
    cdef Py_ssize_t n_cells = logs.shape[0]
    cdef double[:, ::1] out = np.zeros((n_cells + 1, logs.shape[1]))  # the last row has the totals
    cdef float[::1] scratch = np.zeros(logs.shape[1] + LANES, np.float32)
    cdef float* shares = &scratch[0]
    cdef const float* terms
    cdef double* sums
    cdef bint is_certain = isinf(label_log_odds)
    cdef int n = per_class if is_certain else logs.shape[1]  # components that a report may be from
    cdef int j, c, first = 0
    cdef Py_ssize_t i
    cdef double total = 0, count
    with nogil:
        for i in range(places.shape[0]):
            first = labels[i] * per_class if is_certain else 0
            count = counts[i]
            terms = &log_weights[first]
            for c in range(n):
                shares[c] = terms[c]
            if not is_certain:
                for c in range(per_class):
                    shares[labels[i] * per_class + c] += label_log_odds
            for j in range(places.shape[1]):
                if places[i, j] >= 0:
                    terms = &logs[places[i, j], first]
                    for c in range(n):
                        shares[c] += terms[c]
            total += count * softmax_log_total(shares, n)
            sums = &out[n_cells, first]
            for c in range(n):
                sums[c] += count * shares[c]
            for j in range(places.shape[1]):
                if places[i, j] >= 0:
                    sums = &out[places[i, j], first]
                    for c in range(n):
                        sums[c] += count * shares[c]
    return total, np.asarray(out[:n_cells]), np.asarray(out[n_cells])


cdef int pick_bin(const float* shares, const float* chances, int width, float point) noexcept nogil:
    """Draw a bin in proportion to its share times its chance of the cell, in a wide table."""
    cdef double total = 0
    cdef int b, last = 0
    for b in range(width):
        total += shares[b] * chances[b]
    total *= point
    for b in range(width):
        if shares[b] * chances[b] > 0:
            last = b
            total -= shares[b] * chances[b]
            if total < 0:
                break
    return last


def draw_bins(const float[:, :, ::1] shares, const float[:, :, ::1] channel,
              const float[:, ::1] posteriors, const uint8_t[:, ::1] cells, uint64_t seed,
              int64_t position):
    """Draw a component for each row, and then each column's bin, given the row's cell.

    Gives [row][column]: each bin plus a fraction that is uniform within it. `shares` is
    [component][column][bin], `channel` is [column][cell][bin], and `posteriors` is
    [row][component].
    """
    cdef Py_ssize_t i, j, c, columns = cells.shape[1]
    cdef double[:, ::1] out = np.empty((cells.shape[0], columns))
    cdef float[:, ::1] points = np.zeros((2, widened(columns)), np.float32)
    cdef int32_t[::1] bins = np.zeros(columns, np.int32)
    cdef int width = shares.shape[2]
    cdef uint64_t key
    with nogil:
        for i in range(cells.shape[0]):
            key = mix(~seed, position + i)
            c = pick(&posteriors[i, 0], posteriors.shape[1], uniform(key))
            uniforms(key, &points[0, 0], columns)
            uniforms(~key, &points[1, 0], columns)
            if width == MIXTURE_BINS:
                kernels().pick_bins(&shares[c, 0, 0], &channel[0, 0, 0], &cells[i, 0],
                                    &points[0, 0], columns, &bins[0])
            else:
                for j in range(columns):
                    bins[j] = pick_bin(&shares[c, j, 0], &channel[j, cells[i, j], 0], width,
                                       points[0, j])
            for j in range(columns):
                out[i, j] = bins[j] + <double>points[1, j]
    return np.asarray(out)
