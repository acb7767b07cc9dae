/* The vector kernels, compiled once for any processor and once for AVX2 with FMA. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "simd_table.h"

/* Unaligned, so that any array can be read through them. */
typedef float f32x8 __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t i32x8 __attribute__((vector_size(32), aligned(4), may_alias));
typedef double f64x4 __attribute__((vector_size(32), aligned(8), may_alias));
#define AT(pointer) (*(f32x8 *)(pointer))

#define KERNEL(name) name##_baseline
#define TARGET
#include "simd_lanes.h"
#include "simd_tree.h"
#include "simd_algebra.h"
#include "simd_histogram.h"
static const Kernels baseline_kernels = KERNEL_TABLE;
#undef KERNEL
#undef TARGET

#if defined(__x86_64__)
#include <immintrin.h>
#define WITH_AVX2
#define KERNEL(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#include "simd_lanes.h"
#include "simd_tree.h"
#include "simd_algebra.h"
#include "simd_histogram.h"
static const Kernels avx2_table = KERNEL_TABLE;

static const Kernels *avx2_kernels(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &avx2_table : NULL;
}
#else
static const Kernels *avx2_kernels(void) { return NULL; }
#endif
