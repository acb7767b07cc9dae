/* Operations on a whole register of WIDE floats. With these, a kernel is written once for all. */
#define floats KERNEL(floats)
#define ints KERNEL(ints)
#define words KERNEL(words)
#define doubles KERNEL(doubles)
typedef float floats __attribute__((vector_size(4 * WIDE), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * WIDE), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * WIDE), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(4 * WIDE), aligned(8), may_alias));

/* The register at a pointer; x in every lane; and each lane's index. */
#define WIDE_AT(pointer) (*(floats *)(pointer))
#define ALL(x) ((float)(x) - (floats){0})
#define LANE (*(const ints *)(const int32_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

/* Choose one of three ways to write an operation. */
#undef BY_WIDTH
#if WIDE == 16
#define BY_WIDTH(avx512, avx2, baseline) avx512
#elif WIDE == 8
#define BY_WIDTH(avx512, avx2, baseline) avx2
#else
#define BY_WIDTH(avx512, avx2, baseline) baseline
#endif

/* The compiler turns portable code into NEON. This is for where one instruction does more. */
#undef NEON_OR
#ifdef WITH_NEON
#define NEON_OR(neon, baseline) neon
#else
#define NEON_OR(neon, baseline) baseline
#endif

/* As np.where. A comparison gives a mask: -1 in the lanes where it holds, and 0 in the others. */
#define where KERNEL(where)
HELPER floats where(ints chosen, floats a, floats b) {
    return (floats)(((ints)a & chosen) | ((ints)b & ~chosen));
}

/* The minimum and maximum, lane by lane. Both give b where a is NaN. */
#define smaller KERNEL(smaller)
HELPER floats smaller(floats a, floats b) {
    return BY_WIDTH(_mm512_min_ps(a, b), _mm256_min_ps(a, b), where(a < b, a, b));
}

#define larger KERNEL(larger)
HELPER floats larger(floats a, floats b) {
    return BY_WIDTH(_mm512_max_ps(a, b), _mm256_max_ps(a, b), where(a > b, a, b));
}

#define clipped_or_zero KERNEL(clipped_or_zero) /* a within its bounds, or 0 for NaN */
HELPER floats clipped_or_zero(floats a, floats low, floats high) {
    return BY_WIDTH(_mm512_maskz_min_ps(_mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), larger(a, low), high),
                    where(a == a, smaller(larger(a, low), high), ALL(0)),
                    where(a == a, smaller(larger(a, low), high), ALL(0)));
}

#define from_or_zero KERNEL(from_or_zero) /* a - origin, or 0 for NaN */
HELPER floats from_or_zero(floats a, float origin) {
    return BY_WIDTH(_mm512_maskz_sub_ps(_mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, ALL(origin)),
                    where(a == a, a - origin, ALL(0)), where(a == a, a - origin, ALL(0)));
}

#define sum_of KERNEL(sum_of)
HELPER float sum_of(floats a) {
    return BY_WIDTH(_mm512_reduce_add_ps(a), KERNEL(total)(a),
                    NEON_OR(vaddvq_f32(a), (a[0] + a[2]) + (a[1] + a[3])));
}

#define largest_of KERNEL(largest_of)
HELPER float largest_of(floats a) {
    return BY_WIDTH(_mm512_reduce_max_ps(a), KERNEL(largest)(a),
                    NEON_OR(vmaxnmvq_f32(a),
                            KERNEL(largest)(((f32x8){a[0], a[1], a[2], a[3], a[0], a[1], a[2], a[3]}))));
}

#define count_up_to KERNEL(count_up_to) /* the number of lanes where a <= limit */
HELPER int count_up_to(floats a, floats limit) {
    return BY_WIDTH(__builtin_popcount(_mm512_cmp_ps_mask(a, limit, _CMP_LE_OQ)),
                    __builtin_popcount(_mm256_movemask_ps((__m256)(a <= limit))),
                    NEON_OR(-vaddvq_s32(a <= limit), (int)sum_of(where(a <= limit, ALL(1), ALL(0)))));
}

/* Each lane gets the sum of those up to it. */
#define running_sums KERNEL(running_sums)
HELPER floats running_sums(floats a) {
#if WIDE == 16
#define RAISED(by) (floats) _mm512_alignr_epi32((__m512i)a, _mm512_setzero_si512(), 16 - by)
    a += RAISED(1);
    a += RAISED(2);
    a += RAISED(4);
    a += RAISED(8);
#undef RAISED
#elif WIDE == 8
    a += (floats)_mm256_slli_si256((__m256i)a, 4);
    a += (floats)_mm256_slli_si256((__m256i)a, 8);
    a += _mm256_permute_ps(_mm256_permute2f128_ps(a, a, 0x08), 0xff);
#elif defined(WITH_NEON)
    a += vextq_f32(ALL(0), a, 3);
    a += vextq_f32(ALL(0), a, 2);
#else
    a += (floats){0, a[0], a[1], a[2]};
    a += (floats){0, 0, a[0], a[1]};
#endif
    return a;
}

/* Lane i gets the sum of vector i, of WIDE vectors. */
#define sums_of KERNEL(sums_of)
HELPER floats sums_of(const floats *given) {
    floats vectors[WIDE / 2];
#pragma GCC unroll 4
    for (int n = WIDE / 2; n; n /= 2, given = vectors)
#pragma GCC unroll 8
        for (int i = 0; i < n; i++) {
            floats a = given[2 * i], b = given[2 * i + 1];
            /* AVX2 adds within each half twice, which is cheap, and only then across the halves. */
            vectors[i] = BY_WIDTH(_mm512_permutex2var_ps(a, (__m512i)(2 * LANE), b) +
                                      _mm512_permutex2var_ps(a, (__m512i)(2 * LANE + 1), b),
                                  n > 1 ? _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd)
                                        : _mm256_blend_ps(a, b, 0xf0) + _mm256_permute2f128_ps(a, b, 0x21),
                                  NEON_OR(vpaddq_f32(a, b),
                                          ((floats){a[0], a[2], b[0], b[2]} + (floats){a[1], a[3], b[1], b[3]})));
        }
    return vectors[0];
}

/* Load from, or store to, a row that is padded to LANES, of which `count` values are left. */
#define padded_floats KERNEL(padded_floats)
HELPER floats padded_floats(const float *x, const int count) {
#if WIDE == 16
    if (count < WIDE) return _mm512_zextps256_ps512(AT(x));
#endif
    return WIDE_AT(x);
}

#define store_padded KERNEL(store_padded)
HELPER void store_padded(float *out, floats a, const int count) {
#if WIDE == 16
    if (count < WIDE) AT(out) = _mm512_castps512_ps256(a);
    else
#endif
    WIDE_AT(out) = a;
}

#define load_bytes KERNEL(load_bytes)
HELPER ints load_bytes(const uint8_t *x) {
#ifdef WITH_NEON
    uint32_t four;
    memcpy(&four, x, sizeof four);
    return (ints)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
#else
    return BY_WIDTH((ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)x)),
                    (ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)x)),
                    ((ints){x[0], x[1], x[2], x[3]}));
#endif
}

#define store_bytes KERNEL(store_bytes) /* for values from 0 to 255 */
HELPER void store_bytes(uint8_t *out, ints a) {
#if WIDE == 16
    _mm_storeu_si128((__m128i *)out, _mm512_cvtepi32_epi8((__m512i)a));
#elif WIDE == 8
    __m128i shorts = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)a), _mm256_extracti128_si256((__m256i)a, 1));
    _mm_storel_epi64((__m128i *)out, _mm_packus_epi16(shorts, shorts));
#elif defined(WITH_NEON)
    uint8x16_t lowest = vqtbl1q_u8((uint8x16_t)a, (uint8x16_t){0, 4, 8, 12});
    memcpy(out, &lowest, WIDE);
#else
    for (int i = 0; i < WIDE; i++) out[i] = a[i];
#endif
}

/* Write first + lane for each chosen lane, and count them. There must be room for every lane. */
#define list_lanes KERNEL(list_lanes)
HELPER int list_lanes(ints chosen, int first, int32_t *out) {
#if WIDE == 16
    __mmask16 mask = _mm512_movepi32_mask((__m512i)chosen);
    *(ints *)out = (ints)_mm512_maskz_compress_epi32(mask, (__m512i)(first + LANE));
    return __builtin_popcount(mask);
#else
    int count = 0;
    for (int i = 0; i < WIDE; i++) {
        out[count] = first + i;
        count -= chosen[i];
    }
    return count;
#endif
}

#define gathered KERNEL(gathered) /* table[at], lane by lane */
HELPER floats gathered(const float *table, ints at) {
    return BY_WIDTH(_mm512_i32gather_ps((__m512i)at, table, 4),
                    _mm256_i32gather_ps(table, (__m256i)at, 4),
                    ((floats){table[at[0]], table[at[1]], table[at[2]], table[at[3]]}));
}

#define of_bins KERNEL(of_bins) /* as `gathered`, from a table of MIXTURE_BINS */
HELPER floats of_bins(const float *table, ints at) {
#if WIDE == 16
    floats first = _mm512_permutex2var_ps(WIDE_AT(table), (__m512i)at, WIDE_AT(table + 16));
    return where(at < 32, first, _mm512_permutexvar_ps((__m512i)at, WIDE_AT(table + 32)));
#else
    return gathered(table, at);
#endif
}

/* As `gathered`, for indices from `first` to 2 * first - 1, where `first` is a power of two. */
#define looked_up KERNEL(looked_up)
HELPER floats looked_up(const float *table, const int first, ints at) {
#if WIDE == 4
    return gathered(table, at);
#else
#define PART(start) BY_WIDTH(_mm512_permutexvar_ps((__m512i)at, WIDE_AT(table + (start))), \
                             _mm256_permutevar8x32_ps(WIDE_AT(table + (start)), (__m256i)at), )
    floats entries = PART(first & -WIDE);
    for (int start = first + WIDE; start < 2 * first; start += WIDE)
        entries = where(at >= start, PART(start), entries);
#undef PART
    return entries;
#endif
}

/* These read no more than `count` values, which may be negative, and give zeros for the rest. */
#define FIRST(count) ((count) >= 16 ? 0xffff : (count) > 0 ? (1 << (count)) - 1 : 0)
#define FIRST_OF_EIGHT(count) ((uint8_t)FIRST(count))
#define first_floats KERNEL(first_floats)
HELPER floats first_floats(const float *x, int count) {
#if WIDE == 4
    if (count >= 4) return WIDE_AT(x);
    return (floats){count > 0 ? x[0] : 0, count > 1 ? x[1] : 0, count > 2 ? x[2] : 0, 0};
#else
    return BY_WIDTH(_mm512_maskz_loadu_ps(FIRST(count), x),
                    _mm256_maskload_ps(x, (__m256i)(LANE < count)), );
#endif
}

#define first_doubles KERNEL(first_doubles)
HELPER doubles first_doubles(const void *values, const int single, int count) {
    const float *x = values;
    const double *y = values;
    if (__builtin_constant_p(count) && count >= WIDE / 2)
        return single ? BY_WIDTH(_mm512_cvtps_pd(AT(x)), _mm256_cvtps_pd(_mm_loadu_ps(x)),
                                 ((doubles){x[0], x[1]}))
                      : BY_WIDTH(_mm512_loadu_pd(y), _mm256_loadu_pd(y), ((doubles){y[0], y[1]}));
#if WIDE == 16
    return single ? _mm512_cvtps_pd(_mm256_maskz_loadu_ps(FIRST_OF_EIGHT(count), x))
                  : _mm512_maskz_loadu_pd(FIRST_OF_EIGHT(count), y);
#elif WIDE == 8
    return single ? _mm256_cvtps_pd(_mm_maskload_ps(x, _mm256_castsi256_si128((__m256i)(LANE < count))))
                  : _mm256_maskload_pd(y, (__m256i)(LANE >> 1 < count));
#else
    if (count >= 2) return single ? (doubles){x[0], x[1]} : *(const doubles *)y;
    return (doubles){count < 1 ? 0 : single ? x[0] : y[0], 0};
#endif
}

#define store_doubles KERNEL(store_doubles) /* no more than `count`, which is at least 1 */
HELPER void store_doubles(double *out, doubles a, int count) {
    if (__builtin_constant_p(count) && count >= WIDE / 2) *(doubles *)out = a;
    else BY_WIDTH(_mm512_mask_storeu_pd(out, FIRST_OF_EIGHT(count), a),
                  _mm256_maskstore_pd(out, (__m256i)(LANE >> 1 < count), a),
                  (out[count > 1] = a[1], out[0] = a[0]));
}

/* As `smaller` and `larger`, for doubles. */
#define lesser KERNEL(lesser)
HELPER doubles lesser(doubles a, doubles b) {
    return BY_WIDTH(_mm512_min_pd(a, b), _mm256_min_pd(a, b), (doubles)where((ints)(a < b), (floats)a, (floats)b));
}

#define greater KERNEL(greater)
HELPER doubles greater(doubles a, doubles b) {
    return BY_WIDTH(_mm512_max_pd(a, b), _mm256_max_pd(a, b), (doubles)where((ints)(a > b), (floats)a, (floats)b));
}

#define narrowed KERNEL(narrowed) /* a and then b, as floats */
HELPER floats narrowed(doubles a, doubles b) {
    return BY_WIDTH(_mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a)), _mm512_cvtpd_ps(b), 1),
                    _mm256_set_m128(_mm256_cvtpd_ps(b), _mm256_cvtpd_ps(a)),
                    NEON_OR(vcvt_high_f32_f64(vcvt_f32_f64(a), b), ((floats){a[0], a[1], b[0], b[1]})));
}

#define exp_of KERNEL(exp_of) /* e^x for x <= 0 */
EXP_OF_NEGATIVE(exp_of, floats, ints, larger)

/* For x > 0, as 2^whole times a number near 1, whose log is a series in (m - 1) / (m + 1). */
#define log_of KERNEL(log_of)
HELPER floats log_of(floats x) {
    ints whole = ((ints)x - 0x3f3504f3) >> 23; /* those are the bits of sqrt(1 / 2) */
    floats m = (floats)((ints)x - whole * (1 << 23)), s = (m - 1) / (m + 1), s2 = s * s;
    floats series = 2 + s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7 + s2 * (2.0f / 9))));
    return s * series + __builtin_convertvector(whole, floats) * 0.693147181f;
}
