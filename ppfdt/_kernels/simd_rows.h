/* Kernels that read a tile of the caller's rows. */

/* WIDE values of (x - centre) * scale from feature j on, computed in float64. */
HELPER floats KERNEL(scaled)(const char *row, const int single, const double *centre, int features,
                             int j, const int halves) {
    doubles z[2] = {{0}};
    for (int half = 0; half < halves; half++) {
        int at = j + half * WIDE / 2, left = features - at;
        doubles x = first_doubles(row + at * (single ? 4 : 8), single, left);
        z[half] = (x - first_doubles(centre + at, 0, left)) * first_doubles(centre + features + at, 0, left);
    }
    return narrowed(z[0], z[1]);
}

/* Run `body` with `single` and `halves` as constants. */
#define SPECIALISED(is_single, left, body)                                \
    if (is_single && (left) > WIDE / 2) { enum { single = 1, halves = 2 }; body }  \
    else if (is_single) { enum { single = 1, halves = 1 }; body }         \
    else if ((left) > WIDE / 2) { enum { single = 0, halves = 2 }; body } \
    else { enum { single = 0, halves = 1 }; body }

static TARGET void KERNEL(project)(const char *rows, ptrdiff_t stride, int is_single,
                                   const int32_t *picked, int n, const double *scaling,
                                   int features, float farthest, float *out, int width) {
    for (int j = 0; j < features; j += WIDE) {
        SPECIALISED(is_single, features - j, for (int i = 0; i < n; i++) {
            const char *row = rows + (picked ? picked[i] : i) * stride;
            floats z = KERNEL(scaled)(row, single, scaling, features, j, halves);
            z = smaller(ALL(farthest), larger(ALL(-farthest), z));
            float *own = out + (ptrdiff_t)i * width + j;
            if (WIDE > LANES && j + WIDE > width) memcpy(own, &z, LANES * sizeof(float));
            else WIDE_AT(own) = z;
        })
    }
}

static TARGET void KERNEL(to_columns)(const float *rows, int stride, int n, int width,
                                      float *columns, int pitch) {
    for (int i = 0; i < n; i += LANES)
        for (int j = 0; j < width; j += LANES) {
            const float *corner = rows + (ptrdiff_t)i * stride + j;
            float *out = columns + (ptrdiff_t)j * pitch + i;
#ifdef WITH_AVX2
            __m256 turned[LANES];
            KERNEL(transpose_eight)(corner, stride, turned);
            for (int k = 0; k < LANES; k++) AT(out + k * pitch) = turned[k];
#else
            for (int k = 0; k < LANES; k++)
                for (int row = 0; row < LANES; row++) out[k * pitch + row] = corner[row * stride + k];
#endif
        }
}

/* Each of WIDE rows has its own weights. Their products are summed into one vector per class. */
static TARGET void KERNEL(tile_logits)(const LeafTable *table, const char *rows, ptrdiff_t stride,
                                       int is_single, int n, const int32_t *leaves, float *out,
                                       int pitch) {
    const LeafTable t = *table;
    floats *inputs = (floats *)t.inputs; /* [vector of the features][row] */
    for (int first = 0; first < n; first += WIDE) {
        const char *row[WIDE];
        const double *centre[WIDE];
        const float *weights[WIDE];
        int count = n - first < WIDE ? n - first : WIDE;
        for (int i = 0; i < WIDE; i++) {
            ptrdiff_t own = first + (i < count ? i : 0), leaf = leaves[own];
            row[i] = rows + own * stride, centre[i] = t.scalings + 2 * t.features * leaf;
            weights[i] = t.weights + leaf * t.classes * t.stride;
        }
        for (int j = 0; j <= t.features; j += WIDE) {
            floats limit = first_floats(t.limit + j, t.width - j);
            floats one = where(LANE == t.features - j, ALL(1), ALL(0));
            SPECIALISED(is_single, t.features - j, for (int i = 0; i < count; i++) {
                floats z = KERNEL(scaled)(row[i], single, centre[i], t.features, j, halves);
                inputs[j + i] = where(z == z, smaller(larger(z, -limit), limit), ALL(0)) + one;
            })
        }
        for (ptrdiff_t k = 0; k < t.classes; k++) {
            floats sums[WIDE] = {{0}};
            for (int j = 0; j <= t.features; j += WIDE) {
                ptrdiff_t at = k * t.stride + j;
#pragma GCC unroll 16
                for (int i = 0; i < WIDE; i++)
                    sums[i] += inputs[j + i] * (WIDE > LANES ? first_floats(weights[i] + at, t.width - j)
                                                             : WIDE_AT(weights[i] + at));
            }
            WIDE_AT(out + k * pitch + first) = sums_of(sums) + t.bias[k];
        }
    }
}
