# The vector kernels, which are written in the headers beside this file. Call one as
# `kernels().name(...)`. Arrays are flat, and a comment gives their shapes, as in out[class][pitch].
# `single` says that rows are float32 and not float64, and the `stride` beside it is in bytes.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint8_t, uint32_t


cdef extern from "simd_table.h" nogil:
    enum:
        LANES  # floats to which a row is padded; a "width" is a multiple of it
        WIDEST  # floats in the widest register; a "pitch" is a multiple of it
        MIXTURE_BINS  # per column of the histogram mixture, for originals
        CELLS  # likewise, for noisy values
        QUANTILES  # of a posterior of those bins, that are tabulated for draws
        BINS  # histogram bins per feature; missing values count in one more
        QUEUE  # rows that a leaf gathers before it bins them together
        MAX_QUEUED  # rows that the leaves' models learn together, at most
        HAS_NAN  # a flag from `non_finite32` and `non_finite64`
        HAS_INFINITY  # likewise
        XLOGX_SIZE  # counts below this find their x log2(x) in a table

    ctypedef struct LeafTable:
        # The arrays and sizes of a `TreePredictor`.
        const double* scalings  # [node][centre, scale][feature]
        float* weights  # [node][class][stride]: the averages or the iterates
        const float* limit  # [width]: each input is clipped to plus or minus this
        const float* bias  # [class]; only `tile_logits` reads it
        int features  # how many there are
        int width  # the features and the constant, padded to LANES
        int stride  # all the inputs of one class
        int classes  # how many there are

    ctypedef struct QueuedRow:
        # A row that waits for its leaf's model to learn it.
        const char* row  # its values, which the caller keeps
        int32_t node, label  # its leaf, and its class
        float weight  # 1 for a typical row
        float step, intercept_step  # of gradient descent. The intercepts take both

    ctypedef struct GaussianTable:
        # A Gaussian mixture whose covariances are block-diagonal.
        const float* triangles  # [component][block][triangle_size]: whiteners and offsets, packed
        const float* means  # [component][blocks * size]
        const float* log_scales  # [component]: the constant in its log density
        const float* tails  # [shape][tail_size]: added for noise that is not Gaussian, or NULL
        const float* steps  # as `means`: entries of `tails` per unit of distance from the mean
        const int32_t* shapes  # as `means`: the row of `tails`
        int values  # the numeric columns
        int blocks  # of the covariance
        int size  # columns in a block, padded to LANES
        int triangle_size  # floats in one packed triangle
        int tail_size  # distances in a row of `tails`

    ctypedef struct CellTable:
        # A histogram mixture. A whole register can be read from any class's first component.
        const float* logs  # [column][cell][component]: log likelihoods
        const float* log_weights  # [component]: within its class
        const int32_t* starts  # [class + 1]: each class's first component
        ptrdiff_t per_column, per_cell  # the strides of `logs`, in floats
        int columns  # how many there are

    ctypedef struct Deconvolution:
        # The settings of `deconvolve`. A pool is the sum of several components' counts by bin.
        const int32_t* starts  # [class + 1]: each class's first component
        const float* pool_smoothing  # [component]: its strength against the pool of all classes
        int classes  # how many there are
        int stride  # the components, padded to WIDEST
        float smoothing  # the strength against the pool of the component's own class
        float pull  # rows that each component is given from the pool of all classes
        float faint  # rows added to each bin of that pool, so that none is ruled out
        float unexplained  # added to each cell's probability, before its count is divided by it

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
        # As `tile_logits` without the bias, into inputs[row][width] and out[row][pitch].
        void (*queued_logits)(const LeafTable* table, const QueuedRow* queue, int n, int single,
                              float* inputs, float* out, int pitch) noexcept nogil
        # Turn logits into probabilities, less 1 for the label. It may write MAX_QUEUED rows.
        void (*queued_errors)(const QueuedRow* queue, int n, int classes, float* outputs,
                              int pitch) noexcept nogil
        # For each queued row's leaf: weights[k] -= errors[k] * step * inputs.
        void (*descend_queued)(const LeafTable* table, const QueuedRow* queue, int n,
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
        # logs[component - first][pitch], and each row's least squared distance. A missing value
        # counts as the mean. The scratch is 4 * WIDEST * (size + 2).
        void (*gaussian_logs)(const GaussianTable* table, int first, int count,
                              const float* columns, int n, int pitch, float* scratch, float* logs,
                              float* nearest) noexcept nogil
        # logs[component][pitch] += table[category][component], for each of a row's categories.
        void (*add_category_logs)(const float* table, ptrdiff_t per_category,
                                  const int32_t* categories, int coded, int n, int components,
                                  int pitch, float* logs) noexcept nogil
        # For one row, make [P[missing, missing] | P[missing] @ residual] upper triangular in
        # work[missing][stride], with the pivots inverted. Gives their product's log.
        float (*eliminate)(const float* precision, int size, const float* residual,
                           const int32_t* missing, int n_missing, float* work,
                           int stride) noexcept nogil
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
        # channel[cell][bin] * shares[bin][stride]. If all are 0, they are the missing values' bin.
        # Their shape is [group][cell][quantile][WIDEST components], so one class's stay cached.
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

        # One class's table of a pair of columns. `sizes` are the rows of its LANES components, and
        # `first` and `second` their shares, as [bin][LANES]. It writes the `expected` counts, and
        # returns half the sum of the squared residuals times `precisions`. That loss's gradient in
        # the shares, divided by `sizes`, is added to the pulls.
        float (*compare_pair)(const float* sizes, const float* first, int n_first,
                              const float* second, int n_second, const float* observed,
                              const float* precisions, float* expected, float* first_pulls,
                              float* second_pulls) noexcept nogil


cdef const Kernels* kernels() noexcept nogil


cdef inline int padded(int n) noexcept nogil:
    """Round up to a multiple of LANES."""
    return (n + LANES - 1) // LANES * LANES


cdef inline Py_ssize_t widened(Py_ssize_t n) noexcept nogil:
    """Round up to a multiple of WIDEST."""
    return (n + WIDEST - 1) // WIDEST * WIDEST
