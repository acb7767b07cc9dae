from libc.stdint cimport int32_t

from ppfdt._core cimport Grower
from ppfdt._kernels.rows cimport Tiles


# As `learn`, for compiled callers. `weights` may be NULL, and `noisy_rows` may be None.
cdef Py_ssize_t learn_tiles(Grower grower, Tiles rows, const int32_t* labels, const float* weights,
                            Tiles noisy_rows) except -1
