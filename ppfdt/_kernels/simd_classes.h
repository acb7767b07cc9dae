/* Kernels on scores laid out as [class][row], so that the rows are in the lanes. */
#define SCORE(k) WIDE_AT(scores + (ptrdiff_t)(k) * pitch + i)

static TARGET void KERNEL(class_logs)(const float *scores, const int32_t *starts, int classes,
                                      int n, int pitch, float *out) {
    for (int i = 0; i < n; i += WIDE)
        for (int k = 0; k < classes; k++) {
            floats top = ALL(-1e30f), total = {0};
            for (int c = starts[k]; c < starts[k + 1]; c++) top = larger(SCORE(c), top);
            if (starts[k + 1] - starts[k] > 1) {
                for (int c = starts[k]; c < starts[k + 1]; c++) total += exp_of(SCORE(c) - top);
                top += log_of(total);
            }
            WIDE_AT(out + (ptrdiff_t)k * pitch + i) = top;
        }
}

static TARGET void KERNEL(to_shares)(float *scores, float factor, const float *offsets, int classes,
                                     int n, int pitch) {
    for (int i = 0; i < n; i += WIDE) {
        floats top = ALL(-INFINITY), total = {0};
        if (offsets) { /* large logs would swallow them */
            for (int k = 0; k < classes; k++) top = larger(SCORE(k), top);
            for (int k = 0; k < classes; k++) SCORE(k) = (SCORE(k) - top) * factor + offsets[k];
            top = ALL(-INFINITY);
        }
        for (int k = 0; k < classes; k++) top = larger(SCORE(k), top);
        for (int k = 0; k < classes; k++) total += SCORE(k) = exp_of(SCORE(k) - top);
        total = 1 / total;
        for (int k = 0; k < classes; k++) SCORE(k) *= total;
    }
}

static TARGET void KERNEL(to_power)(float *scores, float power, int classes, int n, int pitch) {
    for (int k = 0; k < classes; k++)
        for (int i = 0; i < n; i += WIDE) SCORE(k) = exp_of(power * log_of(SCORE(k) + 1e-30f));
}

static TARGET void KERNEL(find_leaders)(const float *scores, int classes, int n, int pitch,
                                        int32_t *leaders, float *leads) {
    for (int i = 0; i < n; i += WIDE) {
        floats top = SCORE(0), second = ALL(-INFINITY);
        ints best = {0};
        for (int k = 1; k < classes; k++) {
            ints is_better = SCORE(k) > top;
            best = (k & is_better) | (best & ~is_better);
            second = larger(smaller(SCORE(k), top), second);
            top = larger(SCORE(k), top);
        }
        *(ints *)(leaders + i) = best;
        WIDE_AT(leads + i) = top - second;
    }
}

/* Shares add up to 1 only in float32, so they are divided by their total once more. */
static TARGET void KERNEL(write_shares)(const float *scores, int classes, int n, int pitch,
                                        double *out) {
    for (int i = 0; i < n; i += WIDEST, scores += WIDEST) {
        double scales[WIDEST] = {0}, shares[WIDEST];
        int count = n - i < WIDEST ? n - i : WIDEST;
        for (ptrdiff_t k = 0; k < classes; k++)
            for (int row = 0; row < WIDEST; row++) scales[row] += scores[k * pitch + row];
        for (int row = 0; row < WIDEST; row++) scales[row] = 1 / scales[row];
        for (ptrdiff_t k = 0; k < classes; k++) {
            double *cell = out + (ptrdiff_t)i * classes + k;
            for (int row = 0; row < WIDEST; row++) shares[row] = scores[k * pitch + row] * scales[row];
            for (int row = 0; row < count; row++, cell += classes) *cell = shares[row];
        }
    }
}
#undef SCORE
