/* Kernels that check, bin and scan rows. Included once per instruction set. */

/* Exponent bits that are all set mark NaN or infinity, so clean data takes one integer pass. */
#define NON_FINITE(name, real, word, exponent)                                            \
    static TARGET int KERNEL(name)(const real *values, ptrdiff_t n) {                   \
        word carried = 0;                                                               \
        for (ptrdiff_t i = 0; i < n; i++) {                                             \
            word bits;                                                                  \
            memcpy(&bits, values + i, sizeof bits);                                     \
            carried |= (bits & exponent) + (exponent & -exponent);                      \
        }                                                                               \
        if (!(carried >> (8 * sizeof(word) - 1))) return 0;                             \
        int infinite = 0;                                                               \
        for (ptrdiff_t i = 0; i < n; i++)                                               \
            infinite |= (values[i] == (real)INFINITY) | (values[i] == -(real)INFINITY); \
        return infinite ? HAS_INFINITY : HAS_NAN;                                       \
    }
NON_FINITE(non_finite32, float, uint32_t, 0x7f800000u)
NON_FINITE(non_finite64, double, uint64_t, 0x7ff0000000000000u)
#undef NON_FINITE

#ifdef WITH_AVX2
/* Standardise four values at a time. The last four may overlap those before. */
#define FOUR_float(x) _mm256_cvtps_pd(_mm_loadu_ps(x))
#define FOUR_double(x) _mm256_loadu_pd(x)
#define FOUR(real, j)                                                                      \
    _mm_storeu_ps(z + j, _mm256_cvtpd_ps((FOUR_##real(x + j) - FOUR_double(centre + j)) *  \
                                         FOUR_double(scale + j)))
#define BY_FOURS(real)                                                                     \
    if (n >= 4) {                                                                          \
        for (ptrdiff_t j = 0; j < n - 4; j += 4) FOUR(real, j);                            \
        FOUR(real, n - 4);                                                                 \
        return;                                                                            \
    }
#else
#define BY_FOURS(real)
#endif
#define STANDARDISE(name, real)                                                            \
    HELPER void KERNEL(name)(const real *x, const double *centre, const double *scale,     \
                             float *restrict z, int n) {                                   \
        BY_FOURS(real)                                                                     \
        for (int j = 0; j < n; j++) z[j] = (float)((x[j] - centre[j]) * scale[j]);         \
    }
STANDARDISE(standardise32, float)
STANDARDISE(standardise64, double)
#undef STANDARDISE
#undef BY_FOURS

#ifdef WITH_AVX2
/* Transpose eight floats of each of eight rows. */
HELPER void KERNEL(transpose_eight)(const float *rows, int stride, __m256 *columns) {
    for (int half = 0; half < LANES; half += 4) {
        __m256 r[4];
        for (int i = 0; i < 4; i++)
            r[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(rows + i * stride + half)),
                                        _mm_loadu_ps(rows + (i + 4) * stride + half), 1);
        __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpackhi_ps(r[0], r[1]);
        __m256 c = _mm256_unpacklo_ps(r[2], r[3]), d = _mm256_unpackhi_ps(r[2], r[3]);
        columns[half] = _mm256_shuffle_ps(a, c, 0x44);
        columns[half + 1] = _mm256_shuffle_ps(a, c, 0xee);
        columns[half + 2] = _mm256_shuffle_ps(b, d, 0x44);
        columns[half + 3] = _mm256_shuffle_ps(b, d, 0xee);
    }
}

/* A binary search of a register of values at once, with one feature's edges held in registers. */
HELPER void KERNEL(search_eight)(const float *queue, int stride, const float *edges, int features,
                                 int32_t *bins) {
    __m256 columns[QUEUE / LANES][LANES];
    for (int g = 0; g < QUEUE / LANES; g++)
        KERNEL(transpose_eight)(queue + g * LANES * stride, stride, columns[g]);
#if WIDE == 16
    for (int j = 0; j < features; j++)
        for (int g = 0; g < QUEUE / LANES; g += 2) {
            const float *e = edges + j * BINS;
            __m512 z = _mm512_insertf32x8(_mm512_castps256_ps512(columns[g][j]), columns[g + 1][j], 1);
            __m512i bin = _mm512_maskz_set1_epi32(_mm512_cmp_ps_mask(z, ALL(e[15]), _CMP_GT_OQ), 16);
            for (int step = BINS / 4; step; step /= 2) {
                floats edge = _mm512_permutex2var_ps(WIDE_AT(e), (__m512i)((ints)bin + (step - 1)), WIDE_AT(e + 16));
                bin = _mm512_mask_add_epi32(bin, _mm512_cmp_ps_mask(z, edge, _CMP_GT_OQ), bin, _mm512_set1_epi32(step));
            }
            _mm512_storeu_si512(bins + j * QUEUE + g * LANES,
                                _mm512_mask_set1_epi32(bin, _mm512_cmp_ps_mask(z, z, _CMP_UNORD_Q), BINS));
        }
#else
    for (int j = 0; j < features; j++) {
        const float *e = edges + j * BINS;
        /* The edges that a binary search meets: at its second and third step, its fourth, and its last. */
        __m256 coarse = _mm256_setr_ps(0, e[15], e[7], e[23], e[3], e[11], e[19], e[27]);
        __m256 middle = _mm256_setr_ps(e[1], e[5], e[9], e[13], e[17], e[21], e[25], e[29]);
        __m256 low = _mm256_setr_ps(e[0], e[2], e[4], e[6], e[8], e[10], e[12], e[14]);
        __m256 high = _mm256_setr_ps(e[16], e[18], e[20], e[22], e[24], e[26], e[28], e[30]);
        for (int g = 0; g < QUEUE / LANES; g++) {
            f32x8 z = columns[g][j];
#define PICK(table) (f32x8) _mm256_permutevar8x32_ps(table, (__m256i)at)
            i32x8 upper = z > e[15], at = 2 - upper;
            at = at + at - (z > PICK(coarse));
            at = at + at - (z > PICK(coarse));
            at = at + at - (z > PICK(middle));
            at = at + at - (z > (f32x8)_mm256_blendv_ps(PICK(low), PICK(high), (__m256)upper));
#undef PICK
            i32x8 present = z == z;
            *(i32x8 *)(bins + j * QUEUE + g * LANES) = ((at - BINS) & present) | (BINS & ~present);
        }
    }
#endif
}

#elif defined(WITH_NEON)
/* Transpose four floats of each of four rows. */
HELPER float32x4x4_t transposed_four(const float *rows, int stride) {
    float32x4x2_t even = vzipq_f32(vld1q_f32(rows), vld1q_f32(rows + 2 * stride));
    float32x4x2_t odd = vzipq_f32(vld1q_f32(rows + stride), vld1q_f32(rows + 3 * stride));
    float32x4x2_t low = vzipq_f32(even.val[0], odd.val[0]);
    float32x4x2_t high = vzipq_f32(even.val[1], odd.val[1]);
    return (float32x4x4_t){{low.val[0], low.val[1], high.val[0], high.val[1]}};
}

/* The same search. NEON looks up bytes, in a table of four registers, and so of 16 floats. */
HELPER void KERNEL(search_eight)(const float *queue, int stride, const float *edges, int features,
                                 int32_t *bins) {
    float32x4x4_t columns[QUEUE / WIDE][LANES / WIDE];
    for (int g = 0; g < QUEUE / WIDE; g++)
        for (int half = 0; half < LANES / WIDE; half++)
            columns[g][half] = transposed_four(queue + g * WIDE * stride + half * WIDE, stride);
    for (int j = 0; j < features; j++) {
        /* Only the last step of a binary search meets the even edges. */
        uint8x16x4_t even, odd;
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++) {
            float32x4x2_t pairs = vld2q_f32(edges + j * BINS + 2 * WIDE * part);
            even.val[part] = (uint8x16_t)pairs.val[0];
            odd.val[part] = (uint8x16_t)pairs.val[1];
        }
        for (int g = 0; g < QUEUE / WIDE; g++) {
            floats z = columns[g][j / WIDE].val[j % WIDE];
#define PICK(table, at) (floats) vqtbl4q_u8(table, (uint8x16_t)((at) * 0x04040404 + 0x03020100))
            ints pair = {0};
            for (int step = BINS / 4; step; step /= 2) pair += (z > PICK(odd, pair + step - 1)) & step;
            ints bin = 2 * pair - (z > PICK(even, pair));
#undef PICK
            ints present = z == z;
            *(ints *)(bins + j * QUEUE + g * WIDE) = (bin & present) | (BINS & ~present);
        }
    }
}
#endif

static TARGET void KERNEL(find_bins)(const float *queue, int stride, const float *edges,
                                     int features, int32_t *bins, float *range, int32_t *repeats) {
    f32x8 low = KERNEL(splat)(INFINITY), high = -low;
    for (int i = 0; i < QUEUE; i++) {
        low = KERNEL(least)(AT(queue + i * stride), low);
        high = KERNEL(most)(AT(queue + i * stride), high);
    }
    AT(range) = low;
    AT(range + LANES) = high;
#if defined(WITH_AVX2) || defined(WITH_NEON)
    KERNEL(search_eight)(queue, stride, edges, features, bins);
#else
    for (int i = 0; i < QUEUE; i++)
        for (int j = 0; j < features; j++) {
            float z = queue[i * stride + j];
            int bin = 0;
            for (int step = BINS / 2; step; step /= 2)
                bin += (z > edges[j * BINS + bin + step - 1]) * step;
            bins[j * QUEUE + i] = z == z ? bin : BINS;
        }
#endif
    for (int j = 0; j < features; j++) {
        const int32_t *feature_bins = bins + j * QUEUE;
        int32_t equal = 0;
        for (int i = 0; i < QUEUE - LANES; i++) equal += feature_bins[i] == feature_bins[i + LANES];
        repeats[j] = equal;
    }
}

static TARGET void KERNEL(add_xlogx)(const double *left, double total, double weight,
                                     const double *table, double *restrict sums, int n) {
    if (table && total < XLOGX_SIZE) {
        int whole = (int)total, i = 0;
#ifdef WITH_AVX2
        for (; i + 4 <= n; i += 4) {
            __m128i count = _mm256_cvttpd_epi32(_mm256_loadu_pd(left + i));
            __m128i rest = _mm_sub_epi32(_mm_set1_epi32(whole), count);
            __m256d both = _mm256_i32gather_pd(table, count, 8) + _mm256_i32gather_pd(table, rest, 8);
            _mm256_storeu_pd(sums + i, _mm256_loadu_pd(sums + i) + weight * both);
        }
#endif
        for (; i < n; i++) sums[i] += weight * (table[(int)left[i]] + table[whole - (int)left[i]]);
        return;
    }
    for (int i = 0; i < n; i++) {
        double a = left[i], b = total - a;
        sums[i] += weight * ((a > 0 ? a * log2(a) : 0) + (b > 0 ? b * log2(b) : 0));
    }
}
