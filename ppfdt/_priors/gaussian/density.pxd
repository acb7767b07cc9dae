from libc.stdint cimport int32_t, uint64_t

from ppfdt._priors.gaussian.lanes cimport Gaussians


cdef struct Workspace:
    # One thread's scratch for one row.
    float* residuals  # [component of the class][value]: row - mean, missing values filled
    float* whitened
    float* shares  # [component of the class]
    float* system  # [gap][stride], as `eliminate` leaves it
    float* solution  # [gap]
    int32_t* missing  # [block][stride]: the places of its gaps, after their number
    float* rest
    int stride


cdef class Density(Gaussians):
    cdef const float[:, :, :, ::1] whiteners  # (row - mean) @ whitener has unit covariance
    cdef const float[:, :, :, ::1] precisions
    # For noise that is not Gaussian, a correction to the log density per value.
    cdef const float[:, ::1] tails  # [shape][distance from the mean]; no shapes if there is none
    cdef const int32_t[:, ::1] shapes  # [component][value]
    cdef const float[:, ::1] steps  # [component][value]: levels of distance per unit

    cdef Workspace workspace(self, float* scratch) noexcept nogil
    cdef bint find_gaps(self, const Workspace* work, const float* row) noexcept nogil
    cdef float whiten(self, const Workspace* work, int component, int slot, const float* row,
                      bint has_gaps, uint64_t key) noexcept nogil
    cdef float evaluate(self, const Workspace* work, int label, const float* row,
                        const int32_t* categories, uint64_t key) noexcept nogil


cdef void normals(uint64_t key, float* out, int n) noexcept nogil
