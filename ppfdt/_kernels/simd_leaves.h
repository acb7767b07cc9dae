/* Gradient descent on the leaves' models. Each kernel takes a queue of rows, all of different
   leaves, so that the processor overlaps their steps. */

/* Write `size` of each queued row's inputs, from input j on. */
HELPER void KERNEL(read_span)(const LeafTable *t, const QueuedRow *queue, int n, float *inputs,
                              int j, const int single, const int size, const int is_last) {
    floats low[KERNEL(SPAN) / WIDE], high[KERNEL(SPAN) / WIDE], z[KERNEL(SPAN) / WIDE];
    const ptrdiff_t features = t->features;
    KERNEL(span_limits)(t, j, size, low, high);
    for (ptrdiff_t i = 0; i < n; i++) {
        KERNEL(scale_span)(queue[i].row, single, t->scalings + 2 * features * queue[i].node,
                           features, j, size, is_last, z);
#pragma GCC unroll 8
        for (int v = 0; v * WIDE < size; v++)
            store_padded(inputs + i * t->width + j + v * WIDE,
                         clipped_or_zero(z[v], low[v], high[v]), size - v * WIDE);
    }
}

static TARGET void KERNEL(queued_logits)(const LeafTable *table, const QueuedRow *queue, int n,
                                         int is_single, float *inputs, float *out, int pitch) {
    const LeafTable t = *table;
    EACH_SPAN(t.width, KERNEL(read_span), &t, queue, n, inputs, j)
    for (ptrdiff_t i = 0; i < n; i++) {
        const float *weights = t.weights + (ptrdiff_t)queue[i].node * t.classes * t.stride;
        if (t.classes == 2) /* as a constant, so that the loop over classes is compiled away */
            KERNEL(dots)(inputs + i * t.width, weights, t.width, t.stride, 2, out + i * pitch);
        else
            KERNEL(dots)(inputs + i * t.width, weights, t.width, t.stride, t.classes,
                         out + i * pitch);
    }
}

static TARGET void KERNEL(queued_errors)(const QueuedRow *queue, int n, int classes, float *outputs,
                                         int pitch) {
    if (classes != 2) {
        for (ptrdiff_t i = 0; i < n; i++)
            KERNEL(softmax_less_label)(outputs + i * pitch, classes, queue[i].label);
        return;
    }
    /* One logistic function serves the whole queue, a row in each lane. Lanes beyond n are idle. */
    f32x8 lead, sign; /* sign is 1 for the label 0, and -1 for the label 1 */
    for (int i = 0; i < MAX_QUEUED; i++) {
        lead[i] = outputs[i * LANES + 1] - outputs[i * LANES];
        sign[i] = 1 - 2 * queue[i].label;
    }
    lead *= sign; /* the wrong class's logit, less the right one's */
    /* The wrong class's probability is (lead > 0 ? 1 : odds) / (1 + odds), with odds = e^-|lead|. */
    f32x8 odds = KERNEL(exp_of_negative)(KERNEL(least)(lead, -lead));
    f32x8 numerator = KERNEL(most)(odds, (f32x8)((lead > 0) & (i32x8)KERNEL(splat)(1)));
    f32x8 errors = sign * numerator / (1 + odds);
    for (int i = 0; i < MAX_QUEUED; i++) {
        outputs[i * LANES] = -errors[i];
        outputs[i * LANES + 1] = errors[i];
    }
}

/* weights[k] -= errors[k] * step * inputs, and the intercept takes its further step. */
HELPER void KERNEL(descend_row)(const LeafTable *t, const QueuedRow *queued, const float *inputs,
                                const float *errors, const int classes) {
    const i32x8 lane = {0, 1, 2, 3, 4, 5, 6, 7};
    const ptrdiff_t stride = t->stride;
    const f32x8 step = KERNEL(splat)(queued->step);
    const f32x8 intercept_step = KERNEL(splat)(queued->intercept_step);
    float *weights = t->weights + queued->node * classes * stride;
    for (int j = 0; j < t->width; j += LANES) {
        i32x8 is_intercept = lane == t->features - j;
        f32x8 direction = step * AT(inputs + j) + (f32x8)((i32x8)intercept_step & is_intercept);
#pragma GCC unroll 2
        for (ptrdiff_t k = 0; k < classes; k++)
            AT(weights + k * stride + j) -= errors[k] * direction;
    }
}

static TARGET void KERNEL(descend_queued)(const LeafTable *table, const QueuedRow *queue, int n,
                                          const float *inputs, const float *errors, int pitch) {
    const LeafTable t = *table;
    for (ptrdiff_t i = 0; i < n; i++, inputs += t.width, errors += pitch)
        if (t.classes == 2) KERNEL(descend_row)(&t, queue + i, inputs, errors, 2);
        else KERNEL(descend_row)(&t, queue + i, inputs, errors, t.classes);
}

static TARGET void KERNEL(pull_towards)(float *values, const float *targets, float pull,
                                        ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += LANES)
        AT(values + i) += pull * (AT(targets + i) - AT(values + i));
}
