/* Random draws. Each depends only on its row's key and on a counter, and not on its lane. */

/* Two rounds of multiplying and shifting, after which each bit depends on all of the input. */
HELPER words KERNEL(hashed)(words keys, words counters) {
    words bits = keys + (counters + 1) * 0x9E3779B9u;
    bits = (bits ^ bits >> 16) * 0x7FEB352Du;
    bits = (bits ^ bits >> 15) * 0x846CA68Bu;
    return bits ^ bits >> 16;
}

/* Strictly between 0 and 1, from the upper 16 bits. */
HELPER floats KERNEL(uniforms)(words bits) {
    return (__builtin_convertvector((ints)(bits >> 16), floats) + 0.5f) * (1.0f / 65536);
}

#define BITS(keys, counter) KERNEL(hashed)(*(const words *)(keys), (uint32_t)(counter) + (words){0})

static TARGET void KERNEL(pick_components)(float *logs, int first, int count, const uint32_t *keys,
                                           int n, int pitch, int32_t *components) {
    for (int i = 0; i < n; i += WIDE) {
#define LOG(c) WIDE_AT(logs + (ptrdiff_t)(c) * pitch + i)
        floats top = LOG(0), total = {0};
        ints component = first + (ints){0};
        for (int c = 1; c < count; c++) top = larger(LOG(c), top);
        for (int c = 0; c < count; c++) LOG(c) = total += exp_of(LOG(c) - top);
        /* The logs are now cumulative weights. A true comparison is -1, so subtracting it counts. */
        floats point = total * KERNEL(uniforms)(BITS(keys + i, -2));
        for (int c = 0; c < count - 1; c++) component -= LOG(c) < point;
        *(ints *)(components + i) = component;
#undef LOG
    }
}

/* The normal quantile of (1 + v) / 2 is v times a smooth function of log(1 - v^2), for which a
   polynomial stands. */
static TARGET void KERNEL(normals)(const uint32_t *keys, int n, int width, float *out) {
    for (ptrdiff_t i = 0; i < n; i++)
        for (int j = 0; j < width; j += WIDE) {
            floats v = 2 * KERNEL(uniforms)(KERNEL(hashed)(keys[i] + (words){0}, (words)(LANE + j))) - 1;
            floats w = -log_of((1 - v) * (1 + v));
            WIDE_AT(out + i * width + j) =
                v * (1.247502f + w * (0.3425997f + w * (0.007918105f + w * (-0.002230725f +
                                                                            w * 9.998492e-05f))));
        }
}

/* out += in @ matrix, for up to 32 outputs. Even and odd inputs sum apart, to keep the
   multiplier busy. */
HELPER void KERNEL(add_product)(const float *matrix, ptrdiff_t size, const float *in, int inputs,
                                float *out, const int outputs) {
    floats even[32 / WIDE], odd[32 / WIDE] = {{0}};
#define EACH_VECTOR _Pragma("GCC unroll 8") for (int v = 0, left = outputs; left > 0; v++, left -= WIDE)
    EACH_VECTOR even[v] = padded_floats(out + v * WIDE, left);
    for (int j = 0; j < inputs; j += 2, matrix += 2 * size) EACH_VECTOR {
        even[v] += in[j] * padded_floats(matrix + v * WIDE, left);
        odd[v] += in[j + 1] * padded_floats(matrix + size + v * WIDE, left);
    }
    EACH_VECTOR store_padded(out + v * WIDE, even[v] + odd[v], left);
#undef EACH_VECTOR
}

static TARGET void KERNEL(add_products)(const GaussianTable *t, const float *matrices,
                                        const int32_t *components, const float *inputs,
                                        const int32_t *rows, int n, float *out) {
    const ptrdiff_t size = t->size, width = t->blocks * size;
    for (ptrdiff_t first = 0; first < t->values; first += size) {
        const int used = t->values - first < size ? t->values - first : size;
#define EACH_ROW(outputs)                                                                         \
    for (ptrdiff_t i = 0; i < n; i++)                                                             \
        KERNEL(add_product)(matrices + (components[i] * width + first) * size + j, size,          \
                            inputs + i * width + first, used,                                     \
                            out + (rows ? rows[i] : i) * width + first + j, outputs)
        for (int j = 0; j < size; j += 32) switch (size - j) {
            case 8: EACH_ROW(8); break;
            case 16: EACH_ROW(16); break;
            case 24: EACH_ROW(24); break;
            default: EACH_ROW(32);
        }
#undef EACH_ROW
    }
}

/* The components are in the lanes. Each cell and component has its own offset for the quantiles,
   so that an unlikely bin is drawn as often as it should be, on average over them. */
static TARGET void KERNEL(tabulate_bins)(const float *channel, const float *shares, int stride,
                                         int column, uint8_t *quantiles) {
    for (int cell = 0; cell < CELLS; cell++, channel += MIXTURE_BINS) {
        int low = 0, high = MIXTURE_BINS - 1;
        while (low < high && !channel[low]) low++;
        while (low < high && !channel[high]) high--;
        for (int c = 0; c < stride; c += WIDE) {
            uint8_t *group_quantiles = quantiles + (ptrdiff_t)(c & -WIDEST) * CELLS * QUANTILES + c % WIDEST;
            floats cumulative[MIXTURE_BINS], total = {0};
            for (int b = low; b <= high; b++)
                cumulative[b] = total += channel[b] * WIDE_AT(shares + (ptrdiff_t)b * stride + c);
            words key = (uint32_t)(column * CELLS + cell) + (words){0};
            floats offset = KERNEL(uniforms)(KERNEL(hashed)(key, (words)(LANE + c)));
            for (int q = 0; q < QUANTILES; q += 4) {
                floats points[4];
                ints bins[4];
                for (int u = 0; u < 4; u++) {
                    points[u] = (offset + (float)(q + u)) * total * (1.0f / QUANTILES);
                    bins[u] = low + (ints){0};
                }
                for (int b = low; b < high; b++)
                    for (int u = 0; u < 4; u++) bins[u] -= cumulative[b] < points[u];
                for (int u = 0; u < 4; u++) {
                    ints is_known = total > 0;
                    store_bytes(group_quantiles + (cell * QUANTILES + q + u) * WIDEST,
                                (bins[u] & is_known) | ((MIXTURE_BINS - 1) & ~is_known));
                }
            }
        }
    }
}

static TARGET void KERNEL(draw_bins)(const uint8_t *quantiles, const uint8_t *cells,
                                     const int32_t *components, const uint32_t *keys, int column,
                                     int n, int32_t *bins) {
    for (int i = 0; i < n; i += WIDE) {
        ints quantile = (ints)(BITS(keys + i, column) & (QUANTILES - 1));
        ints component = *(const ints *)(components + i), group = (component & -WIDEST) * CELLS * QUANTILES;
        ints at = group + (load_bytes(cells + i) * QUANTILES + quantile) * WIDEST + (component & (WIDEST - 1));
        *(ints *)(bins + i) = at & (LANE < n - i);
    }
    for (int i = 0; i < n; i++) bins[i] = quantiles[bins[i]];
}

/* A bin that is wide beside the noise is entered by no more than one deviation. There is no noise
   if the noisy value is in the bin, out of reach or missing. */
static TARGET void KERNEL(noise_into_bins)(const float *reports, const float *limits,
                                           const int32_t *bins, const uint32_t *keys, int column,
                                           float deviation, float reach, int n, float *noise) {
    for (int i = 0; i < n; i += WIDE) {
        floats report = WIDE_AT(reports + i);
        ints bin = *(const ints *)(bins + i);
        floats low = of_bins(limits, bin), high = of_bins(limits + 1, bin);
        floats depth = KERNEL(uniforms)(BITS(keys + i, column)) * smaller(high - low, ALL(deviation));
        floats shift = report - where(report <= low, low + depth, high - depth);
        ints moves = ((report <= low) | (report > high)) & (larger(shift, -shift) <= reach * deviation);
        WIDE_AT(noise + i) = where(moves & (bin < MIXTURE_BINS - 1), shift, ALL(0));
    }
}
#undef BITS
