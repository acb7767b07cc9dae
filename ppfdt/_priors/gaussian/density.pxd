from libc.stdint cimport int32_t, uint64_t


cdef class Density:
    # Per class, a mixture of Gaussians with block-diagonal covariances, times independent
    # categorical columns. Rows are standardised and padded to blocks * size values.
    cdef readonly int classes, blocks, size, width, categoricals
    cdef int most  # components in any one class
    cdef const int32_t[::1] starts  # each class's first component, and then their number
    cdef readonly const float[:, ::1] means  # [component][value]
    cdef const float[:, :, :, ::1] whiteners  # (row - mean) @ whitener has unit covariance
    cdef const float[::1] log_scales  # the log of the weight and of the normalising constant
    cdef const float[:, ::1] log_categories  # [component][category of any column]
    # For noise that is not Gaussian, a correction to the log density per value.
    cdef const float[:, ::1] tails  # [shape][distance from the mean]; no shapes if there is none
    cdef const int32_t[:, ::1] shapes  # [component][value]
    cdef const float[:, ::1] steps  # [component][value]: levels of distance per unit


cdef class Workspace:
    # One thread's scratch for evaluating a density.
    cdef float[:, ::1] residuals  # [component of the class]: row - mean, missing values filled
    cdef float[:, ::1] whitened
    cdef float[::1] shares  # [component of the class]
    cdef double[:, ::1] factor  # Cholesky factor of the missing values' precision
    cdef double[::1] solution
    cdef int32_t[::1] missing


cdef float evaluate(Density density, Workspace work, int label, const float* row,
                    const int32_t* categories, bint complete, uint64_t key) noexcept nogil
cdef void normals(uint64_t key, float* out, int n) noexcept nogil
