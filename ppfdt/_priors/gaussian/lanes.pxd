from libc.stdint cimport int32_t

from ppfdt._kernels.simd cimport GaussianTable
from ppfdt._priors.evaluator cimport Block, Evaluator


cdef class Gaussians(Evaluator):
    # Per class, a mixture of Gaussians with block-diagonal covariances, times independent
    # categorical columns. Rows are standardised and padded to blocks * size values.
    cdef int blocks, size, width
    cdef const float[:, ::1] means  # [component][value]
    cdef const float[:, :, ::1] triangles  # [component][block], as `packed` leaves them
    cdef const float[::1] log_scales  # [component]: log of its weight and normalising constant
    cdef const float[:, ::1] log_categories  # [slot][component]: log p(category | component)
    cdef GaussianTable table  # the same arrays, as the vector kernels take them

    cdef Py_ssize_t lanes_size(self, int pitch) noexcept nogil
    cdef void range_log_joint(self, const Block* block, int first, int count, float* scratch,
                              float* logs) noexcept nogil
