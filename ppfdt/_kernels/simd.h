/* The vector kernels, compiled three times: for any processor, for AVX2 with FMA, and for AVX-512.

   Each time, simd_set.h is included with these macros:
     KERNEL(name)  the name with the instruction set's suffix;
     TARGET        the attribute that lets a function use that set;
     WIDE          the floats in one of its registers.
   simd_lanes.h has operations on eight floats (f32x8), and simd_wide.h on WIDE floats (floats).
   A HELPER is always inlined, so that its `const` arguments are constants to the compiler. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "simd_table.h"

/* Unaligned, so that any array can be read through them. */
typedef float f32x8 __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t i32x8 __attribute__((vector_size(32), aligned(4), may_alias));
#define AT(pointer) (*(f32x8 *)(pointer))

#define KERNEL(name) name##_baseline
#define TARGET
#define WIDE 4
#include "simd_set.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define WITH_AVX2
#define KERNEL(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma,popcnt")))
#define WIDE 8
#include "simd_set.h"

#define KERNEL(name) name##_avx512
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,avx2,fma,popcnt")))
#define WIDE 16
#include "simd_set.h"

#define HAS __builtin_cpu_supports
static const Kernels *kernels_of_width(int lanes) {
    int avx2 = HAS("avx2") && HAS("fma");
    int avx512 = avx2 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw");
    if (lanes == 16) return avx512 ? &table_avx512 : NULL;
    if (lanes == 8) return avx2 ? &table_avx2 : NULL;
    return &table_baseline;
}
#else
static const Kernels *kernels_of_width(int lanes) { return lanes == 4 ? &table_baseline : NULL; }
#endif
