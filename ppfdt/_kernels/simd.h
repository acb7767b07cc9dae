/* The vector kernels, compiled once for any processor, and once more for each instruction set
   that this one's family may have: AVX2 with FMA and AVX-512 on x86-64, and NEON on Arm.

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

#elif defined(__aarch64__)
#include <arm_neon.h>
#define WITH_NEON
#define KERNEL(name) name##_neon
#define TARGET /* every 64-bit Arm processor has NEON */
#define WIDE 4
#include "simd_set.h"
#endif

/* The kernels of an instruction set, or NULL if this processor lacks it. */
static const Kernels *kernels_named(const char *name) {
#ifdef WITH_AVX2
#define HAS __builtin_cpu_supports
    int avx2 = HAS("avx2") && HAS("fma");
    int avx512 = avx2 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw");
    if (avx512 && !strcmp(name, "avx512")) return &table_avx512;
    if (avx2 && !strcmp(name, "avx2")) return &table_avx2;
#endif
#ifdef WITH_NEON
    if (!strcmp(name, "neon")) return &table_neon;
#endif
    return strcmp(name, "baseline") ? NULL : &table_baseline;
}
