"""The work on each sampled row. A place is column * cells + cell, and -1 pads a list of them."""

from libc.math cimport exp, isinf, log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ppfdt._kernels.random cimport mix, pick, uniform
from ppfdt._kernels.simd cimport LANES, kernels

import numpy as np


def compact(const uint8_t[:, ::1] cells, const int32_t[::1] labels, const int64_t[::1] counts,
            int reported, int unsent, int64_t[:, :, ::1] marginals):
    """Count each row's cells in [label][column][cell]. Give its places, and a hash with its label.

    No row may have sent more than `reported` columns.
    """
    cdef int32_t[:, ::1] places = np.full((cells.shape[0], reported), -1, np.int32)
    cdef uint64_t[::1] keys = np.empty(cells.shape[0], np.uint64)
    cdef Py_ssize_t i
    cdef int j, sent
    with nogil:
        for i in range(cells.shape[0]):
            sent, keys[i] = 0, mix(0, labels[i])
            for j in range(cells.shape[1]):
                if cells[i, j] != unsent and cells[i, j] < marginals.shape[2] and sent < reported:
                    marginals[labels[i], j, cells[i, j]] += counts[i]
                    places[i, sent] = j * marginals.shape[2] + cells[i, j]
                    keys[i] = mix(keys[i], places[i, sent])
                    sent += 1
    return np.asarray(places), np.asarray(keys)


cdef inline double log_softmax(float* values, int n) noexcept nogil:
    """Turn logs into shares in place, and give the log of their total before."""
    cdef double top = kernels().softmax(values, n)
    cdef float largest = values[0]
    cdef int c
    for c in range(1, n):
        largest = values[c] if values[c] > largest else largest
    return top - log(largest)


def share_reports(const float[:, ::1] logs, const float[::1] log_weights, int per_class,
                  double own_class, const int32_t[:, ::1] places, const int32_t[::1] labels,
                  const int64_t[::1] counts):
    """Give the reports' log likelihood, and each component's share of each place and of them all.

    `logs` is [place][component]. A label multiplies its class's chance by exp(`own_class`).
    """
    cdef double[:, ::1] out = np.zeros((logs.shape[0] + 1, logs.shape[1]))
    cdef float[::1] scratch = np.zeros(logs.shape[1] + LANES, np.float32)
    cdef float* shares = &scratch[0]
    cdef const float* own
    cdef double* sums
    cdef bint is_certain = isinf(own_class)
    cdef int j, c, first = 0, n = per_class if is_certain else logs.shape[1]
    cdef Py_ssize_t i
    cdef double total = 0, count
    with nogil:
        for i in range(places.shape[0]):
            first, count = labels[i] * per_class if is_certain else 0, counts[i]
            own = &log_weights[first]
            for c in range(n):
                shares[c] = own[c]
            for c in range(0 if is_certain else per_class):
                shares[labels[i] * per_class + c] += own_class
            for j in range(places.shape[1]):
                if places[i, j] >= 0:
                    own = &logs[places[i, j], first]
                    for c in range(n):
                        shares[c] += own[c]
            total += count * log_softmax(shares, n)
            for j in range(-1, places.shape[1]):
                if j < 0 or places[i, j] >= 0:
                    sums = &out[logs.shape[0] if j < 0 else places[i, j], first]
                    for c in range(n):
                        sums[c] += count * shares[c]
    return total, np.asarray(out[: logs.shape[0]]), np.asarray(out[logs.shape[0]])


def draw_bins(const float[:, :, ::1] shares, const float[:, :, ::1] channel,
              const float[:, ::1] belongs, const uint8_t[:, ::1] cells, uint64_t seed,
              int64_t position):
    """Draw a component for each row by its shares in `belongs`, and then each column's bin.

    Gives each bin plus a fraction that is uniform within it. `shares` is [component][column][bin],
    and `channel` is [column][cell][bin].
    """
    cdef double[:, ::1] out = np.empty((cells.shape[0], cells.shape[1]))
    cdef Py_ssize_t i
    cdef int j, c
    cdef uint64_t key, bits
    with nogil:
        for i in range(cells.shape[0]):
            key = mix(~seed, position + i)
            c = pick(&belongs[i, 0], belongs.shape[1], uniform(key))
            for j in range(cells.shape[1]):
                bits = mix(key, j)
                out[i, j] = ((bits & 0xFFFF) + 0.5) / 0x10000 + kernels().pick_product(
                    &shares[c, j, 0], &channel[j, cells[i, j], 0], shares.shape[2], uniform(bits))
    return np.asarray(out)


def tempered_posteriors(const float[:, :, ::1] logs, const float[::1] log_weights, int per_class,
                        const uint8_t[:, ::1] bins, double temperature,
                        const double[::1] log_priors):
    """Give each row's probability of each class, with its log likelihood over the temperature."""
    cdef int c, label, classes = log_priors.shape[0]
    cdef double[:, ::1] out = np.empty((bins.shape[0], classes))
    cdef float[::1] sums = np.zeros(logs.shape[2] + LANES, np.float32)
    cdef float[::1] own = np.zeros(per_class + LANES, np.float32)
    cdef Py_ssize_t i
    cdef double top, total
    with nogil:
        for i in range(bins.shape[0]):
            sums[:] = 0
            kernels().gather_sum(&logs[0, 0, 0], &bins[i, 0], logs.shape[0],
                                 logs.shape[1] * logs.shape[2], logs.shape[2],
                                 classes * per_class, &sums[0])
            top, total = -1e300, 0
            for label in range(classes):
                for c in range(per_class):
                    own[c] = sums[label * per_class + c] + log_weights[label * per_class + c]
                out[i, label] = own[0] if per_class == 1 else log_softmax(&own[0], per_class)
                out[i, label] = out[i, label] / temperature + log_priors[label]
                top = max(top, out[i, label])
            for label in range(classes):
                out[i, label] = exp(out[i, label] - top)
                total += out[i, label]
            for label in range(classes):
                out[i, label] /= total
    return np.asarray(out)
