from libc.stdint cimport int32_t

from ppfdt._kernels.simd cimport GaussianTable
from ppfdt._priors.evaluator cimport Block, Evaluator


cdef class Gaussians(Evaluator):
    # Per class, a mixture of Gaussians with block-diagonal covariances, times independent
    # categorical columns. Rows are standardised and padded to blocks * size values.
    cdef int blocks, size, width
    cdef const float[:, ::1] means  # [component][value]
    cdef const float[:, :, ::1] triangles  # [component][block], as `packed` leaves them
    cdef const float[::1] log_scales  # the log of the weight and of the normalising constant
    cdef const float[:, ::1] log_categories  # [component][category of any column]
    cdef GaussianTable table

    cdef Py_ssize_t lanes_size(self, int pitch) noexcept nogil
    cdef void some_logs(self, const Block* block, int first, int count, float* scratch,
                        float* logs) noexcept nogil
