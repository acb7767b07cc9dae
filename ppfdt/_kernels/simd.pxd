from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint8_t


cdef extern from "simd_table.h" nogil:
    enum:
        LANES  # floats in a vector; a "width" is a multiple of it
        BINS  # histogram bins per feature; missing values count in one more
        QUEUE  # rows that a leaf gathers before it bins them together
        ROWS_ABREAST  # rows whose distances are measured together
        HAS_NAN
        HAS_INFINITY
        XLOGX_SIZE  # counts below this find their x log2(x) in a table

    ctypedef struct LeafTable:
        # The arrays and sizes of a `TreePredictor`, with one thread's scratch.
        const double* scalings
        const float* weights
        const float* limit
        float* inputs
        int features, width, stride, classes

    ctypedef struct Kernels:
        # HAS_INFINITY if any value is infinite, else HAS_NAN if any is missing, else 0.
        int (*non_finite32)(const float* values, ptrdiff_t n) noexcept nogil
        int (*non_finite64)(const double* values, ptrdiff_t n) noexcept nogil
        # z = (x - centre) * scale, computed in float64.
        void (*standardise32)(const float* x, const double* centre, const double* scale,
                              float* z, int n) noexcept nogil
        void (*standardise64)(const double* x, const double* centre, const double* scale,
                              float* z, int n) noexcept nogil
        # For LANES features of QUEUE rows: bins[feature][row] is the number of edges below the
        # value, or BINS for NaN; extent holds the least values, then the greatest; repeats counts
        # the rows that share a bin with the row LANES further on.
        void (*find_bins)(const float* queue, int stride, const float* edges, int32_t* bins,
                          float* extent, int32_t* repeats) noexcept nogil
        # sums += weight * (f(left) + f(total - left)) with f(x) = x log2(x). The table of f may
        # be given only for whole numbers.
        void (*add_xlogx)(const double* left, double total, double weight, const double* table,
                          double* sums, int n) noexcept nogil
        # inputs = z clipped to +-limit, with 0 for NaN; out[k] = weights[k] . inputs.
        void (*logits)(const float* z, const float* limit, float* inputs, const float* weights,
                       int width, int stride, int classes, float* out) noexcept nogil
        # `standardise` and `logits` for n rows at their leaves. Rows of `out` are padded.
        void (*tile_logits)(const LeafTable* table, const char* rows, ptrdiff_t stride, int single,
                            int n, const int32_t* leaves, float* z, float* out) noexcept nogil
        # In place, on an array padded to LANES. Returns the largest input.
        float (*softmax)(float* values, int n) noexcept nogil
        # weights[k] -= steps[k] * inputs.
        void (*descend)(float* weights, const float* inputs, const float* steps, int width,
                        int stride, int classes) noexcept nogil
        # out = row @ matrix for a block-diagonal matrix. Returns the squared length of out.
        float (*transform)(const float* matrix, const float* row, float* out, int blocks,
                           int size) noexcept nogil
        # Adds rows.T @ rows to the lower triangle of each diagonal block.
        void (*add_gram)(const float* rows, int n, int blocks, int size,
                         double* gram) noexcept nogil
        # out = row - noise * spread, the shift held within +-reach and the result within bounds.
        void (*denoise32)(const float* row, const float* noise, const double* spread,
                          const double* reach, const double* low, const double* high,
                          double* out, int n) noexcept nogil
        void (*denoise64)(const double* row, const float* noise, const double* spread,
                          const double* reach, const double* low, const double* high,
                          double* out, int n) noexcept nogil
        # out[row] += |triangle @ columns[:, row] - shift|^2 over the first n values.
        void (*add_distances)(const double* triangle, const double* shift, const double* columns,
                              int stride, int n, double* out) noexcept nogil
        # out[:n] += table[column][cells[column]][:n] over the columns, with n rounded up to LANES.
        void (*gather_sum)(const float* table, const uint8_t* cells, int columns,
                           ptrdiff_t per_column, ptrdiff_t per_cell, int n,
                           float* out) noexcept nogil
        # table[column][cells[column]][:n] += values[:n] for each column, likewise.
        void (*scatter_add)(float* table, const uint8_t* cells, int columns, ptrdiff_t per_column,
                            ptrdiff_t per_cell, int n, const float* values) noexcept nogil
        # An index below n, a multiple of LANES, with a chance in proportion to a * b there.
        int (*pick_product)(const float* a, const float* b, int n, float uniform) noexcept nogil


cdef const Kernels* kernels() noexcept nogil


cdef inline int padded(int n) noexcept nogil:
    return (n + LANES - 1) // LANES * LANES
