"""Weaken the evidence in probabilities, and keep each row's most probable class."""

from libc.math cimport exp, log

LEAST_PROBABILITY = 1e-30
KEPT_LEAD = 1e-3  # the share of its lead that a class keeps if it would lose. Rows still rank


def weaken(double[:, ::1] probabilities, const double[::1] log_priors, double temperature):
    """Divide each class's log odds against its prior by the temperature, in place."""
    cdef Py_ssize_t i
    cdef int k, best, classes = probabilities.shape[1]
    cdef double least = LEAST_PROBABILITY, kept = KEPT_LEAD
    cdef double top, own, highest, total
    cdef double* row
    with nogil:
        for i in range(probabilities.shape[0]):
            row, best = &probabilities[i, 0], 0
            for k in range(classes):
                best = k if row[k] > row[best] else best
            top = log(row[best])
            highest = log_priors[best] + (top - log_priors[best]) / temperature
            for k in range(classes):
                own = log(max(row[k], least))
                row[k] = log_priors[k] + (own - log_priors[k]) / temperature
                highest = max(highest, row[k] + kept * (top - own))
            row[best], total = highest, 0
            for k in range(classes):
                row[k] = exp(row[k] - highest)
                total += row[k]
            for k in range(classes):
                row[k] /= total
