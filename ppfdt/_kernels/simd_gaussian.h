/* Gaussian densities, with the rows in the lanes. */

/* Add |triangle @ residuals + offsets|^2 for `count` vectors of rows, three outputs at a time.
   Inlined, its sums would not all stay in registers. */
#define ADD_SQUARES(count)                                                                      \
    static TARGET __attribute__((noinline)) void KERNEL(add_squares##count)(                    \
        const float *triangle, const floats *residuals, int size, floats *squares) {            \
        for (int i = 0; i < size; i += 3) {                                                     \
            floats sums[3][count];                                                              \
            for (int u = 0; u < 3; u++)                                                         \
                for (int v = 0; v < count; v++) sums[u][v] = ALL(triangle[u]);                  \
            triangle += 3;                                                                      \
            for (int j = 0; j < i + 3; j++, triangle += 3)                                      \
                for (int v = 0; v < count; v++) {                                               \
                    floats residual = residuals[j * count + v];                                 \
                    for (int u = 0; u < 3; u++) sums[u][v] += triangle[u] * residual;           \
                }                                                                               \
            for (int v = 0; v < count; v++) {                                                   \
                floats total = squares[v];                                                      \
                for (int u = 0; u < 3; u++) total += sums[u][v] * sums[u][v];                   \
                squares[v] = total;                                                             \
            }                                                                                   \
        }                                                                                       \
    }
ADD_SQUARES(1) ADD_SQUARES(2) ADD_SQUARES(3) ADD_SQUARES(4)
#undef ADD_SQUARES

HELPER void KERNEL(component_logs)(const GaussianTable *t, ptrdiff_t c, const float *columns,
                                   int pitch, floats *residuals, float *logs, float *nearest,
                                   const int count) {
    floats squares[4] = {{0}}, tails[4] = {{0}};
    for (int first = 0, block = 0; first < t->values; first += t->size, block++) {
        int size = t->values - first < t->size ? t->values - first : t->size;
        ptrdiff_t at = c * t->blocks * t->size + first;
        for (int j = 0; j < size; j++)
            for (int v = 0; v < count; v++) {
                floats x = WIDE_AT(columns + (ptrdiff_t)(first + j) * pitch + v * WIDE);
                residuals[j * count + v] = from_or_zero(x, t->means[at + j]);
            }
        for (int j = 0; j < 2 * count; j++) residuals[size * count + j] = ALL(0);
        const float *triangle = t->triangles + (c * t->blocks + block) * t->triangle_size;
        (count == 1 ? KERNEL(add_squares1) : count == 2 ? KERNEL(add_squares2) :
         count == 3 ? KERNEL(add_squares3) : KERNEL(add_squares4))(triangle, residuals, size, squares);
        for (int j = 0; t->tails && j < size; j++)
            for (int v = 0; v < count; v++) {
                floats x = WIDE_AT(columns + (ptrdiff_t)(first + j) * pitch + v * WIDE);
                floats level = (floats)((ints)(residuals[j * count + v] * t->steps[at + j]) & INT32_MAX);
                ints place = __builtin_convertvector(smaller(level, ALL(t->tail_size - 1)), ints);
                floats found = gathered(t->tails + t->shapes[at + j] * t->tail_size, place);
                tails[v] += where(x == x, found, ALL(0));
            }
    }
    for (int v = 0; v < count; v++) {
        WIDE_AT(logs + v * WIDE) = t->log_scales[c] + tails[v] - 0.5f * squares[v];
        WIDE_AT(nearest + v * WIDE) = smaller(squares[v], WIDE_AT(nearest + v * WIDE));
    }
}

static TARGET void KERNEL(gaussian_logs)(const GaussianTable *table, int first, int count,
                                         const float *columns, int n, int pitch, float *scratch,
                                         float *logs, float *nearest) {
    const GaussianTable t = *table;
    for (int i = 0; i < n; i += WIDE) WIDE_AT(nearest + i) = ALL(INFINITY);
    for (int i = 0; i < n; i += 4 * WIDE)
        for (ptrdiff_t c = 0; c < count; c++) {
#define VECTORS(vectors) KERNEL(component_logs)(&t, first + c, columns + i, pitch, (floats *)scratch, \
                                                logs + c * pitch + i, nearest + i, vectors)
            if (n - i > 3 * WIDE) VECTORS(4);
            else if (n - i > 2 * WIDE) VECTORS(3);
            else if (n - i > WIDE) VECTORS(2);
            else VECTORS(1);
#undef VECTORS
        }
}

/* Eight components of eight rows at a time, with the components in the lanes and then turned. */
static TARGET void KERNEL(add_category_logs)(const float *table, ptrdiff_t per_category,
                                             const int32_t *categories, int coded, int n, int count,
                                             int pitch, float *logs) {
    for (int i = 0; i < n; i += LANES, categories += LANES * coded)
        for (ptrdiff_t c = 0; c < count; c += LANES) {
            f32x8 sums[LANES], turned[LANES];
            for (int row = 0; row < LANES; row++) {
                f32x8 sum = {0};
                for (int j = 0; j < coded && i + row < n; j++)
                    sum += AT(table + categories[row * coded + j] * per_category + c);
                sums[row] = sum;
            }
            KERNEL(to_columns)((float *)sums, LANES, LANES, LANES, (float *)turned, LANES);
            for (int k = 0; k < LANES && c + k < count; k++) AT(logs + (c + k) * pitch + i) += turned[k];
        }
}

/* Gaussian elimination on the missing values' part of the precision matrix P, beside P @ residual. */
static TARGET float KERNEL(eliminate)(const float *precision, int size, const float *residual,
                                      const int32_t *missing, int gaps, float *work, int stride) {
    for (ptrdiff_t a = 0; a < gaps; a++) {
        const float *row = precision + (ptrdiff_t)missing[a] * size;
        floats sum = {0};
        int j = 0;
        for (; j + WIDE <= size; j += WIDE) sum += WIDE_AT(row + j) * WIDE_AT(residual + j);
        if (j < size) sum += first_floats(row + j, LANES) * first_floats(residual + j, LANES);
        floats pull = ALL(sum_of(sum));
        for (int v = a & -WIDE; v <= gaps; v += WIDE)
            WIDE_AT(work + a * stride + v) =
                where(LANE < gaps - v, gathered(row, *(const ints *)(missing + v)), pull);
    }
    double product = 1, logs = 0;
    for (ptrdiff_t a = 0; a < gaps; a++) {
        float *row = work + a * stride, least = 1e-7f * precision[missing[a] * (size + 1)] + 1e-20f;
        float pivot = row[a] > least ? row[a] : least, inverse = 1 / pivot;
        for (ptrdiff_t b = a + 1; b < gaps; b++)
            for (int v = b & -WIDE; v <= gaps; v += WIDE)
                WIDE_AT(work + b * stride + v) -= row[b] * inverse * WIDE_AT(row + v);
        row[a] = inverse, product *= pivot;
        if (product > 1e200 || product < 1e-200) logs += log(product), product = 1;
    }
    return logs + log(product);
}
