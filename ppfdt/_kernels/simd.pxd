from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint8_t, uint32_t


cdef extern from "simd_table.h" nogil:
    enum:
        LANES  # floats to which a row is padded; a "width" is a multiple of it
        WIDEST  # floats in the widest register; a "pitch" is a multiple of it
        MIXTURE_BINS  # per column of the histogram mixture, for originals
        CELLS  # likewise, for reports
        QUANTILES  # of a posterior of those bins, that are tabulated for draws
        BINS  # histogram bins per feature; missing values count in one more
        QUEUE  # rows that a leaf gathers before it bins them together
        LESSONS  # rows that the leaves' models learn side by side, at most
        HAS_NAN
        HAS_INFINITY
        XLOGX_SIZE  # counts below this find their x log2(x) in a table

    ctypedef struct LeafTable:
        # The arrays and sizes of a `TreePredictor`.
        const double* scalings
        float* weights
        const float* limit
        const float* bias
        int features, width, stride, classes

    ctypedef struct QueuedRow:
        # A row that waits for its leaf's model to learn it.
        const char* row
        int32_t node, label
        float weight  # 1 for a typical row
        float step, intercept_step  # of gradient descent. The intercepts take both

    ctypedef struct GaussianTable:
        # The arrays and sizes of a `Gaussians`. `tails` may be NULL.
        const float* triangles
        const float* means
        const float* log_scales
        const float* tails
        const float* steps
        const int32_t* shapes
        int values, blocks, size, triangle_size, tail_size

    ctypedef struct CellTable:
        # A histogram mixture. A whole register can be read from any class's first component.
        const float* logs  # [column][cell][component]
        const float* log_weights
        const int32_t* starts
        ptrdiff_t per_column, per_cell
        int columns

    ctypedef struct Deconvolution:
        const int32_t* starts
        const float* pool_smoothing  # [component]: its strength against the pool of all classes
        int classes, stride
        float smoothing, pull, faint, unexplained

    ctypedef struct Kernels:
        # HAS_INFINITY if any value is infinite, else HAS_NAN if any is missing, else 0.
        int (*non_finite32)(const float* values, ptrdiff_t n) noexcept nogil
        int (*non_finite64)(const double* values, ptrdiff_t n) noexcept nogil
        # z = (x - centre) * scale, computed in float64.
        void (*standardise32)(const float* x, const double* centre, const double* scale,
                              float* z, int n) noexcept nogil
        void (*standardise64)(const double* x, const double* centre, const double* scale,
                              float* z, int n) noexcept nogil
        # For up to LANES features of QUEUE rows: bins[feature][row] is the number of edges below
        # the value, or BINS for NaN; extent holds LANES least values, then the greatest; repeats
        # counts the rows that share a bin with the row LANES further on.
        void (*find_bins)(const float* queue, int stride, const float* edges, int features,
                          int32_t* bins, float* extent, int32_t* repeats) noexcept nogil
        # sums += weight * (f(left) + f(total - left)) with f(x) = x log2(x). The table of f may
        # be given only for whole numbers.
        void (*add_xlogx)(const double* left, double total, double weight, const double* table,
                          double* sums, int n) noexcept nogil
        # For n rows at their leaves: out[class][pitch] = bias + weights[class] . inputs. The inputs
        # are the row standardised and clipped to +-limit, with 0 for NaN, and then 1.
        void (*tile_logits)(const LeafTable* table, const char* rows, ptrdiff_t stride, int single,
                            int n, const int32_t* leaves, float* out, int pitch) noexcept nogil
        # In place, on an array padded to LANES. Returns the largest input.
        float (*softmax)(float* values, int n) noexcept nogil
        # As `tile_logits` without the bias, into inputs[lesson][width] and out[lesson][pitch].
        void (*lesson_logits)(const LeafTable* table, const QueuedRow* lessons, int n, int single,
                              float* inputs, float* out, int pitch) noexcept nogil
        # Turn logits into probabilities, less 1 for the label. There must be room for LESSONS.
        void (*lesson_errors)(const QueuedRow* lessons, int n, int classes, float* outputs,
                              int pitch) noexcept nogil
        # For each lesson's leaf: weights[k] -= errors[k] * step * inputs.
        void (*descend_lessons)(const LeafTable* table, const QueuedRow* lessons, int n,
                                const float* inputs, const float* errors, int pitch) noexcept nogil
        # values += pull * (targets - values), for a multiple of LANES.
        void (*pull_towards)(float* values, const float* targets, float pull,
                             ptrdiff_t n) noexcept nogil
        # A softmax over logs[count][pitch], in place. Returns the log likelihood of the n rows.
        double (*to_responsibilities)(float* logs, int count, int n, int pitch) noexcept nogil
        # List and count the rows whose share is above least * point, where points are from 0 to 1.
        # They get the weight max(share, least), and the others 0. Returns the total weight.
        float (*thin_shares)(const float* shares, const float* points, float least, int n,
                             int32_t* rows, float* weights, int32_t* count) noexcept nogil
        # For n listed rows and one block of `size` values, with r = row - mean: sums += weight * r,
        # and gram's lower triangle += weight * outer(r, r). The scratch is 2 * n * widened(size).
        void (*add_moments)(const float* values, int width, const int32_t* rows,
                            const float* weights, int n, const float* mean, int size,
                            float* scratch, double* sums, double* gram) noexcept nogil
        # out = row - noise * spread, the shift held within +-reach and the result within bounds.
        # The limits are [spread, reach, low, high][n].
        void (*denoise)(const char* row, int single, const float* noise, const double* limits,
                        double* out, int n) noexcept nogil
        # `standardise` n rows, or those `picked`, and clip them. Padding is 0 or is left alone.
        void (*project)(const char* rows, ptrdiff_t stride, int single, const int32_t* picked,
                        int n, const double* scaling, int features, float farthest, float* out,
                        int width) noexcept nogil

        # The rest may read and write rows beyond n, up to a multiple of WIDEST.
        # columns[j][i] = rows[i][j], for j up to a multiple of LANES.
        void (*to_columns)(const float* rows, int stride, int n, int width, float* columns,
                           int pitch) noexcept nogil
        # The log of the sum of exp(logs[component][pitch]) over each class's components.
        void (*class_logs)(const float* logs, const int32_t* starts, int classes, int n, int pitch,
                           float* out) noexcept nogil
        # A softmax over the classes, in place: of scores * factor + offsets, if there are offsets.
        void (*to_shares)(float* scores, float factor, const float* offsets, int classes, int n,
                          int pitch) noexcept nogil
        void (*to_power)(float* shares, float power, int classes, int n, int pitch) noexcept nogil
        # The first class with the largest score, and how far the next one is behind.
        void (*find_leaders)(const float* scores, int classes, int n, int pitch, int32_t* leaders,
                             float* leads) noexcept nogil
        # out[row][class] = each share over the row's total. It writes only n rows.
        void (*write_shares)(const float* shares, int classes, int n, int pitch,
                             double* out) noexcept nogil
        # logs[component - first][pitch], and each row's least squared distance. A gap counts as
        # the mean. The scratch is 4 * WIDEST * (size + 2).
        void (*gaussian_logs)(const GaussianTable* table, int first, int count,
                              const float* columns, int n, int pitch, float* scratch, float* logs,
                              float* nearest) noexcept nogil
        # logs[component][pitch] += table[category][component], for each of a row's categories.
        void (*add_category_logs)(const float* table, ptrdiff_t per_category,
                                  const int32_t* categories, int coded, int n, int components,
                                  int pitch, float* logs) noexcept nogil
        # For one row, make [P[missing, missing] | P[missing] @ residual] upper triangular in
        # work[gap][stride], with the pivots inverted. Gives the log of their product.
        float (*eliminate)(const float* precision, int size, const float* residual,
                           const int32_t* missing, int gaps, float* work, int stride) noexcept nogil
        # cells[value][pitch] = the number of edges below it. Edges are in the order of a heap.
        void (*locate)(const float* edges, const float* columns, int values, int n, int pitch,
                       int missing, uint8_t* cells) noexcept nogil

        # These touch only n rows.
        # Turn positive table[row][stride] into the log of each component's ratio to the largest.
        void (*to_log_ratios)(float* table, ptrdiff_t n, int stride, int components) noexcept nogil
        # out[row][stride] = log weight + log likelihood of cells[column][pitch], for `count`
        # components from `first` on.
        void (*cell_logs)(const CellTable* table, const uint8_t* cells, int n, int pitch, int first,
                          int count, float* out, int stride) noexcept nogil
        # out[row][stride] = the posterior of the components of the row's class, and then zeros.
        # Here and in the next, cells are [row][column].
        void (*responsibilities)(const CellTable* table, const uint8_t* cells,
                                 const int32_t* labels, int n, float* out,
                                 int stride) noexcept nogil
        # Add those to `counts`, which is laid out as the logs, at each row's cells.
        void (*count_cells)(const CellTable* table, const uint8_t* cells, const int32_t* labels,
                            int n, const float* responsibilities, int stride,
                            float* counts) noexcept nogil

        # For one row, with outputs and uniforms padded to WIDEST.
        # out[column] = values[column][cell] . weights, where `values` is laid out as the logs.
        # The row's cells are `pitch` apart.
        void (*weigh_cells)(const CellTable* table, const float* values, const uint8_t* cells,
                            int pitch, int columns, const float* weights, int components,
                            float* out) noexcept nogil
        # A bin for each column, with a chance in proportion to shares[column] * channel[cell].
        void (*pick_bins)(const float* shares, const float* channel, const uint8_t* cells,
                          const float* uniforms, int columns, int32_t* bins) noexcept nogil

        # Draws. Each row has a key, and these too may pass n, up to a multiple of WIDEST.
        # One of `count` components for each row, from `first` on. It uses up logs[count][pitch].
        void (*pick_components)(float* logs, int first, int count, const uint32_t* keys, int n,
                                int pitch, int32_t* components) noexcept nogil
        # out[row][width] = standard normals.
        void (*normals)(const uint32_t* keys, int n, int width, float* out) noexcept nogil
        # out[rows[i], or i] += inputs[i] @ matrices[components[i]], which are block-diagonal.
        void (*add_products)(const GaussianTable* table, const float* matrices,
                             const int32_t* components, const float* inputs, const int32_t* rows,
                             int n, float* out) noexcept nogil
        # One column's quantiles of the posterior of the bins, which is in proportion to
        # channel[cell][bin] * shares[bin][stride]. With no such bin, the gaps'. They are laid out
        # as [group][cell][quantile][WIDEST components], so that one class's stay in the cache.
        void (*tabulate_bins)(const float* channel, const float* shares, int stride, int column,
                              uint8_t* quantiles) noexcept nogil
        # Each row's bin in one column, at a random one of those quantiles.
        void (*draw_bins)(const uint8_t* quantiles, const uint8_t* cells,
                          const int32_t* components, const uint32_t* keys, int column, int n,
                          int32_t* bins) noexcept nogil
        # The noise that puts each original of one column between limits[bin] and the next limit.
        void (*noise_into_bins)(const float* reports, const float* limits, const int32_t* bins,
                                const uint32_t* keys, int column, float deviation, float reach,
                                int n, float* noise) noexcept nogil

        # One smoothed step of Richardson and Lucy's, on one column's shares[bin][stride].
        void (*deconvolve)(const Deconvolution* step, const float* channel, const float* counts,
                           int is_number, float* shares) noexcept nogil

        # One class's table of a pair of columns, whose shares and pulls are [bin][LANES]: write the
        # `expected` counts, add to the pulls, and give half the weighted sum of squared residuals.
        float (*compare_pair)(const float* sizes, const float* first, int n_first,
                              const float* second, int n_second, const float* observed,
                              const float* precisions, float* expected, float* first_pulls,
                              float* second_pulls) noexcept nogil


cdef const Kernels* kernels() noexcept nogil


cdef inline int padded(int n) noexcept nogil:
    return (n + LANES - 1) // LANES * LANES


cdef inline Py_ssize_t widened(Py_ssize_t n) noexcept nogil:
    return (n + WIDEST - 1) // WIDEST * WIDEST
