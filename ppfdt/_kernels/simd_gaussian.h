/* Gaussian densities, with the rows in the lanes. */

/* Add the squares of outputs i to i + rows - 1 of triangle @ (x - mean) + offsets, for `count`
   vectors of rows. The first i residuals are known, and the next ones are worked out here. */
HELPER void KERNEL(add_squares)(const float *triangle, const float *columns, ptrdiff_t pitch,
                                const float *mean, floats *residuals, ptrdiff_t i, floats *squares,
                                const int rows, const int count) {
    floats sums[3][4];
    for (int u = 0; u < rows; u++)
        for (int v = 0; v < count; v++) sums[u][v] = ALL(triangle[u]);
    triangle += 3;
    for (ptrdiff_t j = 0; j < i; j++, triangle += 3)
        for (int v = 0; v < count; v++) {
            floats residual = residuals[j * count + v];
            for (int u = 0; u < rows; u++) sums[u][v] += triangle[u] * residual;
        }
#pragma GCC unroll 3
    for (int j = 0; j < rows; j++)
#pragma GCC unroll 4
        for (int v = 0; v < count; v++) {
            floats residual = from_or_zero(WIDE_AT(columns + (i + j) * pitch + v * WIDE), mean[i + j]);
            residuals[(i + j) * count + v] = residual;
            for (int u = j; u < rows; u++) sums[u][v] += triangle[3 * j + u] * residual;
        }
    for (int u = 0; u < rows; u++)
        for (int v = 0; v < count; v++) squares[v] += sums[u][v] * sums[u][v];
}

/* Component c's log density for `count` vectors of rows, three outputs of a triangle at a time. */
HELPER void KERNEL(component_logs)(const GaussianTable *t, ptrdiff_t c, const float *columns,
                                   ptrdiff_t pitch, floats *residuals, float *logs, float *nearest,
                                   const int count) {
    floats squares[4] = {{0}};
    for (int first = 0, block = 0; first < t->values; first += t->size, block++) {
        const int size = t->values - first < t->size ? t->values - first : t->size;
        const float *triangle = t->triangles + (c * t->blocks + block) * t->triangle_size;
        const float *mean = t->means + c * t->blocks * t->size + first;
        const float *x = columns + first * pitch;
        int i = 0;
        for (; i + 3 <= size; triangle += 3 * (i + 4), i += 3)
            KERNEL(add_squares)(triangle, x, pitch, mean, residuals, i, squares, 3, count);
        if (size - i == 2)
            KERNEL(add_squares)(triangle, x, pitch, mean, residuals, i, squares, 2, count);
        if (size - i == 1)
            KERNEL(add_squares)(triangle, x, pitch, mean, residuals, i, squares, 1, count);
    }
    for (int v = 0; v < count; v++) {
        WIDE_AT(logs + v * WIDE) = t->log_scales[c] - 0.5f * squares[v];
        WIDE_AT(nearest + v * WIDE) = smaller(squares[v], WIDE_AT(nearest + v * WIDE));
    }
}

/* A function for each count, or the sums would not all stay in registers. */
#define LOGS_OF_VECTORS(count)                                                                    \
    static TARGET __attribute__((noinline)) void KERNEL(logs_of_vectors##count)(                  \
        const GaussianTable *table, int first, int components, const float *columns, int pitch,   \
        float *scratch, float *logs, float *nearest) {                                            \
        const GaussianTable t = *table;                                                           \
        for (ptrdiff_t c = 0; c < components; c++)                                                \
            KERNEL(component_logs)(&t, first + c, columns, pitch, (floats *)scratch,              \
                                   logs + c * pitch, nearest, count);                             \
    }
LOGS_OF_VECTORS(1) LOGS_OF_VECTORS(2) LOGS_OF_VECTORS(3) LOGS_OF_VECTORS(4)
#undef LOGS_OF_VECTORS

/* Add component c's correction for noise that is not Gaussian, looked up column by column. */
HELPER void KERNEL(add_tails)(const GaussianTable *t, ptrdiff_t c, const float *columns, int n,
                              ptrdiff_t pitch, float *logs) {
    for (int i = 0; i < n; i += WIDE) {
        floats total = {0};
        for (ptrdiff_t j = 0, at = c * t->blocks * t->size; j < t->values; j++, at++) {
            floats x = WIDE_AT(columns + j * pitch + i);
            floats level = (floats)((ints)(from_or_zero(x, t->means[at]) * t->steps[at]) & INT32_MAX);
            ints entry = __builtin_convertvector(smaller(level, ALL(t->tail_size - 1)), ints);
            total += where(x == x, gathered(t->tails + t->shapes[at] * t->tail_size, entry), ALL(0));
        }
        WIDE_AT(logs + i) += total;
    }
}

static TARGET void KERNEL(gaussian_logs)(const GaussianTable *t, int first, int count,
                                         const float *columns, int n, int pitch, float *scratch,
                                         float *logs, float *nearest) {
    for (int i = 0; i < n; i += WIDE) WIDE_AT(nearest + i) = ALL(INFINITY);
    for (int i = 0; i < n; i += 4 * WIDE)
        (n - i > 3 * WIDE   ? KERNEL(logs_of_vectors4)
         : n - i > 2 * WIDE ? KERNEL(logs_of_vectors3)
         : n - i > WIDE     ? KERNEL(logs_of_vectors2)
                            : KERNEL(logs_of_vectors1))(
            t, first, count, columns + i, pitch, scratch, logs + i, nearest + i);
    for (ptrdiff_t c = 0; t->tails && c < count; c++)
        KERNEL(add_tails)(t, first + c, columns, n, pitch, logs + c * pitch);
}

/* Eight components of eight rows at a time, with the components in the lanes and then transposed. */
static TARGET void KERNEL(add_category_logs)(const float *table, ptrdiff_t per_category,
                                             const int32_t *categories, int coded, int n, int count,
                                             int pitch, float *logs) {
    for (int i = 0; i < n; i += LANES, categories += LANES * coded)
        for (ptrdiff_t c = 0; c < count; c += LANES) {
            f32x8 sums[LANES], transposed[LANES];
            for (int row = 0; row < LANES; row++) {
                f32x8 sum = {0};
                for (int j = 0; j < coded && i + row < n; j++)
                    sum += AT(table + categories[row * coded + j] * per_category + c);
                sums[row] = sum;
            }
            KERNEL(to_columns)((float *)sums, LANES, LANES, LANES, (float *)transposed, LANES);
            for (int k = 0; k < LANES && c + k < count; k++) AT(logs + (c + k) * pitch + i) += transposed[k];
        }
}

/* Gaussian elimination on the missing values' part of the precision matrix P, beside P @ residual. */
static TARGET float KERNEL(eliminate)(const float *precision, int size, const float *residual,
                                      const int32_t *missing, int n_missing, float *work, int stride) {
    for (ptrdiff_t a = 0; a < n_missing; a++) {
        const float *row = precision + (ptrdiff_t)missing[a] * size;
        floats sum = {0};
        int j = 0;
        for (; j + WIDE <= size; j += WIDE) sum += WIDE_AT(row + j) * WIDE_AT(residual + j);
        if (j < size) sum += first_floats(row + j, LANES) * first_floats(residual + j, LANES);
        floats pull = ALL(sum_of(sum));
        for (int v = a & -WIDE; v <= n_missing; v += WIDE) {
            ints is_listed = LANE < n_missing - v; /* what follows the list is no index */
            floats entries = gathered(row, *(const ints *)(missing + v) & is_listed);
            WIDE_AT(work + a * stride + v) = where(is_listed, entries, pull);
        }
    }
    double product = 1, logs = 0;
    for (ptrdiff_t a = 0; a < n_missing; a++) {
        float *row = work + a * stride, least = 1e-7f * precision[missing[a] * (size + 1)] + 1e-20f;
        float pivot = row[a] > least ? row[a] : least, inverse = 1 / pivot;
        for (ptrdiff_t b = a + 1; b < n_missing; b++)
            for (int v = b & -WIDE; v <= n_missing; v += WIDE)
                WIDE_AT(work + b * stride + v) -= row[b] * inverse * WIDE_AT(row + v);
        row[a] = inverse;
        product *= pivot;
        if (product > 1e200 || product < 1e-200) { /* before it leaves the range of a double */
            logs += log(product);
            product = 1;
        }
    }
    return logs + log(product);
}
