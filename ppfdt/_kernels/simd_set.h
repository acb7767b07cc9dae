/* One set of kernels, for the KERNEL, TARGET and WIDE in force.
   Every sum runs in a fixed order, so no result depends on batches or threads. */
#include "simd_lanes.h"
#include "simd_wide.h"

#include "simd_tree.h"
#include "simd_rows.h"

#include "simd_algebra.h"
#include "simd_classes.h"
#include "simd_counts.h"
#include "simd_draws.h"
#include "simd_gaussian.h"
#include "simd_histogram.h"
#include "simd_leaves.h"
#include "simd_moments.h"

static const Kernels KERNEL(table) = KERNEL_TABLE;

#undef floats
#undef ints
#undef words
#undef doubles
#undef where
#undef KERNEL
#undef TARGET
#undef WIDE
