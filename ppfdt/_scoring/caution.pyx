"""Temperature scaling that weakens the evidence, and keeps each row's most probable class."""

from libc.math cimport exp, log

LEAST_PROBABILITY = 1e-30
KEPT_LEAD = 1e-3  # the share of its lead that a class keeps if it would lose. Rows still rank


def weaken(double[:, ::1] probabilities, const double[::1] log_priors, double temperature):
    """Make probabilities[row][class] proportional to prior * (p / prior)^(1 / temperature).

    It works in place. If another class would overtake the most probable one, that is raised
    until it leads by KEPT_LEAD times its old lead, in logs.
    """
    cdef Py_ssize_t i
    cdef int k, best
    cdef int classes = probabilities.shape[1]
    cdef double least = LEAST_PROBABILITY
    cdef double kept_lead = KEPT_LEAD
    cdef double log_best, log_p, new_log_best, total
    cdef double* row
    with nogil:
        for i in range(probabilities.shape[0]):
            row = &probabilities[i, 0]
            best = 0
            for k in range(classes):
                best = k if row[k] > row[best] else best
            log_best = log(row[best])
            new_log_best = log_priors[best] + (log_best - log_priors[best]) / temperature
            for k in range(classes):
                log_p = log(max(row[k], least))
                row[k] = log_priors[k] + (log_p - log_priors[k]) / temperature
                new_log_best = max(new_log_best, row[k] + kept_lead * (log_best - log_p))
            row[best] = new_log_best
            total = 0
            for k in range(classes):
                row[k] = exp(row[k] - new_log_best)
                total += row[k]
            for k in range(classes):
                row[k] /= total
