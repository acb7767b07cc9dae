/* Kernels that read a tile of the caller's rows. */

enum { KERNEL(SPAN) = 4 * LANES }; /* of a row's values, that are held in registers at once */

/* z = (x - centre) * scale, computed in float64, for `size` values from feature j on. In the last
   span the features end within the last LANES of them, and zeros follow. */
HELPER void KERNEL(scale_span)(const char *row, const int single, const double *centre,
                               ptrdiff_t features, ptrdiff_t j, const int size, const int is_last,
                               floats *z) {
#pragma GCC unroll 8
    for (int v = 0; v * WIDE < size; v++) {
        doubles halves[2] = {{0}};
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            const int at = v * WIDE + half * WIDE / 2;
            if (at >= size) continue;
            int left = is_last && at >= size - LANES ? features - j - at : WIDE;
            doubles x = first_doubles(row + (j + at) * (single ? 4 : 8), single, left);
            halves[half] = (x - first_doubles(centre + j + at, 0, left)) *
                           first_doubles(centre + features + j + at, 0, left);
        }
        z[v] = narrowed(halves[0], halves[1]);
    }
}

/* Call `function` on each span j of `width` values, with its last three arguments as constants. */
#define ONE_SPAN(size, is_last, function, ...) \
    is_single ? function(__VA_ARGS__, 1, size, is_last) : function(__VA_ARGS__, 0, size, is_last)
#define EACH_SPAN(width, ...)                                          \
    for (int j = 0; j < (width); j += KERNEL(SPAN))                    \
        switch (((width) - j + LANES - 1) / LANES) {                   \
            case 1: ONE_SPAN(LANES, 1, __VA_ARGS__); break;            \
            case 2: ONE_SPAN(2 * LANES, 1, __VA_ARGS__); break;        \
            case 3: ONE_SPAN(3 * LANES, 1, __VA_ARGS__); break;        \
            case 4: ONE_SPAN(4 * LANES, 1, __VA_ARGS__); break;        \
            default: ONE_SPAN(4 * LANES, 0, __VA_ARGS__);              \
        }

/* `project` for one span of each row. */
HELPER void KERNEL(project_span)(const char *rows, ptrdiff_t stride, const int32_t *picked, int n,
                                 const double *scaling, int features, float farthest, float *out,
                                 int width, int j, const int single, const int size,
                                 const int is_last) {
    for (ptrdiff_t i = 0; i < n; i++, out += width) {
        const char *row = rows + (picked ? picked[i] : i) * stride;
        floats z[KERNEL(SPAN) / WIDE];
        for (int byte = 0; byte < size * (single ? 4 : 8); byte += 64) /* the next tile's */
            __builtin_prefetch(row + n * stride + j * (single ? 4 : 8) + byte, 0, 2);
        KERNEL(scale_span)(row, single, scaling, features, j, size, is_last, z);
#pragma GCC unroll 8
        for (int v = 0; v * WIDE < size; v++) {
            floats clipped = smaller(ALL(farthest), larger(ALL(-farthest), z[v]));
            memcpy(out + j + v * WIDE, &clipped, (size - v * WIDE < WIDE ? LANES : WIDE) * sizeof(float));
        }
    }
}

static TARGET void KERNEL(project)(const char *rows, ptrdiff_t stride, int is_single,
                                   const int32_t *picked, int n, const double *scaling,
                                   int features, float farthest, float *out, int width) {
    EACH_SPAN(features, KERNEL(project_span), rows, stride, picked, n, scaling, features, farthest,
              out, width, j)
}

static TARGET void KERNEL(to_columns)(const float *rows, int stride, int n, int width,
                                      float *columns, int pitch) {
    for (int i = 0; i < n; i += LANES)
        for (int j = 0; j < width; j += LANES) {
            const float *corner = rows + (ptrdiff_t)i * stride + j;
            float *out = columns + (ptrdiff_t)j * pitch + i;
#ifdef WITH_AVX2
            __m256 transposed[LANES];
            KERNEL(transpose_eight)(corner, stride, transposed);
            for (int k = 0; k < LANES; k++) AT(out + k * pitch) = transposed[k];
#elif defined(WITH_NEON)
            for (int row = 0; row < LANES; row += WIDE)
                for (int first = 0; first < LANES; first += WIDE) {
                    float32x4x4_t transposed = transposed_four(corner + row * stride + first, stride);
                    for (int k = 0; k < WIDE; k++) WIDE_AT(out + (first + k) * pitch + row) = transposed.val[k];
                }
#else
            for (int k = 0; k < LANES; k++)
                for (int row = 0; row < LANES; row++) out[k * pitch + row] = corner[row * stride + k];
#endif
        }
}

/* The bounds of a leaf model's inputs. Clipping to them turns the zero after the features into 1. */
HELPER void KERNEL(span_limits)(const LeafTable *t, int j, const int size, floats *low, floats *high) {
#pragma GCC unroll 8
    for (int v = 0; v * WIDE < size; v++) {
        floats limit = padded_floats(t->limit + j + v * WIDE, size - v * WIDE);
        ints is_constant = LANE == t->features - j - v * WIDE;
        low[v] = where(is_constant, ALL(1), -limit);
        high[v] = where(is_constant, ALL(1), limit);
    }
}

/* products[class][row] gains each row's inputs times its leaf's weights, from class `first` on. */
HELPER void KERNEL(multiply_span)(const LeafTable *t, const char *rows, ptrdiff_t stride, int n,
                                  const int32_t *leaves, ptrdiff_t first, int classes,
                                  floats *products, ptrdiff_t chunk, int j, const int single, const int size,
                                  const int is_last) {
    floats low[KERNEL(SPAN) / WIDE], high[KERNEL(SPAN) / WIDE], z[KERNEL(SPAN) / WIDE];
    const ptrdiff_t features = t->features, step = t->stride;
    KERNEL(span_limits)(t, j, size, low, high);
    for (ptrdiff_t i = 0; i < n; i++, rows += stride) {
        const float *weights = t->weights + ((ptrdiff_t)leaves[i] * t->classes + first) * step + j;
        KERNEL(scale_span)(rows, single, t->scalings + 2 * features * leaves[i], features, j, size,
                           is_last, z);
#pragma GCC unroll 8
        for (int v = 0; v * WIDE < size; v++) z[v] = clipped_or_zero(z[v], low[v], high[v]);
        floats *product = products + i;
#pragma GCC unroll 2
        for (int k = 0; k < classes; k++, product += chunk, weights += step) {
            floats sum = z[0] * padded_floats(weights, size);
#pragma GCC unroll 8
            for (int v = 1; v * WIDE < size; v++)
                sum += z[v] * padded_floats(weights + v * WIDE, size - v * WIDE);
            if (j) sum += *product;
            *product = sum;
        }
    }
}

/* Each of WIDE rows has its own weights. Their products are summed into one vector per class. */
static TARGET void KERNEL(tile_logits)(const LeafTable *table, const char *rows, ptrdiff_t stride,
                                       int is_single, int n, const int32_t *leaves, float *out,
                                       int pitch) {
    enum { GROUP = 32 }; /* of classes. With fewer, a chunk has more rows */
    const LeafTable t = *table;
    floats products[GROUP * WIDE] __attribute__((aligned(64)));
    for (ptrdiff_t first = 0; first < t.classes; first += GROUP) {
        const int classes = t.classes - first < GROUP ? t.classes - first : GROUP;
        const int chunk = GROUP / classes * WIDE;
        for (ptrdiff_t i = 0; i < n; i += chunk) {
            const int count = n - i < chunk ? n - i : chunk;
#define MULTIPLY(classes)                                                                       \
    EACH_SPAN(t.width, KERNEL(multiply_span), &t, rows + i * stride, stride, count, leaves + i, \
              first, classes, products, GROUP / classes * WIDE, j)
            if (classes == 2) { MULTIPLY(2) } else { MULTIPLY(classes) }
#undef MULTIPLY
            for (int k = 0; k < classes; k++) {
                floats *product = products + k * chunk;
                for (int idle = count; idle % WIDE; idle++) product[idle] = ALL(0);
                for (int row = 0; row < count; row += WIDE)
                    WIDE_AT(out + (first + k) * pitch + i + row) = sums_of(product + row) + t.bias[first + k];
            }
        }
    }
}
