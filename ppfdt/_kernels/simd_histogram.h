/* The histogram mixture's kernels. A table is [column][cell or bin][component], and except in
   `locate` and `pick_bins` the components are in the lanes. */

static TARGET void KERNEL(locate)(const float *edges, const float *columns, int values, int n,
                                  int pitch, int missing, uint8_t *cells) {
    for (int j = 0; j < values; j++, edges += CELLS, columns += pitch, cells += pitch)
        for (int i = 0; i < n; i += WIDE) {
            floats x = WIDE_AT(columns + i);
            ints at = 2 - (x > edges[1]), present = x == x;
#pragma GCC unroll 5
            for (int level = 1; level < 6; level++) at += at - (x > looked_up(edges, 1 << level, at));
            store_bytes(cells + i, ((at - CELLS) & present) | (missing & ~present));
        }
}

static TARGET void KERNEL(to_log_ratios)(float *table, ptrdiff_t n, int stride, int components) {
    for (ptrdiff_t i = 0; i < n; i++, table += stride) {
        floats tops = {0};
        for (int c = 0; c < components; c += WIDE) tops = larger(WIDE_AT(table + c), tops);
        float scale = 1 / largest_of(tops);
        for (int c = 0; c < components; c += WIDE)
            WIDE_AT(table + c) = where(LANE < components - c, log_of(WIDE_AT(table + c) * scale), ALL(0));
    }
}

/* out = the log weights, plus each column's logs at its cell, for `count` vectors of components.
   A row's cells are `pitch` apart. */
HELPER void KERNEL(add_column_logs)(const CellTable *t, const uint8_t *cells, ptrdiff_t pitch, int first,
                           float *out, const int count) {
    floats even[4], odd[4] = {{0}};
    const float *logs = t->logs + first;
    ptrdiff_t step = t->per_column, j = 0;
    for (int v = 0; v < count; v++) even[v] = WIDE_AT(t->log_weights + first + v * WIDE);
    for (; j + 1 < t->columns; j += 2, logs += 2 * step) {
        const float *a = logs + cells[j * pitch] * t->per_cell;
        const float *b = logs + step + cells[(j + 1) * pitch] * t->per_cell;
        for (int v = 0; v < count; v++) {
            even[v] += WIDE_AT(a + v * WIDE);
            odd[v] += WIDE_AT(b + v * WIDE);
        }
    }
    for (int v = 0; v < count; v++) {
        if (j < t->columns) even[v] += WIDE_AT(logs + cells[j * pitch] * t->per_cell + v * WIDE);
        WIDE_AT(out + v * WIDE) = even[v] + odd[v];
    }
}

/* `add_column_logs` for any number of components, four vectors at a time. */
HELPER void KERNEL(row_logs)(const CellTable *t, const uint8_t *cells, ptrdiff_t pitch, int first,
                             int count, float *out) {
    for (int c = 0; c < count; c += 4 * WIDE) {
        if (count - c <= WIDE) KERNEL(add_column_logs)(t, cells, pitch, first + c, out + c, 1);
        else if (count - c <= 2 * WIDE) KERNEL(add_column_logs)(t, cells, pitch, first + c, out + c, 2);
        else if (count - c <= 3 * WIDE) KERNEL(add_column_logs)(t, cells, pitch, first + c, out + c, 3);
        else KERNEL(add_column_logs)(t, cells, pitch, first + c, out + c, 4);
    }
}

static TARGET void KERNEL(cell_logs)(const CellTable *table, const uint8_t *cells, int n,
                                     int pitch, int first, int count, float *out, int stride) {
    const CellTable t = *table;
    for (ptrdiff_t i = 0; i < n; i++)
        KERNEL(row_logs)(&t, cells + i, pitch, first, count, out + i * stride);
}

/* Each pass runs over all the rows, so that none waits for the one before. */
static TARGET void KERNEL(responsibilities)(const CellTable *table, const uint8_t *cells,
                                            const int32_t *labels, int n, float *out, int stride) {
    const CellTable t = *table;
/* For each row i, with the `first` and `count` of its class's components. The inner loop runs once. */
#define EACH_ROW                                                                       \
    for (ptrdiff_t i = 0; i < n; i++)                                                  \
        for (int first = t.starts[labels[i]], count = t.starts[labels[i] + 1] - first; \
             count; count = 0)
#define ROW_AT(c) WIDE_AT(out + i * stride + (c))
    EACH_ROW KERNEL(row_logs)(&t, cells + i * t.columns, 1, first, count, out + i * stride);
    EACH_ROW {
        floats tops = ALL(-INFINITY);
        for (int c = 0; c < count; c += WIDE) tops = where(LANE < count - c, larger(ROW_AT(c), tops), tops);
        float top = largest_of(tops);
        for (int c = 0; c < count; c += WIDE) ROW_AT(c) -= top;
    }
    EACH_ROW for (int c = 0; c < count; c += WIDE)
        ROW_AT(c) = where(LANE < count - c, exp_of(ROW_AT(c)), ALL(0));
    EACH_ROW {
        floats totals = {0};
        for (int c = 0; c < count; c += WIDE) totals += ROW_AT(c);
        float scale = 1 / sum_of(totals);
        for (int c = 0; c < count; c += WIDE) ROW_AT(c) *= scale;
    }
}

static TARGET void KERNEL(count_cells)(const CellTable *table, const uint8_t *cells,
                                       const int32_t *labels, int n, const float *out, int stride,
                                       float *counts) {
    const CellTable t = *table;
    EACH_ROW for (int c = 0; c < count; c += WIDE) {
        floats added = ROW_AT(c);
        float *column = counts + first + c;
#pragma GCC unroll 4
        for (int j = 0; j < t.columns; j++, column += t.per_column)
            WIDE_AT(column + cells[i * t.columns + j] * t.per_cell) += added;
    }
#undef ROW_AT
#undef EACH_ROW
}

static TARGET void KERNEL(weigh_cells)(const CellTable *t, const float *values, const uint8_t *cells,
                                       int pitch, int columns, const float *weights, int components,
                                       float *out) {
    for (int first = 0; first < columns; first += WIDE) {
        floats sums[WIDE] = {{0}};
        for (int j = first; j < first + WIDE && j < columns; j++) {
            const float *cell_values = values + j * t->per_column + cells[(ptrdiff_t)j * pitch] * t->per_cell;
            floats sum = {0};
            for (int c = 0; c < components; c += WIDE) sum += WIDE_AT(cell_values + c) * WIDE_AT(weights + c);
            sums[j - first] = sum;
        }
        WIDE_AT(out + first) = sums_of(sums);
    }
}

/* The bins are taken lane by lane, so that one running sum across the lanes serves them all. */
HELPER int KERNEL(pick_bin)(const float *shares, const float *channel, float uniform) {
    enum { PARTS = MIXTURE_BINS / WIDE };
    floats cumulative[PARTS], sum = {0};
    for (int v = 0; v < PARTS; v++) {
        sum += WIDE_AT(shares + v * WIDE) * WIDE_AT(channel + v * WIDE);
        cumulative[v] = sum;
    }
    floats through = running_sums(sum), point = uniform * through[WIDE - 1] - (through - sum);
    unsigned rank = 0;
    for (int v = 0; v < PARTS; v++) rank += count_up_to(cumulative[v], point);
    int bin = rank < MIXTURE_BINS ? rank % PARTS * WIDE + rank / PARTS : 0;
    if (shares[bin] * channel[bin] > 0) return bin;
    for (bin = 0; bin < MIXTURE_BINS - 1 && !(shares[bin] * channel[bin] > 0);) bin++; /* rounding */
    return bin;
}

static TARGET void KERNEL(pick_bins)(const float *shares, const float *channel, const uint8_t *cells,
                                     const float *uniforms, int columns, int32_t *bins) {
    for (ptrdiff_t j = 0; j < columns; j++)
        bins[j] = KERNEL(pick_bin)(shares + j * MIXTURE_BINS,
                                   channel + (j * CELLS + cells[j]) * MIXTURE_BINS, uniforms[j]);
}

/* out[i] = the sum over k of matrix[i * across + k * along] * in[k], for one vector of components. */
HELPER void KERNEL(mix_rows)(const float *matrix, const int across, const int along, const floats *in,
                             const int inputs, floats *out, const int outputs) {
    for (int i = 0; i < outputs; i += 8) {
        floats sums[8] = {{0}};
        for (int k = 0; k < inputs; k++)
#pragma GCC unroll 8
            for (int u = 0; u < 8; u++) sums[u] += matrix[(i + u) * across + k * along] * in[k];
        for (int u = 0; u < 8; u++) out[i + u] = sums[u];
    }
}

/* Even out the ratio to a pool between neighbouring bins. That leaves piles as they are. */
HELPER void KERNEL(smooth)(float *shares, ptrdiff_t stride, const floats *pool, floats strength) {
    floats ratio = WIDE_AT(shares) / pool[0];
    for (int b = 0; b < MIXTURE_BINS - 2; b++, shares += stride) {
        floats next = WIDE_AT(shares + stride) / pool[b + 1];
        floats flow = (next - ratio) * smaller(pool[b], pool[b + 1]) * (0.5f * strength);
        WIDE_AT(shares) += flow;
        WIDE_AT(shares + stride) -= flow;
        ratio = next;
    }
}

static TARGET void KERNEL(deconvolve)(const Deconvolution *step, const float *channel,
                                      const float *counts, int is_number, float *shares) {
    const Deconvolution d = *step;
    const int components = d.starts[d.classes];
    floats old_shares[MIXTURE_BINS], cells[CELLS], gains[MIXTURE_BINS], pool[MIXTURE_BINS] = {{0}};
#define SHARE(b) WIDE_AT(shares + (ptrdiff_t)(b) * d.stride + c)
#define EACH_BIN for (int b = 0; b < MIXTURE_BINS; b++)
    /* The EM step: shares *= channel.T @ (counts / (channel @ shares)), which gives rows by bin. */
    for (int c = 0; c < components; c += WIDE) {
        EACH_BIN old_shares[b] = SHARE(b);
        KERNEL(mix_rows)(channel, MIXTURE_BINS, 1, old_shares, MIXTURE_BINS, cells, CELLS);
        for (ptrdiff_t r = 0; r < CELLS; r++)
            cells[r] = WIDE_AT(counts + r * d.stride + c) / (cells[r] + d.unexplained);
        KERNEL(mix_rows)(channel, 1, MIXTURE_BINS, cells, CELLS, gains, MIXTURE_BINS);
        EACH_BIN pool[b] += SHARE(b) = old_shares[b] * gains[b];
    }
    /* Pull each component to the pool of all classes, and smooth it against that pool. */
    float total = 0;
    EACH_BIN {
        pool[b] = ALL(sum_of(pool[b]) + d.faint);
        total += pool[b][0];
    }
    EACH_BIN pool[b] *= 1 / total;
    for (int c = 0; c < components; c += WIDE) {
        EACH_BIN SHARE(b) += d.pull * pool[b];
        if (is_number) KERNEL(smooth)(shares + c, d.stride, pool, WIDE_AT(d.pool_smoothing + c));
    }
    /* Smooth it against its own class's pool. */
    for (int k = 0; k < d.classes && is_number; k++) {
        int first = d.starts[k], end = d.starts[k + 1];
        EACH_BIN {
            floats sum = {0};
            for (int c = first; c < end; c += WIDE) sum += where(LANE < end - c, SHARE(b), ALL(0));
            pool[b] = ALL(sum_of(sum));
        }
        for (int c = first; c < end && end - first > 1; c += WIDE)
            KERNEL(smooth)(shares + c, d.stride, pool, where(LANE < end - c, ALL(d.smoothing), ALL(0)));
    }
    for (int c = 0; c < components; c += WIDE) {
        floats sum = {0};
        EACH_BIN sum += SHARE(b);
        sum = where(LANE < components - c, 1 / sum, ALL(0));
        EACH_BIN SHARE(b) *= sum;
    }
#undef EACH_BIN
#undef SHARE
}
