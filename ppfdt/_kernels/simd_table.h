/* The kernels' constants, structs and signatures. simd.pxd explains each of them. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { LANES = 8, WIDEST = 16, BINS = 32, QUEUE = 64, MIXTURE_BINS = 48, CELLS = 64 };
enum { QUANTILES = 16, MAX_QUEUED = LANES };
enum { HAS_NAN = 1, HAS_INFINITY = 2, XLOGX_SIZE = 1 << 15 };

typedef struct {
    const double *scalings;
    float *weights;
    const float *limit, *bias;
    int features, width, stride, classes;
} LeafTable;

typedef struct {
    const char *row;
    int32_t node, label;
    float weight, step, intercept_step;
} QueuedRow;

typedef struct {
    const float *triangles, *means, *log_scales, *tails, *steps;
    const int32_t *shapes;
    int values, blocks, size, triangle_size, tail_size;
} GaussianTable;

typedef struct {
    const float *logs, *log_weights;
    const int32_t *starts;
    ptrdiff_t per_column, per_cell;
    int columns;
} CellTable;

typedef struct {
    const int32_t *starts;
    const float *pool_smoothing;
    int classes, stride;
    float smoothing, pull, faint, unexplained;
} Deconvolution;

typedef struct {
    int (*non_finite32)(const float *, ptrdiff_t);
    int (*non_finite64)(const double *, ptrdiff_t);
    void (*standardise32)(const float *, const double *, const double *, float *, int);
    void (*standardise64)(const double *, const double *, const double *, float *, int);
    void (*find_bins)(const float *, int, const float *, int, int32_t *, float *, int32_t *);
    void (*add_xlogx)(const double *, double, double, const double *, double *, int);
    void (*tile_logits)(const LeafTable *, const char *, ptrdiff_t, int, int, const int32_t *,
                        float *, int);
    float (*softmax)(float *, int);
    void (*queued_logits)(const LeafTable *, const QueuedRow *, int, int, float *, float *, int);
    void (*queued_errors)(const QueuedRow *, int, int, float *, int);
    void (*descend_queued)(const LeafTable *, const QueuedRow *, int, const float *, const float *, int);
    void (*pull_towards)(float *, const float *, float, ptrdiff_t);
    double (*to_responsibilities)(float *, int, int, int);
    float (*thin_shares)(const float *, const float *, float, int, int32_t *, float *, int32_t *);
    void (*add_moments)(const float *, int, const int32_t *, const float *, int, const float *, int,
                        float *, double *, double *);
    void (*denoise)(const char *, int, const float *, const double *, double *, int);
    void (*project)(const char *, ptrdiff_t, int, const int32_t *, int, const double *, int, float,
                    float *, int);
    void (*to_columns)(const float *, int, int, int, float *, int);
    void (*class_logs)(const float *, const int32_t *, int, int, int, float *);
    void (*to_shares)(float *, float, const float *, int, int, int);
    void (*to_power)(float *, float, int, int, int);
    void (*find_leaders)(const float *, int, int, int, int32_t *, float *);
    void (*write_shares)(const float *, int, int, int, double *);
    void (*gaussian_logs)(const GaussianTable *, int, int, const float *, int, int, float *,
                          float *, float *);
    void (*add_category_logs)(const float *, ptrdiff_t, const int32_t *, int, int, int, int, float *);
    float (*eliminate)(const float *, int, const float *, const int32_t *, int, float *, int);
    void (*locate)(const float *, const float *, int, int, int, int, uint8_t *);
    void (*to_log_ratios)(float *, ptrdiff_t, int, int);
    void (*cell_logs)(const CellTable *, const uint8_t *, int, int, int, int, float *, int);
    void (*responsibilities)(const CellTable *, const uint8_t *, const int32_t *, int, float *, int);
    void (*count_cells)(const CellTable *, const uint8_t *, const int32_t *, int, const float *,
                        int, float *);
    void (*weigh_cells)(const CellTable *, const float *, const uint8_t *, int, int, const float *,
                        int, float *);
    void (*pick_bins)(const float *, const float *, const uint8_t *, const float *, int, int32_t *);
    void (*pick_components)(float *, int, int, const uint32_t *, int, int, int32_t *);
    void (*normals)(const uint32_t *, int, int, float *);
    void (*add_products)(const GaussianTable *, const float *, const int32_t *, const float *,
                         const int32_t *, int, float *);
    void (*tabulate_bins)(const float *, const float *, int, int, uint8_t *);
    void (*draw_bins)(const uint8_t *, const uint8_t *, const int32_t *, const uint32_t *, int,
                      int, int32_t *);
    void (*noise_into_bins)(const float *, const float *, const int32_t *, const uint32_t *, int,
                            float, float, int, float *);
    void (*deconvolve)(const Deconvolution *, const float *, const float *, int, float *);
    float (*compare_pair)(const float *, const float *, int, const float *, int, const float *,
                          const float *, float *, float *, float *);
} Kernels;

#define KERNEL_TABLE \
    {KERNEL(non_finite32), KERNEL(non_finite64), KERNEL(standardise32), KERNEL(standardise64), \
    KERNEL(find_bins), KERNEL(add_xlogx), KERNEL(tile_logits), KERNEL(softmax), \
    KERNEL(queued_logits), KERNEL(queued_errors), KERNEL(descend_queued), KERNEL(pull_towards), \
    KERNEL(to_responsibilities), KERNEL(thin_shares), KERNEL(add_moments), KERNEL(denoise), \
    KERNEL(project), KERNEL(to_columns), KERNEL(class_logs), KERNEL(to_shares), KERNEL(to_power), \
    KERNEL(find_leaders), KERNEL(write_shares), KERNEL(gaussian_logs), KERNEL(add_category_logs), \
    KERNEL(eliminate), KERNEL(locate), KERNEL(to_log_ratios), KERNEL(cell_logs), \
    KERNEL(responsibilities), KERNEL(count_cells), KERNEL(weigh_cells), KERNEL(pick_bins), \
    KERNEL(pick_components), KERNEL(normals), KERNEL(add_products), KERNEL(tabulate_bins), \
    KERNEL(draw_bins), KERNEL(noise_into_bins), KERNEL(deconvolve), KERNEL(compare_pair)}
