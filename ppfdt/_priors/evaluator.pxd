from libc.stdint cimport int32_t, uint32_t

from ppfdt._kernels.scratch cimport Scratch
from ppfdt._priors.projection cimport Projection


cdef struct Block:
    # A tile of rows, as the mixtures see them.
    float* values  # [row][width]
    int32_t* categories  # [row][categorical column]
    float* columns  # the values again, as [value][pitch]
    int count  # the rows that it holds
    int pitch  # the rows that it has room for: a multiple of the widest register
    int width  # the values in a row, with the padding


cdef struct Reading:
    # One mixture's log densities of a block, up to a constant for each row.
    float* logs  # [component][pitch]: log p(component | class) + log p(row | component)
    float* class_logs  # [class][pitch]: log p(row | class)
    float* scratch


cdef class Evaluator:
    cdef Projection projection
    cdef const int32_t[::1] starts  # each class's first component, and then their number
    cdef readonly int classes, components
    cdef int max_components  # in any one class
    cdef float inverse_temperature  # multiplies the classes' log likelihoods

    # Each kind of mixture supplies these. The last three are for reports.
    cdef Py_ssize_t scratch_size(self, int pitch) noexcept nogil
    # Write the `logs` of a `Reading`.
    cdef void log_joint(self, const Block* block, float* scratch, float* logs) noexcept nogil
    # After `log_joint`, add the mean noise under each component, times shares[component][pitch].
    cdef void add_mean_noise(self, const Block* block, float* scratch, const float* shares,
                             float* noise) noexcept nogil
    # As `log_joint`, for one class's components. It may impute the block's missing values.
    cdef void class_log_joint(self, Block* block, int label, const uint32_t* keys, float* scratch,
                              float* logs) noexcept nogil
    # After that, draw noise[row][width] under each row's component, and write
    # codes[row][categorical column] where the original category is drawn afresh.
    cdef void draw(self, const Block* block, const int32_t* components, const uint32_t* keys,
                   float* scratch, float* noise, int32_t* codes) noexcept nogil

    cdef Reading new_reading(self, Scratch memory, int pitch) except *
    cdef void read(self, const Block* block, Reading* reading) noexcept nogil
    cdef void class_shares(self, const Block* block, const Reading* reading,
                           const float* log_priors, float* out) noexcept nogil
    cdef void add_expected_noise(self, const Block* block, Reading* reading, const float* shares,
                                 float weight, float* noise) noexcept nogil


cdef Block new_block(Scratch memory, Projection projection, Py_ssize_t rows,
                     Py_ssize_t limit=*) except *
cdef void transpose(Block* block) noexcept nogil
cdef void copy_rows(Block* block, int coded, const float* values, const int32_t* categories,
                    Py_ssize_t n) noexcept nogil
