/* The sums of the Gaussian mixture's E step, with a row's values in the lanes. */

static TARGET double KERNEL(to_responsibilities)(float *logs, int count, int n, int pitch) {
    double likelihood = 0;
    for (int i = 0; i < n; i += WIDE) {
#define LOG(c) WIDE_AT(logs + (ptrdiff_t)(c) * pitch + i)
        floats top = LOG(0), total = {0};
        for (int c = 1; c < count; c++) top = larger(LOG(c), top);
        for (int c = 0; c < count; c++) total += LOG(c) = exp_of(LOG(c) - top);
        likelihood += sum_of(where(LANE < n - i, top + log_of(total), ALL(0)));
        total = 1 / total;
        for (int c = 0; c < count; c++) LOG(c) *= total;
#undef LOG
    }
    return likelihood;
}

static TARGET float KERNEL(thin_shares)(const float *shares, const float *points, float least, int n,
                                        int32_t *rows, float *weights, int32_t *count) {
    floats totals = {0};
    int kept = 0;
    for (int i = 0; i < n; i += WIDE) {
        floats share = WIDE_AT(shares + i);
        ints is_kept = (share > least * WIDE_AT(points + i)) & (LANE < n - i);
        totals += WIDE_AT(weights + i) = where(is_kept, larger(share, ALL(least)), ALL(0));
        kept += list_lanes(is_kept, i, rows + kept);
    }
    *count = kept;
    return sum_of(totals);
}

/* gram[i + a][j and on] += the sum over the rows of weighted[i + a] * residuals[j and on]. */
HELPER void KERNEL(add_gram_tile)(const float *weighted, const float *residuals, int n, ptrdiff_t pitch,
                                  int columns, double *gram, ptrdiff_t size) {
    floats tile[LANES] = {{0}};
    for (ptrdiff_t at = 0; at < n * pitch; at += pitch)
        for (int a = 0; a < LANES; a++) tile[a] += weighted[at + a] * WIDE_AT(residuals + at);
    float sums[LANES][WIDE];
    memcpy(sums, tile, sizeof sums);
    for (int a = 0; a < LANES; a++)
        if (columns >= WIDE) for (int c = 0; c < WIDE; c++) gram[a * size + c] += sums[a][c];
        else for (int c = 0; c < WIDE / 2; c++) gram[a * size + c] += sums[a][c];
}

static TARGET void KERNEL(add_moments)(const float *values, int width, const int32_t *rows,
                                       const float *weights, int n, const float *mean, int size,
                                       float *scratch, double *sums, double *gram) {
    const ptrdiff_t pitch = (size + WIDE - 1) / WIDE * WIDE;
    float *residuals = scratch, *weighted = scratch + n * pitch;
    for (int j = 0; j < size; j += WIDE) {
        floats centre = padded_floats(mean + j, size - j), total = {0};
        for (ptrdiff_t i = 0; i < n; i++) {
            floats residual = padded_floats(values + (ptrdiff_t)rows[i] * width + j, size - j) - centre;
            WIDE_AT(residuals + i * pitch + j) = residual;
            total += WIDE_AT(weighted + i * pitch + j) = weights[rows[i]] * residual;
        }
        for (int c = 0; c < WIDE && j + c < size; c++) sums[j + c] += total[c];
    }
    for (int i = 0; i < size; i += LANES)
        for (int j = 0; j < i + LANES; j += WIDE)
            KERNEL(add_gram_tile)(weighted + i, residuals + j, n, pitch, size - j, gram + i * size + j, size);
}
