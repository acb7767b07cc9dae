/* Small dense algebra on one row at a time, for leaf models and mixtures. */

HELPER f32x8 KERNEL(clip)(f32x8 value, f32x8 bound) {
    f32x8 clipped = KERNEL(least)(KERNEL(most)(value, -bound), bound);
#ifdef WITH_AVX2
    return (f32x8)((i32x8)clipped & (value == value));
#else
    for (int i = 0; i < LANES; i++) clipped[i] = value[i] == value[i] ? clipped[i] : 0;
    return clipped;
#endif
}

HELPER void KERNEL(dots)(const float *inputs, const float *weights, ptrdiff_t width,
                         ptrdiff_t stride, int classes, float *out) {
    for (int k = 0; k < classes; k += 4) {
        /* A last group of under four classes repeats the final class. */
        const float *a = weights + (ptrdiff_t)k * stride, *b = k + 1 < classes ? a + stride : a;
        const float *c = k + 2 < classes ? b + stride : b, *d = k + 3 < classes ? c + stride : c;
        f32x8 sa = {0}, sb = {0}, sc = {0}, sd = {0};
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            f32x8 value = AT(inputs + j);
            sa += value * AT(a + j);
            sb += value * AT(b + j);
            sc += value * AT(c + j);
            sd += value * AT(d + j);
        }
#ifdef WITH_AVX2
        __m256 sums = _mm256_hadd_ps(_mm256_hadd_ps(sa, sb), _mm256_hadd_ps(sc, sd));
        __m128 four = _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
        /* The softmax can read a whole vector at once only if it was written whole. */
        if (classes <= 4) AT(out) = _mm256_zextps128_ps256(four);
        else _mm_storeu_ps(out + k, four);
#else
        out[k] = KERNEL(total)(sa), out[k + 1] = KERNEL(total)(sb);
        out[k + 2] = KERNEL(total)(sc), out[k + 3] = KERNEL(total)(sd);
#endif
    }
}

static TARGET void KERNEL(logits)(const float *z, const float *limit, float *inputs,
                                  const float *weights, int width, int stride, int classes,
                                  float *out) {
    for (int j = 0; j < width; j += LANES) AT(inputs + j) = KERNEL(clip)(AT(z + j), AT(limit + j));
    KERNEL(dots)(inputs, weights, width, stride, classes, out);
}

static TARGET float KERNEL(softmax)(float *values, int n) {
    const i32x8 lane = {0, 1, 2, 3, 4, 5, 6, 7};
    float top = values[0];
    for (int k = 1; k < n; k++) top = values[k] > top ? values[k] : top;
    f32x8 sums = {0};
    for (int k = 0; k < n; k += LANES) {
        i32x8 real = lane < n - k;
        f32x8 gap = (f32x8)((i32x8)(AT(values + k) - top) & real);
        sums += AT(values + k) = (f32x8)((i32x8)KERNEL(exp_of_negative)(gap) & real);
    }
    float sum = KERNEL(total)(sums), share = 1 / sum;
    for (int k = 0; k < n; k += LANES) AT(values + k) *= share;
    return top;
}

static TARGET void KERNEL(descend)(float *weights, const float *inputs, const float *steps,
                                   int width, int stride, int classes) {
    for (int k = 0; k < classes; k++, weights += stride) {
        float step = steps[k];
        for (int j = 0; j < width; j += LANES) AT(weights + j) -= step * AT(inputs + j);
    }
}

/* `count` vectors of outputs. Even and odd inputs sum apart, to keep the multiplier busy. */
HELPER f32x8 KERNEL(product)(const float *matrix, const float *in, float *out, int size,
                             const int count) {
    f32x8 even[4] = {{0}}, odd[4] = {{0}}, squares = {0};
    for (int j = 0; j < size; j += 2, matrix += 2 * size)
        for (int v = 0; v < count; v++) {
            even[v] += in[j] * AT(matrix + v * LANES);
            odd[v] += in[j + 1] * AT(matrix + size + v * LANES);
        }
    for (int v = 0; v < count; v++) {
        f32x8 sum = AT(out + v * LANES) = even[v] + odd[v];
        squares += sum * sum;
    }
    return squares;
}

static TARGET float KERNEL(transform)(const float *matrix, const float *in, float *out,
                                      int blocks, int size) {
    f32x8 squares = {0};
    for (int b = 0; b < blocks; b++, matrix += size * size, in += size, out += size)
        for (int i = 0; i < size; i += 4 * LANES) switch ((size - i) / LANES) {
            case 1: squares += KERNEL(product)(matrix + i, in, out + i, size, 1); break;
            case 2: squares += KERNEL(product)(matrix + i, in, out + i, size, 2); break;
            case 3: squares += KERNEL(product)(matrix + i, in, out + i, size, 3); break;
            default: squares += KERNEL(product)(matrix + i, in, out + i, size, 4);
        }
    return KERNEL(total)(squares);
}

static TARGET void KERNEL(weigh_residual)(const float *row, const float *mean, float root, int width,
                                          float *out, float *sums) {
    for (int j = 0; j < width; j += LANES) {
        f32x8 value = AT(out + j) = root * (AT(row + j) - AT(mean + j));
        AT(sums + j) += root * value;
    }
}

static TARGET void KERNEL(add_gram)(const float *rows, int n, int blocks, int size, double *gram) {
    ptrdiff_t stride = (ptrdiff_t)blocks * size;
    for (int b = 0; b < blocks; b++, rows += size, gram += size * size)
        for (int i = 0; i < size; i += LANES)
            for (int j = 0; j <= i; j += LANES) {
                f32x8 tile[LANES] = {{0}};
                for (const float *row = rows; row < rows + n * stride; row += stride)
                    for (int a = 0; a < LANES; a++) tile[a] += row[i + a] * AT(row + j);
                float sums[LANES][LANES];
                memcpy(sums, tile, sizeof sums);
                for (int a = 0; a < LANES; a++)
                    for (int c = 0; c < LANES; c++) gram[(i + a) * size + j + c] += sums[a][c];
            }
}

/* The comparisons let a missing value through, and turn a NaN shift into a finite one. */
#define DENOISE(name, real)                                                                  \
    static TARGET void KERNEL(name)(const real *row, const float *noise, const double *spread, \
                                    const double *reach, const double *low, const double *high, \
                                    double *restrict out, int n) {                           \
        for (int j = 0; j < n; j++) {                                                        \
            double shift = noise[j] * spread[j], most = reach[j], a = low[j], b = high[j];   \
            shift = shift < most ? shift : most;                                             \
            double value = row[j] - (shift > -most ? shift : -most);                         \
            value = value < a ? a : value;                                                   \
            out[j] = value > b ? b : value;                                                  \
        }                                                                                    \
    }
DENOISE(denoise32, float)
DENOISE(denoise64, double)
#undef DENOISE
