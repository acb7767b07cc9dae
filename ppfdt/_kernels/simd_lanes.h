/* Operations on eight floats that the kernels share. Included once per instruction set. */
#undef HELPER
#define HELPER static inline __attribute__((always_inline)) TARGET

HELPER f32x8 KERNEL(splat)(float x) { return (f32x8){x, x, x, x, x, x, x, x}; }

#ifdef WITH_NEON
/* NEON holds eight floats in two registers. */
#define HALF(a, i) ((float32x4_t){a[4 * i], a[4 * i + 1], a[4 * i + 2], a[4 * i + 3]})
HELPER f32x8 joined(float32x4_t low, float32x4_t high) {
    union { float32x4_t halves[2]; f32x8 whole; } both = {{low, high}};
    return both.whole;
}
#define CHOSEN(compare, i) vbslq_f32(compare(HALF(a, i), HALF(b, i)), HALF(a, i), HALF(b, i))
#endif

/* The minimum and maximum, lane by lane. Both give b where a is NaN. */
HELPER f32x8 KERNEL(least)(f32x8 a, f32x8 b) {
#ifdef WITH_AVX2
    return _mm256_min_ps(a, b);
#elif defined(WITH_NEON)
    return joined(CHOSEN(vcltq_f32, 0), CHOSEN(vcltq_f32, 1));
#else
    for (int i = 0; i < LANES; i++) b[i] = a[i] < b[i] ? a[i] : b[i];
    return b;
#endif
}

HELPER f32x8 KERNEL(most)(f32x8 a, f32x8 b) {
#ifdef WITH_AVX2
    return _mm256_max_ps(a, b);
#elif defined(WITH_NEON)
    return joined(CHOSEN(vcgtq_f32, 0), CHOSEN(vcgtq_f32, 1));
#else
    for (int i = 0; i < LANES; i++) b[i] = a[i] > b[i] ? a[i] : b[i];
    return b;
#endif
}

/* The sum of the lanes, and then the largest of them. */
HELPER float KERNEL(total)(f32x8 a) {
#ifdef WITH_AVX2
    __m128 half = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + _mm_movehdup_ps(half)[0];
#elif defined(WITH_NEON)
    return vaddvq_f32(HALF(a, 0) + HALF(a, 1));
#else
    return ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]));
#endif
}

HELPER float KERNEL(largest)(f32x8 a) {
#ifdef WITH_AVX2
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ps(half, _mm_movehdup_ps(half))[0];
#elif defined(WITH_NEON)
    return vmaxnmvq_f32(vmaxnmq_f32(HALF(a, 0), HALF(a, 1)));
#else
    float top = a[0];
    for (int i = 1; i < LANES; i++) top = a[i] > top ? a[i] : top;
    return top;
#endif
}

/* e^x for x <= 0, as 2^whole times a Taylor series of the rest. The floor keeps later
   arithmetic clear of subnormal numbers, which are slow. */
#define EXP_OF_NEGATIVE(name, reals, whole_t, most)                                 \
    HELPER reals name(reals x) {                                                    \
        x = most(x, -30.0f - (reals){0});                                           \
        whole_t whole = __builtin_convertvector(x * 1.44269504f - 0.5f, whole_t);   \
        reals r = x - __builtin_convertvector(whole, reals) * 0.693147181f;         \
        reals r2 = r * r;                                                           \
        reals high = (1.0f / 24 + r * (1.0f / 120)) + r2 * (1.0f / 720);            \
        reals series = (1.0f + r) + r2 * ((0.5f + r * (1.0f / 6)) + r2 * high);     \
        return series * (reals)((whole + 127) << 23);                               \
    }
EXP_OF_NEGATIVE(KERNEL(exp_of_negative), f32x8, i32x8, KERNEL(most))
