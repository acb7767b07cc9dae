/* Gradient descent on the leaves' models. Each kernel takes several lessons, of different leaves,
   so that the processor overlaps their steps. */

HELPER void KERNEL(read_span)(const LeafTable *t, const QueuedRow *lessons, int n, float *inputs, int j,
                              const int single, const int size, const int is_last) {
    floats low[KERNEL(SPAN) / WIDE], high[KERNEL(SPAN) / WIDE], z[KERNEL(SPAN) / WIDE];
    const ptrdiff_t features = t->features;
    KERNEL(span_limits)(t, j, size, low, high);
    for (ptrdiff_t i = 0; i < n; i++) {
        KERNEL(scale_span)(lessons[i].row, single, t->scalings + 2 * features * lessons[i].node,
                           features, j, size, is_last, z);
#pragma GCC unroll 8
        for (int v = 0; v * WIDE < size; v++)
            store_padded(inputs + i * t->width + j + v * WIDE, clipped_or_zero(z[v], low[v], high[v]),
                         size - v * WIDE);
    }
}

static TARGET void KERNEL(lesson_logits)(const LeafTable *table, const QueuedRow *lessons, int n,
                                         int is_single, float *inputs, float *out, int pitch) {
    const LeafTable t = *table;
    EACH_SPAN(t.width, KERNEL(read_span), &t, lessons, n, inputs, j)
    for (ptrdiff_t i = 0; i < n; i++) {
        const float *weights = t.weights + (ptrdiff_t)lessons[i].node * t.classes * t.stride;
        if (t.classes == 2) KERNEL(dots)(inputs + i * t.width, weights, t.width, t.stride, 2, out + i * pitch);
        else KERNEL(dots)(inputs + i * t.width, weights, t.width, t.stride, t.classes, out + i * pitch);
    }
}

static TARGET void KERNEL(lesson_errors)(const QueuedRow *lessons, int n, int classes, float *outputs,
                                         int pitch) {
    if (classes != 2) {
        for (ptrdiff_t i = 0; i < n; i++) KERNEL(softmax_less)(outputs + i * pitch, classes, lessons[i].label);
        return;
    }
    /* One logistic function serves all the lessons. Those beyond n are idle lanes. */
    f32x8 lead, sign;
    for (int i = 0; i < LESSONS; i++) {
        lead[i] = outputs[i * LANES + 1] - outputs[i * LANES];
        sign[i] = 1 - 2 * lessons[i].label;
    }
    lead *= sign; /* of the wrong class */
    f32x8 odds = KERNEL(exp_of_negative)(KERNEL(least)(lead, -lead));
    f32x8 above = KERNEL(most)(odds, (f32x8)((lead > 0) & (i32x8)KERNEL(splat)(1)));
    f32x8 errors = sign * above / (1 + odds);
    for (int i = 0; i < LESSONS; i++) outputs[i * LANES] = -errors[i], outputs[i * LANES + 1] = errors[i];
}

HELPER void KERNEL(descend_lesson)(const LeafTable *t, const QueuedRow *lesson, const float *inputs,
                                   const float *errors, const int classes) {
    const i32x8 lane = {0, 1, 2, 3, 4, 5, 6, 7};
    const ptrdiff_t stride = t->stride;
    const f32x8 step = KERNEL(splat)(lesson->step), further = KERNEL(splat)(lesson->intercept_step);
    float *weights = t->weights + lesson->node * classes * stride;
    for (int j = 0; j < t->width; j += LANES) {
        f32x8 direction = step * AT(inputs + j) + (f32x8)((i32x8)further & (lane == t->features - j));
#pragma GCC unroll 2
        for (ptrdiff_t k = 0; k < classes; k++) AT(weights + k * stride + j) -= errors[k] * direction;
    }
}

static TARGET void KERNEL(descend_lessons)(const LeafTable *table, const QueuedRow *lessons, int n,
                                           const float *inputs, const float *errors, int pitch) {
    const LeafTable t = *table;
    for (ptrdiff_t i = 0; i < n; i++, inputs += t.width, errors += pitch)
        if (t.classes == 2) KERNEL(descend_lesson)(&t, lessons + i, inputs, errors, 2);
        else KERNEL(descend_lesson)(&t, lessons + i, inputs, errors, t.classes);
}

static TARGET void KERNEL(pull_towards)(float *values, const float *targets, float pull, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += LANES) AT(values + i) += pull * (AT(targets + i) - AT(values + i));
}
