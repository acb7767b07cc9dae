/* The histogram mixture's tables, with components in the lanes. Included once per instruction set. */

static TARGET void KERNEL(gather_sum)(const float *table, const uint8_t *cells, int columns,
                                      ptrdiff_t per_column, ptrdiff_t per_cell, int n, float *out) {
    int k = 0;
    for (; k + LANES < n; k += 2 * LANES) {
        f32x8 first = AT(out + k), second = AT(out + k + LANES);
        for (int j = 0; j < columns; j++) {
            const float *entry = table + j * per_column + cells[j] * per_cell + k;
            first += AT(entry), second += AT(entry + LANES);
        }
        AT(out + k) = first, AT(out + k + LANES) = second;
    }
    if (k < n) {
        f32x8 sum = AT(out + k);
        for (int j = 0; j < columns; j++) sum += AT(table + j * per_column + cells[j] * per_cell + k);
        AT(out + k) = sum;
    }
}

static TARGET void KERNEL(scatter_add)(float *table, const uint8_t *cells, int columns,
                                       ptrdiff_t per_column, ptrdiff_t per_cell, int n,
                                       const float *values) {
    for (int k = 0; k < n; k += LANES) {
        f32x8 added = AT(values + k);
        for (int j = 0; j < columns; j++) AT(table + j * per_column + cells[j] * per_cell + k) += added;
    }
}

/* Picks a lane by its total, and then a place within that lane. */
static TARGET int KERNEL(pick_product)(const float *a, const float *b, int n, float uniform) {
    f32x8 lanes = {0};
    for (int k = 0; k < n; k += LANES) lanes += AT(a + k) * AT(b + k);
    float point = uniform * KERNEL(total)(lanes), below[LANES] = {0};
    int lane = 0, group = 0;
    for (int i = 1; i < LANES; i++) lane += (below[i] = below[i - 1] + lanes[i - 1]) <= point;
    point -= below[lane];
    for (int k = lane; k < n - LANES; k += LANES) group += (point -= a[k] * b[k]) >= 0;
    return group * LANES + lane;
}
