/* The kernels' signatures. simd.pxd says what each does. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { LANES = 8, BINS = 32, QUEUE = 64, ROWS_ABREAST = 16 };
enum { HAS_NAN = 1, HAS_INFINITY = 2, XLOGX_SIZE = 1 << 15 };

typedef struct {
    const double *scalings;
    const float *weights, *limit;
    float *inputs;
    int features, width, stride, classes;
} LeafTable;

typedef struct {
    int (*non_finite32)(const float *, ptrdiff_t);
    int (*non_finite64)(const double *, ptrdiff_t);
    void (*standardise32)(const float *, const double *, const double *, float *, int);
    void (*standardise64)(const double *, const double *, const double *, float *, int);
    void (*find_bins)(const float *, int, const float *, int32_t *, float *, int32_t *);
    void (*add_xlogx)(const double *, double, double, const double *, double *, int);
    void (*logits)(const float *, const float *, float *, const float *, int, int, int, float *);
    void (*tile_logits)(const LeafTable *, const char *, ptrdiff_t, int, int, const int32_t *,
                        float *, float *);
    float (*softmax)(float *, int);
    void (*descend)(float *, const float *, const float *, int, int, int);
    float (*transform)(const float *, const float *, float *, int, int);
    void (*add_gram)(const float *, int, int, int, double *);
    void (*denoise32)(const float *, const float *, const double *, const double *, const double *,
                      const double *, double *, int);
    void (*denoise64)(const double *, const float *, const double *, const double *, const double *,
                      const double *, double *, int);
    void (*add_distances)(const double *, const double *, const double *, int, int, double *);
    void (*gather_sum)(const float *, const uint8_t *, int, ptrdiff_t, ptrdiff_t, int, float *);
    void (*scatter_add)(float *, const uint8_t *, int, ptrdiff_t, ptrdiff_t, int, const float *);
    int (*pick_product)(const float *, const float *, int, float);
} Kernels;

#define KERNEL_TABLE                                                                           \
    {KERNEL(non_finite32), KERNEL(non_finite64), KERNEL(standardise32), KERNEL(standardise64), \
     KERNEL(find_bins),    KERNEL(add_xlogx),    KERNEL(logits),        KERNEL(tile_logits),   \
     KERNEL(softmax),      KERNEL(descend),      KERNEL(transform),     KERNEL(add_gram),      \
     KERNEL(denoise32),    KERNEL(denoise64),    KERNEL(add_distances), KERNEL(gather_sum),    \
     KERNEL(scatter_add),  KERNEL(pick_product)}
