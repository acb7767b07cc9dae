/* Small dense algebra on one row at a time, for leaf models and mixtures. */

/* out[k] = inputs . weights[k], four classes at a time. The classes' weights are `stride` apart. */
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
#define PAIRS(a, b) (f32x8)(_mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd))
        f32x8 first = PAIRS(sa, sb);
        f32x8 second = classes == 2 ? first : PAIRS(sc, sd);
        f32x8 sums = PAIRS(first, second);
#undef PAIRS
        __m128 four = _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
        /* The softmax can read a whole vector at once only if it was written whole. */
        if (classes <= 4) AT(out) = _mm256_zextps128_ps256(four);
        else _mm_storeu_ps(out + k, four);
#elif defined(WITH_NEON)
#define PAIRS(a, b) vpaddq_f32(HALF(a, 0) + HALF(a, 1), HALF(b, 0) + HALF(b, 1))
        vst1q_f32(out + k, vpaddq_f32(PAIRS(sa, sb), PAIRS(sc, sd)));
#undef PAIRS
#else
        out[k] = KERNEL(total)(sa);
        out[k + 1] = KERNEL(total)(sb);
        out[k + 2] = KERNEL(total)(sc);
        out[k + 3] = KERNEL(total)(sd);
#endif
    }
}

/* A softmax in place, less 1 at `label`, which is -1 for none. Returns the largest input. */
HELPER float KERNEL(softmax_less_label)(float *values, int n, int label) {
    const i32x8 lane = {0, 1, 2, 3, 4, 5, 6, 7};
    f32x8 tops = KERNEL(splat)(-INFINITY), sums = {0};
    for (int k = 0; k < n; k += LANES) /* all bits set are a NaN, which is passed over */
        tops = KERNEL(most)((f32x8)((i32x8)AT(values + k) | (lane >= n - k)), tops);
    float top = KERNEL(largest)(tops);
    for (int k = 0; k < n; k += LANES) {
        i32x8 is_class = lane < n - k;
        f32x8 below_top = (f32x8)((i32x8)(AT(values + k) - top) & is_class);
        sums += AT(values + k) = (f32x8)((i32x8)KERNEL(exp_of_negative)(below_top) & is_class);
    }
    float share = 1 / KERNEL(total)(sums);
    for (int k = 0; k < n; k += LANES)
        AT(values + k) = AT(values + k) * share + __builtin_convertvector(lane == label - k, f32x8);
    return top;
}

static TARGET float KERNEL(softmax)(float *values, int n) {
    return KERNEL(softmax_less_label)(values, n, -1);
}

/* `denoise` for `count` values from j on. The comparisons let a missing value through, and
   turn a NaN shift into a finite one. */
HELPER void KERNEL(denoise_vector)(const char *row, const int single, const float *noise,
                                 const double *limits, ptrdiff_t n, ptrdiff_t j, int count,
                                 double *out) {
#define LIMIT(which) first_doubles(limits + (which) * n + j, 0, count)
    doubles shift = first_doubles(noise + j, 1, count) * LIMIT(0), reach = LIMIT(1);
    shift = greater(lesser(shift, reach), -reach);
    doubles value = first_doubles(row + j * (single ? 4 : 8), single, count) - shift;
    store_doubles(out + j, lesser(LIMIT(3), greater(LIMIT(2), value)), count);
#undef LIMIT
}

static TARGET void KERNEL(denoise)(const char *row, int single, const float *noise,
                                   const double *limits, double *out, int n) {
    int j = 0;
    for (; j + WIDE / 2 <= n; j += WIDE / 2)
        if (single) KERNEL(denoise_vector)(row, 1, noise, limits, n, j, WIDE / 2, out);
        else KERNEL(denoise_vector)(row, 0, noise, limits, n, j, WIDE / 2, out);
    if (j < n) KERNEL(denoise_vector)(row, single, noise, limits, n, j, n - j, out);
}
