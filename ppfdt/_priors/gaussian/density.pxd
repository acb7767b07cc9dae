from libc.stdint cimport int32_t, uint64_t

from ppfdt._priors.gaussian.lanes cimport Gaussians


cdef struct Workspace:
    # One thread's scratch for a row with missing values.
    float* residual  # [value]: row - mean
    float* system  # [missing value][stride], as `eliminate` leaves it
    float* solution  # [missing value]
    int32_t* missing  # [block][stride + 1]: the number of its missing values, then their indices
    float* rest  # for a block of rows
    int stride


cdef class Density(Gaussians):
    cdef const float[:, :, :, ::1] precisions  # [component][block]: inverses of the covariances
    # For noise that is not Gaussian, a correction to the log density per value.
    cdef const float[:, ::1] tails  # [shape][distance from the mean]; no shapes if there is none
    cdef const int32_t[:, ::1] shapes  # [component][value]
    cdef const float[:, ::1] steps  # [component][value]: levels of distance per unit

    cdef Workspace workspace(self, float* scratch) noexcept nogil
    cdef bint find_missing(self, const Workspace* work, const float* row) noexcept nogil
    cdef float condition(self, const Workspace* work, int component, const float* row, bint fill,
                         uint64_t key) noexcept nogil
